import numpy as np
import pytest

from taxograft.core.hashing import compute_fingerprint
from taxograft.core.storage_path import StoragePath
from taxograft.core.tensor_io import write_arrays
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.embedding_table import EmbeddingTable
from taxograft.model.text.encoder_source import EncoderSource

TABLE = EmbeddingTable(
    np.arange(1, 41), np.random.default_rng(0).standard_normal((40, 32)).astype(np.float16)
)
FIRST_KEYS, SECOND_KEYS = np.split(TABLE.keys, 2)


def add_part(cache, keys):
    cache.add_embeddings(EmbeddingTable(keys, TABLE[keys]))


def add_unchecksummed_part(cache, keys):
    """Write a part in the first cache format."""
    name = compute_fingerprint(keys)
    write_arrays({"vectors": TABLE[keys]}, cache.directory / f"{name}.vectors")
    (cache.directory / f"{name}.keys").write_bytes(keys.tobytes())


def list_part_files(cache, keys):
    """Return the part's files, largest (the vectors) first."""
    files = [
        file for file in cache.directory.list_directory() if file.name.startswith(compute_fingerprint(keys))
    ]
    return sorted(files, key=StoragePath.get_size, reverse=True)


@pytest.fixture(params=[add_part, add_unchecksummed_part])
def cache(request, tmp_path):
    """A cache with two parts, in each format."""
    cache = EmbeddingCache(StoragePath.from_uri(tmp_path), EncoderSource("name", "revision"), 32)
    request.param(cache, FIRST_KEYS)
    request.param(cache, SECOND_KEYS)
    return cache


def test_directory_name_of_the_default_encoder_does_not_change(tmp_path):
    source = EncoderSource(
        "sentence-transformers/all-mpnet-base-v2", "e8c3b32edf5434bc2275fc9bab85f82640a19130"
    )
    cache = EmbeddingCache(StoragePath.from_uri(tmp_path), source, 128)
    assert cache.directory.name == "embeddings-fca75ceb044669c699a275ca"


def test_vectors_are_loaded_by_key_across_parts(cache):
    assert cache.get_verified_keys().tolist() == TABLE.keys.tolist()
    keys = np.array([33, 2, 2, 20])
    np.testing.assert_array_equal(cache.load_embeddings(keys)[keys], TABLE[keys])
    with pytest.raises(KeyError, match="1 of 2 sentence keys"):
        cache.load_embeddings(np.array([2, 99]))


DAMAGE_FUNCTIONS = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-8]),
    "truncated within a value": lambda file: file.write_bytes(file.read_bytes()[:-3]),
    "empty": lambda file: file.write_bytes(b""),
    "zeroed": lambda file: file.write_bytes(bytes(file.get_size())),
    "zeroed at the end": lambda file: file.write_bytes(file.read_bytes()[:-64] + bytes(64)),
    "missing": StoragePath.remove,
}


@pytest.mark.parametrize("damage_name", DAMAGE_FUNCTIONS)
def test_part_with_any_damaged_file_is_reported_missing_and_can_be_added_again(cache, damage_name):
    files = list_part_files(cache, FIRST_KEYS)
    contents = [file.read_bytes() for file in files]
    assert len(files) >= 2
    for damaged_file in files:
        for file in list_part_files(cache, FIRST_KEYS):
            file.remove()
        for file, data in zip(files, contents):
            file.write_bytes(data)
        DAMAGE_FUNCTIONS[damage_name](damaged_file)
        assert cache.get_verified_keys(TABLE.keys).tolist() == SECOND_KEYS.tolist()
        add_part(cache, FIRST_KEYS)
        assert cache.get_verified_keys(TABLE.keys).tolist() == TABLE.keys.tolist()
        np.testing.assert_array_equal(cache.load_embeddings(TABLE.keys).vectors, TABLE.vectors)


def test_parts_without_requested_keys_are_not_read(cache):
    vectors_file = list_part_files(cache, FIRST_KEYS)[0]
    vectors_file.write_bytes(b"")
    assert cache.get_verified_keys(SECOND_KEYS[:1]).tolist() == SECOND_KEYS.tolist()
    np.testing.assert_array_equal(cache.load_embeddings(SECOND_KEYS).vectors, TABLE[SECOND_KEYS])
    assert vectors_file.exists()  # Verification would have deleted it.

import numpy as np
import pytest
from factories import TINY_ENCODER_DIRECTORY

from taxograft.core.executor import LocalExecutor
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.embedding import embed_sentences
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.sentences import Sentence, hash_sentences

MAX_TOKENS = 32
SENTENCES = [Sentence(f"{index} {'big ' * (index % 7)}pumps".ljust(200 - index % 50)) for index in range(500)]


def delete_keys(keys_file):
    keys_file.unlink()


def zero_end_of_vectors(keys_file):
    [vectors_file] = keys_file.parent.glob(f"{keys_file.stem}-*")
    vectors_file.write_bytes(vectors_file.read_bytes()[:-64] + bytes(64))


@pytest.mark.parametrize("damage_part", [delete_keys, zero_end_of_vectors])
def test_resumed_run_restores_the_same_shards_and_vectors(damage_part, tmp_path):
    root, source = StoragePath.from_uri(tmp_path), EncoderSource.from_name(str(TINY_ENCODER_DIRECTORY))
    cache = EmbeddingCache(root, source, MAX_TOKENS)

    def embed_missing_sentences():
        return embed_sentences(LocalExecutor(), source, MAX_TOKENS, [(cache, SENTENCES)], lambda *_: None)

    assert embed_missing_sentences() == 500
    keys_files = sorted(tmp_path.glob("*/*.index"))
    expected_vectors = cache.load_embeddings(hash_sentences(SENTENCES)).vectors
    for keys_file in keys_files[::2]:
        damage_part(keys_file)

    assert 0 < embed_missing_sentences() < 500
    assert sorted(tmp_path.glob("*/*.index")) == keys_files
    np.testing.assert_array_equal(cache.load_embeddings(hash_sentences(SENTENCES)).vectors, expected_vectors)

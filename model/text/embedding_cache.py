"""Sentence embeddings on storage, so that one encoder embeds no sentence twice."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...core.artifact_store import Artifact
from ...core.hashing import compute_fingerprint
from ...core.ragged import find_sorted_indices, get_sorted_unique
from ...core.storage_path import StoragePath
from ...core.tensor_io import read_arrays, write_arrays
from .embedding_table import EmbeddingTable
from .encoder_source import EncoderSource
from .projection import EmbeddingProjection

_KEYS_SUFFIX = ".index"
_UNCHECKSUMMED_KEYS_SUFFIX = ".keys"
_VERIFICATION_THREAD_COUNT = 4


@dataclass(frozen=True)
class _Part:
    """One shard's embeddings: an artifact of vectors, and a small file of their keys that is written after it.

    Both are named by the fingerprint of the keys, which is therefore also the checksum of the keys file.
    """

    keys_file: StoragePath
    keys: np.ndarray

    @property
    def _artifact(self) -> Artifact:
        return Artifact(self.keys_file.parent, self.keys_file.name.removesuffix(_KEYS_SUFFIX))

    def read_vectors(self) -> np.ndarray:
        return read_arrays(self._artifact.get_path())["vectors"]

    def has_intact_vectors(self) -> bool:
        return self._artifact.find_verified_path() is not None

    def remove(self) -> None:
        self.keys_file.remove()
        self._artifact.remove()


class _UnchecksummedPart(_Part):
    """A part in the first cache format: `<name>.keys` and `<name>.vectors`, with no checksum of the vectors."""

    @property
    def _vectors_file(self) -> StoragePath:
        name = self.keys_file.name.removesuffix(_UNCHECKSUMMED_KEYS_SUFFIX)
        return self.keys_file.with_name(f"{name}.vectors")

    def read_vectors(self) -> np.ndarray:
        return read_arrays(self._vectors_file)["vectors"]

    def has_intact_vectors(self) -> bool:
        """Detect a missing, truncated or zeroed file. No encoder outputs an all-zero vector."""
        try:
            vectors = self.read_vectors()
        except FileNotFoundError, ValueError, KeyError:
            return False
        return len(vectors) == len(self.keys) and bool(vectors.view(np.uint16).any(axis=1).all())

    def remove(self) -> None:
        self.keys_file.remove()
        self._vectors_file.remove()


_PART_TYPES = {_KEYS_SUFFIX: _Part, _UNCHECKSUMMED_KEYS_SUFFIX: _UnchecksummedPart}


class EmbeddingCache:
    """The embeddings of one encoder, pooling and token limit, as a directory of parts that workers add."""

    def __init__(self, root: StoragePath, source: EncoderSource, max_tokens: int) -> None:
        self.directory = root / f"embeddings-{compute_fingerprint(source.fingerprint, max_tokens)}"

    def add_embeddings(self, embeddings: EmbeddingTable) -> None:
        """Publish `embeddings` as one part."""
        name = compute_fingerprint(embeddings.keys)
        Artifact(self.directory, name).get_or_create(
            lambda file: write_arrays({"vectors": embeddings.vectors}, file)
        )
        (self.directory / f"{name}{_KEYS_SUFFIX}").write_bytes(embeddings.keys.tobytes())

    def get_verified_keys(self, requested_keys: np.ndarray | None = None) -> np.ndarray:
        """Return the sorted keys of the intact parts that hold any of `requested_keys` (by default, of all parts).

        Damaged parts are deleted, so their sentences are embedded again. The vectors of parts that hold no requested
        key are not read.
        """
        parts = self._list_parts()
        if requested_keys is not None and parts:
            sorted_keys = get_sorted_unique(requested_keys)
            parts = [part for part in parts if (find_sorted_indices(sorted_keys, part.keys) >= 0).any()]
        with ThreadPoolExecutor(_VERIFICATION_THREAD_COUNT) as pool:
            intact_flags = list(pool.map(lambda part: part.has_intact_vectors(), parts))
        verified_keys = [np.empty(0, np.int64)]
        for part, is_intact in zip(parts, intact_flags):
            if is_intact:
                verified_keys.append(part.keys)
            else:
                part.remove()
        return get_sorted_unique(np.concatenate(verified_keys))

    def load_embeddings(
        self, keys: np.ndarray, projection: EmbeddingProjection | None = None
    ) -> EmbeddingTable:
        """Return the table of `keys`, which this run has either added or verified with `get_verified_keys`.

        `projection` is applied part by part, so that the unprojected vectors are never all in memory.

        Raises:
            KeyError: A key is not in the cache.
        """
        keys = get_sorted_unique(keys)
        vectors = np.empty((len(keys), 0), np.float16)
        is_missing = np.ones(len(keys), bool)
        for part in self._list_parts() if len(keys) else []:
            row_indices = find_sorted_indices(keys, part.keys)
            is_needed = (row_indices >= 0) & is_missing[row_indices]
            if not is_needed.any():
                continue
            table = EmbeddingTable(part.keys[is_needed], part.read_vectors()[is_needed])
            if projection:
                table = projection.project_embeddings(table)
            if is_missing.all():
                vectors = np.empty((len(keys), table.vectors.shape[1]), np.float16)
            vectors[row_indices[is_needed]] = table.vectors
            is_missing[row_indices[is_needed]] = False
        if is_missing.any():
            raise KeyError(f"{is_missing.sum()} of {len(keys)} sentence keys are not in {self.directory}")
        return EmbeddingTable(keys, vectors)

    def _list_parts(self) -> list[_Part]:
        keys_files = [entry for entry in self.directory.list_directory() if entry.suffix in _PART_TYPES]
        with ThreadPoolExecutor() as pool:  # Each request to object storage has a high latency.
            return [part for part in pool.map(_read_part, keys_files) if part]


def _read_part(keys_file: StoragePath) -> _Part | None:
    """Return the part that `keys_file` publishes, or None if that file is damaged."""
    # Another run that shares the cache may have just deleted a damaged part.
    with suppress(FileNotFoundError):
        data = keys_file.read_bytes()
        if keys_file.name == compute_fingerprint(data) + keys_file.suffix:
            return _PART_TYPES[keys_file.suffix](keys_file, np.frombuffer(data, "<i8"))
    return None

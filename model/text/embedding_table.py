"""Sentence embeddings in memory, looked up by sentence key."""

from dataclasses import dataclass

import numpy as np

from ...core.ragged import find_sorted_indices, get_sorted_unique
from ...core.storage_path import StoragePath
from ...core.tensor_io import read_arrays
from .sentences import Sentence, hash_sentences


@dataclass(frozen=True)
class EmbeddingTable:
    """`table[keys]` returns the vectors of `keys`, and `left | right` merges two tables, preferring `left`."""

    keys: np.ndarray
    """[sentence_count], unique and sorted ascending."""
    vectors: np.ndarray
    """[sentence_count, dimension], float16."""

    @classmethod
    def from_unsorted(cls, keys: np.ndarray, vectors: np.ndarray) -> EmbeddingTable:
        """Build a table from keys in any order. A repeated key gets its first vector."""
        unique_keys, first_indices = np.unique(keys, return_index=True)
        return cls(unique_keys, vectors[first_indices])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays under their stored names."""
        return {"keys": self.keys, "vectors": self.vectors}

    def __or__(self, other: EmbeddingTable) -> EmbeddingTable:
        return EmbeddingTable.from_unsorted(
            np.concatenate([self.keys, other.keys]), np.concatenate([self.vectors, other.vectors])
        )

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        return self.vectors[self.get_row_indices(keys)]

    def select_sentences(self, sentences: list[Sentence]) -> EmbeddingTable:
        """Return the table of `sentences` alone."""
        keys = get_sorted_unique(hash_sentences(sentences))
        return EmbeddingTable(keys, self[keys])

    def get_row_indices(self, keys: np.ndarray) -> np.ndarray:
        """Return the row of `vectors` for each of `keys` (any shape), or raise `KeyError`."""
        row_indices = find_sorted_indices(self.keys, keys)
        if missing_count := np.count_nonzero(row_indices < 0):
            raise KeyError(
                f"{missing_count} of {row_indices.size} sentence keys are not in the embedding table"
            )
        return row_indices


def read_embedding_table(file: StoragePath) -> EmbeddingTable:
    """Read the arrays of `EmbeddingTable.to_arrays` from a safetensors file, which may hold others too."""
    arrays = read_arrays(file, lambda name: name in ("keys", "vectors"))
    return EmbeddingTable(arrays["keys"], arrays["vectors"])

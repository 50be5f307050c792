"""The transform from encoder outputs to network inputs: centering, L2 normalization and optional PCA."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...core.storage_path import StoragePath
from ...core.tensor_io import read_arrays
from .embedding_table import EmbeddingTable

PCA_SAMPLE_SIZE = 20_000


@dataclass(frozen=True)
class EmbeddingProjection:
    """A linear projection that is fitted to the embeddings of one taxonomy."""

    mean: np.ndarray
    """[encoder_dimension]"""
    basis: np.ndarray
    """[dimension, encoder_dimension]: the principal axes."""

    @classmethod
    def fit(cls, embeddings: EmbeddingTable, dimensions: int) -> EmbeddingProjection:
        """Fit the mean and `dimensions` principal axes. With `dimensions` 0, keep the encoder's own axes."""
        vectors = embeddings.vectors.astype(np.float32)
        mean = vectors.mean(0)
        if not 0 < dimensions < len(mean):
            return cls(mean, np.eye(len(mean), dtype=np.float32))
        centered = l2_normalize(vectors - mean)
        eigenvectors = np.linalg.eigh((centered.T @ centered).astype(np.float64)).eigenvectors
        return cls(mean, np.ascontiguousarray(eigenvectors.T[::-1][:dimensions], np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> EmbeddingProjection:
        """Return the projection that `to_arrays` serialized."""
        return cls(arrays["centre"], arrays["basis"])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays under their stored names."""
        return {"centre": self.mean, "basis": self.basis}

    def project_embeddings(self, embeddings: EmbeddingTable) -> EmbeddingTable:
        """Map the vectors from [sentence_count, encoder_dimension] to [sentence_count, dimension], in float16.

        Normalization precedes PCA, so out-of-distribution text gets a short vector, dissimilar to all concepts.
        """
        vectors = l2_normalize(embeddings.vectors - self.mean)
        if len(self.basis) < len(self.mean):
            vectors = vectors @ self.basis.T
        return EmbeddingTable(embeddings.keys, vectors.astype(np.float16))


def read_projection(file: StoragePath) -> EmbeddingProjection:
    """Read the arrays of `EmbeddingProjection.to_arrays` from a safetensors file, which may hold others too."""
    return EmbeddingProjection.from_arrays(read_arrays(file, lambda name: name in ("centre", "basis")))


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale each row of `vectors`, [row_count, dimension], to unit length. A zero row stays zero."""
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)

"""The model of P(path | w1, w2): section 3.1 of Washio and Kato's "Filling Missing Paths"."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...model.nn.onednn import OneDnnLinear, compute_tanh, matmul_transposed
from ..extraction.dependency_paths import swap_placeholders
from ..extraction.path_store import PathCount

_PAIRS_PER_CHUNK = 512


class PredictedPath(NamedTuple):
    """A path with frequency 1, and the sigmoid of its score for a pair."""

    path: PathCount
    plausibility: float


class PathNetwork(nn.Module):
    """Scores a path for a pair by the dot product of the pair's encoding with the path's embedding."""

    stored_names: ClassVar[dict[str, str]] = {
        "input_layer": "first",
        "output_layer": "second",
        "path_embeddings": "paths",
    }

    def __init__(self, embedding_size: int, hidden_size: int, path_count: int) -> None:
        super().__init__()
        self.input_layer = OneDnnLinear(2 * embedding_size, hidden_size)
        self.output_layer = OneDnnLinear(hidden_size, hidden_size)
        self.path_embeddings = nn.Parameter(torch.zeros(path_count, hidden_size))

    def forward(self, pair_vectors: Tensor) -> Tensor:
        """Return the paper's h~, [pair_count, hidden_size], from [pair_count, 2 * embedding_size]."""
        hidden = compute_tanh(self.input_layer(pair_vectors.to(self.path_embeddings.dtype)))
        return compute_tanh(self.output_layer(hidden))


def concatenate_word_vectors(first_vectors: np.ndarray, second_vectors: np.ndarray) -> Tensor:
    """Return the input of `PathNetwork`, [pair_count, 2 * embedding_size]."""
    return torch.from_numpy(np.hstack([first_vectors, second_vectors]))


@dataclass(frozen=True)
class PathModel:
    """A trained `PathNetwork` on the CPU, with the path and the phrase of each path embedding."""

    network: PathNetwork
    paths: list[str]
    phrases: list[str]

    @torch.inference_mode()
    def compute_representations(self, first_vectors: np.ndarray, second_vectors: np.ndarray) -> np.ndarray:
        """Return +Rep's encodings of both word orders, [pair_count, 2 * hidden_size].

        Both arguments are [pair_count, embedding_size].
        """
        forward_encodings = self.network(concatenate_word_vectors(first_vectors, second_vectors))
        reversed_encodings = self.network(concatenate_word_vectors(second_vectors, first_vectors))
        return torch.cat([forward_encodings, reversed_encodings], 1).numpy()

    def predict_paths(
        self, first_vectors: np.ndarray, second_vectors: np.ndarray, top_k: int
    ) -> list[list[PredictedPath]]:
        """Return +Aug's paths: for each pair, the `top_k` most plausible for each order of its words.

        Both arrays are [pair_count, embedding_size]. In the result, X is always the pair's first word.
        """
        forward_paths = self._predict_for_order(first_vectors, second_vectors, top_k, is_reversed=False)
        reversed_paths = self._predict_for_order(second_vectors, first_vectors, top_k, is_reversed=True)
        return [forward + backward for forward, backward in zip(forward_paths, reversed_paths)]

    @torch.inference_mode()
    def _predict_for_order(
        self, x_vectors: np.ndarray, y_vectors: np.ndarray, top_k: int, *, is_reversed: bool
    ) -> list[list[PredictedPath]]:
        encodings = self.network(concatenate_word_vectors(x_vectors, y_vectors))
        chunk_results = [
            matmul_transposed(chunk, self.network.path_embeddings).topk(min(top_k, len(self.paths)))
            for chunk in encodings.split(_PAIRS_PER_CHUNK)
        ]
        plausibilities = torch.cat([result.values for result in chunk_results]).sigmoid()
        path_ids = torch.cat([result.indices for result in chunk_results])
        orient = swap_placeholders if is_reversed else str
        path_by_id = {
            path_id: PathCount(orient(self.paths[path_id]), orient(self.phrases[path_id]), 1)
            for path_id in path_ids.unique().tolist()
        }
        return [
            [PredictedPath(path_by_id[path_id], plausibility) for path_id, plausibility in zip(*pair_results)]
            for pair_results in zip(path_ids.tolist(), plausibilities.tolist())
        ]

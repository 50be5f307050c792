"""The parts of a tensor that is a scaled identity plus a low-rank remainder.

A full tensor has far more weights than a taxonomy has concepts, and overfits before it learns that similar text
matters. So each slice is a weighted sum of the cosines between the query's and the node's views, which is an
identity matrix for each pair of views, plus a full tensor over a few learned directions of both vectors.
"""

import torch
from torch import Tensor, nn

from ..nn.onednn import matmul_transposed

SIMILARITY_SCALE = 4.0
"""With one learning rate, the gains of the cosines then change faster than the other weights."""
REMAINDER_SCALE = 0.015
"""The remainder's weights change more slowly, by the same means."""
_INITIAL_REDUCTION_WEIGHT = 20.0


class InputReduction(nn.Module):
    """A linear map onto `rank` directions, which start as the leading principal components of the first view."""

    def __init__(self, input_size: int, rank: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(_INITIAL_REDUCTION_WEIGHT * torch.eye(rank, input_size))

    def forward(self, vectors: Tensor) -> Tensor:
        """Map [row_count, input_size] to [row_count, rank]."""
        return reduce_vectors(vectors, self.weight)


def reduce_vectors(vectors: Tensor, weight: Tensor) -> Tensor:
    """Apply the `weight` of an `InputReduction` to `vectors`, [row_count, input_size]."""
    return REMAINDER_SCALE * matmul_transposed(vectors, weight)


def compute_similarities(node_views: Tensor, query_views: Tensor) -> Tensor:
    """Return the scaled cosines of all pairs of views, [node_count, view_pair_count, query_count].

    Args:
        node_views: [node_count, node_view_count, dimension].
        query_views: [query_view_count, query_count, dimension].
    """
    node_count, node_view_count, _ = node_views.shape
    query_view_count, query_count, _ = query_views.shape
    similarities = matmul_transposed(node_views.flatten(0, 1), SIMILARITY_SCALE * query_views.flatten(0, 1))
    return similarities.view(node_count, node_view_count * query_view_count, query_count)

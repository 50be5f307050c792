"""The cosine features of (query, node) pairs, as sampled matrix products."""

import warnings

import torch
from torch import Tensor

from ..ranking.pair_index import PairIndex
from ..ranking.ragged_tensor import compute_starts
from .node_features import CHILDREN_NAME, CHILDREN_TEXT, CONTEXT, DESCENDANTS_TEXT, NAME, TEXT
from .queries import FeatureRankerQueries

COSINE_KINDS = (
    (TEXT, TEXT),
    (NAME, NAME),
    (TEXT, NAME),
    (NAME, TEXT),
    (TEXT, CONTEXT),
    (TEXT, CHILDREN_TEXT),
    (NAME, CHILDREN_NAME),
    (TEXT, DESCENDANTS_TEXT),
)
"""The query's and the node's kind of vector in each cosine feature."""
_NODES_PER_CHUNK = {"cpu": 2048, "cuda": 1 << 17}
"""On a CPU, the fp32 vectors of a chunk stay in the cache."""


def compute_pair_cosines(
    queries: FeatureRankerQueries, vectors: Tensor, vector_indices: Tensor, pairs: PairIndex
) -> Tensor:
    """Return [pair_count, cosine_count] in fp32. `vectors` and `vector_indices` are those of `NodeFeatures`.

    The pairs are visited by node, so each node's vectors are read and cast once for all of its queries.
    """
    query_vectors = {TEXT: queries.text_vectors.float(), NAME: queries.name_vectors.float()}
    order = pairs.nodes.values.argsort(stable=True)
    pair_queries, node_starts = (
        pairs.query_indices.index_select(0, order),
        compute_starts(pairs.node_pair_counts),
    )
    cosines = torch.empty(len(COSINE_KINDS), len(pairs), device=vectors.device)
    chunk_size = _NODES_PER_CHUNK[vectors.device.type]
    for first_node in range(0, len(pairs.unique_nodes), chunk_size):
        starts = node_starts[first_node : first_node + chunk_size + 1]
        columns = slice(int(starts[0]), int(starts[-1]))
        pattern = _build_pattern(starts - columns.start, pair_queries[columns], len(queries))
        nodes = pairs.unique_nodes[first_node : first_node + chunk_size]
        for node_kind, rows in enumerate(vector_indices.index_select(1, nodes)):
            node_vectors = vectors.index_select(0, rows).float()
            for feature, (query_kind, feature_node_kind) in enumerate(COSINE_KINDS):
                if feature_node_kind == node_kind:
                    products = torch.sparse.sampled_addmm(pattern, node_vectors, query_vectors[query_kind].T)
                    cosines[feature, columns] = products.values()
    return torch.empty_like(cosines).scatter_(1, order.expand_as(cosines), cosines).T


def _build_pattern(row_starts: Tensor, columns: Tensor, column_count: int) -> Tensor:
    """Return the CSR matrix that has an explicit zero at each of `columns`."""
    zeros = torch.zeros(len(columns), device=columns.device)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Torch marks CSR tensors as beta.
        return torch.sparse_csr_tensor(
            row_starts,
            columns,
            zeros,
            (len(row_starts) - 1, column_count),
            device=columns.device,
            check_invariants=False,
        )

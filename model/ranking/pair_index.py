"""A set of (query, node) pairs with constant-time lookup, which is ten times as fast as a binary search."""

import torch
from torch import Tensor

from .ragged_tensor import RaggedTensor, find_true_indices


class PairIndex:
    """The pairs of some queries. A pair is an index into `nodes.values`.

    Attributes:
        nodes: Each query's nodes.
        query_indices: [pair_count].
        unique_nodes: [unique_node_count], sorted.
        node_pair_counts: [unique_node_count], the number of pairs of each.
    """

    def __init__(self, nodes: RaggedTensor, node_count: int) -> None:
        """The table has one entry for each query and each node that occurs, so the caller bounds the queries."""
        self.nodes, self.query_indices = nodes, nodes.row_indices
        device = nodes.values.device
        pair_counts = torch.bincount(nodes.values, minlength=node_count)
        self.unique_nodes = find_true_indices(pair_counts)
        self.node_pair_counts = pair_counts.index_select(0, self.unique_nodes)

        # Column 0 is for the nodes that are in no pair.
        self._row_size = len(self.unique_nodes) + 1
        self._node_columns = torch.zeros(node_count, dtype=torch.int32, device=device)
        self._node_columns[self.unique_nodes] = torch.arange(
            1, self._row_size, dtype=torch.int32, device=device
        )
        self._table = torch.full((len(nodes) * self._row_size,), -1, dtype=torch.int32, device=device)
        self._table.scatter_(
            0,
            self._compute_table_indices(self.query_indices, nodes.values).long(),
            torch.arange(len(self), dtype=torch.int32, device=device),
        )

    def __len__(self) -> int:
        return len(self.query_indices)

    def find_pairs(self, query_indices: Tensor, nodes: Tensor) -> Tensor:
        """Return the pair of each query and node in int32, or -1. All are [count]. Of equal pairs, one is found."""
        return self._table.index_select(0, self._compute_table_indices(query_indices, nodes))

    def _compute_table_indices(self, query_indices: Tensor, nodes: Tensor) -> Tensor:
        return self._node_columns.index_select(0, nodes).add_(query_indices.int(), alpha=self._row_size)

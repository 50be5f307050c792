"""Builds the input tensors of a matching network from the graph and the node embeddings."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core.ragged import get_sorted_unique
from ...taxonomy.graph import LEAF
from ..config import TaxoEnrichSettings
from ..nn.path_lstm import PathSchedule
from .egonet import EgonetBatch
from .node_embeddings import NodeEmbeddings, SampledNeighborhood


@dataclass(frozen=True)
class PathBatch:
    """The union of some nodes' paths, as the input of a `PathLSTM`."""

    vector_rows: Tensor
    """[path_node_count]"""
    schedule: PathSchedule
    end_indices: Tensor
    """[unique_node_count]: the index in `vector_rows` at which each node's path ends."""


@dataclass(frozen=True)
class NodeBatch:
    """What `MatchingNetwork.encode_nodes` needs for an array of nodes. Each distinct node is encoded once."""

    vector_rows: Tensor
    """Has the shape of the array of nodes."""
    paths: PathBatch | None
    egonets: EgonetBatch | None
    state_rows: Tensor
    """Has the shape of the array of nodes: 0 for the virtual leaf, and otherwise 1 plus the unique node's index."""


@dataclass(frozen=True)
class SiblingBatch:
    """The sampled children of each distinct pair of a query and a candidate parent."""

    vector_rows: Tensor
    """[sibling_count]"""
    pair_indices: Tensor
    """[sibling_count]"""
    query_indices: Tensor
    """[sibling_count]"""
    pair_count: int
    position_pairs: Tensor
    """[query_count, position_count]: the pair of each position."""


@dataclass(frozen=True)
class PositionBatch:
    """Queries, each with the same number of candidate positions. Every `vector_rows` indexes `node_vectors`."""

    query_vectors: Tensor
    """[query_count, query_size]"""
    node_vectors: Tensor
    """[1 + node_count, node_size]. Row 0 is the virtual leaf's zero vector."""
    parents: NodeBatch
    children: NodeBatch
    siblings: SiblingBatch | None
    is_edge: Tensor
    """[query_count, position_count]: whether the position's child is directly below its parent."""


@dataclass(frozen=True)
class InputBuilder:
    """Builds CPU tensors for the encoders that `settings` enables, on one sampled neighborhood."""

    node_embeddings: NodeEmbeddings
    neighborhood: SampledNeighborhood
    settings: TaxoEnrichSettings

    def build_position_batch(
        self, query_vectors: np.ndarray, parents: np.ndarray, children: np.ndarray
    ) -> PositionBatch:
        """Return the batch of `parents` and `children`, [query_count, position_count] each."""
        table = _NodeTable(len(self.node_embeddings.vectors))
        parent_batch = self._build_node_batch(parents, self.neighborhood.sampled_parent, table)
        child_batch = self._build_node_batch(children, self.neighborhood.sampled_child, table)
        siblings = self._build_sibling_batch(parents, table) if self.settings.siblings else None
        node_vectors = table.gather_vectors(self.node_embeddings.vectors)
        parents_of_children = self.node_embeddings.graph.parents.take_rows(children.ravel().clip(min=0))
        is_edge = parents_of_children.contains_values(parents.reshape(-1, 1)).reshape(parents.shape)
        return PositionBatch(
            torch.from_numpy(query_vectors),
            node_vectors,
            parent_batch,
            child_batch,
            siblings,
            torch.from_numpy(is_edge & (children != LEAF)),
        )

    def build_node_batch(self, nodes: np.ndarray, *, as_parent: bool) -> tuple[Tensor, NodeBatch]:
        """Return the node vectors and the batch of `nodes`, with their ancestral or else their descendant paths."""
        table = _NodeTable(len(self.node_embeddings.vectors))
        previous_nodes = self.neighborhood.sampled_parent if as_parent else self.neighborhood.sampled_child
        batch = self._build_node_batch(nodes, previous_nodes, table)
        return table.gather_vectors(self.node_embeddings.vectors), batch

    def _build_node_batch(
        self, nodes: np.ndarray, previous_nodes: np.ndarray, table: _NodeTable
    ) -> NodeBatch:
        # Node 0 gives the encoders a row when `nodes` has only the virtual leaf.
        unique_nodes = get_sorted_unique(np.append(nodes[nodes != LEAF], 0))
        paths, egonets = None, None
        if self.settings.lstm_size:
            paths = _build_path_batch(unique_nodes, previous_nodes, table)
        if self.settings.pgat_size:
            egonets = EgonetBatch.from_centers(
                unique_nodes,
                self.node_embeddings.vectors,
                self.node_embeddings.graph.parents,
                self.neighborhood.siblings,
            )
        state_rows = _index_nodes(unique_nodes, len(previous_nodes))[nodes] + 1
        return NodeBatch(table.add_nodes(nodes), paths, egonets, torch.from_numpy(state_rows))

    def _build_sibling_batch(self, parents: np.ndarray, table: _NodeTable) -> SiblingBatch:
        pair_keys, position_pairs = np.unique(
            np.arange(len(parents))[:, None] << 32 | parents, return_inverse=True
        )
        pair_queries, pair_parents = np.divmod(pair_keys, 1 << 32)
        pair_indices, sibling_nodes = self.neighborhood.siblings.expand_rows(pair_parents)
        return SiblingBatch(
            table.add_nodes(sibling_nodes),
            torch.from_numpy(pair_indices),
            torch.from_numpy(pair_queries[pair_indices]),
            len(pair_keys),
            torch.from_numpy(position_pairs),
        )


class _NodeTable:
    """Gives each node of a batch one row, so that its vector is copied and transformed once."""

    def __init__(self, node_count: int) -> None:
        self._rows = np.append(np.full(node_count, -1), 0)  # `LEAF` indexes the extra last entry.
        self._nodes = np.array([LEAF])

    def add_nodes(self, nodes: np.ndarray) -> Tensor:
        """Return the row of each of `nodes`, of any shape."""
        is_new = np.zeros(len(self._rows), bool)
        is_new[nodes] = True
        new_nodes = np.flatnonzero(is_new & (self._rows < 0))
        self._rows[new_nodes] = len(self._nodes) + np.arange(len(new_nodes))
        self._nodes = np.append(self._nodes, new_nodes)
        return torch.from_numpy(self._rows[nodes])

    def gather_vectors(self, vectors: np.ndarray) -> Tensor:
        """Return the table's rows of `vectors`, [node_count, node_size], with zeros for the virtual leaf."""
        table_vectors = vectors[self._nodes]
        table_vectors[0] = 0
        return torch.from_numpy(table_vectors)


def _build_path_batch(end_nodes: np.ndarray, previous_nodes: np.ndarray, table: _NodeTable) -> PathBatch:
    """`previous_nodes[node]` precedes `node` on its path, and is -1 at the start of a path."""
    frontiers = [end_nodes]
    while len(frontiers[-1]):
        predecessors = previous_nodes[frontiers[-1]]
        frontiers.append(get_sorted_unique(predecessors[predecessors >= 0]))
    path_nodes = get_sorted_unique(np.concatenate(frontiers))
    path_indices = _index_nodes(path_nodes, len(previous_nodes))
    return PathBatch(
        table.add_nodes(path_nodes),
        PathSchedule.from_previous_rows(path_indices[previous_nodes[path_nodes]]),
        torch.from_numpy(path_indices[end_nodes]),
    )


def _index_nodes(unique_nodes: np.ndarray, node_count: int) -> np.ndarray:
    """Return a lookup table, [node_count + 1], of the index of each node in `unique_nodes`. It maps -1 to -1."""
    indices = np.full(node_count + 1, -1)
    indices[unique_nodes] = np.arange(len(unique_nodes))
    return indices

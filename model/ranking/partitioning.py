"""Filters the positions of a taxonomy, and splits them into partitions that can be scored independently.

A position's anchor node is its child or, for a leaf position, its parent. Each partition owns a range of anchor
nodes in depth-first order, so that its nodes share most of their ancestors.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError
from ...core.executor import Executor
from ...taxonomy.graph import LEAF, Graph
from ...taxonomy.positions import PositionIndex
from ...taxonomy.taxonomy import Taxonomy
from ..placement import Placement

MIN_QUERIES_PER_WORKER = 128
"""Fewer queries do not repay the overhead of another worker's tasks."""
_MIN_PARTITION_SIZE = 4096
"""Nor do fewer nodes."""
_FULL_PARTITION_MEMORY_BYTES = 2e9
"""A worker with less memory gets proportionally smaller partitions than `ModelSpec.partition_size`."""


@dataclass(frozen=True)
class PositionFilter:
    """The positions that may be suggested."""

    allowed_nodes: np.ndarray | None = None
    """[node_count]: a mask of the nodes that may be a parent or a child. None allows all."""
    leaves_only: bool = False

    @classmethod
    def from_placement(cls, taxonomy: Taxonomy, placement: Placement) -> PositionFilter:
        """Resolve the subtrees of `placement` in `taxonomy`. Raise `InputError` if no concept remains."""
        allowed_nodes = ~_compute_subtree_mask(taxonomy, placement.exclude)
        if placement.within:
            allowed_nodes &= _compute_subtree_mask(taxonomy, placement.within)
        if not allowed_nodes[:-1].any():
            raise InputError("--within and --exclude leave no concept that can be a parent.")
        return cls(allowed_nodes, placement.leaves_only)


@dataclass(frozen=True)
class PositionPartition:
    """The positions of a range of anchor nodes. `owned_nodes`, `parent` and `child` are indices into `nodes`."""

    nodes: np.ndarray
    """[node_count], sorted: the owned nodes, their ancestors and, if requested, the children of both."""
    owned_nodes: np.ndarray
    """[owned_node_count]"""
    position_ids: np.ndarray
    """[position_count], sorted."""
    parent: np.ndarray
    """[position_count]"""
    child: np.ndarray
    """[position_count]; `LEAF` for a leaf position."""
    distance: np.ndarray
    """[position_count]: the number of edges from parent to child; 0 for a leaf position."""

    @classmethod
    def from_owned_nodes(
        cls,
        graph: Graph,
        positions: PositionIndex,
        owned_nodes: np.ndarray,
        position_filter: PositionFilter,
        include_children: bool = False,
    ) -> PositionPartition:
        """Return the allowed positions that are anchored at `owned_nodes`, which are in depth-first order."""
        is_included = np.zeros(graph.node_count, bool)
        is_included[owned_nodes] = is_included[graph.ancestors.expand_rows(owned_nodes)[1]] = True
        if include_children:
            is_included[graph.edge_children[is_included[graph.edge_parents]]] = True
        nodes = np.flatnonzero(is_included)

        if position_filter.leaves_only:
            position_ids = positions.first_position_ids[owned_nodes]
        else:
            position_ids = positions.get_anchored_position_ids(owned_nodes)
        if position_filter.allowed_nodes is not None:
            parents, _ = positions.get_node_pairs(position_ids)
            position_ids = position_ids[position_filter.allowed_nodes[parents]]

        anchor_nodes, ancestor_indices = positions.get_anchors(position_ids)
        is_leaf = ancestor_indices < 0
        local_nodes = np.empty(graph.node_count, np.int32)
        local_nodes[nodes] = np.arange(len(nodes))
        return cls(
            nodes=nodes,
            owned_nodes=local_nodes[owned_nodes],
            position_ids=position_ids,
            parent=local_nodes[np.where(is_leaf, anchor_nodes, graph.ancestors.values[ancestor_indices])],
            child=np.where(is_leaf, np.int32(LEAF), local_nodes[anchor_nodes]),
            distance=np.where(is_leaf, 0, graph.closure.min_distances[ancestor_indices]),
        )


def compute_partition_size(
    executor: Executor, node_count: int, max_partition_size: int, query_count: int | None
) -> int:
    """Return the anchor nodes per partition: as many as fit in memory, unless workers would then be idle.

    Splitting the queries costs less than splitting the nodes, since every partition repeats the work on shared
    ancestors. `query_count` is None if it is not known.
    """
    memory_fraction = min(1, executor.worker_memory_bytes / _FULL_PARTITION_MEMORY_BYTES)
    partition_size = math.ceil(max_partition_size * memory_fraction)
    if query_count is None:
        return partition_size
    workers_per_task = max(
        1, executor.worker_count // max(1, math.ceil(query_count / MIN_QUERIES_PER_WORKER))
    )
    return min(partition_size, max(math.ceil(node_count / workers_per_task), _MIN_PARTITION_SIZE))


def split_nodes_depth_first(
    positions: PositionIndex, position_filter: PositionFilter, max_node_count: int
) -> list[np.ndarray]:
    """Return the allowed nodes in depth-first order, in near-equal ranges of at most `max_node_count`."""
    nodes = positions.anchor_order
    if position_filter.allowed_nodes is not None:
        nodes = nodes[position_filter.allowed_nodes[nodes]]
    return np.array_split(nodes, math.ceil(len(nodes) / max_node_count))


def _compute_subtree_mask(taxonomy: Taxonomy, labels: tuple[str, ...]) -> np.ndarray:
    subtree_roots = np.array([taxonomy.find_node(label) for label in labels], np.int64)
    mask = taxonomy.graph.compute_descendant_mask(subtree_roots)
    mask[subtree_roots] = True
    return mask

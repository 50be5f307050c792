"""The positions at which a new concept can be inserted, and their ids."""

import numpy as np

from ..core.ragged import compute_offsets, expand_ranges, find_sorted_indices
from .graph import LEAF, Graph


class PositionIndex:
    """Assigns an id to every (ancestor, descendant) pair and every (node, LEAF). Ids also break ties in ranking.

    A position belongs to its anchor node: the child, or the parent of a leaf position. Anchors are in depth-first
    order. Each has its leaf position first, then one position for each of its ancestors.

    Attributes:
        ancestors: Each node's ancestors.
        anchor_order: [node_count], the nodes in depth-first order.
        starts: [node_count + 1], the first position id of each node in `anchor_order`, then the position count.
        first_position_ids: [node_count], the id of each node's leaf position.
    """

    def __init__(self, graph: Graph) -> None:
        self.ancestors = graph.ancestors
        self.anchor_order = graph.compute_depth_first_order()
        self.starts = compute_offsets(self.ancestors.lengths[self.anchor_order] + 1)
        self.first_position_ids = np.empty(graph.node_count, np.int64)
        self.first_position_ids[self.anchor_order] = self.starts[:-1]

    def __len__(self) -> int:
        return int(self.starts[-1])

    def get_anchored_position_ids(self, nodes: np.ndarray) -> np.ndarray:
        """Return the ids of all positions whose anchor is one of `nodes`, in the order of `nodes`."""
        return expand_ranges(self.first_position_ids[nodes], self.ancestors.lengths[nodes] + 1)[1]

    def get_anchors(self, position_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each position's anchor node, and its parent's index in `ancestors.values` (-1 for a leaf position).

        Both have the shape of `position_ids`.
        """
        anchor_nodes = self.anchor_order[np.searchsorted(self.starts, position_ids, side="right") - 1]
        ancestor_offsets = position_ids - self.first_position_ids[anchor_nodes] - 1
        value_indices = self.ancestors.starts[anchor_nodes] + ancestor_offsets
        return anchor_nodes, np.where(ancestor_offsets < 0, -1, value_indices)

    def get_node_pairs(self, position_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each position's parent and child, both with the shape of `position_ids`."""
        anchor_nodes, value_indices = self.get_anchors(position_ids)
        is_leaf = value_indices < 0
        parents = np.where(is_leaf, anchor_nodes, self.ancestors.values[value_indices])
        return parents, np.where(is_leaf, LEAF, anchor_nodes)

    def get_position_ids(self, parents: np.ndarray, children: np.ndarray) -> np.ndarray:
        """Return the id of each (parent, child) position: the inverse of `get_node_pairs`."""
        node_count = len(self.first_position_ids)
        closure_keys = self.ancestors.row_indices * node_count + self.ancestors.values
        value_indices = find_sorted_indices(closure_keys, children * node_count + parents)
        is_leaf = children == LEAF
        if invalid_count := int((value_indices[~is_leaf] < 0).sum()):
            raise ValueError(
                f"in {invalid_count} (parent, child) pairs the parent is no ancestor of the child"
            )
        non_leaf_ids = self.first_position_ids[children] + 1 + value_indices - self.ancestors.starts[children]
        return np.where(is_leaf, self.first_position_ids[parents], non_leaf_ids)

"""A directed acyclic graph with one virtual root, stored in arrays, and its transitive closure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.errors import InputError
from ..core.ragged import RaggedArray, compute_offsets, expand_ranges, get_sorted_unique

LEAF = -1
"""The virtual leaf: the child of a position that reparents no concept."""

MAX_DEPTH = 200
MAX_POSITIONS = 200_000_000

_CLOSURE_CHUNK_SIZE = 1 << 22
"""(node, ancestor) pairs before deduplication. It bounds the memory that duplicates take in a dense graph."""


@dataclass(frozen=True)
class TransitiveClosure:
    """All (node, ancestor) pairs, with the lengths in edges of the shortest and the longest path between them."""

    ancestors: RaggedArray
    """One row for each node, sorted ascending."""
    min_distances: np.ndarray
    """[pair_count], parallel to `ancestors.values`."""
    max_distances: np.ndarray
    """[pair_count], parallel to `ancestors.values`."""


class Graph:
    """A DAG whose nodes 0 to `concept_count - 1` are concepts.

    Attributes:
        root: The virtual root, node `concept_count`. It is the parent of every concept that has no other.
        node_count: `concept_count + 1`.
        edge_parents, edge_children: [edge_count], unique and sorted by (child, parent), with the root's edges.
        parents, children: One row for each node, sorted ascending.
        levels: The nodes grouped by their longest distance from the root, so parents precede their children.
    """

    def __init__(self, concept_count: int, edge_parents: np.ndarray, edge_children: np.ndarray) -> None:
        self.concept_count = self.root = concept_count
        self.node_count = concept_count + 1
        top_level_nodes = np.flatnonzero(np.bincount(edge_children, minlength=concept_count) == 0)
        edge_keys = np.concatenate(
            [
                edge_children.astype(np.int64) * self.node_count + edge_parents,
                top_level_nodes * self.node_count + self.root,
            ]
        )
        self.edge_children, self.edge_parents = np.divmod(get_sorted_unique(edge_keys), self.node_count)
        self.parents = RaggedArray.from_row_indices(self.edge_children, self.edge_parents, self.node_count)
        self.children = RaggedArray.from_row_indices(self.edge_parents, self.edge_children, self.node_count)
        self.levels = self._compute_levels()

    def _compute_levels(self) -> list[np.ndarray]:
        """Sort the nodes topologically with Kahn's algorithm, one level at a time."""
        in_degrees = self.parents.lengths
        levels = [np.array([self.root])]
        while len(children := self.children.expand_rows(levels[-1])[1]):
            np.subtract.at(in_degrees, children, 1)
            next_level = get_sorted_unique(children[in_degrees[children] == 0])
            if not len(next_level):
                break
            if len(levels) > MAX_DEPTH:
                raise InputError(f"The taxonomy is more than {MAX_DEPTH} levels deep, which is the limit.")
            levels.append(next_level)
        if in_degrees.any():
            raise ValueError("the edges form a cycle")
        return levels

    @cached_property
    def depths(self) -> np.ndarray:
        """Each node's longest distance from the root: [node_count]."""
        depths = np.empty(self.node_count, np.int64)
        for depth, nodes in enumerate(self.levels):
            depths[nodes] = depth
        return depths

    @cached_property
    def first_parents(self) -> np.ndarray:
        """One parent of each node, for displaying a single path, and -1 for the root: [node_count]."""
        return np.append(self.parents.values[self.parents.starts[: self.concept_count]], -1)

    @cached_property
    def closure(self) -> TransitiveClosure:
        """The transitive closure. Computing it raises `InputError` past `MAX_POSITIONS`."""
        # A growing buffer of (ancestor, min distance, max distance) columns, filled in topological order.
        # A node's columns are the `pair_counts[node]` from `pair_starts[node]`.
        pairs = np.empty((3, 2 * len(self.edge_parents)), np.int32)
        pair_starts, pair_counts = np.zeros((2, self.node_count), np.int64)
        used_count = 0
        for level in self.levels[1:]:
            for nodes in self._split_level(level, pair_counts):
                node_indices, new_pairs = self._inherit_ancestors(nodes, pairs, pair_starts, pair_counts)
                required_count = used_count + len(node_indices)
                if required_count + self.node_count > MAX_POSITIONS:
                    raise InputError(
                        f"The taxonomy has more than {MAX_POSITIONS:,} positions, which is the limit."
                    )
                if required_count > pairs.shape[1]:
                    pairs = np.pad(pairs, ((0, 0), (0, required_count)))
                pairs[:, used_count:required_count] = new_pairs
                pair_counts[nodes] = np.bincount(node_indices, minlength=len(nodes))
                pair_starts[nodes] = used_count + compute_offsets(pair_counts[nodes])[:-1]
                used_count = required_count
        ancestors, min_distances, max_distances = pairs[:, expand_ranges(pair_starts, pair_counts)[1]]
        return TransitiveClosure(
            RaggedArray(compute_offsets(pair_counts), ancestors),
            min_distances.astype(np.uint8),
            max_distances.astype(np.uint8),
        )

    def _split_level(self, nodes: np.ndarray, pair_counts: np.ndarray) -> list[np.ndarray]:
        """Split `nodes` into chunks that each inherit about `_CLOSURE_CHUNK_SIZE` pairs from their parents."""
        parents = self.parents.take_rows(nodes)
        inherited_counts = np.add.reduceat(pair_counts[parents.values] + 1, parents.starts[:-1])
        chunk_indices = np.cumsum(inherited_counts) // _CLOSURE_CHUNK_SIZE
        return np.split(nodes, np.flatnonzero(np.diff(chunk_indices)) + 1)

    def _inherit_ancestors(
        self, nodes: np.ndarray, pairs: np.ndarray, pair_starts: np.ndarray, pair_counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute the closure of `nodes` from that of their parents, which is in the buffer `pairs`.

        Returns:
            Each new pair's index in `nodes`, [new_pair_count], and its buffer column, [3, new_pair_count].
        """
        edge_node_indices, parents = self.parents.expand_rows(nodes)
        edge_indices, inherited_columns = expand_ranges(pair_starts[parents], pair_counts[parents])
        # A node's ancestors are its parents, at distance 1, and its parents' ancestors, one edge further.
        keys = np.concatenate([edge_node_indices, edge_node_indices[edge_indices]]) * self.node_count
        keys += np.concatenate([parents, pairs[0, inherited_columns]])
        distances = np.pad(pairs[1:, inherited_columns], ((0, 0), (len(parents), 0))) + 1
        order = np.argsort(keys, kind="stable")
        group_starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        node_indices, ancestors = np.divmod(keys[order[group_starts]], self.node_count)
        min_distances = np.minimum.reduceat(distances[0, order], group_starts)
        max_distances = np.maximum.reduceat(distances[1, order], group_starts)
        return node_indices, np.stack([ancestors, min_distances, max_distances])

    @property
    def ancestors(self) -> RaggedArray:
        """Each node's ancestors, sorted ascending."""
        return self.closure.ancestors

    def compute_distances(self, left_nodes: np.ndarray, right_nodes: np.ndarray) -> np.ndarray:
        """Return the length of the shortest path through a common ancestor for each pair. All are [pair_count]."""
        left_keys, left_distances = self._list_ancestors_and_self(left_nodes)
        right_keys, right_distances = self._list_ancestors_and_self(right_nodes)
        common_keys, left_indices, right_indices = np.intersect1d(
            left_keys, right_keys, assume_unique=True, return_indices=True
        )
        path_lengths = left_distances[left_indices] + right_distances[right_indices]
        pair_starts = np.searchsorted(common_keys >> 32, np.arange(len(left_nodes)))
        return np.minimum.reduceat(path_lengths, pair_starts)

    def _list_ancestors_and_self(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return packed (index in `nodes`, ancestor or the node itself) keys, and the shortest distance of each."""
        node_indices, value_indices = self.ancestors.get_value_indices(nodes)
        node_indices = np.append(np.arange(len(nodes)), node_indices)
        ancestors = np.append(nodes, self.ancestors.values[value_indices])
        distances = np.append(np.zeros_like(nodes), self.closure.min_distances[value_indices])
        return node_indices << 32 | ancestors, distances

    def compute_descendant_mask(self, nodes: np.ndarray) -> np.ndarray:
        """Return a mask, [node_count], of the proper descendants of any of `nodes`."""
        is_descendant = np.zeros(self.node_count, bool)
        frontier = nodes
        while len(frontier):
            children = get_sorted_unique(self.children.expand_rows(frontier)[1])
            frontier = children[~is_descendant[children]]
            is_descendant[frontier] = True
        return is_descendant

    def compute_redundant_edge_mask(self) -> np.ndarray:
        """Return a mask, [edge_count], of the edges that a longer path implies."""
        is_tree = len(self.edge_parents) == self.concept_count
        if is_tree:
            return np.zeros(self.concept_count, bool)
        return self.closure.max_distances[self.closure.min_distances == 1] > 1

    def compute_transitive_reduction(self) -> Graph:
        """Return the graph that has the same ancestors with the fewest edges."""
        is_required = ~self.compute_redundant_edge_mask()
        if is_required.all():
            return self
        return Graph(self.concept_count, self.edge_parents[is_required], self.edge_children[is_required])

    def compute_depth_first_order(self) -> np.ndarray:
        """Return the nodes, [node_count], in pre-order of the tree that `first_parents` defines."""
        subtree_sizes = np.ones(self.node_count, np.int64)
        for nodes in self.levels[:0:-1]:
            np.add.at(subtree_sizes, self.first_parents[nodes], subtree_sizes[nodes])
        tree_children = RaggedArray.from_row_indices(
            self.first_parents[:-1], np.arange(self.concept_count), self.node_count
        )
        # Relative to its parent, a node comes after the subtrees of its earlier siblings.
        size_offsets = compute_offsets(subtree_sizes[tree_children.values])
        first_sibling_offsets = size_offsets[tree_children.starts[tree_children.row_indices]]
        preorder_indices = np.zeros(self.node_count, np.int64)
        preorder_indices[tree_children.values] = 1 + size_offsets[:-1] - first_sibling_offsets
        for nodes in self.levels[1:]:
            preorder_indices[nodes] += preorder_indices[self.first_parents[nodes]]
        return np.argsort(preorder_indices)

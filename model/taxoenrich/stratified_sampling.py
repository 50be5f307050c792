"""Samples candidate positions whose weighted sum is an unbiased estimate of a sum over all positions.

Nearly all of a softmax's mass is near the query, where uniform samples rarely fall. Near negatives without weights
teach the network that near is wrong. So the positions are divided into disjoint strata, and a sampled position
has the weight of all those that it represents.
"""

from typing import NamedTuple

import numpy as np

from ...core.hashing import hash_with_seed
from ...core.ragged import RaggedArray, find_sorted_indices, get_group_offsets, get_sorted_unique
from ...taxonomy.graph import Graph
from ...taxonomy.positions import PositionIndex
from ..nn.losses import MASKED_SCORE
from ..text.pseudo_sentences import sample_neighbors

POSITIVE_COUNT = 4
"""The number of leading candidates that are true positions or padding."""
_MAX_CHILD_EDGES = 32
"""Bounds the cost of a parent with thousands of children. Its other edges belong to the uniform stratum."""
_ROW_SHIFT = 40
"""A key is a row index and a position id, or a row index and a priority, in one integer."""
_LOW_MASK = (1 << _ROW_SHIFT) - 1


class WeightedCandidates(NamedTuple):
    """Both arrays are [row_count, candidate_count]."""

    position_ids: np.ndarray
    log_weights: np.ndarray
    """`MASKED_SCORE` for padding."""


class StratifiedSampler:
    """Samples from each query's true positions, and from three strata of its negatives.

    The seed nodes of a query are its nearest nodes and their parents. The inner stratum has their leaf positions,
    and the edges into the nearest nodes. The outer one has every other position above a seed node, and the edges to
    its children. The uniform one has the rest.
    """

    def __init__(
        self, graph: Graph, positions: PositionIndex, node_keys: np.ndarray, negative_count: int
    ) -> None:
        """`node_keys`, [node_count], selects the child edges of a node that has too many."""
        self.positions, self.parents = positions, graph.parents
        self.outer_count = self.uniform_count = negative_count // 4
        self.inner_count = negative_count - self.outer_count - self.uniform_count
        children = sample_neighbors(graph.children, node_keys, _MAX_CHILD_EDGES)
        self.parent_edges = RaggedArray(
            graph.parents.starts, positions.get_position_ids(graph.parents.values, graph.parents.row_indices)
        )
        self.child_edges = RaggedArray(
            children.starts, positions.get_position_ids(children.row_indices, children.values)
        )

    @property
    def neighbor_count(self) -> int:
        """The number of nearest nodes whose inner stratum about fills its share of the candidates."""
        return max(1, self.inner_count // 2)

    def sample_candidates(
        self, nearest_nodes: np.ndarray, true_positions: RaggedArray, row_seeds: np.ndarray
    ) -> WeightedCandidates:
        """Return `POSITIVE_COUNT` true positions and then the negatives of each row.

        Args:
            nearest_nodes: [row_count, neighbor_count].
            true_positions: The position ids of each row.
            row_seeds: [row_count]. A row's sample depends on its own seed, and not on the other rows.
        """
        true_keys = get_sorted_unique(true_positions.row_indices << _ROW_SHIFT | true_positions.values)
        inner_keys, outer_keys = self._list_near_keys(nearest_nodes)
        inner_keys = _remove_keys(inner_keys, true_keys)
        outer_keys = _remove_keys(_remove_keys(outer_keys, true_keys), inner_keys)
        listed_keys = np.sort(np.concatenate([true_keys, inner_keys, outer_keys]))
        samples = [
            _sample_stratum(true_keys, row_seeds, POSITIVE_COUNT),
            _sample_stratum(inner_keys, row_seeds, self.inner_count),
            _sample_stratum(outer_keys, row_seeds, self.outer_count),
            self._sample_unlisted(listed_keys, row_seeds),
        ]
        return WeightedCandidates(*map(np.hstack, zip(*samples)))

    def _list_near_keys(self, nearest_nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted keys of the inner stratum, and those of the outer one. The two may overlap."""
        neighbor_rows = np.arange(len(nearest_nodes)).repeat(nearest_nodes.shape[1]) << _ROW_SHIFT
        neighbors = nearest_nodes.ravel()
        neighbor_indices, parents = self.parents.expand_rows(neighbors)
        seed_keys = get_sorted_unique(
            np.concatenate([neighbor_rows | neighbors, neighbor_rows[neighbor_indices] | parents])
        )
        seed_rows, seed_nodes = seed_keys & ~_LOW_MASK, seed_keys & _LOW_MASK
        inner_keys = [
            seed_rows | self.positions.first_position_ids[seed_nodes],
            neighbor_rows[neighbor_indices] | self.parent_edges.expand_rows(neighbors)[1],
        ]
        seed_indices, child_edges = self.child_edges.expand_rows(seed_nodes)
        anchored_counts = self.positions.ancestors.lengths[seed_nodes] + 1
        outer_keys = [
            seed_rows.repeat(anchored_counts) | self.positions.get_anchored_position_ids(seed_nodes),
            seed_rows[seed_indices] | child_edges,
        ]
        return get_sorted_unique(np.concatenate(inner_keys)), get_sorted_unique(np.concatenate(outer_keys))

    def _sample_unlisted(self, listed_keys: np.ndarray, row_seeds: np.ndarray) -> WeightedCandidates:
        """Draw from all positions with replacement, and turn each one in the sorted `listed_keys` into padding."""
        position_count = len(self.positions)
        position_ids = hash_with_seed(row_seeds[:, None], 0, np.arange(self.uniform_count)) % position_count
        keys = np.arange(len(row_seeds))[:, None] << _ROW_SHIFT | position_ids
        is_listed = find_sorted_indices(listed_keys, keys) >= 0
        log_weight = np.log(position_count / self.uniform_count)
        return WeightedCandidates(
            position_ids, np.where(is_listed, MASKED_SCORE, log_weight).astype(np.float32)
        )


def _remove_keys(keys: np.ndarray, sorted_removed_keys: np.ndarray) -> np.ndarray:
    return keys[find_sorted_indices(sorted_removed_keys, keys) < 0]


def _sample_stratum(sorted_keys: np.ndarray, row_seeds: np.ndarray, sample_count: int) -> WeightedCandidates:
    """Draw up to `sample_count` of each row's positions without replacement."""
    rows, position_ids = sorted_keys >> _ROW_SHIFT, sorted_keys & _LOW_MASK
    priorities = hash_with_seed(row_seeds[rows], position_ids) & _LOW_MASK
    shuffled_ids = position_ids[np.argsort(rows << _ROW_SHIFT | priorities)]
    columns = get_group_offsets(rows)
    is_sampled = columns < sample_count
    rows, columns = rows[is_sampled], columns[is_sampled]
    stratum_sizes = np.bincount(sorted_keys >> _ROW_SHIFT)
    shape = len(row_seeds), sample_count
    candidates = WeightedCandidates(np.zeros(shape, np.int64), np.full(shape, MASKED_SCORE, np.float32))
    candidates.position_ids[rows, columns] = shuffled_ids[is_sampled]
    candidates.log_weights[rows, columns] = np.log(np.maximum(stratum_sizes[rows] / sample_count, 1))
    return candidates

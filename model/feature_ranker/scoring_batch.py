"""The network's input. Training and ranking both build it here, so they cannot diverge."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...core.ragged import RaggedArray
from ...taxonomy.graph import LEAF
from ..config import FeatureRankerSettings
from ..nn.path_lstm import PathSchedule
from ..ranking.pair_index import PairIndex
from ..ranking.partitioning import PositionPartition
from ..ranking.ragged_tensor import RaggedTensor, find_true_indices, select_rows
from ..ranking.tensor_container import TensorContainer, to_cpu_tensor
from .pair_features import QueryNodeFeatures

DISTANCE_BUCKET_COUNT = 4
"""Parent-to-child distances of this many edges or more share the last bucket."""


@dataclass(frozen=True)
class SiblingGroups:
    """For sibling attention: the query's neighbors, grouped by the pair of their parent."""

    parent_pairs: Tensor
    """[group_count]"""
    sibling_pairs: Tensor
    """[sibling_count]"""
    group_indices: Tensor
    """[sibling_count]"""

    @classmethod
    def from_offsets(cls, sibling_offsets: RaggedTensor) -> SiblingGroups:
        """Resolve `QueryNodeFeatures.sibling_offsets`."""
        parent_pairs = sibling_offsets.row_indices
        unique_parent_pairs, group_indices = parent_pairs.unique_consecutive(return_inverse=True)
        return cls(unique_parent_pairs, parent_pairs + sibling_offsets.values, group_indices)


@dataclass(frozen=True)
class AncestorPaths:
    """For the LSTM: the pairs that are the parent of another pair. The others need no step."""

    step_pairs: Tensor
    """[step_count]"""
    schedule: PathSchedule
    """The order of those steps."""
    parent_steps: Tensor
    """[pair_count]: 1 plus the index in `step_pairs` of each pair's parent; 0 if it has none."""

    @classmethod
    def from_offsets(cls, parent_offsets: Tensor) -> AncestorPaths:
        """Resolve `QueryNodeFeatures.parent_offsets`, [pair_count]."""
        pair_count = len(parent_offsets)
        pair_numbers = torch.arange(1, pair_count + 1, device=parent_offsets.device)
        parent_numbers = (pair_numbers + parent_offsets).masked_fill_(parent_offsets == 0, 0)
        is_step = torch.bincount(parent_numbers, minlength=pair_count + 1)[1:] > 0
        is_step[0] = True  # The LSTM requires at least one row.
        step_pairs = find_true_indices(is_step)
        parent_steps = pad(is_step.cumsum(0), (1, 0)).index_select(0, parent_numbers)
        schedule = PathSchedule.from_previous_rows(parent_steps.index_select(0, step_pairs) - 1)
        return cls(step_pairs, schedule, parent_steps)


@dataclass(frozen=True)
class ScoringBatch:
    """The (query, node) pairs and the candidate positions of some queries. Fields named `*_pairs` index the pairs.

    The candidates are the leaf positions of all queries, followed by their non-leaf positions.
    """

    pair_features: Tensor
    """[pair_count, pair_feature_count], float16."""
    node_features: Tensor
    """[pair_count, NODE_FEATURE_COUNT]"""
    query_features: Tensor
    """[query_count, QUERY_FEATURE_COUNT]"""
    query_indices: Tensor
    """[pair_count]"""
    siblings: SiblingGroups | None
    """None if the network has no sibling attention."""
    ancestor_paths: AncestorPaths | None
    """None if the network has no LSTM."""
    leaf_pairs: Tensor
    """[leaf_count]"""
    parent_pairs: Tensor
    """[non_leaf_count]"""
    child_pairs: Tensor
    """[non_leaf_count]"""
    distance_buckets: Tensor
    """[non_leaf_count]"""
    position_ids: Tensor
    """[candidate_count]"""
    padded_indices: Tensor
    """[candidate_count]: each candidate's flat index in a matrix [query_count, max_candidate_count]."""
    max_candidate_count: int

    def pad_by_query(self, values: Tensor, padding_value: float) -> Tensor:
        """Return `values`, [candidate_count], as [query_count, max_candidate_count]."""
        padded_values = values.new_full((len(self.query_features) * self.max_candidate_count,), padding_value)
        return padded_values.scatter_(0, self.padded_indices, values).view(-1, self.max_candidate_count)


class ScoringBatchBuilder(TensorContainer):
    """The positions of one partition by anchor node, with the scalar features of its nodes."""

    def __init__(
        self, partition: PositionPartition, node_features: np.ndarray, settings: FeatureRankerSettings
    ) -> None:
        """`node_features` is [node_count, NODE_FEATURE_COUNT], for the nodes of `partition`."""
        self.settings, self.node_count = settings, len(partition.nodes)
        self.node_features = to_cpu_tensor(node_features)
        is_leaf = partition.child == LEAF
        leaf_position_ids = np.full(self.node_count, -1, np.int32)
        leaf_position_ids[partition.parent[is_leaf]] = partition.position_ids[is_leaf]
        self.leaf_position_ids = to_cpu_tensor(leaf_position_ids)

        by_child = RaggedArray.from_row_indices(
            partition.child[~is_leaf], np.flatnonzero(~is_leaf), self.node_count
        )
        distances = partition.distance[by_child.values].clip(max=DISTANCE_BUCKET_COUNT)
        self.parents_by_child = RaggedTensor(
            to_cpu_tensor(by_child.starts, torch.int32), to_cpu_tensor(partition.parent[by_child.values])
        )
        self.non_leaf_position_ids = to_cpu_tensor(partition.position_ids[by_child.values], torch.int32)
        self.distance_buckets = to_cpu_tensor(distances - 1, torch.int32)

    def build_batch(self, features: QueryNodeFeatures) -> ScoringBatch:
        """Return the batch of the positions that are anchored at the nodes of `features`."""
        pairs = PairIndex(features.nodes, self.node_count)
        nodes, query_indices = pairs.nodes.values, pairs.query_indices.int()
        leaf_position_ids = self.leaf_position_ids.index_select(0, nodes)
        leaf_pairs = find_true_indices(leaf_position_ids >= 0)
        child_pairs, entries = self.parents_by_child.get_value_indices(nodes)
        parents, position_ids, distance_buckets = select_rows(
            entries, self.parents_by_child.values, self.non_leaf_position_ids, self.distance_buckets
        )
        non_leaf_queries = query_indices.index_select(0, child_pairs)
        padded_indices, max_candidate_count = _compute_padded_indices(
            [query_indices.index_select(0, leaf_pairs), non_leaf_queries], len(pairs.nodes)
        )
        return ScoringBatch(
            pair_features=features.features,
            node_features=self.node_features.index_select(0, nodes),
            query_features=features.query_features,
            query_indices=pairs.query_indices,
            siblings=SiblingGroups.from_offsets(features.sibling_offsets) if self.settings.siblings else None,
            ancestor_paths=AncestorPaths.from_offsets(features.parent_offsets)
            if self.settings.lstm_size
            else None,
            leaf_pairs=leaf_pairs,
            parent_pairs=pairs.find_pairs(non_leaf_queries, parents),
            child_pairs=child_pairs,
            distance_buckets=distance_buckets,
            position_ids=torch.cat([leaf_position_ids.index_select(0, leaf_pairs), position_ids]),
            padded_indices=padded_indices,
            max_candidate_count=max_candidate_count,
        )


def _compute_padded_indices(query_index_parts: list[Tensor], query_count: int) -> tuple[Tensor, int]:
    """Return `padded_indices` and `max_candidate_count`. Each part has the sorted queries of some candidates."""
    parts = [RaggedTensor.from_sorted_rows(indices, indices, query_count) for indices in query_index_parts]
    row_size = max(1, int(torch.stack([part.lengths for part in parts]).sum(0).max()))
    next_indices = torch.arange(query_count, device=parts[0].starts.device) * row_size
    padded_indices = []
    for part in parts:
        shifts = (next_indices - part.starts[:-1]).index_select(0, part.values)
        padded_indices.append(shifts.add_(torch.arange(len(shifts), device=shifts.device)))
        next_indices = next_indices + part.lengths
    return torch.cat(padded_indices), row_size

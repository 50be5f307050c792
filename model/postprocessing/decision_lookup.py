"""Finds the user's earlier decisions on the queries of a block, and removes the rejected positions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...core.ragged import RaggedArray, compute_offsets
from ...taxonomy.graph import LEAF
from ...taxonomy.positions import PositionIndex
from ...taxonomy.taxonomy import Taxonomy
from ..feedback import DecidedPosition, Feedback
from ..ranking.score_keys import PADDING_KEY, merge_top_k_keys, unpack_keys
from ..ranking.top_k import TopKResult


class BlockDecisions(NamedTuple):
    """Position ids, with one row for each query of a block."""

    accepted: RaggedArray
    rejected: RaggedArray


class DecisionLookup:
    """The decisions of a `Feedback`, by the name of their query."""

    def __init__(self, feedback: Feedback | None, taxonomy: Taxonomy, positions: PositionIndex) -> None:
        self._accepted: dict[str, list[tuple[str, list[int]]]] = defaultdict(list)
        self._rejected: dict[str, list[int]] = defaultdict(list)
        if feedback:
            names = map(str.casefold, feedback.concepts.names)
            accepted = resolve_positions(
                [decision.accepted for decision in feedback.decisions], taxonomy, positions
            )
            rejected = resolve_positions(
                [decision.rejected for decision in feedback.decisions], taxonomy, positions
            )
            for row, (name, description) in enumerate(zip(names, feedback.concepts.descriptions)):
                self._accepted[name].append((description, accepted[row].tolist()))
                self._rejected[name] += rejected[row].tolist()

    @property
    def max_rejected_count(self) -> int:
        """The number of extra positions to rank, so that enough remain without the rejected ones."""
        return max(map(len, self._rejected.values()), default=0)

    def find_decisions(self, query_table: pa.Table) -> BlockDecisions:
        """Return the decisions on each query's name. An acceptance does not apply to another description."""
        names = list(map(str.casefold, query_table["name"].to_pylist()))
        accepted = (
            [
                position_id
                for decided_description, position_ids in self._accepted.get(name, ())
                if decided_description in ("", description)
                for position_id in position_ids
            ]
            for name, description in zip(names, query_table["description"].to_pylist())
        )
        return BlockDecisions(
            _to_ragged(accepted), _to_ragged(self._rejected.get(name, []) for name in names)
        )


def resolve_positions(
    rows: Sequence[Sequence[DecidedPosition]], taxonomy: Taxonomy, positions: PositionIndex
) -> RaggedArray:
    """Return the ids of each row's positions, without those that `taxonomy` does not have."""
    graph, triples = taxonomy.graph, []
    for row_index, row in enumerate(rows):
        for parent_id, child_id in row:
            parent = graph.root if parent_id is None else taxonomy.node_by_id.get(parent_id)
            child = LEAF if child_id is None else taxonomy.node_by_id.get(child_id)
            if (
                parent is not None
                and child is not None
                and (child == LEAF or parent in graph.ancestors[child])
            ):
                triples.append((row_index, parent, child))
    row_indices, parents, children = np.array(triples, np.int64).reshape(-1, 3).T
    return RaggedArray.from_row_indices(row_indices, positions.get_position_ids(parents, children), len(rows))


def remove_positions(result: TopKResult, position_ids: RaggedArray) -> TopKResult:
    """Return `result` without each query's `position_ids`. The rows are padded to their former length."""
    if not len(position_ids.values):
        return result
    is_removed = position_ids.contains_values(unpack_keys(result.keys)[1])
    keys = merge_top_k_keys([np.where(is_removed, PADDING_KEY, result.keys)], result.keys.shape[1])
    return replace(result, keys=keys)


def _to_ragged(rows: Iterable[list[int]]) -> RaggedArray:
    row_list = list(rows)
    values = np.array([value for row in row_list for value in row], np.int64)
    return RaggedArray(compute_offsets(np.array(list(map(len, row_list)), np.int64)), values)

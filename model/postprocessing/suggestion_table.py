"""Converts ranked position ids to the rows of `suggestions.parquet`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.ragged import RaggedArray, compute_offsets, expand_ranges, get_group_offsets, get_sorted_unique
from ...taxonomy.concepts import Concepts
from ...taxonomy.graph import LEAF
from ...taxonomy.positions import PositionIndex
from ...taxonomy.suggestion_schema import SUGGESTION_SCHEMA, append_user_columns
from ...taxonomy.taxonomy import Taxonomy
from ..ranking.score_keys import unpack_keys
from ..ranking.top_k import TopKResult
from .calibration import Calibration, Confidences, TopPositions
from .duplicates import DuplicateFinder
from .source_context import SourceContext

_MAX_SIBLINGS = 3
_MAX_NEAREST = 10
_MAX_REPARENT_SCORE_GAP = 1.0
_MIN_REPARENT_CONFIDENCE = 0.3

type SupportingPathFinder = Callable[[list[str], np.ndarray, np.ndarray, np.ndarray], list[str | None]]
"""Maps the query names and each row's query index, parent and child to that row's supporting corpus path."""


@dataclass
class SuggestionTableBuilder:
    """Builds the suggestion table of each query block."""

    taxonomy: Taxonomy
    positions: PositionIndex
    calibration: Calibration
    find_supporting_paths: SupportingPathFinder | None = None
    """None for a model without a corpus."""

    def __post_init__(self) -> None:
        # Built eagerly, so that it overlaps with the workers' indexing of the taxonomy.
        self._duplicate_finder = DuplicateFinder(self.taxonomy.concepts)

    @cached_property
    def _node_ids(self) -> pa.Array:
        """[node_count], null for the root."""
        return pa.array([*self.taxonomy.concepts.ids, None], pa.string())

    @cached_property
    def _node_names(self) -> pa.Array:
        """[node_count], null for the root."""
        return pa.array([*self.taxonomy.concepts.names, None], pa.string())

    def build_table(
        self,
        query_table: pa.Table,
        result: TopKResult,
        top_k: int,
        intra_batch_parents: pa.Table | None = None,
        confidences: Confidences | None = None,
        source_context: SourceContext | None = None,
    ) -> pa.Table:
        """Return one row for each query and rank up to `top_k`, in `SUGGESTION_SCHEMA` plus the user's columns.

        Args:
            query_table: The queries in `CONCEPT_SCHEMA`, followed by the user's other columns.
            result: The ranking of those queries.
            top_k: The maximum number of rows for each query.
            intra_batch_parents: The `id` and `name` of each query's parent in the batch, or nulls.
            confidences: Those of `result`. By default the calibration computes them from its scores.
            source_context: The queries' source paths, which select among duplicates of one name.
        """
        queries = Concepts.from_table(query_table)
        top_positions = TopPositions.from_top_k(result, self.positions)
        confidence, parent_confidence = confidences or self.calibration.compute_confidences(top_positions)

        # From here on, arrays are [row_count]: one entry for each output row.
        query_indices, rank_indices = selection = np.nonzero(top_positions.position_ids[:, :top_k] >= 0)
        parents, children = top_positions.parents[selection], top_positions.children[selection]
        duplicates = self._duplicate_finder.find_duplicates(queries, result.neighbors)
        if source_context:
            duplicates = source_context.select_duplicates(duplicates, top_positions.parents[:, 0])
        duplicates = duplicates[query_indices]
        siblings = self._select_siblings(result, query_indices, parents, children)
        reparented_children = self._select_reparented_children(top_positions, confidence)

        new_parent_ids = new_parent_names = supporting_paths = pa.nulls(len(query_indices), pa.string())
        if intra_batch_parents is not None:
            new_parent_ids = intra_batch_parents["id"].take(query_indices)
            new_parent_names = intra_batch_parents["name"].take(query_indices)
        if self.find_supporting_paths:
            supporting_paths = self.find_supporting_paths(queries.names, query_indices, parents, children)

        columns = {
            "query_id": query_table["id"].take(query_indices),
            "query_name": query_table["name"].take(query_indices),
            "rank": rank_indices + 1,
            "parent_id": self._node_ids.take(parents),
            "parent_path": self._format_paths(parents),
            "child_id": _take_labels(self._node_ids, children),
            "child_name": _take_labels(self._node_names, children),
            "score": top_positions.scores[selection],
            "confidence": confidence[selection],
            "parent_confidence": parent_confidence[selection],
            "siblings": _take_label_lists(self._node_names, siblings),
            "duplicate_of": _take_labels(self._node_ids, duplicates),
            "duplicate_path": self._format_paths(duplicates),
            "new_parent_id": new_parent_ids,
            "new_parent_name": new_parent_names,
            "takes_over": _take_label_lists(self._node_ids, reparented_children).take(query_indices),
            "query_description": query_table["description"].take(query_indices),
            "supporting_path": supporting_paths,
            "query_synonyms": query_table["synonyms"].take(query_indices),
            "nearest_ids": _take_label_lists(self._node_ids, _select_nearest_nodes(result, query_indices)),
        }
        return append_user_columns(pa.table(columns, schema=SUGGESTION_SCHEMA), query_table, query_indices)

    def _format_paths(self, nodes: np.ndarray) -> pa.Array:
        """Return the path of each node, or null for -1."""
        unique_nodes, inverse_indices = np.unique(nodes, return_inverse=True)
        paths = [self.taxonomy.format_path(node) if node >= 0 else None for node in unique_nodes.tolist()]
        return pa.array(paths, pa.string()).take(inverse_indices)

    def _select_siblings(
        self, result: TopKResult, query_indices: np.ndarray, parents: np.ndarray, children: np.ndarray
    ) -> RaggedArray:
        """Return, for each row, other children of its parent: those nearest to the query, then the first ones."""
        graph = self.taxonomy.graph
        candidate_limit = _MAX_SIBLINGS + 1  # One candidate may be the row's own child.

        # Sort each query's neighbors by (query, parent of the neighbor). The stable sort keeps the nearest first.
        _, neighbor_matrix = unpack_keys(result.neighbors.by_retrieval_score)
        neighbor_queries, _ = neighbor_selection = np.nonzero(neighbor_matrix >= 0)
        neighbor_nodes = neighbor_matrix[neighbor_selection]
        neighbor_indices, neighbor_parents = graph.parents.expand_rows(neighbor_nodes)
        neighbor_keys = neighbor_queries[neighbor_indices] * graph.node_count + neighbor_parents
        order = np.argsort(neighbor_keys, kind="stable")
        sorted_keys, row_keys = neighbor_keys[order], query_indices * graph.node_count + parents
        starts = np.searchsorted(sorted_keys, row_keys, "left")
        stops = np.searchsorted(sorted_keys, row_keys, "right")
        nearest_rows, sorted_indices = expand_ranges(starts, (stops - starts).clip(max=candidate_limit))
        nearest_nodes = neighbor_nodes[neighbor_indices[order[sorted_indices]]]

        fallback_rows, child_indices = expand_ranges(
            graph.children.starts[parents], graph.children.lengths[parents].clip(max=candidate_limit)
        )
        rows = np.concatenate([nearest_rows, fallback_rows])
        nodes = np.concatenate([nearest_nodes, graph.children.values[child_indices]])

        # Keep the first occurrence of each (row, node), except the row's own child.
        retained = np.sort(np.unique(rows * graph.node_count + nodes, return_index=True)[1])
        retained = retained[nodes[retained] != children[rows[retained]]]
        candidates = RaggedArray.from_row_indices(rows[retained], nodes[retained], len(query_indices))
        return RaggedArray(
            compute_offsets(candidates.lengths.clip(max=_MAX_SIBLINGS)),
            candidates.values[get_group_offsets(candidates.row_indices) < _MAX_SIBLINGS],
        )

    def _select_reparented_children(self, top_positions: TopPositions, confidence: np.ndarray) -> RaggedArray:
        """Return each query's `takes_over` nodes: two or more, or none.

        They are the children of the positions that have the top position's parent and a similar score. A child that
        descends from another of them is left out.
        """
        graph, query_count = self.taxonomy.graph, len(top_positions.scores)
        is_selected = (
            (top_positions.parents == top_positions.parents[:, :1])
            & (top_positions.scores >= top_positions.scores[:, :1] - _MAX_REPARENT_SCORE_GAP)
            & (top_positions.children != LEAF)
            & (top_positions.children[:, :1] != LEAF)
            & (confidence >= _MIN_REPARENT_CONFIDENCE)
        )
        query_indices, children = np.nonzero(is_selected)[0], top_positions.children[is_selected]

        child_indices, ancestors = graph.ancestors.expand_rows(children)
        is_selected_ancestor = np.isin(
            query_indices[child_indices] * graph.node_count + ancestors,
            query_indices * graph.node_count + children,
        )
        redundant = get_sorted_unique(child_indices[is_selected_ancestor])
        query_indices, children = np.delete(query_indices, redundant), np.delete(children, redundant)

        has_several = np.bincount(query_indices, minlength=query_count)[query_indices] > 1
        return RaggedArray.from_row_indices(query_indices[has_several], children[has_several], query_count)


def _select_nearest_nodes(result: TopKResult, query_indices: np.ndarray) -> RaggedArray:
    """Return, for each query's first row, its nearest nodes, nearest first. `query_indices` is [row_count], sorted."""
    first_rows = np.flatnonzero(get_group_offsets(query_indices) == 0)
    _, nodes = unpack_keys(result.neighbors.by_retrieval_score[query_indices[first_rows], :_MAX_NEAREST])
    selection = np.nonzero(nodes >= 0)
    return RaggedArray.from_row_indices(first_rows[selection[0]], nodes[selection], len(query_indices))


def filter_by_confidence(suggestions: pa.Table, min_confidence: float) -> pa.Table:
    """Return the rows whose confidence is at least `min_confidence`."""
    return suggestions.filter(pc.field("confidence") >= min_confidence) if min_confidence else suggestions


def _take_labels(labels: pa.Array, nodes: np.ndarray) -> pa.Array:
    """Return the label of each node, or null for -1."""
    return labels.take(pa.array(nodes, mask=nodes < 0))


def _take_label_lists(labels: pa.Array, nodes: RaggedArray) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(nodes.starts, pa.int32()), labels.take(nodes.values))

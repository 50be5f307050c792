"""Selects the data that the review page embeds, and converts it to columns that can be serialized as JSON."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.ragged import compute_offsets, get_sorted_unique
from ...model.postprocessing.precision_estimate import PrecisionEstimate
from ...taxonomy.suggestion_schema import SUGGESTION_SCHEMA
from ...taxonomy.taxonomy import Taxonomy

MAX_QUERIES = 10_000
MAX_RANKS = 10
MAX_QUERY_TEXT_BYTES = 30_000_000
"""The page embeds fewer than `MAX_QUERIES` if their descriptions and extra columns exceed this size."""
MAX_FULL_TAXONOMY_SIZE = 200_000
"""From a larger taxonomy, the page embeds only the nodes that the suggestions refer to, and their ancestors."""
MAX_HINT_LENGTH = 140
"""A suggested parent's description is truncated to this length. It only serves to distinguish similar names."""


@dataclass(frozen=True)
class RowSelection:
    """The suggestions that the page shows."""

    rows: pa.Table
    has_truncated_ranks: bool
    """Whether a selected query has more than `MAX_RANKS` suggestions."""


def select_page_rows(suggestions: Iterable[pa.Table]) -> RowSelection:
    """Return the first `MAX_RANKS` rows of the first `MAX_QUERIES` queries, without reading any further table."""
    selected_tables, remaining_query_count, has_truncated_ranks = [], MAX_QUERIES, False
    text_bytes = 0
    for table in filter(len, suggestions):
        query_offsets = _compute_query_offsets(table)
        text_sizes = text_bytes + np.cumsum(_measure_query_texts(table.take(query_offsets[:-1])))
        # The query that reaches the limit is included, so that the page is never empty.
        fitting_count = int(np.searchsorted(text_sizes, MAX_QUERY_TEXT_BYTES)) + 1
        query_count = min(len(query_offsets) - 1, remaining_query_count, fitting_count)
        text_bytes = text_sizes[query_count - 1]
        query_rows = table.slice(0, query_offsets[query_count])
        selected_rows = query_rows.filter(pc.less_equal(query_rows["rank"], MAX_RANKS))
        selected_tables.append(selected_rows)
        has_truncated_ranks |= len(selected_rows) < len(query_rows)
        remaining_query_count -= query_count
        if remaining_query_count == 0 or text_bytes >= MAX_QUERY_TEXT_BYTES:
            break
    rows = pa.concat_tables(selected_tables or [SUGGESTION_SCHEMA.empty_table()])
    return RowSelection(rows, has_truncated_ranks)


def _measure_query_texts(top_rows: pa.Table) -> np.ndarray:
    """Return the size in bytes of each row's name, description and extra columns of text: [query_count]."""
    extra_columns = top_rows.columns[len(SUGGESTION_SCHEMA) :]
    columns = [top_rows["query_name"], top_rows["query_description"], *extra_columns]
    text_columns = (column for column in columns if column.type == pa.string())
    return np.sum([pc.binary_length(column).fill_null(0).to_numpy() for column in text_columns], axis=0)


def build_page_data(taxonomy: Taxonomy, rows: pa.Table, is_audit: bool) -> dict[str, Any]:
    """Return the page's JSON data: the columns of `taxonomy` by node, `queries` by query and `suggestions` by row.

    A node is referred to by its index in the embedded taxonomy. The index -1 means the root, or no node. In an audit
    the queries are concepts of the taxonomy, and a row's `score` is its query's confidence.
    """
    query_offsets = _compute_query_offsets(rows)
    top_rows = rows.take(query_offsets[:-1])
    parents = _resolve_nodes(taxonomy, rows["parent_id"])
    children = _resolve_nodes(taxonomy, rows["child_id"])
    duplicates = _resolve_nodes(taxonomy, top_rows["duplicate_of"])
    reparented_nodes = _resolve_nodes(taxonomy, pc.list_flatten(top_rows["takes_over"]))
    nearest_nodes = _resolve_nodes(taxonomy, pc.list_flatten(top_rows["nearest_ids"]))
    audited_nodes = _resolve_nodes(taxonomy, top_rows["query_id"][: len(top_rows) * is_audit])
    moved_nodes = np.concatenate([children, reparented_nodes, audited_nodes])
    _, old_parents = taxonomy.graph.parents.expand_rows(moved_nodes)
    page_nodes = _select_page_nodes(
        taxonomy,
        np.concatenate([parents, moved_nodes, duplicates, nearest_nodes, old_parents]),
    )
    index_by_node = np.full(taxonomy.graph.node_count, -1)
    index_by_node[page_nodes] = np.arange(len(page_nodes))
    siblings = pc.list_flatten(rows["siblings"]).combine_chunks().dictionary_encode()
    return {
        "taxonomy": _encode_taxonomy(taxonomy, page_nodes, index_by_node)
        | {"descriptions": _select_descriptions(taxonomy, parents, duplicates, index_by_node)},
        "queries": {
            "ids": top_rows["query_id"].to_pylist(),
            "names": top_rows["query_name"].to_pylist(),
            "descriptions": top_rows["query_description"].to_pylist(),
            "synonyms": top_rows["query_synonyms"].to_pylist(),
            "confidences": _floor_to_percents(top_rows["score" if is_audit else "confidence"].to_numpy()),
            "duplicates": index_by_node[duplicates].tolist(),
            "newParentIds": top_rows["new_parent_id"].to_pylist(),
            "newParentNames": top_rows["new_parent_name"].to_pylist(),
            "reparentedNodes": _encode_ragged(top_rows["takes_over"], index_by_node[reparented_nodes]),
            "nearestNodes": _encode_ragged(top_rows["nearest_ids"], index_by_node[nearest_nodes]),
            "extraColumns": [
                (name, ["" if value is None else str(value) for value in top_rows[name].to_pylist()])
                for name in rows.column_names
                if name not in SUGGESTION_SCHEMA.names
            ],
        },
        "suggestions": {
            "offsets": query_offsets.tolist(),
            "parents": index_by_node[parents].tolist(),
            "children": index_by_node[children].tolist(),
            "confidences": _floor_to_percents(rows["confidence"].to_numpy()),
            "parentConfidences": _floor_to_percents(rows["parent_confidence"].to_numpy()),
            "siblings": _encode_ragged(rows["siblings"], siblings.indices.to_numpy()),
            "siblingNames": siblings.dictionary.to_pylist(),
            "supportingPaths": _encode_sparse(rows["supporting_path"].to_pylist()),
        },
    }


def encode_precision_estimates(estimates: Iterable[PrecisionEstimate]) -> list[dict[str, float]]:
    """Return the estimates as JSON objects, with thresholds in whole percents like the confidences."""
    return [
        {
            "threshold": round(estimate.threshold * 100),
            "decisionCount": estimate.decision_count,
            "precision": estimate.precision,
            "lowerBound": estimate.lower_bound,
            "upperBound": estimate.upper_bound,
        }
        for estimate in estimates
    ]


def _encode_taxonomy(taxonomy: Taxonomy, page_nodes: np.ndarray, index_by_node: np.ndarray) -> dict[str, Any]:
    """Return the labels and parents of `page_nodes`. `index_by_node` is [node_count], and inverts `page_nodes`."""
    graph, concepts = taxonomy.graph, taxonomy.concepts.take_rows(page_nodes.tolist())
    has_several_parents = graph.parents.lengths > 1
    return {
        "ids": concepts.ids,
        "names": concepts.names,
        "synonyms": _encode_sparse(concepts.synonyms),
        "parents": index_by_node[graph.first_parents[page_nodes]].tolist(),
        "otherParents": {
            int(index_by_node[node]): [
                int(index_by_node[parent])
                for parent in graph.parents[node].tolist()
                if parent != graph.first_parents[node] and index_by_node[parent] >= 0
            ]
            for node in page_nodes[has_several_parents[page_nodes]].tolist()
        },
        "isTree": not has_several_parents.any(),
    }


def _select_descriptions(
    taxonomy: Taxonomy, parents: np.ndarray, duplicates: np.ndarray, index_by_node: np.ndarray
) -> dict[int, str]:
    """Return the descriptions by page index: those of `duplicates` in full, and those of `parents` truncated."""
    descriptions, root = taxonomy.concepts.descriptions, {taxonomy.graph.root}
    text_by_node = {node: _truncate_hint(descriptions[node]) for node in set(parents.tolist()) - root}
    text_by_node |= {node: descriptions[node] for node in set(duplicates.tolist()) - root}
    return {int(index_by_node[node]): text for node, text in sorted(text_by_node.items()) if text}


def _encode_sparse[T](values: Iterable[T]) -> dict[int, T]:
    """Return the non-empty `values` by index."""
    return {index: value for index, value in enumerate(values) if value}


def _compute_query_offsets(rows: pa.Table) -> np.ndarray:
    """Return each query's first row index, followed by the row count: [query_count + 1]."""
    run_ends = pc.run_end_encode(rows["query_id"].combine_chunks()).run_ends.to_numpy()
    return np.concatenate([[0], run_ends])


def _resolve_nodes(taxonomy: Taxonomy, concept_ids: pa.ChunkedArray) -> np.ndarray:
    """Return the node of each id. A null id resolves to the root."""
    node_by_id, root = taxonomy.node_by_id, taxonomy.graph.root
    nodes = [root if concept_id is None else node_by_id[concept_id] for concept_id in concept_ids.to_pylist()]
    return np.array(nodes, np.int64)


def _select_page_nodes(taxonomy: Taxonomy, required_nodes: np.ndarray) -> np.ndarray:
    """Return all nodes but the root, or in a large taxonomy `required_nodes` and the nodes on their paths."""
    graph = taxonomy.graph
    is_selected = np.full(graph.node_count, len(taxonomy) <= MAX_FULL_TAXONOMY_SIZE)
    is_selected[graph.root] = True
    frontier = required_nodes
    while len(frontier := get_sorted_unique(frontier[~is_selected[frontier]])):
        is_selected[frontier] = True
        frontier = graph.first_parents[frontier]
    return np.flatnonzero(is_selected[:-1])  # The root is the last node.


def _encode_ragged(list_column: pa.ChunkedArray, values: np.ndarray) -> dict[str, list[int]]:
    """Return `values` with the row offsets of `list_column`."""
    lengths = pc.list_value_length(list_column).fill_null(0).to_numpy()
    return {"offsets": compute_offsets(lengths).tolist(), "values": values.tolist()}


def _floor_to_percents(probabilities: np.ndarray) -> list[int]:
    """Round down, so that a displayed 90% is at least 0.9. The tolerance keeps a float32 0.9 at 90."""
    return np.floor(np.nan_to_num(probabilities) * 100 + 1e-4).astype(int).tolist()


def _truncate_hint(description: str) -> str:
    return description if len(description) <= MAX_HINT_LENGTH else description[: MAX_HINT_LENGTH - 1] + "…"

"""Converts a block's matches to the rows of `matches.parquet`."""

import numpy as np
import pyarrow as pa

from ...core.ragged import get_group_offsets
from ...taxonomy.mapping.match_schema import MATCH_SCHEMA
from ...taxonomy.suggestion_schema import append_user_columns
from ...taxonomy.taxonomy import Taxonomy
from ..placement import Placement
from .matcher import NO_NODE, MatchResult

MIN_NO_MATCH_PROBABILITY = 0.5


def build_match_table(
    taxonomy: Taxonomy, query_table: pa.Table, result: MatchResult, placement: Placement
) -> pa.Table:
    """Return each item's rows in `MATCH_SCHEMA`, followed by the user's columns.

    An item's first row has no concept if probably none fits, or if none has `placement.min_confidence`.
    """
    is_listed = (result.nodes != NO_NODE) & (result.confidences >= placement.min_confidence)
    has_no_match = (result.no_match > MIN_NO_MATCH_PROBABILITY) | ~is_listed.any(1)
    is_listed[has_no_match, placement.top_k - 1 :] = False
    query_indices, _ = selection = np.nonzero(np.column_stack([has_no_match, is_listed]))
    nodes = np.column_stack([np.full(len(query_table), NO_NODE), result.nodes])[selection]

    unique_nodes, node_indices = np.unique(nodes, return_inverse=True)
    concept_ids = [None if node == NO_NODE else taxonomy.concepts.ids[node] for node in unique_nodes.tolist()]
    paths = [None if node == NO_NODE else taxonomy.format_path(node) for node in unique_nodes.tolist()]
    columns = {
        "query_id": query_table["id"].take(query_indices),
        "query_name": query_table["name"].take(query_indices),
        "rank": get_group_offsets(query_indices) + 1,
        "concept_id": pa.array(concept_ids, pa.string()).take(node_indices),
        "concept_path": pa.array(paths, pa.string()).take(node_indices),
        "confidence": np.column_stack([result.no_match, result.confidences])[selection].astype(np.float32),
        "query_description": query_table["description"].take(query_indices),
    }
    return append_user_columns(pa.table(columns, schema=MATCH_SCHEMA), query_table, query_indices)

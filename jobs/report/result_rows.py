"""Converts matches and audits to the rows of a suggestion table, which is what the review page is built from."""

import numpy as np
import pyarrow as pa

from ...taxonomy.audit_schema import AUDIT_SCHEMA
from ...taxonomy.mapping.match_schema import MATCH_SCHEMA
from ...taxonomy.suggestion_schema import SUGGESTION_SCHEMA, USER_COLUMN_PREFIX
from ...taxonomy.taxonomy import Taxonomy
from .page_data import MAX_QUERIES

_AUDIT_ROW_SCHEMA = pa.schema(
    [*SUGGESTION_SCHEMA, AUDIT_SCHEMA.field("old_parent_id"), AUDIT_SCHEMA.field("old_parent_path")]
)


def convert_match_table(matches: pa.Table) -> pa.Table:
    """Return `matches` with each concept as the parent. "None fits" thereby has the root as its parent."""
    columns = {name: matches[name] for name in MATCH_SCHEMA.names} | {"parent_id": matches["concept_id"]}
    rows = pa.table(
        [columns.get(field.name, pa.nulls(len(matches), field.type)) for field in SUGGESTION_SCHEMA],
        schema=SUGGESTION_SCHEMA,
    )
    for name in matches.column_names[len(MATCH_SCHEMA) :]:
        rows = rows.append_column(
            USER_COLUMN_PREFIX * (name in SUGGESTION_SCHEMA.names) + name, matches[name]
        )
    return rows


def convert_audit_table(audit: pa.Table, taxonomy: Taxonomy) -> pa.Table:
    """Return one row for each concept and suggested parent, whose `score` is the confidence that it is misplaced.

    Of a long audit, it has the first concepts and the duplicates: up to half of `MAX_QUERIES` of the latter.
    """
    is_duplicate = audit["duplicate_of"].is_valid().to_numpy()
    is_preferred = is_duplicate & (np.cumsum(is_duplicate) <= MAX_QUERIES // 2)
    row_indices = np.sort(np.argsort(~is_preferred, kind="stable")[:MAX_QUERIES])
    rows = []
    for row in audit.take(row_indices).to_pylist():
        node = taxonomy.node_by_id[row["concept_id"]]
        row |= {
            "query_id": row["concept_id"],
            "query_name": row["concept_name"],
            "query_description": taxonomy.concepts.descriptions[node],
            "query_synonyms": taxonomy.concepts.synonyms[node],
            "score": row["confidence"],
        }
        parent_ids = [row["suggested_parent_id"], *row["other_parent_ids"]]
        confidences = [row.pop("parent_confidence"), *row["other_parent_confidences"]]
        for rank, (parent_id, confidence) in enumerate(zip(parent_ids, confidences), 1):
            siblings = _list_sibling_names(taxonomy, parent_id, row["nearest_ids"])
            rows.append(
                row | {"rank": rank, "parent_id": parent_id, "confidence": confidence, "siblings": siblings}
            )
    return pa.Table.from_pylist(rows, _AUDIT_ROW_SCHEMA)


def _list_sibling_names(taxonomy: Taxonomy, parent_id: str | None, nearest_ids: list[str]) -> list[str]:
    """Return the names of those of `nearest_ids` that are children of `parent_id`: at most three."""
    graph, node_by_id = taxonomy.graph, taxonomy.node_by_id
    parent = graph.root if parent_id is None else node_by_id[parent_id]
    nodes = [node for node in map(node_by_id.__getitem__, nearest_ids) if graph.first_parents[node] == parent]
    return [taxonomy.concepts.names[node] for node in nodes[:3]]

"""The schema of the audit table, which has one row for each concept, the most probably misplaced first."""

import pyarrow as pa

AUDIT_SCHEMA = pa.schema(
    {
        "concept_id": pa.string(),
        "concept_name": pa.string(),
        "rank": pa.int32(),  # the row's number, from 1
        "confidence": pa.float32(),  # probability that the concept is misplaced
        "old_parent_id": pa.string(),  # its current parent; null: the top level
        "old_parent_path": pa.string(),
        "suggested_parent_id": pa.string(),  # the best other parent, or the current one if there is none
        "suggested_parent_path": pa.string(),
        "parent_confidence": pa.float32(),  # probability that it is misplaced, and belongs there
        "other_parent_ids": pa.list_(pa.string()),  # the next best parents
        "other_parent_confidences": pa.list_(pa.float32()),
        "duplicate_of": pa.string(),  # id of a concept that it probably duplicates; a pair is listed once
        "duplicate_path": pa.string(),
        "duplicate_confidence": pa.float32(),
        "nearest_ids": pa.list_(pa.string()),  # the other concepts nearest to it, nearest first
    }
)

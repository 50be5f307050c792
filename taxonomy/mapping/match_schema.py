"""The schema of the match table, which has one row for each item and rank."""

import pyarrow as pa

MATCH_SCHEMA = pa.schema(
    {
        "query_id": pa.string(),
        "query_name": pa.string(),
        "rank": pa.int32(),
        "concept_id": pa.string(),  # null, at rank 1 only: no concept fits
        "concept_path": pa.string(),
        "confidence": pa.float32(),  # probability that the row is correct
        "query_description": pa.string(),
    }
)
"""The user's extra columns follow."""

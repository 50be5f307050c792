"""The schema of the suggestion table, which has one row for each query and rank."""

import numpy as np
import pyarrow as pa

from .concepts import CONCEPT_SCHEMA

SUGGESTION_SCHEMA = pa.schema(
    {
        "query_id": pa.string(),
        "query_name": pa.string(),
        "rank": pa.int32(),
        "parent_id": pa.string(),  # null: the top level
        "parent_path": pa.string(),
        "child_id": pa.string(),  # null: a leaf
        "child_name": pa.string(),
        "score": pa.float32(),
        "confidence": pa.float32(),  # probability that the position is correct
        "parent_confidence": pa.float32(),  # probability that the parent is correct, with any child
        "siblings": pa.list_(pa.string()),  # names of the parent's children nearest to the query
        # These columns describe the query, and repeat on each of its rows.
        "duplicate_of": pa.string(),  # id of an existing concept that it probably duplicates
        "duplicate_path": pa.string(),
        "new_parent_id": pa.string(),  # query_id of its parent in the same batch
        "new_parent_name": pa.string(),
        "takes_over": pa.list_(pa.string()),  # ids of two or more concepts that it reparents at rank 1
        "query_description": pa.string(),
        # This column describes the row: a corpus phrase that links the query to the parent or the child.
        "supporting_path": pa.string(),
        "query_synonyms": pa.list_(pa.string()),  # last, so that no older column changes its index
        "nearest_ids": pa.list_(pa.string()),  # at rank 1: the concepts nearest to the query, nearest first
    }
)
"""The user's extra columns follow, with their types."""

USER_COLUMN_PREFIX = "input_"
"""Is put before the name of an extra column that an output column already has."""


def append_user_columns(table: pa.Table, query_table: pa.Table, query_indices: np.ndarray) -> pa.Table:
    """Append the user's columns, with the prefix `input_` on a name that an output column already has."""
    for input_name in query_table.column_names[len(CONCEPT_SCHEMA) :]:
        reserved_names = {*map(str.casefold, table.column_names), "decision"}
        output_name = input_name
        while output_name.casefold() in reserved_names:
            output_name = USER_COLUMN_PREFIX + output_name
        table = table.append_column(output_name, query_table[input_name].take(query_indices))
    return table

"""Converts misplacements and duplicates to the rows of `audit.parquet`."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...core.ragged import compute_offsets
from ...taxonomy.audit_schema import AUDIT_SCHEMA
from ...taxonomy.taxonomy import Taxonomy
from .duplicate_pairs import select_duplicate_pairs
from .misplacement import SUGGESTED_PARENT_COUNT, Misplacements


class ConceptNeighbors(NamedTuple):
    """Each concept's relation to the others in the whole taxonomy."""

    nearest_nodes: np.ndarray
    """[concept_count, nearest_count], nearest first, with -1 for no node."""
    duplicates: np.ndarray
    """[concept_count]: the node that each probably duplicates, or -1."""
    duplicate_confidence: np.ndarray
    """[concept_count]"""


def build_audit_table(
    taxonomy: Taxonomy, misplacements: Misplacements, neighbors: ConceptNeighbors
) -> pa.Table:
    """Return a table in `AUDIT_SCHEMA`. A concept that `misplacements` lacks has a confidence of 0."""
    concept_count, audited_nodes = len(taxonomy), misplacements.nodes
    confidence, parent_confidence = np.zeros(concept_count), np.zeros((concept_count, SUGGESTED_PARENT_COUNT))
    old_parents = taxonomy.graph.first_parents[:-1].copy()
    parents = np.full((concept_count, SUGGESTED_PARENT_COUNT), -1)
    confidence[audited_nodes] = misplacements.confidence
    parent_confidence[audited_nodes] = misplacements.parent_confidence
    old_parents[audited_nodes] = misplacements.current_parents
    parents[audited_nodes] = misplacements.suggested_parents
    best_parents = np.where(parents[:, 0] >= 0, parents[:, 0], old_parents)
    is_duplicate = select_duplicate_pairs(taxonomy.graph, neighbors.duplicates)
    duplicates = pa.array(neighbors.duplicates, mask=~is_duplicate)

    ids = pa.array([*taxonomy.concepts.ids, None], pa.string())
    paths = pa.array(map(taxonomy.format_path, range(concept_count + 1)), pa.string())
    is_other_parent = parents[:, 1:] >= 0
    is_nearest = neighbors.nearest_nodes >= 0
    order = np.argsort(-confidence, kind="stable")
    columns = {
        "concept_id": ids[:-1],
        "concept_name": taxonomy.concepts.names,
        "rank": np.argsort(order) + 1,
        "confidence": confidence.astype(np.float32),
        "old_parent_id": ids.take(old_parents),
        "old_parent_path": paths.take(old_parents),
        "suggested_parent_id": ids.take(best_parents),
        "suggested_parent_path": paths.take(best_parents),
        "parent_confidence": parent_confidence[:, 0].astype(np.float32),
        "other_parent_ids": _to_lists(is_other_parent, ids.take(parents[:, 1:][is_other_parent])),
        "other_parent_confidences": _to_lists(
            is_other_parent, pa.array(parent_confidence[:, 1:][is_other_parent], pa.float32())
        ),
        "duplicate_of": ids.take(duplicates),
        "duplicate_path": paths.take(duplicates),
        "duplicate_confidence": pa.array(neighbors.duplicate_confidence, pa.float32(), mask=~is_duplicate),
        "nearest_ids": _to_lists(is_nearest, ids.take(neighbors.nearest_nodes[is_nearest])),
    }
    return pa.table(columns, schema=AUDIT_SCHEMA).take(order)


def _to_lists(mask: np.ndarray, values: pa.Array) -> pa.Array:
    """Return one list for each row of `mask`. `values` has an entry for each true element, row by row."""
    return pa.ListArray.from_arrays(pa.array(compute_offsets(mask.sum(1)), pa.int32()), values)

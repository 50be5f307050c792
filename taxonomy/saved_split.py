"""Reads the `split.json` of an earlier evaluation."""

import json

import numpy as np

from ..core.errors import InputError
from ..core.storage_path import StoragePath
from ..core.text import format_for_message
from .holdout import Task
from .taxonomy import Taxonomy


def read_split(file: StoragePath, taxonomy: Taxonomy, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted validation nodes and test nodes that `file` lists, as `sample_held_out_nodes` does.

    Raises:
        InputError: `file` is not a split, or not one of `taxonomy` for `task`.
    """
    try:
        record = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{file}: cannot read this split as JSON: {error}") from None
    validation_nodes, test_nodes = (
        _find_nodes(record, key, file, taxonomy) for key in ("validation", "test")
    )
    if len(shared_nodes := np.intersect1d(validation_nodes, test_nodes)):
        concept_id = format_for_message(taxonomy.concepts.ids[shared_nodes[0]])
        raise InputError(f"{file}: {concept_id} is in both 'validation' and 'test'.")
    if len(validation_nodes) + len(test_nodes) == len(taxonomy):
        raise InputError(f"{file} holds out every concept, which leaves none to train on.")
    if task == "expansion" and taxonomy.graph.children.lengths[test_nodes].any():
        raise InputError(f"{file} holds out concepts that have children. Use it with --task completion.")
    return validation_nodes, test_nodes


def _find_nodes(record: object, key: str, file: StoragePath, taxonomy: Taxonomy) -> np.ndarray:
    values = record.get(key) if isinstance(record, dict) else None
    if not values or not isinstance(values, list):
        raise InputError(f"{file} has no list of ids under {key!r}. Pass the split.json that evaluate wrote.")
    concept_ids = list(map(str, values))
    if unknown_ids := [concept_id for concept_id in concept_ids if concept_id not in taxonomy.node_by_id]:
        raise InputError(
            f"{file}: {len(unknown_ids):,} id(s) under {key!r} are not in the taxonomy, "
            f"such as {format_for_message(unknown_ids[0])}."
        )
    return np.unique([taxonomy.node_by_id[concept_id] for concept_id in concept_ids])

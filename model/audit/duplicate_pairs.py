"""Selects the duplicates within one taxonomy that are worth a review."""

from collections import Counter

import numpy as np

from ...taxonomy.graph import Graph

MIN_DUPLICATE_CONFIDENCE = 0.25
_DUPLICATE_PRIOR_ODDS = 0.1
"""The odds that a taxonomy's own concept is a duplicate, relative to those of a new concept."""


def adjust_to_taxonomy_prior(probabilities: np.ndarray) -> np.ndarray:
    """Return the duplicate detector's `probabilities`, which are for new concepts, for a taxonomy's own."""
    return _DUPLICATE_PRIOR_ODDS * probabilities / (1 - (1 - _DUPLICATE_PRIOR_ODDS) * probabilities)


def select_duplicate_pairs(graph: Graph, duplicates: np.ndarray) -> np.ndarray:
    """Return a mask, [concept_count], of the concepts whose entry in `duplicates` is reported.

    `duplicates` is [concept_count], with -1 for none. A mutual pair is reported once, on its later concept. Catalogs
    repeat names on purpose, as under "Men" and "Women". So a pair under two parents is skipped if those parents are
    duplicates too, have another pair between them, or if a third concept duplicates one of the two.
    """
    parents = graph.first_parents.tolist()
    pairs = {frozenset((node, other)) for node, other in enumerate(duplicates.tolist()) if other >= 0}
    pair_counts = Counter(node for pair in pairs for node in pair)
    parent_pair_counts = Counter(frozenset(parents[node] for node in pair) for pair in pairs)
    is_reported = np.zeros(len(duplicates), bool)
    for pair in pairs:
        earlier_node, later_node = sorted(pair)
        parent_pair = frozenset(parents[node] for node in pair)
        is_repeated = (
            parent_pair in pairs
            or parent_pair_counts[parent_pair] > 1
            or any(pair_counts[node] > 1 for node in pair)
        )
        if len(parent_pair) == 1 or not is_repeated:
            is_reported[later_node if duplicates[later_node] == earlier_node else earlier_node] = True
    return is_reported

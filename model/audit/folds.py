"""Splits a taxonomy into folds, so that each concept is ranked on a taxonomy that does not contain it."""

import numpy as np

from ...taxonomy.graph import Graph
from ..training.folds import FoldIndices

MAX_AUDITED_HEIGHT = 4
"""The number of levels below an audited concept. Each height needs folds of its own."""
_LEAF_FOLD_COUNT = 10
_FOLDS_PER_HEIGHT = 3


def build_audit_folds(graph: Graph, seed: int) -> list[FoldIndices]:
    """Return folds in which each concept below the top level, up to `MAX_AUDITED_HEIGHT`, is a query once.

    A query's descendants are held out with it: they would stay under its parent, and so confirm that parent. The
    queries of a fold have one height, so the parents of all of them remain. Siblings are in different folds as far
    as possible.
    """
    generator, heights = np.random.default_rng([seed, 2]), _compute_heights(graph)
    folds = []
    for height in range(MAX_AUDITED_HEIGHT + 1):
        nodes = generator.permutation(np.flatnonzero((heights == height) & (graph.depths > 1)))
        nodes = nodes[np.argsort(graph.first_parents[nodes], kind="stable")]
        fold_count = _FOLDS_PER_HEIGHT if height else _LEAF_FOLD_COUNT
        for fold_index in range(min(fold_count, len(nodes))):
            query_nodes = np.sort(nodes[fold_index::fold_count])
            descendants = np.flatnonzero(graph.compute_descendant_mask(query_nodes))
            folds.append(FoldIndices(np.union1d(query_nodes, descendants), query_nodes))
    return folds


def _compute_heights(graph: Graph) -> np.ndarray:
    """Return each node's longest distance to a leaf: [node_count]."""
    heights = np.zeros(graph.node_count, np.int64)
    for nodes in graph.levels[:0:-1]:
        node_indices, parents = graph.parents.expand_rows(nodes)
        np.maximum.at(heights, parents, heights[nodes[node_indices]] + 1)
    return heights

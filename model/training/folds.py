"""Samples the nodes to hold out for self-supervised training. Their positions in the taxonomy are the labels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...taxonomy.graph import Graph
from ..config import FoldSettings

_MAX_SUBTREE_SIZE = 12
_MAX_ROUNDS = 8


class FoldIndices(NamedTuple):
    """The node indices that define one holdout split."""

    held_out_nodes: np.ndarray
    query_nodes: np.ndarray
    """The held-out nodes that become examples."""


def sample_folds(graph: Graph, settings: FoldSettings, seed: int) -> list[FoldIndices]:
    """Return the training folds. Each round of folds holds out every concept at least once.

    A small taxonomy gets extra rounds to reach `settings.min_queries`. A large one stops within a round, at
    `settings.max_queries`.
    """
    generator = np.random.default_rng([seed, 1])
    folds: list[FoldIndices] = []
    query_count = 0
    for round_count in range(1, max(settings.rounds, _MAX_ROUNDS) + 1):
        for held_out_nodes in _sample_round(graph, settings, generator):
            query_nodes = generator.permutation(held_out_nodes)[: settings.max_queries - query_count]
            folds.append(FoldIndices(held_out_nodes, query_nodes))
            query_count += len(query_nodes)
            if query_count == settings.max_queries:
                return folds
        if round_count >= settings.rounds and query_count >= settings.min_queries:
            break
    return folds


def truncate_folds(folds: list[FoldIndices], max_query_count: int) -> list[FoldIndices]:
    """Return the leading folds, with at most `max_query_count` queries in total."""
    query_offsets = np.cumsum([0, *(len(fold.query_nodes) for fold in folds)])
    return [
        FoldIndices(fold.held_out_nodes, fold.query_nodes[: max_query_count - offset])
        for fold, offset in zip(folds, query_offsets)
        if offset < max_query_count
    ]


def _sample_round(
    graph: Graph, settings: FoldSettings, generator: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the held-out nodes of each fold: one part of a random partition, and some complete subtrees."""
    fold_count = min(settings.folds, graph.concept_count)
    for uniform_nodes in np.array_split(generator.permutation(graph.concept_count), fold_count):
        subtree_nodes = _sample_subtrees(graph, round(settings.growth * len(uniform_nodes)), generator)
        yield np.union1d(uniform_nodes, subtree_nodes)


def _sample_subtrees(graph: Graph, node_count: int, generator: np.random.Generator) -> np.ndarray:
    """Return about `node_count` nodes: all descendants of some parents with small subtrees.

    Catalogs mostly grow by giving a leaf its first children, which a uniform holdout rarely simulates.
    """
    if not node_count:
        return np.empty(0, np.int64)
    descendant_counts = np.bincount(graph.ancestors.values, minlength=graph.node_count)[: graph.concept_count]
    has_small_subtree = (descendant_counts > 0) & (descendant_counts <= _MAX_SUBTREE_SIZE)
    parents = generator.permutation(np.flatnonzero(has_small_subtree))
    subtree_sizes = descendant_counts[parents]
    is_selected = np.cumsum(subtree_sizes) - subtree_sizes / 2 <= node_count
    return np.flatnonzero(graph.compute_descendant_mask(parents[is_selected]))

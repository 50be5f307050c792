"""Estimates the probability that a concept is misplaced, from errors that are planted in the same taxonomy.

A concept's held-out ranking does not depend on its parent, so any number of wrong parents can be tried without ranking
it again. For each kind of planted error, a logistic regression between those and the real parents gives a likelihood
ratio. The fraction of the real parents that score like planted errors gives the prior.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from ...core.ragged import RaggedArray
from ...taxonomy.graph import Graph
from ..batch_ranker.regression import Features, Weights, compute_logits, fit_logistic_regression
from .parent_fit import HeldOutRanking, ParentFit, ParentPairs

SUGGESTED_PARENT_COUNT = 5
_PLANTED_ERROR_COUNT = 20_000
"""Of each kind."""
_COUSIN_ERROR_RATIO = 0.15
"""The prior of a move to a cousin, relative to that of a random move. Many correct concepts resemble the former."""
_MIN_FEATURE_SCALE = 0.15
"""In a balanced tree, a sibling count that differs by one would otherwise identify the planted errors."""
_MIN_PENALTY = 30.0
_PENALTY_PER_PAIR = 0.01
_BIAS_FEATURE = 10.0
"""A large value makes the penalty on the bias negligible."""
_ERROR_QUANTILE = 0.2
_MAX_ERROR_RATE = 0.5
_MAX_LOGIT_SHIFT = 50.0


@dataclass(frozen=True)
class Misplacements:
    """One row for each concept of a `HeldOutRanking`."""

    nodes: np.ndarray
    """[concept_count]"""
    confidence: np.ndarray
    """[concept_count]: the probability that no parent of the concept is correct."""
    current_parents: np.ndarray
    """[concept_count]: the one of its parents that fits best."""
    suggested_parents: np.ndarray
    """[concept_count, SUGGESTED_PARENT_COUNT]: other concepts, best first, padded with -1."""
    parent_confidence: np.ndarray
    """[concept_count, SUGGESTED_PARENT_COUNT]: the probability that it is misplaced, and belongs under that one."""


class _LogRatios(NamedTuple):
    """The log of the likelihood ratio of one kind of error, for the real pairs and for the planted ones."""

    real: np.ndarray
    planted: np.ndarray


def estimate_misplacements(
    graph: Graph, ranking: HeldOutRanking, vectors_by_kind: dict[str, np.ndarray], seed: int
) -> Misplacements:
    """Return how probably each concept of `ranking` is misplaced, and its better parents.

    Each of `vectors_by_kind` is an embedding of every concept: [graph.concept_count, dimension].
    """
    generator, fit = np.random.default_rng([seed, 3]), ParentFit(graph, ranking, vectors_by_kind)
    real_parents = graph.parents.take_rows(ranking.nodes)
    real_features = fit.compute_features(
        ParentPairs(real_parents.row_indices, real_parents.values), is_planted=False
    )
    rows = generator.integers(len(ranking.nodes), size=min(_PLANTED_ERROR_COUNT, 8 * len(ranking.nodes)))
    nodes = ranking.nodes[rows]

    def fit_error_kind(parents: np.ndarray) -> _LogRatios:
        pairs = ParentPairs(rows[parents >= 0], parents[parents >= 0])
        if not len(pairs.rows):
            # The taxonomy has no such error, since it has too few concepts with children.
            return _LogRatios(np.full(len(real_parents.values), -_MAX_LOGIT_SHIFT), np.empty(0))
        return _fit_log_ratios(real_features, fit.compute_features(pairs, is_planted=True))

    random_moves = fit_error_kind(sample_random_parents(graph, nodes, generator))
    cousin_moves = fit_error_kind(sample_cousin_parents(graph, nodes, generator))
    pair_logits = np.logaddexp(random_moves.real, cousin_moves.real + np.log(_COUSIN_ERROR_RATIO))
    best_pairs = np.lexsort([pair_logits, real_parents.row_indices])[real_parents.starts[:-1]]
    confidence = np.zeros(len(best_pairs))
    if len(random_moves.planted):
        confidence = _calibrate_logits(
            pair_logits[best_pairs], random_moves._replace(real=random_moves.real[best_pairs])
        )
    suggested_parents, probabilities = _select_better_parents(graph, ranking, real_parents)
    return Misplacements(
        ranking.nodes,
        confidence,
        real_parents.values[best_pairs],
        suggested_parents,
        confidence[:, None] * probabilities,
    )


def sample_random_parents(graph: Graph, nodes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return a random concept with children for each of `nodes`, or -1 where that would not be an error."""
    inner_nodes = np.flatnonzero(graph.children.lengths[:-1])
    return _mask_invalid_parents(graph, nodes, generator.choice(inner_nodes, len(nodes)))


def sample_cousin_parents(graph: Graph, nodes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return, for each of `nodes`, another child of its grandparent that has children, or -1 if there is none.

    `nodes` are below the top level.
    """
    is_inner_edge = graph.children.lengths[graph.edge_children] > 0
    inner_children = RaggedArray.from_row_indices(
        graph.edge_parents[is_inner_edge], graph.edge_children[is_inner_edge], graph.node_count
    )
    parents = graph.first_parents[nodes]
    grandparents = graph.first_parents[parents]
    # The draw excludes the last of the choices, which then stands in for the concept's own parent.
    first_indices, last_indices = (
        inner_children.starts[grandparents],
        inner_children.starts[grandparents + 1] - 1,
    )
    indices = generator.integers(first_indices, np.maximum(last_indices, first_indices + 1))
    indices = np.where(inner_children.values[indices] == parents, last_indices, indices)
    return _mask_invalid_parents(graph, nodes, inner_children.values[indices])


def _mask_invalid_parents(graph: Graph, nodes: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return `parents`, with -1 for a node's real parent and for a member of its own subtree."""
    is_real = graph.parents.take_rows(nodes).contains_values(parents[:, None])[:, 0]
    is_descendant = graph.ancestors.take_rows(parents).contains_values(nodes[:, None])[:, 0]
    return np.where(is_real | is_descendant | (parents == nodes), -1, parents)


def _fit_log_ratios(real: Features, planted: Features) -> _LogRatios:
    """Fit a regression between the pairs. A strong penalty keeps it from fitting the errors among the real ones."""
    features = {}
    for name in real:
        values = np.concatenate([real[name], planted[name]])
        features[name] = (values - values.mean()) / max(values.std(), _MIN_FEATURE_SCALE)
    real_count = len(real["depth"])
    penalty = max(_MIN_PENALTY, _PENALTY_PER_PAIR * real_count)
    weights = _fit_balanced_regression(features, real_count, penalty)
    logits = compute_logits(features, weights) + _BIAS_FEATURE * weights["bias"]
    return _LogRatios(logits[:real_count], logits[real_count:])


def _fit_balanced_regression(features: Features, real_count: int, penalty: float) -> Weights:
    """Return the weights that separate the first `real_count` rows from the others, with equal weight on each class."""
    row_count = len(next(iter(features.values())))
    is_planted = np.arange(row_count) >= real_count
    return fit_logistic_regression(
        features | {"bias": np.full(row_count, _BIAS_FEATURE)},
        np.zeros(row_count),
        is_planted,
        penalty,
        np.where(is_planted, real_count / (row_count - real_count), 1),
    )


def _calibrate_logits(logits: np.ndarray, random_moves: _LogRatios) -> np.ndarray:
    """Return probabilities in the order of `logits`. They and `random_moves.real` are [concept_count]."""
    real, planted = random_moves
    # Half of the errors, and few correct concepts, exceed the median of the planted errors.
    error_rate = min((2 * np.count_nonzero(real > np.median(planted)) + 1) / len(real), _MAX_ERROR_RATE)
    # The penalty has shrunk the logits, so their scale is fitted again, without the probable errors.
    correct = real[real <= max(np.quantile(planted, _ERROR_QUANTILE), np.median(real))]
    weights = _fit_balanced_regression({"logit": np.concatenate([correct, planted])}, len(correct), penalty=1)
    logits = (logits - logits.max()) * max(weights["logit"], 1)
    shift = brentq(
        lambda shift: expit(logits + shift).mean() - error_rate,
        -_MAX_LOGIT_SHIFT,
        _MAX_LOGIT_SHIFT - logits.min(),
    )
    return expit(logits + shift)


def _select_better_parents(
    graph: Graph, ranking: HeldOutRanking, real_parents: RaggedArray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best ranked parents that are not real ones, and the probability that each would be correct.

    Both are [concept_count, SUGGESTED_PARENT_COUNT]. The probabilities are calibrated on the real parents.
    """
    is_real = real_parents.contains_values(ranking.parents)
    is_skipped = is_real | (ranking.parents == graph.root) | (ranking.probabilities == 0)
    log_odds = np.log(ranking.probabilities.clip(1e-6)) - np.log1p(-ranking.probabilities.clip(max=0.999))
    top_log_odds = log_odds[:, :SUGGESTED_PARENT_COUNT].ravel()
    weights = fit_logistic_regression(
        {"bias": np.ones(len(top_log_odds)), "log_odds": top_log_odds},
        top_log_odds,
        is_real[:, :SUGGESTED_PARENT_COUNT].ravel(),
        penalty=3,
    )
    probabilities = expit(log_odds * (1 + weights["log_odds"]) + weights["bias"])
    columns = np.argsort(is_skipped, axis=1, kind="stable")[:, :SUGGESTED_PARENT_COUNT]
    return (
        np.take_along_axis(np.where(is_skipped, -1, ranking.parents), columns, 1),
        np.take_along_axis(np.where(is_skipped, 0, probabilities), columns, 1),
    )

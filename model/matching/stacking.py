"""Refits the matcher's weights on held-out predictions for the examples, around the pretrained weights."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..batch_ranker.regression import (
    Features,
    Weights,
    compute_logits,
    fit_logistic_regression,
    fit_softmax_regression,
)
from .candidates import Candidates, gather_entries
from .confidence import build_confidence_rows, compute_no_match
from .example_classifier import ExampleScores
from .weights import MatcherWeights

_RANKING_PRIOR = {"example_score": 1.0}
_NO_MATCH_PRIOR = {"no_match_score": 1.0, "max_example_score": -1.0}
_PENALTY = 5.0
_MIN_NOVEL_FRACTION = 0.02
_NOVELTY_PSEUDO_COUNT = 10


@dataclass(frozen=True)
class HeldOutRows:
    """Examples whose features were computed without their own labels."""

    candidates: Candidates
    targets: sparse.csr_array
    """[example_count, concept_count + 1]: nonzero for the accepted concepts, or in the last column for none."""


def estimate_novel_fraction(sample_scores: Iterable[ExampleScores], held_out_scores: ExampleScores) -> float:
    """Return the fraction of the batch that is unlike the examples, and may belong to concepts that have none.

    If both come from one distribution, half of the items are farther from the examples than the median example is.
    """
    similarities = np.concatenate([scores.similarities.max(1) for scores in sample_scores])
    far_count = np.count_nonzero(similarities < np.median(held_out_scores.similarities.max(1)))
    excess = (2 * far_count - len(similarities)) / (len(similarities) + _NOVELTY_PSEUDO_COUNT)
    return max(float(excess), _MIN_NOVEL_FRACTION)


def fit_stacked_weights(
    weights: MatcherWeights, known: HeldOutRows, novel: HeldOutRows, novel_fraction: float
) -> MatcherWeights:
    """Return `weights` refitted on the examples.

    Args:
        weights: The pretrained weights for the batch.
        known: Each example as an item whose concept keeps its other examples.
        novel: Each example as an item whose concept has no example.
        novel_fraction: The share of `novel` in the loss.
    """
    candidates = Candidates.concatenate([known.candidates, novel.candidates])
    targets = sparse.vstack([known.targets, novel.targets], format="csr")
    rows = np.arange(targets.shape[0])[:, None]
    is_correct = (gather_entries(targets, rows, candidates.nodes) > 0) & (candidates.offsets == 0)
    has_no_match = targets[:, [-1]].toarray()[:, 0] > 0
    row_weights = np.repeat([1 - novel_fraction, novel_fraction], len(rows) // 2)

    prior = weights.second_pass | _RANKING_PRIOR
    offsets = candidates.compute_logits(prior)
    ranking = _add_weights(
        prior, fit_softmax_regression(candidates.features, offsets, is_correct, _PENALTY, row_weights)
    )

    no_match = weights.no_match | _NO_MATCH_PRIOR
    if has_no_match.any():  # Otherwise the user may just have left such items out of the examples.
        item_features = {name: values[:, 0] for name, values in candidates.item_features.items()}
        no_match = _refit_classifier(no_match, item_features, has_no_match, row_weights)

    features, labels = build_confidence_rows(
        softmax(candidates.compute_logits(ranking), axis=1),
        compute_no_match(candidates.item_features, no_match),
        is_correct,
    )
    confidence = _refit_classifier(
        weights.confidence, features, labels, row_weights.repeat(len(labels) // len(rows))
    )
    return replace(weights, second_pass=ranking, no_match=no_match, confidence=confidence)


def _refit_classifier(
    prior: Weights, features: Features, labels: np.ndarray, row_weights: np.ndarray
) -> Weights:
    offsets = compute_logits(features, prior)
    return _add_weights(prior, fit_logistic_regression(features, offsets, labels, _PENALTY, row_weights))


def _add_weights(prior: Weights, corrections: Weights) -> Weights:
    return {name: prior.get(name, 0) + correction for name, correction in corrections.items()}

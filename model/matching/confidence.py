"""The probability that no concept fits, and the features from which confidences are calibrated."""

import numpy as np
from scipy.special import expit, logit

from ..batch_ranker.regression import Features, Weights, compute_logits
from .candidates import select_top_columns

_CALIBRATED_RANK_COUNT = 3
_MIN_PROBABILITY = 1e-6


def compute_no_match(item_features: Features, weights: Weights) -> np.ndarray:
    """Return the probability that no concept fits, [item_count, 1]. It is 0 for an item with a concept's label."""
    return expit(compute_logits(item_features, weights)) * (1 - item_features["max_equal_label"])


def build_confidence_features(probabilities: np.ndarray, no_match: np.ndarray) -> Features:
    """Return features in the shape of `probabilities`, [item_count, candidate_count]. `no_match` is [item_count, 1]."""
    return {
        "bias": np.ones_like(probabilities),
        "log_odds": logit(probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)),
        "any_match": np.broadcast_to(np.log((1 - no_match).clip(_MIN_PROBABILITY)), probabilities.shape),
    }


def build_confidence_rows(
    probabilities: np.ndarray, no_match: np.ndarray, is_correct: np.ndarray
) -> tuple[Features, np.ndarray]:
    """Return the features and the labels of each item's first few candidates, each [item_count * rank_count]."""
    columns = select_top_columns(probabilities, _CALIBRATED_RANK_COUNT)
    features = build_confidence_features(np.take_along_axis(probabilities, columns, 1), no_match)
    labels = np.take_along_axis(is_correct, columns, 1)
    return {name: values.ravel() for name, values in features.items()}, labels.ravel()

"""Linear models over named features, fitted by Newton's method with an L2 penalty around prior weights."""

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

type Features = dict[str, np.ndarray]
"""Arrays of one shape, by name."""
type Weights = dict[str, float]
"""A feature without a weight has no effect."""

MASKED_LOGIT = -1e4
_MAX_STEP_COUNT = 20
_MAX_STEP_SIZE = 1.0
_TOLERANCE = 1e-3


def compute_logits(features: Mapping[str, np.ndarray], weights: Weights) -> np.ndarray:
    """Return the weighted sum of `features`."""
    return np.sum([weights.get(name, 0) * values for name, values in features.items()], axis=0)


def fit_softmax_regression(
    features: Features,
    offsets: np.ndarray,
    is_positive: np.ndarray,
    penalty: float,
    row_weights: np.ndarray | None = None,
) -> Weights:
    """Return the weights that maximize the softmax probability of each row's positive candidates.

    Args:
        features: Each is [row_count, candidate_count].
        offsets: The logits at zero weights, of the same shape. `MASKED_LOGIT` excludes a candidate.
        is_positive: Boolean, of the same shape. A row with no positive candidate is skipped.
        penalty: The precision of a Gaussian prior around zero.
        row_weights: [row_count]; 1 by default.
    """
    rows = is_positive.any(1)
    inputs = np.stack([values[rows] for values in features.values()], 2, dtype=np.float32)
    offsets, is_positive = offsets[rows].astype(np.float32), is_positive[rows]
    row_scales = (np.ones(len(rows)) if row_weights is None else row_weights)[rows, None].astype(np.float32)
    weights = np.zeros(len(features), np.float32)
    for _ in range(_MAX_STEP_COUNT if rows.any() else 0):
        logits = offsets + inputs @ weights
        probabilities = softmax(logits, axis=1)
        targets = softmax(np.where(is_positive, logits, -np.inf), axis=1)
        gradient = np.tensordot(row_scales * (probabilities - targets), inputs, 2) + penalty * weights
        deviations = (inputs - probabilities[:, None] @ inputs) * np.sqrt(row_scales * probabilities)[
            ..., None
        ]
        deviations = deviations.reshape(-1, len(weights))
        step = np.linalg.solve(deviations.T @ deviations + penalty * np.eye(len(weights)), gradient)
        step_size = np.abs(step).max()
        weights -= step * _MAX_STEP_SIZE / max(step_size, _MAX_STEP_SIZE)
        if step_size < _TOLERANCE:
            break
    return dict(zip(features, weights.tolist()))


def fit_logistic_regression(
    features: Features,
    offsets: np.ndarray,
    labels: np.ndarray,
    penalty: float,
    row_weights: np.ndarray | None = None,
) -> Weights:
    """Return the weights of a binary classifier: a softmax over two candidates. The arrays are [row_count]."""

    def append_zero_column(values: np.ndarray) -> np.ndarray:
        return np.column_stack([values, np.zeros(len(values))])

    return fit_softmax_regression(
        {name: append_zero_column(values) for name, values in features.items()},
        append_zero_column(offsets),
        np.column_stack([labels, ~labels]),
        penalty,
        row_weights,
    )

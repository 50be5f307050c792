"""Converts scores to probabilities of being correct, with regressions fitted on validation queries."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from ...taxonomy.graph import LEAF
from ...taxonomy.positions import PositionIndex
from ..ranking.score_keys import unpack_keys
from ..ranking.top_k import TopKResult

CALIBRATION_TOP_K = 64
"""The softmax covers this many of a query's top positions, whatever `top_k` is requested."""

_FITTED_RANK_COUNT = 10
_PRIOR_WEIGHTS = (0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
"""The regression weights that return the softmax probability unchanged."""
_PRIOR_STRENGTH = 3.0
_DEFAULT_IN_DISTRIBUTION_COSINE = 0.3
_MIN_QUERIES_FOR_QUANTILE = 50
_OUT_OF_DISTRIBUTION_QUANTILE = 0.03
_COSINE_DECAY_WIDTH = 0.15


class Confidences(NamedTuple):
    """Probabilities of being correct. Both are float32 [query_count, top_k]."""

    position: np.ndarray
    """It never increases with rank, and never exceeds `parent`."""
    parent: np.ndarray


@dataclass(frozen=True)
class TopPositions:
    """Each query's top positions, in descending order of score."""

    scores: np.ndarray
    """[query_count, top_k]"""
    position_ids: np.ndarray
    """[query_count, top_k]. The row of a query with fewer than `top_k` positions is padded with -1."""
    parents: np.ndarray
    """[query_count, top_k]"""
    children: np.ndarray
    """[query_count, top_k], with `LEAF` for a leaf position."""
    nearest_cosine: np.ndarray
    """[query_count]: the cosine of each query with its nearest node."""

    @classmethod
    def from_top_k(cls, result: TopKResult, positions: PositionIndex) -> Self:
        """Unpack `result`, and look up the parent and child of each position."""
        scores, position_ids = unpack_keys(result.keys)
        parents, children = positions.get_node_pairs(position_ids.clip(0))
        neighbor_cosines, _ = unpack_keys(result.neighbors.by_cosine)
        return cls(scores, position_ids, parents, children, neighbor_cosines[:, 0].clip(-1))

    def compute_features(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the regression inputs for the position and for its parent.

        Each is [query_count, top_k, feature_count]. Saved models' weights depend on the order of the features.
        """
        score_gap = (self.scores - self.scores[:, :1]).clip(-30)
        probability = np.exp(score_gap) / np.exp(score_gap[:, :CALIBRATION_TOP_K]).sum(1, keepdims=True)
        has_same_parent = self.parents[:, :, None] == self.parents[:, None, :CALIBRATION_TOP_K]
        parent_probability = np.maximum(
            np.einsum("qkc,qc->qk", has_same_parent, probability[:, :CALIBRATION_TOP_K]), probability
        )
        position_logit, parent_logit = _compute_logit(probability), _compute_logit(parent_probability)
        bias = np.ones_like(score_gap)
        is_first = np.broadcast_to(np.arange(score_gap.shape[1]) == 0, score_gap.shape)
        is_non_leaf = self.children != LEAF
        centered_cosine = np.broadcast_to(self.nearest_cosine[:, None], score_gap.shape) - 0.6
        position_features = [
            bias,
            position_logit,
            score_gap,
            is_first * position_logit,
            is_non_leaf,
            is_non_leaf * (parent_logit - position_logit),
            centered_cosine,
        ]
        parent_features = [
            bias,
            parent_logit,
            score_gap / 10,
            is_first * parent_logit,
            is_non_leaf,
            is_first,
            centered_cosine,
        ]
        return np.stack(position_features, 2), np.stack(parent_features, 2)


@dataclass(frozen=True)
class Calibration:
    """Two logistic regressions. Their prior is the plain softmax, which dominates with few validation queries."""

    position_weights: tuple[float, ...] = _PRIOR_WEIGHTS
    parent_weights: tuple[float, ...] = _PRIOR_WEIGHTS
    in_distribution_cosine: float = _DEFAULT_IN_DISTRIBUTION_COSINE
    """Nearly all of the taxonomy's concepts have a neighbor with this cosine. Below it, confidence decays to 0."""
    is_consistent: bool = False
    """Whether all positions under one parent have one parent confidence. It is false in model formats 1 to 3."""

    def compute_confidences(self, top_positions: TopPositions) -> Confidences:
        """Return the probability that each position is correct, and that its parent is."""
        position_features, parent_features = top_positions.compute_features()
        decay = self.compute_decay(top_positions.nearest_cosine)
        confidence = np.minimum.accumulate(expit(position_features @ self.position_weights), axis=1)
        parent_confidence = np.maximum(expit(parent_features @ self.parent_weights), confidence)
        if self.is_consistent:
            pair_keys = np.arange(len(confidence))[:, None] << 32 | top_positions.parents
            _, first_indices, pair_indices = np.unique(pair_keys, return_index=True, return_inverse=True)
            parent_confidence = parent_confidence.take(first_indices[pair_indices])
        return Confidences(
            (confidence * decay).astype(np.float32), (parent_confidence * decay).astype(np.float32)
        )

    def compute_decay(self, nearest_cosine: np.ndarray) -> np.ndarray:
        """Return a factor, [query_count, 1], that falls from 1 to 0 for queries that are unlike every node."""
        cosine_deficit = self.in_distribution_cosine - nearest_cosine[:, None]
        return (1 - cosine_deficit / _COSINE_DECAY_WIDTH).clip(0, 1)


def fit_calibration(
    top_positions: TopPositions, is_true_position: np.ndarray, is_true_parent: np.ndarray
) -> Calibration:
    """Fit both regressions to the validation queries. The labels are Boolean [query_count, top_k]."""
    query_count, top_k = top_positions.position_ids.shape
    is_fitted = (top_positions.position_ids >= 0) & (np.arange(top_k) < _FITTED_RANK_COUNT)
    position_features, parent_features = top_positions.compute_features()
    if query_count >= _MIN_QUERIES_FOR_QUANTILE:
        cosine = float(np.quantile(top_positions.nearest_cosine, _OUT_OF_DISTRIBUTION_QUANTILE))
    else:
        cosine = _DEFAULT_IN_DISTRIBUTION_COSINE
    return Calibration(
        position_weights=_fit_logistic_regression(position_features[is_fitted], is_true_position[is_fitted]),
        parent_weights=_fit_logistic_regression(parent_features[is_fitted], is_true_parent[is_fitted]),
        in_distribution_cosine=cosine,
        is_consistent=True,
    )


def _compute_logit(probability: np.ndarray) -> np.ndarray:
    return np.log(probability) - np.log1p(-probability.clip(max=0.999))


def _fit_logistic_regression(features: np.ndarray, labels: np.ndarray) -> tuple[float, ...]:
    """Return the weights for `features` [row_count, feature_count], with an L2 penalty around the prior."""
    from scipy.optimize import minimize

    prior = np.array(_PRIOR_WEIGHTS)

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, deviation = features @ weights, weights - prior
        cross_entropy = (np.logaddexp(0, logits) - labels * logits).sum()
        loss = cross_entropy + _PRIOR_STRENGTH * deviation @ deviation / 2
        return loss, features.T @ (expit(logits) - labels) + _PRIOR_STRENGTH * deviation

    return tuple(minimize(compute_loss_and_gradient, prior, jac=True).x.tolist())

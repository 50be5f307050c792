"""Reorders a query's top positions by a weighted sum of component scores, and fits those weights."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import logsumexp, softmax

from ...core.ragged import RaggedArray
from ..nn.losses import MASKED_SCORE, optimize_ensemble_weights
from ..ranking.score_keys import PADDING_KEY, merge_top_k_keys, pack_keys, unpack_keys
from ..ranking.top_k import TopKResult

RANKER_ONLY_WEIGHTS = (1.0,)
"""The ensemble weights that keep the feature ranker's order. A component without a weight is ignored."""
POSITION_KIND_COMPONENTS = [1, 6]
"""The indicators of a non-leaf position, and of a position under an existing leaf."""

_TAIL_SCORE_MARGIN = 0.01
_SCALING_ITERATION_COUNT = 200
_MIN_KIND_PROBABILITY = 1e-6


def fit_ensemble_weights(
    keys: np.ndarray, component_scores: np.ndarray, is_positive: np.ndarray
) -> tuple[float, ...]:
    """Return one weight for each component. With few queries, they stay near 1 for the first and 0 for the others.

    The ensemble keeps the feature ranker's mean probability of each kind of position. The validation queries are a
    uniform sample, which unlike real additions is rarely under an existing leaf and often above an existing concept.
    Their prior would therefore be wrong, and the batch ranker's weights correct that of the feature ranker.

    Args:
        keys: [query_count, position_count], packed.
        component_scores: [query_count, position_count, component_count].
        is_positive: Boolean mask with the shape of `keys`.
    """
    is_padding, prior_weights = keys == PADDING_KEY, np.eye(component_scores.shape[2])[0]
    weights = np.array(
        optimize_ensemble_weights(component_scores, is_positive, is_padding, tuple(prior_weights.tolist()))
    )
    expected_logits, kind_logits = (
        _compute_kind_logits(component_scores, is_padding, values) for values in (prior_weights, weights)
    )
    # Iterative proportional fitting, of one offset for each kind.
    expected, offsets = _compute_log_mean_probabilities(expected_logits), np.zeros(kind_logits.shape[1])
    for _ in range(_SCALING_ITERATION_COUNT):
        offsets += expected - _compute_log_mean_probabilities(kind_logits + offsets)
    weights[POSITION_KIND_COMPONENTS] += offsets[1:] - offsets[0]
    return tuple(weights.tolist())


def _compute_kind_logits(
    component_scores: np.ndarray, is_padding: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return [query_count, 3]: the log-sum-exp of the positions with no indicator, and of those with each one."""
    scores = component_scores @ weights.astype(np.float32)
    masks = [component_scores[:, :, component] > 0 for component in POSITION_KIND_COMPONENTS]
    masks.insert(0, ~np.any(masks, 0))
    return np.stack([logsumexp(np.where(mask & ~is_padding, scores, MASKED_SCORE), 1) for mask in masks], 1)


def _compute_log_mean_probabilities(kind_logits: np.ndarray) -> np.ndarray:
    return np.log(softmax(kind_logits, 1).mean(0).clip(_MIN_KIND_PROBABILITY))


def apply_ensemble_weights(
    keys: np.ndarray, component_scores: np.ndarray, weights: tuple[float, ...]
) -> np.ndarray:
    """Return `keys`, [query_count, top_k], with the ensemble's scores and in its order.

    `component_scores` covers the leading positions. The others stay behind them, in their previous order.
    """
    (scores, position_ids), reranked_count = unpack_keys(keys), component_scores.shape[1]
    is_present = position_ids[:, :reranked_count] >= 0
    weighted_sums = component_scores[:, :, : len(weights)] @ np.array(weights, np.float32)
    ensemble_scores = np.where(is_present, weighted_sums, -np.inf)
    tail_scores = scores[:, reranked_count:]
    if tail_scores.size:
        min_scores = np.where(is_present, ensemble_scores, np.inf).min(1, keepdims=True)
        tail_scores = tail_scores - tail_scores[:, :1].clip(MASKED_SCORE) + min_scores - _TAIL_SCORE_MARGIN
    new_scores = torch.tensor(np.hstack([ensemble_scores, tail_scores]), dtype=torch.float32)
    return merge_top_k_keys([pack_keys(new_scores, torch.tensor(position_ids)).numpy()], keys.shape[1])


def rerank_result(
    ensemble_weights: tuple[float, ...], result: TopKResult, component_scores: np.ndarray, top_k: int
) -> TopKResult:
    """Return the `top_k` best positions of `result` in the ensemble's order."""
    return replace(
        result, keys=apply_ensemble_weights(result.keys, component_scores, ensemble_weights)[:, :top_k]
    )


def update_true_ranks(true_positions: RaggedArray, ranks: np.ndarray, result: TopKResult) -> np.ndarray:
    """Return `ranks`, [true_position_count], with the new rank of each true position in the reranked `result`.

    The other positions follow the reranked ones, and keep the feature ranker's rank.
    """
    _, position_ids = unpack_keys(result.keys)
    is_match = position_ids[true_positions.row_indices] == true_positions.values[:, None]
    return np.where(is_match.any(1), is_match.argmax(1) + 1, ranks)

"""A listwise loss with any number of positives, and ensemble weights that minimize it."""

import numpy as np
import torch
from torch import Tensor

MASKED_SCORE = -1e4
"""The score of padding."""
_PRIOR_STRENGTH = 10.0


def compute_multi_positive_softmax_loss(scores: Tensor, is_positive: Tensor) -> Tensor:
    """Return each query's cross-entropy of a positive against all negatives, averaged over its positives.

    Args:
        scores: [query_count, candidate_count], padded with `MASKED_SCORE`.
        is_positive: Boolean mask of the same shape.

    Returns:
        [query_count]. The loss is 0 for a query with no positive.
    """
    negative_logsumexp = scores.masked_fill(is_positive, MASKED_SCORE).logsumexp(1)
    rows, columns = is_positive.nonzero(as_tuple=True)
    positive_losses = torch.nn.functional.softplus(negative_logsumexp[rows] - scores[rows, columns])
    return scores.new_zeros(len(scores)).index_add(0, rows, positive_losses) / is_positive.sum(1).clamp(min=1)


def optimize_ensemble_weights(
    component_scores: np.ndarray,
    is_positive: np.ndarray,
    is_padding: np.ndarray,
    prior_weights: tuple[float, ...],
) -> tuple[float, ...]:
    """Return the weight of each component that minimizes the loss of the weighted sum of scores.

    Args:
        component_scores: [query_count, candidate_count, component_count].
        is_positive: [query_count, candidate_count].
        is_padding: [query_count, candidate_count].
        prior_weights: The mean of a Gaussian prior. With few queries, the result stays near it.
    """
    prior = torch.tensor(prior_weights)
    weights = prior.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([weights], max_iter=50, line_search_fn="strong_wolfe")

    def evaluate_objective() -> Tensor:
        optimizer.zero_grad()
        scores = (torch.tensor(component_scores) @ weights).masked_fill(
            torch.tensor(is_padding), MASKED_SCORE
        )
        loss = compute_multi_positive_softmax_loss(scores, torch.tensor(is_positive)).sum()
        penalty = _PRIOR_STRENGTH * (weights - prior).square().sum() / 2
        objective = (loss + penalty) / len(component_scores)
        objective.backward()
        return objective

    optimizer.step(evaluate_objective)
    return tuple(weights.tolist())

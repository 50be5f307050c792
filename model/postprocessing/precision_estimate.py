"""Estimates the precision of confident suggestions from the user's own decisions."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from ...core.ragged import RaggedArray

MIN_DECISION_COUNT = 10
"""A threshold that fewer decided suggestions reach gets no estimate."""
_TAIL_PROBABILITY = 0.025


class PrecisionEstimate(NamedTuple):
    """The precision of the top suggestions whose confidence is at least `threshold`."""

    threshold: float
    decision_count: int
    """The number of decided queries whose top suggestion reaches `threshold`."""
    precision: float
    lower_bound: float
    """Of the 95% Clopper-Pearson interval, as is `upper_bound`."""
    upper_bound: float


def check_top_parents(
    top_parents: np.ndarray, accepted_parents: RaggedArray, rejected_parents: RaggedArray
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether the decisions settle each of `top_parents`, and whether they accept it. All are [query_count].

    A rejection of another parent leaves it open whether the top parent is correct.
    """
    is_accepted, is_rejected = (
        parents.contains_values(top_parents[:, None])[:, 0]
        for parents in (accepted_parents, rejected_parents)
    )
    return (accepted_parents.lengths > 0) | is_rejected, is_accepted


def estimate_precisions(confidence: np.ndarray, is_correct: np.ndarray) -> list[PrecisionEstimate]:
    """Return an estimate for each whole percent, by descending threshold. Both arrays are [decision_count]."""
    estimates = []
    for percent in range(100, -1, -1):
        outcomes = is_correct[confidence >= percent / 100]
        count, hit_count = len(outcomes), int(outcomes.sum())
        if count < MIN_DECISION_COUNT:
            continue
        miss_count = count - hit_count
        lower_bound = betaincinv(hit_count, miss_count + 1, _TAIL_PROBABILITY) if hit_count else 0
        upper_bound = betaincinv(hit_count + 1, miss_count, 1 - _TAIL_PROBABILITY) if miss_count else 1
        estimates.append(
            PrecisionEstimate(percent / 100, count, hit_count / count, float(lower_bound), float(upper_bound))
        )
    return estimates

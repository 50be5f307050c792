"""Metrics of suggestions for real additions, for which any one of several positions is a correct answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from .graph import LEAF
from .metrics import CUTOFFS
from .releases import Position

HIGH_CONFIDENCE = 0.8
_BIN_COUNT = 10


class ReliabilityBin(TypedDict):
    """The top suggestions in one tenth of the range of confidence, as in `metrics.json`."""

    queries: int
    confidence: float
    """Their mean confidence."""
    precision: float


@dataclass(frozen=True)
class ScoredRanking:
    """How one method ranked the true positions of each query."""

    best_ranks: np.ndarray
    """[query_count]: the best 1-based rank of a true position, or infinity if none was suggested."""
    is_parent_correct: np.ndarray
    """[query_count]: whether the top suggestion has a true parent, with any child."""

    @classmethod
    def from_rankings(
        cls, rankings: Sequence[Sequence[Position]], true_positions: Sequence[set[Position]]
    ) -> ScoredRanking:
        """Score each query's positions, in rank order. The leaf position of each true parent must be an answer."""
        best_ranks, is_parent_correct = [], []
        for ranking, answers in zip(rankings, true_positions, strict=True):
            true_ranks = (rank for rank, position in enumerate(ranking, 1) if position in answers)
            best_ranks.append(next(true_ranks, math.inf))
            top_parent, _ = ranking[0]
            is_parent_correct.append((top_parent, LEAF) in answers)
        return cls(np.array(best_ranks, float), np.array(is_parent_correct))

    def compute_metrics(self) -> dict[str, float]:
        """Return the query count, `query_mrr`, the hit rate at each of `CUTOFFS`, and `parent_hit@1`."""
        return {
            "queries": len(self.best_ranks),
            "query_mrr": float((1 / self.best_ranks).mean()),
            **{f"hit@{cutoff}": float((self.best_ranks <= cutoff).mean()) for cutoff in CUTOFFS},
            "parent_hit@1": float(self.is_parent_correct.mean()),
        }

    def compute_confidence_metrics(self, confidences: np.ndarray) -> dict[str, float]:
        """Return the expected calibration error, and the coverage and the precision at `HIGH_CONFIDENCE`.

        `confidences` is [query_count]. The precision is omitted if no top suggestion has that confidence.
        """
        error_sum = sum(
            entry["queries"] * abs(entry["confidence"] - entry["precision"])
            for entry in self.compute_reliability_bins(confidences)
        )
        is_confident = confidences >= HIGH_CONFIDENCE
        metrics = {
            "calibration_error": error_sum / len(confidences),
            f"coverage_at_{HIGH_CONFIDENCE}": float(is_confident.mean()),
        }
        if is_confident.any():
            metrics[f"precision_at_{HIGH_CONFIDENCE}"] = float((self.best_ranks[is_confident] == 1).mean())
        return metrics

    def compute_reliability_bins(self, confidences: np.ndarray) -> list[ReliabilityBin]:
        """Return the non-empty bins, by ascending confidence. `confidences` is [query_count]."""
        bin_indices = np.minimum((confidences * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
        return [
            ReliabilityBin(
                queries=int(mask.sum()),
                confidence=float(confidences[mask].mean()),
                precision=float((self.best_ranks[mask] == 1).mean()),
            )
            for mask in bin_indices == np.unique(bin_indices)[:, None]
        ]

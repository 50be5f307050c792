"""Scores the candidate parents of a block of queries, and estimates the probability that each is correct."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_softmax, logit

from ..feature_ranker.concept_index import DESCRIPTION_LENGTH_COLUMN
from ..feature_ranker.index import FeatureRankerIndex
from .batch_context import BatchContext
from .decided_queries import DecidedQueries
from .parent_features import ParentCandidates, build_parent_candidates
from .regression import Features, Weights, compute_logits
from .summaries import QuerySummaries
from .weights import BatchRankerWeights

_HALF_STRENGTH_QUERY_COUNT = 3
_HALF_STRENGTH_REPARENTING_RATE = 0.035
"""Releases have rates of up to 0.015, and random hold-outs from 0.04, so the transition between them is steep."""
_MAX_PROBABILITY = 0.999


@dataclass(frozen=True)
class Adaptation:
    """What the user's decisions add to the pretrained weights."""

    decided: DecidedQueries | None = None
    parent_weights: Weights = field(default_factory=dict)
    confidence_weights: Weights = field(default_factory=dict)
    leaf_logit_shift: float = 0.0
    """By how much the decided queries, as a batch, raise the log-odds of belonging under an existing leaf."""


@dataclass(frozen=True)
class BatchRanker:
    """The second stage for one batch."""

    index: FeatureRankerIndex
    weights: BatchRankerWeights
    context: BatchContext
    adaptation: Adaptation = field(default_factory=Adaptation)

    @property
    def leaf_logit(self) -> float:
        """The log-odds that a query of this batch belongs under an existing leaf.

        The smaller the batch, the more it is assumed to resemble the decided queries.
        """
        statistics = self.context.statistics
        shift = (1 - statistics["batch_size"]) * self.adaptation.leaf_logit_shift
        return float(compute_logits(statistics, self.weights.leaf_rate) + shift)

    @property
    def strength(self) -> float:
        """The factor, from 0 to 1, on the pretrained correction of the first stage.

        It is 0 for a single query. It is also near 0 where many queries fill gaps above existing concepts: such
        a batch resembles the held-out concepts that the first stage is trained on, and needs no correction.
        """
        decided = self.adaptation.decided
        other_count = len(self.context.queries) - 1 + (len(decided.queries) if decided else 0)
        size_factor = other_count / (other_count + _HALF_STRENGTH_QUERY_COUNT)
        return size_factor * self._release_likeness

    @property
    def holdout_likeness(self) -> float:
        """The evidence, from 0 to 1, that the batch resembles held-out concepts rather than a release.

        A small batch gives little evidence. With feedback it is 0, because the decisions then set the confidence.
        """
        if self.adaptation.confidence_weights:
            return 0.0
        return float(self.context.statistics["batch_size"]) * (1 - self._release_likeness)

    @property
    def _release_likeness(self) -> float:
        return 1 / (1 + (self.context.reparenting_rate / _HALF_STRENGTH_REPARENTING_RATE) ** 8)

    def build_candidates(
        self, queries: QuerySummaries, required_parents: np.ndarray | None = None
    ) -> ParentCandidates:
        """Return the candidates of `queries`, which include `required_parents`, [query_count, any]."""
        if required_parents is None:
            required_parents = np.empty((len(queries), 0), np.int64)
        return build_parent_candidates(
            self.index, queries, self.context, self.leaf_logit, self.adaptation.decided, required_parents
        )

    def get_pretrained_features(self, candidates: ParentCandidates) -> Features:
        """Return the inputs of `weights.parent`, each [query_count, candidate_count]."""
        scaled_features = {name: self.strength * values for name, values in candidates.batch_features.items()}
        return scaled_features | candidates.decision_features

    def compute_parent_logits(self, candidates: ParentCandidates) -> np.ndarray:
        """Return the log-probability of each candidate, [query_count, candidate_count]."""
        logits = (
            candidates.first_stage_logits
            + compute_logits(self.get_pretrained_features(candidates), self.weights.parent)
            + compute_logits(
                candidates.batch_features | candidates.local_features, self.adaptation.parent_weights
            )
        )
        return log_softmax(logits, axis=1)

    def compute_confidence_features(
        self, queries: QuerySummaries, candidates: ParentCandidates, parent_logits: np.ndarray
    ) -> Features:
        """Return the inputs of `weights.confidence`, each [query_count, candidate_count]."""
        log_odds = logit(np.exp(parent_logits).clip(1e-9, _MAX_PROBABILITY))
        features = {
            "bias": 1.0,
            "log_odds": log_odds,
            "positive_log_odds": log_odds.clip(0),
            "strength": self.strength,
            "nearest_cosine": queries.cosines[:, :1] - 0.6,
            "has_description": queries.text_features[:, [DESCRIPTION_LENGTH_COLUMN]] > 0,
            "first_stage_probability": np.sqrt(candidates.probabilities),
            "batch_certainty": 3 * self.context.certainty,
        }
        return {name: np.broadcast_to(values, log_odds.shape) for name, values in features.items()}

    def compute_confidence_logits(self, features: Features) -> np.ndarray:
        """Return the log-odds that each candidate is correct, from the result of `compute_confidence_features`."""
        return compute_logits(features, self.weights.confidence) + compute_logits(
            features, self.adaptation.confidence_weights
        )

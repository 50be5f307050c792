"""From the probabilities of parents to a ranking of positions, with confidences."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.special import expit, log_softmax, logsumexp

from ...core.ragged import find_sorted_indices, get_group_offsets
from ...taxonomy.graph import LEAF
from ..feature_ranker.index import FeatureRankerIndex
from ..postprocessing.calibration import Calibration, Confidences, TopPositions
from ..postprocessing.decision_lookup import BlockDecisions
from ..ranking.score_keys import pack_keys, unpack_keys
from ..ranking.top_k import TopKResult
from .batch_context import BatchContext
from .parent_features import MIN_PROBABILITY
from .ranker import Adaptation, BatchRanker
from .regression import MASKED_LOGIT
from .summaries import POSITION_COUNT, QuerySummaries
from .weights import BatchRankerWeights

MIN_REPARENTING_CONFIDENCE = 0.5
"""A position above an existing concept is ranked first only if such a move under its parent is this probable.
The threshold falls to half of this in a batch that resembles held-out concepts, many of which are moves."""
_MIN_HOLDOUT_LIKENESS = 0.05
_REPARENTING_PENALTY = 1.5
"""Real additions go above existing concepts less often than held-out concepts do. This is the log of the ratio."""
_ACCEPTED_LOGIT = 30.0
_PROMOTION_MARGIN = 1e-3
_MIN_NON_CANDIDATE_RANK = 10


@dataclass(frozen=True)
class _ScoredParents:
    """Every array is [query_count, candidate_count]."""

    nodes: np.ndarray
    """Padded with -1."""
    log_probabilities: np.ndarray
    confidence: np.ndarray
    leaf_fractions: np.ndarray
    """The part of each parent's probability that its leaf position gets."""
    move_offsets: np.ndarray
    """Added to the first stage's log-probability of a position above an existing concept, it gives the score."""

    @property
    def move_confidence(self) -> np.ndarray:
        """The probability that the query belongs under each parent, and above an existing concept."""
        return self.confidence * (1 - self.leaf_fractions)


def rank_positions(
    index: FeatureRankerIndex,
    weights: BatchRankerWeights,
    context: BatchContext,
    adaptation: Adaptation,
    calibration: Calibration,
    queries: QuerySummaries,
    result: TopKResult,
    decisions: BlockDecisions,
) -> tuple[TopKResult, Confidences]:
    """Return as many positions as the first stage's `result` has, in their final order, and their confidences.

    A score is the log of the position's probability.
    """
    ranker = BatchRanker(index, weights, context, adaptation)
    parents = _score_parents(ranker, calibration, queries, decisions)
    scores, position_ids, columns = _score_first_stage_positions(ranker, parents, result)
    rows, is_candidate = np.arange(len(scores))[:, None], columns >= 0

    # A query can go above several children at once, so they do not divide the confidence of a move between them.
    best_move_scores = np.full(parents.nodes.shape, MASKED_LOGIT)
    candidate_indices = np.nonzero(is_candidate)[0], columns[is_candidate]
    np.maximum.at(best_move_scores, candidate_indices, scores[is_candidate])
    relative_probabilities = np.exp((scores - best_move_scores[rows, columns]).clip(max=0))
    move_confidence = parents.move_confidence[rows, columns] * relative_probabilities
    # A parent that is no candidate gets the confidence of the least likely candidate.
    min_confidence = parents.confidence.min(1, keepdims=True, where=parents.nodes >= 0, initial=1)
    min_confidence *= (parents.nodes >= 0).any(1, keepdims=True)
    leaf_scores, leaf_confidence = _score_leaf_positions(
        parents, best_move_scores, MIN_REPARENTING_CONFIDENCE * (1 - ranker.holdout_likeness / 2)
    )

    scores = np.hstack([scores, leaf_scores], dtype=np.float32)
    position_ids = np.hstack([position_ids, index.positions.first_position_ids[parents.nodes]])
    confidence = np.hstack([np.where(is_candidate, move_confidence, min_confidence), leaf_confidence])
    parent_confidence = np.where(is_candidate, parents.confidence[rows, columns], min_confidence)
    parent_confidence = np.hstack([parent_confidence, parents.confidence])
    keys = pack_keys(torch.from_numpy(scores), torch.from_numpy(position_ids)).numpy()
    order = np.argsort(keys, axis=1)[:, ::-1][:, : result.keys.shape[1]]
    confidences = Confidences(
        np.minimum.accumulate(confidence[rows, order], axis=1).astype(np.float32),
        parent_confidence[rows, order].astype(np.float32),
    )
    result = replace(result, keys=keys[rows, order])
    if (likeness := ranker.holdout_likeness) < _MIN_HOLDOUT_LIKENESS:
        return result, confidences
    # The model's calibration is fitted on concepts that were held out of this very taxonomy.
    holdout_confidences = calibration.compute_confidences(TopPositions.from_top_k(result, index.positions))
    return result, Confidences(
        *(likeness * holdout + (1 - likeness) * own for holdout, own in zip(holdout_confidences, confidences))
    )


def _score_leaf_positions(
    parents: _ScoredParents, best_move_scores: np.ndarray, min_move_confidence: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the score and the confidence of each candidate's leaf position: [query_count, candidate_count].

    Without strong evidence for a move that would be first, the same parent's leaf position precedes it.
    """
    is_valid = parents.nodes >= 0
    scores = np.where(is_valid, parents.log_probabilities + np.log(parents.leaf_fractions), -np.inf)
    confidence = parents.confidence * parents.leaf_fractions
    is_move_first = best_move_scores >= np.maximum(scores, best_move_scores).max(1, keepdims=True)
    is_promoted = is_valid & is_move_first & (parents.move_confidence < min_move_confidence)
    return (
        np.where(is_promoted, best_move_scores + _PROMOTION_MARGIN, scores),
        np.where(is_promoted, np.maximum(confidence, parents.move_confidence), confidence),
    )


def _score_parents(
    ranker: BatchRanker, calibration: Calibration, queries: QuerySummaries, decisions: BlockDecisions
) -> _ScoredParents:
    positions, accepted = ranker.index.positions, decisions.accepted
    accepted_parents = np.full((len(queries), accepted.lengths.max()), -1)
    accepted_indices = accepted.row_indices, get_group_offsets(accepted.row_indices)
    accepted_parents[accepted_indices], _ = positions.get_node_pairs(accepted.values)
    candidates = ranker.build_candidates(queries, accepted_parents)
    is_rejected = decisions.rejected.contains_values(positions.first_position_ids[candidates.nodes])
    nodes = np.where(is_rejected, -1, candidates.nodes)
    is_accepted = (nodes >= 0) & (nodes[:, :, None] == accepted_parents[:, None]).any(2)
    logits = np.where(nodes >= 0, ranker.compute_parent_logits(candidates), MASKED_LOGIT)
    log_probabilities = log_softmax(logits + _ACCEPTED_LOGIT * is_accepted, axis=1)
    confidence_logits = ranker.compute_confidence_logits(
        ranker.compute_confidence_features(queries, candidates, log_probabilities)
    )
    confidence = expit(confidence_logits) * calibration.compute_decay(queries.cosines[:, 0])

    log_penalty = -_REPARENTING_PENALTY * ranker.strength
    leaf_totals = candidates.leaf_probabilities + MIN_PROBABILITY
    totals = leaf_totals + np.exp(log_penalty) * (
        candidates.probabilities - candidates.leaf_probabilities
    ).clip(0)
    return _ScoredParents(
        nodes,
        log_probabilities,
        np.where(is_accepted, 1, confidence),
        leaf_totals / totals,
        log_probabilities + log_penalty - np.log(totals),
    )


def _score_first_stage_positions(
    ranker: BatchRanker, parents: _ScoredParents, result: TopKResult
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the new scores, the position ids, and each parent's column in `parents` or -1: [query_count, top_k].

    The leaf position of a candidate gets minus infinity, because it is scored whether or not `result` has it.
    """
    scores, position_ids = unpack_keys(result.keys)
    position_parents, children = ranker.index.positions.get_node_pairs(position_ids.clip(0))
    rows = np.arange(len(scores))[:, None]
    candidate_keys = ((rows << 32) + parents.nodes).ravel()
    order = np.argsort(candidate_keys)
    matches = find_sorted_indices(candidate_keys[order], (rows << 32) + position_parents)
    columns = np.where(matches >= 0, order[matches] % parents.nodes.shape[1], -1)

    scores = scores - logsumexp(scores[:, :POSITION_COUNT], axis=1, keepdims=True).clip(MASKED_LOGIT)
    move_scores = np.minimum(
        scores + parents.move_offsets[rows, columns], parents.log_probabilities[rows, columns]
    )
    # Other parents keep the first stage's order, behind the best candidates.
    candidate_counts = (parents.nodes >= 0).sum(1, keepdims=True)
    max_scores = np.sort(parents.log_probabilities)[rows, -candidate_counts.clip(1, _MIN_NON_CANDIDATE_RANK)]
    other_scores = scores - (np.where(columns < 0, scores, -np.inf).max(1, keepdims=True) - max_scores).clip(
        0
    )
    scores = np.where(columns < 0, other_scores, np.where(children == LEAF, -np.inf, move_scores))
    return scores, position_ids, columns

"""Learns from the user's decisions, in milliseconds and without retraining the first stage."""

import numpy as np
from scipy.special import expit

from ...core.ragged import RaggedArray
from ..feature_ranker.index import FeatureRankerIndex
from ..postprocessing.precision_estimate import PrecisionEstimate, check_top_parents, estimate_precisions
from .batch_context import BatchContext
from .decided_queries import DecidedQueries
from .edge_model import EdgeModel
from .ranker import Adaptation, BatchRanker
from .regression import compute_logits, fit_logistic_regression, fit_softmax_regression
from .summaries import QuerySummaries
from .weights import BatchRankerWeights

_PARENT_PENALTY = 15.0
_CONFIDENCE_PENALTY = 5.0
_RECALIBRATED_FEATURES = ("bias", "log_odds")
_MAX_FITTED_QUERY_COUNT = 4096
"""More decisions would not change a few dozen weights. All decisions still vote."""


def fit_adaptation(
    index: FeatureRankerIndex,
    weights: BatchRankerWeights,
    summaries: QuerySummaries,
    accepted_parents: RaggedArray,
    rejected_parents: RaggedArray,
    node_map: np.ndarray,
) -> tuple[Adaptation, list[PrecisionEstimate]]:
    """Rank the decided queries as a batch without their decisions, and fit corrections to the errors.

    The confidences are thus compared with decisions that had no influence on the ranking.

    Args:
        index: The index of the taxonomy without the decided queries, which the other arguments' nodes refer to.
        summaries: The decided queries.
        accepted_parents: One row for each query, as has `rejected_parents`. Either may be empty.
        node_map: [node_count], each node's index in the taxonomy for which the adaptation is used.
    """
    ranker = BatchRanker(
        index, weights, BatchContext.from_summaries(index, EdgeModel.from_index(index), summaries)
    )
    rows = ranker.context.queries.source_rows[:_MAX_FITTED_QUERY_COUNT]
    queries = summaries.take_rows(rows)
    candidates = ranker.build_candidates(queries)
    logits = ranker.compute_parent_logits(candidates)
    is_accepted = accepted_parents.take_rows(rows).contains_values(candidates.nodes) & (candidates.nodes >= 0)
    # A stored model is adapted on the features that it has weights for, so that later ones do not change it.
    batch_features = {
        name: values for name, values in candidates.batch_features.items() if name in weights.parent
    }
    parent_weights = fit_softmax_regression(
        batch_features | candidates.local_features, logits, is_accepted, _PARENT_PENALTY
    )

    top_columns = logits.argmax(1)
    is_known, _ = check_top_parents(
        candidates.nodes[np.arange(len(rows)), top_columns],
        accepted_parents.take_rows(rows),
        rejected_parents.take_rows(rows),
    )
    selection = np.flatnonzero(is_known), top_columns[is_known]
    features = {
        name: values[selection]
        for name, values in ranker.compute_confidence_features(queries, candidates, logits).items()
    }
    offsets, is_correct = ranker.compute_confidence_logits(features), is_accepted[selection]
    confidence_weights = fit_logistic_regression(
        {name: features[name] for name in _RECALIBRATED_FEATURES}, offsets, is_correct, _CONFIDENCE_PENALTY
    )
    estimates = estimate_precisions(expit(offsets + compute_logits(features, confidence_weights)), is_correct)

    decided = None
    if len(example_rows := np.flatnonzero(accepted_parents.lengths)):
        examples = accepted_parents.take_rows(example_rows)
        decided = DecidedQueries(
            summaries.take_rows(example_rows).map_nodes(node_map),
            RaggedArray(examples.starts, node_map[examples.values]),
            node_count=int(node_map[-1]) + 1,
        )
    leaf_logit_shift = ranker.leaf_logit - weights.leaf_rate["bias"]
    return Adaptation(decided, parent_weights, confidence_weights, leaf_logit_shift), estimates

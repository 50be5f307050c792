"""Ranks the queries that the user has decided, to adapt the batch ranker and to measure the precision."""

from dataclasses import replace

import numpy as np

from ..core.executor import Executor
from ..core.ragged import RaggedArray
from ..model.batch_ranker.adaptation import fit_adaptation
from ..model.batch_ranker.query_set import select_sample
from ..model.batch_ranker.ranker import Adaptation
from ..model.batch_ranker.summaries import POSITION_COUNT, compute_query_keys, summarize_queries
from ..model.completion_model import CompletionModel
from ..model.config import FeatureRankerSettings
from ..model.feedback import Feedback
from ..model.postprocessing.calibration import TopPositions
from ..model.postprocessing.decision_lookup import resolve_positions
from ..model.postprocessing.precision_estimate import (
    PrecisionEstimate,
    check_top_parents,
    estimate_precisions,
)
from ..model.ranking.partitioning import PositionFilter
from ..model.ranking.query_block import QueryBlock
from ..taxonomy.holdout import build_holdout_split
from ..taxonomy.taxonomy import Taxonomy
from .ranking import RankingJob


def learn_from_feedback(
    executor: Executor, model: CompletionModel, feedback: Feedback
) -> tuple[Adaptation, list[PrecisionEstimate]]:
    """Rank the decided queries on the taxonomy as it was before they were applied, and compare with the decisions.

    A model without a batch ranker gets the precision estimates, and an adaptation that has no effect.
    """
    full_taxonomy = model.taxonomy
    applied_nodes = np.array(
        [full_taxonomy.node_by_id.get(decision.applied_id or "", -1) for decision in feedback.decisions]
    )
    # The pseudo-sentences of TaxoEnrich name descendants, and are not embedded for a taxonomy without them.
    can_remove = isinstance(model.config.network, FeatureRankerSettings)
    is_removed = _select_removable_nodes(full_taxonomy, applied_nodes[(applied_nodes >= 0) & can_remove])
    rows = np.flatnonzero((applied_nodes < 0) | is_removed[applied_nodes])
    if not len(rows) or is_removed[:-1].all():
        return Adaptation(), []
    rows = rows[select_sample(compute_query_keys(feedback.concepts.take_rows(rows)), len(rows))]

    is_applied = applied_nodes[rows] >= 0
    taxonomy, applied_parents = full_taxonomy, None
    if is_removed.any():
        split = build_holdout_split(
            full_taxonomy, np.flatnonzero(is_removed), applied_nodes[rows][is_applied]
        )
        taxonomy, applied_parents = split.taxonomy, split.parents
    job = RankingJob(executor, replace(model, taxonomy=taxonomy), PositionFilter())
    decisions = [feedback.decisions[row] for row in rows]
    accepted = resolve_positions(
        [() if applied else decision.accepted for decision, applied in zip(decisions, is_applied)],
        taxonomy,
        job.positions,
    )
    row_indices, parents = accepted.row_indices, job.positions.get_node_pairs(accepted.values)[0]
    if applied_parents:
        row_indices = np.append(row_indices, np.flatnonzero(is_applied)[applied_parents.row_indices])
        parents = np.append(parents, applied_parents.values)
    rejected = resolve_positions(
        [[position for position in decision.rejected if not position.child_id] for decision in decisions],
        taxonomy,
        job.positions,
    )

    accepted_parents = RaggedArray.from_row_indices(row_indices, parents, len(rows))
    rejected_parents = RaggedArray(rejected.starts, job.positions.get_node_pairs(rejected.values)[0])
    block = QueryBlock(feedback.concepts.take_rows(rows), feedback.embeddings)
    result = job.rank_block(block, POSITION_COUNT)
    if not model.has_batch_ranker:
        top_positions = TopPositions.from_top_k(result, job.positions)
        confidence = model.calibration.compute_confidences(top_positions).parent[:, 0]
        is_known, is_correct = check_top_parents(
            top_positions.parents[:, 0], accepted_parents, rejected_parents
        )
        return Adaptation(), estimate_precisions(confidence[is_known], is_correct[is_known])
    index = job.indexed_model.unpartitioned_index
    return executor.run_task(
        fit_adaptation,
        index,
        model.batch_weights,
        executor.submit_task(summarize_queries, index, block, result),
        accepted_parents,
        rejected_parents,
        np.flatnonzero(~is_removed),
    )


def _select_removable_nodes(taxonomy: Taxonomy, nodes: np.ndarray) -> np.ndarray:
    """Return a mask, [node_count], of those `nodes` whose descendants are all among `nodes`.

    Removing any other node would change the context sentences of its descendants, which are not embedded.
    """
    is_removable = np.zeros(taxonomy.graph.node_count, bool)
    is_removable[nodes] = True
    is_removable[taxonomy.graph.ancestors.expand_rows(np.flatnonzero(~is_removable))[1]] = False
    return is_removable

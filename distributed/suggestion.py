"""Ranks blocks of new concepts with a trained model, and turns each block into a table of suggestions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat, tee

import pyarrow as pa

from ..core.artifact_store import ArtifactStore
from ..core.executor import Executor
from ..model.batch_ranker.query_set import MAX_QUERY_SET_SIZE
from ..model.batch_ranker.ranker import Adaptation
from ..model.batch_ranker.summaries import POSITION_COUNT
from ..model.completion_model import CompletionModel
from ..model.placement import Placement
from ..model.postprocessing.calibration import CALIBRATION_TOP_K, Confidences, TopPositions
from ..model.postprocessing.decision_lookup import DecisionLookup, remove_positions
from ..model.postprocessing.intra_batch import IntraBatchLinks
from ..model.postprocessing.precision_estimate import PrecisionEstimate
from ..model.postprocessing.source_context import SourceContext
from ..model.postprocessing.suggestion_table import SuggestionTableBuilder
from ..model.ranking.partitioning import PositionFilter
from ..model.ranking.query_block import QueryBlock
from ..model.ranking.top_k import TopKResult
from ..taxonomy.source_paths import SOURCE_PATH_COLUMN, SuppliedParents, list_source_ancestors
from .batch_ranking import BatchRankingJob
from .feedback_fitting import learn_from_feedback
from .ranking import QueryBlockRef, RankingJob


class SuggestionPipeline:
    """Ranking, batch ranking, intra-batch search and postprocessing for one model and one placement.

    Attributes:
        precision_estimates: The precision of confident suggestions, as far as the model's feedback shows it.
    """

    def __init__(
        self,
        executor: Executor,
        model: CompletionModel,
        placement: Placement,
        artifact_store: ArtifactStore | None = None,
        query_count: int | None = None,
    ) -> None:
        """Index `model` on `executor`. With `artifact_store`, an interrupted run resumes from its ranked blocks.

        `query_count`, if it is known, selects the partition count.
        """
        self.executor = executor
        self.model = model
        self.placement = placement
        self.artifact_store = artifact_store
        self.position_filter = PositionFilter.from_placement(model.taxonomy, placement)
        self.job = RankingJob(executor, model, self.position_filter, artifact_store, query_count=query_count)
        self.table_builder = SuggestionTableBuilder(
            model.taxonomy,
            self.job.positions,
            model.calibration,
            self.job.indexed_model.find_supporting_paths if model.corpus else None,
        )
        self._decisions = DecisionLookup(model.feedback, model.taxonomy, self.job.positions)
        adaptation = Adaptation()
        self.precision_estimates: list[PrecisionEstimate] = []
        if model.feedback:
            adaptation, self.precision_estimates = learn_from_feedback(executor, model, model.feedback)
        self._batch_job = BatchRankingJob(self.job, adaptation)

    def iter_suggestions(
        self, blocks: Iterable[QueryBlockRef], query_count: int, top_k: int, find_new_parents: bool = True
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield the concepts and the suggestions of each block. `query_count` is the total over all blocks.

        About `MAX_QUERY_SET_SIZE` queries are held at a time. A larger batch is read twice, first for a sample that
        stands for it, so `blocks` should then not be an iterator, which would have to be stored. With
        `find_new_parents`, each query's parent is also searched in the batch or in that sample. A batch with source
        paths is read twice too, and its parents are read and not searched. Its blocks need the embeddings of
        `list_concepts_to_embed`.
        """
        blocks, supplied_parents = _read_supplied_parents(blocks)
        batch_job, has_batch_ranker = self._batch_job, self.model.has_batch_ranker
        find_new_parents &= (
            query_count > 1 and not supplied_parents and self.model.supports_intra_batch_search
        )
        needs_context = has_batch_ranker or find_new_parents
        sample = sample_links = None
        if needs_context and query_count > MAX_QUERY_SET_SIZE:
            blocks = list(blocks) if isinstance(blocks, Iterator) else blocks
            sample = batch_job.summarize_sample(blocks, query_count)
            if find_new_parents:
                sample_links = IntraBatchLinks(sample.tables, batch_job.propose_links(sample))

        ranked_count = max(top_k, POSITION_COUNT if has_batch_ranker else CALIBRATION_TOP_K)
        ranked_count += self._decisions.max_rejected_count
        blocks, blocks_to_rank = tee(blocks)
        ranked_blocks = zip(blocks, self.job.iter_top_k(blocks_to_rank, query_count, ranked_count))
        for window, results in _iter_windows(ranked_blocks, MAX_QUERY_SET_SIZE if needs_context else 1):
            decisions = [self._decisions.find_decisions(block_ref.table) for block_ref in window]
            results = [
                remove_positions(result, rejected) for result, (_, rejected) in zip(results, decisions)
            ]
            rankings: Sequence[tuple[TopKResult, Confidences | None]] = [(result, None) for result in results]
            parent_tables: Iterable[pa.Table | None] = repeat(None)
            if supplied_parents:
                parent_tables = (supplied_parents.find_parents(block_ref.table) for block_ref in window)
            if needs_context:
                summarized_blocks = batch_job.summarize_blocks(window, results, sample)
            if has_batch_ranker:
                rankings = batch_job.rank_blocks(summarized_blocks, results, decisions)
            if find_new_parents:
                proposals = batch_job.propose_links(summarized_blocks)
                links = sample_links or IntraBatchLinks(summarized_blocks.tables, proposals)
                parent_tables = map(links.find_parents, proposals)
            for block_ref, (result, confidences), parent_table in zip(window, rankings, parent_tables):
                yield block_ref.table, self._build_table(block_ref, result, top_k, parent_table, confidences)

    def _build_table(
        self,
        block_ref: QueryBlockRef,
        result: TopKResult,
        top_k: int,
        parent_table: pa.Table | None,
        confidences: Confidences | None,
    ) -> pa.Table:
        """Return the suggestions of a block, after ranking them again with its source paths if it has any."""
        query_table, positions, source_context = block_ref.table, self.job.positions, None
        if ancestors := list_source_ancestors(query_table):
            ancestor_block = QueryBlock(ancestors, block_ref.block.get_result().embeddings)
            neighbors = self.job.rank_block(ancestor_block, 1).neighbors
            source_context = SourceContext(self.model.taxonomy, query_table, neighbors)
            result, confidences = source_context.rerank_positions(
                result,
                confidences
                or self.model.calibration.compute_confidences(TopPositions.from_top_k(result, positions)),
                positions,
                self.position_filter.allowed_nodes,
                self._decisions.find_decisions(query_table).rejected,
            )
        return self.table_builder.build_table(
            query_table, result, top_k, parent_table, confidences, source_context
        )


def _read_supplied_parents(
    blocks: Iterable[QueryBlockRef],
) -> tuple[Iterable[QueryBlockRef], SuppliedParents | None]:
    """Return `blocks`, which may have been copied, and their parents if any query has a source path."""
    remaining_blocks = iter(blocks)
    first_blocks = list(islice(remaining_blocks, 1))
    all_blocks = chain(first_blocks, remaining_blocks)
    if not first_blocks or SOURCE_PATH_COLUMN not in first_blocks[0].table.column_names:
        return (all_blocks if isinstance(blocks, Iterator) else blocks), None
    if isinstance(blocks, Iterator):
        blocks = list(all_blocks)
    supplied_parents = SuppliedParents(block_ref.table for block_ref in blocks)
    return blocks, supplied_parents if supplied_parents.has_source_paths else None


def _iter_windows(
    ranked_blocks: Iterable[tuple[QueryBlockRef, TopKResult]], window_size: int
) -> Iterator[tuple[list[QueryBlockRef], list[TopKResult]]]:
    """Yield consecutive blocks and their results, as soon as they hold `window_size` queries or the input ends."""
    blocks, results, query_count = [], [], 0
    for block_ref, result in ranked_blocks:
        blocks.append(block_ref)
        results.append(result)
        query_count += len(block_ref.table)
        if query_count >= window_size:
            yield blocks, results
            blocks, results, query_count = [], [], 0
    if blocks:
        yield blocks, results

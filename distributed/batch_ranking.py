"""Submits the tasks that compare the queries of a batch: one for the whole batch, and several for each block."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..core.executor import Future
from ..model.batch_ranker.batch_context import BatchContext
from ..model.batch_ranker.edge_model import EdgeModel
from ..model.batch_ranker.links import LinkProposals, propose_links
from ..model.batch_ranker.position_ranking import rank_positions
from ..model.batch_ranker.query_set import select_sample
from ..model.batch_ranker.ranker import Adaptation
from ..model.batch_ranker.summaries import (
    POSITION_COUNT,
    QuerySummaries,
    compute_query_keys,
    summarize_queries,
)
from ..model.batch_ranker.weights import BatchRankerWeights, load_pretrained_weights
from ..model.postprocessing.calibration import Confidences
from ..model.postprocessing.decision_lookup import BlockDecisions
from ..model.ranking.query_block import QueryBlock
from ..model.ranking.top_k import TopKResult
from ..model.spec import ModelSpec
from ..taxonomy.concepts import Concepts
from .ranking import QueryBlockRef, RankingJob


@dataclass(frozen=True)
class SummarizedBlocks:
    """Blocks that the first stage has ranked, and the context of the batch that they belong to."""

    tables: list[pa.Table]
    summaries: list[Future[QuerySummaries]]
    context: Future[BatchContext]


class BatchRankingJob:
    """The second stage and the intra-batch links, over the results of one `RankingJob`."""

    def __init__(self, job: RankingJob, adaptation: Adaptation) -> None:
        """The model of `job` must support the intra-batch search."""
        self._job, self._executor = job, job.executor
        self._index = job.indexed_model.unpartitioned_index
        self._adaptation = job.executor.put_object(adaptation)

    def summarize_blocks(
        self,
        blocks: Sequence[QueryBlockRef],
        results: Iterable[TopKResult],
        sample: SummarizedBlocks | None = None,
    ) -> SummarizedBlocks:
        """Summarize `blocks`, whose first-stage rankings are `results`. Without `sample`, they are the whole batch."""
        tables = [block_ref.table for block_ref in blocks]
        is_single_query = sum(map(len, tables)) == 1 and not (sample or self._job.model.feedback)
        summaries = [
            self._executor.submit_task(
                summarize_queries, self._index, block_ref.block, result, not is_single_query
            )
            for block_ref, result in zip(blocks, results)
        ]
        if sample:
            return SummarizedBlocks(tables, summaries, sample.context)
        edge_model = None if is_single_query else self._edge_model
        context = self._executor.submit_task(BatchContext.from_summaries, self._index, edge_model, *summaries)
        return SummarizedBlocks(tables, summaries, context)

    def summarize_sample(self, blocks: Iterable[QueryBlockRef], query_count: int) -> SummarizedBlocks:
        """Rank and summarize a sample of the `query_count` queries of a batch that is too large to hold."""
        sampled_blocks = []
        for block_ref in blocks:
            rows = select_sample(compute_query_keys(Concepts.from_table(block_ref.table)), query_count)
            if len(rows):
                sampled_blocks.append(self._take_rows(block_ref, rows))
        # A batch that repeats a few texts can miss the sample. Two rows keep it from counting as a single query.
        if sum(len(sampled_block.table) for sampled_block in sampled_blocks) < 2:
            sampled_blocks.append(self._take_rows(block_ref, np.zeros(2, np.int64)))
        sample_size = sum(len(sampled_block.table) for sampled_block in sampled_blocks)
        return self.summarize_blocks(
            sampled_blocks, self._job.iter_top_k(sampled_blocks, sample_size, POSITION_COUNT)
        )

    def rank_blocks(
        self, blocks: SummarizedBlocks, results: Iterable[TopKResult], decisions: Iterable[BlockDecisions]
    ) -> list[tuple[TopKResult, Confidences]]:
        """Return the final ranking of each block, given its first-stage result. The model must have batch weights."""
        model = self._job.model
        shared_arguments = (
            self._index,
            model.batch_weights,
            blocks.context,
            self._adaptation,
            model.calibration,
        )
        futures = (
            self._executor.submit_task(rank_positions, *shared_arguments, *block_arguments)
            for block_arguments in zip(blocks.summaries, results, decisions)
        )
        return list(self._executor.iter_results(futures))

    def propose_links(self, blocks: SummarizedBlocks) -> list[LinkProposals]:
        """Return, for each block, each query's most probable parent among the queries of the context."""
        futures = (
            self._executor.submit_task(propose_links, self._link_weights, blocks.context, summaries)
            for summaries in blocks.summaries
        )
        return list(self._executor.iter_results(futures))

    @cached_property
    def _edge_model(self) -> Future[EdgeModel]:
        return self._executor.submit_task(EdgeModel.from_index, self._index)

    @cached_property
    def _link_weights(self) -> BatchRankerWeights:
        """The model's weights, or the package's for a model that stores none for links."""
        weights = self._job.model.batch_weights
        return weights if weights and weights.link else load_pretrained_weights()

    def _take_rows(self, block_ref: QueryBlockRef, rows: np.ndarray) -> QueryBlockRef:
        block = self._executor.run_task(_take_queries, self._job.model.spec, block_ref.block, rows)
        return QueryBlockRef(block.concepts.to_table(), self._executor.put_object(block))


def _take_queries(spec: ModelSpec, block: QueryBlock, rows: np.ndarray) -> QueryBlock:
    concepts = block.concepts.take_rows(rows)
    return QueryBlock(concepts, block.embeddings.select_sentences(spec.build_query_sentences(concepts)))

"""The stage that ranks the embedded queries and writes their suggestions."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from ...core.executor import Executor, Future
from ...distributed.ranking import QueryBlockRef
from ...distributed.suggestion import SuggestionPipeline
from ...model.completion_model import CompletionModel
from ...model.placement import Placement
from ...model.postprocessing.intra_batch import MAX_INTRA_BATCH_TAXONOMY_SIZE
from ...model.spec import ModelSpec
from ...model.text.projection import EmbeddingProjection
from ..context import JobContext
from .query_staging import StagedQueries, load_query_block
from .results import SuggestionSummary, write_result_files


@dataclass(frozen=True)
class _QueryBlockSource:
    """Loads the staged blocks lazily, and again on each iteration."""

    executor: Executor
    queries: StagedQueries
    spec: ModelSpec
    projection: Future[EmbeddingProjection]

    def __iter__(self) -> Iterator[QueryBlockRef]:
        for block in self.queries.blocks:
            future = self.executor.submit_task(load_query_block, block, self.spec, self.projection)
            yield QueryBlockRef(block.read_table(), future)


def run_suggestion_stage(
    context: JobContext,
    model: CompletionModel,
    queries: StagedQueries,
    placement: Placement,
    taxonomy_name: str,
) -> SuggestionSummary:
    """Rank `queries`, and write the result files to the work directory for `publish_result_files`."""
    executor, query_count = context.executor, len(queries)
    if len(model.taxonomy) > MAX_INTRA_BATCH_TAXONOMY_SIZE:
        context.progress.log_info(
            f"The taxonomy has more than {MAX_INTRA_BATCH_TAXONOMY_SIZE:,} concepts, so each new concept is ranked "
            "alone: no parents are searched among them, and accepted decisions have no effect."
        )
    with context.run_stage("Ranking", "concepts") as stage:
        blocks = _QueryBlockSource(executor, queries, model.spec, executor.put_object(model.projection))
        pipeline = SuggestionPipeline(executor, model, placement, context.artifact_store, query_count)
        context.run_metadata["partitions"] = len(pipeline.job.indexed_model.index.scorers)

        def iter_block_results() -> Iterator[tuple[pa.Table, pa.Table]]:
            for query_table, suggestions in pipeline.iter_suggestions(blocks, query_count, placement.top_k):
                stage.item_count += len(query_table)
                stage.report_progress(stage.item_count, query_count, "")
                yield query_table, suggestions

        return write_result_files(
            iter_block_results(),
            queries,
            model,
            placement,
            taxonomy_name,
            context.output_directory,
            pipeline.precision_estimates,
        )

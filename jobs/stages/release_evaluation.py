"""`evaluate --against`: trains on one release, and ranks the additions of a newer one as `complete` would."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ...core.errors import InputError
from ...distributed.suggestion import SuggestionPipeline
from ...model.completion_model import CompletionModel, build_model_spec
from ...model.cosine_baseline import find_nearest_nodes
from ...model.placement import Placement
from ...model.ranking.query_block import QueryBlock
from ...model.text.embedding_cache import EmbeddingCache
from ...model.text.sentences import hash_sentences
from ...taxonomy.concepts import Concepts
from ...taxonomy.formats.csv_export import write_csv
from ...taxonomy.graph import LEAF
from ...taxonomy.holdout import Task
from ...taxonomy.release_metrics import ScoredRanking
from ...taxonomy.releases import Position, compare_releases
from ...taxonomy.taxonomy import Taxonomy
from ..context import JobContext
from ..plots import plot_reliability
from .completion_training import get_model_metadata, train_and_save_model
from .evaluation import (
    ADDITIONS_FILE,
    METRICS_FILE,
    RELIABILITY_PLOT_FILE,
    EvaluationResult,
    remove_evaluation_files,
    write_json,
)
from .training_inputs import TrainingInputs

RANK_LIMIT = 100
"""A true position beyond this rank counts as not found."""
_TOP_SUGGESTION_COLUMNS = ["query_id", "query_name", "parent_path", "child_name", "confidence"]


@dataclass(frozen=True)
class ReleaseAdditions:
    """The concepts that a newer release added to a taxonomy. Create it with `find_release_additions`."""

    taxonomy_name: str
    newer_name: str
    queries: Concepts
    true_positions: list[set[Position]]
    """One set for each of `queries`."""


@dataclass(frozen=True)
class ReleaseEvaluationRun:
    """The validated inputs of one evaluation against a newer release."""

    additions: ReleaseAdditions
    task: Task
    training_inputs: TrainingInputs


def find_release_additions(
    taxonomy: Taxonomy, taxonomy_name: str, newer: Taxonomy, newer_name: str
) -> ReleaseAdditions:
    """Return the additions of `newer`, or raise `InputError` if it has none or is another taxonomy."""
    comparison = compare_releases(taxonomy, newer)
    comparison.raise_if_unrelated(taxonomy_name, newer_name)
    if not len(comparison.added_nodes):
        raise InputError(
            f"{newer_name} adds no concept to {taxonomy_name}. "
            "Pass the older release first, and the newer one to --against."
        )
    queries = newer.concepts.take_rows(comparison.added_nodes)
    return ReleaseAdditions(taxonomy_name, newer_name, queries, comparison.list_true_positions())


def run_release_evaluation(context: JobContext, evaluation: ReleaseEvaluationRun) -> EvaluationResult:
    """Train the model, rank the additions as one batch, and publish the metrics and the reliability plot."""
    inputs, additions = evaluation.training_inputs, evaluation.additions
    config, executor, output_directory = inputs.config, context.executor, context.output_directory
    cache = EmbeddingCache(output_directory.cache_directory, inputs.encoder, config.max_tokens)
    query_sentences = build_model_spec(config).build_query_sentences(additions.queries)
    model = train_and_save_model(inputs, context, output_directory / "model", [(cache, query_sentences)])

    embeddings = executor.run_task(cache.load_embeddings, hash_sentences(query_sentences), model.projection)
    block = QueryBlock(additions.queries, embeddings)
    placement = Placement(RANK_LIMIT, leaves_only=evaluation.task == "expansion")
    rankings, top_suggestions = _rank_additions(context, model, block, placement)
    scored = ScoredRanking.from_rankings(rankings, additions.true_positions)
    nearest_nodes = executor.run_task(
        find_nearest_nodes, model.spec, model.taxonomy.concepts, model.load_embeddings, block, RANK_LIMIT
    )
    cosine_rankings = [[(node, LEAF) for node in nodes if node >= 0] for nodes in nearest_nodes.tolist()]

    confidences = top_suggestions["confidence"].to_numpy()
    result = EvaluationResult(
        seed=config.seed,
        epoch_count=len(model.validation_metrics),
        metrics_by_kind={
            "all": scored.compute_metrics() | scored.compute_confidence_metrics(confidences),
            "cosine": ScoredRanking.from_rankings(
                cosine_rankings, additions.true_positions
            ).compute_metrics(),
        },
        reliability_bins=scored.compute_reliability_bins(confidences),
    )
    metrics_record = {
        **result.describe_run(evaluation.task, config.preset),
        **result.metrics_by_kind,
        "reliability": result.reliability_bins,
    }
    metadata = get_model_metadata(model) | {
        "taxonomy": additions.taxonomy_name,
        "against": additions.newer_name,
    }
    with context.publish_results(**metadata):
        remove_evaluation_files(output_directory)
        write_json(metrics_record, output_directory / METRICS_FILE)
        additions_table = _append_answers(top_suggestions, model.taxonomy, additions, scored)
        write_csv([additions_table], output_directory / ADDITIONS_FILE)
        plot_reliability({config.preset: [result.reliability_bins]}, output_directory / RELIABILITY_PLOT_FILE)
    return result


def _rank_additions(
    context: JobContext, model: CompletionModel, block: QueryBlock, placement: Placement
) -> tuple[list[list[Position]], pa.Table]:
    """Return each query's suggested positions in rank order, and the row of each query's top suggestion."""
    node_by_id, root = model.taxonomy.node_by_id, model.taxonomy.graph.root
    ranking_by_id: dict[str, list[Position]] = {query_id: [] for query_id in block.concepts.ids}
    top_tables = []
    with context.run_stage("Ranking", "concepts") as stage:
        pipeline = SuggestionPipeline(context.executor, model, placement, context.artifact_store)
        blocks, query_count = pipeline.job.split_block(block), len(block.concepts)
        for query_table, suggestions in pipeline.iter_suggestions(blocks, query_count, placement.top_k):
            columns = suggestions.select(["query_id", "parent_id", "child_id"]).to_pydict()
            for query_id, parent_id, child_id in zip(*columns.values()):
                ranking_by_id[query_id].append(
                    (node_by_id.get(parent_id, root), node_by_id.get(child_id, LEAF))
                )
            top_tables.append(suggestions.filter(pc.field("rank") == 1).select(_TOP_SUGGESTION_COLUMNS))
            stage.item_count += len(query_table)
            stage.report_progress(stage.item_count, query_count, "")
    return list(ranking_by_id.values()), pa.concat_tables(top_tables)


def _append_answers(
    top_suggestions: pa.Table, taxonomy: Taxonomy, additions: ReleaseAdditions, scored: ScoredRanking
) -> pa.Table:
    """Append the paths of each query's true parents, and its best true rank, which is null past `RANK_LIMIT`."""
    true_parent_paths = [
        [taxonomy.format_path(parent) for parent, child in sorted(positions) if child == LEAF]
        for positions in additions.true_positions
    ]
    true_ranks = [int(rank) if rank <= RANK_LIMIT else None for rank in scored.best_ranks]
    table = top_suggestions.append_column("true_parent_paths", pa.array(true_parent_paths))
    return table.append_column("true_rank", pa.array(true_ranks, pa.int32()))

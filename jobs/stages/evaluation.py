"""One evaluation: holds out test concepts, trains on the rest, and ranks their true positions among all positions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from ...distributed.ranking import RankingJob
from ...model.completion_model import build_model_spec
from ...model.config import Config
from ...model.ranking.partitioning import PositionFilter
from ...model.ranking.query_block import QueryBlock
from ...model.text.embedding_cache import EmbeddingCache
from ...model.text.sentences import hash_sentences
from ...taxonomy.holdout import HoldoutSplit, Task, build_holdout_split, sample_held_out_nodes
from ...taxonomy.metrics import compute_metrics_by_kind, compute_recall_curve
from ...taxonomy.release_metrics import ReliabilityBin
from ...taxonomy.saved_split import read_split
from ...taxonomy.taxonomy import Taxonomy
from ..context import JobContext
from ..output_directory import OutputDirectory
from ..plots import plot_recall_curves
from .completion_training import get_model_metadata, train_and_save_model
from .training_inputs import (
    MIN_NESTED_CONCEPT_COUNT,
    TrainingInputs,
    count_nested_concepts,
    validate_training_inputs,
)

METRICS_FILE = "metrics.json"
RECALL_PLOT_FILE = "recall.png"
SPLIT_FILE = "split.json"
RELIABILITY_PLOT_FILE = "reliability.png"
ADDITIONS_FILE = "additions.csv"

type MetricsByKind = dict[str, dict[str, float]]
"""Metrics by name, for each kind of query: "all", "leaf" and "non_leaf". Against a release: "all" and "cosine"."""


class PresetSummary(TypedDict):
    """One preset's runs in a comparison, as in `metrics.json`."""

    seeds: list[int]
    epochs: list[int]
    mean: dict[str, float]
    spread: dict[str, float | None]
    """The sample standard deviation over seeds. It is None for a single seed."""


@dataclass(frozen=True)
class EvaluationRun:
    """The validated inputs of one evaluation. Create it with `prepare_evaluation`."""

    taxonomy_name: str
    task: Task
    test_split: HoldoutSplit
    training_inputs: TrainingInputs


@dataclass(frozen=True)
class EvaluationResult:
    """The metrics of one evaluation."""

    seed: int
    epoch_count: int
    metrics_by_kind: MetricsByKind
    recall_curve: dict[str, float] = field(default_factory=dict)
    """Recall by cutoff. It is empty for an evaluation against a release."""
    reliability_bins: list[ReliabilityBin] = field(default_factory=list)
    """It is empty for an evaluation on held-out concepts."""

    def describe_run(self, task: Task, preset: str) -> dict[str, object]:
        """Return the entries of `metrics.json` that identify the run."""
        return {"task": task, "preset": preset, "seed": self.seed, "epochs": self.epoch_count}


def prepare_evaluation(
    full_taxonomy: Taxonomy,
    taxonomy_name: str,
    task: Task,
    config: Config,
    paths: PathLike | None,
    split: PathLike | None = None,
) -> EvaluationRun:
    """Read the validation and test concepts from the file `split` or sample them, and validate the inputs."""
    if split:
        validation_nodes, test_nodes = read_split(StoragePath.from_uri(split), full_taxonomy, task)
    else:
        validation_nodes, test_nodes = sample_held_out_nodes(full_taxonomy, task, config.seed)
    if count_nested_concepts(full_taxonomy) < MIN_NESTED_CONCEPT_COUNT or not len(test_nodes):
        raise InputError(
            f"{taxonomy_name} is too small to evaluate on: "
            f"it needs {MIN_NESTED_CONCEPT_COUNT} concepts below the top level."
        )
    test_split = build_holdout_split(full_taxonomy, test_nodes)
    # Removing the test concepts renumbers the nodes.
    training_taxonomy = test_split.taxonomy
    validation_ids = full_taxonomy.concepts.take_rows(validation_nodes).ids
    validation_nodes = np.array([training_taxonomy.node_by_id[concept_id] for concept_id in validation_ids])
    inputs = validate_training_inputs(training_taxonomy, taxonomy_name, config, paths, validation_nodes)
    return EvaluationRun(taxonomy_name, task, test_split, inputs)


def run_evaluation(context: JobContext, evaluation: EvaluationRun) -> EvaluationResult:
    """Train the model, rank the test queries, and publish the metrics, the split and the recall plot."""
    inputs, test_split = evaluation.training_inputs, evaluation.test_split
    config, executor, output_directory = inputs.config, context.executor, context.output_directory
    leaves_only = evaluation.task == "expansion"

    cache = EmbeddingCache(output_directory.cache_directory, inputs.encoder, config.max_tokens)
    query_sentences = build_model_spec(config).build_query_sentences(test_split.queries)
    model = train_and_save_model(inputs, context, output_directory / "model", [(cache, query_sentences)])

    with context.run_stage("Ranking", "concepts") as stage:
        ranking_job = RankingJob(
            executor, model, PositionFilter(leaves_only=leaves_only), context.artifact_store
        )
        embeddings = executor.run_task(
            cache.load_embeddings, hash_sentences(query_sentences), model.projection
        )
        ranks = ranking_job.compute_exact_ranks(
            QueryBlock(test_split.queries, embeddings),
            test_split.get_true_positions(ranking_job.positions),
            stage.report_progress,
        )
        stage.item_count = len(test_split.queries)

    result = EvaluationResult(
        seed=config.seed,
        epoch_count=len(model.validation_metrics),
        metrics_by_kind=compute_metrics_by_kind(ranks, test_split.is_leaf),
        recall_curve=compute_recall_curve(ranks),
    )
    metrics_record = {
        **result.describe_run(evaluation.task, config.preset),
        "positions": test_split.taxonomy.graph.node_count if leaves_only else len(ranking_job.positions),
        **result.metrics_by_kind,
        "recall_at": result.recall_curve,
    }
    split_record = {
        "validation": test_split.taxonomy.concepts.take_rows(inputs.validation_nodes).ids,
        "test": test_split.queries.ids,
    }
    with context.publish_results(**get_model_metadata(model), taxonomy=evaluation.taxonomy_name):
        remove_evaluation_files(output_directory)
        write_json(split_record, output_directory / SPLIT_FILE)
        write_json(metrics_record, output_directory / METRICS_FILE)
        plot_recall_curves({config.preset: [result.recall_curve]}, output_directory / RECALL_PLOT_FILE)
    return result


def summarize_seeds(results: Sequence[EvaluationResult]) -> PresetSummary:
    """Return the mean and the standard deviation of each metric, over the runs of one preset."""
    values_by_metric = {
        name: [result.metrics_by_kind["all"][name] for result in results]
        for name in results[0].metrics_by_kind["all"]
        if all(name in result.metrics_by_kind["all"] for result in results)
    }
    return PresetSummary(
        seeds=[result.seed for result in results],
        epochs=[result.epoch_count for result in results],
        mean={name: float(np.mean(values)) for name, values in values_by_metric.items()},
        spread={
            name: float(np.std(values, ddof=1)) if len(values) > 1 else None
            for name, values in values_by_metric.items()
        },
    )


def remove_evaluation_files(output_directory: OutputDirectory) -> None:
    """Remove the files that only one kind of evaluation writes, so that none remains from an earlier run."""
    for file_name in (SPLIT_FILE, RECALL_PLOT_FILE, RELIABILITY_PLOT_FILE, ADDITIONS_FILE):
        (output_directory / file_name).remove()


def write_json(record: object, file: StoragePath) -> None:
    """Write `record` as indented JSON."""
    file.write_bytes(json.dumps(record, indent=1).encode())

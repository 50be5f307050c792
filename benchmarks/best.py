"""Measures what `best` adds to the default: accuracy against fine-tuning time, and an ablation of its ensemble.

The default model of each benchmark is trained once. Each value of `--max-queries` then fine-tunes a reranker
from the pretrained weights, with the device's budget otherwise. All ensemble weights are fitted on the validation
concepts. `dev` and `test` are ranked as one batch, and scored separately.
"""

import argparse
import json
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from real_additions import read_answers
from release_pairs import Benchmark, add_directory_arguments

from taxograft import RunOptions, make_config, train
from taxograft.core.executor import LocalExecutor
from taxograft.core.ragged import find_sorted_indices
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.batch_ranking import BatchRankingJob
from taxograft.distributed.ranking import QueryBlockRef, RankingJob
from taxograft.jobs.context import start_job
from taxograft.jobs.output_directory import RUN_RECORD_FILE, validate_output_directory
from taxograft.jobs.progress import ProgressReporter
from taxograft.jobs.stages.embedding import run_embedding_stage
from taxograft.jobs.stages.reranker_training import fine_tune_reranker, select_reranker_budget
from taxograft.jobs.stages.training_inputs import validate_training_inputs
from taxograft.model.batch_ranker.ranker import Adaptation
from taxograft.model.batch_ranker.summaries import POSITION_COUNT
from taxograft.model.batch_ranker.weights import load_pretrained_weights
from taxograft.model.config import PRESETS, resolve_settings
from taxograft.model.postprocessing.decision_lookup import DecisionLookup, resolve_positions
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.ranking.top_k import TopKResult
from taxograft.model.reranker.ensemble import fit_ensemble_weights, rerank_result
from taxograft.model.serialization import load_model
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.sentences import hash_sentences
from taxograft.model.training.folds import sample_folds
from taxograft.taxonomy.holdout import HoldoutSplit, build_holdout_split, sample_held_out_nodes
from taxograft.taxonomy.positions import PositionIndex
from taxograft.taxonomy.release_metrics import ScoredRanking

_SPLITS = ["dev", "test"]
_METRICS = ["hit@1", "query_mrr", "calibration_error"]
_TAXOENRICH_TOP_K = 1024

_RETRIEVER, _CROSS_ENCODER = [2, 3, 4], [5]
"""The indices of each model's components."""

type ComponentScores = tuple[TopKResult, np.ndarray]
"""The default's top positions, and their scores: [query_count, position_count, component_count]."""


class Scorer:
    """Runs the batch ranker on first-stage rankings of `dev` and `test`, and prints their metrics."""

    def __init__(self, benchmark: Benchmark) -> None:
        self.name, self.block = benchmark.directory.name, benchmark.load_queries(_SPLITS)
        model = replace(benchmark.model, batch_weights=load_pretrained_weights())
        self.job = RankingJob(LocalExecutor(), model, PositionFilter())
        answers, query_ids = read_answers(benchmark, _SPLITS), self.block.concepts.ids
        self.true_positions = resolve_positions(
            [list(answers[query_id]) for query_id in query_ids], benchmark.model.taxonomy, self.job.positions
        )
        self.is_dev = np.isin(query_ids, [row["id"] for row in benchmark.read_rows("dev.csv")])

    def print_row(self, title: str, result: TopKResult, details: str = "") -> None:
        """Print the metrics of both splits, and Hit@1 of each without the batch ranker."""
        job, model, table = self.job, self.job.model, self.block.concepts.to_table()
        batch_job = BatchRankingJob(job, Adaptation())
        blocks = batch_job.summarize_blocks(
            [QueryBlockRef(table, job.executor.put_object(self.block))], [result]
        )
        decisions = DecisionLookup(None, model.taxonomy, job.positions).find_decisions(table)
        [(final_result, confidences)] = batch_job.rank_blocks(blocks, [result], [decisions])
        first_stage_ranks, ranks = self._find_best_ranks(result), self._find_best_ranks(final_result)
        cells = []
        for mask in self.is_dev, ~self.is_dev:
            ranking = ScoredRanking(ranks[mask], ranks[mask] == 1)
            metrics = ranking.compute_metrics() | ranking.compute_confidence_metrics(
                confidences.position[mask, 0]
            )
            values = [*(metrics[name] for name in _METRICS), (first_stage_ranks[mask] == 1).mean()]
            cells.append(" / ".join(f"{value:.3f}" for value in values))
        print("|", " | ".join([self.name, title, *cells, details]), "|", flush=True)

    def _find_best_ranks(self, result: TopKResult) -> np.ndarray:
        is_true = self.true_positions.contains_values(unpack_keys(result.keys)[1])
        return np.where(is_true.any(1), is_true.argmax(1) + 1, np.inf)


def load_trained_benchmark(arguments: argparse.Namespace, name: str, preset: str) -> Benchmark:
    """Return the benchmark `name` with a model of `preset`, which is trained unless an earlier run did so."""
    directory, cache_directory = arguments.data_directory / name, arguments.output_directory / "cache"
    model_directory = arguments.output_directory / f"{name}-{preset}-{arguments.seed}"
    if not (model_directory / "model.json").exists():
        options = RunOptions(workers=0, cache=cache_directory, quiet=True)
        config = make_config(preset, seed=arguments.seed)
        train(directory / "taxonomy.csv", model_directory, config=config, options=options)
    model = load_model(StoragePath.from_uri(model_directory))
    cache = EmbeddingCache(StoragePath.from_uri(cache_directory), model.encoder, model.config.max_tokens)
    return Benchmark(directory, model, cache)


def build_ranking_jobs(benchmark: Benchmark, split: HoldoutSplit) -> list[tuple[RankingJob, QueryBlock]]:
    """Return the job and the queries of the validation `split`, and then those of `dev` and `test`."""
    model, spec = benchmark.model, benchmark.model.spec
    sentences = spec.build_node_sentences(split.taxonomy) + spec.build_query_sentences(split.queries)
    embeddings = benchmark.cache.load_embeddings(hash_sentences(sentences), model.projection)
    validation_model = replace(model, taxonomy=split.taxonomy, load_embeddings=lambda: embeddings)
    return [
        (
            RankingJob(LocalExecutor(), validation_model, PositionFilter()),
            QueryBlock(split.queries, embeddings),
        ),
        (RankingJob(LocalExecutor(), model, PositionFilter()), benchmark.load_queries(_SPLITS)),
    ]


def fine_tune_and_score(
    arguments: argparse.Namespace, benchmark: Benchmark, split: HoldoutSplit, max_queries: int
) -> tuple[list[ComponentScores], str]:
    """Fine-tune a reranker for the benchmark's model. Return its scores, and a description of its training."""
    model, options, name = benchmark.model, RunOptions(workers=0), benchmark.directory.name
    overrides = {"seed": arguments.seed, "tuning": {"max_queries": max_queries or None}}
    config = resolve_settings(PRESETS, "best", arguments.config, overrides)
    folds = sample_folds(split.taxonomy.graph, config.episodes, config.seed)
    taxonomies = [model.taxonomy, split.taxonomy]
    taxonomies += [build_holdout_split(split.taxonomy, *fold).taxonomy for fold in folds]
    sentences = list(dict.fromkeys(chain.from_iterable(map(model.spec.build_node_sentences, taxonomies))))
    load_embeddings = partial(benchmark.cache.load_embeddings, hash_sentences(sentences), model.projection)
    output_directory = validate_output_directory(arguments.output_directory / f"{name}-tuning", "train")
    # The exported encoders are in the job's work directory, so they are used before the job ends.
    with start_job(output_directory, options, ProgressReporter(quiet=True), is_small=True) as context:
        run_embedding_stage(context, model.encoder, config.max_tokens, [(benchmark.cache, sentences)])
        inputs = validate_training_inputs(model.taxonomy, name, config, None)
        inputs = select_reranker_budget(inputs, context.executor)
        reranker = fine_tune_reranker(inputs, context, model, split.taxonomy, folds, load_embeddings)
        context.write_run_record(settings=inputs.config.model_dump())
        jobs = build_ranking_jobs(replace(benchmark, model=replace(model, reranker=reranker)), split)
        scores = [job.compute_component_scores(block) for job, block in jobs]
    run_record = json.loads((output_directory / RUN_RECORD_FILE).read_bytes())
    example_count, seconds = (
        run_record["throughput"]["Fine-tuning"]["count"],
        run_record["seconds"]["Fine-tuning"],
    )
    return scores, f"{example_count:,} examples in {seconds:.0f} s"


def append_taxoenrich_scores(scores: ComponentScores, job: RankingJob, block: QueryBlock) -> ComponentScores:
    """Add the scores of `job` as a last component. A position outside its top positions gets the lowest of theirs."""
    result, component_scores = scores
    top_scores, top_position_ids = unpack_keys(job.rank_block(block, _TAXOENRICH_TOP_K).keys)
    new_scores = np.empty(result.keys.shape, np.float32)
    for row, position_ids in enumerate(unpack_keys(result.keys)[1]):
        order = np.argsort(top_position_ids[row])
        matches = find_sorted_indices(top_position_ids[row, order], position_ids)
        new_scores[row] = top_scores[row, np.where(matches >= 0, order[matches], -1)]
    return result, np.dstack([component_scores, new_scores])


def print_ensemble_row(
    scorer: Scorer, title: str, split: HoldoutSplit, scores: list[ComponentScores], excluded: list[int]
) -> None:
    """Fit the weights on the validation queries, without the components `excluded`, and score that ensemble."""
    (validation_result, validation_scores), (result, component_scores) = scores
    true_positions = split.get_true_positions(PositionIndex(split.taxonomy.graph))
    is_positive = true_positions.contains_values(unpack_keys(validation_result.keys)[1])
    is_included = ~np.isin(np.arange(validation_scores.shape[2]), excluded)
    weights = fit_ensemble_weights(validation_result.keys, validation_scores * is_included, is_positive)
    reranked_result = rerank_result(weights, result, component_scores, POSITION_COUNT)
    scorer.print_row(title, reranked_result, ", ".join(f"{weight:.2f}" for weight in weights))


def score_benchmark(arguments: argparse.Namespace, name: str) -> None:
    """Print the rows of one benchmark."""
    benchmark = load_trained_benchmark(arguments, name, "default")
    taxonomy, scorer = benchmark.model.taxonomy, Scorer(benchmark)
    split = build_holdout_split(taxonomy, sample_held_out_nodes(taxonomy, "completion", arguments.seed)[0])
    scorer.print_row("default", scorer.job.rank_block(scorer.block, POSITION_COUNT))
    for max_queries in arguments.max_queries:
        scores, training_summary = fine_tune_and_score(arguments, benchmark, split, max_queries)
        print_ensemble_row(scorer, f"best, {training_summary}", split, scores, [])
    print_ensemble_row(scorer, "best without the retriever", split, scores, _RETRIEVER)
    print_ensemble_row(scorer, "best without the cross-encoder", split, scores, _CROSS_ENCODER)
    if arguments.taxoenrich:
        jobs = build_ranking_jobs(load_trained_benchmark(arguments, name, "taxoenrich"), split)
        scores = [append_taxoenrich_scores(split_scores, *job) for split_scores, job in zip(scores, jobs)]
        print_ensemble_row(scorer, "default and taxoenrich", split, scores, _RETRIEVER + _CROSS_ENCODER)
        print_ensemble_row(scorer, "best and taxoenrich", split, scores, [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_directory_arguments(parser)
    parser.add_argument(
        "--only", default="wordnet-verb,shopify,physh", help="comma-separated benchmark names"
    )
    parser.add_argument("--max-queries", type=int, nargs="+", default=[0], help="0 is the device's budget")
    parser.add_argument("--config", type=Path, help="a TOML file with other `tuning` settings")
    parser.add_argument(
        "--taxoenrich", action="store_true", help="also train that preset, as a third component"
    )
    arguments = parser.parse_args()
    print("Each split has:", " / ".join(_METRICS), "/ hit@1 without the batch ranker\n")
    print("| Benchmark | Model | dev | test | Weights |\n|---|---|---|---|---|", flush=True)
    for name in arguments.only.split(","):
        score_benchmark(arguments, name)


if __name__ == "__main__":
    main()

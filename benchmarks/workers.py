"""The throughput of each stage on one single-core worker and on two.

usage: workers.py TAXONOMY OUTPUT_DIRECTORY [embedding] [default] [taxoenrich] [ranking]

`default` and `taxoenrich` are the training of those presets.

The rates exclude the workers' start-up, which `total_seconds` includes. Training and ranking use random
embeddings, whose values do not change the cost.
"""

import json
import shutil
import sys
import time
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from synthetic_inputs import generate_embeddings, generate_names

from taxograft.core.artifact_store import ArtifactStore
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.connection import open_ray_executor
from taxograft.distributed.embedding import embed_sentences
from taxograft.distributed.ranking import RankingJob
from taxograft.distributed.ray_executor import RayExecutor
from taxograft.model.completion_model import CompletionModel, build_model_spec
from taxograft.model.config import PRESETS
from taxograft.model.postprocessing.calibration import CALIBRATION_TOP_K
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.projection import EmbeddingProjection
from taxograft.model.text.sentences import Sentence
from taxograft.model.training.folds import sample_folds
from taxograft.model.training.spec import DatasetFutures, TrainingSpec
from taxograft.taxonomy.concepts import Concepts
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.holdout import build_holdout_split

CONFIG = PRESETS["default"]
SPEC, DIMENSION = build_model_spec(CONFIG), CONFIG.dimensions
_SENTENCE_COUNT, _QUERY_COUNT = 5000, 6144
_BATCH_SIZE, _EPOCH_COUNT, _FOLD_COUNT, _VALIDATION_QUERY_COUNT = 256, 2, 4, 16


class StageTiming(NamedTuple):
    item_count: float
    seconds: float


class StageBenchmark:
    """An untrained default model and queries for one taxonomy."""

    def __init__(self, taxonomy_file: Path) -> None:
        taxonomy = load_taxonomy(taxonomy_file).taxonomy
        queries = Concepts.from_names(generate_names(taxonomy_file, _QUERY_COUNT))
        self.block = QueryBlock(queries, generate_embeddings(SPEC.build_query_sentences(queries), DIMENSION))
        embeddings = generate_embeddings(SPEC.build_node_sentences(taxonomy), DIMENSION)
        projection = EmbeddingProjection(np.zeros(DIMENSION), np.eye(DIMENSION))
        encoder, network = EncoderSource.from_name(CONFIG.encoder), SPEC.build_network(DIMENSION)
        self.model = CompletionModel("", CONFIG, encoder, projection, network, taxonomy, lambda: embeddings)

    def time_embedding(self, executor: RayExecutor, work_directory: StoragePath) -> StageTiming:
        sentences = list(map(Sentence, self.block.concepts.names[:_SENTENCE_COUNT]))
        encoder, reports = self.model.encoder, []
        requests = [(EmbeddingCache(work_directory, encoder, CONFIG.max_tokens), sentences)]

        def record_progress(completed: float, total: float, _message: str) -> None:
            reports.append((completed / total * len(sentences), time.perf_counter()))

        embed_sentences(executor, encoder, CONFIG.max_tokens, requests, record_progress)
        (start_count, start_time), (end_count, end_time) = reports[executor.worker_count - 1], reports[-1]
        return StageTiming(end_count - start_count, end_time - start_time)

    def time_training(
        self, executor: RayExecutor, work_directory: StoragePath, *, preset: str
    ) -> StageTiming:
        """Train `preset` on a few folds, at a global batch of `_BATCH_SIZE`."""
        # These import Ray, which must come after the loopback settings.
        from taxograft.distributed.training.checkpoint import Checkpoint
        from taxograft.distributed.training.launcher import launch_training
        from taxograft.distributed.training.trainer import TrainingRun

        config, taxonomy = PRESETS[preset], self.model.taxonomy
        model_spec = build_model_spec(config)
        first_fold, *folds = sample_folds(taxonomy.graph, config.episodes, 0)[:_FOLD_COUNT]
        validation_fold = first_fold._replace(query_nodes=first_fold.query_nodes[:_VALIDATION_QUERY_COUNT])
        splits = [build_holdout_split(taxonomy, *fold) for fold in (validation_fold, *folds)]
        sentences = model_spec.build_query_sentences(taxonomy.concepts)
        sentences += chain.from_iterable(model_spec.build_node_sentences(split.taxonomy) for split in splits)
        embeddings = generate_embeddings(sentences, DIMENSION)
        validation, *training = (
            executor.submit_task(model_spec.build_dataset, split, embeddings) for split in splits
        )
        list(executor.prefetch_to_driver([validation, *training]))
        spec = TrainingSpec(
            name=preset,
            build_network=partial(model_spec.build_network, DIMENSION),
            objective=model_spec.objective,
            settings=config.training.model_copy(update={"epochs": _EPOCH_COUNT, "batch_size": _BATCH_SIZE}),
            seed=0,
            one_worker_per_device=not config.uses_feature_ranker,
        )
        checkpoint = Checkpoint(ArtifactStore(work_directory).get_artifact("checkpoints", spec.name))
        run = TrainingRun(
            spec, DatasetFutures(validation, training), checkpoint, work_directory / "tensorboard"
        )
        state = launch_training(executor, run, work_directory / "ray-train", lambda *_: None)
        return StageTiming(state.example_count, state.step_seconds)

    def time_ranking(self, executor: RayExecutor, work_directory: StoragePath) -> StageTiming:
        job = RankingJob(executor, self.model, PositionFilter(), ArtifactStore(work_directory))
        job.rank_block(self.block.slice_rows(0, 256), CALIBRATION_TOP_K)
        start_time = time.perf_counter()
        job.rank_block(self.block, CALIBRATION_TOP_K)
        return StageTiming(_QUERY_COUNT, time.perf_counter() - start_time)


def main(taxonomy_file: Path, output_directory: Path, selected_stages: list[str]) -> None:
    benchmark, results = StageBenchmark(taxonomy_file), {}
    timing_functions = {
        "embedding": benchmark.time_embedding,
        "default": partial(benchmark.time_training, preset="default"),
        "taxoenrich": partial(benchmark.time_training, preset="taxoenrich"),
        "ranking": benchmark.time_ranking,
    }
    for worker_count in (1, 2):
        work_directory = output_directory / str(worker_count)
        shutil.rmtree(work_directory, ignore_errors=True)
        with open_ray_executor(worker_count=worker_count, uses_gpus=False, num_cpus=worker_count) as executor:
            for stage in selected_stages or timing_functions:
                start_time = time.perf_counter()
                item_count, seconds = timing_functions[stage](executor, StoragePath.from_uri(work_directory))
                stage_results = results.setdefault(stage, {})
                stage_results[worker_count] = {
                    "per_s": round(item_count / seconds),
                    "total_seconds": round(time.perf_counter() - start_time, 1),
                }
                stage_results["ratio"] = round(item_count / seconds / stage_results[1]["per_s"], 2)
    report = json.dumps(results, indent=1)
    (output_directory / "workers.json").write_text(report)
    print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

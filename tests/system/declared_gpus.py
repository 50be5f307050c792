"""Runs each stage on a cluster that declares GPUs, and records what its workers were assigned.

Usage: python declared_gpus.py CLUSTER_ADDRESS OUTPUT_DIRECTORY
"""

import json
import os
import sys
import uuid
from dataclasses import replace

import numpy as np
from factories import (
    DIMENSION,
    TINY_ENCODER_DIRECTORY,
    TINY_FEATURE_RANKER_CONFIG,
    make_embedding_table,
    make_random_taxonomy,
)

from taxograft.core.artifact_store import ArtifactStore
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.connection import open_ray_executor
from taxograft.distributed.embedding import embed_sentences
from taxograft.distributed.loopback import configure_loopback
from taxograft.distributed.ranking import RankingJob
from taxograft.distributed.ray_executor import RayExecutor
from taxograft.model.completion_model import CompletionModel, build_model_spec
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.sentences import Sentence
from taxograft.model.training.spec import DatasetFutures, TrainingSpec
from taxograft.taxonomy.holdout import build_holdout_split

CLUSTER_ADDRESS = sys.argv[1]
OUTPUT_DIRECTORY = StoragePath.from_uri(sys.argv[2])
ENCODER = EncoderSource.from_name(str(TINY_ENCODER_DIRECTORY))
SPEC = build_model_spec(TINY_FEATURE_RANKER_CONFIG)
TAXONOMY = make_random_taxonomy(60, seed=0)
SPLIT = build_holdout_split(TAXONOMY, np.arange(16))
EMBEDDINGS = make_embedding_table(SPEC, TAXONOMY)


def record_assignment(stage, result=None):
    """On a worker, write its GPU ids and whether its node has GPUs. Return `result`."""
    import ray

    [node] = [node for node in ray.nodes() if node["NodeID"] == ray.get_runtime_context().get_node_id()]
    assignment = [stage, list(map(int, ray.get_gpu_ids())), "GPU" in node["Resources"]]
    (OUTPUT_DIRECTORY / f"{uuid.uuid4().hex}.assignment").write_bytes(json.dumps(assignment).encode())
    return result


class RecordingCache(EmbeddingCache):
    def add_embeddings(self, table):
        record_assignment("embedding")


def run_embedding(executor):
    requests = [(RecordingCache(OUTPUT_DIRECTORY, ENCODER, 16), [Sentence("pump")])]
    embed_sentences(executor, ENCODER, 16, requests, print)


def run_training(executor):
    # These import Ray, which must not happen before `configure_loopback`.
    from taxograft.distributed.training.checkpoint import Checkpoint
    from taxograft.distributed.training.launcher import launch_training
    from taxograft.distributed.training.trainer import TrainingRun

    spec = TrainingSpec(
        name="declared-gpus",
        build_network=lambda: record_assignment("training", SPEC.build_network(DIMENSION)),
        objective=SPEC.objective,
        settings=TINY_FEATURE_RANKER_CONFIG.training.model_copy(update={"epochs": 1}),
        seed=0,
    )
    dataset = executor.put_object(SPEC.build_dataset(SPLIT, EMBEDDINGS))
    checkpoint = Checkpoint(ArtifactStore(OUTPUT_DIRECTORY).get_artifact("checkpoint", spec.name))
    run = TrainingRun(spec, DatasetFutures(dataset, [dataset]), checkpoint, OUTPUT_DIRECTORY / "tensorboard")
    launch_training(executor, run, OUTPUT_DIRECTORY / "ray-train", print)


def run_ranking(executor):
    network = SPEC.build_network(DIMENSION)
    network.register_forward_hook(lambda *_: record_assignment("scoring"))
    model = CompletionModel(
        id="",
        config=TINY_FEATURE_RANKER_CONFIG,
        encoder=ENCODER,
        projection=None,
        network=network,
        taxonomy=SPLIT.taxonomy,
        load_embeddings=lambda: record_assignment("loading", EMBEDDINGS),
    )
    RankingJob(executor, model, PositionFilter()).rank_block(QueryBlock(SPLIT.queries, EMBEDDINGS), top_k=3)


def main():
    with (
        configure_loopback(os.environ["RAY_AUTH_TOKEN"]),
        open_ray_executor(CLUSTER_ADDRESS, uses_gpus=False) as cpu_executor,
    ):
        # `open_ray_executor` would fall back to CPUs, since torch cannot use these GPUs.
        executor = RayExecutor(replace(cpu_executor.resources, uses_gpus=True))
        run_embedding(executor)
        run_training(executor)
        run_ranking(executor)


if __name__ == "__main__":
    main()

"""A small model and a block of 40 queries, and ranking jobs on them into which a test can inject a fault."""

from dataclasses import replace

import numpy as np
import pytest
from factories import (
    DIMENSION,
    TINY_FEATURE_RANKER_CONFIG,
    make_embedding_table,
    make_random_network,
    make_random_taxonomy,
)

from taxograft import JobError
from taxograft.core.executor import LocalExecutor
from taxograft.distributed.ranking import RankingJob
from taxograft.model.completion_model import CompletionModel, build_model_spec
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.text.projection import EmbeddingProjection
from taxograft.taxonomy.holdout import build_holdout_split

SPEC = build_model_spec(TINY_FEATURE_RANKER_CONFIG)
FULL_TAXONOMY = make_random_taxonomy(150, 1)
SPLIT = build_holdout_split(FULL_TAXONOMY, np.arange(40))
EMBEDDINGS = make_embedding_table(SPEC, FULL_TAXONOMY)
BLOCK = QueryBlock(SPLIT.queries, EMBEDDINGS)
MODEL = CompletionModel(
    id="one",
    config=TINY_FEATURE_RANKER_CONFIG,
    encoder=None,
    projection=EmbeddingProjection(np.zeros(DIMENSION), np.eye(DIMENSION)),
    network=make_random_network(SPEC),
    taxonomy=SPLIT.taxonomy,
    load_embeddings=lambda: EMBEDDINGS,
)


def make_local_job():
    """Return a job that ranks `BLOCK` in this process, in one task."""
    return RankingJob(LocalExecutor(), MODEL, PositionFilter())


def make_job_with_hook(executor, hook, model=MODEL, position_filter=PositionFilter(), artifact_store=None):
    """Return a job with 16 queries per task, whose workers call `hook` with the concepts of each task."""

    class HookedPreprocessor:  # A local class is pickled by value, so Ray's workers need not import this module.
        def __init__(self, preprocessor):
            self.preprocessor = preprocessor
            self.prepare_queries = preprocessor.prepare_queries

        def build_retrieval_features(self, concepts, embeddings):
            hook(concepts)
            return self.preprocessor.build_retrieval_features(concepts, embeddings)

    indexed_model = model.build_index(position_filter, executor)
    preprocessor = executor.put_object(HookedPreprocessor(indexed_model.index.preprocessor.get_result()))
    indexed_model = replace(indexed_model, index=replace(indexed_model.index, preprocessor=preprocessor))
    job = RankingJob(executor, model, position_filter, artifact_store, indexed_model)
    job.queries_per_task = 16
    return job


def rank_position_ids(job, top_k=5, block=BLOCK):
    """Return [query_count, top_k]."""
    return unpack_keys(job.rank_block(block, top_k).keys)[1]


def assert_job_recovers_from_out_of_memory(executor):
    """Check that tasks shrink until they fit, with unchanged results, and that the job fails if none fits."""

    def exhaust_memory_above_five_queries(concepts):
        np.empty(2**60 if len(concepts) > 5 else 1, np.int8)

    reference_job, job = make_local_job(), make_job_with_hook(executor, exhaust_memory_above_five_queries)
    np.testing.assert_array_equal(rank_position_ids(job), rank_position_ids(reference_job))
    assert job.queries_per_task == 4

    true_positions = SPLIT.get_true_positions(reference_job.positions)
    job = make_job_with_hook(executor, exhaust_memory_above_five_queries)
    np.testing.assert_array_equal(
        job.compute_exact_ranks(BLOCK, true_positions, lambda *_: None).values,
        reference_job.compute_exact_ranks(BLOCK, true_positions, lambda *_: None).values,
    )

    with pytest.raises(JobError, match="even for the smallest"):
        rank_position_ids(make_job_with_hook(executor, lambda _: np.empty(2**60, np.int8)))

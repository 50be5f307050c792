"""`RankingJob` on Ray, when tasks fail."""

import os

import pytest
from ranking_jobs import BLOCK, assert_job_recovers_from_out_of_memory, make_job_with_hook, rank_position_ids

from taxograft import JobError
from taxograft.distributed.connection import open_ray_executor


def test_out_of_memory_on_a_worker_shrinks_tasks_without_changing_results(ray_executor):
    assert_job_recovers_from_out_of_memory(ray_executor)


def test_block_that_always_crashes_its_worker_raises_job_error_with_cause(ray_executor):
    def exit_worker(concepts):
        if "c20" in concepts.ids:
            os._exit(9)

    with pytest.raises(JobError, match="WorkerCrashedError"), open_ray_executor():
        rank_position_ids(make_job_with_hook(ray_executor, exit_worker))


def test_out_of_memory_while_reading_blocks_fails_instead_of_dropping_queries(ray_executor):
    job = make_job_with_hook(ray_executor, lambda _: None)

    def iter_blocks():
        yield next(job.split_block(BLOCK))
        raise MemoryError

    with pytest.raises(JobError, match="while reading the queries"):
        list(job.iter_top_k(iter_blocks(), len(BLOCK.concepts), top_k=5))

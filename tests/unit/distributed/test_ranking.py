"""`RankingJob` in this process: out-of-memory retries, and resuming from stored blocks."""

from dataclasses import replace

import numpy as np
import pytest
from ranking_jobs import (
    BLOCK,
    FULL_TAXONOMY,
    MODEL,
    assert_job_recovers_from_out_of_memory,
    make_job_with_hook,
    make_local_job,
    rank_position_ids,
)

from taxograft.core.artifact_store import ArtifactStore
from taxograft.core.executor import LocalExecutor
from taxograft.core.storage_path import StoragePath
from taxograft.model.ranking.partitioning import PositionFilter

FIRST_IDS = ["c0", "c16", "c32"]
"""The first query of each task."""


@pytest.fixture
def artifact_store(tmp_path):
    return ArtifactStore(StoragePath.from_uri(tmp_path))


def rank_and_record_tasks(artifact_store, top_k=5, block=BLOCK, **job_options):
    """Return the position ids, and the first query id of each task that ran."""
    task_concepts = []
    job = make_job_with_hook(
        LocalExecutor(), task_concepts.append, artifact_store=artifact_store, **job_options
    )
    position_ids = rank_position_ids(job, top_k, block)
    return position_ids, [concepts.ids[0] for concepts in task_concepts]


def test_out_of_memory_shrinks_tasks_without_changing_results():
    assert_job_recovers_from_out_of_memory(LocalExecutor())


def test_resumed_job_ranks_only_unfinished_blocks(artifact_store):
    def interrupt_last_task(concepts):
        if concepts.ids[0] == FIRST_IDS[-1]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rank_position_ids(
            make_job_with_hook(LocalExecutor(), interrupt_last_task, artifact_store=artifact_store)
        )
    position_ids, ranked_ids = rank_and_record_tasks(artifact_store)
    assert ranked_ids == FIRST_IDS[-1:]
    np.testing.assert_array_equal(position_ids, rank_position_ids(make_local_job()))


@pytest.mark.parametrize(
    "changes",
    [
        {"model": replace(MODEL, id="other")},
        {"model": replace(MODEL, taxonomy=FULL_TAXONOMY)},
        {"position_filter": PositionFilter(leaves_only=True)},
        {"position_filter": PositionFilter(np.arange(111) > 3)},
        {"top_k": 6},
        {"block": replace(BLOCK, concepts=replace(BLOCK.concepts, ids=BLOCK.concepts.ids[::-1]))},
    ],
    ids=["model_id", "taxonomy", "leaves_only", "allowed_nodes", "top_k", "queries"],
)
def test_stored_blocks_are_not_reused_for_different_inputs(artifact_store, changes):
    rank_and_record_tasks(artifact_store)
    _, ranked_ids = rank_and_record_tasks(artifact_store, **changes)
    assert len(ranked_ids) == len(FIRST_IDS)


@pytest.mark.parametrize(
    "damage_file",
    [
        lambda path: path.write_bytes(path.read_bytes()[:100]),
        lambda path: path.write_bytes(path.read_bytes()[:-1000] + bytes(1000)),
        lambda path: path.unlink(),
    ],
    ids=["truncated", "zeroed", "missing"],
)
def test_damaged_block_is_ranked_again(artifact_store, tmp_path, damage_file):
    expected_ids, _ = rank_and_record_tasks(artifact_store)
    damage_file(min(path for path in (tmp_path / "ranked").iterdir() if path.suffix != ".json"))
    position_ids, ranked_ids = rank_and_record_tasks(artifact_store)
    assert len(ranked_ids) == 1
    np.testing.assert_array_equal(position_ids, expected_ids)
    assert rank_and_record_tasks(artifact_store)[1] == []

"""Decides whether a job is so small that starting Ray would take longer than its workers save."""

import sys
from collections.abc import Iterator, Sequence
from itertools import chain

import torch

from ..distributed.nodes import list_live_nodes
from ..model.config import Config
from ..taxonomy.formats.queries import ParsedQueryBlock

_MAX_SMALL_JOB_ITEMS = 200_000
"""The limit on one GPU or up to two cores, where Ray adds almost no parallelism."""
_MIN_SMALL_JOB_ITEMS = 2000
"""The limit on any number of devices."""


def is_small_job(item_count: int, *, is_data_parallel: bool = False) -> bool:
    """Return whether one process finishes the job sooner than Ray on this machine, or on a connected cluster.

    Args:
        item_count: The number of concepts, queries or word pairs.
        is_data_parallel: Whether the job trains a network that gains from every GPU, whatever `item_count` is.
    """
    if (ray := sys.modules.get("ray")) and ray.is_initialized() and len(list_live_nodes()) > 1:
        return item_count <= _MIN_SMALL_JOB_ITEMS and not is_data_parallel
    gpu_count = torch.cuda.device_count()
    if is_data_parallel and gpu_count > 1:
        return False
    # Ray saves the share of the work that the other devices take over, so each of them lowers the limit.
    other_device_count = (gpu_count or torch.get_num_threads()) - 1
    return item_count <= max(_MIN_SMALL_JOB_ITEMS, _MAX_SMALL_JOB_ITEMS // max(1, other_device_count))


def is_small_training_job(configs: Sequence[Config], item_count: int) -> bool:
    """Return `is_small_job` for a job that trains each of `configs` on `item_count` concepts and queries."""
    is_data_parallel = any(config.tuning or not config.uses_feature_ranker for config in configs)
    return is_small_job(item_count * len(configs), is_data_parallel=is_data_parallel)


def count_leading_queries(blocks: Iterator[ParsedQueryBlock]) -> tuple[int, Iterator[ParsedQueryBlock]]:
    """Return the number of queries, counted only until no small job has as many, and all of `blocks`."""
    leading_blocks, query_count = [], 0
    for block in blocks:
        leading_blocks.append(block)
        query_count += len(block.table)
        if not is_small_job(query_count):
            break
    return query_count, chain(leading_blocks, blocks)

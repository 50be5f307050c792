"""The exact rank of each true position among all positions, for evaluation.

The partition that owns a true position computes its key, and counts the negatives there that outrank it. Every
other partition then counts its own negatives against that key. No score matrix leaves a partition.
"""

from collections.abc import Iterator, Sized
from typing import NamedTuple

import numpy as np
import torch

from ...core.executor import Future
from ...core.ragged import RaggedArray, find_sorted_indices, get_sorted_unique
from ..spec import PartitionScorer
from .partitioned_index import PartitionedIndex
from .query_block import QueryBlock
from .score_keys import PADDING_KEY, pack_keys, unpack_keys


class PartialRankCounts(NamedTuple):
    """The result of the partitions that own the true positions. Both arrays are [true_position_count]."""

    keys: np.ndarray
    """The (score, position id) key of each true position; `PADDING_KEY` until its partition has scored it."""
    outranking_count: np.ndarray
    """The number of negatives in the same partition that have a greater key."""


def submit_exact_ranks(
    index: PartitionedIndex, block: Future[QueryBlock], neighbor_count: int, true_positions: RaggedArray
) -> Future[np.ndarray]:
    """Return the 1-based rank of each of `true_positions.values`, [true_position_count].

    `true_positions` has one row of position ids for each query of `block`.
    """
    submit_task = index.executor.submit_task
    _, queries = index.submit_retrieval(block, neighbor_count, exhaustive=True)
    partition_counts = index.submit_to_partitions(_count_local_outranking, queries, true_positions)
    local_counts = submit_task(_merge_local_counts, *partition_counts)
    remote_counts = index.submit_to_partitions(
        _count_remote_outranking, queries, true_positions, local_counts
    )
    return submit_task(_sum_rank_counts, true_positions, local_counts, *remote_counts)


def compute_exact_ranks(
    index: PartitionedIndex, block: QueryBlock, neighbor_count: int, true_positions: RaggedArray
) -> np.ndarray:
    """Run `submit_exact_ranks` on `block` and return its result, [true_position_count]."""
    return submit_exact_ranks(
        index, index.executor.put_object(block), neighbor_count, true_positions
    ).get_result()


@torch.inference_mode()
def _count_local_outranking(
    scorer: PartitionScorer, queries: Sized, true_positions: RaggedArray
) -> PartialRankCounts:
    """Score the true positions that this partition owns, and count its negatives that outrank each."""
    keys = np.full(len(true_positions.values), PADDING_KEY)
    outranking_count = np.zeros(len(true_positions.values), np.int64)
    is_local = find_sorted_indices(scorer.partition.position_ids, true_positions.values) >= 0
    for value_indices, positive_keys, negative_keys in _iter_query_keys(
        scorer, queries, true_positions, is_local
    ):
        _, positive_ids = unpack_keys(positive_keys)
        order = np.argsort(positive_ids)
        key_indices = find_sorted_indices(positive_ids[order], true_positions.values[value_indices])
        keys[value_indices] = np.append(positive_keys[order], PADDING_KEY)[key_indices]
        outranking_count[value_indices] = _count_greater_keys(negative_keys, keys[value_indices])
    return PartialRankCounts(keys, outranking_count)


def _merge_local_counts(*partition_counts: PartialRankCounts) -> PartialRankCounts:
    keys = np.stack([counts.keys for counts in partition_counts])
    outranking_counts = np.stack([counts.outranking_count for counts in partition_counts])
    return PartialRankCounts(keys.max(axis=0), outranking_counts.sum(axis=0))


@torch.inference_mode()
def _count_remote_outranking(
    scorer: PartitionScorer, queries: Sized, true_positions: RaggedArray, local_counts: PartialRankCounts
) -> np.ndarray:
    """Count this partition's negatives that outrank each true position of another partition."""
    outranking_count = np.zeros_like(local_counts.outranking_count)
    is_remote = find_sorted_indices(scorer.partition.position_ids, true_positions.values) < 0
    for value_indices, _, negative_keys in _iter_query_keys(scorer, queries, true_positions, is_remote):
        outranking_count[value_indices] = _count_greater_keys(negative_keys, local_counts.keys[value_indices])
    return outranking_count


def _iter_query_keys(
    scorer: PartitionScorer, queries: Sized, true_positions: RaggedArray, is_selected: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Score each query that has a true position in the mask `is_selected`, [true_position_count].

    Yields:
        The indices of its selected entries in `true_positions.values`, the keys of its true positions in this
        partition, and the keys of its negatives in this partition.
    """
    query_indices = get_sorted_unique(true_positions.row_indices[is_selected])
    for tile in scorer.score_queries(queries, query_indices):
        tile_position_ids = tile.position_ids.expand_as(tile.scores).cpu().numpy()
        tile_keys = pack_keys(tile.scores, tile.position_ids).cpu().numpy()
        for query_index, keys, position_ids in zip(tile.query_indices, tile_keys, tile_position_ids):
            value_indices = np.arange(
                true_positions.starts[query_index], true_positions.starts[query_index + 1]
            )
            is_positive = np.isin(position_ids, true_positions[query_index])
            yield value_indices[is_selected[value_indices]], keys[is_positive], keys[~is_positive]


def _count_greater_keys(keys: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return, for each threshold, the number of `keys` that are greater."""
    sorted_keys = np.sort(keys[keys > thresholds.min()])
    return len(sorted_keys) - np.searchsorted(sorted_keys, thresholds, side="right")


def _sum_rank_counts(
    true_positions: RaggedArray, local_counts: PartialRankCounts, *remote_counts: np.ndarray
) -> np.ndarray:
    """Add the outranking negatives and the outranking true positions of the same query.

    True positions are compared only by the keys from their own partitions, so that a rounding difference between
    two passes cannot make one outrank itself.
    """
    keys, query_indices = local_counts.keys, true_positions.row_indices
    best_first_order = np.lexsort((~keys, query_indices))
    outranking_positive_count = np.empty(len(keys), np.int64)
    outranking_positive_count[best_first_order] = np.arange(len(keys)) - true_positions.starts[query_indices]
    return 1 + outranking_positive_count + local_counts.outranking_count + np.sum(remote_counts, axis=0)

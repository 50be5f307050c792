"""Global batches, which do not depend on the world size, and each rank's slice of them."""

from collections.abc import Sequence

import numpy as np

type BatchIndices = list[tuple[int, np.ndarray]]
"""Pairs of a dataset index and row indices in that dataset."""


def sample_global_batches(
    dataset_sizes: Sequence[int], batch_size: int, seed: int, epoch: int
) -> list[BatchIndices]:
    """Return one epoch's batches in random order. Every example occurs once.

    Each dataset in a batch costs a forward pass, so a full batch comes from one dataset. Only the datasets'
    remainders are combined.
    """
    generator = np.random.default_rng([seed, 2, epoch])
    batches: list[BatchIndices] = []
    remainders: BatchIndices = []
    for dataset_index in generator.permutation(len(dataset_sizes)).tolist():
        row_count = dataset_sizes[dataset_index]
        for rows in np.split(generator.permutation(row_count), range(batch_size, row_count, batch_size)):
            if len(rows) == batch_size:
                batches.append([(dataset_index, rows)])
                continue
            if count_examples(remainders) + len(rows) > batch_size:
                batches.append(remainders)
                remainders = []
            remainders.append((dataset_index, rows))
    if remainders:
        batches.append(remainders)
    return [batches[index] for index in generator.permutation(len(batches))]


def count_examples(batch: BatchIndices) -> int:
    """Return the number of rows in `batch`, over all its datasets."""
    return sum(len(rows) for _, rows in batch)


def get_rank_slice(batch: BatchIndices, rank: int, world_size: int) -> BatchIndices:
    """Return the micro-batch of `rank`. It can be empty if `world_size` exceeds the number of examples.

    The slice is contiguous, so that it spans few datasets.
    """
    example_count = count_examples(batch)
    start, stop = example_count * rank // world_size, example_count * (rank + 1) // world_size
    micro_batch = []
    for dataset_index, rows in batch:
        local_rows = rows[max(start, 0) : max(stop, 0)]
        if len(local_rows):
            micro_batch.append((dataset_index, local_rows))
        start, stop = start - len(rows), stop - len(rows)
    return micro_batch

"""Classifies a stream of pairs with a saved model, in blocks, on the executor's worker pool."""

import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import batched, chain, islice
from typing import NamedTuple

import numpy as np
import torch

from ...core.executor import Executor, LocalExecutor
from ...core.storage_path import StoragePath
from ...distributed.shared_storage import verify_shared_storage
from ...model.manifest import copy_model
from ...relations.extraction.path_store import WordPair
from ...relations.predictor import RelationEnsemble, RelationPredictor
from ...relations.serialization import load_relation_model
from ..context import open_executor
from ..options import RunOptions

PAIRS_PER_BLOCK = 16_384
BLOCKS_PER_WORKER = 32
"""`map_shards` reads ahead without limit, so a long stream is passed in windows of this many blocks for each worker.
That bounds the memory, at the cost of starting a pool for each window."""


class ClassifiedBlock(NamedTuple):
    """The results for consecutive pairs."""

    pairs: list[WordPair]
    probabilities: np.ndarray
    """[pair_count, relation_count]"""
    has_path: np.ndarray
    """Boolean, [pair_count]."""


class _PairBlock(NamedTuple):
    block_index: int
    pairs: list[WordPair]


type _BlockResult = tuple[np.ndarray, np.ndarray]
"""The `probabilities` and `has_path` of a `ClassifiedBlock`."""


def classify_pairs(
    ensemble: RelationEnsemble,
    model_directory: StoragePath,
    pairs: Iterable[WordPair],
    staging_directory: StoragePath | None,
    options: RunOptions,
) -> Generator[ClassifiedBlock]:
    """Yield the results for `pairs`, in order. `ensemble` is the model in `model_directory`.

    A single block needs no Ray. On several nodes, a local model is copied to `staging_directory` until the
    generator is closed. If that is `None`, this process classifies all pairs.
    """
    pair_lists = map(list, batched(pairs, PAIRS_PER_BLOCK, strict=False))
    blocks = (_PairBlock(block_index, block_pairs) for block_index, block_pairs in enumerate(pair_lists))
    first_blocks = list(islice(blocks, 2))
    with ExitStack() as stack:
        executor = stack.enter_context(open_executor(options, is_small=len(first_blocks) < 2))
        if staging_directory:
            staged_directory = _stage_model(executor, model_directory, staging_directory, stack)
            if staged_directory != model_directory:
                ensemble = load_relation_model(staged_directory)
        elif executor.node_count > 1 and model_directory.is_local:
            executor = LocalExecutor()
        window_size = BLOCKS_PER_WORKER * executor.worker_count
        for window in batched(chain(first_blocks, blocks), window_size, strict=False):
            yield from _classify_in_order(executor, ensemble, window)


def _stage_model(
    executor: Executor, model_directory: StoragePath, staging_directory: StoragePath, stack: ExitStack
) -> StoragePath:
    """Return a model directory that every worker can read. `stack` removes it if it is a copy."""

    def copy_to_shared_storage(destination: StoragePath) -> None:
        stack.callback(destination.remove)
        verify_shared_storage(executor, destination, str(staging_directory))
        copy_model(model_directory, "relations", destination)

    destination = staging_directory / f".model-{uuid.uuid4().hex}"
    return executor.stage_for_workers(model_directory, destination, copy_to_shared_storage)


def _classify_in_order(
    executor: Executor, ensemble: RelationEnsemble, blocks: tuple[_PairBlock, ...]
) -> Iterator[ClassifiedBlock]:
    """Blocks complete in any order, so each is buffered until its predecessors are yielded."""
    buffered_blocks: dict[int, ClassifiedBlock] = {}
    next_index = blocks[0].block_index
    create_classifier = partial(_create_block_classifier, ensemble)
    for block, (probabilities, has_path) in executor.map_shards(create_classifier, blocks, "prediction"):
        buffered_blocks[block.block_index] = ClassifiedBlock(block.pairs, probabilities, has_path)
        while next_index in buffered_blocks:
            yield buffered_blocks.pop(next_index)
            next_index += 1


def _create_block_classifier(
    ensemble: RelationEnsemble, thread_count: int | None
) -> Callable[[_PairBlock], _BlockResult]:
    if thread_count:
        torch.set_num_threads(thread_count)
    predictor = RelationPredictor(ensemble)

    def classify_block(block: _PairBlock) -> _BlockResult:
        paths_by_pair = predictor.find_paths(block.pairs)
        has_path = np.array([bool(paths) for paths in paths_by_pair])
        return predictor.compute_probabilities(block.pairs, paths_by_pair), has_path

    return classify_block

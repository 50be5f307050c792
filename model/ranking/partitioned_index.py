"""A taxonomy index that is split into partitions on an executor, and the first pass over those partitions."""

import uuid
import weakref
from collections.abc import Callable, Sized
from dataclasses import dataclass, field

import numpy as np
import torch

from ...core.executor import CompletedFuture, Executor, Future, LocalExecutor
from ...taxonomy.positions import PositionIndex
from ..spec import PartitionScorer, QueryPreprocessor, TaxonomyIndex
from .device_cache import get_device_scorer, release_device_scorers
from .partitioning import PositionFilter, split_nodes_depth_first
from .query_block import QueryBlock
from .retrieval import NearestNeighbors, RetrievalFeatures


@dataclass(frozen=True)
class PartitionedIndex:
    """Futures of a preprocessor and of one scorer per partition, with the executor that holds them."""

    executor: Executor
    positions: PositionIndex
    preprocessor: Future[QueryPreprocessor]
    scorers: list[Future[PartitionScorer]]
    preprocessor_requires_gpu: bool = False
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    """Identifies the copies of the scorers that each process keeps on its device."""

    def __post_init__(self) -> None:
        weakref.finalize(self, release_device_scorers, self.id)

    @classmethod
    def from_future(
        cls,
        executor: Executor,
        index: Future[TaxonomyIndex],
        positions: PositionIndex,
        position_filter: PositionFilter,
        partition_size: int,
        preprocessor_requires_gpu: bool = False,
    ) -> PartitionedIndex:
        """Submit one task per partition of at most `partition_size` anchor nodes."""
        node_ranges = split_nodes_depth_first(positions, position_filter, partition_size)
        preprocessor = executor.submit_task(_get_preprocessor, index)
        scorers = [executor.submit_task(_build_scorer, index, owned_nodes) for owned_nodes in node_ranges]
        return cls(executor, positions, preprocessor, scorers, preprocessor_requires_gpu)

    @classmethod
    def from_index(
        cls,
        index: TaxonomyIndex,
        positions: PositionIndex,
        position_filter: PositionFilter,
        partition_size: int,
    ) -> PartitionedIndex:
        """Partition `index` in this process."""
        return cls.from_future(
            LocalExecutor(), CompletedFuture(index), positions, position_filter, partition_size
        )

    def submit_to_partitions[T](self, function: Callable[..., T], *arguments: object) -> list[Future[T]]:
        """Submit `function(scorer, *arguments)` for each partition, with the scorer on the task's device."""
        return [
            self.executor.submit_task(
                _PartitionTask(function, self.id, partition_index), scorer, *arguments, requires_gpu=True
            )
            for partition_index, scorer in enumerate(self.scorers)
        ]

    def submit_retrieval(
        self, block: Future[QueryBlock], neighbor_count: int, exhaustive: bool
    ) -> tuple[Future[NearestNeighbors], Future[Sized]]:
        """Submit the first pass. Return the neighbors among all partitions, and the input of the scorers."""
        submit_task = self.executor.submit_task
        features = submit_task(_build_retrieval_features, self.preprocessor, block)
        partition_neighbors = self.submit_to_partitions(_find_neighbors, features, neighbor_count)
        neighbors = submit_task(NearestNeighbors.merge_partitions, *partition_neighbors)
        queries = submit_task(
            _prepare_queries,
            self.preprocessor,
            block,
            features,
            neighbors,
            exhaustive,
            requires_gpu=self.preprocessor_requires_gpu,
        )
        return neighbors, queries


@dataclass(frozen=True)
class _PartitionTask[T]:
    """Calls a function with the copy of a scorer that this process keeps on its device."""

    func: Callable[..., T]
    """Named as in `functools.partial`, so that the task gets the function's name."""
    index_id: uuid.UUID
    partition_index: int

    def __call__(self, scorer: PartitionScorer, *arguments: object) -> T:
        return self.func(get_device_scorer(scorer, self.index_id, self.partition_index), *arguments)


def _get_preprocessor(index: TaxonomyIndex) -> QueryPreprocessor:
    return index.preprocessor


@torch.inference_mode()
def _build_scorer(index: TaxonomyIndex, owned_nodes: np.ndarray) -> PartitionScorer:
    return index.build_scorer(owned_nodes)


def _build_retrieval_features(preprocessor: QueryPreprocessor, block: QueryBlock) -> RetrievalFeatures:
    return preprocessor.build_retrieval_features(block.concepts, block.embeddings)


def _find_neighbors(
    scorer: PartitionScorer, features: RetrievalFeatures, neighbor_count: int
) -> NearestNeighbors:
    return scorer.neighbor_index.find_neighbors(features, neighbor_count)


@torch.inference_mode()
def _prepare_queries(
    preprocessor: QueryPreprocessor,
    block: QueryBlock,
    features: RetrievalFeatures,
    neighbors: NearestNeighbors,
    exhaustive: bool,
) -> Sized:
    return preprocessor.prepare_queries(block.concepts, features, neighbors, exhaustive)

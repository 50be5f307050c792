"""The second ranking pass: the best positions in each partition, and their exact merge."""

from collections.abc import Sized
from dataclasses import dataclass

import numpy as np
import torch

from ...core.executor import Future
from ..spec import PartitionScorer
from .partitioned_index import PartitionedIndex
from .query_block import QueryBlock
from .retrieval import NearestNeighbors
from .score_keys import PADDING_KEY, merge_top_k_keys, select_top_k_keys


@dataclass(frozen=True)
class TopKResult:
    """The best positions and the nearest nodes of each query of a block."""

    keys: np.ndarray
    """[query_count, top_k]: packed (score, position id) keys, best first."""
    neighbors: NearestNeighbors

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> TopKResult:
        """Invert `to_arrays`."""
        return cls(arrays["keys"], NearestNeighbors(arrays["by_retrieval_score"], arrays["by_cosine"]))

    @classmethod
    def concatenate(cls, *parts: TopKResult) -> TopKResult:
        """Return the result for the queries of all `parts`, in order."""
        neighbors = NearestNeighbors(
            np.concatenate([part.neighbors.by_retrieval_score for part in parts]),
            np.concatenate([part.neighbors.by_cosine for part in parts]),
        )
        return cls(np.concatenate([part.keys for part in parts]), neighbors)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays by name, for storage."""
        return {
            "keys": self.keys,
            "by_retrieval_score": self.neighbors.by_retrieval_score,
            "by_cosine": self.neighbors.by_cosine,
        }


def submit_top_k(
    index: PartitionedIndex,
    block: Future[QueryBlock],
    neighbor_count: int,
    top_k: int,
    exhaustive: bool = False,
) -> Future[TopKResult]:
    """Submit both passes for `block`. With `exhaustive`, every position is scored, not only the candidates."""
    neighbors, queries = index.submit_retrieval(block, neighbor_count, exhaustive)
    partition_keys = index.submit_to_partitions(compute_partition_top_k, queries, top_k)
    return index.executor.submit_task(_merge_partition_top_k, neighbors, top_k, *partition_keys)


def rank_top_k(
    index: PartitionedIndex, block: QueryBlock, neighbor_count: int, top_k: int, exhaustive: bool = False
) -> TopKResult:
    """Run `submit_top_k` on `block` and return its result."""
    return submit_top_k(
        index, index.executor.put_object(block), neighbor_count, top_k, exhaustive
    ).get_result()


@torch.inference_mode()
def compute_partition_top_k(scorer: PartitionScorer, queries: Sized, top_k: int) -> np.ndarray:
    """Return each query's best (score, position id) keys in one partition, [query_count, top_k]."""
    keys = np.full((len(queries), top_k), PADDING_KEY)
    for query_indices, scores, position_ids in scorer.score_queries(queries, np.arange(len(queries))):
        keys[query_indices] = select_top_k_keys(scores, position_ids, top_k)
    return keys


def _merge_partition_top_k(
    neighbors: NearestNeighbors, top_k: int, *partition_keys: np.ndarray
) -> TopKResult:
    return TopKResult(merge_top_k_keys(list(partition_keys), top_k), neighbors)

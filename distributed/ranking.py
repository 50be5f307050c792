"""The ranking stage: blocks of queries against partitions of the positions, as a stream of tasks."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..core.artifact_store import Artifact, ArtifactStore
from ..core.errors import JobError
from ..core.executor import CompletedFuture, Executor, Future, ProgressCallback
from ..core.hashing import compute_fingerprint
from ..core.ragged import RaggedArray
from ..core.tensor_io import read_arrays, write_arrays
from ..model.completion_model import CompletionModel, IndexedModel
from ..model.ranking.partitioning import MIN_QUERIES_PER_WORKER, PositionFilter
from ..model.ranking.query_block import QueryBlock
from ..model.ranking.top_k import TopKResult
from .retry import is_caused_by_out_of_memory

_GPU_BLOCK_SIZE_MULTIPLIER = 4
_OUT_OF_MEMORY_DIVISOR = 4
_ARTIFACT_KIND = "ranked"

type _Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class QueryBlockRef:
    """A block of queries as the driver holds it: the text is local, and the embeddings are on the executor."""

    table: pa.Table
    """The concepts, with the user's other columns."""
    block: Future[QueryBlock]


class _BlockSlice(NamedTuple):
    """The queries of one task."""

    block: Future[QueryBlock]
    query_indices: np.ndarray
    """[query_count]: their indices among all queries of the job."""


def get_block_size_multiplier(executor: Executor) -> int:
    """Return the factor by which a task on `executor` is larger than `ModelSpec.block_size`."""
    return _GPU_BLOCK_SIZE_MULTIPLIER if executor.gpu_count else 1


class RankingJob:
    """Ranks blocks of queries with one model, resumes from stored blocks, and shrinks tasks on out-of-memory.

    Workers build the partitions. Each is one object in Ray's object store, and a worker with a GPU keeps a copy there.
    """

    def __init__(
        self,
        executor: Executor,
        model: CompletionModel,
        position_filter: PositionFilter,
        artifact_store: ArtifactStore | None = None,
        indexed_model: IndexedModel | None = None,
        query_count: int | None = None,
    ) -> None:
        """Index `model` on `executor`, unless `indexed_model` is given.

        With `artifact_store`, each finished block is stored, and a later run reads it instead of ranking it.
        With `query_count`, there are enough partitions for every worker to have a task.
        """
        self.executor = executor
        self.model = model
        self.indexed_model = indexed_model or model.build_index(position_filter, executor, query_count)
        self.positions = self.indexed_model.positions
        self.queries_per_task = model.spec.block_size * get_block_size_multiplier(executor)
        self._artifact_store = artifact_store
        self._fingerprint = artifact_store and compute_fingerprint(
            model.id, model.taxonomy.fingerprint, position_filter.allowed_nodes, position_filter.leaves_only
        )

    def iter_top_k(
        self, blocks: Iterable[QueryBlockRef], query_count: int, top_k: int
    ) -> Iterator[TopKResult]:
        """Yield the result of each block, in order. `query_count` is the total over all blocks."""

        def submit_block(slices: Iterable[_BlockSlice]) -> Future[_Arrays]:
            results = [self.indexed_model.submit_top_k(block, top_k) for block, _ in slices]
            return self.executor.submit_task(_concatenate_top_k, *results)

        return map(TopKResult.from_arrays, self._iter_block_results(blocks, query_count, submit_block, top_k))

    def rank_block(self, block: QueryBlock, top_k: int) -> TopKResult:
        """Return the `top_k` best positions of every query of `block`, which may have any size."""
        return TopKResult.concatenate(*self.iter_top_k(self.split_block(block), len(block.concepts), top_k))

    def compute_exact_ranks(
        self, block: QueryBlock, true_positions: RaggedArray, report_progress: ProgressCallback
    ) -> RaggedArray:
        """Return the rank of each true position among all positions, in the layout of `true_positions`."""

        def submit_block(slices: Iterable[_BlockSlice]) -> Future[_Arrays]:
            slice_ranks = [
                self.indexed_model.submit_exact_ranks(block_slice, true_positions.take_rows(query_indices))
                for block_slice, query_indices in slices
            ]
            return self.executor.submit_task(_concatenate_ranks, *slice_ranks)

        request_key = compute_fingerprint(true_positions.starts, true_positions.values)
        block_results = self._iter_block_results(
            self.split_block(block), len(true_positions), submit_block, request_key
        )
        ranks: list[np.ndarray] = []
        report_progress(0, len(true_positions.values), "")
        for arrays in block_results:
            ranks.append(arrays["ranks"])
            report_progress(sum(map(len, ranks)), len(true_positions.values), "")
        return RaggedArray(true_positions.starts, np.concatenate(ranks))

    def compute_component_scores(self, block: QueryBlock) -> tuple[TopKResult, np.ndarray]:
        """Return the reranker's candidates and their scores, [query_count, position_count, component_count]."""

        def submit_block(slices: Iterable[_BlockSlice]) -> Future[_Arrays]:
            results = [self.indexed_model.submit_component_scores(block_slice) for block_slice, _ in slices]
            return self.executor.submit_task(_concatenate_component_scores, *results)

        block_results = list(
            self._iter_block_results(self.split_block(block), len(block.concepts), submit_block)
        )
        candidates = TopKResult.concatenate(*map(TopKResult.from_arrays, block_results))
        return candidates, np.concatenate([arrays["component_scores"] for arrays in block_results])

    def split_block(self, block: QueryBlock) -> Iterator[QueryBlockRef]:
        """Yield `block` in slices of one task each, which are put on the executor as they are consumed."""
        slice_size = self._get_slice_size(len(block.concepts))
        for start in range(0, len(block.concepts), slice_size):
            block_slice = block.slice_rows(start, start + slice_size)
            yield QueryBlockRef(block_slice.concepts.to_table(), self.executor.put_object(block_slice))

    def _iter_block_results(
        self,
        blocks: Iterable[QueryBlockRef],
        query_count: int,
        submit_block: Callable[[Iterable[_BlockSlice]], Future[_Arrays]],
        request_key: int | str | None = None,
    ) -> Iterator[_Arrays]:
        """Yield the result of `submit_block` for each block, and retry with smaller slices on out-of-memory.

        `request_key` identifies what `submit_block` computes. Results are stored only if it is given.
        """
        remaining_blocks = _iter_with_offsets(blocks)
        pending_blocks: deque[tuple[QueryBlockRef, int]] = deque()

        def submit_or_load(block_ref: QueryBlockRef, offset: int) -> Future[_Arrays]:
            # Lazy: a stored block submits no task.
            slices = self._iter_slices(block_ref, offset, query_count)
            if self._artifact_store is None or request_key is None:
                return submit_block(slices)
            artifact = self._artifact_store.get_artifact(
                _ARTIFACT_KIND, self._fingerprint, request_key, block_ref.table.to_pydict()
            )
            if stored_path := artifact.find_verified_path():
                return CompletedFuture(read_arrays(stored_path))
            return self.executor.submit_task(_store_arrays, submit_block(slices), artifact)

        def iter_futures() -> Iterator[Future[_Arrays]]:
            for block_ref, offset in list(pending_blocks):
                yield submit_or_load(block_ref, offset)
            for block_ref, offset in remaining_blocks:
                pending_blocks.append((block_ref, offset))
                yield submit_or_load(block_ref, offset)

        while True:
            try:
                for result in self.executor.iter_results(iter_futures()):
                    pending_blocks.popleft()
                    yield result
                return
            except Exception as error:
                if not (pending_blocks and is_caused_by_out_of_memory(error)):
                    raise
                failed_block, _ = pending_blocks[0]
                failed_size = min(self.queries_per_task, len(failed_block.table))
                self.queries_per_task = failed_size // _OUT_OF_MEMORY_DIVISOR
                if not self.queries_per_task:
                    raise JobError("Ranking ran out of memory, even for the smallest block.") from error

    def _iter_slices(self, block_ref: QueryBlockRef, offset: int, query_count: int) -> Iterator[_BlockSlice]:
        """Yield the block in slices of one task each. `offset` is the number of queries in earlier blocks."""
        rows, slice_size = np.arange(len(block_ref.table)), self._get_slice_size(query_count)
        if len(rows) <= slice_size:
            yield _BlockSlice(block_ref.block, offset + rows)
            return
        for slice_rows in np.array_split(rows, math.ceil(len(rows) / slice_size)):
            start, stop = slice_rows[0], slice_rows[-1] + 1
            block_slice = self.executor.submit_task(QueryBlock.slice_rows, block_ref.block, start, stop)
            yield _BlockSlice(block_slice, offset + slice_rows)

    def _get_slice_size(self, query_count: int) -> int:
        """Return a task size that fits in memory, and that spreads `query_count` queries over all workers."""
        queries_per_worker = math.ceil(query_count / self.executor.worker_count)
        return min(self.queries_per_task, max(queries_per_worker, MIN_QUERIES_PER_WORKER))


def _iter_with_offsets(blocks: Iterable[QueryBlockRef]) -> Iterator[tuple[QueryBlockRef, int]]:
    """Yield each block with the number of queries in earlier blocks."""
    offset = 0
    try:
        for block_ref in blocks:
            yield block_ref, offset
            offset += len(block_ref.table)
    except Exception as error:
        # A generator that has raised is exhausted, so a retry would silently omit the remaining blocks.
        if is_caused_by_out_of_memory(error):
            raise JobError(
                f"Ran out of memory while reading the queries, after {offset:,} of them."
            ) from error
        raise


def _concatenate_top_k(*results: TopKResult) -> _Arrays:
    return TopKResult.concatenate(*results).to_arrays()


def _concatenate_ranks(*ranks: np.ndarray) -> _Arrays:
    return {"ranks": np.concatenate(ranks)}


def _concatenate_component_scores(*results: tuple[TopKResult, np.ndarray]) -> _Arrays:
    candidates, component_scores = zip(*results)
    return _concatenate_top_k(*candidates) | {"component_scores": np.concatenate(component_scores)}


def _store_arrays(arrays: _Arrays, artifact: Artifact) -> _Arrays:
    with artifact.open_writer() as path:
        write_arrays(arrays, path)
    return arrays

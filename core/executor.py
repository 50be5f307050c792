"""The interface through which stages run their tasks, and its in-process implementation.

`taxograft.distributed.ray_executor` implements it on Ray.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

import psutil

if TYPE_CHECKING:
    from .storage_path import StoragePath

type ProgressCallback = Callable[[float, float, str], None]
"""Receives the completed amount, the total amount and a status message."""

type ShardProcessorFactory[ShardT, ResultT] = Callable[[int | None], Callable[[ShardT], ResultT]]
"""Initializes a worker with a thread count (None for all cores), and returns the function that processes a shard."""


class Future[T](ABC):
    """A handle to a task's result or to a stored object. It can be pickled and sent to workers."""

    @abstractmethod
    def get_result(self) -> T:
        """Block until the value is available and return it, or raise the task's error."""

    @abstractmethod
    def to_task_argument(self) -> object:
        """Return what a scheduler passes to a dependent task, without blocking."""


class CompletedFuture[T](Future[T]):
    """A future whose value is in this process."""

    def __init__(self, value: T) -> None:
        self._value = value

    def get_result(self) -> T:
        """Return the value."""
        return self._value

    def to_task_argument(self) -> object:
        """Return the value."""
        return self._value


class Executor(Protocol):
    """Runs tasks, on a Ray cluster or in this process."""

    @property
    def worker_count(self) -> int:
        """The number of tasks with `requires_gpu` that run concurrently: one per GPU or, with none, per core."""

    @property
    def cpu_worker_count(self) -> int:
        """The number of other tasks that run concurrently. With GPUs, they use the remaining cores."""

    @property
    def worker_memory_bytes(self) -> float:
        """The host memory that one task may use."""

    @property
    def gpu_count(self) -> int:
        """The number of GPUs that the executor schedules."""

    @property
    def node_count(self) -> int:
        """The number of nodes. With more than one, workers may not see this process's local files."""

    @property
    def ray_node_ids(self) -> list[str]:
        """The ids of the Ray nodes. Empty if tasks run in this process."""

    def submit_task[T](
        self, function: Callable[..., T], *arguments: object, requires_gpu: bool = False
    ) -> Future[T]:
        """Schedule `function(*arguments)`. An argument that is a `Future` is replaced by its value.

        With `requires_gpu`, the task reserves a GPU if the executor has any.
        """

    def run_task[T](self, function: Callable[..., T], *arguments: object, requires_gpu: bool = False) -> T:
        """Submit a task and return its result."""

    def put_object[T](self, value: T) -> Future[T]:
        """Store `value` once, so that passing it to many tasks does not copy it for each."""

    def iter_results[T](self, futures: Iterable[Future[T]]) -> Iterator[T]:
        """Yield the results in order. `futures` is consumed lazily, which bounds the memory of a long stream."""

    def prefetch_to_driver(self, futures: Sequence[Future[object]]) -> Iterator[None]:
        """Yield once for each of `futures`, as its value reaches the driver's node. Raise a task's error."""

    def map_shards[ShardT, ResultT](
        self,
        create_processor: ShardProcessorFactory[ShardT, ResultT],
        shards: Iterable[ShardT],
        stage_name: str,
    ) -> Iterator[tuple[ShardT, ResultT]]:
        """Process `shards` on a pool of stateful workers, and yield each once with its result, in any order.

        `shards` is consumed as fast as possible, possibly on another thread while the first are processed.
        A processor must be idempotent, since a shard is retried after a failure. Results pass through the driver, so
        it writes large outputs to storage.
        `stage_name`, such as "embedding", appears in error messages.
        """

    def stage_for_workers(
        self, source: StoragePath, destination: StoragePath, copy: Callable[[StoragePath], object]
    ) -> StoragePath:
        """Return a path from which every worker can read the contents of `source`.

        That is `source`, unless it is local and the cluster has several nodes. Then `copy(destination)` is called,
        once for each destination, and `destination` is returned. It must be on storage that all nodes share.
        """


class LocalExecutor(Executor):
    """Runs each task immediately in this process, for jobs that take less time than starting Ray."""

    def __init__(self, gpu_count: int = 0) -> None:
        """`gpu_count` is 1 if this process computes on a GPU. Stages then select larger shards and blocks."""
        self._gpu_count = gpu_count

    @property
    def worker_count(self) -> int:
        return 1

    @property
    def cpu_worker_count(self) -> int:
        return 1

    @property
    def worker_memory_bytes(self) -> float:
        return float(psutil.virtual_memory().total)

    @property
    def gpu_count(self) -> int:
        return self._gpu_count

    @property
    def node_count(self) -> int:
        return 1

    @property
    def ray_node_ids(self) -> list[str]:
        return []

    def submit_task[T](
        self, function: Callable[..., T], *arguments: object, requires_gpu: bool = False
    ) -> Future[T]:
        """Run the task now, and return its completed future."""
        return CompletedFuture(self.run_task(function, *arguments))

    def run_task[T](self, function: Callable[..., T], *arguments: object, requires_gpu: bool = False) -> T:
        """Call `function`, with each future among `arguments` replaced by its value."""
        values = [
            argument.get_result() if isinstance(argument, Future) else argument for argument in arguments
        ]
        return function(*values)

    def put_object[T](self, value: T) -> Future[T]:
        """Wrap `value` without copying it."""
        return CompletedFuture(value)

    def iter_results[T](self, futures: Iterable[Future[T]]) -> Iterator[T]:
        """Yield the results in order."""
        return (future.get_result() for future in futures)

    def prefetch_to_driver(self, futures: Sequence[Future[object]]) -> Iterator[None]:
        """Yield once for each of `futures`, whose values are already in this process."""
        return (None for _ in futures)

    def map_shards[ShardT, ResultT](
        self,
        create_processor: ShardProcessorFactory[ShardT, ResultT],
        shards: Iterable[ShardT],
        stage_name: str,
    ) -> Iterator[tuple[ShardT, ResultT]]:
        """Process `shards` in order. With no shard, no processor is created."""
        shards = list(shards)
        if not shards:
            return
        process_shard = create_processor(None)
        for shard in shards:
            yield shard, process_shard(shard)

    def stage_for_workers(
        self, source: StoragePath, destination: StoragePath, copy: Callable[[StoragePath], object]
    ) -> StoragePath:
        """Return `source`: the only worker is this process."""
        return source

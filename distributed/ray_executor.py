"""The `Executor` that runs tasks on a Ray cluster.

Ray is imported inside the functions, since it reads the settings of `connection.py` at import time.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from ..core.executor import Executor, Future, ShardProcessorFactory
from ..core.storage_path import StoragePath
from .nodes import discover_nodes, discover_responsive_nodes
from .resources import ClusterResources
from .retry import MAX_RETRIES
from .shard_map import map_shards_on_actors

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.remote_function import RemoteFunction

# CUDA reads CUDA_VISIBLE_DEVICES once per process. A worker process that runs many tasks must therefore see all
# GPUs, and select the assigned one for each task.
GPU_TASK_RUNTIME_ENV = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}}
_MAX_PENDING_FUTURES_PER_GPU = 8


@dataclass(frozen=True)
class RayFuture[T](Future[T]):
    """A future whose value is in Ray's object store."""

    object_ref: ObjectRef

    def get_result(self) -> T:
        """Fetch the value from the object store."""
        import ray

        return ray.get(self.object_ref)

    def to_task_argument(self) -> ObjectRef:
        """Return the object reference, which Ray resolves before it starts a dependent task."""
        return self.object_ref


@dataclass(frozen=True)
class RayExecutor(Executor):
    """Runs tasks on the Ray cluster that this process is connected to. `open_ray_executor` creates one."""

    resources: ClusterResources
    _staged_paths: set[str] = field(default_factory=set, repr=False, compare=False)

    @property
    def worker_count(self) -> int:
        return self.resources.worker_count

    @property
    def cpu_worker_count(self) -> int:
        return self.resources.cpu_worker_count

    @property
    def worker_memory_bytes(self) -> float:
        return self.resources.worker_memory_bytes

    @property
    def gpu_count(self) -> int:
        return self.resources.gpu_count

    @property
    def node_count(self) -> int:
        return len(self.resources.nodes)

    @property
    def ray_node_ids(self) -> list[str]:
        return [node.node_id for node in self.resources.nodes]

    def refresh_nodes(self) -> RayExecutor:
        """Return an executor for the nodes that are alive now."""
        return replace(self, resources=replace(self.resources, nodes=discover_nodes(self.resources.nodes)))

    def refresh_free_resources(self) -> RayExecutor:
        """Return an executor for the resources that are free now. Call it while this job runs no task."""
        nodes = discover_nodes(uses_gpus=self.resources.uses_gpus)
        return replace(self, resources=replace(self.resources, nodes=nodes))

    def refresh_responsive_nodes(self) -> RayExecutor:
        """Return an executor for the nodes that have survived a failure."""
        nodes = discover_responsive_nodes(self.resources.nodes)
        return replace(self, resources=replace(self.resources, nodes=nodes))

    def submit_task[T](
        self, function: Callable[..., T], *arguments: object, requires_gpu: bool = False
    ) -> Future[T]:
        """Schedule a Ray task, which Ray retries if its worker, its node or the storage fails."""
        resources = self.resources.get_task_resources(requires_gpu)
        options: dict[str, Any] = {
            "name": getattr(function, "func", function).__name__,  # A partial has no name of its own.
            "num_cpus": resources.cpu_count,
        }
        if resources.gpu_count:
            options |= {"num_gpus": resources.gpu_count, "runtime_env": GPU_TASK_RUNTIME_ENV}
        task_arguments = [
            argument.to_task_argument() if isinstance(argument, Future) else argument
            for argument in arguments
        ]
        task = _get_remote_function().options(**options)
        return RayFuture(task.remote(function, resources.cpu_count, *task_arguments))

    def run_task[T](self, function: Callable[..., T], *arguments: object, requires_gpu: bool = False) -> T:
        """Submit a task and return its result."""
        return self.submit_task(function, *arguments, requires_gpu=requires_gpu).get_result()

    def put_object[T](self, value: T) -> Future[T]:
        """Store `value` in Ray's object store."""
        import ray

        return RayFuture(ray.put(value))

    def iter_results[T](self, futures: Iterable[Future[T]]) -> Iterator[T]:
        """Yield the results in order, with enough futures pending to keep the GPUs and the cores busy."""
        cpu_task_count = min(self.cpu_worker_count, _MAX_PENDING_FUTURES_PER_GPU * self.gpu_count)
        max_pending_count = max(self.worker_count, cpu_task_count)
        pending: deque[Future[T]] = deque()
        for future in futures:
            pending.append(future)
            if len(pending) > max_pending_count:
                yield pending.popleft().get_result()
        while pending:
            yield pending.popleft().get_result()

    def map_shards[ShardT, ResultT](
        self,
        create_processor: ShardProcessorFactory[ShardT, ResultT],
        shards: Iterable[ShardT],
        stage_name: str,
    ) -> Iterator[tuple[ShardT, ResultT]]:
        """Process `shards` on a Ray Data actor pool."""
        create_on_worker = partial(_create_processor_on_assigned_device, create_processor)
        return map_shards_on_actors(self.resources, create_on_worker, shards, stage_name)

    def stage_for_workers(
        self, source: StoragePath, destination: StoragePath, copy: Callable[[StoragePath], object]
    ) -> StoragePath:
        """Return `source`, or its copy at `destination` if it is local and the cluster has several nodes."""
        if self.node_count == 1 or not source.is_local:
            return source
        if destination.path not in self._staged_paths:
            copy(destination)
            self._staged_paths.add(destination.path)
        return destination

    def prefetch_to_driver(self, futures: Sequence[Future[object]]) -> Iterator[None]:
        """Yield once for each of this executor's `futures`, as its value reaches the driver node's object store.

        There the value survives the failure of the node that computed it. A task's error is raised at the end.
        """
        import ray

        pending = [future.to_task_argument() for future in futures]
        while pending:
            _, pending = ray.wait(pending, fetch_local=True)
            yield
        self.run_task(_consume_arguments, *futures)


def _consume_arguments(*_: object) -> None:
    """Do nothing. As a task it fails if a dependency has failed, with no deserialization on the driver."""


@contextmanager
def _use_assigned_resources(thread_count: int) -> Iterator[None]:
    """On a Ray worker, restrict torch to `thread_count` threads and to the GPU that Ray has assigned, if any."""
    import ray
    import torch

    from ..model.device import get_default_device, use_device

    torch.set_num_threads(thread_count)
    gpu_ids = ray.get_gpu_ids()
    with use_device("auto" if gpu_ids else "cpu"):
        if get_default_device().type == "cpu":
            yield
            return
        visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES")
        torch.cuda.set_device(
            visible_ids.split(",").index(str(gpu_ids[0])) if visible_ids else int(gpu_ids[0])
        )
        try:
            yield
        except Exception:
            torch.cuda.empty_cache()  # The retry may run in another process on this GPU.
            raise


def _run_on_assigned_resources[T](function: Callable[..., T], thread_count: int, *arguments: object) -> T:
    with _use_assigned_resources(thread_count):
        return function(*arguments)


def _create_processor_on_assigned_device[ShardT, ResultT](
    create_processor: ShardProcessorFactory[ShardT, ResultT], thread_count: int | None
) -> Callable[[ShardT], ResultT]:
    """Call `create_processor` on a worker. In a Ray that the user has started, every worker sees every GPU."""
    import ray

    from ..model.device import use_device

    on_assigned_device = use_device("auto" if ray.get_gpu_ids() else "cpu")  # As a decorator, it is reusable.
    return on_assigned_device(on_assigned_device(create_processor)(thread_count))


@cache
def _get_remote_function() -> RemoteFunction:
    import ray

    # `max_calls=0` reuses worker processes for GPU tasks too. By default Ray starts a new process for each.
    # pyarrow raises OSError when its own retries of an S3 request are exhausted.
    decorate = ray.remote(max_retries=MAX_RETRIES, retry_exceptions=[OSError], max_calls=0)
    return decorate(_run_on_assigned_resources)

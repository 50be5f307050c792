"""Splits work into shards, and processes them on a Ray Data actor pool."""

import logging
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, chain, groupby, islice, starmap, tee
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import JobError
from ..core.executor import ShardProcessorFactory
from .nodes import discover_responsive_nodes, get_node_affinity_options, list_live_nodes
from .ray_compat import map_batches_without_restarts, map_batches_without_retries, set_execution_step_callback
from .resources import ClusterResources
from .retry import RetryBudget

if TYPE_CHECKING:
    from ray import ObjectRef
    from ray.data import Dataset

_NODE_POLL_INTERVAL_SECONDS = 1

type _StoredShard = tuple[int, ObjectRef]
"""A shard's index, and its pickled value in the object store, which spills to disk when it is full."""


def split_into_shards[T](
    items: Iterable[T], get_size: Callable[[T], int], shard_size: int
) -> Iterator[list[T]]:
    """Yield consecutive groups of `items` whose sizes sum to about `shard_size`."""
    items_to_measure, items_to_group = tee(items)
    end_offsets = accumulate(map(get_size, items_to_measure))
    for _, shard in groupby(items_to_group, key=lambda _: next(end_offsets) // shard_size):
        yield list(shard)


def map_shards_on_actors[ShardT, ResultT](
    resources: ClusterResources,
    create_processor: ShardProcessorFactory[ShardT, ResultT],
    shards: Iterable[ShardT],
    stage_name: str,
) -> Iterator[tuple[ShardT, ResultT]]:
    """Implement `Executor.map_shards`. After a failure, a new pool on the surviving nodes resumes the work."""
    import ray.cloudpickle

    pending_shards: dict[int, ObjectRef] = {}

    def store_shard(shard_index: int, shard: ShardT) -> _StoredShard:
        pending_shards[shard_index] = ray.put(ray.cloudpickle.dumps(shard))
        return shard_index, pending_shards[shard_index]

    new_shards = starmap(store_shard, enumerate(shards))
    retry_budget = RetryBudget(stage_name)
    while True:
        stored_shards = chain(list(pending_shards.items()), new_shards)
        first_shards = list(islice(stored_shards, resources.worker_count))
        if not first_shards:
            return
        try:
            with _open_shard_stream(chain(first_shards, stored_shards)) as dataset:
                for shard_index, result in _run_actor_pool(
                    resources, create_processor, dataset, len(first_shards)
                ):
                    retry_budget.reset_failure_count()
                    yield pickle.loads(ray.get(pending_shards.pop(shard_index))), result
        except (ray.exceptions.RayError, ConnectionError) as error:
            retry_budget.record_failure(error)
            resources = replace(resources, nodes=discover_responsive_nodes(resources.nodes))


@contextmanager
def _open_shard_stream(shards: Iterable[_StoredShard]) -> Iterator[Dataset]:
    """Yield a dataset with one block for each of `shards`, which a thread consumes while the dataset executes.

    Ray Data cannot read from an iterator on the driver, so a task reads the shards from a queue.
    """
    import ray.data
    from ray.util.queue import Queue

    # With no CPU request, neither the queue nor the task waits for the CPUs that the actors hold.
    driver_node_options = get_node_affinity_options()
    queue = Queue(actor_options=driver_node_options)

    def fill_queue() -> None:
        with suppress(ray.exceptions.RayActorError):  # The stream was closed early.
            try:
                for shard in shards:
                    queue.put(shard)
            finally:
                queue.put(None)

    def read_queue(_: object) -> Iterator[dict[str, np.ndarray]]:
        for shard_index, object_ref in iter(queue.get, None):
            yield {"index": np.array([shard_index]), "shard": np.array([ray.get(object_ref)], dtype=object)}

    with ThreadPoolExecutor(max_workers=1) as pool:
        filling = pool.submit(fill_queue)
        try:
            dataset = ray.data.from_items([0])
            # A task would otherwise buffer its output up to 128 MB.
            dataset.context.target_max_block_size = 1
            # A retried task would not see the shards that it had already taken from the queue.
            yield map_batches_without_retries(dataset, read_queue, batch_size=None, **driver_node_options)
        finally:
            ray.kill(queue.actor)
            try:
                filling.result()
            except (ray.exceptions.RayError, ConnectionError) as error:
                # `shards` cannot resume after an exception, so a retry would omit its remaining items.
                raise JobError(f"Cannot send the input to the workers: {error}") from error


def _run_actor_pool[ShardT, ResultT](
    resources: ClusterResources,
    create_processor: ShardProcessorFactory[ShardT, ResultT],
    dataset: Dataset,
    actor_count: int,
) -> Iterator[tuple[int, ResultT]]:
    """Yield the index and result of each completed shard. Raise at the first failure of an actor or a node."""
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    actor_resources = resources.get_worker_resources(actor_count)
    dataset.context.raise_original_map_exception = True
    set_execution_step_callback(dataset, _NodeFailureDetector(resources).raise_if_node_failed)
    completed = map_batches_without_restarts(
        dataset,
        _ShardActor,
        fn_constructor_args=(create_processor, actor_resources.cpu_count),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=actor_count, max_tasks_in_flight_per_actor=2),
        num_cpus=actor_resources.cpu_count,
        num_gpus=actor_resources.gpu_count,
    )
    for batch in completed.iter_batches(batch_size=None, prefetch_batches=0):
        for shard_index, serialized_result in zip(batch["index"].tolist(), batch["result"]):
            yield shard_index, pickle.loads(serialized_result)


class _ShardActor[ShardT, ResultT]:
    def __init__(self, create_processor: ShardProcessorFactory[ShardT, ResultT], thread_count: int) -> None:
        self._create_processor = create_processor
        self._thread_count = thread_count

    @cached_property
    def _processor(self) -> Callable[[ShardT], ResultT]:
        """Created on first use, since Ray reports an error in a constructor without its original type."""
        return self._create_processor(self._thread_count)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        results = [pickle.dumps(self._processor(pickle.loads(shard))) for shard in batch["shard"]]
        return {"index": batch["index"], "result": np.array(results, dtype=object)}


class _NodeFailureDetector:
    """Aborts a pool when a node fails. Ray Data can wait indefinitely for an actor that was starting there."""

    def __init__(self, resources: ClusterResources) -> None:
        self._expected_node_ids = {node.node_id for node in resources.nodes}
        self._next_poll_time = 0.0

    def raise_if_node_failed(self) -> None:
        if time.monotonic() < self._next_poll_time:
            return
        self._next_poll_time = time.monotonic() + _NODE_POLL_INTERVAL_SECONDS
        if failed_node_ids := self._expected_node_ids - {node.node_id for node in list_live_nodes()}:
            raise ConnectionError(f"lost {len(failed_node_ids)} of {len(self._expected_node_ids)} nodes")

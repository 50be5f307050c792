"""Discovers the Ray cluster's nodes and their free resources, waits for more, and pins tasks to nodes."""

import logging
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..core.errors import JobError
from .ray_compat import get_free_resources_by_node, is_placement_group_infeasible
from .resources import ClusterResources, NodeResources

_NODE_TIMEOUT_SECONDS = 600
_PING_TIMEOUT_SECONDS = 120
_RELEASE_TIMEOUT_SECONDS = 3
"""Ray reports the resources of a finished task or actor as reserved for up to about this long."""
_RELEASE_POLL_INTERVAL_SECONDS = 0.1
_RESERVATION_POLL_INTERVAL_SECONDS = 2

_logger = logging.getLogger(__name__)


def list_live_nodes() -> list[NodeResources]:
    """Return the nodes that Ray reports as alive, with their total resources."""
    import ray

    return [
        NodeResources(
            node_id=node["NodeID"],
            cpu_count=int(node["Resources"].get("CPU", 0)),
            gpu_count=int(node["Resources"].get("GPU", 0)),
            memory_bytes=node["Resources"].get("memory", 0),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def discover_nodes(known_nodes: Sequence[NodeResources] = (), uses_gpus: bool = False) -> list[NodeResources]:
    """Return the live nodes with their free resources. Wait for a CPU and, with `uses_gpus`, a GPU if there is any.

    A node of `known_nodes` keeps at least its previous resources, since this job's own tasks may be using them.
    """
    while True:
        nodes = _measure_free_resources(known_nodes)
        free = ClusterResources(nodes)
        requires_gpu = uses_gpus and ClusterResources(list_live_nodes()).gpu_count > 0
        if free.gpu_count if requires_gpu else free.cpu_count:
            return nodes
        wait_for_resources(cpu_count=1, gpu_count=int(requires_gpu))


def discover_responsive_nodes(previous_nodes: list[NodeResources]) -> list[NodeResources]:
    """Return the live nodes after a failure.

    Ray reports a failed node as alive for several seconds. A task pinned to each of `previous_nodes` finishes, or
    fails, only when that node's state is known.
    """
    import ray

    ping = ray.remote(_ping_node)
    replies = [ping.options(**get_node_affinity_options(node.node_id)).remote() for node in previous_nodes]
    ray.wait(replies, num_returns=len(replies), timeout=_PING_TIMEOUT_SECONDS)
    return discover_nodes(previous_nodes)


def wait_for_resources(cpu_count: int, gpu_count: int) -> None:
    """Block until `cpu_count` CPUs are free, `gpu_count` of them with a GPU. An autoscaler adds nodes for them.

    Resources that other jobs hold are awaited without a timeout. It returns early if the cluster has workers, and
    the autoscaler reports that it cannot add enough.

    Raises:
        JobError: The cluster's nodes have had too few resources for `_NODE_TIMEOUT_SECONDS`.
    """
    from ray.util import placement_group, remove_placement_group

    description = f"{cpu_count} free CPU(s)" + (f" and {gpu_count} free GPU(s)" if gpu_count else "")
    # Unlike `request_resources`, this demand ends with the driver and does not replace another job's.
    bundles = [{"CPU": 1.0, "GPU": 1.0}] * gpu_count + [{"CPU": 1.0}] * (cpu_count - gpu_count)
    reservation = placement_group(bundles)
    deadline = time.monotonic() + _NODE_TIMEOUT_SECONDS
    try:
        _logger.warning("Waiting until the cluster has %s.", description)
        while not reservation.wait(_RESERVATION_POLL_INTERVAL_SECONDS):
            total = ClusterResources(list_live_nodes())
            if total.cpu_count >= cpu_count and total.gpu_count >= gpu_count:
                deadline = time.monotonic() + _NODE_TIMEOUT_SECONDS
            elif total.cpu_count and is_placement_group_infeasible(reservation.id.hex()):
                return
            elif time.monotonic() > deadline:
                raise JobError(
                    f"The job needs {description}. After {_NODE_TIMEOUT_SECONDS} s the cluster has "
                    f"{total.cpu_count} CPU(s) and {total.gpu_count} GPU(s)."
                )
    finally:
        remove_placement_group(reservation)


def find_node_error(
    node_ids: Sequence[str], find_error: Callable[[], str | None], **options: Any
) -> str | None:
    """Run `find_error` on each node as a task with Ray's `options`, and return the first error message, or None."""
    import ray

    def run_check() -> str | None:  # A nested function is pickled by value, so it runs without this package.
        error = find_error()
        return error and f"on node {socket.gethostname()}, {error}"

    check_task = ray.remote(run_check)
    replies = [
        check_task.options(**get_node_affinity_options(node_id), **options).remote() for node_id in node_ids
    ]
    for reply in replies:
        with suppress(ray.exceptions.TaskUnschedulableError):  # The node has just failed.
            if error := ray.get(reply):
                return str(error)
    return None


def get_node_affinity_options(node_id: str | None = None) -> dict[str, Any]:
    """Return Ray options that pin a task or actor to a node, by default the current one, and reserve no CPU.

    The task or actor fails if that node does.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    node_id = node_id or ray.get_runtime_context().get_node_id()
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def _measure_free_resources(known_nodes: Sequence[NodeResources]) -> list[NodeResources]:
    """Return the live nodes, each with the most resources that were seen free or that it has in `known_nodes`."""
    nodes_by_id = {node.node_id: node for node in known_nodes}
    known_node_ids = set(nodes_by_id)
    deadline = time.monotonic() + _RELEASE_TIMEOUT_SECONDS
    while True:
        live_nodes, free_resources_by_node = list_live_nodes(), get_free_resources_by_node()
        for node in live_nodes:
            free_resources = free_resources_by_node.get(node.node_id, {})
            previous = nodes_by_id.get(node.node_id) or replace(node, cpu_count=0, gpu_count=0)
            nodes_by_id[node.node_id] = replace(
                node,
                cpu_count=max(previous.cpu_count, int(free_resources.get("CPU", 0))),
                gpu_count=max(previous.gpu_count, int(free_resources.get("GPU", 0))),
            )
        is_settled = all(
            node.node_id in known_node_ids or nodes_by_id[node.node_id] == node for node in live_nodes
        )
        if is_settled or time.monotonic() > deadline:
            return [nodes_by_id[node.node_id] for node in live_nodes]
        time.sleep(_RELEASE_POLL_INTERVAL_SECONDS)


def _ping_node() -> None:
    return

"""Checks a cluster against a job's options before the job starts."""

import importlib.util

from ..core.errors import InputError
from .nodes import find_node_error, list_live_nodes, wait_for_resources
from .ray_compat import has_autoscaler
from .ray_executor import GPU_TASK_RUNTIME_ENV
from .resources import ClusterResources


def request_workers(worker_count: int, requires_gpu: bool) -> None:
    """Wait for an autoscaler to add nodes, if the cluster has too few for `worker_count` workers.

    With `requires_gpu`, a GPU is requested for each worker.

    Raises:
        InputError: The cluster cannot have that many CPUs, or any GPU.
    """
    total, gpu_count = ClusterResources(list_live_nodes()), worker_count if requires_gpu else 0
    is_too_small = worker_count > total.cpu_count or gpu_count > total.gpu_count
    # With no worker at all, nodes may also be about to join by other means.
    if is_too_small and (not total.cpu_count or has_autoscaler()):
        wait_for_resources(worker_count, gpu_count)
        total = ClusterResources(list_live_nodes())
    if worker_count > total.cpu_count:
        raise InputError(
            f"Cannot schedule {worker_count} workers: each needs a core, and there are {total.cpu_count}. "
            "Pass a smaller --workers, or omit it."
        )
    if requires_gpu and not total.gpu_count:
        raise InputError(
            f"--device cuda needs a GPU, and Ray finds none and cannot add {gpu_count}. Pass --device cpu, or omit it."
        )


def verify_package_on_nodes() -> None:
    """Raise `InputError` unless the workers of every node can import Taxograft."""
    package_name = __name__.partition(".")[0]

    def find_import_error() -> str | None:  # Nested, so that it is pickled by value.
        return None if importlib.util.find_spec(package_name) else "Taxograft is not installed"

    if error := find_node_error([node.node_id for node in list_live_nodes()], find_import_error):
        raise InputError(
            f"Cannot use the Ray cluster: {error}. Install it on every node, or use `taxograft submit`, "
            "which uploads it."
        )


def verify_gpus(requires_gpu: bool) -> bool:
    """Return whether torch can use all GPUs that Ray counts. If not, log a warning, or raise if one is required.

    Ray counts GPUs with NVML, which works with drivers and models that are too old for torch.
    """
    node_ids = [node.node_id for node in list_live_nodes() if node.gpu_count]
    if not node_ids:
        return True
    from ..model.device import find_gpu_error, report_unusable_gpu

    # With this runtime environment the task sees every GPU, and later GPU tasks reuse its process.
    if error := find_node_error(node_ids, find_gpu_error, runtime_env=GPU_TASK_RUNTIME_ENV):
        report_unusable_gpu(error, requires_gpu)
    return not error

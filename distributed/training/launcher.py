"""Runs a `Trainer` on each Ray Train worker, and restarts the workers after a failure."""

import logging
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.util.queue import Queue

from ...core.executor import ProgressCallback
from ...core.storage_path import StoragePath
from ...model.device import use_device
from ...model.training.spec import TrainingSpec
from ...model.training.state import TrainState
from ..nodes import get_node_affinity_options
from ..ray_compat import create_torch_config, create_torch_trainer, is_worker_group_startup_timeout
from ..ray_executor import RayExecutor
from ..resources import ClusterResources
from ..retry import RetryBudget, get_root_cause, is_caused_by_out_of_memory
from .allocator import WORKER_MALLOC_ENVIRONMENT
from .deepspeed_engine import DeepSpeedEngine
from .process_group import get_worker_device, start_single_node_process_group
from .trainer import Trainer, TrainingRun


def launch_training(
    executor: RayExecutor,
    run: TrainingRun[Any, Any],
    ray_storage_directory: StoragePath,
    report_progress: ProgressCallback,
) -> TrainState:
    """Train until the run's checkpoint is finished, and return its state.

    After a failure, training resumes from the checkpoint on the nodes that still respond. Ray Train keeps its own
    files in `ray_storage_directory`, which all nodes must share.

    Raises:
        MemoryError: A worker ran out of memory.
    """
    settings, retry_budget = run.spec.settings, RetryBudget("training")
    executor, previous_step_count = executor.refresh_nodes(), 0
    while not (state := run.checkpoint.read_state(settings)).is_finished:
        if state.step_count > previous_step_count:
            retry_budget.reset_failure_count()
        previous_step_count = state.step_count
        report_progress(state.epoch, settings.epochs, "")
        try:
            _run_worker_group(executor.resources, run, ray_storage_directory, report_progress)
        except TrainingFailedError as error:
            if is_caused_by_out_of_memory(error):
                raise MemoryError("A training worker ran out of memory.") from error
            if is_worker_group_startup_timeout(get_root_cause(error)):
                # Other jobs have taken some of the resources, which is not a failure of this one.
                executor = executor.refresh_free_resources()
            else:
                retry_budget.record_failure(error)
                executor = executor.refresh_responsive_nodes()
    return state


def select_worker_count(resources: ClusterResources, spec: TrainingSpec[Any, Any]) -> int:
    """Return the requested worker count, or else the largest that the cluster and the batch size make useful."""
    if resources.requested_worker_count:
        return resources.worker_count
    device_count = resources.gpu_count or resources.cpu_node_count
    return min(device_count if spec.one_worker_per_device else resources.worker_count, spec.max_worker_count)


def _run_worker_group(
    resources: ClusterResources,
    run: TrainingRun[Any, Any],
    ray_storage_directory: StoragePath,
    report_progress: ProgressCallback,
) -> None:
    worker_count = select_worker_count(resources, run.spec)
    worker_resources = resources.get_worker_resources(worker_count)
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    with _open_progress_queue(report_progress) as progress_queue:
        create_torch_trainer(
            _train_on_worker,
            train_loop_config={
                "run": run,
                "thread_count": worker_resources.cpu_count,
                "progress_queue": progress_queue,
            },
            torch_config=create_torch_config(start_single_node_process_group),
            scaling_config=ScalingConfig(
                num_workers=worker_count,
                use_gpu=bool(resources.gpu_count),
                resources_per_worker={"CPU": worker_resources.cpu_count, "GPU": worker_resources.gpu_count},
            ),
            run_config=RunConfig(
                name=uuid.uuid4().hex,
                storage_path=ray_storage_directory.path,
                storage_filesystem=ray_storage_directory.filesystem,
                worker_runtime_env={"env_vars": WORKER_MALLOC_ENVIRONMENT},
                # Ray's own retries would wait indefinitely for the previous number of workers.
                failure_config=FailureConfig(max_failures=0, controller_failure_limit=0),
            ),
        ).fit()


@contextmanager
def _open_progress_queue(report_progress: ProgressCallback) -> Iterator[Queue]:
    """Yield a Ray queue whose items a thread of this process passes to `report_progress` as arguments."""
    queue = Queue(actor_options=get_node_affinity_options())

    def forward_reports() -> None:
        while (report := queue.get()) is not None:
            report_progress(*report)

    forwarding_thread = threading.Thread(target=forward_reports, daemon=True)
    forwarding_thread.start()
    try:
        yield queue
    finally:
        queue.put(None)
        forwarding_thread.join()
        ray.kill(queue.actor)  # Workers that outlive an interrupt fail at their next report.


def _train_on_worker(config: dict[str, Any]) -> None:
    torch.set_num_threads(config["thread_count"])
    progress_queue: Queue = config["progress_queue"]
    device = get_worker_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)  # A network that moves itself to "cuda" must get this GPU.
    with use_device(device.type):
        Trainer(
            config["run"], DeepSpeedEngine, device, lambda *report: progress_queue.put_nowait(report)
        ).run_epochs()

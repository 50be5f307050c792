"""Every use of a private or deprecated API of Ray or DeepSpeed, each with the reason for it.

These tie the project to one minor release of each library. `test_ray_compat.py` fails when a release changes one.
The libraries are imported inside the functions: that takes seconds, and Ray reads its settings at import time.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ray.data import Dataset
    from ray.train.torch import TorchConfig, TorchTrainer
    from torch import Tensor


# Ray Core


def is_multi_node_mode_enabled() -> bool:
    """Return whether Ray binds the machine's external address. Ray decides that once, at import time."""
    from ray._private import ray_constants

    return bool(ray_constants.ENABLE_RAY_CLUSTER)


def detect_cpu_count() -> int:
    """Return the CPU count that `ray.init` would declare. Unlike Python's own count, it honors cgroup quotas."""
    from ray._private.utils import get_num_cpus

    return int(get_num_cpus())


def start_local_ray(temporary_directory: Path, **options: Any) -> None:
    """Start a new single-node Ray. The private `_temp_dir` puts all its files where the caller removes them."""
    import ray

    ray.init("local", _temp_dir=str(temporary_directory), **options)


def get_session_directory() -> Path:
    """Return this node's Ray session directory, which is private to the cluster and is removed with it."""
    from ray._private import worker

    return Path(worker._global_node.get_session_dir_path())


def get_free_resources_by_node() -> dict[str, dict[str, float]]:
    """Return the unreserved resources of each node, by its id. The public API has only the cluster's sums."""
    from ray._private import state

    return dict(state.available_resources_per_node())


def has_autoscaler() -> bool:
    """Return whether version 2 of the autoscaler may manage the cluster. It needs an instance id on each node."""
    from ray.autoscaler.v2.utils import is_autoscaler_v2

    nodes = _get_cluster_status().cluster_resource_state.node_states
    return any(node.instance_id for node in nodes) and is_autoscaler_v2(fetch_from_server=True)


def is_placement_group_infeasible(group_id: str) -> bool:
    """Return whether the autoscaler has reported that it cannot add the nodes for a pending placement group."""
    requests = _get_cluster_status().autoscaling_state.infeasible_gang_resource_requests
    return any(request.details.startswith(group_id) for request in requests)


def _get_cluster_status() -> Any:
    """Return the raw report. `ray.autoscaler.v2.sdk` omits the infeasible requests."""
    from ray._private import worker
    from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply

    return GetClusterStatusReply.FromString(worker.global_worker.gcs_client.get_cluster_status())


# Ray Data


def set_execution_step_callback(dataset: Dataset, callback: Callable[[], None]) -> None:
    """Call `callback` on each scheduling step of `dataset`. An exception that it raises aborts the execution.

    Ray Data has no public way to abort an execution that is waiting for an actor.
    """
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    class StepCallback(ExecutionCallback):
        def on_execution_step(self, executor: object) -> None:
            callback()

    dataset.context.custom_execution_callback_classes = [StepCallback]


def map_batches_without_restarts(dataset: Dataset, actor_class: type, **options: Any) -> Dataset:
    """Return `dataset.map_batches(actor_class, **options)`, except that a crashed actor fails the execution.

    By default Ray Data restarts it without limit. `max_restarts` is deprecated, and has no replacement yet.
    """
    with warnings.catch_warnings(action="ignore"):
        return dataset.map_batches(actor_class, max_restarts=0, **options)


def map_batches_without_retries(dataset: Dataset, function: Callable[..., Any], **options: Any) -> Dataset:
    """Return `dataset.map_batches(function, **options)`, except that a crashed task fails the execution.

    `max_retries` and `scheduling_strategy` are deprecated, and the first has no replacement yet.
    """
    with warnings.catch_warnings(action="ignore"):
        return dataset.map_batches(function, max_retries=0, **options)


# Ray Train


class WorkerGroup(Protocol):
    """The methods of Ray Train's private worker group that the project calls."""

    def execute[T](self, function: Callable[..., T], /, **arguments: object) -> list[T]:
        """Call `function` on every worker, and return the results by rank."""

    def execute_single[T](self, rank: int, function: Callable[[], T], /) -> T:
        """Call `function` on the worker of `rank`, and return the result."""


def create_torch_trainer(train_function: Callable[..., None], **options: Any) -> TorchTrainer:
    """Return a `TorchTrainer` that installs no SIGINT handler and starts no dataset actor."""
    from ray.train.torch import TorchTrainer
    from ray.train.v2._internal.callbacks.datasets import DatasetsCallback

    class Trainer(TorchTrainer):
        def _register_sigint_handler(self, controller: object) -> None:
            """Do nothing. Ray's handler turns Ctrl-C into exit status 0, and stays installed after training."""

        def _create_default_callbacks(self) -> list[object]:
            """Omit the callback that makes workers wait for a process that splits datasets. They are given none."""
            callbacks = super()._create_default_callbacks()
            return [callback for callback in callbacks if not isinstance(callback, DatasetsCallback)]

    return Trainer(train_function, **options)


def create_torch_config(start_process_group: Callable[[WorkerGroup], bool]) -> TorchConfig:
    """Return a `TorchConfig` whose backend first calls `start_process_group`.

    If that returns False, Ray starts the process group itself. Its public settings offer only a TCP rendezvous,
    which listens on every interface.
    """
    from ray.train.torch.config import TorchConfig, _TorchBackend

    class Backend(_TorchBackend):
        def on_start(self, worker_group: WorkerGroup, backend_config: TorchConfig) -> None:
            if not start_process_group(worker_group):
                super().on_start(worker_group, backend_config)

    class Config(TorchConfig):
        @property
        def backend_cls(self) -> type:
            return Backend

    return Config()


def set_torch_distributed_environment() -> None:
    """Export RANK, LOCAL_RANK and WORLD_SIZE on a training worker, as Ray's backend does. DeepSpeed reads them."""
    from ray.train.torch.config import _set_torch_distributed_env_vars

    _set_torch_distributed_env_vars()


def is_worker_group_startup_timeout(error: BaseException) -> bool:
    """Return whether the root cause `error` means that resources were busy. Ray does not export its class."""
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    return isinstance(error, WorkerGroupStartupTimeoutError)


# DeepSpeed


def disable_deepspeed_op_compilation() -> None:
    """Keep DeepSpeed from compiling its shared-memory op on CPUs. Gloo does the same work with no compiler."""
    import deepspeed

    deepspeed.ops.__compatible_ops__ = {}


def intercept_zero_gradients(
    zero_optimizer: Any, on_gradient: Callable[[Tensor], None]
) -> Callable[[Tensor], None]:
    """Make ZeRO's hooks pass each parameter to `on_gradient`, and return the function that reduces its gradient.

    DeepSpeed has no setting for the order of the reduction. `zero_optimizer` must have one parameter group.
    """
    process_gradients = zero_optimizer.process_gradients
    zero_optimizer.process_gradients = lambda parameter, _group_index: on_gradient(parameter)
    return lambda parameter: process_gradients(parameter, 0)

"""Connects this process to a Ray cluster, starting a private one if no address is given."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from ..core.environment import override_environment
from ..core.errors import InputError
from .cluster_checks import request_workers, verify_gpus, verify_package_on_nodes
from .loopback import start_private_ray
from .nodes import discover_nodes
from .ray_executor import RayExecutor
from .resources import ClusterResources
from .retry import to_user_error
from .worker_setup import raise_gc_threshold

_JOB_ENVIRONMENT = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    # The watcher is one more process to start, and training recovers from a node failure without it.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # Hides all GPUs from a worker that was assigned none.
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_RUNTIME_ENV = {
    "env_vars": _JOB_ENVIRONMENT,
    "worker_process_setup_hook": f"{raise_gc_threshold.__module__}.{raise_gc_threshold.__name__}",
}
_LOGGING_OPTIONS = {"log_to_driver": False, "logging_level": logging.ERROR}
_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def open_ray_executor(
    address: str | None = None,
    worker_count: int | None = None,
    uses_gpus: bool = True,
    *,
    requires_gpu: bool = False,
    **resources: int,
) -> Iterator[RayExecutor]:
    """Yield an executor on the Ray that this process is already connected to, at `address`, or on a private Ray.

    Args:
        address: The cluster to join. It defaults to RAY_ADDRESS.
        worker_count: The value of `--workers`. By default it follows from the cluster's resources.
        uses_gpus: False to schedule on CPUs even if the cluster has GPUs.
        requires_gpu: True to raise `InputError` instead of falling back to CPUs.
        resources: What a private Ray declares instead of the machine's resources, such as `num_cpus`.
            GPUs that it declares are scheduled even if torch cannot use them.

    A Ray error that escapes the body is translated into an `InputError` or a `JobError`.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    is_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    with ExitStack() as stack:
        if not is_connected:
            stack.enter_context(override_environment(_JOB_ENVIRONMENT))
            with _preserve_sigterm_handler():
                if address:
                    stack.enter_context(_join_cluster(address))
                else:
                    stack.enter_context(start_private_ray(_RUNTIME_ENV, **_LOGGING_OPTIONS, **resources))
        import ray

        try:
            request_workers(worker_count or 1, requires_gpu)
            if address and not is_connected:
                verify_package_on_nodes()
            uses_gpus = uses_gpus and ("num_gpus" in resources or verify_gpus(requires_gpu))
            yield RayExecutor(ClusterResources(discover_nodes(uses_gpus=uses_gpus), worker_count, uses_gpus))
        except ray.exceptions.RayError as error:
            raise to_user_error(error) from error


@contextmanager
def _preserve_sigterm_handler() -> Iterator[None]:
    """Restore the SIGTERM handler after the block. `ray.init` installs one that prints a native stack dump."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        # With the default action, the process would end without shutting Ray down.
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    import ray

    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port:  # `ray.init` would retry an unreachable address for minutes.
            socket.create_connection((url.hostname, url.port), timeout=_CONNECT_TIMEOUT_SECONDS).close()
        # There is no setup hook, since a node that cannot import it restarts its workers without limit.
        ray.init(address, runtime_env={"env_vars": dict(_JOB_ENVIRONMENT)}, **_LOGGING_OPTIONS)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join the Ray cluster at {address}: {str(error).splitlines()[0]}") from None
    try:
        yield
    finally:
        ray.shutdown()

"""Starts a private Ray that listens only on loopback and opens no outbound connection.

Ray reads these settings at import time, so it is imported only after they are set.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from ..core.environment import override_environment
from ..core.errors import JobError
from .ray_compat import detect_cpu_count, is_multi_node_mode_enabled, start_local_ray

_LOOPBACK_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # At Ray's default, any other busy process starves the workers.
    # An idle worker that has imported torch survives a short stage, and releases its memory in a long one.
    "RAY_idle_worker_killing_time_threshold_ms": "60000",
    "RAY_prestart_worker_first_driver": "0",  # Prestarted workers lack the job's runtime_env, so are never used.
    # Nothing consumes metrics or task events here, and every idle process would use CPU time to report them.
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
_MIN_STARTUP_CONCURRENCY = 4
_MAX_DETAIL_LENGTH = 300
_WATCHDOG_SCRIPT = 'directory=$1; shift; read -r _; kill -KILL "$@"; rm -rf -- "$directory"'
"""`read` returns when the driver's end of the pipe is closed."""
_PROCESS_AUTH_TOKEN = secrets.token_hex(32)
"""Ray caches the first token that it reads, so every private Ray of a process has the same one."""


@contextmanager
def configure_loopback(auth_token: str | None = None) -> Iterator[Path]:
    """Set the loopback environment, and yield a temporary directory for Ray.

    The caller must set HOME to that directory while the head node starts. `auth_token` defaults to a random one.
    """
    # Ray creates Unix sockets here, and their paths are limited to about 100 characters.
    parent_directory = os.environ.get("RAY_TMPDIR", "/tmp")
    with (
        override_environment(_LOOPBACK_ENVIRONMENT | {"RAY_AUTH_TOKEN": auth_token or _PROCESS_AUTH_TOKEN}),
        tempfile.TemporaryDirectory(prefix="taxograft-", dir=parent_directory) as temporary_directory,
    ):
        if is_multi_node_mode_enabled():
            raise JobError(
                "Ray was imported before Taxograft could restrict it to loopback. Call ray.init() yourself "
                "first, or set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing Ray."
            )
        # Without this file in HOME, Ray's head node queries the cloud providers' metadata addresses.
        Path(temporary_directory, "ray_bootstrap_config.yaml").write_text("{}")
        yield Path(temporary_directory)


@contextmanager
def start_private_ray(runtime_env: dict[str, Any], **options: Any) -> Iterator[None]:
    """Start a single-node Ray, and terminate all its processes on exit. `options` are passed to `ray.init`."""
    with configure_loopback() as temporary_directory:
        import ray

        # Ray's own count includes the CPUs that taskset or Slurm has excluded from the affinity mask.
        cpu_count = options.setdefault("num_cpus", min(os.process_cpu_count() or 1, detect_cpu_count()))
        worker_environment = runtime_env["env_vars"] | {"HOME": str(Path.home())}
        head_environment = {
            "HOME": str(temporary_directory),
            # Ray warns when the worker count reaches four times this value, which any job does on one CPU.
            "RAY_worker_maximum_startup_concurrency": str(max(_MIN_STARTUP_CONCURRENCY, cpu_count)),
        }
        existing_children = psutil.Process().children()

        def list_ray_processes() -> list[psutil.Process]:
            return [child for child in psutil.Process().children() if child not in existing_children]

        try:
            with override_environment(head_environment):
                _start_head_node(temporary_directory, runtime_env | {"env_vars": worker_environment}, options)
            agents = _list_descendants(list_ray_processes(), parent_name="raylet")
            with clean_up_if_killed(agents, temporary_directory):
                yield
        finally:
            with kill_descendants_on_exit(list_ray_processes(), parent_name="raylet"):
                ray.shutdown(wait_for_processes=True)


def _start_head_node(temporary_directory: Path, runtime_env: dict[str, Any], options: dict[str, Any]) -> None:
    try:
        start_local_ray(temporary_directory, include_dashboard=False, runtime_env=runtime_env, **options)
    except Exception as error:  # For a start-up timeout, Ray raises the base class itself.
        detail = " ".join(str(error).split())[:_MAX_DETAIL_LENGTH].rstrip(".")
        raise JobError(
            f"Ray did not start: {detail}. If the machine is overloaded, run the command again. "
            "With --workers 0 it needs no Ray."
        ) from error


@contextmanager
def kill_descendants_on_exit(processes: list[psutil.Process], parent_name: str) -> Iterator[None]:
    """On exit, kill the current descendants of those `processes` whose name is `parent_name`.

    A worker can deadlock while it exits, and Ray would leave it running.
    """
    descendants = _list_descendants(processes, parent_name)
    try:
        yield
    finally:
        for descendant in descendants:
            with suppress(psutil.Error):
                descendant.kill()


@contextmanager
def clean_up_if_killed(processes: list[psutil.Process], directory: Path) -> Iterator[None]:
    """If this process is killed during the block, have a watchdog kill `processes` and remove `directory`.

    After a SIGKILL of the driver, Ray's agents run for another minute, and its files are never removed.
    """
    command = [
        "sh",
        "-c",
        _WATCHDOG_SCRIPT,
        "watchdog",
        str(directory),
        *(str(process.pid) for process in processes),
    ]
    # In a session of its own, the watchdog survives a signal to this process's group.
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _list_descendants(processes: list[psutil.Process], parent_name: str) -> list[psutil.Process]:
    descendants: list[psutil.Process] = []
    for process in processes:
        with suppress(psutil.Error):
            if process.name() == parent_name:
                descendants += process.children(recursive=True)
    return descendants

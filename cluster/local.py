"""A multi-node Ray cluster on this machine's loopback interface, for trying `taxograft submit`.

It reads its token from RAY_AUTH_TOKEN, prints its addresses, and runs until Ctrl-C.
"""

import argparse
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from taxograft.core.environment import override_environment
from taxograft.distributed.loopback import configure_loopback, kill_descendants_on_exit

_OBJECT_STORE_MEMORY_FRACTION = 0.1


class LocalCluster:
    """Each node has its own working directory. As on a real cluster, the head runs drivers and no tasks."""

    def __init__(self, temporary_directory: Path, python: Path, enables_jobs_api: bool) -> None:
        from ray.cluster_utils import Cluster

        self.ray_cluster = Cluster()
        self._temporary_directory = temporary_directory
        self._python = python
        self._started_node_count = 0
        dashboard_port = _find_free_port()
        self.add_node(
            num_cpus=0,
            include_dashboard=enables_jobs_api,
            dashboard_host="127.0.0.1",
            dashboard_port=dashboard_port,
            dashboard_agent_listen_port=_find_free_port(),
            no_monitor=True,
        )
        self.address = self.ray_cluster.address
        self.jobs_address = f"http://127.0.0.1:{dashboard_port}"

    def add_node(self, **options: Any) -> Any:
        """Start a node with Ray's node `options`, such as `num_cpus`, and return Ray's handle to it."""
        # The head writes its address to $RAY_TMPDIR/ray. A job that finds none there joins any running Ray.
        is_head = self._started_node_count == 0
        node_directory = self._temporary_directory / ("ray" if is_head else str(self._started_node_count))
        node_directory.mkdir()
        self._started_node_count += 1
        worker_environment = {
            "HOME": str(Path.home()),
            "PATH": f"{self._python.parent}{os.pathsep}{os.environ['PATH']}",
        }
        with (
            override_environment(dict.fromkeys(("HOME", "RAY_TMPDIR"), str(self._temporary_directory))),
            _override_python_executable(self._python),
            chdir(node_directory),
        ):
            return self.ray_cluster.add_node(
                node_ip_address="127.0.0.1",
                temp_dir=str(node_directory),
                object_store_memory=int(_OBJECT_STORE_MEMORY_FRACTION * psutil.virtual_memory().total),
                env_vars=worker_environment,
                **options,
            )


@contextmanager
def start_local_cluster(
    node_count: int, cpus_per_node: int, python: Path = Path(sys.executable), enables_jobs_api: bool = True
) -> Iterator[LocalCluster]:
    """Start a head and `node_count` worker nodes that run `python`, and terminate them on exit."""
    with configure_loopback(os.environ.get("RAY_AUTH_TOKEN")) as temporary_directory:
        cluster = LocalCluster(temporary_directory, python.absolute(), enables_jobs_api)
        try:
            for _ in range(node_count):
                cluster.add_node(num_cpus=cpus_per_node)
            yield cluster
        finally:
            with kill_descendants_on_exit(psutil.Process().children(), parent_name="raylet"):
                cluster.ray_cluster.shutdown()


@contextmanager
def _override_python_executable(python: Path) -> Iterator[None]:
    """Ray starts a node's processes with `sys.executable`."""
    original, sys.executable = sys.executable, str(python)
    try:
        yield
    finally:
        sys.executable = original


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def main() -> None:
    """Run the cluster until SIGINT or SIGTERM."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2, help="the number of worker nodes")
    parser.add_argument("--cpus", type=int, default=1, help="the number of CPUs per worker node")
    parser.add_argument("--python", type=Path, default=sys.executable, help="the nodes' interpreter")
    arguments = parser.parse_args()
    if not os.environ.get("RAY_AUTH_TOKEN"):
        parser.error("set a token first: export RAY_AUTH_TOKEN=$(openssl rand -hex 32)")
    with start_local_cluster(arguments.nodes, arguments.cpus, arguments.python) as cluster:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"To join: --address {cluster.address}")
        print(f"To submit: --address {cluster.jobs_address}", flush=True)
        with suppress(KeyboardInterrupt):
            threading.Event().wait()


if __name__ == "__main__":
    main()

"""Runs cluster/local.py. SIGUSR1 adds a node that declares two GPUs, and SIGUSR2 removes it.

Each prints a line when it is complete. Wait for that, since Ray's node shutdown is not reentrant.
"""

import signal
import sys
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "cluster"))
import local
from local import start_local_cluster


@contextmanager
def start_resizable_cluster(*arguments):
    with start_local_cluster(*arguments) as cluster:
        gpu_nodes = []

        def resize_cluster(signal_number, _frame):
            if signal_number == signal.SIGUSR1:
                gpu_nodes.append(cluster.add_node(num_cpus=2, num_gpus=2))
                # A new node installs its own handler.
                signal.signal(signal.SIGTERM, signal.default_int_handler)
            else:
                cluster.ray_cluster.remove_node(gpu_nodes.pop())
            print("resized", flush=True)

        signal.signal(signal.SIGUSR1, resize_cluster)
        signal.signal(signal.SIGUSR2, resize_cluster)
        yield cluster


if __name__ == "__main__":
    local.start_local_cluster = start_resizable_cluster
    local.main()

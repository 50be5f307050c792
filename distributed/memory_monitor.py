"""Samples the peak memory of the driver and of the cluster's nodes."""

import os
import threading
from contextlib import suppress

import psutil

from ..core.executor import Executor
from .nodes import get_node_affinity_options

_SAMPLE_INTERVAL_SECONDS = 1
_COLLECT_TIMEOUT_SECONDS = 2


class MemorySampler:
    """Tracks peak memory on a background thread.

    It measures this process's private memory or, with `measures_node`, that of all workers on the node plus the
    object store. The parent of a Ray worker is the node's raylet, which starts all workers and holds the store.
    """

    def __init__(self, measures_node: bool) -> None:
        self._measures_node = measures_node
        self._root_process = psutil.Process(os.getppid() if measures_node else None)
        self._peak_bytes = 0
        self._closed = threading.Event()
        threading.Thread(target=self._sample_until_closed, daemon=True).start()

    def collect_peak(self) -> float:
        """Return the peak in GB since the previous call."""
        self._record_sample()
        peak_bytes, self._peak_bytes = self._peak_bytes, 0
        return round(peak_bytes / 1e9, 2)

    def close(self) -> None:
        """Stop the background thread."""
        self._closed.set()

    def _sample_until_closed(self) -> None:
        while not self._closed.is_set():
            self._record_sample()
            self._closed.wait(_SAMPLE_INTERVAL_SECONDS)

    def _record_sample(self) -> None:
        processes = [self._root_process]
        if self._measures_node:
            processes += self._root_process.children(recursive=True)
        private_bytes = max_shared_bytes = 0
        for process in processes:
            with suppress(psutil.Error):
                memory = process.memory_info()
                shared_bytes = getattr(memory, "shared", 0)  # Only Linux reports it.
                private_bytes += memory.rss - shared_bytes
                max_shared_bytes = max(max_shared_bytes, shared_bytes)
        # Every worker maps the same object store, so shared memory is counted once.
        total_bytes = private_bytes + (max_shared_bytes if self._measures_node else 0)
        self._peak_bytes = max(self._peak_bytes, total_bytes)


class MemoryMonitor:
    """Runs a `MemorySampler` on the driver, and one as an actor on each Ray node of `executor`."""

    def __init__(self, executor: Executor) -> None:
        self._driver_sampler = MemorySampler(measures_node=False)
        self._node_samplers = []
        if executor.ray_node_ids:
            import ray

            actor_class = ray.remote(MemorySampler)
            self._node_samplers = [
                actor_class.options(**get_node_affinity_options(node_id)).remote(measures_node=True)
                for node_id in executor.ray_node_ids
            ]

    def collect_peaks(self) -> dict[str, float]:
        """Return the peaks in GB since the previous call: "driver", and "node" for the node with the highest."""
        peaks = {"driver": self._driver_sampler.collect_peak()}
        if self._node_samplers:
            import ray

            requests = [sampler.collect_peak.remote() for sampler in self._node_samplers]
            replies, _ = ray.wait(requests, num_returns=len(requests), timeout=_COLLECT_TIMEOUT_SECONDS)
            for reply in replies:
                with suppress(ray.exceptions.RayError):  # The sampler's node has failed.
                    peaks["node"] = max(peaks.get("node", 0), ray.get(reply))
        return peaks

    def close(self) -> None:
        """Stop all samplers."""
        self._driver_sampler.close()
        self._node_samplers.clear()  # Ray terminates an actor when its last handle is dropped.

"""Measures the time, peak memory and throughput of a command or a function."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

TAXOGRAFT_COMMAND = Path(sys.executable).with_name("taxograft")
_SAMPLE_INTERVAL_SECONDS = 2


@contextmanager
def measure_resources() -> Iterator[dict[str, float]]:
    """Yield a dictionary that has the block's `seconds` and its child processes' `peak_gb` after the block.

    Memory is the proportional set size, so that pages which processes share count once.
    """
    usage, stop_event = {"peak_gb": 0.0}, threading.Event()

    def sample_memory() -> None:
        while not stop_event.wait(_SAMPLE_INTERVAL_SECONDS):
            total_bytes = 0
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    total_bytes += process.memory_full_info().pss
            usage["peak_gb"] = max(usage["peak_gb"], round(total_bytes / 1e9, 2))

    sampler, start_time = threading.Thread(target=sample_memory), time.perf_counter()
    sampler.start()
    try:
        yield usage
    finally:
        usage["seconds"] = round(time.perf_counter() - start_time, 2)
        stop_event.set()
        sampler.join()


def run_command(*arguments: object) -> dict[str, float]:
    """Run `taxograft` with `arguments`, and return its `seconds` and `peak_gb`."""
    with measure_resources() as usage:
        subprocess.run([TAXOGRAFT_COMMAND, *map(str, arguments)], check=True, stdout=sys.stderr)
    return usage


def measure_throughput(
    function: Callable[[], object], items_per_call: float, min_seconds: float = 4, warm_up: bool = True
) -> float:
    """Return the items per second of calling `function` repeatedly for at least `min_seconds`."""
    if warm_up:
        function()
    start_time, call_count = time.perf_counter(), 0
    while (elapsed_seconds := time.perf_counter() - start_time) < min_seconds:
        function()
        call_count += 1
    return items_per_call * call_count / elapsed_seconds

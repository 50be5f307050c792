"""The state of one running job: its executor, its storage, its progress output and its stage metrics."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from time import perf_counter

from ..core.artifact_store import ArtifactStore, open_publication
from ..core.executor import Executor, LocalExecutor, ProgressCallback
from ..distributed.connection import open_ray_executor
from ..distributed.memory_monitor import MemoryMonitor
from ..distributed.shared_storage import verify_shared_storage
from ..model.device import get_default_device, use_device
from ..model.text.encoder_source import EncoderSource
from ..relations.extraction.path_store import PathStore
from .options import RunOptions
from .output_directory import RUN_RECORD_FILE, OutputDirectory
from .progress import ProgressReporter

_RECORDED_LIBRARIES = ("taxograft", "torch", "transformers", "ray", "deepspeed")


@dataclass
class StageMetrics:
    """What a stage reports while it runs."""

    report_progress: ProgressCallback
    item_count: int = 0
    """The items that this run processed."""
    active_seconds: float = 0
    """The time over which throughput is measured. If 0, it is the duration of the stage."""


@dataclass
class _StageRecords:
    """The entries of `run.json` that are keyed by stage title."""

    seconds: dict[str, float] = field(default_factory=dict)
    throughput: dict[str, dict[str, str | float]] = field(default_factory=dict)
    peak_memory_gb: dict[str, dict[str, float]] = field(default_factory=dict)


class JobContext:
    """What every stage of a job receives."""

    def __init__(
        self,
        executor: Executor,
        output_directory: OutputDirectory,
        progress: ProgressReporter,
        memory_monitor: MemoryMonitor,
    ) -> None:
        self.executor = executor
        self.output_directory = output_directory
        self.artifact_store = ArtifactStore(output_directory.work_directory)
        self.progress = progress
        self.run_metadata: dict[str, object] = {}
        """Entries that stages add to `run.json`."""
        self._memory_monitor = memory_monitor
        self._stage_records = _StageRecords()

    @contextmanager
    def run_stage(self, title: str, unit: str) -> Iterator[StageMetrics]:
        """Show the progress of the block, and record its duration, throughput and peak memory.

        `title` is a key in `run.json`, so it must be unique within the job. `unit` names the items that it counts.
        """
        start_time = perf_counter()
        with self.progress.track_stage(title) as report_progress:
            metrics = StageMetrics(report_progress)
            yield metrics
        seconds = perf_counter() - start_time
        records = self._stage_records
        records.seconds[title] = round(seconds, 2)
        records.throughput[title] = {
            "unit": unit,
            "count": metrics.item_count,
            "per_second": round(metrics.item_count / (metrics.active_seconds or seconds), 2),
        }
        records.peak_memory_gb[title] = self._memory_monitor.collect_peaks()

    def stage_encoder(self, encoder: EncoderSource) -> EncoderSource:
        """Return `encoder` with files that every worker can read."""
        if encoder.stored_directory is None:
            return encoder  # Each node downloads it.
        destination = self.output_directory.work_directory / f"encoder-{encoder.revision}"
        directory = self.executor.stage_for_workers(encoder.stored_directory, destination, encoder.copy_to)
        return replace(encoder, stored_directory=directory)

    def stage_path_store(self, path_store: PathStore) -> PathStore:
        """Return `path_store` with files that every worker can read."""
        destination = self.output_directory.work_directory / "paths"
        directory = self.executor.stage_for_workers(path_store.directory, destination, path_store.copy_to)
        return replace(path_store, directory=directory)

    @contextmanager
    def publish_results(self, **metadata: object) -> Iterator[None]:
        """Remove `run.json`, let the block replace the result files, and then write `run.json` with `metadata`."""
        self.output_directory.raise_if_lock_lost()
        with open_publication(self.output_directory / RUN_RECORD_FILE) as run_record:
            yield
            run_record.update(
                command=self.output_directory.command,
                **metadata,
                **self.run_metadata,
                executor="ray" if self.executor.ray_node_ids else "in_process",
                workers=self.executor.worker_count,
                gpus=self.executor.gpu_count,
                nodes=self.executor.node_count,
                seconds=self._stage_records.seconds,
                throughput=self._stage_records.throughput,
                peak_memory_gb=self._stage_records.peak_memory_gb,
                versions={library: version(library) for library in _RECORDED_LIBRARIES},
            )

    def write_run_record(self, **metadata: object) -> None:
        """Write `run.json` for a job whose result, a model or a path store, is already published."""
        with self.publish_results(**metadata):
            pass


@contextmanager
def open_executor(options: RunOptions, *, is_small: bool, uses_gpus: bool = True) -> Iterator[Executor]:
    """Yield a job's executor, with this process restricted to `options.device`.

    A small job takes less time than starting Ray, so it runs in this process unless the user requests Ray.
    """
    device_name = options.device if uses_gpus else "cpu"
    is_ray_requested = options.address or options.workers or os.environ.get("RAY_ADDRESS")
    if options.workers == 0 or (is_small and not is_ray_requested):
        with use_device(device_name):
            yield LocalExecutor(gpu_count=int(get_default_device().type == "cuda"))
        return
    with (
        open_ray_executor(
            options.address, options.workers, device_name != "cpu", requires_gpu=device_name == "cuda"
        ) as executor,
        use_device("auto" if executor.gpu_count else "cpu"),  # The driver's own node may have no GPU.
    ):
        yield executor


@contextmanager
def start_job(
    output_directory: OutputDirectory,
    options: RunOptions,
    progress: ProgressReporter,
    *,
    is_small: bool,
    uses_gpus: bool = True,
) -> Iterator[JobContext]:
    """Open the executor as `open_executor` does, lock `output_directory`, and yield the job's context."""
    # The executor opens first, so that an invalid --address or --workers leaves no directory behind.
    with (
        open_executor(options, is_small=is_small, uses_gpus=uses_gpus) as executor,
        output_directory.acquire_lock() as locked_directory,
    ):
        verify_shared_storage(executor, locked_directory.work_directory, str(locked_directory.path))
        verify_shared_storage(
            executor, locked_directory.cache_directory, str(locked_directory.cache_directory)
        )
        with closing(MemoryMonitor(executor)) as memory_monitor:
            yield JobContext(executor, locked_directory, progress, memory_monitor)

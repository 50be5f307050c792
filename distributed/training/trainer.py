"""The training loop of one worker. It needs no Ray."""

import time
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import JobError
from ...core.executor import ProgressCallback
from ...core.prefetch import map_with_prefetch
from ...core.storage_path import StoragePath
from ...model.device import get_default_device
from ...model.training.batch_sampler import (
    BatchIndices,
    count_examples,
    get_rank_slice,
    sample_global_batches,
)
from ...model.training.dataset import move_batch
from ...model.training.spec import DatasetFutures, TrainingSpec
from ...model.training.state import TrainState
from .allocator import raise_malloc_thresholds
from .checkpoint import Checkpoint
from .engine import LocalEngine, TrainingEngine
from .tensorboard import write_epoch_events

_GPU_PREFETCH_STEP_COUNT = 2
_PROGRESS_INTERVAL_SECONDS = 0.5
_LARGE_NETWORK_PARAMETER_COUNT = 5_000_000
_LARGE_NETWORK_CHECKPOINT_INTERVAL_SECONDS = 100


@dataclass(frozen=True)
class TrainingRun[NetworkT: nn.Module, BatchT]:
    """A spec with its datasets and its storage. Every worker receives a copy."""

    spec: TrainingSpec[NetworkT, BatchT]
    datasets: DatasetFutures[BatchT]
    checkpoint: Checkpoint
    tensorboard_directory: StoragePath
    accumulation_count: int = 1
    """The number of micro-batches into which a worker splits its slice of each global batch, to save memory."""


class Trainer[NetworkT: nn.Module, BatchT]:
    """One rank of a training run. It resumes from the run's checkpoint, and leaves the result there."""

    def __init__(
        self,
        run: TrainingRun[NetworkT, BatchT],
        engine_class: type[TrainingEngine[NetworkT]],
        device: torch.device,
        report_progress: ProgressCallback,
    ) -> None:
        self._run, self._spec, self._report_progress = run, run.spec, report_progress
        torch.manual_seed(run.spec.seed)
        self._engine = engine_class(run.spec.build_network(), run.spec.settings, device)
        self._micro_batch_count = run.accumulation_count
        # Training amplifies rounding errors. On a CPU, a single worker that processes each batch in halves gets the
        # same bits as two workers, so the loss of a node does not change the result.
        if self._engine.world_size == 1 and device.type == "cpu" and not run.spec.one_worker_per_device:
            self._micro_batch_count *= min(2, run.spec.max_worker_count)
        self._validation_dataset = run.datasets.validation.get_result()
        self._training_datasets = [future.get_result() for future in run.datasets.training]
        self._state = run.checkpoint.read_state(run.spec.settings)
        self._best_weights: dict[str, Tensor] = {}
        if self._state.step_count:
            self._engine.restore_state(
                run.checkpoint.read_tensors("weights"),
                run.checkpoint.read_tensors("moments"),
                self._state.step_count,
            )
            self._best_weights = run.checkpoint.read_tensors("best_weights")
        self._last_report_time = self._last_checkpoint_time = time.monotonic()

    def run_epochs(self) -> TrainState:
        """Train until the last epoch or early stopping. Raise `JobError` if the loss is not finite."""
        state = self._state
        while not state.is_finished:
            self._run_epoch()
            weights = self._engine.gather_weights()
            validation_error = self._compute_validation_error(weights)
            self._raise_if_not_finite(validation_error)
            state.validation_errors.append(validation_error)
            if state.epochs_since_best == 0:
                self._best_weights = weights
            if self._engine.rank == 0:
                write_epoch_events(state, self._spec.objective.metric_name, self._run.tensorboard_directory)
            state.step_losses.clear()
            if state.is_finished or self._is_epoch_checkpoint_due(weights):
                self._write_checkpoint(weights)
        return state

    def _run_epoch(self) -> None:
        """Run the remaining steps of the current epoch."""
        state, spec, device = self._state, self._spec, self._engine.device
        dataset_sizes = [len(dataset) for dataset in self._training_datasets]
        batches = sample_global_batches(dataset_sizes, spec.settings.batch_size, spec.seed, state.epoch)
        batches = batches[: spec.settings.steps_per_epoch]
        first_index = len(state.step_losses)
        prefetch_count = _GPU_PREFETCH_STEP_COUNT if device.type == "cuda" else 0
        step_inputs = map_with_prefetch(self._load_micro_batches, batches[first_index:], prefetch_count)
        local_losses: list[Tensor] = []
        start_time = time.perf_counter()
        for batch_index, micro_batches in enumerate(step_inputs, first_index):
            example_count = count_examples(batches[batch_index])
            loss_functions = [partial(self._compute_loss, parts, example_count) for parts in micro_batches]
            learning_rate = state.compute_learning_rate((batch_index + 0.5) / len(batches))
            local_losses.append(self._engine.run_step(loss_functions, learning_rate))
            state.step_count += 1
            state.example_count += example_count
            self._report_progress_if_due(batch_index / len(batches))
            if len(local_losses) == spec.checkpoint_poll_steps or batch_index + 1 == len(batches):
                is_checkpoint_due = self._record_losses(local_losses)
                state.step_seconds += time.perf_counter() - start_time
                if is_checkpoint_due:
                    self._write_checkpoint(self._engine.gather_weights())
                local_losses, start_time = [], time.perf_counter()

    def _load_micro_batches(self, batch: BatchIndices) -> list[list[BatchT]]:
        """Return this rank's micro-batches of `batch` on the device. Each has one part for each dataset in it."""
        engine, count = self._engine, self._micro_batch_count
        slices = [
            get_rank_slice(batch, engine.rank * count + index, engine.world_size * count)
            for index in range(count)
        ]
        datasets, epoch = self._training_datasets, self._state.epoch
        # A new thread has GPU 0 as its current device. The index -1 changes nothing.
        with torch.cuda.device(engine.device if engine.device.type == "cuda" else -1):
            return [
                [move_batch(datasets[index].get_batch(rows, epoch), engine.device) for index, rows in indices]
                for indices in slices
            ]

    def _compute_loss(self, parts: list[BatchT], global_example_count: int) -> Tensor | None:
        """Return one micro-batch's term of the global batch's mean loss, or None if it has no `parts`."""
        loss_sums = [self._spec.objective.compute_loss(self._engine.network, part).sum() for part in parts]
        return torch.stack(loss_sums).sum() / global_example_count if parts else None

    def _record_losses(self, local_losses: list[Tensor]) -> bool:
        """Append the global losses of the latest steps to the state, and return whether a checkpoint is due.

        The steps wait for the device only here.
        """
        is_due = time.monotonic() > self._last_checkpoint_time + self._spec.checkpoint_interval_seconds
        *losses, due_rank_count = self._engine.sum_over_ranks([*torch.stack(local_losses).tolist(), is_due])
        self._raise_if_not_finite(sum(losses))
        self._state.step_losses += losses
        return bool(due_rank_count)

    def _compute_validation_error(self, weights: dict[str, Tensor]) -> float:
        """Return the mean validation metric in fp32. The ranks share the rows, and drop no remainder."""
        network, dataset = self._engine.network, self._validation_dataset
        if self._engine.is_bf16:
            network = self._spec.build_network().to(self._engine.device)
            network.load_state_dict(weights, strict=False)
        rows = np.arange(len(dataset))[self._engine.rank :: self._engine.world_size]
        errors = self._spec.objective.evaluate_rows(network, dataset, rows) if len(rows) else np.zeros(1)
        [error_sum] = self._engine.sum_over_ranks([errors.sum(dtype=np.float64)])
        return error_sum / len(dataset)

    def _is_epoch_checkpoint_due(self, weights: dict[str, Tensor]) -> bool:
        """A large network takes seconds to write, which can be a fifth of a short epoch."""
        if sum(weight.numel() for weight in weights.values()) < _LARGE_NETWORK_PARAMETER_COUNT:
            return True
        is_due = time.monotonic() > self._last_checkpoint_time + _LARGE_NETWORK_CHECKPOINT_INTERVAL_SECONDS
        return any(self._engine.sum_over_ranks([is_due]))

    def _write_checkpoint(self, weights: dict[str, Tensor]) -> None:
        moments = self._engine.gather_moments()
        if self._engine.rank == 0:
            self._run.checkpoint.write_state(
                self._state, {"weights": weights, "moments": moments, "best_weights": self._best_weights}
            )
        self._last_checkpoint_time = time.monotonic()

    def _report_progress_if_due(self, epoch_fraction: float) -> None:
        if self._engine.rank != 0 or time.monotonic() <= self._last_report_time + _PROGRESS_INTERVAL_SECONDS:
            return
        errors = self._state.validation_errors
        status = f"validation {self._spec.objective.metric_name} {errors[-1]:,.4g}" if errors else ""
        self._report_progress(self._state.epoch + epoch_fraction, self._spec.settings.epochs, status)
        self._last_report_time = time.monotonic()

    def _raise_if_not_finite(self, value: float) -> None:
        if not np.isfinite(value):
            raise JobError(
                f"The loss is not finite in epoch {self._state.epoch + 1}. Lower the learning_rate setting."
            )


def train_in_process[NetworkT: nn.Module, BatchT](
    run: TrainingRun[NetworkT, BatchT], report_progress: ProgressCallback
) -> TrainState:
    """Train on this process's default device until the run's checkpoint is finished, and return its state."""
    raise_malloc_thresholds()
    return Trainer(run, LocalEngine, get_default_device(), report_progress).run_epochs()

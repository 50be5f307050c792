"""Trains one network in two stages of a job: dataset preparation, then training."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from torch import nn

from ...core.errors import JobError
from ...distributed.ray_executor import RayExecutor
from ...distributed.training.checkpoint import Checkpoint
from ...distributed.training.trainer import TrainingRun, train_in_process
from ...model.device import is_out_of_memory
from ...model.training.spec import DatasetFutures, TrainingResult, TrainingSpec
from ...model.training.state import TrainState
from ..context import JobContext

TENSORBOARD_DIRECTORY = "tensorboard"


def run_training_stage[NetworkT: nn.Module, BatchT](
    context: JobContext,
    spec: TrainingSpec[NetworkT, BatchT],
    submit_datasets: Callable[[], DatasetFutures[BatchT]],
    *,
    preparation_title: str,
    training_title: str,
) -> TrainingResult:
    """Train the network of `spec`, resuming from its checkpoint, and return the best epoch's weights.

    `submit_datasets` starts the tasks that build the datasets. It is not called if the checkpoint is finished.
    """
    checkpoint = Checkpoint(context.artifact_store.get_artifact("checkpoints", spec.name))
    state = initial_state = checkpoint.read_state(spec.settings)
    if not initial_state.is_finished:
        with context.run_stage(preparation_title, "folds") as stage:
            datasets = submit_datasets()
            train = _load_training_function(context)
            futures = [datasets.validation, *datasets.training]
            for _ in context.executor.prefetch_to_driver(futures):
                stage.item_count += 1
                stage.report_progress(stage.item_count, len(futures), "")
        with context.run_stage(training_title, "examples") as stage:
            run = TrainingRun(
                spec, datasets, checkpoint, context.output_directory / TENSORBOARD_DIRECTORY / spec.name
            )
            state = _train_with_memory_backoff(
                partial(train, report_progress=stage.report_progress), run, context
            )
            stage.item_count = state.example_count - initial_state.example_count
            stage.active_seconds = state.step_seconds - initial_state.step_seconds
    return TrainingResult(checkpoint.read_tensors("best_weights"), state.validation_errors)


def _load_training_function(context: JobContext) -> Callable[..., TrainState]:
    """Return `train_in_process`, or its counterpart on Ray."""
    if not isinstance(context.executor, RayExecutor):
        return train_in_process
    # Ray Train takes seconds to import, during which the workers build the datasets.
    from ...distributed.training.launcher import launch_training

    ray_storage_directory = context.output_directory.work_directory / "ray-train"
    return partial(launch_training, context.executor, ray_storage_directory=ray_storage_directory)


def _train_with_memory_backoff[NetworkT: nn.Module, BatchT](
    train: Callable[[TrainingRun[NetworkT, BatchT]], TrainState],
    run: TrainingRun[NetworkT, BatchT],
    context: JobContext,
) -> TrainState:
    """Call `train`. After an out-of-memory error, resume from the checkpoint with micro-batches of half the size."""
    batch_size = run.spec.settings.batch_size
    while True:
        try:
            return train(run)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            if run.accumulation_count >= batch_size:
                raise JobError(
                    "Training ran out of memory, even with one example at a time. "
                    "Use a smaller encoder or preset, or a device with more memory."
                ) from error
        gc.collect()  # Reference cycles hold the failed attempt's network and optimizer.
        run = replace(run, accumulation_count=2 * run.accumulation_count)
        context.progress.log_warning(
            f"Training ran out of memory. It resumes with {run.accumulation_count} gradient accumulation steps, "
            f"and the same global batch of {batch_size}."
        )


def run_fine_tuning_stage[NetworkT: nn.Module, BatchT](
    context: JobContext,
    spec: TrainingSpec[NetworkT, BatchT],
    submit_datasets: Callable[[], DatasetFutures[BatchT]],
    *,
    preparation_title: str,
) -> NetworkT:
    """Fine-tune a pretrained network, and return it with the best epoch's weights, ready for export."""
    result = run_training_stage(
        context, spec, submit_datasets, preparation_title=preparation_title, training_title="Fine-tuning"
    )
    network = spec.build_network()
    network.load_state_dict(result.weights, strict=False)  # A checkpoint has no frozen layer.
    return network

"""TensorBoard event files of a training run."""

import tempfile
from pathlib import Path

from ...core.storage_path import StoragePath
from ...model.training.state import TrainState


def write_epoch_events(state: TrainState, metric_name: str, directory: StoragePath) -> None:
    """Write the step losses and the validation metric of the epoch that has just ended.

    Each epoch has its own file, so a resumed run extends the curves and duplicates no point.
    """
    from tensorboardX import SummaryWriter

    first_step = state.step_count - len(state.step_losses) + 1
    metric_tag = f"validation/{metric_name.replace(' ', '_')}"
    with tempfile.TemporaryDirectory() as temporary_directory:
        with SummaryWriter(temporary_directory) as writer:
            for step, loss in enumerate(state.step_losses, first_step):
                writer.add_scalar("training/loss", loss, step)
            writer.add_scalar(metric_tag, state.validation_errors[-1], state.step_count)
        [event_file] = Path(temporary_directory).iterdir()
        (directory / f"events.out.tfevents.{state.epoch:05}").write_bytes(event_file.read_bytes())

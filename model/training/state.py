"""The progress of a training run, and the learning rate and early stopping that follow from it."""

from dataclasses import dataclass, field

import numpy as np

from ..config import TrainingSettings

_WARMUP_FRACTION = 0.05


@dataclass
class TrainState:
    """Step counts and validation metrics. The schedules are functions of them, and have no state to save."""

    settings: TrainingSettings
    validation_errors: list[float] = field(default_factory=list)
    """The mean validation metric after each completed epoch. Lower is better."""
    step_losses: list[float] = field(default_factory=list)
    """The loss of each completed step of the current epoch."""
    step_count: int = 0
    example_count: int = 0
    step_seconds: float = 0.0
    """The time spent in steps, without validation and checkpoints."""

    @property
    def epoch(self) -> int:
        """The zero-based index of the current epoch, which is the number of completed epochs."""
        return len(self.validation_errors)

    @property
    def epochs_since_best(self) -> int:
        """The number of epochs completed after the one with the lowest validation error."""
        return self.epoch - 1 - int(np.argmin(self.validation_errors)) if self.validation_errors else 0

    @property
    def is_finished(self) -> bool:
        """Whether all epochs are complete, or early stopping applies."""
        return self.epoch >= self.settings.epochs or self.epochs_since_best > self.settings.stop_patience

    def compute_learning_rate(self, epoch_fraction: float) -> float:
        """Return the learning rate of the step at `epoch_fraction`, from 0 to 1, of the current epoch."""
        if self.settings.schedule == "linear":
            progress = (self.epoch + epoch_fraction) / self.settings.epochs
            warmup, decay = progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION)
            return self.settings.learning_rate * min(warmup, decay)
        return self._compute_plateau_learning_rate()

    def _compute_plateau_learning_rate(self) -> float:
        """Halve the initial rate after every `plateau_patience` consecutive epochs without improvement."""
        learning_rate, min_error, stalled_epoch_count = self.settings.learning_rate, np.inf, 0
        for error in self.validation_errors:
            if error < min_error:
                min_error, stalled_epoch_count = error, 0
            else:
                stalled_epoch_count += 1
            if stalled_epoch_count == self.settings.plateau_patience:
                learning_rate, stalled_epoch_count = learning_rate / 2, 0
        return learning_rate

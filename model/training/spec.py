"""The inputs and the result of one training run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...core.executor import Future
from ..config import TrainingSettings
from .dataset import TrainingDataset, get_network_device, move_batch

_VALIDATION_BATCH_SIZE = 64
_MIN_EXAMPLES_PER_WORKER = 32


@dataclass(frozen=True)
class TrainingObjective[NetworkT: nn.Module, BatchT]:
    """The loss that training minimizes, and the validation metric that selects the best epoch."""

    compute_loss: Callable[[NetworkT, BatchT], Tensor]
    """Returns one fp32 loss for each row, [row_count], of a batch that is on the network's device."""
    metric_name: str = "loss"
    compute_validation_metric: Callable[[NetworkT, Any, np.ndarray], np.ndarray] | None = None
    """Takes the network, the validation dataset and row indices; returns [row_count]. `None` selects the loss."""

    def compute_row_losses(
        self, network: NetworkT, dataset: TrainingDataset[BatchT], rows: np.ndarray, epoch: int
    ) -> Tensor:
        """Return the loss of each of `rows`, [row_count], on the network's device."""
        batch = move_batch(dataset.get_batch(rows, epoch), get_network_device(network))
        return self.compute_loss(network, batch)

    @torch.no_grad()
    def evaluate_rows(
        self, network: NetworkT, dataset: TrainingDataset[BatchT], rows: np.ndarray
    ) -> np.ndarray:
        """Return the validation metric of each of `rows`, [row_count]. The epoch with the lowest mean is best."""
        if self.compute_validation_metric:
            return self.compute_validation_metric(network, dataset, rows)
        row_chunks = np.array_split(rows, math.ceil(len(rows) / _VALIDATION_BATCH_SIZE))
        losses = [self.compute_row_losses(network, dataset, chunk, epoch=0) for chunk in row_chunks]
        return torch.cat(losses).cpu().numpy()


@dataclass(frozen=True, kw_only=True)
class TrainingSpec[NetworkT: nn.Module, BatchT]:
    """Everything that defines a training run, except its datasets."""

    name: str
    """Keys the checkpoint and names the TensorBoard directory, so it must include a fingerprint of all inputs."""
    build_network: Callable[[], NetworkT]
    objective: TrainingObjective[NetworkT, BatchT]
    settings: TrainingSettings
    seed: int
    one_worker_per_device: bool = False
    """Use every GPU, or every CPU node. For a network whose gradients are too large to all-reduce between cores."""
    checkpoint_interval_seconds: float = 300
    """The interval within an epoch. Most epochs also end with a checkpoint."""
    checkpoint_poll_steps: int = 16
    """Once in this many steps, the workers read their losses and agree on whether a checkpoint is due."""

    @property
    def max_worker_count(self) -> int:
        """The worker count above which a worker would have no example, or too few to outweigh communication."""
        min_examples = 1 if self.one_worker_per_device else _MIN_EXAMPLES_PER_WORKER
        return max(1, self.settings.batch_size // min_examples)


@dataclass(frozen=True)
class DatasetFutures[BatchT]:
    """The datasets of a training run. They go from the tasks that build them to the workers, not to the driver."""

    validation: Future[TrainingDataset[BatchT]]
    training: Sequence[Future[TrainingDataset[BatchT]]]


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of a finished training run."""

    weights: dict[str, Tensor]
    """The trainable parameters after the best epoch, in fp32, keyed as in the network's `state_dict`."""
    validation_errors: list[float]
    """The mean validation metric after each epoch."""

"""The interface of training datasets, and the transfer of their batches to a device."""

from dataclasses import fields, is_dataclass, replace
from typing import Protocol, cast

import numpy as np
import torch
from torch import Tensor, nn


class TrainingDataset[BatchT](Protocol):
    """The examples of one fold or split.

    A batch is a dataclass of CPU tensors. All NumPy and graph work happens in `get_batch`, and none in the
    network. Text stays `list[str]`, because the tokenizer belongs to the encoder.
    """

    def __len__(self) -> int: ...

    def get_batch(self, rows: np.ndarray, epoch: int) -> BatchT:
        """Return the examples at the indices `rows`, [row_count].

        An example depends on its row index and on `epoch`, never on the other rows. Training therefore gives
        the same result however a global batch is divided among workers.
        """


def move_batch[BatchT](batch: BatchT, device: torch.device) -> BatchT:
    """Return `batch` with every tensor on `device` and its dtype unchanged.

    Nested dataclasses, tuples and lists are traversed. Other values are returned as they are.
    """
    return batch if device.type == "cpu" else cast(BatchT, _move_value(batch, device))


def get_network_device(network: nn.Module) -> torch.device:
    """Return the device that holds the parameters of `network`."""
    return next(network.parameters()).device


def _move_value(value: object, device: torch.device) -> object:
    if isinstance(value, Tensor):
        if device.type == "cuda" and value.device.type == "cpu":
            # A copy from pageable memory would wait for all queued kernels.
            return value.pin_memory().to(device, non_blocking=True)
        return value.to(device)
    if is_dataclass(value) and not isinstance(value, type):
        moved_fields = {
            field.name: _move_value(getattr(value, field.name), device) for field in fields(value)
        }
        return replace(value, **moved_fields)
    if isinstance(value, list | tuple):
        moved_items = [_move_value(item, device) for item in value]
        return value._make(moved_items) if hasattr(value, "_make") else type(value)(moved_items)
    return value

"""The state of a training run in one safetensors file, which does not depend on the world size."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ...core.artifact_store import Artifact
from ...core.storage_path import StoragePath
from ...core.tensor_io import read_arrays, write_arrays
from ...model.config import TrainingSettings
from ...model.training.state import TrainState

type TensorGroup = Literal["weights", "moments", "best_weights"]

_STATE_FIELDS = ("validation_errors", "step_losses", "step_count", "example_count", "step_seconds")


@dataclass(frozen=True)
class Checkpoint:
    """The latest checkpoint of one run. An interrupted write leaves the previous one valid."""

    artifact: Artifact

    def write_state(self, state: TrainState, tensor_groups: dict[TensorGroup, dict[str, Tensor]]) -> None:
        """Replace the checkpoint with `state` and the CPU tensors of `tensor_groups`."""
        arrays = {f"state/{name}": np.array(getattr(state, name)) for name in _STATE_FIELDS}
        for group, tensors in tensor_groups.items():
            arrays |= {f"{group}/{name}": tensor.numpy() for name, tensor in tensors.items()}
        with self.artifact.open_writer() as file:
            write_arrays(arrays, file)

    def read_state(self, settings: TrainingSettings) -> TrainState:
        """Return the saved state, or the initial state if the checkpoint is missing or damaged."""
        file = self.artifact.find_verified_path()
        if file is None:
            return TrainState(settings)
        arrays = _read_group(file, "state")
        return TrainState(settings, **{name: array.tolist() for name, array in arrays.items()})

    def read_tensors(self, group: TensorGroup) -> dict[str, Tensor]:
        """Return one group of tensors. Call `read_state` first, which verifies the checksum."""
        arrays = _read_group(self.artifact.get_path(), group)
        return {name: torch.tensor(array) for name, array in arrays.items()}


def _read_group(file: StoragePath, group: str) -> dict[str, np.ndarray]:
    prefix = f"{group}/"
    arrays = read_arrays(file, lambda name: name.startswith(prefix))
    return {name.removeprefix(prefix): array for name, array in arrays.items()}

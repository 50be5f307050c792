"""The base class of objects whose tensors are sent to workers and copied to their devices."""

from copy import copy, deepcopy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ..device import to_tensor

type _State = tuple[dict[str, object], dict[str, np.ndarray]]


class TensorContainer:
    """Pickles its tensor attributes as arrays, which the workers of a node share. They must not be modified."""

    def to(self, device: torch.device) -> Self:
        """Return a copy whose tensors, networks and nested containers are on `device`."""
        moved = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, Tensor | TensorContainer):
                vars(moved)[name] = value.to(device)
            elif isinstance(value, nn.Module) and next(value.parameters()).device != device:
                vars(moved)[name] = deepcopy(value).to(device)
        return moved

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def __getstate__(self) -> _State:
        attributes = dict(vars(self))
        tensor_names = [name for name, value in attributes.items() if isinstance(value, Tensor)]
        return attributes, {name: attributes.pop(name).cpu().numpy() for name in tensor_names}

    def __setstate__(self, state: _State) -> None:
        attributes, arrays = state
        vars(self).update(attributes, **{name: to_cpu_tensor(array) for name, array in arrays.items()})


def to_cpu_tensor(array: np.ndarray, dtype: torch.dtype | None = None) -> Tensor:
    """Return `array` as a tensor that shares its memory, unless `dtype` differs."""
    return to_tensor(array, torch.device("cpu"), dtype)

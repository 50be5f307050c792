"""Safetensors reads and writes at a `StoragePath`, for arrays and for the weights of a network."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from .storage_path import StoragePath

if TYPE_CHECKING:
    from torch import nn

_NUMPY_DTYPES = {
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "I32": "<i4",
    "I64": "<i8",
    "U8": "u1",
    "BOOL": "?",
}
_HEADER_SIZE_BYTES = 8

type NameFilter = Callable[[str], bool]


def write_arrays(arrays: Mapping[str, np.ndarray], file: StoragePath) -> None:
    """Write `arrays` to `file`, atomically."""
    contiguous_arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    file.write_bytes(safetensors.numpy.save(contiguous_arrays))


def read_arrays(file: StoragePath, name_filter: NameFilter | None = None) -> dict[str, np.ndarray]:
    """Return the arrays in `file` whose names pass `name_filter`, without reading the others.

    The arrays may be read-only.

    Raises:
        ValueError: The file is truncated or has an invalid header.
    """
    if not file.supports_direct_access:
        return _read_arrays_by_range(file, name_filter)
    try:
        with safe_open(file.path, framework="numpy") as reader:
            return {name: reader.get_tensor(name) for name in filter(name_filter, reader.keys())}
    except SafetensorError as error:
        raise ValueError(f"{file.name} is truncated or corrupt: {error}") from None


def _read_arrays_by_range(file: StoragePath, name_filter: NameFilter | None) -> dict[str, np.ndarray]:
    """Read each array with a ranged request, because `safe_open` accepts only local files."""
    with file.open_reader() as stream:
        header_size = int.from_bytes(stream.read(_HEADER_SIZE_BYTES), "little")
        data_start = _HEADER_SIZE_BYTES + header_size
        if not header_size or data_start > stream.size():
            raise ValueError(f"{file.name} is truncated or corrupt: invalid header size {header_size}")
        header = json.loads(stream.read(header_size))
        expected_size = data_start + max((entry["data_offsets"][1] for entry in header.values()), default=0)
        if stream.size() != expected_size:
            raise ValueError(f"{file.name} is truncated or corrupt: {stream.size()} of {expected_size} bytes")
        arrays = {}
        for name in filter(name_filter, header):
            entry = header[name]
            start, end = entry["data_offsets"]
            stream.seek(data_start + start)
            data = stream.read_buffer(end - start)
            arrays[name] = np.frombuffer(data, _NUMPY_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        return arrays


def get_stored_keys(network: nn.Module) -> dict[str, str]:
    """Return the key in stored files for each key of `network.state_dict()`.

    A module class may declare `stored_names: ClassVar[dict[str, str]]`, which maps the attribute names of its
    direct children and parameters to their stored names. Attributes can then be renamed without changing files.
    """
    modules = dict(network.named_modules(remove_duplicate=False))
    stored_keys = {}
    for key in network.state_dict():
        attribute_names = key.split(".")
        stored_components = []
        for depth, attribute_name in enumerate(attribute_names):
            owner = modules[".".join(attribute_names[:depth])]
            stored_components.append(getattr(owner, "stored_names", {}).get(attribute_name, attribute_name))
        stored_keys[key] = ".".join(stored_components)
    return stored_keys


def write_weights(network: nn.Module, file: StoragePath) -> None:
    """Write the state of `network` to `file`, under its stored keys."""
    stored_keys = get_stored_keys(network)
    write_arrays({stored_keys[key]: value.cpu().numpy() for key, value in network.state_dict().items()}, file)


def read_weights[NetworkT: nn.Module](network: NetworkT, file: StoragePath) -> NetworkT:
    """Load `file` into `network`, and return it in evaluation mode."""
    import torch

    state_keys = {stored_key: key for key, stored_key in get_stored_keys(network).items()}
    state = {state_keys.get(name, name): torch.tensor(array) for name, array in read_arrays(file).items()}
    network.load_state_dict(state)
    return network.eval()

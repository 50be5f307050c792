from typing import ClassVar

import numpy as np
import pytest
import torch
from torch import nn

from taxograft.core.storage_path import StoragePath
from taxograft.core.tensor_io import read_arrays, read_weights, write_arrays, write_weights

ARRAYS = {
    "transposed": np.arange(6, dtype=np.float16).reshape(2, 3).T,
    "scalar": np.array(7),
    "empty": np.empty((0, 4), np.float32),
    "mask": np.array([True, False]),
}


def test_arrays_round_trip_and_can_be_filtered(storage_directory):
    file = storage_directory / "arrays.safetensors"
    write_arrays(ARRAYS, file)
    arrays = read_arrays(file)
    assert arrays.keys() == ARRAYS.keys()
    for name, expected in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], expected, strict=True)
    assert list(read_arrays(file, lambda name: name == "scalar")) == ["scalar"]


def test_truncated_or_zeroed_file_raises_value_error(storage_directory):
    file = storage_directory / "arrays.safetensors"
    write_arrays(ARRAYS, file)
    data = file.read_bytes()
    for damaged_data in (b"", data[:20], data[:-1], bytes(len(data))):
        file.write_bytes(damaged_data)
        with pytest.raises(ValueError, match="truncated or corrupt"):
            read_arrays(file, lambda name: False)


class RenamedBlock(nn.Module):
    stored_names: ClassVar = {"projection": "first", "scale": "gain"}

    def __init__(self):
        super().__init__()
        self.projection = nn.Linear(2, 2, bias=False)
        self.scale = nn.Parameter(torch.randn(2))


def test_weights_are_stored_under_stored_names_at_any_depth(tmp_path):
    file = StoragePath.from_uri(tmp_path / "network.safetensors")
    network = nn.Sequential(RenamedBlock())
    write_weights(network, file)
    assert read_arrays(file).keys() == {"0.first.weight", "0.gain"}
    loaded_network = read_weights(nn.Sequential(RenamedBlock()), file)
    torch.testing.assert_close(loaded_network.state_dict(), network.state_dict())
    assert not loaded_network.training

import pytest
import torch

from taxograft import InputError, RunOptions
from taxograft.jobs.context import open_executor
from taxograft.model import device
from taxograft.model.device import find_gpu_error, get_default_device, use_device

OLD_DRIVER_MESSAGE = "The NVIDIA driver on your system is too old (found version 12040). Please update it."


@pytest.fixture
def declare_gpu(monkeypatch):
    """Make torch report one GPU, with a compute capability or an error at start-up."""

    def declare(capability=(9, 0), error=None):
        def initialize_cuda():
            if error:
                raise RuntimeError(error)

        monkeypatch.setattr(torch.cuda, "init", initialize_cuda)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_100a", "sm_75", "sm_90", "compute_120"])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla")

    device._has_usable_gpu.cache_clear()
    yield declare
    device._has_usable_gpu.cache_clear()


@pytest.mark.parametrize("capability", [(7, 5), (12, 0)])
def test_device_cpu_hides_a_usable_gpu(declare_gpu, capability):
    declare_gpu(capability)
    assert find_gpu_error() is None
    for device_name, expected_type in ("cpu", "cpu"), ("auto", "cuda"), ("cuda", "cuda"):
        with open_executor(RunOptions(device=device_name), is_small=True) as executor:
            assert (get_default_device().type, executor.gpu_count) == (expected_type, expected_type == "cuda")


@pytest.mark.parametrize(
    ("gpu", "expected_cause"),
    [
        ({"capability": (7, 0)}, "Tesla is below compute capability 7.5"),
        ({"error": OLD_DRIVER_MESSAGE}, "driver on your system is too old"),
    ],
)
def test_unusable_gpu_is_a_warning_unless_it_is_required(declare_gpu, gpu, expected_cause, caplog):
    declare_gpu(**gpu)
    assert get_default_device().type == get_default_device().type == "cpu"
    [message] = caplog.messages
    assert expected_cause in message
    with pytest.raises(InputError, match=expected_cause), use_device("cuda"):
        pass


def test_unknown_device_is_rejected():
    with pytest.raises(InputError, match="one of auto, cpu, cuda, not 'gpu'"):
        RunOptions(device="gpu")

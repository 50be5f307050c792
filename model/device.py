"""Device selection, precision support and out-of-memory detection."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..core.errors import InputError

_is_gpu_allowed = ContextVar("is_gpu_allowed", default=True)
_logger = logging.getLogger(__name__)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is an allocation failure, on the CPU or on a GPU."""
    is_cpu_allocator_error = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return is_cpu_allocator_error or isinstance(error, MemoryError | torch.OutOfMemoryError)


@contextmanager
def use_device(device_name: str) -> Iterator[None]:
    """Make `get_default_device` follow `device_name` ("auto", "cpu" or "cuda") in the block, on this thread.

    Raises:
        InputError: `device_name` is "cuda", and torch can use no GPU.
    """
    if device_name == "cuda" and (error := find_gpu_error()):
        report_unusable_gpu(error, is_required=True)
    with _is_gpu_allowed.set(device_name != "cpu"):
        yield


def get_default_device() -> torch.device:
    """Return the CUDA device if this process can use one and `use_device` allows it, and otherwise the CPU."""
    return torch.device("cuda" if _is_gpu_allowed.get() and _has_usable_gpu() else "cpu")


def get_current_gpu() -> int | None:
    """Return the index of the current CUDA device, or None. A Ray worker may get a different one for each task."""
    return torch.cuda.current_device() if get_default_device().type == "cuda" else None


def find_gpu_error() -> str | None:
    """Return why torch cannot use this process's GPUs, or None if it can use them all."""
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # A build without CUDA raises the former.
        return f"CUDA does not start: {' '.join(str(error).split()).partition('. ')[0].rstrip('.')}"
    # `torch.cuda.is_available` is True for a GPU that torch has no kernels for.
    architectures = [re.fullmatch(r"sm_(\d+)(\d)[a-z]?", name) for name in torch.cuda.get_arch_list()]
    min_capability = min(((int(match[1]), int(match[2])) for match in architectures if match), default=(0, 0))
    for gpu_index in range(torch.cuda.device_count()):
        if torch.cuda.get_device_capability(gpu_index) < min_capability:
            major, minor = min_capability
            return f"{torch.cuda.get_device_name(gpu_index)} is below compute capability {major}.{minor}"
    return None


def report_unusable_gpu(error: str, is_required: bool) -> None:
    """Raise `InputError` with the result of `find_gpu_error` if a GPU is required, and otherwise log a warning."""
    if is_required:
        raise InputError(f"--device cuda needs a GPU that torch can use: {error}. Pass --device cpu.")
    _logger.warning("Warning: Using only CPUs, since torch cannot use a GPU: %s.", error)


@cache
def _has_usable_gpu() -> bool:
    if not torch.cuda.device_count():
        return False
    if error := find_gpu_error():
        report_unusable_gpu(error, is_required=False)
    return not error


def supports_bf16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16 arithmetic."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def to_tensor(array: np.ndarray, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Return `array` as a tensor on `device`, sharing its memory if possible.

    Do not write to the result: arrays from Ray's object store are read-only.
    """
    return torch.from_dlpack(array if all(array.shape) else array.copy()).to(device, dtype)

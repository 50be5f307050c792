"""Settings of glibc's allocator for training. By default it maps and clears new pages for every large gradient."""

import ctypes
import sys

_MMAP_THRESHOLD_BYTES = 1 << 27
_TRIM_THRESHOLD_BYTES = 1 << 30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From <malloc.h>.

WORKER_MALLOC_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(_MMAP_THRESHOLD_BYTES),
    "MALLOC_TRIM_THRESHOLD_": str(_TRIM_THRESHOLD_BYTES),
    "MALLOC_ARENA_MAX": "1",  # Ray Train runs the loop in a thread, whose own arena holds no block over 64 MB.
}


def raise_malloc_thresholds() -> None:
    """Apply the thresholds of `WORKER_MALLOC_ENVIRONMENT` to this running process."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)

"""The hook that every process runs at start-up. Ray's system actors run it too, so it imports no heavy module."""

import atexit
import gc


def raise_gc_threshold(allocation_count: int = 100_000) -> None:
    """Run the garbage collector only after `allocation_count` allocations, and skip the collection at exit.

    At Python's default threshold, collections take a fifth of the time of importing torch, and a second at exit.
    """
    gc.set_threshold(allocation_count)
    atexit.register(gc.freeze)

"""An exclusive lock on a directory: a file lock locally, and a heartbeat lease on object storage.

Object storage has no locks. Each contender keeps rewriting its own heartbeat file, and lists the others only after
its first write, so of two simultaneous contenders at least one sees the other. A heartbeat that stops changing
belongs to a dead process. No clocks are compared between machines.
"""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from .storage_path import StoragePath

LEASE_EXPIRY_SECONDS = 20.0
_HEARTBEATS_PER_EXPIRY = 10


class LockHeldError(Exception):
    """Another live process holds the lock."""


@contextmanager
def acquire_lock(directory: StoragePath) -> Iterator[Callable[[], bool]]:
    """Hold the lock whose files are in `directory`, and yield a function that returns whether it is still held.

    Raises:
        LockHeldError: Another process holds the lock.
    """
    with ExitStack() as stack:
        if directory.is_local:
            lock_file = directory / "lock"
            try:
                stack.enter_context(FileLock(lock_file.path, blocking=False))
            except Timeout:
                raise LockHeldError(f"another process holds {lock_file}") from None
            yield lock_file.exists
        else:
            yield stack.enter_context(acquire_lease(directory / "leases"))


@contextmanager
def acquire_lease(
    directory: StoragePath, expiry_seconds: float = LEASE_EXPIRY_SECONDS
) -> Iterator[Callable[[], bool]]:
    """Hold a heartbeat lease in `directory`, and yield a function that returns whether it is still held.

    A holder whose heartbeat does not change for `expiry_seconds` may be evicted by another contender.

    Raises:
        LockHeldError: Another contender's heartbeat is changing.
    """
    heartbeat_file = directory / uuid.uuid4().hex
    interval_seconds = expiry_seconds / _HEARTBEATS_PER_EXPIRY
    stop_event = threading.Event()

    def send_heartbeats() -> None:
        while not stop_event.wait(interval_seconds):
            with suppress(OSError):  # The next heartbeat may succeed.
                heartbeat_file.write_bytes(uuid.uuid4().bytes)

    heartbeat_file.write_bytes(b"")
    heartbeat_thread = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat_thread.start()
    try:
        _wait_until_sole_holder(heartbeat_file, expiry_seconds, interval_seconds)
        yield lambda: not _get_eviction_marker(heartbeat_file).exists()
    finally:
        stop_event.set()
        heartbeat_thread.join()
        heartbeat_file.remove()


def _wait_until_sole_holder(heartbeat_file: StoragePath, expiry_seconds: float, poll_seconds: float) -> None:
    """Wait until the other heartbeats disappear, or evict them after `expiry_seconds` without a change."""
    initial_heartbeats = _read_other_heartbeats(heartbeat_file)
    deadline = time.monotonic() + expiry_seconds
    while heartbeats := _read_other_heartbeats(heartbeat_file):
        if any(initial_heartbeats.get(name, value) != value for name, value in heartbeats.items()):
            raise LockHeldError(f"another process holds a lease in {heartbeat_file.parent}")
        if time.monotonic() > deadline:
            for expired_file in map(heartbeat_file.with_name, initial_heartbeats):
                _get_eviction_marker(expired_file).write_bytes(b"")
                expired_file.remove()
            return
        time.sleep(poll_seconds)


def _get_eviction_marker(heartbeat_file: StoragePath) -> StoragePath:
    # Every release that may hold a lease in the same directory looks for this name.
    return heartbeat_file.with_name(f".ousted-{heartbeat_file.name}")


def _read_other_heartbeats(heartbeat_file: StoragePath) -> dict[str, bytes]:
    heartbeats = {}
    for entry in heartbeat_file.parent.list_directory():
        if entry.name != heartbeat_file.name and not entry.name.startswith("."):
            with suppress(FileNotFoundError):
                heartbeats[entry.name] = entry.read_bytes()
    return heartbeats

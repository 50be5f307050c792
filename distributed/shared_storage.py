"""Verifies that every node of a cluster reads and writes the same directory as the driver."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ..core.errors import InputError
from ..core.executor import Executor
from ..core.storage_path import StoragePath
from .nodes import find_node_error


def verify_shared_storage(executor: Executor, directory: StoragePath, display_name: str) -> None:
    """Raise `InputError` unless every node shares `directory`. A single node needs no check.

    `display_name` is the path that the error message shows, as the user gave it.
    """
    if executor.node_count > 1:
        with create_probe_file(directory) as probe_file:
            verify_probe_file(executor, probe_file, display_name)


@contextmanager
def create_probe_file(directory: StoragePath) -> Iterator[StoragePath]:
    """Yield a new, uniquely named file in `directory`, and remove it on exit."""
    probe_file = directory / f".probe-{uuid.uuid4().hex}"
    try:
        probe_file.write_bytes(b"")
    except OSError as error:
        raise InputError(f"Cannot write to {directory}: {error}") from None
    try:
        yield probe_file
    finally:
        probe_file.remove()


def verify_probe_file(executor: Executor, probe_file: StoragePath, display_name: str) -> None:
    """Raise `InputError` unless every Ray node sees `probe_file` and can write to its directory."""
    if access_error := find_node_error(executor.ray_node_ids, partial(_find_access_error, probe_file)):
        raise InputError(
            f"{display_name} is not accessible from every node of the cluster: {access_error}. "
            "Use an s3:// URI that the nodes have credentials for, or a directory that all of them mount."
        )


def _find_access_error(probe_file: StoragePath) -> str | None:
    try:
        if not probe_file.exists():
            return "the files that are written there are not visible"
        with create_probe_file(probe_file.parent):
            return None
    except (OSError, InputError) as error:
        return str(error)

"""The options that all jobs share, apart from the model's settings.

The command line imports this module for `--help`, so it must import no heavy library.
"""

import os
from dataclasses import dataclass, field
from enum import StrEnum

from ..core.errors import InputError
from ..taxonomy.formats.options import ReadOptions


class DeviceName(StrEnum):
    """The values of `--device`."""

    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def validate_device_name(device_name: str) -> None:
    """Raise `InputError` unless `device_name` is a `DeviceName`."""
    if device_name not in DeviceName:
        raise InputError(f"device must be one of {', '.join(DeviceName)}, not {device_name!r}.")


@dataclass(frozen=True)
class RunOptions:
    """Where a job runs, how it reads its input files, and whether it prints."""

    workers: int | None = None
    """The Ray worker count, or 0 to run in this process.

    By default a small job runs in this process, and a large one has a worker for each GPU, or for each core.
    """
    address: str | None = None
    """The Ray cluster to join, as HOST:PORT."""
    cache: str | os.PathLike[str] | None = None
    """A directory for sentence embeddings that several runs share."""
    taxonomy_file: ReadOptions = field(default_factory=ReadOptions)
    concepts_file: ReadOptions = field(default_factory=ReadOptions)
    quiet: bool = False
    device: str = "auto"
    """A `DeviceName`. With "auto", the job uses GPUs if torch can."""

    def __post_init__(self) -> None:
        validate_device_name(self.device)
        if self.workers is not None and self.workers < 0:
            raise InputError(f"--workers must be 0 or more, not {self.workers}.")
        if self.workers == 0 and self.address:
            raise InputError("--workers 0 runs in this process, so it cannot be combined with --address.")

"""A command's output directory. One run writes to it at a time, and never overwrites a user's files."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Self

from ..core.directory_lock import LockHeldError, acquire_lock
from ..core.errors import InputError, JobError
from ..core.hashing import compute_file_sha256
from ..core.storage_path import PathLike, StoragePath

RUN_RECORD_FILE = "run.json"
"""The completion marker: it is removed before any result is replaced, and written last."""
SUGGESTIONS_CSV_FILE = "suggestions.csv"
MATCHES_CSV_FILE = "matches.csv"
AUDIT_CSV_FILE = "audit.csv"
EDITABLE_CSV_FILES = (SUGGESTIONS_CSV_FILE, MATCHES_CSV_FILE, AUDIT_CSV_FILE)
"""The results that users edit: they enter their decisions in them."""
STATE_DIRECTORY = ".taxograft"
COMPARISON_COMMAND = "evaluate (a comparison)"
"""The command name that a comparison stores in its output directory."""


@dataclass(frozen=True)
class OutputDirectory:
    """The directory that `--out` names. Create it with `validate_output_directory`."""

    path: StoragePath
    command: str
    """The command that owns the directory."""
    cache_directory: StoragePath
    """Holds sentence embeddings for later runs."""
    is_lock_held: Callable[[], bool] | None = None
    """Set by `acquire_lock`."""

    def __truediv__(self, name: str) -> StoragePath:
        return self.path / name

    @property
    def state_directory(self) -> StoragePath:
        """The hidden directory with the lock, the owning command's name, checksums and the default cache."""
        return self.path / STATE_DIRECTORY

    @property
    def work_directory(self) -> StoragePath:
        """The directory of intermediate artifacts, from which the same command resumes after a failure."""
        return self.state_directory / "work"

    @property
    def _command_file(self) -> StoragePath:
        return self.state_directory / "command"

    @contextmanager
    def acquire_lock(self) -> Iterator[Self]:
        """Lock the directory and yield it. The work directory is removed only if the block succeeds."""
        with ExitStack() as stack:
            try:
                is_lock_held = stack.enter_context(acquire_lock(self.state_directory))
                self.raise_if_not_reusable()  # Another run may have finished since the first validation.
                self._command_file.write_bytes(self.command.encode())
            except LockHeldError:
                raise InputError(
                    f"Another run is writing to {self.path}. Wait for it to finish, or choose another --out."
                ) from None
            except OSError as error:
                raise InputError(f"Cannot write to {self.path}: {error}") from None
            yield replace(self, is_lock_held=is_lock_held)
            self.work_directory.remove()

    def raise_if_not_reusable(self) -> None:
        """Raise `InputError` unless the directory is new, empty, or an unedited output of the same command."""
        hint = "Set --out to a new or empty directory."
        try:
            is_file = self.path.exists() and not self.path.is_directory()
        except OSError as error:
            raise InputError(f"Cannot access {self.path}: {error}") from None
        if is_file:
            raise InputError(f"{self.path} is a file. {hint}")
        previous_command = self._command_file.read_bytes().decode() if self._command_file.exists() else None
        entry_names = [entry.name for entry in self.path.list_directory() if entry.name != STATE_DIRECTORY]
        if entry_names and previous_command != self.command:
            if previous_command:
                contents = f"the output of taxograft {previous_command}"
            else:
                contents = f"other files, such as {entry_names[0]}"
            raise InputError(f"{self.path} already contains {contents}. {hint}")
        self.raise_if_edited()

    def raise_if_edited(self) -> None:
        """Raise `InputError` if one of `EDITABLE_CSV_FILES` differs from every version that a run wrote."""
        for file_name in EDITABLE_CSV_FILES:
            csv_file = self / file_name
            if csv_file.exists() and not self._get_checksum_marker(csv_file).exists():
                raise InputError(
                    f"{csv_file} has been edited, and may contain your decisions. Move it, or choose another --out."
                )

    def raise_if_lock_lost(self) -> None:
        """Raise `JobError` unless this run still holds the lock. A lease on object storage can expire."""
        if not (self.is_lock_held and self.is_lock_held()):
            raise JobError(
                f"Lost the lock on output directory {self.path}: another run acquired it. "
                "No results were replaced."
            )

    def remove_completion_marker(self) -> None:
        """Mark the results as incomplete, before a file that they depend on, such as the model, is replaced."""
        self.raise_if_lock_lost()
        (self / RUN_RECORD_FILE).remove()

    def publish_editable_csv(self, temporary_file: StoragePath) -> None:
        """Move `temporary_file`, which has the name of one of `EDITABLE_CSV_FILES`, into this directory.

        Its checksum is recorded first, so that after a crash the file is not mistaken for an edited one.
        """
        self._get_checksum_marker(temporary_file).write_bytes(b"")
        temporary_file.move_to(self / temporary_file.name)

    def _get_checksum_marker(self, file: StoragePath) -> StoragePath:
        return self.state_directory / "written" / compute_file_sha256(file)


def validate_output_directory(
    path: PathLike | StoragePath, command: str, cache_directory: PathLike | StoragePath | None = None
) -> OutputDirectory:
    """Return the output directory of `command`, or raise `InputError` if it is not reusable. Nothing is written."""
    path = StoragePath.from_uri(path)
    cache_path = (
        StoragePath.from_uri(cache_directory) if cache_directory else path / STATE_DIRECTORY / "cache"
    )
    output_directory = OutputDirectory(path, command, cache_path)
    output_directory.raise_if_not_reusable()
    return output_directory

"""A path within a saved model whose files are verified against their checksums as they are read."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa
from pyarrow import fs

from ..core.errors import InputError
from ..core.hashing import compute_checksum, find_damaged_files
from ..core.storage_path import StoragePath


@dataclass(frozen=True)
class VerifiedPath(StoragePath):
    """A `StoragePath` that raises `InputError` instead of returning altered bytes.

    Large files are read lazily, often by a worker and from object storage. Verifying a file in the process that
    opens it means that it is transferred only once. Paths derived with `/` are verified too.
    """

    checksums: Mapping[str, str] = field(compare=False, repr=False)
    """By the `path` of each file. A file without an entry, as in formats 1 to 3, is not verified."""

    @classmethod
    def from_directory(cls, directory: StoragePath, checksums: Mapping[str, str]) -> VerifiedPath:
        """Return `directory` with `checksums`, which are keyed by relative path."""
        by_path = {posixpath.join(directory.path, name): checksum for name, checksum in checksums.items()}
        return cls(directory.filesystem, directory.path, directory.label, by_path)

    def __truediv__(self, name: str) -> VerifiedPath:
        child = super().__truediv__(name)
        return VerifiedPath(child.filesystem, child.path, child.label, self.checksums)

    @property
    def supports_direct_access(self) -> bool:
        """False for a file with a checksum, so that readers call `open_reader`."""
        return self.path not in self.checksums and super().supports_direct_access

    def open_reader(self) -> pa.NativeFile:
        """Read the whole file into memory, verify it, and return a stream over that buffer."""
        if self.path not in self.checksums:
            return super().open_reader()
        with super().open_reader() as stream:
            content = stream.read_buffer()
        if compute_checksum(content) != self.checksums[self.path]:
            raise self._build_checksum_error()
        return pa.BufferReader(content)

    def without_verification(self) -> StoragePath:
        """Return the plain path, for reading a small range of a large file."""
        return StoragePath(self.filesystem, self.path, self.label)

    def verify_files(self) -> None:
        """Verify every file below this directory now, for a library that will open them by itself."""
        if damaged_names := find_damaged_files(self.without_verification(), self._get_relative_checksums()):
            raise (self / damaged_names[0])._build_checksum_error()

    def raise_if_files_missing(self) -> None:
        """Raise `FileNotFoundError` unless each file with a checksum exists. It takes one listing and no read."""
        listing = self.filesystem.get_file_info(fs.FileSelector(self.path, recursive=True))
        if missing_paths := self.checksums.keys() - {info.path for info in listing}:
            raise FileNotFoundError(f"{posixpath.relpath(min(missing_paths), self.path)} is missing")

    def _get_relative_checksums(self) -> dict[str, str]:
        prefix = f"{self.path}/"
        return {
            path.removeprefix(prefix): checksum
            for path, checksum in self.checksums.items()
            if path.startswith(prefix)
        }

    def _build_checksum_error(self) -> InputError:
        return InputError(
            f"{self} is damaged or was not copied completely: its checksum differs from the one in model.json. "
            "Copy the model again, or train it again."
        )

"""The path of a file or directory, on a local disk or at any URI that pyarrow supports."""

import io
import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from .errors import InputError

PathLike = str | os.PathLike[str]

_OBJECT_STORE_TYPES = ("s3", "gcs")
"""File systems that have no directories and no rename, and publish an object only when its upload is complete."""
_MAX_SERVER_SIDE_COPY_BYTES = 5 * 10**9
"""The limit of S3's CopyObject, with which pyarrow implements a move."""
_MAX_S3_ATTEMPTS = 7
_COPY_BUFFER_BYTES = 1 << 22
_TEXT_BUFFER_BYTES = 1 << 18


class _RetryingS3FileSystem(fs.S3FileSystem):
    """A copy of an S3 file system that retries a request for about 25 s, with random exponential back-off.

    Neither a URI nor a pickle can hold pyarrow's retry strategy, whose default gives up within seconds.
    """

    def __init__(self, filesystem: fs.S3FileSystem) -> None:
        _, (options,) = filesystem.__reduce__()
        super().__init__(**options, retry_strategy=fs.AwsStandardS3RetryStrategy(_MAX_S3_ATTEMPTS))
        self._original = filesystem

    def __reduce__(self) -> tuple[type, tuple[fs.S3FileSystem]]:
        return type(self), (self._original,)


@dataclass(frozen=True)
class StoragePath:
    """A path on a pyarrow file system. Join names to it with `/`."""

    filesystem: fs.FileSystem
    path: str
    label: str
    """The path in messages: as the user typed it, without any credentials."""

    @classmethod
    def from_uri(cls, uri: PathLike | StoragePath) -> StoragePath:
        """Parse a URI or a local path. A `StoragePath` is returned as it is."""
        if isinstance(uri, StoragePath):
            return uri
        text = os.fspath(uri)
        scheme, separator, remainder = text.partition("://")
        if not separator:
            return cls(fs.LocalFileSystem(), Path(text).expanduser().resolve().as_posix(), text)
        try:
            filesystem, path = fs.FileSystem.from_uri(text)
        except (pa.ArrowException, OSError) as error:
            cause = str(error).replace(remainder, "...")  # The URI may contain credentials.
            raise InputError(f"Cannot open the {scheme}:// URI: {cause}") from None
        if filesystem.type_name == "s3":
            filesystem = _RetryingS3FileSystem(filesystem)
        return cls(filesystem, path.rstrip("/"), f"{scheme}://{path}")

    def __str__(self) -> str:
        return self.label

    def __truediv__(self, name: str) -> StoragePath:
        return StoragePath(self.filesystem, posixpath.join(self.path, name), posixpath.join(self.label, name))

    @property
    def parent(self) -> StoragePath:
        """The directory that contains this path."""
        return StoragePath(self.filesystem, posixpath.dirname(self.path), posixpath.dirname(self.label))

    @property
    def name(self) -> str:
        """The last component of the path."""
        return posixpath.basename(self.path)

    @property
    def suffix(self) -> str:
        """The extension of `name` in lower case, with its dot."""
        return posixpath.splitext(self.name)[1].lower()

    @property
    def is_local(self) -> bool:
        """Whether the path is on a file system that this machine mounts."""
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def supports_direct_access(self) -> bool:
        """Whether a library may open `path` itself. A subclass that intercepts `open_reader` returns False."""
        return self.is_local

    @property
    def _is_on_object_store(self) -> bool:
        return self.filesystem.type_name in _OBJECT_STORE_TYPES

    def with_name(self, name: str) -> StoragePath:
        """Return the path of `name` in the same directory."""
        return self.parent / name

    def exists(self) -> bool:
        """Return whether a file or a directory is at this path."""
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def is_directory(self) -> bool:
        """Return whether a directory is at this path."""
        return bool(self.filesystem.get_file_info(self.path).type == fs.FileType.Directory)

    def get_size(self) -> int:
        """Return the size of the file in bytes."""
        with self.open_reader() as stream:
            return int(stream.size())

    def list_directory(self) -> list[StoragePath]:
        """Return the entries of the directory sorted by name, or an empty list if it does not exist."""
        file_infos = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(file_info.base_name for file_info in file_infos)]

    def open_reader(self) -> pa.NativeFile:
        """Open the file as a seekable binary stream."""
        return self.filesystem.open_input_file(self.path)

    def open_text_reader(self, errors: str = "strict") -> io.TextIOWrapper:
        """Open the file as UTF-8 text, decompressing it if its suffix names a codec."""
        stream = self.filesystem.open_input_stream(
            self.path, compression="detect", buffer_size=_TEXT_BUFFER_BYTES
        )
        return io.TextIOWrapper(stream, "utf-8-sig", errors)

    def read_bytes(self) -> bytes:
        """Return the contents of the file."""
        with self.open_reader() as stream:
            return bytes(stream.read())

    def open_atomic_writer(self) -> AbstractContextManager[pa.NativeFile]:
        """Open a binary stream that replaces the file when the `with` block ends without an exception."""
        return self._write_then_upload() if self._is_on_object_store else self._write_then_rename()

    @contextmanager
    def _write_then_rename(self) -> Iterator[pa.NativeFile]:
        temporary_path = self.with_name(f".{self.name}.{uuid.uuid4().hex}.tmp")
        self._create_parent_directory()
        try:
            with self.filesystem.open_output_stream(temporary_path.path, compression=None) as stream:
                yield stream
            self.filesystem.move(temporary_path.path, self.path)
        except BaseException:
            with suppress(OSError):
                temporary_path.remove()
            raise

    @contextmanager
    def _write_then_upload(self) -> Iterator[pa.NativeFile]:
        # A pyarrow stream cannot be aborted: closing it after an exception, or dropping it, would publish a
        # partial object. So the data goes to a local file, which one native call then uploads.
        with tempfile.NamedTemporaryFile(prefix="taxograft-upload-") as local_file:
            with pa.OSFile(local_file.name, "wb") as stream:
                yield stream
            fs.copy_files(
                local_file.name,
                self.path,
                source_filesystem=fs.LocalFileSystem(),
                destination_filesystem=self.filesystem,
            )

    def write_bytes(self, data: bytes) -> None:
        """Replace the file with `data`, atomically."""
        with self.open_atomic_writer() as stream:
            stream.write(data)

    def copy_to(self, target: StoragePath) -> None:
        """Copy a file, or a directory without its hidden entries, to `target`."""
        if not self.is_directory():
            with self.open_reader() as reader, target.open_atomic_writer() as writer:
                writer.upload(reader, buffer_size=_COPY_BUFFER_BYTES)
            return
        for entry in self.list_directory():
            if not entry.name.startswith("."):
                entry.copy_to(target / entry.name)

    def move_to(self, target: StoragePath) -> None:
        """Move a file to `target` on the same file system, replacing any file there."""
        if self._is_on_object_store and self.get_size() > _MAX_SERVER_SIDE_COPY_BYTES:
            self.copy_to(target)
            self.remove()
            return
        target._create_parent_directory()
        self.filesystem.move(self.path, target.path)

    def _create_parent_directory(self) -> None:
        if not self._is_on_object_store:
            self.filesystem.create_dir(self.parent.path)

    def remove(self) -> None:
        """Delete the file or the directory tree, if it exists."""
        with suppress(FileNotFoundError):
            if self.is_directory():
                self.filesystem.delete_dir(self.path)
            else:
                self.filesystem.delete_file(self.path)

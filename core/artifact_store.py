"""The one rule for caching and resuming: work is done when its marker exists and its checksums match.

An artifact is a file or directory `<root>/<kind>/<key>-<version>`, and a marker `<key>.json` beside it that records
the version and the checksums. The key is a fingerprint of the inputs. Each write creates a new version and replaces
the marker last, so neither a crash nor a concurrent writer can leave a partial artifact published.
"""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from .hashing import compute_checksums, compute_fingerprint, find_damaged_files
from .storage_path import StoragePath

type ArtifactBuilder = Callable[[StoragePath], object]
"""Creates one file or directory at the given path."""


@contextmanager
def open_publication(marker: StoragePath, *, overwrites_data: bool = True) -> Iterator[dict[str, Any]]:
    """Yield an empty dictionary to fill while writing data, then write it to `marker` as JSON.

    If the `with` block raises, the marker is not written.

    Args:
        marker: The file whose presence means that the data is complete.
        overwrites_data: Remove the existing marker first, because the data that it describes is about to change.
            Pass False when the data goes to a new path: the old version then stays valid until the end.
    """
    if overwrites_data:
        marker.remove()
    contents: dict[str, Any] = {}
    yield contents
    marker.write_bytes(json.dumps(contents, indent=1).encode())


@dataclass(frozen=True)
class Artifact:
    """A handle to one entry of an `ArtifactStore`, which may not exist yet. It can be sent to a worker."""

    directory: StoragePath
    key: str

    @property
    def marker(self) -> StoragePath:
        """The file that publishes the current version."""
        return self.directory / f"{self.key}.json"

    def find_verified_path(self) -> StoragePath | None:
        """Return the path of the data after verifying its checksums, or None if it is absent or damaged."""
        try:
            path, checksums = self._read_marker()
        except FileNotFoundError:
            return None
        return None if find_damaged_files(path, checksums) else path

    def get_path(self) -> StoragePath:
        """Return the path of data that this run has already written or verified.

        Raises:
            FileNotFoundError: The artifact is not published.
        """
        return self._read_marker()[0]

    def get_or_create(self, build: ArtifactBuilder) -> StoragePath:
        """Return the path of the data, calling `build` first if it is absent or damaged."""
        path = self.find_verified_path()
        if path is None:
            with self.open_writer() as path:
                build(path)
        return path

    @contextmanager
    def open_writer(self) -> Iterator[StoragePath]:
        """Yield a new path at which to create a file or directory, then publish it in place of any earlier version."""
        previous_path = None
        with suppress(FileNotFoundError):
            previous_path = self.get_path()
        version = uuid.uuid4().hex[:8]
        path = self._get_version_path(version)
        with open_publication(self.marker, overwrites_data=False) as marker_contents:
            try:
                yield path
            except BaseException:
                with suppress(OSError):
                    path.remove()
                raise
            marker_contents.update(version=version, checksums=compute_checksums(path))
        if previous_path:
            previous_path.remove()

    def remove(self) -> None:
        """Delete the marker and the data, if they exist."""
        with suppress(FileNotFoundError):
            self.get_path().remove()
        self.marker.remove()

    def _get_version_path(self, version: str) -> StoragePath:
        return self.directory / f"{self.key}-{version}"

    def _read_marker(self) -> tuple[StoragePath, dict[str, str]]:
        """Return the path of the data and its checksums. A damaged marker counts as a missing one."""
        try:
            contents = json.loads(self.marker.read_bytes())
            version, checksums = contents["version"], dict(contents["checksums"])
            if version.isalnum():  # The path is deleted on a rewrite, so it must stay inside the directory.
                return self._get_version_path(version), checksums
        except ValueError, KeyError, TypeError, AttributeError:
            pass
        raise FileNotFoundError(f"{self.marker} is not a valid artifact marker")


@dataclass(frozen=True)
class ArtifactStore:
    """Artifacts below `root`, on a local disk or on object storage, with one directory for each kind."""

    root: StoragePath

    def get_artifact(self, kind: str, *inputs: object) -> Artifact:
        """Return the handle of the artifact that `inputs` determine. This does no I/O."""
        return Artifact(self.root / kind, compute_fingerprint(*inputs))

    def get_or_create(self, kind: str, inputs: Sequence[object], build: ArtifactBuilder) -> StoragePath:
        """Return the path of the artifact that `inputs` determine, calling `build` if it is absent or damaged."""
        return self.get_artifact(kind, *inputs).get_or_create(build)

    @staticmethod
    def list_missing(artifacts: Iterable[Artifact]) -> list[Artifact]:
        """Return those of `artifacts` that are absent or damaged, in order.

        Absent artifacts cost one listing for each directory. Only published ones are read.
        """
        artifacts = list(artifacts)
        directories = {artifact.directory.path: artifact.directory for artifact in artifacts}
        existing_paths = {
            entry.path for directory in directories.values() for entry in directory.list_directory()
        }

        def is_missing(artifact: Artifact) -> bool:
            return artifact.marker.path not in existing_paths or artifact.find_verified_path() is None

        with ThreadPoolExecutor() as pool:  # Each request to object storage has a high latency.
            return [
                artifact for artifact, missing in zip(artifacts, pool.map(is_missing, artifacts)) if missing
            ]

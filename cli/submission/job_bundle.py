"""The archive that is uploaded with a job: the Taxograft package, the `JobRequest`, and small local inputs."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from typer.core import TyperGroup

from ...core.errors import InputError
from ...taxonomy.formats.terms import COMPANION_SUFFIXES, TERMS_SUFFIXES
from ..path_role import PathRole
from .job_request import REQUEST_FILE, JobRequest

MAX_UPLOAD_BYTES = 90_000_000
"""The limit on the total size of inputs. Ray accepts an archive of 100 MiB."""

_PACKAGE_ROOT = Path(__file__).parents[2]
# In a checkout the package root is the repository root, which also holds tests, environments and users' files.
_SOURCE_PACKAGES = ("api", "cli", "core", "distributed", "jobs", "model", "relations", "taxonomy")
_PACKAGE_DATA_PATTERNS = (
    "py.typed",
    "model/batch_ranker/*.json",
    "model/matching/*.json",
    "jobs/report/*.html",
    "jobs/report/*.css",
    "jobs/report/*.js",
)

_OUTPUT_ROLES = (PathRole.OUTPUT_DIRECTORY, PathRole.OUTPUT_FILE, PathRole.CACHE_DIRECTORY)


class JobBundle:
    """The contents of the archive for the command line `arguments`.

    Attributes:
        request: The command, with each path rewritten to its value on the cluster.
        files: The local file for each name in the archive.
        oversized_inputs: Local inputs that exceed `MAX_UPLOAD_BYTES`. The job reads them at the same absolute path.
    """

    def __init__(self, root_command: TyperGroup, arguments: list[str]) -> None:
        self.request = JobRequest(arguments)
        self.files = list_package_files(_PACKAGE_ROOT)
        self.oversized_inputs: list[str] = []
        self._remaining_bytes = MAX_UPLOAD_BYTES

        command = self.request.parse_command(root_command)
        values = command.context.params
        if values.get("address"):
            raise InputError(
                "A submitted command runs on the cluster that it is sent to. Omit its --address."
            )
        roles = command.get_path_roles()
        # The smallest parameters come first, so that a large input never displaces a small one.
        for name in sorted(roles, key=lambda name: _measure_upload_bytes(values[name], roles[name])):
            if isinstance(values[name], str):
                self.request.path_overrides[name] = self._add_path(values[name], roles[name], name)
            else:
                self.request.path_overrides[name] = [
                    self._add_path(user_path, roles[name], f"{name}/{index}")
                    for index, user_path in enumerate(values[name])
                ]

    def write_archive(self, archive_file: Path) -> None:
        """Write the bundle as a zip file. Given a directory, Ray would omit the files that git ignores."""
        package_version = version("taxograft")
        metadata = f"Metadata-Version: 2.1\nName: taxograft\nVersion: {package_version}\n"
        with ZipFile(archive_file, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            for name, file in self.files.items():
                archive.write(file, name)
            archive.writestr(f"taxograft-{package_version}.dist-info/METADATA", metadata)
            archive.writestr(REQUEST_FILE, self.request.to_json())

    def _add_path(self, user_path: str, role: PathRole, archive_directory: str) -> str:
        """Return the path's value on the cluster, after adding it to `archive_directory` if it is uploaded."""
        path = _resolve_local_path(user_path, role)
        if path is None:
            return user_path
        if role in _OUTPUT_ROLES:
            return str(path)
        byte_count = _measure_upload_bytes(user_path, role)
        if byte_count > self._remaining_bytes:
            self.oversized_inputs.append(user_path)
            return str(path)
        self._remaining_bytes -= byte_count
        for file in _list_input_files(user_path, role):
            self.files[f"{archive_directory}/{file.relative_to(path.parent).as_posix()}"] = file
        return f"{archive_directory}/{path.name}"


def list_package_files(package_root: Path) -> dict[str, Path]:
    """Return the files of the wheel by their names in it, from a checkout or an installed package."""
    files = [package_root / "__init__.py"]
    for package in _SOURCE_PACKAGES:
        files += _iter_modules(package_root / package)
    for pattern in _PACKAGE_DATA_PATTERNS:
        files += sorted(package_root.glob(pattern))
    return {f"taxograft/{file.relative_to(package_root).as_posix()}": file for file in files}


def _iter_modules(package_directory: Path) -> Iterator[Path]:
    yield from sorted(package_directory.glob("[!.]*.py"))
    for initializer in sorted(package_directory.glob("[!.]*/__init__.py")):
        yield from _iter_modules(initializer.parent)


def _resolve_local_path(user_path: str, role: PathRole) -> Path | None:
    """Return the absolute path, or None for a URI or the name of a pretrained model."""
    path = Path(user_path).expanduser().resolve()
    if "://" in user_path or (role is PathRole.NAME_OR_INPUT and not path.is_dir()):
        return None
    return path


def _measure_upload_bytes(value: str | list[str], role: PathRole) -> int:
    user_paths = [value] if isinstance(value, str) else value
    return sum(file.stat().st_size for user_path in user_paths for file in _list_input_files(user_path, role))


def _list_input_files(user_path: str, role: PathRole) -> list[Path]:
    """Return the local files that the command reads for `user_path`."""
    path = _resolve_local_path(user_path, role)
    if path is None or role in _OUTPUT_ROLES:
        return []
    if not path.exists():
        raise InputError(f"{user_path} does not exist. Check the path.")
    if role is PathRole.MODEL_INPUT and (path / "model").is_dir():
        return _list_visible_files(path / "model")  # The other files are the results of an earlier run.
    if path.is_dir():
        return _list_visible_files(path)
    if path.suffix.lower() in TERMS_SUFFIXES:
        return [
            file
            for file in path.parent.iterdir()
            if file.stem == path.stem and file.suffix.lower() in COMPANION_SUFFIXES
        ]
    return [path]


def _list_visible_files(directory: Path) -> list[Path]:
    files = []
    for entry in sorted(directory.iterdir()):
        if not entry.name.startswith("."):
            files += _list_visible_files(entry) if entry.is_dir() else [entry]
    return files

"""The directory of a model of either kind: `model.json`, and a data directory of JSON, Parquet and safetensors."""

import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from safetensors import SafetensorError

from ..core.artifact_store import open_publication
from ..core.errors import InputError
from ..core.hashing import compute_checksums, find_damaged_files
from ..core.storage_path import StoragePath
from .text.encoder_source import EncoderSource
from .verified_path import VerifiedPath

FORMAT_VERSION = 5
"""Format 4 has no index, 3 also no `checksums`, 2 also no `kind` and no corpus, and 1 also no reranker."""
MANIFEST_FILE = "model.json"

type ModelKind = Literal["completion", "relations"]
type Manifest = dict[str, Any]
"""The JSON object in `model.json`, or one nested in it."""

_FIRST_VERSION_WITH_CHECKSUMS = 4
_DATA_DIRECTORY_PATTERN = re.compile("data-[0-9a-f]{8}")
_TRAINING_COMMANDS = {"completion": "train", "relations": "relations train"}
_INFERENCE_COMMANDS = {"completion": "suggest", "relations": "relations predict"}


class _UnreadableManifestError(InputError):
    """`model.json` is missing or damaged."""


@contextmanager
def open_model_writer(
    model_directory: StoragePath, kind: ModelKind
) -> Iterator[tuple[StoragePath, Manifest]]:
    """Yield a new data directory and a manifest to fill, then publish both with the files' checksums.

    The manifest is replaced last, so an interrupted save leaves the previous model intact.
    """
    data_directory = model_directory / f"data-{uuid.uuid4().hex[:8]}"
    with open_publication(model_directory / MANIFEST_FILE, overwrites_data=False) as manifest:
        manifest |= {"format_version": FORMAT_VERSION, "kind": kind, "data": data_directory.name}
        yield data_directory, manifest
        manifest["checksums"] = compute_checksums(data_directory)
    for entry in model_directory.list_directory():
        if _DATA_DIRECTORY_PATTERN.fullmatch(entry.name) and entry.name != data_directory.name:
            entry.remove()


@contextmanager
def open_model_reader(
    model_directory: StoragePath, kind: ModelKind
) -> Iterator[tuple[VerifiedPath, Manifest]]:
    """Yield the data directory and the manifest. A failure to read them within the block raises `InputError`."""
    model_directory = _resolve_model_directory(model_directory)
    manifest = _read_manifest(model_directory, kind)
    try:
        data_directory = VerifiedPath.from_directory(
            model_directory / manifest["data"], _get_checksums(manifest)
        )
        data_directory.raise_if_files_missing()
        yield data_directory, manifest
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{model_directory}: the model is damaged or was not copied completely ({error})."
        ) from None


def has_matching_model(model_directory: StoragePath, kind: ModelKind, model_id: str) -> bool:
    """Return whether `model_directory` contains the model `model_id` with no damaged file.

    Raises:
        InputError: It contains a model of the other kind or of a newer format, which must not be overwritten.
    """
    try:
        manifest = _read_manifest(model_directory, kind)
        return manifest["id"] == model_id and not find_damaged_files(
            model_directory / manifest["data"], _get_checksums(manifest)
        )
    except _UnreadableManifestError, KeyError:
        return False


def copy_model(model_directory: StoragePath, kind: ModelKind, target: StoragePath) -> StoragePath:
    """Copy the data directory and the manifest, and no other output of the run, to `target`. Return `target`."""
    model_directory = _resolve_model_directory(model_directory)
    for name in (_read_manifest(model_directory, kind)["data"], MANIFEST_FILE):
        (model_directory / name).copy_to(target / name)
    return target


def write_encoder(source: EncoderSource, directory: StoragePath) -> Manifest:
    """Copy an encoder to `directory`, unless the hub has it, and return its manifest entry."""
    if source.stored_directory:
        source.copy_to(directory)
    return source.to_manifest()


def read_encoder(entry: Manifest, directory: VerifiedPath) -> EncoderSource:
    """Return the encoder of a manifest entry, which `directory` contains unless the hub has it."""
    # Transformers opens local files by itself. Remote files are verified when they are downloaded.
    if directory.is_local:
        directory.verify_files()
    return EncoderSource.from_manifest(entry, directory)


def _resolve_model_directory(directory: StoragePath) -> StoragePath:
    """`directory` may also be the output directory of `complete`, which has the model in `model/`."""
    nested_directory = directory / "model"
    return nested_directory if (nested_directory / MANIFEST_FILE).exists() else directory


def _get_checksums(manifest: Manifest) -> dict[str, str]:
    return manifest["checksums"] if manifest["format_version"] >= _FIRST_VERSION_WITH_CHECKSUMS else {}


def _read_manifest(model_directory: StoragePath, kind: ModelKind) -> Manifest:
    try:
        manifest: Manifest = json.loads((model_directory / MANIFEST_FILE).read_bytes())
        version = manifest["format_version"]
    except OSError, ValueError, KeyError, TypeError:
        raise _UnreadableManifestError(
            f"{model_directory} is not a model: it has no readable {MANIFEST_FILE}. "
            f"Create one with taxograft {_TRAINING_COMMANDS[kind]}."
        ) from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{model_directory} is in model format {version}, and this release reads 1 to {FORMAT_VERSION}. "
            "Upgrade Taxograft."
        )
    if (stored_kind := manifest.get("kind", "completion")) != kind:
        raise InputError(
            f"{model_directory} is a {stored_kind} model, for taxograft {_INFERENCE_COMMANDS[stored_kind]}. "
            f"Create a {kind} model with taxograft {_TRAINING_COMMANDS[kind]}."
        )
    return manifest

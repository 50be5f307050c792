"""Identifies a language model by its exact weights and pooling, and locates its files. No torch at import."""

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.hashing import compute_file_sha256, compute_fingerprint
from ...core.storage_path import StoragePath
from ..config import DEFAULT_ENCODER
from .pooling_config import DENSE_WEIGHT_FILES, POOLING_CONFIG_FILE, DenseLayer, PoolingConfig

_CONFIG_PATTERNS = ["*.json", "*.txt", "*.model"]
_SAFETENSORS_PATTERN = "model*.safetensors"
_WEIGHT_PATTERNS = [_SAFETENSORS_PATTERN, "pytorch_model*.bin"]
_OTHER_RUNTIME_PATTERNS = ["onnx/*", "openvino/*", "coreml/*"]
_MAX_HUB_TIMEOUT_SECONDS = 86_400
"""Some hub mirrors advise a timeout of decades, which overflows the poll call of the hub's HTTP client."""


@dataclass(frozen=True)
class EncoderSource:
    """An encoder that is either pinned to a revision on the Hugging Face hub, or stored in a directory."""

    name: str
    """The hub's model id, or the name of the directory."""
    revision: str
    """The hub's commit, or a fingerprint of the directory's files."""
    stored_directory: StoragePath | None = None
    """None for an encoder on the hub."""
    pooling: PoolingConfig | None = None
    """None in models of formats 1 to 3, which use `PoolingConfig.from_directory_as_mean_or_cls`."""
    uses_token_type_ids: bool = False
    """Whether the two texts of a pair get different token types. False in models of formats 1 to 3."""
    allows_int8: bool = False
    """Whether a CPU without bf16 computes in int8. Only the default encoder is known to keep its accuracy then.
    False in models of formats 1 to 4."""

    @classmethod
    def from_name(cls, name: str) -> EncoderSource:
        """Resolve a directory or a hub model id, downloading a hub model that is not on this machine yet.

        Raises:
            InputError: There is no such encoder, or it declares modules that are not supported.
        """
        directory = Path(name).expanduser()
        if not directory.is_dir():
            revision = (snapshot := _get_hub_snapshot(name, None)).name
            pooling = _read_pooling(name, snapshot)
            source = cls(
                name, revision, None, pooling, uses_token_type_ids=True, allows_int8=name == DEFAULT_ENCODER
            )
            _download_dense_weights(source, snapshot)
            return source
        if not _has_config_and_weights(directory):
            raise InputError(f"{name}: not an encoder. Its directory needs a config.json and the weights.")
        pooling = _read_pooling(name, directory)
        dense_files = [_require_dense_weights(name, directory, layer) for layer in pooling.dense_layers]
        revision = _compute_revision(directory, [*_list_transformer_files(directory), *dense_files])
        stored_directory = StoragePath.from_uri(directory)
        return cls(stored_directory.name, revision, stored_directory, pooling, uses_token_type_ids=True)

    @classmethod
    def from_manifest(cls, entry: Mapping[str, Any], directory: StoragePath) -> EncoderSource:
        """Return the source that an entry of `model.json` describes. A stored encoder's files are in `directory`."""
        return cls(
            entry["name"],
            entry["revision"],
            directory if entry.get("stored", True) else None,
            PoolingConfig.from_manifest(entry["pooling"]) if entry.get("pooling") else None,
            entry.get("token_type_ids", False),
            entry.get("int8", False),
        )

    def to_manifest(self) -> dict[str, Any]:
        """Return the entry that `model.json` stores."""
        return {
            "name": self.name,
            "revision": self.revision,
            "stored": self.stored_directory is not None,
            "pooling": self.pooling.to_manifest() if self.pooling else None,
            "token_type_ids": self.uses_token_type_ids,
            "int8": self.allows_int8,
        }

    @property
    def fingerprint(self) -> str:
        """Identifies the sentence vectors. With plain mean or CLS pooling, the revision alone determines them."""
        if self.pooling is None or self.pooling.is_plain_mean_or_cls:
            return self.revision
        return compute_fingerprint(self.revision, self.pooling.to_manifest())

    @property
    def dense_layers(self) -> tuple[DenseLayer, ...]:
        """The layers that follow pooling."""
        return self.pooling.dense_layers if self.pooling else ()

    def get_local_directory(self) -> Path:
        """Return a directory on this machine that has the encoder's files, downloading them if necessary."""
        if self.stored_directory is None:
            snapshot = _get_hub_snapshot(self.name, self.revision)
            _download_dense_weights(self, snapshot)
            return snapshot
        if self.stored_directory.is_local:
            return Path(self.stored_directory.path)
        return _download_stored_encoder(self.stored_directory, self.revision)

    def copy_config_files_to(self, target: StoragePath) -> None:
        """Copy everything except the transformer's weights: its configuration, tokenizer, pooling and dense layers."""
        directory = self.get_local_directory()
        for file in _list_transformer_files(directory):
            if file.suffix not in (".bin", ".safetensors") and ".index." not in file.name:
                _copy_file(file, directory, target)
        for layer in self.dense_layers:
            _copy_file(directory / layer.directory_name / "config.json", directory, target)
            _copy_dense_weights(
                _require_dense_weights(self.name, directory, layer), target / layer.directory_name
            )

    def copy_to(self, target: StoragePath) -> None:
        """Copy the encoder to `target`, converting pickled weights to safetensors."""
        self.copy_config_files_to(target)
        directory = self.get_local_directory()
        if any(directory.glob(_SAFETENSORS_PATTERN)):
            for file in [*directory.glob(_SAFETENSORS_PATTERN), *directory.glob("model*.index.json")]:
                _copy_file(file, directory, target)
            return
        from transformers import AutoModel

        with tempfile.TemporaryDirectory() as converted_directory:
            AutoModel.from_pretrained(directory, trust_remote_code=False).save_pretrained(converted_directory)
            StoragePath.from_uri(converted_directory).copy_to(target)


def _read_pooling(name: str, directory: Path) -> PoolingConfig:
    try:
        return PoolingConfig.from_directory(directory)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = (
            error if isinstance(error, ValueError | OSError) else f"its module files are invalid ({error!r})"
        )
        raise InputError(f"Cannot use the encoder '{name}': {cause}. Pass another to --encoder.") from None


def _list_transformer_files(directory: Path) -> set[Path]:
    patterns = [*_CONFIG_PATTERNS, *_WEIGHT_PATTERNS, POOLING_CONFIG_FILE]
    return {file for pattern in patterns for file in directory.glob(pattern)}


def _has_config_and_weights(directory: Path) -> bool:
    has_weights = any(any(directory.glob(pattern)) for pattern in _WEIGHT_PATTERNS)
    return has_weights and (directory / "config.json").exists()


def _compute_revision(directory: Path, files: Iterable[Path]) -> str:
    checksums = {
        file.relative_to(directory).as_posix(): compute_file_sha256(StoragePath.from_uri(file))
        for file in files
    }
    return compute_fingerprint(checksums)


def _copy_file(file: Path, directory: Path, target: StoragePath) -> None:
    StoragePath.from_uri(file).copy_to(target / file.relative_to(directory).as_posix())


def _require_dense_weights(name: str, directory: Path, layer: DenseLayer) -> Path:
    file = layer.find_weights_file(directory)
    if file is None:
        raise InputError(
            f"Cannot use the encoder '{name}': the weights in {layer.directory_name} are missing."
        )
    return file


def _copy_dense_weights(file: Path, target_directory: StoragePath) -> None:
    import safetensors.torch
    from transformers.modeling_utils import load_state_dict

    weights = {name: weight.contiguous() for name, weight in load_state_dict(str(file)).items()}
    (target_directory / DENSE_WEIGHT_FILES[0]).write_bytes(safetensors.torch.save(weights))


def _download_stored_encoder(stored_directory: StoragePath, revision: str) -> Path:
    from huggingface_hub import cached_assets_path

    directory = cached_assets_path("taxograft", "encoders") / revision
    if not directory.exists():
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            download = Path(temporary_directory, "download")
            stored_directory.copy_to(StoragePath.from_uri(download))
            try:
                download.rename(directory)
            except OSError:
                if not directory.exists():  # Otherwise another process finished the same download first.
                    raise
    return directory


def _get_hub_snapshot(name: str, revision: str | None) -> Path:
    """Return the directory of a hub model's transformer, with no network request if it is cached."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # `name` is no valid model id, which the download reports.
        config_file = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config_file, str) and _has_config_and_weights(Path(config_file).parent):
            return Path(config_file).parent
    # The weights come last, so that an interrupted download does not look complete.
    snapshot = _download_from_hub(name, revision, _CONFIG_PATTERNS)
    for pattern in _WEIGHT_PATTERNS:
        if _has_config_and_weights(_download_from_hub(name, snapshot.name, [pattern])):
            return snapshot
    raise _make_hub_error(name, "it has no config.json with PyTorch weights")


def _download_dense_weights(source: EncoderSource, snapshot: Path) -> None:
    for layer in source.dense_layers:
        for file_name in DENSE_WEIGHT_FILES:
            if layer.find_weights_file(snapshot) is None:
                _download_from_hub(source.name, source.revision, [f"{layer.directory_name}/{file_name}"])
        _require_dense_weights(source.name, snapshot, layer)


def _download_from_hub(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_HUB_TIMEOUT_SECONDS)
    try:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_RUNTIME_PATTERNS
            )
        )
    except Exception as error:  # The hub's client has no common base class for its failures.
        raise _make_hub_error(name, str(error).strip().partition("\n")[0]) from None


def _make_hub_error(name: str, cause: str) -> InputError:
    return InputError(
        f"Cannot get the encoder '{name}': it is not a directory, and the Hugging Face hub did not provide it "
        f"({cause}). Pass a model id or a directory to --encoder."
    )

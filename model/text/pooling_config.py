"""How an encoder turns token states into a sentence vector, as its sentence-transformers files declare. No torch."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

POOLING_CONFIG_FILE = "1_Pooling/config.json"
DENSE_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")

_MODES_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")
_SUPPORTED_DENSE_OPTIONS = {
    "use_residual": False,
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
}
_MODULE_SEQUENCE_PATTERN = re.compile("Transformer( Pooling( Dense)*( Normalize)?)?")
_DENSE_DIRECTORY_PATTERN = re.compile(r"\d+_Dense")


@dataclass(frozen=True)
class DenseLayer:
    """A linear layer and its activation, applied after pooling."""

    directory_name: str
    """The subdirectory of the encoder that has the weights."""
    activation: str
    """The name of a class in `torch.nn`."""

    def __post_init__(self) -> None:
        if not _DENSE_DIRECTORY_PATTERN.fullmatch(self.directory_name):
            raise ValueError(f"a Dense module in the directory {self.directory_name!r} is not supported")
        if self.activation not in _ACTIVATIONS:
            raise ValueError(f"the Dense activation {self.activation!r} is not supported")

    def find_weights_file(self, encoder_directory: Path) -> Path | None:
        """Return the file that has this layer's weights, preferring safetensors."""
        files = (encoder_directory / self.directory_name / name for name in DENSE_WEIGHT_FILES)
        return next((file for file in files if file.exists()), None)


@dataclass(frozen=True)
class PoolingConfig:
    """The steps around the transformer. A final `Normalize` module is omitted: `EmbeddingProjection` normalizes."""

    mode: str = "mean"
    """One of the pooling modes of sentence-transformers."""
    prompt: str = ""
    """The encoder's default prompt, which precedes each whole sentence."""
    include_prompt: bool = True
    """Whether the prompt's tokens are pooled."""
    dense_layers: tuple[DenseLayer, ...] = ()

    def __post_init__(self) -> None:
        if self.mode not in _MODES_BY_FLAG.values():
            raise ValueError(f"the pooling mode {self.mode!r} is not supported")

    @classmethod
    def from_directory(cls, directory: Path) -> PoolingConfig:
        """Read the configuration of the encoder in `directory`. One that declares none is mean-pooled.

        Raises:
            ValueError: The encoder declares a module or an option that `TextEncoder` does not implement.
        """
        dense_layers = _read_dense_layers(directory)
        pooling = _read_json(directory / POOLING_CONFIG_FILE, {})
        modes = pooling.get("pooling_mode") or [
            mode for flag, mode in _MODES_BY_FLAG.items() if pooling.get(flag)
        ]
        mode, *other_modes = [modes] if isinstance(modes, str) else modes or ["mean"]
        if other_modes:
            raise ValueError(f"concatenating the pooling modes {', '.join(modes)} is not supported")
        model_config = _read_json(directory / "config_sentence_transformers.json", {})
        prompt_name = model_config.get("default_prompt_name")
        prompt = (model_config["prompts"][prompt_name] or "") if prompt_name else ""
        return cls(mode, prompt, not prompt or pooling.get("include_prompt", True), dense_layers)

    @classmethod
    def from_directory_as_mean_or_cls(cls, directory: Path) -> PoolingConfig:
        """Return the pooling that models of formats 1 to 3 were trained with: CLS if declared, else the mean."""
        pooling = _read_json(directory / POOLING_CONFIG_FILE, {})
        is_cls = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"
        return cls("cls" if is_cls else "mean")

    @classmethod
    def from_manifest(cls, entry: Mapping[str, Any]) -> PoolingConfig:
        """Return the configuration that `to_manifest` serialized."""
        dense_layers = tuple(DenseLayer(layer["directory"], layer["activation"]) for layer in entry["dense"])
        return cls(entry["mode"], entry["prompt"], entry["include_prompt"], dense_layers)

    def to_manifest(self) -> dict[str, Any]:
        """Return the JSON value that `model.json` stores."""
        return {
            "mode": self.mode,
            "prompt": self.prompt,
            "include_prompt": self.include_prompt,
            "dense": [
                {"directory": layer.directory_name, "activation": layer.activation}
                for layer in self.dense_layers
            ],
        }

    @property
    def is_plain_mean_or_cls(self) -> bool:
        """Whether this is mean or CLS pooling, with no prompt and no dense layer."""
        return self in (PoolingConfig("mean"), PoolingConfig("cls"))


def _read_dense_layers(directory: Path) -> tuple[DenseLayer, ...]:
    """Validate the sequence of modules in `modules.json`, and return its Dense modules."""
    modules = _read_json(directory / "modules.json", [])
    if not modules:
        return ()
    module_types = [module["type"] for module in modules]
    class_names = [module_type.rpartition(".")[2] for module_type in module_types]
    if not (
        _MODULE_SEQUENCE_PATTERN.fullmatch(" ".join(class_names))
        and all(module_type.startswith("sentence_transformers.") for module_type in module_types)
        and all(module["path"] == path for module, path in zip(modules, ("", "1_Pooling")))
    ):
        raise ValueError(
            f"its modules are {', '.join(module_types)}, and the supported sequence is "
            "sentence-transformers' Transformer, Pooling, any number of Dense, and optionally Normalize"
        )
    if "Pooling" in class_names and not (directory / POOLING_CONFIG_FILE).exists():
        raise ValueError(f"{POOLING_CONFIG_FILE} is missing")
    return tuple(
        _read_dense_layer(directory, module["path"])
        for module, class_name in zip(modules, class_names)
        if class_name == "Dense"
    )


def _read_dense_layer(directory: Path, directory_name: str) -> DenseLayer:
    config = json.loads((directory / directory_name / "config.json").read_bytes())
    for option, supported_value in _SUPPORTED_DENSE_OPTIONS.items():
        if config.get(option) not in (None, supported_value):
            raise ValueError(f"a Dense module with {option} = {config[option]!r} is not supported")
    activation = config["activation_function"]
    if activation.startswith("torch.nn."):
        activation = activation.rpartition(".")[2]
    return DenseLayer(directory_name, activation)


def _read_json(file: Path, default: Any) -> Any:
    return json.loads(file.read_bytes()) if file.exists() else default

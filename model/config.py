"""Model settings and presets. A TOML file overrides a preset, and options override both.

Field names are public, and are stored in `model.json`.
"""

import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from ..core.errors import InputError
from ..core.storage_path import PathLike, StoragePath

DEFAULT_ENCODER = "sentence-transformers/all-mpnet-base-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""The default for a taxonomy that is not in English."""

Fraction = Annotated[float, Field(ge=0, le=1)]
FractionBelowOne = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Settings(BaseModel):
    """An immutable group of validated settings that rejects unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class TaxoEnrichSettings(Settings):
    """The TaxoEnrich network, its ablations and the baselines."""

    kind: Literal["paper"] = "paper"
    sentences: Literal["lineage", "lineage and siblings", "names"] = "lineage"
    ancestral_sentences: PositiveInt = 2
    descendant_sentences: PositiveInt = 4
    max_path_length: PositiveInt = 24
    """The number of ancestors or descendants that a pseudo-sentence names."""
    descriptions: bool = False
    """Add the embeddings of a concept's description and of its name to its vector."""
    graph_features: bool = False
    """Add a node's counts of children, descendants, parents and ancestors to its vector, and score adjacency."""
    lstm_size: NonNegativeInt = 500
    pgat_size: NonNegativeInt = 0
    scorer: Literal["tensor", "gated tensor", "bilinear"] = "tensor"
    slices: PositiveInt = 10
    initialization: Literal["identity", "random"] = "identity"
    remainder_rank: NonNegativeInt = 0
    """If positive, each tensor is a scaled identity plus a remainder of this rank. 0 selects full tensors."""
    loss: Literal["bce", "infonce", "hinge", "softmax"] = "bce"
    siblings: bool = True
    training_siblings: PositiveInt = 5
    ranking_siblings: PositiveInt = 20
    ranking_precision: Literal["fp32", "bf16"] = "fp32"
    negatives: PositiveInt = 31
    sibling_loss_weight: Fraction = 0.2

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.remainder_rank and self.scorer != "tensor":
            raise ValueError('remainder_rank needs scorer = "tensor"')
        if self.loss == "softmax" and self.negatives < 4:
            raise ValueError('negatives must be at least 4 with loss = "softmax"')
        if self.siblings and self.scorer == "bilinear":
            raise ValueError("siblings must be false with the bilinear scorer")
        return self


class FeatureRankerSettings(Settings):
    """The default network: retrieval, then a small network over pair features."""

    kind: Literal["evidence"] = "evidence"
    cosine_only: bool = False
    """Rank by cosine similarity, and train no network."""
    context_ancestors: NonNegativeInt = 0
    words: bool = True
    language: Annotated[str, Field(pattern="^[a-z]{2,3}$")] | None = None
    """An ISO 639 code. Training detects it if it is None. In a saved model, None means English."""
    neighbours: PositiveInt = 48
    training_extra: NonNegativeInt = 16
    short_list: PositiveInt = 128
    hidden_size: PositiveInt = 64
    lstm_size: NonNegativeInt = 32
    slices: PositiveInt = 16
    siblings: bool = True
    batch_ranking: bool = True
    """Rank the parents again, given the other queries of the batch and the feedback."""


class FoldSettings(Settings):
    """How the held-out folds that supply training queries are sampled."""

    folds: Annotated[int, Field(ge=2)] = 10
    rounds: PositiveInt = 2
    growth: Fraction = 0.5
    min_queries: NonNegativeInt = 4000
    max_queries: PositiveInt = 40_000


class TrainingSettings(Settings):
    """The optimizer, the learning-rate schedule and the DeepSpeed options."""

    epochs: PositiveInt = 4
    steps_per_epoch: PositiveInt | None = None
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 4e-3
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    clip_norm: Annotated[float, Field(ge=0)] = 0
    schedule: Literal["linear", "plateau"] = "linear"
    plateau_patience: PositiveInt = 10
    stop_patience: PositiveInt = 10
    zero_stage: Literal[0, 1, 2] = 0
    precision: Literal["auto", "fp32", "bf16"] = "auto"


class RerankerSettings(Settings):
    """The fine-tuned retriever and cross-encoder that rerank the default network's top positions.

    `apply_device_budget` sets the fields that are None or empty. A saved model has all of them.
    """

    cross_encoder: str = ""
    frozen_share: FractionBelowOne | None = None
    positions: Annotated[int, Field(ge=64)] = 1024
    cross_nodes: PositiveInt | None = None
    cross_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    node_tokens: Annotated[int, Field(ge=8)] = 32
    max_queries: PositiveInt | None = None
    training: TrainingSettings = TrainingSettings(
        epochs=2, batch_size=32, learning_rate=8e-5, weight_decay=0.01, clip_norm=1, zero_stage=2
    )


class Config(Settings):
    """All settings of a completion model."""

    preset: str = "default"
    seed: Seed = 0
    encoder: str = DEFAULT_ENCODER
    """Unless it is set explicitly, training selects it by `network.language`."""
    max_tokens: Annotated[int, Field(ge=8)] = 128
    dimensions: NonNegativeInt = 256
    network: Annotated[FeatureRankerSettings | TaxoEnrichSettings, Field(discriminator="kind")] = (
        FeatureRankerSettings()
    )
    episodes: FoldSettings = FoldSettings()
    training: TrainingSettings = TrainingSettings()
    tuning: RerankerSettings | None = None

    @model_validator(mode="after")
    def _validate_reranker_support(self) -> Self:
        if self.tuning and (self.is_cosine or not self.uses_feature_ranker):
            raise ValueError("the setting tuning needs the default network")
        return self

    @property
    def uses_feature_ranker(self) -> bool:
        """Whether the network is the default's, which is too small to gain from more than a few workers."""
        return isinstance(self.network, FeatureRankerSettings)

    @property
    def is_cosine(self) -> bool:
        """Whether the model ranks by cosine similarity alone."""
        return isinstance(self.network, FeatureRankerSettings) and self.network.cosine_only


_TAXOENRICH_CONFIG = Config(
    network=TaxoEnrichSettings(
        ancestral_sentences=1,
        descendant_sentences=1,
        max_path_length=1,
        descriptions=True,
        graph_features=True,
        lstm_size=32,
        slices=16,
        remainder_rank=32,
        loss="softmax",
        training_siblings=512,
        ranking_siblings=512,
        negatives=128,
    ),
    episodes=FoldSettings(rounds=1, growth=0, max_queries=30_000),
    training=TrainingSettings(epochs=6, batch_size=256, learning_rate=0.04, weight_decay=0.01),
)
_PAPER_CONFIG = Config(
    encoder="google-bert/bert-base-uncased",
    dimensions=0,
    network=TaxoEnrichSettings(),
    episodes=FoldSettings(folds=5, rounds=1, growth=0, min_queries=0, max_queries=100_000),
    training=TrainingSettings(
        epochs=200, batch_size=16, learning_rate=1e-3, weight_decay=0, schedule="plateau"
    ),
)


def _make_paper_variant(encoder: str = _PAPER_CONFIG.encoder, **network_settings: Any) -> Config:
    """Return TaxoEnrich without the sibling encoder, with `network_settings` changed."""
    network = TaxoEnrichSettings(siblings=False, **network_settings)
    return _PAPER_CONFIG.model_copy(update={"encoder": encoder, "network": network})


def _make_baseline(**network_settings: Any) -> Config:
    return _make_paper_variant(sentences="names", lstm_size=0, **network_settings)


PRESETS = {
    "default": Config(),
    "best": Config(preset="best", tuning=RerankerSettings()),
    "taxoenrich": _TAXOENRICH_CONFIG,
    "paper": _PAPER_CONFIG,
    "paper-s": _make_paper_variant(),
    "paper-s-raw": _make_paper_variant(lstm_size=0),
    "paper-s-pgat": _make_paper_variant(pgat_size=500),
    "paper-s-sib": _make_paper_variant(sentences="lineage and siblings"),
    "paper-s-roberta": _make_paper_variant("FacebookAI/roberta-base"),
    "bilinear": _make_baseline(scorer="bilinear", slices=1),
    "taxoexpan": _make_baseline(pgat_size=500, scorer="bilinear", slices=1, loss="infonce"),
    "arborist": _make_baseline(scorer="bilinear", loss="hinge"),
    "tmn": _make_baseline(scorer="gated tensor"),
    "cosine": Config(network=FeatureRankerSettings(cosine_only=True)),
}


def make_config(
    preset: str | None = None,
    file: PathLike | None = None,
    encoder: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
) -> Config:
    """Return `preset`, overridden by the TOML `file`, and then by the other arguments."""
    overrides = {"encoder": encoder, "seed": seed, "training": {"epochs": epochs}}
    return resolve_settings(PRESETS, preset, file, overrides)


def resolve_settings[SettingsT: Settings](
    presets: Mapping[str, SettingsT], preset: str | None, file: PathLike | None, overrides: dict[str, Any]
) -> SettingsT:
    """Return `presets[preset]`, overridden by the TOML `file`, and then by the `overrides` that are not None.

    Raises:
        InputError: The preset does not exist, the file is not TOML, or a setting is invalid.
    """
    file_values = _read_toml(StoragePath.from_uri(file)) if file else {}
    preset = preset or str(file_values.get("preset", "default"))
    if preset not in presets:
        raise InputError(f"There is no preset '{preset}'. Choose from: {', '.join(presets)}.")
    # A default encoder stays out of `model_fields_set`, so that training can tell it from an explicit one.
    preset_values = presets[preset].model_dump(exclude={"encoder"} - presets[preset].model_fields_set)
    values = _merge_values(preset_values, file_values)
    values = _merge_values(values, overrides | {"preset": preset})
    try:
        return presets[preset].model_validate(values)
    except ValidationError as error:
        file_prefix = f"{file}: " if file else ""
        raise InputError(f"{file_prefix}{_format_validation_error(error)}.") from None


def _format_validation_error(error: ValidationError) -> str:
    details = error.errors()[0]
    # pydantic inserts the value of `network.kind` into the location, where the TOML file has no such table.
    setting_name = ".".join(str(part) for part in details["loc"] if part not in ("paper", "evidence"))
    message = details["msg"].removeprefix("Value error, ")
    return f"setting {setting_name}: {message}" if setting_name else message


def _read_toml(file: StoragePath) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_bytes().decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{file}: cannot read these settings as TOML: {error}") from None


def _merge_values(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge nested dictionaries recursively, skipping the overrides that are None."""
    merged = dict(base)
    for name, value in overrides.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            merged[name] = _merge_values(base[name], value)
        elif value is not None:
            merged[name] = value
    return merged

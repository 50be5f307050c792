"""The settings of a relation model, and the presets. Field names are public, and stored in `model.json`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from ..core.storage_path import PathLike
from ..model.config import (
    DEFAULT_ENCODER,
    FractionBelowOne,
    Seed,
    Settings,
    TrainingSettings,
    resolve_settings,
)


class ClassifierSettings(Settings):
    """The architecture of the network over word vectors and paths."""

    words: Literal["none", "joined", "multiplied"] = "joined"
    """Whether the input has no word vectors, their concatenation, or that and their elementwise product."""
    hidden_size: NonNegativeInt = 0
    """With 0, there is no hidden layer."""
    activation: Literal["tanh", "relu"] = "tanh"
    input_dropout: FractionBelowOne = 0
    lstm_size: PositiveInt = 60
    path_dropout: FractionBelowOne = 0.2
    added_paths: NonNegativeInt = 0
    """The k of +Aug: the number of predicted paths added for each order of the words."""
    representation: bool = False
    """+Rep: whether the input includes the path model's representation of the pair."""


class SearchSettings(Settings):
    """A grid of values that replace the classifier's. Each combination is trained, and validation selects one."""

    path_dropout: tuple[FractionBelowOne, ...] = ()
    added_paths: tuple[PositiveInt, ...] = ()


class PathModelSettings(Settings):
    """The model of P(path | w1, w2). `paths` and `words` are its vocabulary sizes."""

    size: PositiveInt = 100
    negatives: PositiveInt = 5
    paths: PositiveInt = 30_000
    words: PositiveInt = 30_000
    max_triples: PositiveInt = 10_000_000
    training: TrainingSettings = TrainingSettings(
        epochs=5, batch_size=4096, learning_rate=5e-3, weight_decay=0
    )


class PairEncoderSettings(Settings):
    """The language model that is fine-tuned on pairs."""

    encoder: str = ""
    """If empty, `RelationConfig.encoder`."""
    frozen_share: FractionBelowOne = 0.34
    max_examples: PositiveInt = 40_000
    """The total over all epochs."""
    training: TrainingSettings = TrainingSettings(
        epochs=4, batch_size=32, learning_rate=1e-4, weight_decay=0.01, clip_norm=1
    )


class RelationConfig(Settings):
    """Every setting that affects a relation model."""

    preset: str = "default"
    seed: Seed = 0
    encoder: str = DEFAULT_ENCODER
    dimensions: Annotated[int, Field(ge=2)] = 50
    classifier: ClassifierSettings = ClassifierSettings()
    search: SearchSettings = SearchSettings()
    # The learning rate stays constant, and training stops after seven epochs with no better F1.
    training: TrainingSettings = TrainingSettings(
        epochs=100, batch_size=100, learning_rate=1e-3, weight_decay=0, schedule="plateau", stop_patience=6
    )
    path_model: PathModelSettings = PathModelSettings()
    pair_encoder: PairEncoderSettings | None = None

    @model_validator(mode="after")
    def _validate_search(self) -> Self:
        if self.search.added_paths and not self.classifier.added_paths:
            raise ValueError("the setting search.added_paths needs a preset with +Aug")
        return self

    @property
    def has_path_model(self) -> bool:
        """Whether the classifier uses +Aug or +Rep."""
        return bool(self.classifier.added_paths or self.classifier.representation)

    @property
    def requires_paths(self) -> bool:
        """Whether training needs a path store."""
        return self.has_path_model or self.preset != "default"

    def expand_search_grid(self) -> list[RelationConfig]:
        """Return one configuration for each combination of the values in `search`."""
        classifier_grid = [
            self.classifier.model_copy(update={"path_dropout": path_dropout, "added_paths": added_paths})
            for path_dropout in self.search.path_dropout or [self.classifier.path_dropout]
            for added_paths in self.search.added_paths or [self.classifier.added_paths]
        ]
        return [self.model_copy(update={"classifier": classifier}) for classifier in classifier_grid]


_ADDED_PATH_COUNT = 3
PRESETS = {
    "default": RelationConfig(
        dimensions=256,
        classifier=ClassifierSettings(
            words="multiplied", hidden_size=512, activation="relu", input_dropout=0.2
        ),
        training=TrainingSettings(epochs=12, batch_size=256, learning_rate=3e-3),
        pair_encoder=PairEncoderSettings(),
    ),
    "npb": RelationConfig(classifier=ClassifierSettings(words="none")),
    "npb-aug": RelationConfig(classifier=ClassifierSettings(words="none", added_paths=_ADDED_PATH_COUNT)),
    "lexnet": RelationConfig(),
    "lexnet-h": RelationConfig(classifier=ClassifierSettings(hidden_size=60)),
    "lexnet-aug": RelationConfig(classifier=ClassifierSettings(added_paths=_ADDED_PATH_COUNT)),
    "lexnet-rep": RelationConfig(classifier=ClassifierSettings(representation=True)),
    "lexnet-aug-rep": RelationConfig(
        classifier=ClassifierSettings(added_paths=_ADDED_PATH_COUNT, representation=True)
    ),
}


def make_relation_config(
    preset: str | None = None,
    file: PathLike | None = None,
    encoder: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
) -> RelationConfig:
    """Return the preset, overridden by the TOML `file` and then by the other arguments.

    `epochs` applies to the classifier and the pair encoder, not to the path model.
    """
    epoch_override = {"training": {"epochs": epochs}}
    overrides = {"encoder": encoder, "seed": seed, **epoch_override}
    config = resolve_settings(PRESETS, preset, file, overrides)
    if not config.pair_encoder:
        return config
    return resolve_settings(PRESETS, preset, file, overrides | {"pair_encoder": epoch_override})

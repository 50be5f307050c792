"""Validates the inputs of training before any long-running work starts."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import numpy as np

from ...core.errors import InputError
from ...core.hashing import compute_fingerprint
from ...core.storage_path import PathLike
from ...model.completion_model import build_model_spec
from ...model.config import Config
from ...model.text.encoder_source import EncoderSource
from ...model.text.token_coverage import TokenCoverageChecker
from ...relations.extraction.path_store import PathStore
from ...taxonomy.formats.table_input import TableInput
from ...taxonomy.holdout import sample_held_out_nodes
from ...taxonomy.taxonomy import Taxonomy
from ..options import RunOptions
from ..progress import ProgressReporter
from .feedback import FeedbackFiles, FeedbackInputs, read_feedback
from .language import select_language_settings

MIN_CONCEPT_COUNT = 10
MIN_NESTED_CONCEPT_COUNT = 20
"""Training needs at least this many concepts below the top level."""


@dataclass(frozen=True)
class TrainingInputs:
    """Everything that determines a trained model. Create it with `validate_training_inputs`."""

    taxonomy: Taxonomy
    config: Config
    encoder: EncoderSource
    validation_nodes: np.ndarray
    """[validation_count]: the nodes that are held out of training."""
    is_trainable: bool
    """False if the taxonomy has too few nested concepts. The model then ranks by cosine."""
    cross_encoder: EncoderSource | None
    """For `best`. Unless the settings name one, it is None until `select_reranker_budget` selects it."""
    path_store: PathStore | None

    @cached_property
    def id(self) -> str:
        """The fingerprint of the inputs, which becomes the model's id."""
        return compute_fingerprint(
            version("taxograft"),
            self.config.model_dump(),
            self.encoder.fingerprint,
            self.taxonomy.fingerprint,
            self.validation_nodes,
            self.cross_encoder and self.cross_encoder.fingerprint,
            self.path_store and self.path_store.id,
        )


def count_nested_concepts(taxonomy: Taxonomy) -> int:
    """Return the number of concepts below the top level."""
    return int((taxonomy.graph.depths > 1).sum())


def validate_concept_count(taxonomy: Taxonomy, taxonomy_name: str, purpose: str) -> None:
    """Raise `InputError` if `taxonomy` has fewer than `MIN_CONCEPT_COUNT` concepts. `purpose` is a verb phrase."""
    if len(taxonomy) < MIN_CONCEPT_COUNT:
        raise InputError(
            f"{taxonomy_name} has {len(taxonomy)} concepts: too small to {purpose}. "
            f"It needs at least {MIN_CONCEPT_COUNT}."
        )


def validate_training_inputs(
    taxonomy: Taxonomy,
    taxonomy_name: str,
    config: Config,
    paths: PathLike | None,
    validation_nodes: np.ndarray | None = None,
) -> TrainingInputs:
    """Resolve the encoders and the path store, and raise `InputError` if `config` cannot train on `taxonomy`.

    `validation_nodes` is sampled with the seed of `config` unless it is given.
    """
    spec = build_model_spec(config)
    if paths and not spec.supports_corpus_features:
        raise InputError(
            f"The preset '{config.preset}' has no corpus features. Omit --paths, or use default or best."
        )
    path_store = PathStore.from_directory(paths) if paths else None
    validate_concept_count(taxonomy, taxonomy_name, "train on")
    nested_concept_count = count_nested_concepts(taxonomy)
    is_trainable = nested_concept_count >= MIN_NESTED_CONCEPT_COUNT
    if not is_trainable and not spec.supports_untrained_ranking:
        raise InputError(
            f"{taxonomy_name} has {nested_concept_count} concepts below the top level: too small to train the "
            f"preset '{config.preset}', which needs {MIN_NESTED_CONCEPT_COUNT}. Use the default preset."
        )
    encoder = EncoderSource.from_name(config.encoder)
    TokenCoverageChecker(encoder).validate_coverage(taxonomy.concepts, taxonomy_name)
    if validation_nodes is None:
        validation_nodes, _ = sample_held_out_nodes(taxonomy, "completion", config.seed)
    cross_encoder = None
    if config.tuning and config.tuning.cross_encoder:
        cross_encoder = EncoderSource.from_name(config.tuning.cross_encoder)
    return TrainingInputs(
        taxonomy, config, encoder, validation_nodes, is_trainable, cross_encoder, path_store
    )


def read_training_arguments(
    taxonomy: Taxonomy,
    taxonomy_name: str,
    config: Config,
    options: RunOptions,
    progress: ProgressReporter,
    *,
    paths: PathLike | None,
    feedback: FeedbackFiles,
    previous: TableInput | None,
) -> tuple[TrainingInputs, FeedbackInputs]:
    """Validate the arguments that `train` and `complete` share, with the settings of the taxonomy's language."""
    config = select_language_settings(config, taxonomy, progress)
    inputs = validate_training_inputs(taxonomy, taxonomy_name, config, paths)
    feedback_inputs = read_feedback(
        taxonomy, build_model_spec(config), feedback, previous, options.taxonomy_file
    )
    feedback_inputs.log_summary(progress)
    return inputs, feedback_inputs

"""The inputs of `relations train`, validated before any long-running work."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version

import numpy as np

from ...core.errors import InputError
from ...core.hashing import compute_fingerprint
from ...core.storage_path import PathLike
from ...model.text.embedding_table import EmbeddingTable
from ...model.text.encoder_source import EncoderSource
from ...model.text.token_coverage import TokenCoverageChecker
from ...relations.config import RelationConfig
from ...relations.extraction.path_store import PathStore
from ...relations.models.pair_features import list_unique_terms
from ...relations.models.pairs import LabeledPairs, read_split
from ...relations.models.word_vectors import read_word_vectors
from ...taxonomy.concepts import Concepts
from ...taxonomy.formats.sources.factory import require_existing_path


@dataclass(frozen=True, kw_only=True)
class RelationTrainingInputs:
    """Everything that determines a relation model."""

    config: RelationConfig
    training: LabeledPairs
    validation: LabeledPairs
    relations: list[str]
    training_labels: np.ndarray
    """[training_pair_count]: indices into `relations`."""
    validation_labels: np.ndarray
    """[validation_pair_count]"""
    word_vector_source: EncoderSource | EmbeddingTable
    """The text encoder, or the contents of `--vectors`."""
    path_store: PathStore | None
    pair_encoder_source: EncoderSource | None

    @cached_property
    def fingerprints(self) -> dict[str, str | None]:
        """The fingerprint of each input, as recorded in `run.json`."""
        source = self.word_vector_source
        splits = self.training, self.validation
        return {
            "pairs": compute_fingerprint(*((split.pairs, split.relations) for split in splits)),
            "words": source.fingerprint
            if isinstance(source, EncoderSource)
            else compute_fingerprint(source.keys, source.vectors),
            "paths": self.path_store.id if self.path_store else None,
            "pair_encoder": self.pair_encoder_source.fingerprint if self.pair_encoder_source else None,
        }

    @cached_property
    def id(self) -> str:
        """The id of the model that these inputs produce."""
        return compute_fingerprint(version("taxograft"), self.config.model_dump(), self.fingerprints)


def validate_training_inputs(
    dataset: PathLike, config: RelationConfig, paths: PathLike | None, vectors: PathLike | None
) -> RelationTrainingInputs:
    """Read the arguments of `relations train`, and raise `InputError` for the first that is invalid."""
    training = read_split(dataset, "train")
    validation = read_split(dataset, "val", "valid", "validation", "dev")
    relations = training.get_relation_names()
    validation_labels = validation.encode_labels(relations)
    if config.requires_paths and not paths:
        raise InputError(
            f"The preset '{config.preset}' needs paths from a corpus. Create them with taxograft relations "
            "extract and pass --paths, or use the default preset, which needs none."
        )
    path_store = PathStore.from_directory(paths) if paths else None
    word_vector_source: EncoderSource | EmbeddingTable
    if vectors:
        word_vector_source = read_word_vectors(require_existing_path(vectors))
    else:
        # The accuracy of int8 was measured for completion only.
        word_vector_source = replace(EncoderSource.from_name(config.encoder), allows_int8=False)
        training_terms = Concepts.from_names(list_unique_terms(training.pairs))
        TokenCoverageChecker(word_vector_source).validate_coverage(training_terms, str(training.file))
    pair_encoder_source = None
    if config.pair_encoder:
        pair_encoder_source = EncoderSource.from_name(config.pair_encoder.encoder or config.encoder)
    return RelationTrainingInputs(
        config=config,
        training=training,
        validation=validation,
        relations=relations,
        training_labels=training.encode_labels(relations),
        validation_labels=validation_labels,
        word_vector_source=word_vector_source,
        path_store=path_store,
        pair_encoder_source=pair_encoder_source,
    )

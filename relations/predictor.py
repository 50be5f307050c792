"""A trained relation model, and inference with it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.special import softmax

from ..core.storage_path import StoragePath
from ..model.nn.losses import optimize_ensemble_weights
from ..model.text.embedding_table import EmbeddingTable, read_embedding_table
from ..model.text.encoder_source import EncoderSource
from ..model.text.projection import EmbeddingProjection
from .config import RelationConfig
from .extraction.path_store import PathCount, PathStore, WordPair
from .models.classifier import RelationClassifier
from .models.dataset import PairPhrases, compute_logits
from .models.pair_features import ClassifierVocabulary, PairFeatures, build_pair_features, list_unique_terms
from .models.path_model import PathModel
from .models.word_vectors import MAX_TOKENS, build_word_sentences, compute_word_vectors

if TYPE_CHECKING:
    from ..model.text.encoder import TextEncoder
    from .models.pair_encoder import PairEncoder

_MIN_ENSEMBLE_WEIGHT = 0.01


@dataclass(frozen=True)
class PairEncoderWeights:
    """A fine-tuned pair encoder that is not loaded. Loading it imports transformers, which takes seconds."""

    source: EncoderSource
    head_weights: dict[str, np.ndarray]
    """`weight`, [relation_count, encoder_size], and `bias`, [relation_count]."""

    def load_network(self) -> PairEncoder:
        """Return the pair encoder, ready for inference."""
        from .models.pair_encoder import PairEncoder

        network = PairEncoder(self.source, None, relation_count=len(self.head_weights["bias"]))
        network.head.load_state_dict({name: torch.tensor(array) for name, array in self.head_weights.items()})
        return network


@dataclass(frozen=True, kw_only=True)
class RelationEnsemble:
    """A classifier over word vectors and paths, an optional pair encoder, and the sources of their inputs."""

    id: str
    """A fingerprint of the training inputs and the settings."""
    config: RelationConfig
    relations: list[str]
    word_vector_source: EncoderSource | StoragePath
    """The text encoder, or the file of an `EmbeddingTable` made from `--vectors`."""
    projection: EmbeddingProjection
    vocabulary: ClassifierVocabulary
    classifier: RelationClassifier
    path_store: PathStore | None
    path_model: PathModel | None
    pair_encoder: PairEncoderWeights | None
    ensemble_weights: tuple[float, ...]
    """The weights on the logits of the classifier and of the pair encoder."""
    validation_f1: float


class RelationPredictor:
    """Runs a `RelationEnsemble`. Each language model is loaded when first needed, and cached."""

    def __init__(self, ensemble: RelationEnsemble) -> None:
        self.ensemble = ensemble

    def find_paths(self, pairs: list[WordPair]) -> list[list[PathCount]]:
        """Return each pair's paths in the model's path store, the most frequent first."""
        path_store = self.ensemble.path_store
        return path_store.find_paths(pairs) if path_store else [[] for _ in pairs]

    def compute_probabilities(
        self, pairs: list[WordPair], paths_by_pair: list[list[PathCount]]
    ) -> np.ndarray:
        """Return [pair_count, relation_count]. `paths_by_pair` is the result of `find_paths`."""
        component_logits = [
            compute_logits(self.ensemble.classifier, self.build_features(pairs, paths_by_pair))
        ]
        if self._pair_encoder:
            component_logits.append(compute_logits(self._pair_encoder, PairPhrases.from_pairs(pairs)))
        return softmax(np.stack(component_logits, 2) @ self.ensemble.ensemble_weights, 1)

    def build_features(self, pairs: list[WordPair], paths_by_pair: list[list[PathCount]]) -> PairFeatures:
        """Return the classifier's inputs for `pairs`."""
        ensemble = self.ensemble
        word_vectors = self.embed_words(list_unique_terms(pairs))
        return build_pair_features(
            pairs, word_vectors, paths_by_pair, ensemble.vocabulary, ensemble.config, ensemble.path_model
        )

    def embed_words(self, words: list[str]) -> np.ndarray:
        """Return the projected vectors of `words`, [word_count, embedding_size]."""
        source = self._word_vector_source
        table = (
            source
            if isinstance(source, EmbeddingTable)
            else source.embed_sentences(build_word_sentences(words))
        )
        return compute_word_vectors(table, self.ensemble.projection, words)

    @cached_property
    def _word_vector_source(self) -> TextEncoder | EmbeddingTable:
        source = self.ensemble.word_vector_source
        if isinstance(source, StoragePath):
            return read_embedding_table(source)
        from ..model.text.encoder import TextEncoder

        return TextEncoder(source, MAX_TOKENS)

    @cached_property
    def _pair_encoder(self) -> PairEncoder | None:
        return self.ensemble.pair_encoder.load_network() if self.ensemble.pair_encoder else None


def fit_ensemble_weights(component_logits: np.ndarray, labels: np.ndarray) -> tuple[float, ...]:
    """Return a positive weight for each component.

    With one component the weight is an inverse temperature, which changes only the confidence.

    Args:
        component_logits: [pair_count, relation_count, component_count].
        labels: The index of each pair's relation, [pair_count].
    """
    _, relation_count, component_count = component_logits.shape
    is_positive = labels[:, None] == np.arange(relation_count)
    prior_weights = (1 / component_count,) * component_count
    weights = optimize_ensemble_weights(
        component_logits, is_positive, np.zeros_like(is_positive), prior_weights
    )
    return tuple(max(weight, _MIN_ENSEMBLE_WEIGHT) for weight in weights)

"""The classifier's inputs: word vectors and dependency paths as arrays, and their tensor batches."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core.hashing import hash_texts, hash_with_seed
from ...core.ragged import RaggedArray, compute_offsets
from ...core.text import normalize_term
from ..config import ClassifierSettings, RelationConfig
from ..extraction.dependency_paths import MAX_STEP_COUNT, STEP_COMPONENT_COUNT, split_steps
from ..extraction.path_store import PathCount, WordPair
from .path_model import PathModel

DROPOUT_MASK_COUNT = 1024
"""Input dropout selects one of this many fixed masks by row index and epoch, and so is the same on any worker."""
UNKNOWN_ID = 0

_EMPTY_PATH = PathCount("///", "", 1)
"""Substitutes for the paths of a pair that has none. All components of its one step are unknown."""


@dataclass(frozen=True)
class ClassifierVocabulary:
    """The entries of the classifier's embedding tables. Their ids start at 1, after `UNKNOWN_ID`."""

    words: list[str]
    step_components: list[list[str]]
    """Four lists: the lemmas, parts of speech, dependency labels and directions of path steps."""

    @classmethod
    def from_training_data(cls, pairs: list[WordPair], paths: Iterable[str]) -> ClassifierVocabulary:
        """Return the sorted words of `pairs` and step components of `paths`."""
        steps = [step for path in set(paths) for step in split_steps(path)]
        step_components = [sorted({step[index] for step in steps}) for index in range(STEP_COMPONENT_COUNT)]
        return cls(sorted(list_unique_terms(pairs)), step_components)

    @property
    def lemmas(self) -> list[str]:
        """The lemmas of path steps. Empty if no training pair has a path."""
        return self.step_components[0]


@dataclass(frozen=True)
class PathBatch:
    """The paths of a batch. A path that several pairs share is encoded once; a link joins a pair to a path."""

    step_ids: Tensor
    """[path_count, max_step_count, STEP_COMPONENT_COUNT], after path dropout."""
    link_last_steps: Tensor
    """[link_count]: the index of the path's last step, with the first two dimensions of `step_ids` flattened."""
    link_pair_indices: Tensor
    """[link_count]"""
    link_weights: Tensor
    """[link_count]: the path's fraction of the pair's occurrences."""


@dataclass(frozen=True)
class PairBatch:
    """The input of `RelationClassifier`."""

    word_vectors: Tensor
    """[pair_count, 2, embedding_size]"""
    word_ids: Tensor
    """[pair_count, 2]"""
    representations: Tensor
    """[pair_count, representation_size], from the path model. The size is 0 without +Rep."""
    paths: PathBatch | None
    dropout_mask_indices: Tensor | None
    """[pair_count] in training, and `None` in inference."""


@dataclass(frozen=True)
class PathFeatures:
    """The paths of many pairs, with each unique path stored once."""

    path_indices: RaggedArray
    """For each pair, indices into the arrays of unique paths."""
    link_weights: np.ndarray
    """For each of `path_indices.values`, the path's fraction of the pair's occurrences."""
    step_ids: np.ndarray
    """[unique_path_count, MAX_STEP_COUNT, STEP_COMPONENT_COUNT], padded with 0."""
    step_counts: np.ndarray
    """[unique_path_count]"""
    path_keys: np.ndarray
    """[unique_path_count]: a hash of each path, which seeds its dropout."""

    @classmethod
    def from_paths(
        cls, paths_by_pair: list[list[PathCount]], vocabulary: ClassifierVocabulary
    ) -> PathFeatures:
        """Encode `paths_by_pair`, in which each pair has at least one path."""
        links = [link for paths in paths_by_pair for link in paths]
        index_by_path = _assign_ids(dict.fromkeys(link.path for link in links), start=0)
        path_indices = RaggedArray(
            compute_offsets(np.array([len(paths) for paths in paths_by_pair])),
            np.array([index_by_path[link.path] for link in links]),
        )
        frequencies = np.array([link.frequency for link in links])
        pair_totals = np.bincount(path_indices.row_indices, frequencies)
        link_weights = (frequencies / pair_totals[path_indices.row_indices]).astype(np.float32)

        step_ids = np.zeros((len(index_by_path), MAX_STEP_COUNT, STEP_COMPONENT_COUNT), np.int32)
        step_counts = np.zeros(len(index_by_path), np.int64)
        id_tables = [_assign_ids(values, start=1) for values in vocabulary.step_components]
        for path_index, steps in enumerate(map(split_steps, index_by_path)):
            step_counts[path_index] = len(steps)
            step_ids[path_index, : len(steps)] = [
                [id_table.get(component, UNKNOWN_ID) for id_table, component in zip(id_tables, step)]
                for step in steps
            ]
        return cls(path_indices, link_weights, step_ids, step_counts, hash_texts(list(index_by_path)))

    def get_batch(self, rows: np.ndarray, epoch: int | None, dropout_rate: float, seed: int) -> PathBatch:
        """Return the paths of the pairs at `rows`. Unless `epoch` is `None`, dropout makes components unknown."""
        link_pair_indices, link_indices = self.path_indices.get_value_indices(rows)
        unique_paths, link_paths = np.unique(self.path_indices.values[link_indices], return_inverse=True)
        step_counts = self.step_counts[unique_paths]
        max_step_count = step_counts.max()
        step_ids = self.step_ids[unique_paths, :max_step_count]
        if epoch is not None:
            component_indices = np.arange(step_ids[0].size).reshape(step_ids[0].shape)
            hashes = hash_with_seed(self.path_keys[unique_paths, None, None], seed, epoch, component_indices)
            step_ids = np.where(hashes / 2**63 < dropout_rate, UNKNOWN_ID, step_ids)
        return PathBatch(
            step_ids=torch.from_numpy(step_ids).long(),
            link_last_steps=torch.from_numpy(link_paths * max_step_count + step_counts[link_paths] - 1),
            link_pair_indices=torch.from_numpy(link_pair_indices).long(),
            link_weights=torch.from_numpy(self.link_weights[link_indices]),
        )


@dataclass(frozen=True)
class PairFeatures:
    """The classifier's inputs for many pairs, with each unique word stored once."""

    word_vectors: np.ndarray
    """[unique_word_count, embedding_size]"""
    word_ids: np.ndarray
    """[unique_word_count]: ids in the `ClassifierVocabulary`."""
    word_indices: np.ndarray
    """[pair_count, 2]: indices into the two arrays above."""
    representations: np.ndarray
    """[pair_count, representation_size], from the path model. The size is 0 without +Rep."""
    paths: PathFeatures | None
    """`None` if the classifier does not use paths."""
    config: RelationConfig

    def __len__(self) -> int:
        return len(self.word_indices)

    def get_batch(self, rows: np.ndarray, epoch: int | None) -> PairBatch:
        """Return the pairs at `rows`, [pair_count]. `epoch` seeds the dropout, and `None` disables it."""
        seed, word_indices = self.config.seed, self.word_indices[rows]
        path_batch = dropout_mask_indices = None
        if self.paths:
            path_batch = self.paths.get_batch(rows, epoch, self.config.classifier.path_dropout, seed)
        if epoch is not None:
            dropout_mask_indices = torch.from_numpy(hash_with_seed(rows, seed, epoch) % DROPOUT_MASK_COUNT)
        return PairBatch(
            word_vectors=torch.from_numpy(self.word_vectors[word_indices]),
            word_ids=torch.from_numpy(self.word_ids[word_indices]),
            representations=torch.from_numpy(self.representations[rows]),
            paths=path_batch,
            dropout_mask_indices=dropout_mask_indices,
        )


def uses_paths(settings: ClassifierSettings, vocabulary: ClassifierVocabulary) -> bool:
    """Return whether the classifier encodes paths: if training had any, or if it has no other input."""
    return bool(vocabulary.lemmas) or settings.words == "none"


def list_unique_terms(pairs: list[WordPair]) -> list[str]:
    """Return the normalized words of `pairs`, in the order of first occurrence."""
    return list(dict.fromkeys(normalize_term(word) for pair in pairs for word in pair))


def build_pair_features(
    pairs: list[WordPair],
    word_vectors: np.ndarray,
    paths_by_pair: list[list[PathCount]],
    vocabulary: ClassifierVocabulary,
    config: RelationConfig,
    path_model: PathModel | None,
) -> PairFeatures:
    """Return the classifier's inputs for `pairs`, with the path model's additions for +Aug and +Rep.

    Args:
        word_vectors: [unique_word_count, embedding_size], for `list_unique_terms(pairs)`.
        paths_by_pair: The paths that the corpus has for each pair.
    """
    settings = config.classifier
    index_by_word = _assign_ids(list_unique_terms(pairs), start=0)
    id_by_word = _assign_ids(vocabulary.words, start=1)
    word_indices = np.array([[index_by_word[normalize_term(word)] for word in pair] for pair in pairs])
    first_vectors, second_vectors = word_vectors[word_indices.T]

    paths_by_pair = [paths or [_EMPTY_PATH] for paths in paths_by_pair]
    if path_model and settings.added_paths:
        predictions_by_pair = path_model.predict_paths(first_vectors, second_vectors, settings.added_paths)
        paths_by_pair = [
            paths + [path for path, _ in predictions]
            for paths, predictions in zip(paths_by_pair, predictions_by_pair)
        ]
    representations = np.zeros((len(pairs), 0), np.float32)
    if path_model and settings.representation:
        representations = path_model.compute_representations(first_vectors, second_vectors)
    return PairFeatures(
        word_vectors=word_vectors,
        word_ids=np.array([id_by_word.get(word, UNKNOWN_ID) for word in index_by_word]),
        word_indices=word_indices,
        representations=representations,
        paths=PathFeatures.from_paths(paths_by_pair, vocabulary)
        if uses_paths(settings, vocabulary)
        else None,
        config=config,
    )


def _assign_ids(values: Iterable[str], start: int) -> dict[str, int]:
    return {value: value_id for value_id, value in enumerate(values, start)}

"""The items to match, the sentences that they need, and their vectors."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import regex

from ...core.hashing import hash_texts
from ...core.text import normalize_text
from ...taxonomy.concepts import Concepts
from ...taxonomy.source_paths import list_source_paths
from ...taxonomy.taxonomy import PATH_SEPARATOR
from ..text.embedding_table import EmbeddingTable
from ..text.projection import EmbeddingProjection, l2_normalize
from ..text.sentences import Sentence, build_description_sentences, build_name_sentences, hash_sentences

SAMPLE_SIZE = 4096
"""The statistics of a batch are computed from at most this many of its items."""
MAX_WORDS_PER_ITEM = 12
_MAX_VOCABULARY_SIZE = 8192
_MAX_SOURCE_PATH_LENGTH = 8
_CONTEXT_ANCESTOR_COUNT = 2
_MAX_AMBIGUOUS_WORD_COUNT = 6
_WORD_PATTERN = regex.compile(r"[\p{L}\p{M}]{3,30}")
_QUALIFIER_PATTERN = re.compile(r"\s[-–—|]\s|[,(]|\s(?:for|with|in|by)\s")
_HEAD_DISTANCE_DECAY = 0.3
_MIN_WORD_WEIGHT = 0.03
_MEAN_PSEUDO_COUNT = 3


@dataclass(frozen=True)
class Items:
    """Categories or product titles. All fields have one entry for each item."""

    concepts: Concepts
    source_paths: list[tuple[str, ...]]
    """The names of the item's nearest ancestors in its source, top first."""

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        """Return the items of a query table."""
        source_paths = [tuple(path[-_MAX_SOURCE_PATH_LENGTH:]) for path in list_source_paths(table)]
        return cls(Concepts.from_table(table), source_paths)

    @classmethod
    def create_empty(cls) -> Self:
        """Return no items."""
        return cls(Concepts.from_names([]), [])

    def __len__(self) -> int:
        return len(self.concepts)

    def __add__(self, other: Items) -> Items:
        return Items(self.concepts + other.concepts, self.source_paths + other.source_paths)

    def take_rows(self, rows: np.ndarray) -> Items:
        """Return the items at the indices `rows`, in that order."""
        return Items(self.concepts.take_rows(rows), [self.source_paths[row] for row in rows.tolist()])

    @cached_property
    def texts(self) -> list[str]:
        """Each item's name, source path and description, as one normalized text."""
        rows = zip(self.concepts.names, self.source_paths, self.concepts.descriptions)
        return [normalize_text(" | ".join(filter(None, [name, *path, text]))) for name, path, text in rows]

    @cached_property
    def keys(self) -> np.ndarray:
        """[item_count]: a hash of each of `texts`."""
        return hash_texts(self.texts)

    def select_sample(self) -> Items:
        """Return the distinct items with the `SAMPLE_SIZE` lowest keys, which do not depend on the input's order."""
        return self.take_rows(np.unique(self.keys, return_index=True)[1][:SAMPLE_SIZE])

    def build_sentences(self) -> list[Sentence]:
        """Return the sentences to embed. For an item that has only a name, the distinct ones are that name."""
        ancestor_names = dict.fromkeys(name for path in self.source_paths for name in path)
        return [
            *build_name_sentences(self.concepts),
            *build_description_sentences(self.concepts),
            *self.build_context_sentences(),
            *map(Sentence, ancestor_names),
        ]

    def build_context_sentences(self) -> list[Sentence]:
        """Return each name after its nearest source ancestors. A long name, which needs no context, stands alone."""
        return [
            Sentence(
                PATH_SEPARATOR.join([*path[-_CONTEXT_ANCESTOR_COUNT:], name])
                if name.count(" ") < _MAX_AMBIGUOUS_WORD_COUNT
                else name
            )
            for name, path in zip(self.concepts.names, self.source_paths)
        ]

    def build_word_sentences(self) -> list[Sentence]:
        """Return the most frequent words of the names, each as a sentence."""
        counts = Counter(word for name in self.concepts.names for word in weigh_words(name))
        words = sorted(counts, key=lambda word: (-counts[word], word))
        return list(map(Sentence, words[:_MAX_VOCABULARY_SIZE]))


def weigh_words(name: str) -> dict[str, float]:
    """Return the words of `name` with a weight that falls with the distance from its head word.

    The head is taken to be the last word before any qualifier: "shirt" in "Cotton Shirt for Men - Blue".
    """
    main_phrase, *qualifiers = _QUALIFIER_PATTERN.split(name.casefold(), maxsplit=1)
    weights: dict[str, float] = {}
    for distance, word in enumerate(reversed(_WORD_PATTERN.findall(main_phrase))):
        weights.setdefault(word, max(_HEAD_DISTANCE_DECAY**distance, _MIN_WORD_WEIGHT))
    for word in _WORD_PATTERN.findall("".join(qualifiers)):
        weights.setdefault(word, _MIN_WORD_WEIGHT)
    return dict(list(weights.items())[:MAX_WORDS_PER_ITEM])


def get_unit_vectors(embeddings: EmbeddingTable, sentences: list[Sentence]) -> np.ndarray:
    """Return the normalized float32 vectors of `sentences`: [sentence_count, dimension]."""
    return l2_normalize(embeddings[hash_sentences(sentences)].astype(np.float32))


@dataclass(frozen=True)
class EmbeddedItems:
    """Items and the unprojected embeddings of their sentences."""

    items: Items
    embeddings: EmbeddingTable

    def take_rows(self, rows: np.ndarray) -> EmbeddedItems:
        """Return the items at the indices `rows`, with only the embeddings that they need."""
        items = self.items.take_rows(rows)
        return EmbeddedItems(items, self.embeddings.select_sentences(items.build_sentences()))

    def get_text_vectors(self) -> np.ndarray:
        """Return the unprojected unit vector of each item's text: [item_count, encoder_dimension]."""
        return get_unit_vectors(self.embeddings, build_description_sentences(self.items.concepts))


@dataclass(frozen=True)
class Vocabulary:
    """The vectors of single words. In a long title, they show the product type that other words obscure."""

    index_by_word: dict[str, int]
    vectors: np.ndarray
    """[word_count + 1, dimension]. The last row, of zeros, stands for any other word."""
    mean: np.ndarray
    """[dimension]"""

    @classmethod
    def from_words(
        cls, words: list[Sentence], embeddings: EmbeddingTable, projection: EmbeddingProjection
    ) -> Self:
        """Project the words' `embeddings`, and subtract their mean: some concepts are near to any single word."""
        vectors = np.zeros((len(words) + 1, len(projection.basis)), np.float32)
        if words:
            vectors[:-1] = get_unit_vectors(projection.project_embeddings(embeddings), words)
        mean = vectors.sum(0) / (len(words) + _MEAN_PSEUDO_COUNT)
        vectors[:-1] = l2_normalize(vectors[:-1] - mean)
        return cls({word.text: index for index, word in enumerate(words)}, vectors, mean)

    def get_weighted_vectors(self, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the vectors, [name_count, MAX_WORDS_PER_ITEM, dimension], and the weights of each name's words."""
        indices = np.full((len(names), MAX_WORDS_PER_ITEM), -1)
        weights = np.zeros(indices.shape, np.float32)
        for row, word_weights in enumerate(map(weigh_words, names)):
            indices[row, : len(word_weights)] = [self.index_by_word.get(word, -1) for word in word_weights]
            weights[row, : len(word_weights)] = list(word_weights.values())
        return self.vectors[indices], weights

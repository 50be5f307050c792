"""Hashed, weighted terms of each concept, in several fields.

Stored weights depend on the order of `TermField` and on the hashed text of each term.
"""

import re
import unicodedata
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache, partial
from itertools import chain, pairwise
from zlib import crc32

import numpy as np

from ...core.ragged import RaggedArray, compute_offsets
from ...taxonomy.concepts import Concepts
from ..ranking.postings import Postings
from ..text.language import ENGLISH
from ..text.sentences import extract_definition
from ..text.stemming import MAX_WORD_COUNT, STOP_WORDS, split_words, stem_words

HASH_BITS = 25
HASH_MASK = (1 << HASH_BITS) - 1
_MAX_PHRASE_LENGTH = 4
_MAX_TEXT_LENGTH = 20 * MAX_WORD_COUNT
_NGRAM_LENGTH = 4
_OPENING_WORD_COUNT = 4
_MIN_COMPOUND_PART_LENGTH = 4
_MIN_COMPOUND_REMAINDER_LENGTH = 3
_MAX_COMPOUND_LENGTH = 40
_SUBWORD_LENGTH = 5
_PARENTHETICAL_PATTERN = re.compile(r"\([^()]*\)")
_ALTERNATIVE_SEPARATOR_PATTERN = re.compile(r"\s*(?:[,&/]|\band\b|\bor\b)\s*")
_QUALIFIER_PATTERN = re.compile(r"\s(?:of|for|with|in|on|by|from|to)\s.*")


class TermField(IntEnum):
    """The kinds of term that are extracted from a concept."""

    NAMES = 0
    """The name and synonyms as complete phrases; at half weight, the alternatives in "Cups & Mugs"."""
    NAME_PHRASES = 1
    """Every word n-gram of the name, weighted by the fraction of the name that it covers."""
    NAME_SUFFIXES = 2
    """The name without its first words."""
    DEFINITION_PHRASES = 3
    """Every word n-gram of the definition, weighted by how early it starts."""
    HEAD_WORDS = 4
    """The head of each alternative in the name: "pads" in "Knee Pads for Cycling"."""
    FIRST_WORD = 5
    ALL_WORDS = 6
    NAME_WORDS = 7
    CHARACTER_NGRAMS = 8
    OPENING_WORDS = 9
    """The first content words of the definition, which usually name the genus."""


@dataclass(frozen=True)
class TermVectors:
    """The terms of several concepts."""

    terms: RaggedArray
    """One row per concept. A term is `field << HASH_BITS | hash`."""
    weights: np.ndarray
    """The weight of each of `terms.values`."""

    @classmethod
    def from_concepts(cls, concepts: Concepts, language: str | None = None) -> TermVectors:
        """Extract the terms of `concepts`. `language` is the model's setting."""
        extract_terms = partial(_extract_terms, language in (None, ENGLISH))
        concept_terms = map(
            extract_terms, concepts.names, concepts.descriptions, map(tuple, concepts.synonyms), strict=True
        )
        size_bytes, hash_bytes, weight_bytes = map(b"".join, zip(*concept_terms))
        field_sizes = np.frombuffer(size_bytes, np.uint32).reshape(-1, len(TermField))
        field_prefixes = np.tile(np.arange(len(TermField), dtype=np.int32) << HASH_BITS, len(field_sizes))
        terms = np.repeat(field_prefixes, field_sizes.ravel()) | (
            np.frombuffer(hash_bytes, np.int32) & HASH_MASK
        )
        return cls(
            RaggedArray(compute_offsets(field_sizes.sum(1, np.int64)), terms),
            np.frombuffer(weight_bytes, np.float32),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[TermVectors]) -> TermVectors:
        """Return the rows of all `parts`, in order."""
        return cls(
            RaggedArray.concatenate([part.terms for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def to_postings(self) -> Postings:
        """Return the transpose, with one column for each concept."""
        return Postings.from_entries(self.terms.values, self.terms.row_indices, self.weights, len(self.terms))


# A taxonomy's concepts recur in every fold, and a query in each stage of its ranking.
@lru_cache(maxsize=1 << 17)
def _extract_terms(
    is_english: bool, name: str, description: str, synonyms: tuple[str, ...]
) -> tuple[array, array, array]:
    """Return the size of each field, in the order of `TermField`, and the hash and the weight of each term."""
    normalized_name = _normalize_case(name)
    name_words = stem_words(normalized_name, is_english)
    definition = _normalize_case(extract_definition(name, description)[:_MAX_TEXT_LENGTH])
    definition_words = stem_words(_PARENTHETICAL_PATTERN.sub(" ", definition), is_english)
    opening_words = [word for word in definition_words if word not in STOP_WORDS][:_OPENING_WORD_COUNT]
    stemmed_synonyms = [stem_words(_normalize_case(synonym), is_english) for synonym in synonyms]
    unqualified_name = _QUALIFIER_PATTERN.sub("", normalized_name)
    alternatives = [
        stem_words(text, is_english) for text in _ALTERNATIVE_SEPARATOR_PATTERN.split(unqualified_name)
    ]
    padded_name = f" {' '.join(split_words(normalized_name, is_english))} "
    description_words = stem_words(_normalize_case(description[:_MAX_TEXT_LENGTH]), is_english)

    weights_by_field = {
        TermField.NAMES: {" ".join(words): 0.5 for words in alternatives}
        | {" ".join(words): 1.0 for words in [name_words, *stemmed_synonyms]},
        TermField.NAME_PHRASES: {
            phrase: length / len(name_words) for _, length, phrase in _list_phrases(name_words)
        },
        TermField.NAME_SUFFIXES: {
            " ".join(name_words[start:]): 1.0 for start in range(1, len(name_words))[-_MAX_PHRASE_LENGTH:]
        },
        TermField.DEFINITION_PHRASES: {
            phrase: 1 / (1 + 0.25 * start) for start, _, phrase in _list_phrases(definition_words)
        },
        TermField.HEAD_WORDS: {words[-1]: 1.0 for words in alternatives if words},
        TermField.FIRST_WORD: dict.fromkeys(name_words[:1], 1.0),
        TermField.ALL_WORDS: dict.fromkeys(chain(description_words, name_words, *stemmed_synonyms), 1.0),
        TermField.NAME_WORDS: dict.fromkeys(name_words, 1.0),
        TermField.CHARACTER_NGRAMS: {
            padded_name[start : start + _NGRAM_LENGTH]: 1.0
            for start in range(len(padded_name) - _NGRAM_LENGTH + 1)
        },
        # Reversed, so that a repeated word keeps the weight of its first occurrence.
        TermField.OPENING_WORDS: {
            word: 0.6**index for index, word in reversed(list(enumerate(opening_words)))
        },
    }
    if not is_english:
        for field, weights in _extract_subword_terms(name_words, alternatives).items():
            weights_by_field[field] = weights | weights_by_field[field]
    fields = weights_by_field.values()
    return (
        array("I", map(len, fields)),
        array("I", list(map(crc32, map(str.encode, chain(*fields))))),
        array("f", list(chain(*map(dict.values, fields)))),
    )


def _extract_subword_terms(
    name_words: list[str], alternatives: list[list[str]]
) -> dict[TermField, dict[str, float]]:
    """Return the terms that match compounds and inflected forms, with no dictionary.

    Every prefix and suffix of a word may be a part of a compound: "informatik" is in "wirtschaftsinformatik". One that
    is not matches no name.
    """
    name_length = sum(map(len, name_words))
    character_pairs = [left + right for left, right in pairwise(name_words) if len(left) == len(right) == 1]
    subwords = [
        word[start : start + _SUBWORD_LENGTH]
        for word in name_words
        for start in range(len(word) - _SUBWORD_LENGTH + 1)
    ]
    return {
        TermField.NAME_PHRASES: {
            part: len(part) / name_length
            for word in name_words
            for length in _list_part_lengths(word)
            for part in (word[:length], word[-length:])
        },
        TermField.NAME_SUFFIXES: {
            words[-1][-length:]: 1.0
            for words in alternatives
            if words
            for length in _list_part_lengths(words[-1])
        },
        TermField.ALL_WORDS: dict.fromkeys(subwords + character_pairs, 1.0),
    }


def _list_part_lengths(word: str) -> range:
    max_length = min(len(word), _MAX_COMPOUND_LENGTH) - _MIN_COMPOUND_REMAINDER_LENGTH
    return range(_MIN_COMPOUND_PART_LENGTH, max_length + 1)


def _normalize_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _list_phrases(words: list[str]) -> list[tuple[int, int, str]]:
    """Return (start, length, text) of each n-gram that neither starts nor ends with a stop word, latest first."""
    content_indices = [index for index, word in enumerate(words) if word not in STOP_WORDS]
    return [
        (start, end + 1 - start, " ".join(words[start : end + 1]))
        for offset, start in reversed(list(enumerate(content_indices)))
        for end in content_indices[offset : offset + _MAX_PHRASE_LENGTH]
        if end - start < _MAX_PHRASE_LENGTH
    ]

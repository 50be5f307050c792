"""Sentences, which are the encoder's inputs, and those built from a concept's own text."""

import re
from typing import NamedTuple

import numpy as np

from ...core.hashing import hash_texts
from ...core.ragged import find_sorted_indices
from ...taxonomy.concepts import Concepts

POOL_WHOLE_SENTENCE = -1

_COPULA_PATTERN = re.compile(r"\s+(?:is|are)\s+(?:to\s+)?", re.IGNORECASE)
_MAX_SYNONYMS = 8


class Sentence(NamedTuple):
    """A text, and the part of it to embed."""

    text: str
    start: int = POOL_WHOLE_SENTENCE
    """Pool the tokens of `text[start:]` by their mean. `POOL_WHOLE_SENTENCE` selects the encoder's own pooling."""


def hash_sentences(sentences: list[Sentence]) -> np.ndarray:
    """Return each sentence's int64 key: [sentence_count]. Models and caches store keys, so they must not change."""
    return hash_texts([f"{start} {text}" for text, start in sentences])


def get_missing_sentences(sentences: list[Sentence], known_keys: np.ndarray) -> list[Sentence]:
    """Return the distinct `sentences` whose keys are not in the sorted array `known_keys`."""
    unique_sentences = list(dict.fromkeys(sentences))
    is_missing = find_sorted_indices(known_keys, hash_sentences(unique_sentences)) < 0
    return [unique_sentences[index] for index in np.flatnonzero(is_missing)]


def extract_definition(name: str, description: str) -> str:
    """Return `description` without a prefix that only repeats `name`: "Tea is a drink" gives "a drink"."""
    starts_with_name = description[: len(name)].lower() == name.lower()
    if starts_with_name and (copula := _COPULA_PATTERN.match(description, len(name))):
        return description[copula.end() :]
    return description


def build_name_sentences(concepts: Concepts) -> list[Sentence]:
    """Return each concept's name as a sentence."""
    return [Sentence(name) for name in concepts.names]


def build_description_sentences(concepts: Concepts) -> list[Sentence]:
    """Return "name, synonym: definition" for each concept, omitting the parts that it lacks."""
    sentences = []
    for name, synonyms, description in zip(concepts.names, concepts.synonyms, concepts.descriptions):
        text = ", ".join([name, *synonyms[:_MAX_SYNONYMS]])
        if description:
            text = f"{text}: {extract_definition(name, description)}"
        sentences.append(Sentence(text))
    return sentences

"""Flags queries that probably duplicate a concept of the taxonomy."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...taxonomy.concepts import Concepts
from ..ranking.retrieval import NearestNeighbors
from ..ranking.score_keys import unpack_keys
from ..text.stemming import stem_words

MIN_DUPLICATE_PROBABILITY = 0.5
_WEIGHTS = {
    "same_name": 2.21,
    "same_description": 1.7,
    "other_name": -1.15,
    "cosine": 0.29,
    "margin": 1.08,
    "is_shorter": -0.2,
    "same_head": 0.19,
    "same_modifier": 1.01,
    "runners_up_with_all_words": 0.21,
    "runners_up_with_shared_word": -0.82,
    "word_count": -0.7,
}
"""The logistic model that `benchmarks/duplicates.py` prints for the `dev` split."""
_MIN_DESCRIBED_MARGIN_SCORE = 0.92
"""For different names that both have a description: the nearest node's cosine plus its margin over the next."""
_MIN_NAME_ONLY_COSINE = 0.7
_MIN_SAME_SENSE_COSINE = 0.6
"""Between two concepts that have the same name, and both a description."""
_COMPARED_NAME_COUNT = 12
"""The number of retrieved nodes whose names are compared with the query's, besides the nearest by cosine."""
_RUNNER_UP_COUNT = 4
_MAX_MARGIN = 0.25
"""Over the second nearest concept. In a small taxonomy, a mere sibling has a large margin too."""
_MIN_FUZZY_NAME_LENGTH = 6
_ACCENT_PATTERN = re.compile("[\u0300-\u036f'’]")
_WORD_SEPARATOR_PATTERN = re.compile(r"\band\b|[\W_]+")
_PART_SEPARATOR_PATTERN = re.compile(r"[,&/]|\band\b", re.IGNORECASE)
_NUMBER_PATTERN = re.compile(r"\d+")


class _Name(NamedTuple):
    """The normalized forms of a name."""

    compact: str
    """Its words without spaces."""
    keys: frozenset[str]
    """Shared by names that differ in spaces, in word forms, or in the order of their "A & B" parts."""
    stems: tuple[str, ...]


class DuplicateFinder:
    """Compares each query with its retrieved concepts: by normalized name, by a single edit, and by embedding."""

    def __init__(self, existing_concepts: Concepts) -> None:
        self._concepts = existing_concepts

    @cached_property
    def _node_by_name(self) -> dict[str, int]:
        """Finds an equal name that is not retrieved, as with an encoder that was not trained for sentences."""
        return dict(zip(map(str.casefold, self._concepts.names), range(len(self._concepts))))

    def find_duplicates(self, queries: Concepts, neighbors: NearestNeighbors) -> np.ndarray:
        """Return the node that each query probably duplicates, or -1: [query_count]."""
        nodes, probabilities = self.score_duplicates(queries, neighbors)
        return np.where(probabilities >= MIN_DUPLICATE_PROBABILITY, nodes, -1)

    def score_duplicates(
        self, queries: Concepts, neighbors: NearestNeighbors, excluded_nodes: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the node that each query most likely duplicates, or -1, and the probability that it does.

        Both are [query_count], as is `excluded_nodes`: the own node of each query that is in the taxonomy.
        """
        nodes, probabilities = np.full(len(queries), -1), np.zeros(len(queries), np.float32)
        for row, (node, features) in enumerate(self.iter_candidates(queries, neighbors, excluded_nodes)):
            if node >= 0:
                logit = sum(_WEIGHTS.get(name, 0) * value for name, value in features.items())
                nodes[row], probabilities[row] = node, expit(logit)
        return nodes, probabilities

    def iter_candidates(
        self, queries: Concepts, neighbors: NearestNeighbors, excluded_nodes: np.ndarray | None = None
    ) -> Iterator[tuple[int, dict[str, float]]]:
        """Yield each query's candidate node, or -1, and its features."""
        all_cosines, nearest_nodes = unpack_keys(neighbors.by_cosine)
        _, retrieved_nodes = unpack_keys(neighbors.by_retrieval_score)
        for row, (text, description) in enumerate(zip(queries.names, queries.descriptions)):
            omitted = {-1, -1 if excluded_nodes is None else excluded_nodes[row]}
            pairs = zip(nearest_nodes[row].tolist(), all_cosines[row].tolist())
            cosine_by_node = {node: cosine for node, cosine in pairs if node not in omitted}
            nodes = dict.fromkeys(
                [*cosine_by_node, *self._select_retrieved_nodes(text, retrieved_nodes[row].tolist())]
            )
            name = _parse_name(text)
            for node in self._find_same_names(name, [node for node in nodes if node not in omitted]):
                # Only descriptions can distinguish two senses of one name.
                both_have_descriptions = description and self._concepts.descriptions[node]
                if not both_have_descriptions or cosine_by_node.get(node, -1) >= _MIN_SAME_SENSE_COSINE:
                    yield node, {"same_name": 1.0}
                    break
            else:
                yield self._compare_nearest_node(name, bool(description), cosine_by_node)

    def _select_retrieved_nodes(self, text: str, nodes: list[int]) -> list[int]:
        """Return the first few of `nodes`, the others that may be a misspelling of `text`, and one of that name."""
        names, initials, length = self._concepts.names, text[:1].lower() + text[:1].upper(), len(text)
        similar_nodes = [
            node
            for node in nodes[_COMPARED_NAME_COUNT:]
            if names[node][:1] in initials and abs(len(names[node]) - length) <= 1
        ]
        return [*nodes[:_COMPARED_NAME_COUNT], *similar_nodes, self._node_by_name.get(text.casefold(), -1)]

    def _find_same_names(self, name: _Name, nodes: list[int]) -> list[int]:
        """Return those of `nodes` that have `name` as their name or a synonym or, if none does, are one edit away."""
        names, synonyms = self._concepts.names, self._concepts.synonyms
        return [
            node
            for node in nodes
            if any(name.keys & _parse_name(label).keys for label in (names[node], *synonyms[node]))
        ] or [node for node in nodes if _is_single_edit(name.compact, _parse_name(names[node]).compact)]

    def _compare_nearest_node(
        self, name: _Name, has_description: bool, cosine_by_node: dict[int, float]
    ) -> tuple[int, dict[str, float]]:
        """Return the nearest node and its features, or -1. `cosine_by_node` is by descending cosine."""
        node_by_name = {_parse_name(self._concepts.names[node]): node for node in reversed(cosine_by_node)}
        nearest = sorted(node_by_name, key=lambda other: -cosine_by_node[node_by_name[other]])
        if len(nearest) < 2 or not _have_same_numbers(name.compact, nearest[0].compact):
            return -1, {}
        other, runners_up = nearest[0], nearest[1 : 1 + _RUNNER_UP_COUNT]
        node = node_by_name[other]
        cosine = cosine_by_node[node]
        margin = cosine - cosine_by_node[node_by_name[runners_up[0]]]
        if has_description and self._concepts.descriptions[node]:
            is_similar = cosine + margin >= _MIN_DESCRIBED_MARGIN_SCORE
            return (node, {"same_description": 1.0}) if is_similar else (-1, {})

        stems, other_stems = set(name.stems), set(other.stems)
        # A name with an additional word is a narrower concept, whatever the cosine.
        if other_stems < stems or cosine < _MIN_NAME_ONLY_COSINE:
            return -1, {}
        return node, {
            "other_name": 1.0,
            "cosine": 10 * (cosine - _MIN_NAME_ONLY_COSINE),
            "margin": 10 * min(margin, _MAX_MARGIN),
            "is_shorter": stems < other_stems,
            "same_head": name.stems[-1] == other.stems[-1] and not stems < other_stems,
            "same_modifier": name.stems[0] == other.stems[0] and not stems < other_stems,
            "runners_up_with_all_words": sum(stems <= set(runner_up.stems) for runner_up in runners_up)
            / _RUNNER_UP_COUNT,
            "runners_up_with_shared_word": sum(
                bool(stems & other_stems & set(runner_up.stems)) for runner_up in runners_up
            )
            / _RUNNER_UP_COUNT,
            "word_count": min(len(stems), 4),
        }


@lru_cache(maxsize=1 << 16)
def _parse_name(name: str) -> _Name:
    words = _split_normalized_words(name)
    stems = stem_words(" ".join(words), name.isascii()) or words
    part_texts = _PART_SEPARATOR_PATTERN.split(name)
    parts = ["".join(stems)]
    if len(part_texts) > 1:
        parts = [
            "".join(stem_words(" ".join(_split_normalized_words(part)), name.isascii()))
            for part in part_texts
        ]
    compact, parts = "".join(words), sorted(filter(None, parts))
    return _Name(compact, frozenset([compact, "&".join(parts) or name]), tuple(stems))


def _split_normalized_words(name: str) -> list[str]:
    """Return the words without case, accents, punctuation or "and". "C++" and "C#" remain distinct."""
    normalized = _ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", name)).casefold()
    normalized = normalized.replace("+", "plus").replace("#", "sharp")
    return _WORD_SEPARATOR_PATTERN.sub(" ", normalized).split() or [name]


def _is_single_edit(left: str, right: str) -> bool:
    """Return whether the names differ by one deletion, insertion or adjacent transposition.

    A substitution does not count: it too often makes a different word.
    """
    if abs(len(left) - len(right)) > 1 or len(right) < _MIN_FUZZY_NAME_LENGTH:
        return False
    prefix_length = sum(takewhile(bool, map(str.__eq__, left, right, strict=False)))
    left_rest, right_rest = left[prefix_length:], right[prefix_length:]
    is_deletion_or_insertion = left_rest[1:] == right_rest or right_rest[1:] == left_rest
    is_transposition = left_rest[:2][::-1] + left_rest[2:] == right_rest
    is_edit = is_deletion_or_insertion or is_transposition
    return prefix_length > 0 and is_edit and _have_same_numbers(left, right)


def _have_same_numbers(left: str, right: str) -> bool:
    return _NUMBER_PATTERN.findall(left) == _NUMBER_PATTERN.findall(right)

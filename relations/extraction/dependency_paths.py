"""Dependency paths between nouns.

"A dog is a mammal" has the path `X/NOUN/nsubj/> be/AUX/ROOT/- Y/NOUN/attr/<`: up from the earlier noun to the
lowest common head, and down to the later one. Its human-readable phrase is `X is a Y`.

A route is the sequence of token indices along a path. A satellite is a child of X or Y that is not on the route.
A variant is a route with no satellite or with one.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.hashing import hash_texts, hash_with_seed
from ...core.ragged import RaggedArray, compute_offsets, expand_ranges

NOUN_TAGS = ("NOUN", "PROPN")
MAX_INTERMEDIATE_TOKENS = 4
MAX_STEP_COUNT = MAX_INTERMEDIATE_TOKENS + 3
"""Includes X, Y and a satellite."""
STEP_COMPONENT_COUNT = 4
"""Lemma, part of speech, dependency label and direction."""
MAX_SENTENCE_TOKENS = 128
"""Longer sentences are lists and tables, whose pair count grows with the square of their length."""

_PLACEHOLDERS = pa.array(["X", "Y"])
_PLACEHOLDER_PATTERN = re.compile("(?<![^ ])[XY](?![^/ ])")
_UP, _AT_COMMON_HEAD, _DOWN = ">", "-", "<"
_NO_TOKEN = -1


def swap_placeholders(text: str) -> str:
    """Return a path or phrase of the pair (y, x) as one of (x, y)."""
    return _PLACEHOLDER_PATTERN.sub(lambda match: "X" if match[0] == "Y" else "Y", text)


def split_steps(path: str) -> list[list[str]]:
    """Return the lemma, part of speech, dependency label and direction of each step."""
    return [step.rsplit("/", STEP_COMPONENT_COUNT - 1) for step in path.split(" ")]


@dataclass(frozen=True)
class ParsedTokens:
    """The dependency parses of many sentences. Each field is [token_count]; words and lemmas are in lower case."""

    heads: np.ndarray
    """The index of each token's head. The root of a sentence is its own head."""
    words: pa.Array
    lemmas: pa.Array
    pos_tags: pa.Array
    dependency_labels: pa.Array
    is_stop_or_punctuation: np.ndarray

    def __len__(self) -> int:
        return len(self.heads)

    @property
    def is_root(self) -> np.ndarray:
        """Boolean mask, [token_count]."""
        return np.equal(self.heads, np.arange(len(self)))

    def find_nouns(self) -> np.ndarray:
        """Return the indices of the nouns that contain a letter, in sentences of at most `MAX_SENTENCE_TOKENS`."""
        roots = self.heads
        for _ in range(MAX_SENTENCE_TOKENS.bit_length()):  # Each iteration doubles the distance climbed.
            roots = roots[roots]
        is_in_short_sentence = (np.bincount(roots)[roots] <= MAX_SENTENCE_TOKENS) & self.is_root[roots]
        is_noun = pc.is_in(self.pos_tags, pa.array(NOUN_TAGS))
        has_letter = pc.match_substring_regex(self.lemmas, r"\pL")
        return np.flatnonzero(np.asarray(pc.and_(is_noun, has_letter)) & is_in_short_sentence)


class _Variants(NamedTuple):
    """Each field is [variant_count]. The variants of one route are adjacent."""

    route_indices: np.ndarray
    x_satellites: np.ndarray
    """A token index, or `_NO_TOKEN`."""
    y_satellites: np.ndarray


def extract_occurrences(tokens: ParsedTokens) -> pa.Table:
    """Return one row for the path of each noun pair, and one for each of its variants with a satellite.

    The columns are `word1`, `word2`, `path`, `phrase`, `key` (a hash of the path) and `base_key` (a hash of the
    path without its satellite).
    """
    routes, ascent_lengths = _find_routes(tokens)
    lemmas = pc.replace_substring(tokens.lemmas, " ", "_")
    base_paths = _format_base_paths(tokens, lemmas, routes, ascent_lengths)
    route_indices, x_satellites, y_satellites = _find_variants(tokens, routes)

    satellite_steps = pc.binary_join_element_wise(lemmas, tokens.pos_tags, tokens.dependency_labels, "", "/")
    paths = pc.binary_join_element_wise(
        _format_satellites(satellite_steps, x_satellites, _UP),
        base_paths.take(route_indices),
        _format_satellites(satellite_steps, y_satellites, _DOWN),
        " ",
        null_handling="skip",
    )
    base_keys = hash_texts(base_paths.to_pylist())[route_indices]
    satellite_keys = hash_texts([*satellite_steps.to_pylist(), ""])  # `_NO_TOKEN` selects the last key.
    variant_routes = routes.take_rows(route_indices)
    x_tokens, y_tokens = _get_endpoints(variant_routes)
    return pa.table(
        {
            "word1": tokens.lemmas.take(x_tokens),
            "word2": tokens.lemmas.take(y_tokens),
            "path": paths,
            "phrase": _format_phrases(tokens, variant_routes, np.maximum(x_satellites, y_satellites)),
            "key": hash_with_seed(base_keys, satellite_keys[x_satellites], satellite_keys[y_satellites]),
            "base_key": base_keys,
        }
    )


def _find_routes(tokens: ParsedTokens) -> tuple[RaggedArray, np.ndarray]:
    """Return the route of each noun pair, and its number of edges from X up to the common head, [route_count]."""
    nouns = tokens.find_nouns()
    ancestors = _compute_ancestors(tokens, nouns)

    # An ascent goes from a noun up to one of its ancestors. Two ascents to the same ancestor form a route.
    noun_indices, heights = np.nonzero(ancestors != _NO_TOKEN)
    top_tokens = ancestors[noun_indices, heights]
    previous_tokens: np.ndarray = ancestors[noun_indices, heights - 1]
    tokens_below_top = np.where(heights > 0, previous_tokens, _NO_TOKEN)
    ascents_by_top = RaggedArray.from_row_indices(top_tokens, np.arange(len(top_tokens)), len(tokens))
    x_ascents, y_ascents = ascents_by_top.expand_rows(top_tokens)

    lemma_ids = tokens.lemmas.dictionary_encode().indices.to_numpy()[nouns]
    x_nouns, y_nouns = noun_indices[x_ascents], noun_indices[y_ascents]
    edge_counts = heights[x_ascents] + heights[y_ascents]
    is_lowest_common_head = tokens_below_top[x_ascents] != tokens_below_top[y_ascents]
    is_valid = (x_nouns < y_nouns) & (edge_counts <= MAX_INTERMEDIATE_TOKENS + 1)
    is_valid &= is_lowest_common_head & (lemma_ids[x_nouns] != lemma_ids[y_nouns])
    x_nouns, y_nouns, edge_counts = x_nouns[is_valid], y_nouns[is_valid], edge_counts[is_valid]
    ascent_lengths = heights[x_ascents[is_valid]]

    route_indices, step_indices = expand_ranges(np.zeros(len(edge_counts), np.int64), edge_counts + 1)
    is_ascending: np.ndarray = step_indices <= ascent_lengths[route_indices]
    remaining_steps: np.ndarray = edge_counts[route_indices] - step_indices
    ascent_tokens: np.ndarray = ancestors[x_nouns[route_indices], step_indices]
    descent_tokens: np.ndarray = ancestors[y_nouns[route_indices], remaining_steps]
    route_tokens = np.where(is_ascending, ascent_tokens, descent_tokens)
    return RaggedArray(compute_offsets(edge_counts + 1), route_tokens), ascent_lengths


def _compute_ancestors(tokens: ParsedTokens, nouns: np.ndarray) -> np.ndarray:
    """Return [noun_count, max_height + 1]: each noun, its head and so on, padded with `_NO_TOKEN`."""
    # The appended entry maps `_NO_TOKEN` to itself.
    heads: np.ndarray = np.where(tokens.is_root, _NO_TOKEN, tokens.heads)
    heads = np.append(heads, _NO_TOKEN)
    columns = [nouns]
    for _ in range(MAX_INTERMEDIATE_TOKENS + 1):
        columns.append(heads[columns[-1]])
    return np.stack(columns, 1)


def _find_variants(tokens: ParsedTokens, routes: RaggedArray) -> _Variants:
    can_be_satellite = np.asarray(pc.not_equal(tokens.pos_tags, "PUNCT")) & ~tokens.is_root
    children = RaggedArray.from_row_indices(
        tokens.heads[can_be_satellite], np.flatnonzero(can_be_satellite), len(tokens)
    )

    def find_satellites(
        end_indices: np.ndarray, adjacent_indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (route index, token) pairs. Both arguments are indices into `routes.values`."""
        route_indices, child_tokens = children.expand_rows(routes.values[end_indices])
        is_off_route = child_tokens != routes.values[adjacent_indices][route_indices]
        return route_indices[is_off_route], child_tokens[is_off_route]

    first_indices, last_indices = routes.starts[:-1], routes.starts[1:] - 1
    x_routes, x_satellites = find_satellites(first_indices, first_indices + 1)
    y_routes, y_satellites = find_satellites(last_indices, last_indices - 1)
    # The variants are in three groups: with no satellite, with one of X, and with one of Y.
    route_count, y_group_start = len(routes), len(routes) + len(x_routes)
    variants: np.ndarray = np.full((3, y_group_start + len(y_routes)), _NO_TOKEN)
    variants[0] = np.concatenate([np.arange(route_count), x_routes, y_routes])
    variants[1, route_count:y_group_start] = x_satellites
    variants[2, y_group_start:] = y_satellites
    return _Variants(*variants[:, np.argsort(variants[0], kind="stable")])


def _format_base_paths(
    tokens: ParsedTokens, lemmas: pa.Array, routes: RaggedArray, ascent_lengths: np.ndarray
) -> pa.Array:
    """Return the text of each route, [route_count]. `lemmas`, [token_count], contain no spaces."""
    route_indices, step_indices = expand_ranges(np.zeros(len(routes), np.int64), routes.lengths)
    steps_past_head = step_indices - ascent_lengths[route_indices]
    lemma_indices = _index_placeholders(routes.values, route_indices, routes, len(tokens))
    label_indices = np.where(steps_past_head == 0, len(tokens), routes.values)
    steps = pc.binary_join_element_wise(
        pa.concat_arrays([lemmas, _PLACEHOLDERS]).take(lemma_indices),
        tokens.pos_tags.take(routes.values),
        pa.concat_arrays([tokens.dependency_labels, pa.array(["ROOT"])]).take(label_indices),
        pa.array([_UP, _AT_COMMON_HEAD, _DOWN]).take(np.sign(steps_past_head) + 1),
        "/",
    )
    return _join_with_spaces(steps, routes.starts)


def _format_satellites(satellite_steps: pa.Array, satellites: np.ndarray, direction: str) -> pa.Array:
    """Return the step of each of `satellites`, or null for `_NO_TOKEN`."""
    directed_steps = pc.binary_join_element_wise(satellite_steps, direction, "")
    return directed_steps.take(pa.array(satellites, mask=satellites == _NO_TOKEN))


def _format_phrases(tokens: ParsedTokens, routes: RaggedArray, satellites: np.ndarray) -> pa.Array:
    """Return the span of the sentence that each route and its satellite cover, [route_count].

    Each run of words that are not on the path, other than stop words and punctuation, becomes "…".
    """
    route_starts = routes.starts[:-1]
    satellites = np.where(satellites == _NO_TOKEN, routes.values[route_starts], satellites)
    first_tokens: np.ndarray = np.minimum.reduceat(routes.values, route_starts)
    last_tokens: np.ndarray = np.maximum.reduceat(routes.values, route_starts)
    span_starts: np.ndarray = np.minimum(first_tokens, satellites)
    span_ends: np.ndarray = np.maximum(last_tokens, satellites)
    span_lengths = span_ends + 1 - span_starts
    route_indices, span_tokens = expand_ranges(span_starts, span_lengths)

    # Adding a route's shift to one of its tokens gives that token's index in `span_tokens`.
    shifts: np.ndarray = compute_offsets(span_lengths)[:-1] - span_starts
    is_shown = tokens.is_stop_or_punctuation[span_tokens]
    is_shown[routes.values + shifts[routes.row_indices]] = True
    is_shown[satellites + shifts] = True

    # The first token of each omitted run is retained, to become the ellipsis.
    follows_shown: np.ndarray = np.roll(is_shown, 1)
    retained = np.flatnonzero(is_shown | follows_shown)
    route_indices, span_tokens, is_shown = route_indices[retained], span_tokens[retained], is_shown[retained]
    texts = pa.concat_arrays([tokens.words, _PLACEHOLDERS, pa.array(["…"])])
    text_indices = _index_placeholders(span_tokens, route_indices, routes, len(tokens))
    words = texts.take(np.where(is_shown, text_indices, len(texts) - 1))
    return _join_with_spaces(words, compute_offsets(np.bincount(route_indices, minlength=len(routes))))


def _get_endpoints(routes: RaggedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the token indices of X and of Y, both [route_count]."""
    return routes.values[routes.starts[:-1]], routes.values[routes.starts[1:] - 1]


def _index_placeholders(
    token_indices: np.ndarray, route_indices: np.ndarray, routes: RaggedArray, token_count: int
) -> np.ndarray:
    """Replace each route's X with `token_count` and its Y with `token_count + 1`: the appended `_PLACEHOLDERS`."""
    x_tokens, y_tokens = _get_endpoints(routes)
    is_endpoint = [token_indices == x_tokens[route_indices], token_indices == y_tokens[route_indices]]
    return np.select(is_endpoint, [token_count, token_count + 1], token_indices)


def _join_with_spaces(words: pa.Array, offsets: np.ndarray) -> pa.Array:
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets, words), " ")

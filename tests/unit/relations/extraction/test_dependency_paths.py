import itertools

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from word_pairs import IS_A_PATH

from taxograft.relations.extraction.dependency_paths import (
    MAX_SENTENCE_TOKENS,
    ParsedTokens,
    extract_occurrences,
    split_steps,
    swap_placeholders,
)


def make_tokens(*token_specs):
    """Each of `token_specs` is "word lemma POS label head"."""
    words, lemmas, pos_tags, labels, heads = zip(*map(str.split, token_specs))
    text_columns = map(pa.array, (words, lemmas, pos_tags, labels))
    return ParsedTokens(np.array(heads, int), *text_columns, np.isin(words, ["a", "such", ","]))


def extract_phrases_by_triple(tokens):
    rows = extract_occurrences(tokens).to_pylist()
    return {(row["word1"], row["word2"], row["path"]): row["phrase"] for row in rows}


def test_paper_example_yields_base_path_and_satellite_variants():
    tokens = make_tokens(
        *("a a DET det 1", "dog dog NOUN nsubj 2", "is be AUX ROOT 2", "a a DET det 5"),
        *("loyal loyal ADJ amod 5", "mammal mammal NOUN attr 2", ". . PUNCT punct 2"),
    )
    assert extract_phrases_by_triple(tokens) == {
        ("dog", "mammal", IS_A_PATH): "X is a … Y",
        ("dog", "mammal", f"a/DET/det/> {IS_A_PATH}"): "a X is a … Y",
        ("dog", "mammal", f"{IS_A_PATH} a/DET/det/<"): "X is a … Y",
        ("dog", "mammal", f"{IS_A_PATH} loyal/ADJ/amod/<"): "X is a loyal Y",
    }


def test_route_tokens_and_punctuation_are_not_satellites_of_a_head_noun():
    tokens = make_tokens(
        *("eat eat VERB ROOT 0", "fruits fruit NOUN dobj 0", ", , PUNCT punct 1"),
        *("such such ADJ amod 4", "as as ADP prep 1", "figs fig NOUN pobj 4"),
    )
    expected = {("fruit", "fig", "X/NOUN/ROOT/- as/ADP/prep/< Y/NOUN/pobj/<"): "X , such as Y"}
    assert extract_phrases_by_triple(tokens) == expected


@pytest.mark.parametrize(("intermediate_count", "expected_path_count"), [(4, 1), (5, 0)])
def test_path_has_at_most_four_intermediate_tokens(intermediate_count, expected_path_count):
    intermediate_specs = [f"of of ADP prep {head}" for head in range(intermediate_count)]
    tokens = make_tokens("a a NOUN ROOT 0", *intermediate_specs, f"b b NOUN pobj {intermediate_count}")
    assert len(extract_occurrences(tokens)) == expected_path_count


def test_sentence_above_token_limit_is_skipped():
    token_specs = [f"w w{index} NOUN conj 0" for index in range(MAX_SENTENCE_TOKENS + 1)]
    assert not extract_phrases_by_triple(make_tokens(*token_specs))
    assert extract_phrases_by_triple(make_tokens(*token_specs[:3]))


def test_swap_placeholders_ignores_part_of_speech_tags_and_lemmas():
    path = "x/X/det/> X/NOUN/nsubj/> and/or/AUX/ROOT/- Y/X/attr/<"
    assert swap_placeholders(path) == "x/X/det/> Y/NOUN/nsubj/> and/or/AUX/ROOT/- X/X/attr/<"
    assert swap_placeholders("a X is Y") == "a Y is X"
    assert split_steps(path)[2] == ["and/or", "AUX", "ROOT", "-"]


def make_random_forest(generator, token_count):
    """Return each token's head. A root is its own head."""
    order, heads = generator.permutation(token_count), np.arange(token_count)
    for index in range(1, token_count):
        if generator.random() >= 0.1:
            heads[order[index]] = order[generator.integers(max(0, index - 3), index)]
    return heads


def find_reference_triples(heads, pos_tags):
    """Find the (word1, word2, path) triples with networkx. Token `t` has the lemma `w{t}` and the label `d{t}`."""
    forest = nx.DiGraph((head, token) for token, head in enumerate(heads) if head != token)
    undirected_forest = forest.to_undirected()
    nouns = [token for token in sorted(forest) if pos_tags[token] in ("NOUN", "PROPN")]
    triples = set()
    for x, y in itertools.combinations(nouns, 2):
        if not nx.has_path(undirected_forest, x, y):
            continue
        route = nx.shortest_path(undirected_forest, x, y)
        if len(route) > 6:
            continue
        head_index = route.index(nx.lowest_common_ancestor(forest, x, y))
        steps = []
        for index, token in enumerate(route):
            lemma = {x: "X", y: "Y"}.get(token, f"w{token}")
            edge = "ROOT/-" if index == head_index else f"d{token}/{'<' if index > head_index else '>'}"
            steps.append(f"{lemma}/{pos_tags[token]}/{edge}")
        variants = [steps]
        for child in [*forest[x], *forest[y]]:
            if child not in route and pos_tags[child] != "PUNCT":
                satellite = f"w{child}/{pos_tags[child]}/d{child}"
                variants.append(
                    [f"{satellite}/>", *steps] if heads[child] == x else [*steps, f"{satellite}/<"]
                )
        triples |= {(f"w{x}", f"w{y}", " ".join(variant)) for variant in variants}
    return triples


@given(st.integers(0, 10_000), st.integers(1, 25))
def test_paths_of_random_forest_match_graph_search(seed, token_count):
    generator = np.random.default_rng(seed)
    heads = make_random_forest(generator, token_count)
    pos_tags = generator.choice(["NOUN", "PROPN", "VERB", "PUNCT"], token_count)
    token_specs = [f"w{token} w{token} {pos_tags[token]} d{token} {head}" for token, head in enumerate(heads)]
    columns = extract_occurrences(make_tokens(*token_specs)).to_pydict()
    triples = sorted(zip(columns["word1"], columns["word2"], columns["path"]))
    assert triples == sorted(find_reference_triples(heads, pos_tags))
    keys, paths = columns["key"], columns["path"]
    assert len(set(keys)) == len(set(paths)) == len(set(zip(keys, paths)))

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxograft.core.text import normalize_text
from taxograft.model.matching.items import weigh_words
from taxograft.model.matching.terms import TermIndex, hash_character_ngrams, hash_words


@given(st.lists(st.text("ab 茶", max_size=6), min_size=1, max_size=4))
def test_texts_share_as_many_hashes_as_character_ngrams(texts):
    padded_texts = [f" {normalize_text(text)} " for text in texts]
    ngram_sets = [
        {text[start : start + length] for length in (3, 4) for start in range(len(text) - length + 1)}
        for text in padded_texts
    ]
    terms = hash_character_ngrams(texts, range(3, 5))
    expected = [[len(left & right) for right in ngram_sets] for left in ngram_sets]
    assert (terms @ terms.T).toarray().tolist() == expected


def test_term_index_compares_stems_and_accepts_texts_without_words():
    index = TermIndex(hash_words(["Dog Beds", "Tea", "?"]))
    queries = hash_words(["the dog bed", "green tea", "!"])
    assert index.compute_coverage(queries) == pytest.approx(np.diag([1, 1, 0]))
    cosines = index.compute_cosines(queries)
    assert cosines[0, 0] == pytest.approx(1)
    assert 0 < cosines[1, 1] < 1


@pytest.mark.parametrize(
    "name", ["Cotton Shirt", "Cotton Shirt for Men", "Cotton Shirt - Blue", "Shirt, XL size"]
)
def test_head_word_has_the_highest_weight(name):
    weights = weigh_words(name)
    assert max(weights, key=weights.get) == "shirt"

"""The terms of languages other than English. The stored models' fixtures cover those of English."""

import numpy as np
import pytest
from scipy import sparse

from taxograft.model.feature_ranker.term_overlaps import (
    OVERLAPS,
    IdfTable,
    build_node_terms,
    build_query_terms,
    compute_overlaps,
)
from taxograft.model.feature_ranker.term_vectors import TermField, TermVectors
from taxograft.model.text.stemming import split_words
from taxograft.taxonomy.concepts import Concepts


def compute_overlap(query_name, node_name, language, fields):
    """Return the first lexical feature that compares `fields`, which are the query's and the node's."""
    query_vectors, node_vectors = (
        TermVectors.from_concepts(Concepts.from_names([name]), language=language)
        for name in (query_name, node_name)
    )
    concept_terms = node_vectors.to_postings()
    idf_table, no_relatives = (
        IdfTable.from_postings(concept_terms),
        sparse.csr_array((1, 1), dtype=np.float32),
    )
    node_terms = build_node_terms(concept_terms, idf_table, no_relatives, no_relatives)
    rows = np.zeros(1, int)
    [overlaps] = compute_overlaps(build_query_terms(query_vectors, idf_table), node_terms, rows, rows)
    return overlaps[[overlap[:2] for overlap in OVERLAPS].index(fields)]


@pytest.mark.parametrize(
    ("language", "query_name", "node_name", "fields"),
    [
        ("de", "Wirtschaftsinformatik", "Informatik", (TermField.NAME_SUFFIXES, TermField.NAMES)),
        ("de", "Gartenmöbel", "Garten", (TermField.NAME_PHRASES, TermField.NAMES)),
        ("tr", "Erkek Ayakkabıları", "Ayakkabılar", (TermField.ALL_WORDS, TermField.ALL_WORDS)),
        ("zh", "儿童自行车", "自行车", (TermField.NAME_SUFFIXES, TermField.NAMES)),
        ("th", "รองเท้าวิ่ง", "รองเท้า", (TermField.ALL_WORDS, TermField.ALL_WORDS)),
    ],
)
def test_parts_of_words_match_only_in_other_languages(language, query_name, node_name, fields):
    overlap = compute_overlap(query_name, node_name, language, fields)
    english_overlap = compute_overlap(query_name, node_name, "en", fields)
    assert english_overlap == compute_overlap(query_name, node_name, None, fields)
    assert overlap > english_overlap
    assert compute_overlap(query_name, "Werkzeug", language, fields) == 0


def test_words_keep_combining_marks_and_unspaced_scripts_are_split():
    assert split_words("किताबें usb充电器", is_english=False) == ["किताबें", "usb", "充", "电", "器"]

"""Hashed words and character n-grams, and their TF-IDF similarities."""

from collections.abc import Iterable
from itertools import chain
from zlib import crc32

import numpy as np
from scipy import sparse

from ...core.hashing import hash_with_seed
from ...core.text import normalize_text
from ..text.stemming import STOP_WORDS, split_words, stem_words

_HASH_COUNT = 1 << 20
_MAX_TEXT_LENGTH = 300
_CODE_POINT_BASE = np.uint64(0x110001)


def list_stems(text: str) -> list[str]:
    """Return the stems of the words of `text`, without stop words."""
    stems = stem_words(normalize_text(text[: 4 * _MAX_TEXT_LENGTH]), text.isascii())
    return [stem for stem in stems if stem not in STOP_WORDS]


def compute_mean_word_count(texts: list[str]) -> float:
    """Return the mean number of words in `texts`."""
    return sum(len(split_words(text, text.isascii())) for text in texts) / len(texts)


def hash_words(texts: Iterable[str]) -> sparse.csr_array:
    """Return which stems each text has: [text_count, hash_count]."""
    rows = list(map(list_stems, texts))
    hashes = np.fromiter(map(crc32, map(str.encode, chain.from_iterable(rows))), np.int64)
    return _build_term_matrix(np.repeat(np.arange(len(rows)), list(map(len, rows))), hashes, len(rows))


def hash_character_ngrams(texts: Iterable[str], lengths: range) -> sparse.csr_array:
    """Return which character n-grams of the given `lengths` each text has: [text_count, hash_count]."""
    padded_texts = [f" {normalize_text(text[:_MAX_TEXT_LENGTH])} " for text in texts]
    code_points = np.frombuffer("".join(padded_texts).encode("utf-32-le"), np.uint32).astype(np.uint64)
    text_indices = np.repeat(np.arange(len(padded_texts)), list(map(len, padded_texts)))
    ngrams, rows, hashes = code_points, [], []
    for length in range(2, lengths.stop):
        ngrams = ngrams[:-1] * _CODE_POINT_BASE + code_points[length - 1 :]
        if length in lengths:
            start_rows = text_indices[: len(ngrams)]
            is_within_text = start_rows == text_indices[length - 1 :]
            rows.append(start_rows[is_within_text])
            hashes.append(hash_with_seed(ngrams[is_within_text], length))
    return _build_term_matrix(np.concatenate(rows), np.concatenate(hashes), len(padded_texts))


def _build_term_matrix(rows: np.ndarray, hashes: np.ndarray, row_count: int) -> sparse.csr_array:
    indices = rows.astype(np.int32), (hashes % _HASH_COUNT).astype(np.int32)
    return sparse.csr_array((np.ones(len(rows), bool), indices), (row_count, _HASH_COUNT)).astype(np.float32)


class TermIndex:
    """An inverted index of documents, each a row of `hash_words` or `hash_character_ngrams`."""

    def __init__(self, documents: sparse.csr_array) -> None:
        frequencies = np.bincount(documents.indices, minlength=_HASH_COUNT).astype(np.float32)
        self._idf = 1 + np.log((documents.shape[0] + 1) / (frequencies + 1))
        self._postings = self._weigh_terms(documents).T.tocsr()

    def compute_cosines(self, queries: sparse.csr_array) -> np.ndarray:
        """Return the TF-IDF cosines: [query_count, document_count]."""
        return (self._weigh_terms(queries) @ self._postings).toarray()

    def compute_coverage(self, queries: sparse.csr_array) -> np.ndarray:
        """Return the fraction of each document's squared weight that a query has: [query_count, document_count]."""
        return (queries @ self._postings.power(2)).toarray()

    def _weigh_terms(self, terms: sparse.csr_array) -> sparse.csr_array:
        weights = self._idf[terms.indices]
        rows = np.repeat(np.arange(terms.shape[0]), np.diff(terms.indptr))
        norms = np.sqrt(np.bincount(rows, weights**2)).astype(np.float32)
        return sparse.csr_array((weights / norms[rows], terms.indices, terms.indptr), terms.shape)

"""A vector for any word: from the text encoder, or from a GloVe or word2vec text file."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...core.errors import InputError
from ...core.ragged import find_sorted_indices
from ...core.storage_path import StoragePath
from ...core.text import normalize_term
from ...model.text.embedding_table import EmbeddingTable
from ...model.text.projection import EmbeddingProjection, l2_normalize
from ...model.text.sentences import Sentence, hash_sentences

MAX_TOKENS = 32
_COMPONENT_RMS = 0.7
"""The root mean square of a vector's components. It is about GloVe's, for which the paper tuned its learning rate."""


def build_word_sentences(words: Iterable[str]) -> list[Sentence]:
    """Return the sentence under which each word is embedded."""
    return [Sentence(normalize_term(word)) for word in words]


def compute_word_vectors(
    table: EmbeddingTable, projection: EmbeddingProjection, words: list[str]
) -> np.ndarray:
    """Return projected fp32 vectors of equal length, [word_count, embedding_size].

    A term that `table` lacks gets the sum of its words' vectors, or zero if `table` lacks those too.
    """
    sentences = build_word_sentences(words)
    is_missing = find_sorted_indices(table.keys, hash_sentences(sentences)) < 0
    summands = [
        (row, Sentence(text))
        for row, sentence in enumerate(sentences)
        for text in (sentence.text.split() if is_missing[row] else [sentence.text])
    ]
    output_rows = np.array([row for row, _ in summands], np.int64)
    keys = hash_sentences([sentence for _, sentence in summands])
    table_rows = find_sorted_indices(table.keys, keys)
    is_found = table_rows >= 0
    projected = projection.project_embeddings(
        EmbeddingTable(keys[is_found], table.vectors[table_rows[is_found]])
    )

    embedding_size = len(projection.basis)
    vectors = np.zeros((len(words), embedding_size), np.float32)
    np.add.at(vectors, output_rows[is_found], projected.vectors.astype(np.float32))
    return l2_normalize(vectors) * np.float32(_COMPONENT_RMS * embedding_size**0.5)


def read_word_vectors(file: StoragePath) -> EmbeddingTable:
    """Read a GloVe or word2vec text file. Among words that differ only in letter case, the first is used."""
    try:
        entries = list(_iter_entries(file))
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"{file} is not a text file of word vectors ({error}). Convert a binary file to text."
        ) from None
    if not entries:
        raise InputError(f"{file} has no word vectors. Each line needs a word and its numbers.")
    words, vectors = zip(*entries)
    return EmbeddingTable.from_unsorted(hash_sentences(build_word_sentences(words)), np.stack(vectors))


def _iter_entries(file: StoragePath) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each word with its vector. The first entry sets the vector size, so later words may contain spaces."""
    vector_size = 0
    with file.open_text_reader() as stream:
        for line_number, line in enumerate(stream, 1):
            fields = line.replace("\t", " ").strip(" \n").split(" ")
            is_word2vec_header = not vector_size and len(fields) == 2 and "".join(fields).isdecimal()
            if fields == [""] or is_word2vec_header:
                continue
            vector_size = vector_size or len(fields) - 1
            vector = _parse_vector(fields[-vector_size:]) if len(fields) > vector_size > 0 else None
            if vector is None:
                raise InputError(
                    f"{file}, line {line_number}: expected a word and {vector_size or 'its'} numbers. "
                    "Correct or remove it."
                )
            yield " ".join(fields[:-vector_size]), vector


def _parse_vector(fields: list[str]) -> np.ndarray | None:
    """Return `fields` in fp16, or `None` unless all are finite numbers in that type."""
    try:
        with np.errstate(over="ignore"):
            vector = np.array(fields, np.float32).astype(np.float16)
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None

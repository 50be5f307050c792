"""Seeded taxonomies of several shapes, and queries for them, with random words as text."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_QUERY_COUNT = 1000
_WORDS_PER_NAME = 3

type Edges = tuple[np.ndarray, np.ndarray]
"""Parents [edge_count] and children [edge_count], sorted by child. A negative parent is the top level."""
type EdgeGenerator = Callable[[int, np.random.Generator], Edges]


def generate_balanced_edges(concept_count: int, rng: np.random.Generator) -> Edges:
    """Return about four children per parent, and a second parent for one concept in fifty."""
    multi_parent_nodes = rng.choice(np.arange(100, concept_count), concept_count // 50)
    children = np.sort(np.concatenate([np.arange(concept_count), multi_parent_nodes]))
    return (children / rng.uniform(3.3, 5, len(children))).astype(int) - 2, children


def generate_wide_edges(concept_count: int, rng: np.random.Generator) -> Edges:
    """Return five top-level concepts that are the parents of all others."""
    children = np.arange(concept_count)
    return np.where(children < 5, -1, rng.integers(5, size=concept_count)), children


def generate_deep_edges(concept_count: int, rng: np.random.Generator) -> Edges:
    """Return a tree of about 100 levels."""
    children = np.arange(concept_count)
    return children - rng.integers(1, concept_count // 50, concept_count), children


def generate_dense_edges(concept_count: int, rng: np.random.Generator) -> Edges:
    """Return six levels of equal size, in which each concept has up to four parents in the previous level."""
    level_size = -(-concept_count // 6)
    children = np.concatenate([np.arange(concept_count), np.arange(level_size, concept_count).repeat(3)])
    parents = (children // level_size - 1) * level_size + rng.integers(level_size, size=len(children))
    children, parents = np.unique([children, parents], axis=1)
    return parents, children


def generate_texts(text_count: int, word_count: int, rng: np.random.Generator) -> list[str]:
    """Return texts of `word_count` words whose frequencies follow Zipf's law."""
    syllables = np.random.default_rng(0).choice(_SYLLABLES, (30_000, 3))
    vocabulary = np.array(["".join(word) for word in syllables])
    word_indices = (len(vocabulary) ** rng.random((text_count, word_count))).astype(int) - 1
    return list(map(" ".join, vocabulary[word_indices].tolist()))


def write_taxonomy_and_queries(
    generate_edges: EdgeGenerator, concept_count: int, directory: Path, words_per_description: int = 8
) -> None:
    """Write taxonomy.csv, and 1,000 queries as queries.csv."""
    rng = np.random.default_rng(concept_count)
    parents, children = generate_edges(concept_count, rng)
    taxonomy_columns = {
        "id": children,
        "parent_id": pa.array(parents, mask=parents < 0),
        "name": pa.array(generate_texts(concept_count, _WORDS_PER_NAME, rng)).take(children),
        "description": pa.array(generate_texts(concept_count, words_per_description, rng)).take(children),
    }
    query_columns = {
        "name": generate_texts(_QUERY_COUNT, _WORDS_PER_NAME, rng),
        "description": generate_texts(_QUERY_COUNT, words_per_description, rng),
    }
    directory.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pa.table(taxonomy_columns), directory / "taxonomy.csv")
    pyarrow.csv.write_csv(pa.table(query_columns), directory / "queries.csv")

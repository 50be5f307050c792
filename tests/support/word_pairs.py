"""A synthetic relation dataset of categories and their members, and a corpus that states its relations."""

import os
from importlib.util import find_spec

import numpy as np
import pytest

from taxograft.relations.extraction.parser import DEFAULT_PARSER

requires_parser = pytest.mark.skipif(
    not find_spec(DEFAULT_PARSER) and not os.environ.get("CI"), reason=f"requires {DEFAULT_PARSER}"
)

IS_A_PATH = "X/NOUN/nsubj/> be/AUX/ROOT/- Y/NOUN/attr/<"
MEMBERS_BY_CATEGORY = {
    "animal": ["dog", "cat", "horse", "cow", "wolf", "rabbit", "tiger", "goat"],
    "tool": ["hammer", "knife", "wrench", "shovel", "chisel", "spade", "crowbar", "mallet"],
    "vehicle": ["car", "truck", "bus", "tractor", "van", "bicycle", "wagon", "tram"],
    "fruit": ["apple", "pear", "plum", "peach", "cherry", "lemon", "banana", "grape"],
}
CATEGORY_BY_MEMBER = {
    member: category for category, members in MEMBERS_BY_CATEGORY.items() for member in members
}
_SENTENCE_TEMPLATES = {"hyper": "The {} is a {}.", "coord": "We saw the {} and the {}."}


def _make_shuffled_triples():
    triples = [
        (member, category, "hyper" if true_category == category else "random")
        for member, true_category in CATEGORY_BY_MEMBER.items()
        for category in MEMBERS_BY_CATEGORY
    ]
    triples += [
        (member, sibling, "coord")
        for member, category in CATEGORY_BY_MEMBER.items()
        for sibling in MEMBERS_BY_CATEGORY[category]
        if member < sibling
    ]
    return [triples[row] for row in np.random.default_rng(0).permutation(len(triples))]


TRIPLES = _make_shuffled_triples()
SPLITS = {"train": TRIPLES[:160], "val": TRIPLES[160:200], "test": TRIPLES[200:]}
SENTENCES = [
    _SENTENCE_TEMPLATES[relation].format(first_word, second_word)
    for first_word, second_word, relation in TRIPLES
    if relation in _SENTENCE_TEMPLATES
]


def write_dataset(directory):
    """Write `SPLITS` as TSV files to the new `directory`, and return it."""
    directory.mkdir()
    for name, rows in SPLITS.items():
        (directory / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    return directory


def write_vectors(file):
    """Write random word vectors, which are independent of the categories, in GloVe's format. Return `file`."""
    generator = np.random.default_rng(0)
    lines = [
        f"{word} {' '.join(map(str, generator.normal(size=8).round(3)))}\n"
        for word in [*MEMBERS_BY_CATEGORY, *CATEGORY_BY_MEMBER]
    ]
    file.write_text("".join(lines))
    return file

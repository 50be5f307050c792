import numpy as np
import pytest
from factories import WORDS
from scipy import sparse

from taxograft.model.matching import example_classifier, examples
from taxograft.model.matching.example_classifier import ExampleClassifier
from taxograft.model.matching.items import EmbeddedItems, Items
from taxograft.model.text.embedding_table import EmbeddingTable
from taxograft.model.text.sentences import hash_sentences
from taxograft.taxonomy.concepts import Concepts


def make_items(names):
    return Items(Concepts.from_names(names), [()] * len(names))


def test_held_out_scores_equal_those_of_a_classifier_without_the_examples(monkeypatch):
    # Term weights depend on the set of examples, so only the vectors' kernel is the same for every subset.
    monkeypatch.setattr(example_classifier, "_WORD_WEIGHT", 0)
    monkeypatch.setattr(example_classifier, "_NGRAM_WEIGHT", 0)
    items, nodes = make_items(WORDS), np.arange(len(WORDS)) % 3 * 2
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 4)).astype(np.float16)
    keys = hash_sentences(items.build_sentences())[: len(WORDS)]
    embedded = EmbeddedItems(items, EmbeddingTable.from_unsorted(keys, vectors))
    targets = sparse.csr_array(np.eye(6, dtype=np.float32)[nodes])
    classifier = ExampleClassifier(embedded, targets)

    all_nodes = np.arange(6)[None]
    for held_out_row, name in enumerate(classifier.held_out.items.concepts.names):
        row = WORDS.index(name)
        for held_out_scores, retained_rows in (
            (classifier.scores_without_example, np.delete(np.arange(len(WORDS)), row)),
            (classifier.scores_without_class, np.flatnonzero(nodes != nodes[row])),
        ):
            refitted = ExampleClassifier(embedded.take_rows(retained_rows), targets[retained_rows])
            expected = refitted.score_items(embedded.take_rows(np.array([row]))).compute_features(all_nodes)
            actual = held_out_scores.compute_features(all_nodes.repeat(len(WORDS), 0))
            for feature_name, values in expected.items():
                assert actual[feature_name][held_out_row] == pytest.approx(values[0], abs=1e-3)


def test_example_limit_retains_the_examples_of_rare_concepts(monkeypatch):
    monkeypatch.setattr(examples, "MAX_TRAINING_EXAMPLES", 4)
    nodes = np.array([0] * 9 + [1, 2, 3])
    merged = examples.Examples.from_rows(make_items(WORDS), nodes, nodes != 3, 5)
    assert sorted(merged.accepted[merged.select_training_rows()].indices) == [0, 0, 1, 2]

"""Corpus features, on a taxonomy whose embeddings are random."""

import numpy as np
import pytest
import torch
from factories import (
    DIMENSION,
    TINY_FEATURE_RANKER_CONFIG,
    make_embedding_table,
    make_path_store,
    make_random_taxonomy,
)

from taxograft.core.storage_path import StoragePath
from taxograft.core.tensor_io import read_arrays
from taxograft.model.completion_model import build_model_spec
from taxograft.model.corpus_paths import CorpusPathFile
from taxograft.model.feature_ranker.corpus_features import ANCESTOR, DESCENDANT, CorpusPathFeatures
from taxograft.model.feature_ranker.dataset import compute_loss
from taxograft.relations.extraction.corpus_index import write_corpus_index
from taxograft.taxonomy.graph import LEAF
from taxograft.taxonomy.holdout import build_holdout_split

TAXONOMY = make_random_taxonomy(200, 0)
NAMES, GRAPH = TAXONOMY.concepts.names, TAXONOMY.graph


@pytest.fixture(scope="module")
def path_store(tmp_path_factory):
    """The path "X is Y" connects each concept to its parents, and "X near Y" connects random concepts."""
    edge_triples = [
        (NAMES[child], NAMES[parent], "X is Y")
        for parent, child in zip(GRAPH.edge_parents, GRAPH.edge_children)
        if parent != GRAPH.root
    ]
    random_pairs = np.random.default_rng(0).integers(200, size=(2000, 2))
    noise_triples = [(NAMES[first], NAMES[second], "X near Y") for first, second in random_pairs]
    triples = [*edge_triples, *noise_triples, ("gadget", NAMES[70], "X is Y")]
    return make_path_store(triples, StoragePath.from_uri(tmp_path_factory.mktemp("paths")))


def write_corpus_file(path_store, taxonomy, path):
    corpus = CorpusPathFile(StoragePath.from_uri(path))
    write_corpus_index(path_store, taxonomy.concepts.names, corpus)
    return corpus


@pytest.fixture
def corpus(path_store, tmp_path):
    return write_corpus_file(path_store, TAXONOMY, tmp_path / "full")


def test_corpus_file_keeps_stored_array_names(corpus):
    expected_names = {"spellings", "terms", "pairs", "starts", "paths", "phrases", "phrase_starts"}
    assert read_arrays(corpus.path).keys() == expected_names


def test_path_lifts_identify_ancestors_descendants_and_supporting_paths(corpus):
    features = CorpusPathFeatures.from_taxonomy(corpus.index, TAXONOMY)
    child = GRAPH.edge_children[GRAPH.edge_parents != GRAPH.root][0]
    names = ["Gadget", NAMES[GRAPH.first_parents[child]], "not in the corpus"]
    ancestor_pair, descendant_pair, unrelated_pair = features.compute_pair_features(
        names, np.arange(3), np.array([70, child, 70])
    )
    assert ancestor_pair[ANCESTOR] > 0.5 > ancestor_pair[DESCENDANT]
    assert descendant_pair[DESCENDANT] > 0.5 > descendant_pair[ANCESTOR]
    assert not unrelated_pair.any()

    phrases = features.find_supporting_paths(
        names,
        query_indices=np.array([0, 0, 1, 2]),
        parents=np.array([70, 71, GRAPH.root, 70]),
        children=np.array([LEAF, LEAF, child, LEAF]),
    )
    assert phrases == [f"Gadget is {NAMES[70]}", None, f"{NAMES[child]} is {names[1]}", None]


def test_held_out_concepts_do_not_leak_into_corpus_features(path_store, corpus, tmp_path):
    split = build_holdout_split(TAXONOMY, np.arange(40))
    embeddings = make_embedding_table(build_model_spec(TINY_FEATURE_RANKER_CONFIG), TAXONOMY)

    def compute_pair_features(corpus_file):
        spec = build_model_spec(TINY_FEATURE_RANKER_CONFIG, corpus_file)
        return spec.build_dataset(split, embeddings).pair_features.features

    reduced_corpus = write_corpus_file(path_store, split.taxonomy, tmp_path / "reduced")
    np.testing.assert_array_equal(compute_pair_features(corpus), compute_pair_features(reduced_corpus))


def test_corpus_features_lower_validation_loss(corpus):
    def train_and_validate(corpus_file):
        torch.manual_seed(0)
        spec = build_model_spec(TINY_FEATURE_RANKER_CONFIG, corpus_file)
        embeddings, network, rows = (
            make_embedding_table(spec, TAXONOMY),
            spec.build_network(DIMENSION),
            np.arange(40),
        )
        splits = [build_holdout_split(TAXONOMY, rows + 40 * fold) for fold in range(5)]
        *training_batches, validation_batch = (
            spec.build_dataset(split, embeddings).get_batch(rows, epoch=0) for split in splits
        )
        optimizer = torch.optim.Adam(network.parameters(), 0.02)
        for batch in training_batches * 12:
            optimizer.zero_grad()
            compute_loss(network, batch).sum().backward()
            optimizer.step()
        return compute_loss(network, validation_batch).sum().item()

    assert train_and_validate(corpus) < 0.8 * train_and_validate(None)


def test_connected_pairs_are_all_pairs_with_nonzero_features(corpus):
    features = CorpusPathFeatures.from_taxonomy(corpus.index, TAXONOMY)
    names = ["not in the corpus", "Gadget", *NAMES[:20]]
    nodes, pair_features = features.compute_connected_pairs(names)
    actual = np.zeros((len(names) * GRAPH.node_count, pair_features.shape[1]))
    actual[nodes.row_indices * GRAPH.node_count + nodes.values] = pair_features
    expected = features.compute_pair_features(names, *np.divmod(np.arange(len(actual)), GRAPH.node_count))
    assert expected.any()
    np.testing.assert_array_equal(actual, expected)

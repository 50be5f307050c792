"""A training query's inputs equal those of a new concept against a taxonomy file that never contained it."""

import csv

import networkx as nx
import numpy as np
import pytest
import torch
from factories import (
    TINY_FEATURE_RANKER_CONFIG,
    TINY_TAXOENRICH_CONFIG,
    make_embedding_table,
    make_partitioned_index,
    make_random_network,
    make_random_taxonomy,
)

from taxograft.model.completion_model import build_model_spec
from taxograft.model.config import PRESETS
from taxograft.model.feature_ranker.dataset import compute_padded_scores
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.ranking.top_k import rank_top_k
from taxograft.model.taxoenrich.node_embeddings import NodeEmbeddings
from taxograft.model.training.folds import sample_folds
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.holdout import build_holdout_split

TAXONOMY = make_random_taxonomy(80, 0)


@pytest.fixture
def split():
    folds = sample_folds(TAXONOMY.graph, TINY_FEATURE_RANKER_CONFIG.episodes, 0)
    return build_holdout_split(TAXONOMY, *folds[0])


@pytest.fixture
def reduced_taxonomy(split, tmp_path):
    """Built with networkx and loaded from a file, independently of the holdout code."""
    full_graph = TAXONOMY.to_networkx()
    retained_nodes = [node for node in full_graph if node not in split.queries.ids]
    reduced_graph = nx.transitive_reduction(nx.transitive_closure(full_graph).subgraph(retained_nodes))
    rows = [
        (node, parent, *full_graph.nodes[node].values())
        for node in retained_nodes
        for parent in list(reduced_graph.pred[node]) or [""]
    ]
    with (tmp_path / "taxonomy.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "parent_id", "name", "description"), *rows])
    return load_taxonomy(tmp_path / "taxonomy.csv").taxonomy


def test_paper_training_inputs_exclude_held_out_nodes(split, reduced_taxonomy):
    spec = build_model_spec(TINY_TAXOENRICH_CONFIG)
    assert not split.is_leaf.all()
    sentences = spec.build_node_sentences(split.taxonomy)
    assert sentences == spec.build_node_sentences(reduced_taxonomy)
    mentioned_names = {
        name
        for text, _ in sentences
        for name in text.replace(" is a ", ", ").replace(" of ", ", ").split(", ")
    }
    assert not mentioned_names & set(split.queries.names)
    assert set(split.taxonomy.concepts.names) <= mentioned_names

    embeddings = make_embedding_table(spec, TAXONOMY, reduced_taxonomy)
    training_nodes = spec.build_dataset(split, embeddings).node_embeddings
    inference_nodes = NodeEmbeddings.from_taxonomy(reduced_taxonomy, embeddings, spec.settings, 0)
    np.testing.assert_array_equal(training_nodes.vectors, inference_nodes.vectors)
    actual, expected = training_nodes.sample_neighborhood(5, 0), inference_nodes.sample_neighborhood(5, 0)
    np.testing.assert_array_equal(actual.sampled_parent, expected.sampled_parent)
    np.testing.assert_array_equal(actual.sampled_child, expected.sampled_child)
    np.testing.assert_equal(vars(actual.siblings), vars(expected.siblings))


@torch.no_grad()
def test_taxoenrich_training_scores_equal_inference_scores(split, reduced_taxonomy):
    spec = build_model_spec(PRESETS["taxoenrich"])
    embeddings, network = make_embedding_table(spec, TAXONOMY, reduced_taxonomy), make_random_network(spec)
    dataset, rows = spec.build_dataset(split, embeddings), np.arange(len(split.queries))
    training_scores = network(dataset.get_batch(rows, epoch=0).positions)[:, :, 0]

    index = make_partitioned_index(spec, network, reduced_taxonomy, embeddings, partition_size=32)
    result = rank_top_k(index, QueryBlock(split.queries, embeddings), 1, len(index.positions))
    scores, position_ids = unpack_keys(result.keys)
    scores_by_position = np.take_along_axis(scores, position_ids.argsort(1), 1)
    expected = np.take_along_axis(scores_by_position, dataset.sample_candidates(rows, 0).position_ids, 1)
    assert expected.std(1).min() > 0.1
    np.testing.assert_allclose(training_scores, expected, atol=1e-3)


@torch.no_grad()
def test_feature_ranker_training_scores_equal_inference_scores(split, reduced_taxonomy):
    spec = build_model_spec(TINY_FEATURE_RANKER_CONFIG)
    embeddings, network = make_embedding_table(spec, TAXONOMY, reduced_taxonomy), make_random_network(spec)
    batch = spec.build_dataset(split, embeddings).get_batch(np.arange(len(split.queries)), epoch=0)
    training_scores = compute_padded_scores(network, batch).topk(30).values

    index = make_partitioned_index(spec, network, reduced_taxonomy, embeddings, partition_size=1000)
    neighbor_count = spec.settings.neighbours + spec.settings.training_extra
    result = rank_top_k(index, QueryBlock(split.queries, embeddings), neighbor_count, 30)
    inference_scores, _ = unpack_keys(result.keys)
    np.testing.assert_allclose(training_scores, inference_scores, atol=1e-4)

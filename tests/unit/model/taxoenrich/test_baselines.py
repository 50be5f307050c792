"""The paper's baselines and ablations, with small layers."""

import networkx as nx
import numpy as np
import pytest
import torch
from factories import (
    DIMENSION,
    make_embedding_table,
    make_partitioned_index,
    make_random_network,
    make_random_taxonomy,
)
from torch.nn.functional import leaky_relu

from taxograft.core.tensor_io import get_stored_keys
from taxograft.model.config import PRESETS, TaxoEnrichSettings
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.ranking.top_k import rank_top_k
from taxograft.model.taxoenrich.egonet import EgonetBatch
from taxograft.model.taxoenrich.inputs import InputBuilder
from taxograft.model.taxoenrich.losses import compute_hinge_loss, compute_info_nce_loss
from taxograft.model.taxoenrich.node_embeddings import NodeEmbeddings
from taxograft.model.taxoenrich.spec import TaxoEnrichSpec, compute_validation_mean_ranks
from taxograft.taxonomy.holdout import build_holdout_split

FULL_TAXONOMY = make_random_taxonomy(50, 1)
SPLIT, ROWS = build_holdout_split(FULL_TAXONOMY, np.arange(8)), np.arange(8)
PRESET_NAMES = [
    "taxoenrich",
    "bilinear",
    "taxoexpan",
    "arborist",
    "tmn",
    "paper-s-raw",
    "paper-s-pgat",
    "paper-s-sib",
]
MAX_SIZES = {"lstm_size": 6, "pgat_size": 5, "slices": 3, "remainder_rank": 4}


def make_small_spec(preset):
    settings = PRESETS[preset].network.model_dump()
    sizes = {name: min(settings[name], max_size) for name, max_size in MAX_SIZES.items()}
    return TaxoEnrichSpec(TaxoEnrichSettings(**settings | sizes), seed=0)


@pytest.mark.parametrize("preset", PRESET_NAMES)
@torch.no_grad()
def test_partitioned_ranking_scores_equal_training_scores(preset):
    spec, taxonomy = make_small_spec(preset), SPLIT.taxonomy
    network, embeddings = make_random_network(spec), make_embedding_table(spec, FULL_TAXONOMY, taxonomy)
    index = make_partitioned_index(spec, network, taxonomy, embeddings, partition_size=16)
    result = rank_top_k(index, QueryBlock(SPLIT.queries, embeddings), 3, len(index.positions))
    scores, position_ids = unpack_keys(result.keys)

    node_embeddings = NodeEmbeddings.from_taxonomy(taxonomy, embeddings, spec.settings, 0)
    input_builder = InputBuilder(
        node_embeddings, node_embeddings.sample_neighborhood(spec.settings.ranking_siblings, 0), spec.settings
    )
    query_vectors = spec.build_dataset(SPLIT, embeddings).query_vectors
    batch = input_builder.build_position_batch(query_vectors, *index.positions.get_node_pairs(position_ids))
    expected = network(batch)[:, :, 0]
    assert expected.std(1).min() > 0.01
    np.testing.assert_allclose(scores, expected, atol=1e-4)


@pytest.mark.parametrize("preset", PRESET_NAMES)
def test_training_halves_the_mean_rank(preset):
    spec = make_small_spec(preset)
    dataset = spec.build_dataset(SPLIT, make_embedding_table(spec, FULL_TAXONOMY, SPLIT.taxonomy))
    torch.manual_seed(0)
    network, objective = spec.build_network(DIMENSION), spec.objective
    optimizer = torch.optim.Adam(network.parameters(), 0.03)
    initial_mean_rank = compute_validation_mean_ranks(network, dataset, ROWS).mean()
    for epoch in range(60):
        optimizer.zero_grad()
        objective.compute_row_losses(network, dataset, ROWS, epoch).sum().backward()
        optimizer.step()
    assert compute_validation_mean_ranks(network, dataset, ROWS).mean() < initial_mean_rank / 2


@pytest.mark.parametrize("preset", ["paper", *PRESET_NAMES])
@torch.no_grad()
def test_untrained_network_prefers_the_parent_that_equals_the_query(preset):
    settings = PRESETS[preset].network.model_copy(update={"sentences": "names", "siblings": False})
    spec, taxonomy = TaxoEnrichSpec(settings, seed=0), FULL_TAXONOMY
    torch.manual_seed(0)
    network, embeddings = spec.build_network(DIMENSION), make_embedding_table(spec, taxonomy)
    index = make_partitioned_index(spec, network, taxonomy, embeddings, 64, PositionFilter(leaves_only=True))
    _, position_ids = unpack_keys(rank_top_k(index, QueryBlock(taxonomy.concepts, embeddings), 1, 1).keys)
    parents, _ = index.positions.get_node_pairs(position_ids[:, 0])
    distances = taxonomy.graph.compute_distances(parents, np.arange(len(parents)))
    if preset == "taxoexpan":
        # An egonet mixes a node with its neighbors. By chance, under a tenth are that near.
        assert (distances <= 1).mean() > 0.5
    else:
        assert (distances == 0).mean() > 0.8


def test_baseline_weights_keep_their_stored_keys():
    stored_keys = {
        key
        for preset in ("taxoexpan", "tmn")
        for key in get_stored_keys(make_small_spec(preset).build_network(DIMENSION)).values()
    }
    assert {key.removesuffix(".weight").removesuffix(".bias") for key in stored_keys} == {
        *(
            f"egonet.{layer}.{name}"
            for layer in ("first", "second")
            for name in ("roles", "project", "attention")
        ),
        *(f"{mixture}.{name}" for mixture in ("of_parent", "of_child") for name in ("forms", "weights")),
        *("egonet.readout", "bias", "gates", "parent_form", "child_form", "offsets", "auxiliary", "primal"),
    }


@torch.no_grad()
def test_egonet_encoder_matches_dense_graph_attention():
    spec, graph = make_small_spec("taxoexpan"), FULL_TAXONOMY.graph
    encoder, embeddings = make_random_network(spec).egonet_encoder, make_embedding_table(spec, FULL_TAXONOMY)
    vectors = NodeEmbeddings.from_taxonomy(FULL_TAXONOMY, embeddings, spec.settings, 0).vectors
    actual = encoder(
        EgonetBatch.from_centers(np.arange(graph.node_count), vectors, graph.parents, graph.children)
    )
    for node in range(graph.node_count):
        roles = torch.tensor([0] + [1] * len(graph.parents[node]) + [2] * len(graph.children[node]))
        attention_mask = torch.eye(len(roles), dtype=torch.bool)
        attention_mask[0, roles == 1] = attention_mask[roles == 2, 0] = True
        states = torch.tensor(vectors[[node, *graph.parents[node], *graph.children[node]]]).float()
        for layer, negative_slope in (encoder.first_layer, 0.2), (encoder.second_layer, 1):
            projected = layer.projection(torch.cat([states, layer.role_embeddings[roles]], 1))
            source_logits, target_logits = layer.attention(projected).T
            logits = leaky_relu(source_logits + target_logits[:, None], 0.2)
            weights = logits.masked_fill(~attention_mask, -torch.inf).softmax(1)
            states = leaky_relu(weights @ projected, negative_slope)
        torch.testing.assert_close(actual[node], encoder.readout_logits[roles, 0].softmax(0) @ states)


def test_losses_mask_a_true_position_sampled_as_a_negative():
    scores, is_positive = torch.tensor([[2.0, 9.0, 1.5, -3.0]]), torch.tensor([[True, True, False, False]])
    info_nce_loss = compute_info_nce_loss(scores, is_positive)
    assert info_nce_loss.item() == pytest.approx(np.log(1 + np.exp(-0.5) + np.exp(-5)))
    hinge_loss = compute_hinge_loss(scores, is_positive, torch.tensor([[0, 0, 0, 7]]))
    assert hinge_loss.item() == pytest.approx((0.5 + 2) / 4)


def test_margin_distance_is_the_shortest_path_through_a_common_ancestor():
    graph = FULL_TAXONOMY.graph
    upward_graph = nx.DiGraph(zip(graph.edge_children, graph.edge_parents))
    distances = dict(nx.all_pairs_shortest_path_length(upward_graph))
    left_nodes, right_nodes = np.random.default_rng(0).integers(graph.node_count, size=(2, 300))
    expected = [
        min(
            distances[left][ancestor] + distances[right][ancestor]
            for ancestor in distances[left].keys() & distances[right]
        )
        for left, right in zip(left_nodes, right_nodes)
    ]
    assert graph.compute_distances(left_nodes, right_nodes).tolist() == expected


def test_sibling_sentences_name_two_children_of_one_parent():
    sentences = make_small_spec("paper-s-sib").build_node_sentences(FULL_TAXONOMY)
    parents_by_name = {
        name: set(FULL_TAXONOMY.graph.parents[node]) for node, name in enumerate(FULL_TAXONOMY.concepts.names)
    }
    name_pairs = [text.split(" is a sibling of ") for text, _ in sentences if "sibling" in text]
    assert len(name_pairs) > 20
    for first_name, second_name in name_pairs:
        assert first_name != second_name
        assert parents_by_name[first_name] & parents_by_name[second_name]

"""The factorized network and its scorer against the paper's equations."""

import numpy as np
import pytest
import torch
from factories import (
    TINY_TAXOENRICH_CONFIG,
    make_embedding_table,
    make_partitioned_index,
    make_random_network,
    make_random_taxonomy,
)
from reference_model import ReferenceModel
from torch.nn.functional import binary_cross_entropy

from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.ranking.top_k import rank_top_k
from taxograft.model.taxoenrich.node_embeddings import NodeEmbeddings
from taxograft.model.taxoenrich.spec import TaxoEnrichSpec
from taxograft.taxonomy.holdout import build_holdout_split


@pytest.fixture(params=[True, False], ids=["paper", "paper-s"])
def spec(request):
    return TaxoEnrichSpec(
        TINY_TAXOENRICH_CONFIG.network.model_copy(update={"siblings": request.param}), seed=0
    )


@pytest.mark.parametrize(("seed", "mode"), list(enumerate(["products", "query first", "position first"])))
@torch.no_grad()
def test_scorer_matches_reference_model_at_every_position(spec, seed, mode):
    taxonomy, network = make_random_taxonomy(60, seed), make_random_network(spec, seed)
    embeddings, queries = make_embedding_table(spec, taxonomy), taxonomy.concepts.take_rows(range(3))
    index = make_partitioned_index(spec, network, taxonomy, embeddings, partition_size=16)
    preprocessor = index.preprocessor.get_result()
    features = preprocessor.build_retrieval_features(queries, embeddings)
    prepared_queries = preprocessor.prepare_queries(queries, features, None, True)
    actual_scores = torch.full((3, len(index.positions)), torch.nan)
    for scorer in index.scorers:
        [tile] = scorer.get_result().score_queries(prepared_queries, np.arange(3))
        actual_scores[:, tile.position_ids] = tile.scores

    node_embeddings = NodeEmbeddings.from_taxonomy(taxonomy, embeddings, spec.settings, 0)
    node_vectors = torch.tensor(node_embeddings.vectors).float()
    neighborhood = node_embeddings.sample_neighborhood(spec.settings.ranking_siblings, 0)
    parents, children = index.positions.get_node_pairs(np.arange(len(index.positions)))
    reference = ReferenceModel(network, mode)
    for query_vector, actual in zip(torch.tensor(features.text).float(), actual_scores):
        expected = reference(
            query_vector.expand(len(parents), -1), node_vectors, neighborhood, parents, children
        )
        assert expected[:, 0].std() > 0.05
        torch.testing.assert_close(actual, expected[:, 0], atol=1e-5, rtol=0)


def test_bf16_ranking_differs_from_fp32_only_by_rounding(spec):
    taxonomy = make_random_taxonomy(60, 0)
    block = QueryBlock(taxonomy.concepts.take_rows(range(3)), make_embedding_table(spec, taxonomy))

    def score_all_positions(spec):
        index = make_partitioned_index(spec, make_random_network(spec), taxonomy, block.embeddings, 16)
        scores, position_ids = unpack_keys(rank_top_k(index, block, 1, len(index.positions)).keys)
        return np.take_along_axis(scores, position_ids.argsort(1), 1)

    bf16_spec = TaxoEnrichSpec(spec.settings.model_copy(update={"ranking_precision": "bf16"}), seed=0)
    fp32_scores, bf16_scores = score_all_positions(spec), score_all_positions(bf16_spec)
    assert 0 < np.abs(fp32_scores - bf16_scores).max() < 0.02 < fp32_scores.std() / 5


def test_loss_and_gradient_match_equation_15_on_reference_scores(spec):
    taxonomy, network = make_random_taxonomy(60, 0), make_random_network(spec)
    split, rows, epoch = build_holdout_split(taxonomy, np.arange(8)), np.arange(8), 2
    dataset = spec.build_dataset(split, make_embedding_table(spec, taxonomy, split.taxonomy))
    reference, node_vectors = ReferenceModel(network), torch.tensor(dataset.node_embeddings.vectors).float()
    neighborhood = dataset.get_input_builder(epoch).neighborhood
    row_losses = []
    position_ids = dataset.sample_candidates(rows, epoch).position_ids
    for row, parents, children in zip(rows, *dataset.positions.get_node_pairs(position_ids)):
        query_vector = torch.tensor(dataset.query_vectors[[row]]).float()
        logits = reference(query_vector.expand(32, -1), node_vectors, neighborhood, parents, children)
        is_true_parent, is_true_child = (
            np.isin(parents, split.parents[row]),
            np.isin(children, split.children[row]),
        )
        is_positive = is_true_parent & is_true_child
        assert is_positive[0]
        labels = [is_positive, is_true_parent, is_true_child, is_positive, is_true_parent]
        scorer_losses = [
            weight * binary_cross_entropy(probabilities, torch.tensor(label).float())
            for probabilities, label, weight in zip(logits.sigmoid().T, labels, [1, 1, 1, 1, 0.2])
        ]
        row_losses.append(sum(scorer_losses))

    actual, expected = (
        spec.objective.compute_row_losses(network, dataset, rows, epoch),
        torch.stack(row_losses),
    )
    torch.testing.assert_close(actual, expected)
    actual.sum().backward()
    expected.sum().backward()
    torch.testing.assert_close(
        network.ancestor_lstm.state_projection.weight.grad, reference.ancestor_lstm.weight_hh_l0.grad
    )

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import (
    TINY_FEATURE_RANKER_CONFIG,
    make_embedding_table,
    make_random_network,
    make_random_taxonomy,
)

from taxograft.core.executor import CompletedFuture
from taxograft.core.storage_path import StoragePath
from taxograft.model.completion_model import CompletionModel, build_model_spec
from taxograft.model.config import RerankerSettings
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import PADDING_KEY, unpack_keys
from taxograft.model.reranker.dataset import RerankerDataset, compute_loss
from taxograft.model.reranker.inputs import RerankInput
from taxograft.model.reranker.reranker import Reranker, build_reranker_network, compute_component_scores
from taxograft.model.serialization import load_model, save_model
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.projection import EmbeddingProjection
from taxograft.taxonomy.holdout import build_holdout_split

FIXTURES = Path(__file__).parents[3] / "fixtures" / "completion_models"
TINY_ENCODER = EncoderSource.from_name(str(next(FIXTURES.glob("4-best/data-*/encoder"))))
SETTINGS = RerankerSettings(positions=64, frozen_share=0.9, cross_nodes=12)
CONFIG = TINY_FEATURE_RANKER_CONFIG.model_copy(update={"tuning": SETTINGS})
RANKER_SPEC, FULL_TAXONOMY = build_model_spec(CONFIG), make_random_taxonomy(70, 2)
RANKER_NETWORK, EMBEDDINGS = (
    make_random_network(RANKER_SPEC),
    make_embedding_table(RANKER_SPEC, FULL_TAXONOMY),
)
SPLIT = build_holdout_split(FULL_TAXONOMY, np.arange(16))
BLOCK = QueryBlock(SPLIT.queries, EMBEDDINGS)
PROJECTION = EmbeddingProjection(np.zeros(16, np.float32), np.eye(12, 16, dtype=np.float32))


def build_network():
    return build_reranker_network([TINY_ENCODER] * 2, CONFIG, PROJECTION, trainable=True)


def train_network(network, batch, step_count):
    optimizer = torch.optim.Adam([weight for weight in network.parameters() if weight.requires_grad], 3e-3)
    for _ in range(step_count):
        optimizer.zero_grad()
        compute_loss(network, batch).sum().backward()
        optimizer.step()
    return network


@pytest.fixture(scope="module")
def dataset():
    return RerankerDataset(RANKER_SPEC, RANKER_NETWORK, SPLIT, EMBEDDINGS, SETTINGS)


@pytest.fixture(scope="module")
def batch(dataset):
    return dataset.get_batch(np.arange(len(dataset)), 0)


@pytest.fixture(scope="module")
def fine_tuned_network(batch):
    return train_network(build_network(), batch, step_count=20)


@pytest.fixture(scope="module")
def model(fine_tuned_network, tmp_path_factory):
    directory = StoragePath.from_uri(tmp_path_factory.mktemp("reranker"))
    network = build_network()
    network.load_state_dict(fine_tuned_network.state_dict())
    reranker = Reranker.export_network(network, [TINY_ENCODER] * 2, CONFIG, PROJECTION, directory)
    reranker = replace(reranker, ensemble_weights=(0.5, 1, 0.4, 0.3, 0.2, 2, -1))
    return CompletionModel(
        "",
        CONFIG,
        TINY_ENCODER,
        PROJECTION,
        RANKER_NETWORK,
        SPLIT.taxonomy,
        lambda: EMBEDDINGS,
        reranker=reranker,
    )


@pytest.fixture(scope="module")
def ranking(model):
    """The node table, and the top positions of `BLOCK`."""
    indexed_model = model.build_index(PositionFilter())
    result, _ = indexed_model.submit_component_scores(CompletedFuture(BLOCK)).get_result()
    return indexed_model.rerank_nodes.get_result(), result


def test_cross_encoder_omits_queries_without_a_true_parent_among_the_top_nodes(dataset, batch):
    examples = batch.cross_encoder_examples
    assert 2 < len(examples.batch_rows) < len(dataset) == len(SPLIT.queries)
    assert examples.is_positive.any(1).all()
    assert examples.inputs.is_covered[examples.is_positive].all()


def test_cross_share_limits_the_queries_of_the_cross_encoder(dataset):
    settings = SETTINGS.model_copy(update={"cross_share": 0.5})
    half_dataset = RerankerDataset(RANKER_SPEC, RANKER_NETWORK, SPLIT, EMBEDDINGS, settings)
    assert dataset.trains_cross_encoder[8:].any() and not half_dataset.trains_cross_encoder[8:].any()
    np.testing.assert_array_equal(half_dataset.trains_cross_encoder[:8], dataset.trains_cross_encoder[:8])


def test_no_pseudo_sentence_names_a_held_out_concept(batch):
    segments = {
        segment
        for _, node_segments in batch.cross_encoder_examples.inputs.text_pairs
        for segment in node_segments
    }
    names = {segment.lstrip(" <>;").partition(":")[0] for segment in segments} - {""}
    assert len(names) > 20 and names <= set(SPLIT.taxonomy.concepts.names)
    assert names.isdisjoint(SPLIT.queries.names)


def test_fine_tuning_reduces_the_loss(fine_tuned_network, batch):
    pretrained_network = build_network()
    assert compute_loss(fine_tuned_network, batch).sum() < 0.9 * compute_loss(pretrained_network, batch).sum()


def test_only_upper_layers_are_trained(encoder_source, dataset):
    projection = EmbeddingProjection(np.zeros(384, np.float32), np.eye(12, 384, dtype=np.float32))
    network = build_reranker_network([encoder_source] * 2, CONFIG, projection, trainable=True)
    train_network(
        network, dataset.get_batch(np.flatnonzero(dataset.trains_cross_encoder)[:1], 0), step_count=2
    )
    for encoder in (network.retriever, network.cross_encoder):
        trained_layers = {
            name.split(".")[2]
            for name, weight in encoder.model.named_parameters()
            if weight.grad is not None and weight.grad.any()
        }
        assert trained_layers == {"5"}


@torch.no_grad()
def test_row_loss_does_not_depend_on_other_rows_of_the_batch(fine_tuned_network, dataset, batch):
    single_row_losses = [
        compute_loss(fine_tuned_network, dataset.get_batch(np.array([row]), 0)).item()
        for row in range(len(dataset))
    ]
    np.testing.assert_allclose(
        compute_loss(fine_tuned_network, batch), single_row_losses, rtol=0.03, atol=0.03
    )


def test_saved_model_reproduces_fine_tuned_scores(fine_tuned_network, model, ranking, tmp_path):
    table, result = ranking
    save_model(model, StoragePath.from_uri(tmp_path))
    reranker = load_model(StoragePath.from_uri(tmp_path)).reranker
    rerank_input = RerankInput.from_top_k_keys(BLOCK, result.keys, table.positions)
    fine_tuned_scores, pretrained_scores = (
        network.score_components(rerank_input, table)[:, :, 2:6]
        for network in (fine_tuned_network, build_network())
    )
    saved_scores = compute_component_scores(reranker, table, BLOCK, result)[:, :, 2:6]
    export_error = np.abs(fine_tuned_scores - saved_scores).mean((0, 1))
    assert (export_error < np.abs(fine_tuned_scores - pretrained_scores).mean((0, 1)) / 5).all()
    assert reranker.ensemble_weights == model.reranker.ensemble_weights


def test_corrections_have_an_expected_value_of_zero_and_skip_padding(model, ranking):
    table, result = ranking
    keys = result.keys.copy()
    keys[:, 40:] = PADDING_KEY
    component_scores = compute_component_scores(model.reranker, table, BLOCK, replace(result, keys=keys))
    component_scores = component_scores[:, :, [0, 5]]
    ranker_scores, corrections = component_scores[:, :40].transpose(2, 0, 1)
    probabilities = torch.tensor(ranker_scores).softmax(1).numpy()
    np.testing.assert_allclose((probabilities * corrections).sum(1), 0, atol=1e-4)
    assert np.abs(corrections).mean() > 0.1
    assert not component_scores[:, 40:].any()


def test_exact_ranks_equal_indices_in_the_reranked_order(model):
    block = CompletedFuture(BLOCK)
    with_reranker = model.build_index(PositionFilter())
    without_reranker = replace(model, reranker=None).build_index(PositionFilter())
    positions = with_reranker.positions
    reranked_order, original_order = (
        unpack_keys(indexed_model.submit_top_k(block, len(positions), exhaustive=True).get_result().keys)[1]
        for indexed_model in (with_reranker, without_reranker)
    )
    assert (reranked_order[:, :64] != original_order[:, :64]).mean() > 0.3
    assert (reranked_order[:, 64:] == original_order[:, 64:]).all()
    true_positions = SPLIT.get_true_positions(positions)
    expected = np.argsort(reranked_order)[true_positions.row_indices, true_positions.values] + 1
    assert expected.min() <= 64 < expected.max()
    np.testing.assert_array_equal(
        with_reranker.submit_exact_ranks(block, true_positions).get_result(), expected
    )

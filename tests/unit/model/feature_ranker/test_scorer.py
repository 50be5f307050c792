import numpy as np
import pytest
import torch
from factories import DIMENSION
from factories import TINY_FEATURE_RANKER_CONFIG as CONFIG
from ranking_cases import NEIGHBOR_COUNT, build_index_and_block, rank_positions

from taxograft.model.completion_model import build_model_spec
from taxograft.model.feature_ranker import network, pair_cosines, scorer
from taxograft.model.ranking import retrieval
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.ranking.top_k import rank_top_k
from taxograft.taxonomy.graph import LEAF


def test_candidate_pruning_drops_positions_without_changing_scores():
    index, block = build_index_and_block(CONFIG, 40)
    pruned_scores, pruned_ids = rank_positions(index, block, len(index.positions))
    all_scores, all_ids = rank_positions(index, block, len(index.positions), exhaustive=True)
    is_candidate = pruned_ids >= 0
    assert 0.05 < is_candidate.mean() < 0.7
    scores_by_position = np.take_along_axis(all_scores, np.argsort(all_ids), 1)
    expected_scores = np.take_along_axis(scores_by_position, pruned_ids, 1)
    np.testing.assert_allclose(pruned_scores[is_candidate], expected_scores[is_candidate], atol=1e-4)


def test_scores_do_not_depend_on_tile_or_chunk_size(monkeypatch):
    expected_scores, expected_ids = rank_positions(*build_index_and_block(CONFIG, 40), 15)
    monkeypatch.setitem(scorer._POSITIONS_PER_BATCH, "cpu", 100)
    monkeypatch.setitem(scorer._PAIRS_PER_TILE, "cpu", 50)
    monkeypatch.setitem(scorer._QUERIES_PER_GROUP, "cpu", 4)
    monkeypatch.setitem(pair_cosines._NODES_PER_CHUNK, "cpu", 5)
    monkeypatch.setitem(retrieval._SCORES_PER_TILE, "cpu", 150)
    monkeypatch.setitem(network._POSITIONS_PER_CHUNK, "cpu", 7)
    monkeypatch.setitem(retrieval._NODES_PER_MATMUL, "cpu", 9)
    scores, position_ids = rank_positions(*build_index_and_block(CONFIG, 40), 15)
    np.testing.assert_array_equal(position_ids, expected_ids)
    np.testing.assert_allclose(scores, expected_scores, atol=1e-2)


@pytest.mark.parametrize("ablation", [{"words": False}, {"siblings": False}, {"lstm_size": 0}])
def test_ablation_gives_finite_and_different_scores(ablation):
    ablated_config = CONFIG.model_copy(update={"network": CONFIG.network.model_copy(update=ablation)})
    ablated_scores, _ = rank_positions(*build_index_and_block(ablated_config, 40), 5)
    full_scores, _ = rank_positions(*build_index_and_block(CONFIG, 40), 5)
    assert np.isfinite(ablated_scores).all()
    assert not np.allclose(ablated_scores, full_scores)


def test_untrained_network_ranks_leaf_under_nearest_node_first():
    index, block = build_index_and_block(
        CONFIG, 40, network=build_model_spec(CONFIG).build_network(DIMENSION)
    )
    result = rank_top_k(index, block, NEIGHBOR_COUNT, 1)
    parents, children = index.positions.get_node_pairs(unpack_keys(result.keys)[1][:, 0])
    np.testing.assert_array_equal(parents, unpack_keys(result.neighbors.by_cosine)[1][:, 0])
    assert (children == LEAF).all()


@pytest.mark.parametrize("exhaustive", [False, True])
def test_ranking_creates_every_tensor_on_the_device_of_its_partition(exhaustive):
    index, block = build_index_and_block(CONFIG, 40)
    expected_scores, _ = rank_positions(index, block, 5, exhaustive)
    # A tensor that is created without a device cannot be combined with the others.
    with torch.device("meta"):
        scores, _ = rank_positions(index, block, 5, exhaustive)
    np.testing.assert_array_equal(scores, expected_scores)

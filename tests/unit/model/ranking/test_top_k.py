import pickle

import numpy as np
import pytest
import torch
from factories import DIMENSION, TINY_TAXOENRICH_CONFIG
from ranking_cases import (
    NEIGHBOR_COUNT,
    SPLIT,
    build_index_and_block,
    parametrize_architectures,
    rank_positions,
)

from taxograft.model.completion_model import build_model_spec
from taxograft.model.ranking.exact_ranks import compute_exact_ranks
from taxograft.model.ranking.top_k import compute_partition_top_k


@parametrize_architectures
@pytest.mark.parametrize("partition_size", [1, 7, 50])
def test_top_k_does_not_depend_on_partition_size(config, partition_size):
    expected_scores, expected_ids = rank_positions(*build_index_and_block(config, 1000), 15)
    scores, position_ids = rank_positions(*build_index_and_block(config, partition_size), 15)
    np.testing.assert_array_equal(position_ids, expected_ids)
    np.testing.assert_allclose(scores, expected_scores, atol=1e-4)


def test_tied_scores_rank_by_position_id():
    network = build_model_spec(TINY_TAXOENRICH_CONFIG).build_network(DIMENSION)
    for parameter in network.parameters():
        torch.nn.init.zeros_(parameter)
    index, block = build_index_and_block(TINY_TAXOENRICH_CONFIG, 9, network=network)
    true_positions = SPLIT.get_true_positions(index.positions)
    _, position_ids = rank_positions(index, block, 20)
    assert (position_ids == np.arange(20)).all()
    ranks = compute_exact_ranks(index, block, NEIGHBOR_COUNT, true_positions)
    np.testing.assert_array_equal(ranks, true_positions.values + 1)


def test_taxoenrich_queries_rank_identically_after_out_of_band_pickling():
    index, block = build_index_and_block(TINY_TAXOENRICH_CONFIG, 1000)
    _, queries_future = index.submit_retrieval(
        index.executor.put_object(block), NEIGHBOR_COUNT, exhaustive=True
    )
    queries, scorer, buffers = queries_future.get_result(), index.scorers[0].get_result(), []
    pickled = pickle.dumps(queries, protocol=5, buffer_callback=buffers.append)
    assert len(pickled) < 1000, "the arrays must be out-of-band buffers, which Ray shares without copying"
    unpickled = pickle.loads(pickled, buffers=[buffer.raw().toreadonly() for buffer in buffers])
    np.testing.assert_array_equal(
        compute_partition_top_k(scorer, unpickled, 5), compute_partition_top_k(scorer, queries, 5)
    )

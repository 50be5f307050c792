import numpy as np
import pytest
from ranking_cases import (
    NEIGHBOR_COUNT,
    SPLIT,
    build_index_and_block,
    parametrize_architectures,
    rank_positions,
)

from taxograft.model.ranking.exact_ranks import compute_exact_ranks


@parametrize_architectures
@pytest.mark.parametrize("partition_size", [20, 1000])
def test_exact_ranks_equal_indices_in_full_ranking(config, partition_size):
    index, block = build_index_and_block(config, partition_size)
    true_positions, position_count = SPLIT.get_true_positions(index.positions), len(index.positions)
    _, position_ids = rank_positions(index, block, position_count, exhaustive=True)
    assert (np.sort(position_ids) == np.arange(position_count)).all()
    expected_ranks = np.argsort(position_ids)[true_positions.row_indices, true_positions.values] + 1
    np.testing.assert_array_equal(
        compute_exact_ranks(index, block, NEIGHBOR_COUNT, true_positions), expected_ranks
    )

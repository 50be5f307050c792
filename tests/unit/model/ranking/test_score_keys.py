import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from taxograft.model.ranking.score_keys import select_top_k_keys, unpack_keys


@given(
    st.lists(st.sampled_from([-2.5, -0.0, 0.0, 1e-30, 1.0, 3.0]), min_size=1, max_size=30), st.integers(1, 35)
)
def test_select_top_k_keys_orders_by_descending_score_then_ascending_id(scores, top_k):
    ids = np.random.default_rng(0).permutation(len(scores))
    _, actual_ids = unpack_keys(select_top_k_keys(torch.tensor([scores]), torch.tensor(ids), top_k))
    expected_ids = [position_id for _, position_id in sorted(zip(-np.array(scores), ids))]
    assert actual_ids[0].tolist() == (expected_ids + [-1] * top_k)[:top_k]


@pytest.mark.parametrize("distinct_score_count", [3, 10**6])
@pytest.mark.parametrize(("column_count", "top_k"), [(100, 5), (1003, 1), (1003, 7), (4096, 40)])
def test_selection_from_wide_rows_equals_a_full_sort(column_count, top_k, distinct_score_count):
    rng = np.random.default_rng(0)
    scores = rng.integers(distinct_score_count, size=(20, column_count)).astype(np.float32)
    scores[0, -1] = distinct_score_count  # The last columns are in no group.
    ids = rng.permutation(column_count).astype(np.int32)
    _, actual_ids = unpack_keys(select_top_k_keys(torch.tensor(scores), torch.tensor(ids), top_k))
    np.testing.assert_array_equal(actual_ids, [ids[np.lexsort((ids, -row))[:top_k]] for row in scores])

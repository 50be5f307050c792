import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from taxograft.core.ragged import RaggedArray, compute_offsets, find_sorted_indices, get_sorted_unique

integer_lists = st.lists(st.integers(0, 9), max_size=6)


@given(st.lists(integer_lists, min_size=1, max_size=6), integer_lists)
def test_ragged_array_agrees_with_nested_lists(rows, selection):
    values = np.array([value for row in rows for value in row], np.int64)
    array = RaggedArray(compute_offsets(np.array([len(row) for row in rows])), values)
    row_indices = np.array(selection, np.int64) % len(rows)
    selected = array.take_rows(row_indices)
    assert [selected[index].tolist() for index in range(len(selected))] == [
        rows[index] for index in row_indices
    ]
    candidates = np.tile(np.arange(10), (len(rows), 1))
    assert array.contains_values(candidates).tolist() == [
        [value in row for value in range(10)] for row in rows
    ]


@given(integer_lists)
def test_sorted_lookups_agree_with_lists(values):
    expected_keys = sorted(set(values))
    keys = get_sorted_unique(np.array(values, np.int64))
    assert keys.tolist() == expected_keys
    expected_indices = [expected_keys.index(key) if key in values else -1 for key in range(10)]
    assert find_sorted_indices(keys, np.arange(10)).tolist() == expected_indices

from hypothesis import given
from hypothesis import strategies as st

from taxograft.model.training.batch_sampler import count_examples, get_rank_slice, sample_global_batches


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 20), st.integers(1, 5))
def test_each_example_is_assigned_to_one_rank_once_per_epoch(dataset_sizes, batch_size, world_size):
    batches = sample_global_batches(dataset_sizes, batch_size, seed=0, epoch=0)
    assigned_examples = [
        (dataset_index, row)
        for batch in batches
        for rank in range(world_size)
        for dataset_index, rows in get_rank_slice(batch, rank, world_size)
        for row in rows
    ]
    expected = [
        (dataset_index, row) for dataset_index, size in enumerate(dataset_sizes) for row in range(size)
    ]
    assert sorted(assigned_examples) == expected
    assert max(map(count_examples, batches)) <= batch_size

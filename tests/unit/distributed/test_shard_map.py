from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from taxograft.distributed.shard_map import split_into_shards


def test_shard_boundaries_follow_cumulative_size():
    assert list(split_into_shards([3, 3, 3, 3, 9, 1], int, 10)) == [[3, 3, 3], [3], [9, 1]]


@given(st.lists(st.integers(1, 30)), st.integers(1, 50))
def test_shards_preserve_order_and_exceed_the_size_by_their_first_item_at_most(sizes, shard_size):
    shards = list(split_into_shards(iter(sizes), int, shard_size))
    assert list(chain.from_iterable(shards)) == sizes
    assert all(shard and sum(shard[1:]) < shard_size for shard in shards)

import threading

import pytest

from taxograft.core.prefetch import map_with_prefetch


@pytest.mark.parametrize("prefetch_count", [0, 2])
def test_results_are_in_order_and_items_are_read_at_most_prefetch_count_ahead(prefetch_count):
    items = iter(range(6))
    results = map_with_prefetch(lambda item: (item, threading.get_ident()), items, prefetch_count)
    first_item, thread_id = next(results)
    assert (first_item, thread_id != threading.get_ident()) == (0, prefetch_count > 0)
    skipped_item = next(items)
    assert skipped_item == prefetch_count + 1
    assert [item for item, _ in results] == [item for item in range(1, 6) if item != skipped_item]


def test_error_is_raised_after_the_preceding_results():
    results = map_with_prefetch(lambda item: 1 / item, [1, 0, 2], prefetch_count=2)
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)

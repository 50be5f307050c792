"""Computes the next items of a sequence on a thread, while the caller consumes the current one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def map_with_prefetch[ItemT, ResultT](
    function: Callable[[ItemT], ResultT], items: Iterable[ItemT], prefetch_count: int
) -> Iterator[ResultT]:
    """Yield `function` of each of `items` in order, with up to `prefetch_count` later calls on one other thread.

    With a `prefetch_count` of 0, no thread is started.
    """
    if not prefetch_count:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(max_workers=1) as pool:
        pending: deque[Future[ResultT]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > prefetch_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

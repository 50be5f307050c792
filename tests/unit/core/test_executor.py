import operator
import pickle

import pytest

from taxograft.core.executor import LocalExecutor
from taxograft.core.storage_path import StoragePath


def test_local_executor_resolves_future_arguments():
    executor = LocalExecutor()
    total = executor.submit_task(operator.add, executor.put_object(2), 3, requires_gpu=True)
    assert executor.run_task(operator.mul, total, total) == 25
    assert pickle.loads(pickle.dumps(total)).get_result() == 5


def test_local_executor_consumes_futures_lazily():
    executor = LocalExecutor()
    results = executor.iter_results(executor.submit_task(operator.truediv, 1, divisor) for divisor in (2, 0))
    assert next(results) == 0.5
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_local_executor_creates_one_processor_and_only_if_there_are_shards():
    thread_counts = []

    def create_processor(thread_count):
        thread_counts.append(thread_count)
        return str.upper

    assert not list(LocalExecutor().map_shards(create_processor, [], "testing"))
    assert list(LocalExecutor().map_shards(create_processor, ["a", "b"], "testing")) == [
        ("a", "A"),
        ("b", "B"),
    ]
    assert thread_counts == [None]


def test_local_executor_stages_no_copy(tmp_path):
    source, copies = StoragePath.from_uri(tmp_path), []
    assert LocalExecutor().stage_for_workers(source, source / "copy", copies.append) == source
    assert not copies

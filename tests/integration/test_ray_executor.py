"""`RayExecutor`, and the functions of `ray_compat` that need a running Ray."""

import operator
import os
import sys
import time

import pytest

from taxograft import InputError
from taxograft.core.executor import CompletedFuture
from taxograft.distributed import ray_compat
from taxograft.distributed.connection import open_ray_executor


def test_tasks_receive_the_values_of_futures(ray_executor):
    total = ray_executor.submit_task(operator.add, ray_executor.put_object(2), CompletedFuture(3))
    products = (ray_executor.submit_task(operator.mul, total, factor) for factor in range(6))
    assert list(ray_executor.iter_results(products)) == [0, 5, 10, 15, 20, 25]
    # A future inside another argument stays a future, and the worker can resolve it.
    assert ray_executor.run_task(lambda futures: futures[0].get_result(), [total]) == 5


def test_prefetch_to_driver_raises_the_error_of_a_failed_task(ray_executor):
    futures = [ray_executor.submit_task(operator.truediv, 1, divisor) for divisor in (1, 0)]
    with pytest.raises(ZeroDivisionError):
        list(ray_executor.prefetch_to_driver(futures))


def test_task_is_retried_after_a_storage_error_only(ray_executor, tmp_path):
    def fail_once(error_type):
        if not (marker := tmp_path / error_type.__name__).exists():
            marker.touch()
            raise error_type("AWS Error SLOW_DOWN")
        return "retried"

    assert ray_executor.run_task(fail_once, OSError) == "retried"
    with pytest.raises(ValueError, match="SLOW_DOWN"):
        ray_executor.run_task(fail_once, ValueError)


def test_resources_that_another_job_holds_are_not_requested(ray_executor):
    from ray.util import placement_group, remove_placement_group

    cpu_count = ray_executor.resources.cpu_count
    if cpu_count < 2:
        pytest.skip("needs two cores")
    reservation = placement_group([{"CPU": 1}])
    try:
        assert reservation.wait(60)
        while ray_compat.get_free_resources_by_node().popitem()[1].get("CPU", 0) == cpu_count:
            time.sleep(0.05)
        with open_ray_executor(worker_count=1, uses_gpus=False) as executor:
            assert executor.run_task(lambda: sys.modules["torch"].get_num_threads()) == cpu_count - 1
    finally:
        remove_placement_group(reservation)


def test_impossible_requests_are_rejected_without_waiting(ray_executor):
    assert not ray_compat.has_autoscaler()
    with (
        pytest.raises(InputError, match="Cannot schedule 9999 workers"),
        open_ray_executor(worker_count=9999),
    ):
        pass
    if not ray_executor.gpu_count:
        with (
            pytest.raises(InputError, match="--device cuda needs a GPU"),
            open_ray_executor(requires_gpu=True),
        ):
            pass


def test_session_directory_holds_rays_logs(ray_executor):
    assert (ray_compat.get_session_directory() / "logs" / "raylet.out").exists()


def test_map_shards_resumes_on_a_new_pool_after_an_actor_crashes(ray_executor, tmp_path, monkeypatch):
    def process_shard(shard):
        if shard == "b" and not (tmp_path / "crashed").exists():
            (tmp_path / "crashed").touch()
            os._exit(1)
        return shard.encode() + bytes(2)

    pool_steps = []

    def record_steps(dataset, callback):
        pool_steps.append(step_file := tmp_path / f"step-{len(pool_steps)}")
        ray_compat.set_execution_step_callback(dataset, lambda: (step_file.touch(), callback()))

    monkeypatch.setattr("taxograft.distributed.shard_map.set_execution_step_callback", record_steps)
    results = ray_executor.map_shards(lambda _: process_shard, ["a", "b", "c"], "testing")
    assert sorted(results) == [("a", b"a\0\0"), ("b", b"b\0\0"), ("c", b"c\0\0")]
    # There are two pools only if Ray Data did not restart the actor itself, and both called their step callback.
    assert [step_file.exists() for step_file in pool_steps] == [True, True]

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from taxograft.distributed.resources import ClusterResources, NodeResources, WorkerResources


def make_cluster(*cpu_counts, gpu_count=0, memory_bytes=1e12, requested_worker_count=None):
    """Return a cluster with one node per CPU count. The first node has all the GPUs."""
    nodes = [
        NodeResources(str(index), cpu_count, gpu_count if index == 0 else 0, memory_bytes)
        for index, cpu_count in enumerate(cpu_counts)
    ]
    return ClusterResources(nodes, requested_worker_count)


def test_cpu_workers_get_the_largest_request_that_fits():
    assert make_cluster(8, 4, 0).worker_count == 12
    requests = [make_cluster(8, 4).get_worker_resources(worker_count) for worker_count in (1, 2, 3, 5, 12)]
    assert [request.cpu_count for request in requests] == [8, 4, 4, 2, 1]


def test_task_request_fits_on_the_smallest_node():
    cluster = make_cluster(8, 4, 0, requested_worker_count=1)
    assert cluster.get_task_resources(requires_gpu=True) == WorkerResources(cpu_count=4, gpu_count=0)


def test_gpu_cluster_has_one_worker_per_gpu():
    cluster = make_cluster(8, 4, gpu_count=3)
    assert cluster.worker_count == 3
    assert cluster.get_worker_resources(3) == WorkerResources(cpu_count=1, gpu_count=1)
    assert cluster.get_task_resources(requires_gpu=True) == WorkerResources(cpu_count=1, gpu_count=1)
    assert cluster.get_task_resources(requires_gpu=False) == WorkerResources(cpu_count=1, gpu_count=0)
    assert replace(cluster, uses_gpus=False).worker_count == 12


def test_cpu_tasks_use_the_cores_beside_the_gpus():
    cluster = make_cluster(32, gpu_count=1)
    assert (cluster.worker_count, cluster.cpu_worker_count) == (1, 31)
    cluster = make_cluster(32, gpu_count=1, requested_worker_count=2)
    assert (cluster.worker_count, cluster.cpu_worker_count) == (1, 2)
    assert cluster.get_task_resources(requires_gpu=False) == WorkerResources(cpu_count=15, gpu_count=0)
    assert make_cluster(32, gpu_count=4, requested_worker_count=2).cpu_worker_count == 28
    assert make_cluster(2, gpu_count=8).cpu_worker_count == 2
    assert make_cluster(8, 4).cpu_worker_count == 12


@given(st.integers(1, 64), st.integers(0, 8), st.none() | st.integers(1, 100))
def test_gpu_and_cpu_tasks_fit_on_a_node_together(spare_cpu_count, gpu_count, requested_worker_count):
    cpu_count = spare_cpu_count + gpu_count
    cluster = make_cluster(cpu_count, gpu_count=gpu_count, requested_worker_count=requested_worker_count)
    cpu_task_request = cluster.get_task_resources(requires_gpu=False)
    assert 0 < cluster.cpu_worker_count * cpu_task_request.cpu_count <= spare_cpu_count


def test_worker_count_is_limited_by_memory_and_by_live_cpus():
    assert make_cluster(64, memory_bytes=12e9).worker_count == 8
    assert make_cluster(64, memory_bytes=12e9).get_task_resources(requires_gpu=False).cpu_count == 8
    assert make_cluster(64, memory_bytes=12e9).worker_memory_bytes == 1.5e9
    assert make_cluster(2, requested_worker_count=6).worker_count == 2


@given(st.lists(st.integers(0, 64), min_size=1, max_size=6).filter(any), st.integers(1, 100))
def test_all_workers_can_be_scheduled_at_once(cpu_counts, requested_worker_count):
    cluster = make_cluster(*cpu_counts, requested_worker_count=requested_worker_count)
    request = cluster.get_worker_resources(cluster.worker_count)
    assert sum(cpu_count // request.cpu_count for cpu_count in cpu_counts) >= cluster.worker_count

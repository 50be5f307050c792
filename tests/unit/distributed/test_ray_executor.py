from pyarrow import fs

from taxograft.core.storage_path import StoragePath
from taxograft.distributed.ray_executor import RayExecutor
from taxograft.distributed.resources import ClusterResources, NodeResources


def make_executor(node_count):
    return RayExecutor(
        ClusterResources([NodeResources(str(index), 1, 0, 1e10) for index in range(node_count)])
    )


def test_stage_for_workers_copies_a_local_path_once_on_several_nodes(tmp_path):
    source, destination = StoragePath.from_uri(tmp_path / "source"), StoragePath.from_uri(tmp_path / "copy")
    executor, copies = make_executor(node_count=2), []
    for _ in range(2):
        assert executor.stage_for_workers(source, destination, copies.append) == destination
    assert copies == [destination]


def test_stage_for_workers_returns_a_path_that_workers_can_already_read(tmp_path):
    local_path = StoragePath.from_uri(tmp_path)
    non_local_path = StoragePath(fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "model", "model")
    copies = []
    for node_count, source in (1, local_path), (2, non_local_path):
        assert (
            make_executor(node_count).stage_for_workers(source, local_path / "copy", copies.append) == source
        )
    assert not copies

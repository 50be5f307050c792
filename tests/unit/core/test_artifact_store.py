import json
import pickle

import pytest

from taxograft.core.artifact_store import ArtifactStore, open_publication
from taxograft.core.storage_path import StoragePath


@pytest.fixture
def store(storage_directory):
    return ArtifactStore(storage_directory)


def write_two_files(directory):
    (directory / "first").write_bytes(b"first contents")
    (directory / "nested" / "second").write_bytes(b"second contents")


def test_get_or_create_builds_once_for_each_input(store):
    built_paths = []

    def build(file):
        built_paths.append(file)
        file.write_bytes(str(len(built_paths)).encode())

    contents = [store.get_or_create("kind", [value], build).read_bytes() for value in ("a", "b", "a")]
    assert contents == [b"1", b"2", b"1"]


DAMAGE_FUNCTIONS = {
    "truncated data": lambda artifact: (artifact.get_path() / "first").write_bytes(b"first"),
    "zeroed data": lambda artifact: (artifact.get_path() / "nested" / "second").write_bytes(bytes(15)),
    "missing file": lambda artifact: (artifact.get_path() / "first").remove(),
    "missing marker": lambda artifact: artifact.marker.remove(),
    "truncated marker": lambda artifact: artifact.marker.write_bytes(artifact.marker.read_bytes()[:30]),
    "zeroed marker": lambda artifact: artifact.marker.write_bytes(bytes(100)),
    "marker of another shape": lambda artifact: artifact.marker.write_bytes(b"[]"),
}


@pytest.mark.parametrize("damage_name", DAMAGE_FUNCTIONS)
def test_damaged_artifact_is_listed_as_missing_and_rebuilt(store, damage_name):
    intact, damaged, absent = (store.get_artifact("kind", index) for index in range(3))
    intact.get_or_create(write_two_files)
    damaged.get_or_create(write_two_files)
    DAMAGE_FUNCTIONS[damage_name](damaged)
    assert store.list_missing([intact, damaged, absent]) == [damaged, absent]
    rebuilt = damaged.get_or_create(write_two_files)
    assert (rebuilt / "first").read_bytes() == b"first contents"
    assert (rebuilt / "nested" / "second").read_bytes() == b"second contents"
    assert store.list_missing([intact, damaged]) == []


def test_previous_version_stays_valid_until_a_rewrite_succeeds(store):
    checkpoint = store.get_artifact("checkpoints", "run")
    checkpoint.get_or_create(lambda file: file.write_bytes(b"step 1"))
    with pytest.raises(KeyboardInterrupt), checkpoint.open_writer() as file:
        file.write_bytes(b"step 2")
        assert checkpoint.find_verified_path().read_bytes() == b"step 1"  # The state that a kill would leave.
        raise KeyboardInterrupt
    assert checkpoint.find_verified_path().read_bytes() == b"step 1"

    with pickle.loads(pickle.dumps(checkpoint)).open_writer() as file:
        file.write_bytes(b"step 3")
    assert checkpoint.find_verified_path().read_bytes() == b"step 3"
    assert {entry.name for entry in checkpoint.directory.list_directory()} == {
        file.name,
        checkpoint.marker.name,
    }


def test_concurrent_writers_do_not_delete_each_others_data(store):
    artifact = store.get_artifact("kind", "retried task")
    with artifact.open_writer() as slow_file:
        slow_file.write_bytes(b"slow")
        fast_file = artifact.get_or_create(lambda file: file.write_bytes(b"fast"))
    assert (fast_file.read_bytes(), artifact.find_verified_path().read_bytes()) == (b"fast", b"slow")


@pytest.mark.parametrize("overwrites_data", [True, False])
def test_publication_writes_its_marker_only_on_success(tmp_path, overwrites_data):
    marker = StoragePath.from_uri(tmp_path / "run.json")
    with open_publication(marker, overwrites_data=overwrites_data) as contents:
        contents["version"] = 1
        assert not marker.exists()
    assert json.loads(marker.read_bytes()) == {"version": 1}
    with pytest.raises(ZeroDivisionError), open_publication(marker, overwrites_data=overwrites_data):
        raise ZeroDivisionError
    assert marker.exists() != overwrites_data

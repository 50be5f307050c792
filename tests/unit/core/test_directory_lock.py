import time

import pytest

from taxograft.core.directory_lock import LockHeldError, acquire_lease, acquire_lock
from taxograft.core.errors import InputError, JobError
from taxograft.core.storage_path import StoragePath
from taxograft.jobs.output_directory import validate_output_directory


def test_local_lock_excludes_a_second_holder_until_released(tmp_path):
    directory = StoragePath.from_uri(tmp_path / "state")
    with acquire_lock(directory) as is_held:
        with pytest.raises(LockHeldError), acquire_lock(directory):
            pass
        assert is_held()
    with acquire_lock(directory) as is_held:
        assert is_held()


def test_live_lease_excludes_others_beyond_its_expiry(s3_environment):
    directory = StoragePath.from_uri("s3://shared/leases")
    # A new SeaweedFS stalls one early write for 15 s while it allocates volumes. That must not be a heartbeat.
    directory.with_name("warm-up").write_bytes(b"data")
    with acquire_lease(directory, expiry_seconds=2) as is_held:
        time.sleep(2.2)
        with pytest.raises(LockHeldError), acquire_lease(directory, expiry_seconds=2):
            pass
        assert is_held()
    assert not directory.list_directory()


def test_second_run_on_one_s3_output_directory_is_refused(s3_environment):

    output_directory = validate_output_directory("s3://shared/contested", "suggest")
    with (
        output_directory.acquire_lock(),
        pytest.raises(InputError, match="Another run"),
        output_directory.acquire_lock(),
    ):
        pass


def test_run_whose_lease_expired_replaces_no_results(s3_environment):
    output_directory = validate_output_directory("s3://shared/evicted", "suggest")
    with output_directory.acquire_lock() as evicted_directory:
        (output_directory / "run.json").write_bytes(b"{}")
        with (
            acquire_lease(output_directory.state_directory / "leases", expiry_seconds=0.1),
            pytest.raises(JobError, match="Lost the lock"),
        ):
            evicted_directory.remove_completion_marker()
    assert (output_directory / "run.json").exists()

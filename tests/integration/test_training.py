"""Training on two Ray Train workers, with failures and resumption, against one worker with neither."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace

import pytest
import torch
from factories import TINY_TAXOENRICH_CONFIG
from tensorboardX.proto.event_pb2 import Event
from training_runs import add_batch_hook, make_training_run, read_training_result, train_in_process

from taxograft.core.storage_path import StoragePath
from taxograft.distributed.ray_executor import RayExecutor
from taxograft.distributed.training.launcher import launch_training

pytestmark = pytest.mark.slow


def train_on_two_workers(ray_executor, run, directory):
    executor = RayExecutor(replace(ray_executor.resources, requested_worker_count=2))
    launch_training(executor, run, StoragePath.from_uri(directory / "ray-train"), lambda *_: None)
    return read_training_result(run)


def assert_results_match(actual, expected):
    torch.testing.assert_close(actual.weights, expected.weights, atol=1e-4, rtol=0)
    assert actual.validation_errors == pytest.approx(expected.validation_errors, rel=1e-3)


def iter_events(event_file):
    """Yield the records of a TensorBoard file: each has a length, a checksum, the event and a checksum."""
    data = event_file.read_bytes()
    while data:
        event_size = int.from_bytes(data[:8], "little")
        yield Event.FromString(data[12 : 12 + event_size])
        data = data[16 + event_size :]


@pytest.fixture(scope="module")
def first_epoch_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("first-epoch")


@pytest.fixture(scope="module")
def single_worker_result(first_epoch_directory, tmp_path_factory):
    """Also copies the checkpoint after the first epoch to `first_epoch_directory`."""
    directory = tmp_path_factory.mktemp("single-worker")

    def copy_checkpoint(epoch):
        if epoch == 1:
            shutil.copytree(directory, first_epoch_directory, dirs_exist_ok=True)

    run = make_training_run(TINY_TAXOENRICH_CONFIG, directory)
    result = train_in_process(add_batch_hook(run, copy_checkpoint))
    # The comparisons mean something only if training moves the weights by far more than their tolerance.
    torch.manual_seed(run.spec.seed)
    initial_weights = run.spec.build_network().state_dict()
    assert max((weight - result.weights[name]).abs().max() for name, weight in initial_weights.items()) > 5e-3
    return result


def test_two_workers_match_one_after_a_worker_dies_within_an_epoch(
    ray_executor, single_worker_result, tmp_path
):
    run = make_training_run(TINY_TAXOENRICH_CONFIG, tmp_path)
    checkpoint, settings, exit_marker = run.checkpoint, run.spec.settings, tmp_path / "exited"

    def exit_once(epoch):
        if (
            torch.distributed.get_rank()
            and epoch == 1
            and len(checkpoint.read_state(settings).step_losses) > 1
        ):
            with suppress(FileExistsError):
                exit_marker.mkdir()
                os._exit(9)

    spec = replace(run.spec, checkpoint_interval_seconds=0, checkpoint_poll_steps=1)
    result = train_on_two_workers(ray_executor, add_batch_hook(replace(run, spec=spec), exit_once), tmp_path)
    assert exit_marker.exists()
    assert_results_match(result, single_worker_result)
    logged_steps = [
        event.step
        for event_file in sorted(tmp_path.glob("tensorboard/events.out.tfevents.*"))
        for event in iter_events(event_file)
        if [value.tag for value in event.summary.value] == ["training/loss"]
    ]
    assert logged_steps == list(range(1, 11))


def test_run_resumed_on_two_workers_at_zero_stage_2_matches_uninterrupted_run(
    ray_executor, single_worker_result, first_epoch_directory
):
    run = make_training_run(TINY_TAXOENRICH_CONFIG, first_epoch_directory, zero_stage=2)
    assert run.checkpoint.read_state(run.spec.settings).epoch == 1
    build_network = run.spec.build_network

    def build_network_with_other_seed():
        """Only a run that loads the checkpoint can then match."""
        torch.manual_seed(9)
        return build_network()

    run = replace(run, spec=replace(run.spec, build_network=build_network_with_other_seed))
    assert_results_match(train_on_two_workers(ray_executor, run, first_epoch_directory), single_worker_result)


@pytest.mark.extended
def test_training_shrinks_when_another_job_takes_a_core(
    ray_executor, single_worker_result, tmp_path, monkeypatch
):
    from ray.util import placement_group, remove_placement_group

    monkeypatch.setenv("RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S", "5")
    reservation = placement_group([{"CPU": ray_executor.resources.cpu_count - 1}])
    try:
        assert reservation.wait(60)
        result = train_on_two_workers(
            ray_executor, make_training_run(TINY_TAXOENRICH_CONFIG, tmp_path), tmp_path
        )
    finally:
        remove_placement_group(reservation)
    assert_results_match(result, single_worker_result)

"""Where `train` runs, on how many workers, and what it does after an out-of-memory error."""

import json
import sys

import pytest
import torch
from factories import CATALOG, TINY_ENCODER_DIRECTORY

from taxograft import InputError, JobError, RunOptions, make_config
from taxograft.distributed.resources import ClusterResources, NodeResources
from taxograft.distributed.training.launcher import select_worker_count
from taxograft.jobs.job_size import is_small_job, is_small_training_job
from taxograft.jobs.stages import completion_training, reranker_training
from taxograft.jobs.train import train
from taxograft.model.config import PRESETS
from taxograft.model.feature_ranker import spec as feature_ranker_spec
from taxograft.model.training.spec import TrainingResult

SHORT_SETTINGS = (
    "[episodes]\nfolds = 2\nrounds = 1\nmin_queries = 0\n[training]\nepochs = 1\nsteps_per_epoch = 2"
)
EIGHT_GPUS = ClusterResources([NodeResources(name, 32, 4, 1e12) for name in "ab"])
THREE_CPU_NODES = ClusterResources([NodeResources(name, 32, 0, 1e12) for name in "abc"])


@pytest.fixture(scope="module")
def train_preset(tmp_path_factory):
    """Return a function that trains a preset for two steps on the example catalog, with the tiny encoder."""
    directory = tmp_path_factory.mktemp("train")
    options = RunOptions(cache=directory / "cache")

    def run_training(preset, output_directory, training_settings=""):
        (directory / "short.toml").write_text(f"{SHORT_SETTINGS}\n{training_settings}")
        config = make_config(preset, directory / "short.toml", str(TINY_ENCODER_DIRECTORY))
        train(CATALOG, output_directory, config=config, options=options)

    return run_training


def limit_batch_size(monkeypatch, max_row_count):
    """Make the default's loss run out of memory above `max_row_count`, and return the sizes that fit."""
    compute_loss, row_counts = feature_ranker_spec.compute_loss, []

    def compute_limited_loss(network, batch):
        losses = compute_loss(network, batch)
        if torch.is_grad_enabled():
            if len(losses) > max_row_count:
                raise torch.OutOfMemoryError
            row_counts.append(len(losses))
        return losses

    monkeypatch.setattr(feature_ranker_spec, "compute_loss", compute_limited_loss)
    return row_counts


def test_small_job_imports_no_ray_and_accumulates_gradients_after_out_of_memory(
    train_preset, tmp_path, monkeypatch, capsys
):
    for module_name in ("ray", "deepspeed"):
        monkeypatch.setitem(sys.modules, module_name, None)  # An import now raises.
    row_counts = limit_batch_size(monkeypatch, 10)
    train_preset("default", tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["executor"], record["settings"]["training"]["batch_size"]) == ("in_process", 64)
    assert record["throughput"]["Training"]["count"] == sum(row_counts) > 64
    assert "the same global batch of 64" in capsys.readouterr().err


def test_out_of_memory_on_one_example_raises_job_error(train_preset, tmp_path, monkeypatch):
    limit_batch_size(monkeypatch, 0)
    with pytest.raises(JobError, match="even with one example"):
        train_preset("default", tmp_path, "batch_size = 2")


@pytest.mark.parametrize("preset", [preset for preset in PRESETS if preset != "cosine"])
def test_worker_count_of_each_preset(train_preset, preset, tmp_path, monkeypatch):
    specs = []

    def record_spec(_context, spec, *_, **__):
        specs.append(spec)
        if PRESETS[preset].tuning and len(specs) == 1:
            return TrainingResult(spec.build_network().state_dict(), [])
        raise InterruptedError

    monkeypatch.setattr(completion_training, "run_training_stage", record_spec)
    monkeypatch.setattr(reranker_training, "run_fine_tuning_stage", record_spec)
    with pytest.raises(InterruptedError):
        train_preset(preset, tmp_path)
    worker_counts = [select_worker_count(cluster, specs[-1]) for cluster in (EIGHT_GPUS, THREE_CPU_NODES)]
    assert worker_counts == ([2, 2] if preset == "default" else [8, 3])
    assert specs[0].settings.batch_size == PRESETS[preset].training.batch_size


@pytest.mark.parametrize(
    ("gpu_count", "core_count", "max_item_count"),
    [(0, 1, 200_000), (0, 2, 200_000), (0, 21, 10_000), (0, 256, 2000), (1, 64, 200_000), (5, 64, 50_000)],
)
def test_size_limit_follows_the_machine(monkeypatch, gpu_count, core_count, max_item_count):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    monkeypatch.setattr(torch, "get_num_threads", lambda: core_count)
    assert is_small_job(max_item_count)
    assert not is_small_job(max_item_count + 1)
    assert is_small_training_job([PRESETS["default"]], 100)
    for preset in ("paper", "best"):
        assert is_small_training_job([PRESETS[preset]], 100) == (gpu_count < 2)


def test_connected_cluster_gets_all_but_the_smallest_jobs(monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    monkeypatch.setattr("taxograft.jobs.job_size.list_live_nodes", lambda: THREE_CPU_NODES.nodes)
    assert is_small_job(2000)
    assert not is_small_job(2001)
    assert not is_small_training_job([PRESETS["paper"]], 100)


def test_zero_workers_cannot_join_a_cluster():
    with pytest.raises(InputError, match="--workers 0"):
        RunOptions(workers=0, address="127.0.0.1:6379")

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import TINY_FEATURE_RANKER_CONFIG, TINY_TAXOENRICH_CONFIG
from training_runs import (
    VALIDATION_QUERY_COUNT,
    add_batch_hook,
    make_training_run,
    train_in_process,
    train_with_deepspeed,
)

from taxograft import JobError
from taxograft.distributed.training.gradient_order import OrderedGradientReducer


def test_result_has_best_epoch_weights_and_validation_covers_every_query(tmp_path):
    run = make_training_run(TINY_TAXOENRICH_CONFIG, tmp_path)
    result, network = train_in_process(run), run.spec.build_network()
    network.load_state_dict(result.weights)
    dataset, rows = run.datasets.validation.get_result(), np.arange(VALIDATION_QUERY_COUNT)
    mean_rank = run.spec.objective.evaluate_rows(network, dataset, rows).mean()
    assert len(result.validation_errors) == 2
    assert mean_rank == pytest.approx(min(result.validation_errors))


def test_bf16_training_reduces_loss_and_exports_fp32_weights(tmp_path):
    result = train_in_process(
        make_training_run(TINY_FEATURE_RANKER_CONFIG, tmp_path, precision="bf16", epochs=3)
    )
    assert result.validation_errors[-1] < result.validation_errors[0]
    assert {weight.dtype for weight in result.weights.values()} == {torch.float32}
    largest_weight = max(result.weights.values(), key=torch.numel)
    assert (largest_weight != largest_weight.bfloat16()).any()


def test_non_finite_loss_raises_job_error(tmp_path):
    with pytest.raises(JobError, match="loss is not finite"):
        train_in_process(make_training_run(TINY_FEATURE_RANKER_CONFIG, tmp_path, learning_rate=1e30))


@pytest.mark.parametrize(
    "settings",
    [{}, {"clip_norm": 0.1}, {"precision": "bf16"}],
    ids=str,
)
def test_local_engine_writes_the_checkpoint_of_one_deepspeed_worker(tmp_path, settings):
    local_run, deepspeed_run = (
        make_training_run(TINY_FEATURE_RANKER_CONFIG, tmp_path / name, epochs=1, **settings)
        for name in ("local", "deepspeed")
    )
    train_in_process(local_run)
    train_with_deepspeed(deepspeed_run)
    for group in ("weights", "moments"):
        actual, expected = (run.checkpoint.read_tensors(group) for run in (local_run, deepspeed_run))
        torch.testing.assert_close(actual, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("zero_stage", [0, 1, 2])
def test_accumulated_micro_batches_give_the_weights_of_whole_batches(tmp_path, zero_stage):
    whole_run = make_training_run(TINY_TAXOENRICH_CONFIG, tmp_path / "whole", epochs=1)
    train_in_process(whole_run)
    run = make_training_run(TINY_TAXOENRICH_CONFIG, tmp_path / "accumulated", epochs=1, zero_stage=zero_stage)
    # The batch of one example has two empty micro-batches.
    train_with_deepspeed(replace(run, accumulation_count=3))
    actual, expected = (each_run.checkpoint.read_tensors("weights") for each_run in (run, whole_run))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def test_zero_reduces_gradients_during_the_backward_pass(tmp_path, monkeypatch):
    pending_fractions = []
    finish_backward = OrderedGradientReducer.finish_backward

    def record_pending_fraction(reducer):
        pending_fractions.append(len(reducer._pending) / len(reducer._parameters))
        finish_backward(reducer)

    monkeypatch.setattr(OrderedGradientReducer, "finish_backward", record_pending_fraction)
    train_with_deepspeed(make_training_run(TINY_TAXOENRICH_CONFIG, tmp_path, epochs=1, zero_stage=2))
    assert min(pending_fractions) == 0


@pytest.mark.parametrize(
    "damage_file",
    [
        lambda file: file.write_bytes(file.read_bytes()[:100]),
        lambda file: file.write_bytes(file.read_bytes()[:-64] + b"\x01" * 64),
        Path.unlink,
    ],
    ids=["truncated", "overwritten", "missing"],
)
def test_damaged_checkpoint_restarts_training(tmp_path, damage_file):
    epochs = []
    run = add_batch_hook(make_training_run(TINY_FEATURE_RANKER_CONFIG, tmp_path), epochs.append)
    expected = train_in_process(run)
    epochs.clear()
    train_in_process(run)
    assert not epochs

    damage_file(Path(run.checkpoint.artifact.get_path().path))
    result = train_in_process(run)
    assert set(epochs) == {0, 1}
    assert result.validation_errors == expected.validation_errors
    torch.testing.assert_close(result.weights, expected.weights, atol=0, rtol=0)

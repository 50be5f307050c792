"""A short run of benchmarks/chaos.py, and an interrupt. The integration tests kill single workers."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from factories import CATALOG, REPOSITORY_ROOT, SMALL_ENCODER, TAXOGRAFT_COMMAND, get_environment_without_ray

pytestmark = pytest.mark.slow


@pytest.mark.extended
def test_killing_a_node_or_the_driver_does_not_change_the_suggestions(completed_output, tmp_path):
    cases = "Ranking:node", "Ranking:driver"
    options = "--model", completed_output, "--concepts", "1500", "--runs", "2", "--only", *cases
    command = [sys.executable, REPOSITORY_ROOT / "benchmarks" / "chaos.py", tmp_path, *options]
    environment = get_environment_without_ray() | {"PYTHONPATH": str(REPOSITORY_ROOT / "tests" / "support")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [run["passed"] for run in json.loads((tmp_path / "chaos.json").read_text())] == [True] * 2


def test_sigint_in_training_leaves_no_process_and_no_model(embedding_cache_directory, tmp_path):
    command = [TAXOGRAFT_COMMAND, "train", CATALOG, "--out", tmp_path, "--encoder", SMALL_ENCODER]
    command += ["--epochs", "9999", "--workers", "1", "--cache", embedding_cache_directory]
    with psutil.Popen(
        command, env=get_environment_without_ray(), stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as driver:
        while driver.poll() is None and not list(tmp_path.glob("tensorboard/*/events*")):
            time.sleep(0.1)
        descendants = driver.children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)  # A terminal signals the whole process group.
        _, stderr = driver.communicate(timeout=100)
    assert driver.returncode == 130 and "Traceback" not in stderr, stderr
    _, remaining_processes = psutil.wait_procs(descendants, timeout=3)
    assert len(descendants) > 5 and not list(filter(is_running, remaining_processes))
    assert not (tmp_path / "model.json").exists() and not (tmp_path / "run.json").exists()


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False

"""Runs the same work with this checkout and with release 0.3.0, on the same libraries.

A `baseline_directory` contains that release's package: `make build/baseline` installs it.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from measurement import measure_resources

_SUGGEST_SCRIPT = """
import sys, taxograft
options = taxograft.RunOptions(workers=int(sys.argv[4]) if sys.argv[4] else None)
taxograft.suggest(*sys.argv[1:4], options=options)
"""


def write_baseline_model(model_directory: Path, target_directory: Path) -> Path:
    """Link the files of a default model under a manifest of format 3, which the baseline reads."""
    shutil.copytree(model_directory, target_directory, copy_function=os.link)
    manifest_file = target_directory / "model.json"
    manifest = json.loads(manifest_file.read_text())
    manifest |= {"format_version": 3, "config": {"encoder": manifest["config"]["encoder"]}}
    del manifest["calibration"]["consistent"]
    manifest_file.unlink()
    manifest_file.write_text(json.dumps(manifest))
    return target_directory


def run_script(script: str, *arguments: object, baseline_directory: Path | None = None) -> str:
    """Run Python code in a new process that imports the baseline, or else this checkout. Return its output."""
    environment = os.environ | (
        {"PYTHONPATH": str(baseline_directory.resolve())} if baseline_directory else {}
    )
    command = [sys.executable, "-P", "-c", script, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def measure_suggest(
    model_directory: Path,
    queries_file: Path,
    output_directory: Path,
    worker_count: int | None = None,
    baseline_directory: Path | None = None,
) -> dict[str, float]:
    """Return the `seconds` and `peak_gb` of a process that runs `suggest`, and its `ranking_seconds`."""
    shutil.rmtree(output_directory, ignore_errors=True)
    arguments = model_directory, queries_file, output_directory, "" if worker_count is None else worker_count
    with measure_resources() as usage:
        run_script(_SUGGEST_SCRIPT, *arguments, baseline_directory=baseline_directory)
    run_record = json.loads((output_directory / "run.json").read_text())
    return usage | {"ranking_seconds": run_record["seconds"]["Ranking"]}


def compare_suggest(
    directory: Path, baseline_directory: Path, worker_count: int | None = None
) -> dict[str, dict[str, float]]:
    """Run `suggest` on `directory`'s model and queries.csv with both releases, and return the times and ratios."""
    queries_file, model_directory = directory / "queries.csv", directory / "model"
    current = measure_suggest(model_directory, queries_file, directory / "out", worker_count)
    baseline_model = write_baseline_model(model_directory, directory / "baseline-model")
    baseline = measure_suggest(
        baseline_model, queries_file, directory / "baseline-out", worker_count, baseline_directory
    )
    speedups = {
        "whole": round(baseline["seconds"] / current["seconds"], 2),
        "ranking": round(baseline["ranking_seconds"] / current["ranking_seconds"], 2),
    }
    return {"current": current, "baseline": baseline, "speedup": speedups}

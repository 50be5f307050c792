"""Runs the main job on the GPUs and on the CPU, and compares the suggestions.

usage: check_gpu.py OUTPUT_DIRECTORY

A model that was trained in bf16 differs from one trained in fp32, so the two whole jobs have a loose tolerance.
The CPU's model, run on the GPUs, has a tight one.
"""

import json
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
import torch
from agreement import Agreement
from measurement import run_command

from taxograft.core.environment import override_environment

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples" / "food"
TAXONOMY_FILE, CONCEPTS_FILE = EXAMPLE_DIRECTORY / "taxonomy.csv", EXAMPLE_DIRECTORY / "new-concepts.csv"
OPTIONS_BY_PRESET = {"default": [], "best": [], "paper": ["--epochs", 3]}


def check_preset(preset: str, output_directory: Path) -> bool:
    """Print the agreement of the three runs, and return whether it is within the tolerances."""
    directories = {name: output_directory / name for name in ("cpu", "gpu", "cpu_model_on_gpu")}
    command = "complete", TAXONOMY_FILE, CONCEPTS_FILE, "--preset", preset, *OPTIONS_BY_PRESET[preset]
    with override_environment({"CUDA_VISIBLE_DEVICES": ""}):
        run_command(*command, "--out", directories["cpu"])
    run_command(*command, "--out", directories["gpu"])
    run_command(
        "suggest", directories["cpu"], CONCEPTS_FILE, "--workers", 1, "--out", directories["cpu_model_on_gpu"]
    )

    records = {name: json.loads((path / "run.json").read_text()) for name, path in directories.items()}
    expected, *tables = (pq.read_table(path / "suggestions.parquet") for path in directories.values())
    whole_job, same_model = (Agreement.from_tables(expected, table) for table in tables)
    seconds = {name: record["seconds"] for name, record in records.items()}
    report = {"whole_job": vars(whole_job), "same_model": vars(same_model), "seconds": seconds}
    print(json.dumps({preset: report}))
    has_used_gpus = [bool(record["gpus"]) for record in records.values()] == [False, True, True]
    return has_used_gpus and whole_job.is_within(0.7, float("inf")) and same_model.is_within(0.9, 1.0)


def main(output_directory: Path) -> None:
    if not torch.cuda.is_available():
        sys.exit("torch.cuda.is_available() is false, so nothing was checked.")
    failed_presets = []
    for preset in OPTIONS_BY_PRESET:
        shutil.rmtree(output_directory / preset, ignore_errors=True)
        if not check_preset(preset, output_directory / preset):
            failed_presets.append(preset)
    if failed_presets:
        sys.exit(f"The GPUs' results differ from the CPU's for: {', '.join(failed_presets)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

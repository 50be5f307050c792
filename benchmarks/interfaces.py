"""The same jobs from the shell, from Python and as submitted jobs.

usage: interfaces.py DATA_DIRECTORY BASELINE_DIRECTORY OUTPUT_DIRECTORY

From the shell, `complete` is also timed with release 0.3.0.
Python has imported the package. The cluster is running, with a head and one node that has all the cores.
The model of Shopify's taxonomy is untrained, and its node embeddings are random.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from baseline import run_script
from measurement import measure_resources, run_command
from synthetic_inputs import generate_names, save_untrained_model

import taxograft

REPOSITORY_ROOT = Path(__file__).parents[1]
CATALOG_DIRECTORY = REPOSITORY_ROOT / "examples" / "catalog"
_BASELINE_SCRIPT = "from taxograft.jobs.cli import main; main()"

type Job = tuple[str, Path, Path]
"""A command and its two inputs."""


def prepare_jobs(data_directory: Path, output_directory: Path) -> dict[str, Job]:
    """Write the jobs' inputs, and return the jobs by name."""
    taxonomy_file, model_directory = data_directory / "shopify" / "taxonomy.csv", output_directory / "model"
    save_untrained_model(taxograft.read_taxonomy(taxonomy_file), taxograft.make_config(), model_directory)
    jobs = {
        "complete": (
            "complete",
            CATALOG_DIRECTORY / "categories.txt",
            CATALOG_DIRECTORY / "new-categories.csv",
        )
    }
    for query_count in (10, 5000):
        queries_file = output_directory / f"{query_count}.txt"
        queries_file.write_text("\n".join(generate_names(taxonomy_file, query_count)), encoding="utf-8")
        jobs[f"suggest_{query_count}"] = "suggest", model_directory, queries_file
    return jobs


def run_in_python(job: Job, output_directory: Path) -> dict[str, float]:
    command_name, *inputs = job
    function = getattr(taxograft, command_name)
    with redirect_stdout(sys.stderr), measure_resources() as usage:
        function(*inputs, output_directory)
    return usage


@contextmanager
def start_cluster() -> Iterator[str]:
    """Yield the Jobs API address of a cluster on loopback."""
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    script = REPOSITORY_ROOT / "cluster" / "local.py"
    command = [sys.executable, script, "--nodes", "1", "--cpus", str(os.process_cpu_count())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            _join_line, submit_line = process.stdout.readline(), process.stdout.readline()
            yield submit_line.split()[-1]
        finally:
            process.terminate()


def main(data_directory: Path, baseline_directory: Path, output_directory: Path) -> None:
    shutil.rmtree(output_directory, ignore_errors=True)
    jobs = prepare_jobs(data_directory, output_directory)

    def time_interface(interface: str, run_job: Callable[[Job, Path], dict[str, float]]) -> dict[str, float]:
        seconds = {
            name: run_job(job, output_directory / interface / name)["seconds"] for name, job in jobs.items()
        }
        print(interface, json.dumps(seconds), flush=True)
        return seconds

    shell_seconds = time_interface("shell", lambda job, directory: run_command(*job, "--out", directory))
    with measure_resources() as usage:
        arguments = *jobs["complete"], "--out", output_directory / "baseline"
        run_script(_BASELINE_SCRIPT, *arguments, baseline_directory=baseline_directory)
    speedup = round(usage["seconds"] / shell_seconds["complete"], 2)
    print("baseline", json.dumps({"complete": usage["seconds"], "speedup": speedup}), flush=True)
    time_interface("python", run_in_python)
    with start_cluster() as address:
        submit_prefix = "submit", "--address", address, "--"
        time_interface(
            "submitted", lambda job, directory: run_command(*submit_prefix, *job, "--out", directory)
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Kills a worker, a node or the driver in each stage, and compares the suggestions with a baseline run's.

The cluster is a head and two one-core nodes. A killed node is replaced only after its run has finished, and a killed
driver's command is run again. Faults in training are injected into `complete`; faults in embedding and ranking into
`suggest`, which has only those stages. Each kill occurs at a seeded fraction of the stage's baseline duration.
"""

import argparse
import itertools
import json
import random
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq
from agreement import Agreement
from measurement import TAXOGRAFT_COMMAND
from synthetic_inputs import generate_names

REPOSITORY_ROOT = Path(__file__).parents[1]
sys.path.append(str(REPOSITORY_ROOT / "cluster"))
from local import LocalCluster, start_local_cluster  # noqa: E402

TAXONOMY_FILE = REPOSITORY_ROOT / "examples" / "catalog" / "categories.txt"
CONCEPTS_FILE = REPOSITORY_ROOT / "examples" / "catalog" / "new-categories.csv"
STAGES = ("Embedding", "Training", "Ranking")
TARGETS = ("worker", "node", "driver")

# Ray titles a worker process after the actor class or the task function that it runs.
_PROCESS_TITLES_BY_STAGE = {
    "Embedding": ("ray::MapWorker",),
    "Training": ("ray::RayTrainWorker",),
    "Ranking": (
        "ray::_build_retrieval_features",
        "ray::_find_neighbors",
        "ray::_prepare_queries",
        "ray::compute_partition_top_k",
    ),
}
_PRECEDING_STAGE = {"Training": "Preparing examples", "Ranking": "Embedding"}
_QUERY_BLOCK_DIRECTORY = ".taxograft/work/concepts"
_RUN_TIMEOUT_SECONDS = 600
_POLL_INTERVAL_SECONDS = 0.05

type RayNode = Any


class DriverProcess:
    """A running `taxograft` command whose output goes to a log file."""

    def __init__(self, arguments: list[object], output_directory: Path) -> None:
        self.log_file = output_directory.with_suffix(".log")
        command = [TAXOGRAFT_COMMAND, *map(str, arguments), "--out", output_directory]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def has_finished_stage(self, stage: str) -> bool:
        """Return whether the stage's summary line is in the log, or the process has exited."""
        if self.process.poll() is not None:
            return True
        return any(line.startswith(f"{stage} ") for line in self.log_file.read_text().splitlines())

    def wait_for_success(self) -> None:
        """Wait for the command, and exit with its log if it fails."""
        try:
            if self.process.wait(_RUN_TIMEOUT_SECONDS):
                sys.exit(f"The run failed:\n{self.log_file.read_text()}")
        finally:
            self.process.kill()


class FaultInjector:
    """Runs the baselines on construction. With `model_directory`, it trains no baseline model."""

    def __init__(
        self, cluster: LocalCluster, directory: Path, concept_count: int, model_directory: Path | None
    ) -> None:
        self._cluster = cluster
        self._directory = directory
        names_file = directory / "names.txt"
        names_file.write_text("\n".join(generate_names(TAXONOMY_FILE, concept_count)), encoding="utf-8")
        address = "--address", cluster.address
        settings = "--encoder", "sentence-transformers/all-MiniLM-L6-v2", "--epochs", 8
        self._arguments_by_command: dict[str, list[object]] = {
            "complete": [
                "complete",
                TAXONOMY_FILE,
                CONCEPTS_FILE,
                *settings,
                "--cache",
                directory / "cache",
                *address,
            ],
            "suggest": ["suggest", model_directory or directory / "baseline-complete", names_file, *address],
        }
        self._seconds_by_stage: dict[str, float] = {}  # Measured from the start of the stage's first worker.
        if not model_directory:
            self._run_baseline("complete", ["Training"])
        self._run_baseline("suggest", ["Embedding", "Ranking"])

    def run_with_fault(self, stage: str, target: str, stage_fraction: float, rng: random.Random) -> Agreement:
        """Kill `target` after `stage_fraction` of `stage`, and compare the final suggestions with the baseline's."""
        command = "complete" if stage == "Training" else "suggest"
        output_directory = self._directory / "faulted"
        shutil.rmtree(output_directory, ignore_errors=True)
        if stage != "Embedding":  # Loading the encoders again would take half of the run.
            shutil.copytree(
                self._directory / f"embeddings-{command}", output_directory / _QUERY_BLOCK_DIRECTORY
            )
        driver = DriverProcess(self._arguments_by_command[command], output_directory)
        self._wait_for_workers(driver, stage)
        time.sleep(stage_fraction * self._seconds_by_stage[stage])
        workers = self._wait_for_workers(driver, stage)
        if not workers:  # The stage was faster than in the baseline, so a kill now would test nothing.
            driver.wait_for_success()
            return self.run_with_fault(stage, target, stage_fraction / 2, rng)

        node, worker = rng.choice(workers)
        if target == "worker":
            worker.kill()
        elif target == "node":
            _kill_node(node)
        else:
            driver.process.kill()
            driver.process.wait()
            if (output_directory / "run.json").exists():
                sys.exit("The killed run's output directory has run.json, so it appears complete.")
            driver = DriverProcess(self._arguments_by_command[command], output_directory)
        driver.wait_for_success()
        if target == "node":
            self._cluster.ray_cluster.remove_node(node)
            self._cluster.add_node(num_cpus=1)
        return Agreement.from_tables(
            pq.read_table(self._directory / f"baseline-{command}" / "suggestions.parquet"),
            pq.read_table(output_directory / "suggestions.parquet"),
        )

    def _run_baseline(self, command: str, stages: list[str]) -> None:
        output_directory = self._directory / f"baseline-{command}"
        driver = DriverProcess(self._arguments_by_command[command], output_directory)
        for stage in stages:
            if not self._wait_for_workers(driver, stage):
                driver.wait_for_success()
                sys.exit(f"No process title started with {_PROCESS_TITLES_BY_STAGE[stage]} in stage {stage}.")
            start_time = time.monotonic()
            while not driver.has_finished_stage(stage):
                time.sleep(_POLL_INTERVAL_SECONDS)
            self._seconds_by_stage[stage] = time.monotonic() - start_time
            if stage == stages[0]:  # The queries are embedded, and a successful run removes their directory.
                shutil.copytree(
                    output_directory / _QUERY_BLOCK_DIRECTORY, self._directory / f"embeddings-{command}"
                )
        driver.wait_for_success()

    def _wait_for_workers(self, driver: DriverProcess, stage: str) -> list[tuple[RayNode, psutil.Process]]:
        """Return the workers that are running `stage` with their nodes, or none if the stage has finished."""
        while not driver.has_finished_stage(stage):
            if stage not in _PRECEDING_STAGE or driver.has_finished_stage(_PRECEDING_STAGE[stage]):
                workers = [
                    (node, process)
                    for node in self._cluster.ray_cluster.worker_nodes
                    for process in _get_raylet(node).children()
                    if _is_stage_worker(process, stage)
                ]
                if workers:
                    return sorted(workers, key=lambda node_and_process: node_and_process[1].pid)
            time.sleep(_POLL_INTERVAL_SECONDS)
        return []


def _get_raylet(node: RayNode) -> psutil.Process:
    return psutil.Process(node.all_processes["raylet"][0].process.pid)


def _kill_node(node: RayNode) -> None:
    raylet = _get_raylet(node)
    for process in [raylet, *raylet.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _is_stage_worker(process: psutil.Process, stage: str) -> bool:
    with suppress(psutil.Error):
        return "".join(process.cmdline()).startswith(_PROCESS_TITLES_BY_STAGE[stage])
    return False


def _list_default_cases() -> list[tuple[str, str]]:
    """Return each (stage, target) once, then twice more those outside training, which take half as long."""
    cases = [(stage, target) for target in TARGETS for stage in STAGES]
    return cases + 2 * [(stage, target) for stage, target in cases if stage != "Training"]


def main() -> None:
    """Write chaos.json, and exit with status 1 if a run disagrees with its baseline."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--concepts", type=int, default=1500)
    parser.add_argument("--only", nargs="+", metavar="STAGE:TARGET", help="cycle through these cases")
    parser.add_argument("--model", type=Path, help="an existing model, if no case is in Training")
    arguments = parser.parse_args()
    cases = [case.split(":") for case in arguments.only] if arguments.only else _list_default_cases()
    run_directory = arguments.output_directory.resolve() / "chaos-runs"
    shutil.rmtree(run_directory, ignore_errors=True)
    run_directory.mkdir(parents=True)

    rng = random.Random(arguments.seed)
    results = []
    with start_local_cluster(node_count=2, cpus_per_node=1, enables_jobs_api=False) as cluster:
        injector = FaultInjector(cluster, run_directory, arguments.concepts, arguments.model)
        for stage, target in itertools.islice(itertools.cycle(cases), arguments.runs):
            stage_fraction = rng.uniform(0.1, 0.9)
            start_time = time.monotonic()
            agreement = injector.run_with_fault(stage, target, stage_fraction, rng)
            result = {
                "stage": stage,
                "target": target,
                "stage_fraction": round(stage_fraction, 2),
                "seconds": round(time.monotonic() - start_time),
                **asdict(agreement),
                "passed": agreement.is_within(min_agreement=0.99, max_score_difference=0.01),
            }
            print(json.dumps(result), flush=True)
            results.append(result)
    (arguments.output_directory / "chaos.json").write_text(json.dumps(results, indent=1))
    sys.exit(not all(result["passed"] for result in results))


if __name__ == "__main__":
    main()

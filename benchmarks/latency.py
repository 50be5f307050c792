"""Small jobs with the default encoder: from the shell, and in a process that has loaded the model.

usage: latency.py DATA_DIRECTORY BASELINE_DIRECTORY OUTPUT_DIRECTORY

`suggest` is compared with a process that only imports torch and transformers and loads the encoder, and one query from
Python with release 0.3.0. The models are untrained, and their node embeddings are random. Each time is a median.
"""

import json
import shutil
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from baseline import run_script, write_baseline_model
from measurement import measure_resources, run_command
from synthetic_inputs import save_untrained_model, write_sampled_queries

import taxograft
from taxograft.model.text.encoder_source import EncoderSource

_REPEAT_COUNT = 3
_LOAD_ENCODER_SCRIPT = """
import sys, torch
from transformers import AutoModel, AutoTokenizer
AutoTokenizer.from_pretrained(sys.argv[1]), AutoModel.from_pretrained(sys.argv[1])
"""
_SINGLE_QUERY_SCRIPT = """
import csv, statistics, sys, timeit, taxograft
model = taxograft.Model.load(sys.argv[1])
queries = [taxograft.Concept(row["name"], row["description"]) for row in csv.DictReader(open(sys.argv[2]))]
print(1000 * statistics.median(timeit.timeit(lambda: model.suggest([query]), number=1) for query in queries))
"""


def measure_median_seconds(**functions: Callable[[], object]) -> dict[str, float]:
    """Time `functions` alternately, because the machine's speed drifts."""
    seconds = {name: [] for name in functions}
    for _ in range(_REPEAT_COUNT):
        for name, function in functions.items():
            with measure_resources() as usage:
                function()
            seconds[name].append(usage["seconds"])
    return {f"{name}_seconds": statistics.median(values) for name, values in seconds.items()}


def run_first_suggest(directory: Path) -> None:
    """Run `suggest` for ten concepts, with no earlier output to resume from."""
    shutil.rmtree(directory / "ten", ignore_errors=True)
    run_command("suggest", directory / "model", directory / "ten.csv", "--out", directory / "ten")


def measure_latencies(taxonomy_file: Path, baseline_directory: Path, directory: Path) -> dict[str, float]:
    taxonomy, config = taxograft.read_taxonomy(taxonomy_file), taxograft.make_config()
    save_untrained_model(taxonomy, config, directory / "model")
    write_sampled_queries(taxonomy, 10, directory / "ten.csv")
    write_sampled_queries(taxonomy, 50, directory / "fifty.csv")
    encoder_directory = EncoderSource.from_name(config.encoder).get_local_directory()
    seconds = measure_median_seconds(
        inspect=partial(run_command, "inspect", taxonomy_file),
        suggest_10=partial(run_first_suggest, directory),
        load_encoder=partial(run_script, _LOAD_ENCODER_SCRIPT, encoder_directory),
    )
    baseline_model = write_baseline_model(directory / "model", directory / "baseline-model")
    query_ms = float(run_script(_SINGLE_QUERY_SCRIPT, directory / "model", directory / "fifty.csv"))
    baseline_query_ms = float(
        run_script(
            _SINGLE_QUERY_SCRIPT,
            baseline_model,
            directory / "fifty.csv",
            baseline_directory=baseline_directory,
        )
    )
    return seconds | {
        "suggest_10_over_load_encoder": round(
            seconds["suggest_10_seconds"] / seconds["load_encoder_seconds"], 2
        ),
        "single_query_ms": round(query_ms, 1),
        "baseline_single_query_ms": round(baseline_query_ms, 1),
        "single_query_speedup": round(baseline_query_ms / query_ms, 2),
    }


def main(data_directory: Path, baseline_directory: Path, output_directory: Path) -> None:
    shutil.rmtree(output_directory, ignore_errors=True)
    for name in ("shopify", "wordnet-noun"):
        latencies = measure_latencies(
            data_directory / name / "taxonomy.csv", baseline_directory, output_directory / name
        )
        print(name, json.dumps(latencies), flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

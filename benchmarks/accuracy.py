"""Runs `taxograft complete` on each benchmark with no cache, and scores it with the data's own scorer.

Unknown options, such as --preset, are passed to `taxograft complete`.
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from measurement import run_command

from taxograft.taxonomy.release_metrics import ScoredRanking

BENCHMARK_NAMES = ["food", "wordnet-verb", "wordnet-noun", "mag-cs", "mag-psy-wiki", "shopify"]
_COLUMNS = ["mrr", "hit@1", "recall@10", "query_mrr", "calibration_error", "seconds", "peak_gb"]


def score_suggestions(data_directory: Path, answers_file: Path, suggestions_file: Path) -> dict[str, float]:
    """Return the metrics that the independent scorer in `data_directory` computes."""
    command = [sys.executable, data_directory / "score.py", answers_file, suggestions_file]
    return json.loads(subprocess.check_output(command))


def compute_calibration_error(answers_file: Path, suggestions_file: Path) -> float:
    """Return the expected calibration error of the first suggestions, over ten bins of equal width."""
    with answers_file.open(encoding="utf-8") as stream:
        true_positions = set(map(tuple, csv.reader(stream)))
    rows = pq.read_table(suggestions_file, filters=[("rank", "=", 1)]).to_pylist()
    is_correct = np.array(
        [(row["query_id"], row["parent_id"] or "", row["child_id"] or "") in true_positions for row in rows]
    )
    confidence = np.array([row["confidence"] for row in rows])
    ranking = ScoredRanking(np.where(is_correct, 1, np.inf), is_correct)
    return ranking.compute_confidence_metrics(confidence)["calibration_error"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--only", default=",".join(BENCHMARK_NAMES), help="comma-separated benchmark names")
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    arguments, complete_options = parser.parse_known_args()
    print("| Benchmark |", " | ".join(_COLUMNS), "|\n|" + "---|" * (len(_COLUMNS) + 1), flush=True)
    for name in arguments.only.split(","):
        benchmark_directory, run_directory = (
            arguments.data_directory / name,
            arguments.output_directory / name,
        )
        answers_file = benchmark_directory / f"{arguments.split}-answers.csv"
        suggestions_file = run_directory / "suggestions.parquet"
        shutil.rmtree(run_directory, ignore_errors=True)
        inputs = benchmark_directory / "taxonomy.csv", benchmark_directory / f"{arguments.split}.csv"
        metrics = run_command("complete", *inputs, "--top-k", 1000, "--out", run_directory, *complete_options)
        metrics |= score_suggestions(arguments.data_directory, answers_file, suggestions_file)
        metrics["calibration_error"] = round(compute_calibration_error(answers_file, suggestions_file), 3)
        (arguments.output_directory / f"{name}.json").write_text(json.dumps(metrics, indent=1))
        print(f"| {name} |", " | ".join(str(metrics[column]) for column in _COLUMNS), "|", flush=True)


if __name__ == "__main__":
    main()

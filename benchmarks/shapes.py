"""The commands and the Python calls on synthetic taxonomies of unusual shapes.

usage: shapes.py OUTPUT_DIRECTORY [SHAPE ...]

A small encoder and one epoch make the cost that depends on the shape dominate.
"""

import json
import shutil
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from latency import measure_single_query_ms
from measurement import run_command
from synthetic_taxonomies import (
    generate_balanced_edges,
    generate_deep_edges,
    generate_dense_edges,
    generate_wide_edges,
    write_taxonomy_and_queries,
)

import taxograft
from taxograft.taxonomy.positions import PositionIndex

SHAPES = {
    "tiny": (generate_balanced_edges, 120, 8),
    "wide": (generate_wide_edges, 10_000, 2),
    "deep": (generate_deep_edges, 2000, 8),
    "dense": (generate_dense_edges, 2000, 8),
    "long": (generate_balanced_edges, 1000, 1000),
}
"""The edge generator, the concept count, and the words per description."""
_TRAINING_OPTIONS = "--encoder", "sentence-transformers/all-MiniLM-L6-v2", "--epochs", 1


def write_leaf_decisions(suggestions_file: Path, decisions_file: Path) -> None:
    """Accept each query as a leaf under the parent of its first suggestion."""
    columns = ["query_id", "query_name", "parent_id"]
    table = pq.read_table(suggestions_file, columns=columns, filters=[("rank", "=", 1)])
    table = table.append_column("child_id", pa.repeat("", len(table)))
    pyarrow.csv.write_csv(table.append_column("decision", pa.repeat("accept", len(table))), decisions_file)


def measure_shape(name: str, directory: Path) -> dict[str, object]:
    generate_edges, concept_count, words_per_description = SHAPES[name]
    shutil.rmtree(directory, ignore_errors=True)
    write_taxonomy_and_queries(generate_edges, concept_count, directory, words_per_description)
    taxonomy_file, queries_file = directory / "taxonomy.csv", directory / "queries.csv"
    model_directory, decisions_file = directory / "model", directory / "decisions.csv"
    results = {
        "positions": len(PositionIndex(taxograft.read_taxonomy(taxonomy_file).graph)),
        "inspect": run_command("inspect", taxonomy_file),
        "train": run_command("train", taxonomy_file, "--out", model_directory, *_TRAINING_OPTIONS),
        "suggest": run_command("suggest", model_directory, queries_file, "--out", directory / "suggestions"),
    }
    write_leaf_decisions(directory / "suggestions" / "suggestions.parquet", decisions_file)
    results["apply"] = run_command("apply", taxonomy_file, decisions_file, "--out", directory / "result.csv")

    queries = [taxograft.Concept(**row) for row in pyarrow.csv.read_csv(queries_file).to_pylist()[:30]]
    load_model = taxograft.Model.load  # This lookup imports torch, which is not timed.
    start_time = time.perf_counter()
    model = load_model(model_directory)
    results["load_seconds"] = round(time.perf_counter() - start_time, 1)
    return results | {"single_query_ms": measure_single_query_ms(model, queries)}


if __name__ == "__main__":
    for shape_name in sys.argv[2:] or SHAPES:
        print(shape_name, json.dumps(measure_shape(shape_name, Path(sys.argv[1], shape_name))), flush=True)

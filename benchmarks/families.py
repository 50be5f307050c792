"""Precision and recall of the columns `new_parent_id` and `takes_over`.

usage: families.py DATA_DIRECTORY OUTPUT_DIRECTORY [dev|test]

Three groups are held out of Shopify's taxonomy and ranked as one batch: 60 small subtrees, 60 parents whose
children stay, and 400 other concepts. The split selects the seed that samples them.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from measurement import run_command

from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.holdout import build_holdout_split


def write_rows(file: Path, rows: list[tuple[str, ...]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def compute_precision_and_recall(predicted: set, expected: set) -> dict[str, float]:
    correct_count = len(predicted & expected)
    return {
        "precision": round(correct_count / max(len(predicted), 1), 3),
        "recall": round(correct_count / len(expected), 3),
    }


def main(data_directory: Path, output_directory: Path, split: str) -> None:
    full_taxonomy = load_taxonomy(data_directory / "shopify" / "taxonomy.csv").taxonomy
    graph, ids = full_taxonomy.graph, full_taxonomy.concepts.ids
    rng = np.random.default_rng(["dev", "test"].index(split))
    subtree_sizes = np.bincount(graph.ancestors.values)
    small_parents = rng.permutation(np.flatnonzero((subtree_sizes >= 2) & (subtree_sizes <= 8)))[:120]
    descendants = np.flatnonzero(graph.compute_descendant_mask(small_parents[:60]))
    scattered_nodes = rng.permutation(graph.concept_count)[:400]
    held_out_nodes = np.unique(np.concatenate([small_parents, descendants, scattered_nodes]))
    holdout = build_holdout_split(full_taxonomy, held_out_nodes)
    taxonomy, queries = holdout.taxonomy, holdout.queries

    output_directory.mkdir(parents=True, exist_ok=True)
    taxonomy_file, queries_file = output_directory / "taxonomy.csv", output_directory / "queries.csv"
    retained_ids = [*taxonomy.concepts.ids, ""]
    edge_rows = [
        (retained_ids[child], retained_ids[parent], taxonomy.concepts.names[child])
        for parent, child in zip(taxonomy.graph.edge_parents, taxonomy.graph.edge_children)
    ]
    write_rows(taxonomy_file, [("id", "parent_id", "name"), *edge_rows])
    write_rows(queries_file, [("id", "name"), *zip(queries.ids, queries.names)])
    run_command("complete", taxonomy_file, queries_file, "--out", output_directory / "run")

    suggestions_file = output_directory / "run" / "suggestions.parquet"
    rows = pq.read_table(suggestions_file, filters=[("rank", "=", 1)]).to_pylist()
    predicted_parents = {(row["query_id"], row["new_parent_id"]) for row in rows if row["new_parent_id"]}
    expected_parents = {
        (ids[node], ids[graph.first_parents[node]])
        for node in held_out_nodes
        if graph.first_parents[node] in held_out_nodes
    }
    predicted_children = {(row["query_id"], child_id) for row in rows for child_id in row["takes_over"]}
    expected_children = {
        (query_id, retained_ids[child])
        for query_index, query_id in enumerate(queries.ids)
        if len(holdout.children[query_index]) > 1
        for child in holdout.children[query_index]
    }
    metrics = {
        "new_parent_id": compute_precision_and_recall(predicted_parents, expected_parents),
        "takes_over": compute_precision_and_recall(predicted_children, expected_children),
    }
    print(json.dumps(metrics, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] if sys.argv[3:] else "test")

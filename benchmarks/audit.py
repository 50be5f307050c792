"""How many planted errors `taxograft audit` lists first, and how well its confidences are calibrated.

2% of a taxonomy's leaves are moved, and the whole job, with its training, runs on the result.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np

import taxograft
from taxograft.model.audit.misplacement import sample_cousin_parents, sample_random_parents
from taxograft.taxonomy.taxonomy import Taxonomy

TAXONOMY_NAMES = "schema-org,cell-ontology,shopify-2022,shopify,open-food-facts,wordnet-verb,food,physh"
PARENT_SAMPLERS = {"random": sample_random_parents, "cousin": sample_cousin_parents}
MOVED_FRACTION = 0.02


def write_with_moved_leaves(taxonomy: Taxonomy, kind: str, seed: int, file: Path) -> dict[str, set[str]]:
    """Write `taxonomy` with errors of `kind`, and return the ids of the former parents of each moved leaf."""
    graph, concepts, generator = taxonomy.graph, taxonomy.concepts, np.random.default_rng(seed)
    leaves = generator.permutation(np.flatnonzero((graph.children.lengths == 0) & (graph.depths > 1)))
    parents = PARENT_SAMPLERS[kind](graph, leaves, generator)
    moved_indices = np.flatnonzero(parents >= 0)[: round(MOVED_FRACTION * len(leaves))]
    new_parent_by_leaf = dict(zip(leaves[moved_indices].tolist(), parents[moved_indices].tolist()))
    ids = [*concepts.ids, ""]
    with file.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["id", "parent_id", "name", "description"])
        for node in range(len(taxonomy)):
            for parent in [new_parent_by_leaf[node]] if node in new_parent_by_leaf else graph.parents[node]:
                writer.writerow([ids[node], ids[parent], concepts.names[node], concepts.descriptions[node]])
    return {ids[leaf]: {ids[parent] for parent in graph.parents[leaf]} for leaf in new_parent_by_leaf}


def compute_metrics(rows: list[dict], true_parents_by_id: dict[str, set[str]]) -> dict[str, float]:
    """Return the metrics of the audit's `rows`. Errors that the taxonomy already had count as false alarms."""
    is_moved = np.array([row["concept_id"] in true_parents_by_id for row in rows])
    confidence = np.array([row["confidence"] for row in rows])
    is_flagged = confidence >= 0.5
    is_restored = [
        row["suggested_parent_id"] in true_parents_by_id[row["concept_id"]]
        for row in rows
        if row["concept_id"] in true_parents_by_id
    ]
    metrics = {
        "moved": is_moved.sum(),
        "recall_in_first_2_percent": is_moved[: round(MOVED_FRACTION * len(rows))].sum() / is_moved.sum(),
        "recall_in_as_many_rows": is_moved[: is_moved.sum()].mean(),
        "former_parent_suggested": np.mean(is_restored),
        "flagged": is_flagged.sum(),
        "flagged_confidence": confidence[is_flagged].sum() / max(is_flagged.sum(), 1),
        "flagged_precision": is_moved[is_flagged].sum() / max(is_flagged.sum(), 1),
    }
    return {name: round(float(value), 2) for name, value in metrics.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--only", default=TAXONOMY_NAMES, help="taxonomies, separated by commas")
    parser.add_argument("--kinds", nargs="+", choices=PARENT_SAMPLERS, default=list(PARENT_SAMPLERS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    options = taxograft.RunOptions(cache=arguments.cache or arguments.output_directory / "cache", quiet=True)
    for name in arguments.only.split(","):
        taxonomy = taxograft.read_taxonomy(arguments.data_directory / name / "taxonomy.csv")
        for kind in arguments.kinds:
            file = arguments.output_directory / f"{name}-{kind}.csv"
            true_parents_by_id = write_with_moved_leaves(taxonomy, kind, arguments.seed, file)
            rows = taxograft.audit(file, file.with_suffix(""), options=options).read_table().to_pylist()
            print(
                json.dumps({"taxonomy": name, "kind": kind} | compute_metrics(rows, true_parents_by_id)),
                flush=True,
            )


if __name__ == "__main__":
    main()

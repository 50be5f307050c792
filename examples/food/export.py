"""Writes this example from WordNet 3.0's database directory: python export.py WORDNET_DIRECTORY"""

import csv
import random
import sys
from pathlib import Path

import numpy as np

from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.text_file import LIST_SEPARATOR

SUBTREE_ROOT_ID = "food.n.01"
LEAF_QUERY_COUNT, NON_LEAF_QUERY_COUNT = 24, 6


def export_example(wordnet_directory: Path, output_directory: Path) -> None:
    taxonomy = load_taxonomy(wordnet_directory).taxonomy
    concepts, graph, root = taxonomy.concepts, taxonomy.graph, taxonomy.node_by_id[SUBTREE_ROOT_ID]
    subtree = [root, *np.flatnonzero(graph.compute_descendant_mask(np.array([root]))).tolist()]
    leaves = [node for node in subtree if not len(graph.children[node])]
    # Their children are all leaves, so no query belongs under another.
    leaf_parents = [
        node
        for node in subtree
        if 1 < len(graph.children[node]) < 5 and set(graph.children[node]) <= set(leaves)
    ]
    rng = random.Random(0)
    query_nodes = rng.sample(leaf_parents, NON_LEAF_QUERY_COUNT)
    other_leaves = [leaf for leaf in leaves if not set(graph.parents[leaf]) & set(query_nodes)]
    query_nodes += rng.sample(other_leaves, LEAF_QUERY_COUNT)

    def find_retained_parents(node: int) -> list[int]:
        retained_parents = []
        for parent in graph.parents[node].tolist():
            if parent in subtree:
                retained_parents += find_retained_parents(parent) if parent in query_nodes else [parent]
        return retained_parents

    def get_text_cells(node: int) -> list[str]:
        return [
            concepts.names[node],
            concepts.descriptions[node],
            LIST_SEPARATOR.join(concepts.synonyms[node]),
        ]

    taxonomy_rows = [
        [concepts.ids[node], parent_id, *get_text_cells(node)]
        for node in subtree
        if node not in query_nodes
        for parent_id in sorted({concepts.ids[parent] for parent in find_retained_parents(node)}) or [""]
    ]
    query_rows = sorted([concepts.ids[node], *get_text_cells(node)] for node in query_nodes)
    text_columns = ["name", "description", "synonyms"]
    write_rows(output_directory / "taxonomy.csv", [["id", "parent_id", *text_columns], *taxonomy_rows])
    write_rows(output_directory / "new-concepts.csv", [["id", *text_columns], *query_rows])

    lines = (wordnet_directory / "data.noun").read_text().splitlines()
    license_lines = [line.strip().partition(" ")[2] + "\n" for line in lines if line.startswith(" ")]
    (output_directory / "LICENSE").write_text("".join(license_lines))


def write_rows(file: Path, rows: list[list[str]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    export_example(Path(sys.argv[1]), Path(__file__).parent)

"""Precision and recall of the duplicate flag. For `dev`, it also prints the weights that fit the sets.

usage: duplicates.py DATA_DIRECTORY WORDNET_DIRECTORY CACHE_DIRECTORY [dev|test]

A flag is correct if it names the concept that the query duplicates. Half of each set's queries are duplicates.
iab-content: the items that are the only one of their concept, without their paths, among held-out concepts.
Catalog synonyms: a Shopify category's synonyms in its most frequent WordNet sense, among real additions.
Small catalog: the same synonyms in a tree of a few hundred categories, among the siblings that it lacks.
WordNet: one subtree of the nouns. A duplicate is another lemma of a concept, which the taxonomy does not list.
Misspelled: Shopify's names, changed by rule, among the categories that a later release added.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from matching_tasks import (
    CONFIG,
    SPLITS,
    Embedder,
    Task,
    build_balanced_task,
    build_catalog_synonym_task,
    build_small_catalog_task,
    build_synonym_task,
    load_task,
    remove_descriptions,
)

from taxograft.model.batch_ranker.regression import fit_logistic_regression
from taxograft.model.completion_model import build_model_spec
from taxograft.model.postprocessing.duplicates import DuplicateFinder
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.retrieval import NearestNeighbors
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.text.projection import EmbeddingProjection
from taxograft.model.text.sentences import build_description_sentences
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.holdout import build_holdout_split

SPEC = build_model_spec(CONFIG)
MISSPELLED_COUNT = 900
PENALTY = 0.5


def misspell_name(name: str, rng: np.random.Generator) -> str:
    """Return `name` with one random change of case, punctuation, word order or letters."""
    index = int(rng.integers(1, max(len(name) - 1, 2)))
    variants = [
        name.upper(),
        name.replace(" & ", " and "),
        " & ".join(reversed(name.split(" & "))),
        name.removesuffix("s"),
        name.replace(" ", "-", 1),
        name.replace(" ", "", 1),
        name[:index] + name[index + 1 :],
        name[:index] + name[index : index + 2][::-1] + name[index + 2 :],
    ]
    return str(rng.choice([variant for variant in variants if variant != name]))


def build_iab_task(directory: Path, split: str, rng: np.random.Generator) -> Task:
    tasks = {name: load_task(directory, name) for name in SPLITS}
    item_counts = Counter(node for task in tasks.values() for answer in task.answers for node in answer)
    taxonomy, names = tasks[split].taxonomy, tasks[split].items.concepts.names
    duplicates = [
        (name, node) for name, (node, *_) in zip(names, tasks[split].answers) if item_counts[node] == 1
    ]
    unmatched_nodes = np.setdiff1d(np.arange(len(taxonomy)), list(item_counts))
    holdout = build_holdout_split(taxonomy, rng.permutation(unmatched_nodes)[: len(duplicates)])
    nodes = holdout.taxonomy.node_by_id
    duplicates = [(name, nodes[taxonomy.concepts.ids[node]]) for name, node in duplicates]
    return build_balanced_task(holdout.taxonomy, duplicates, holdout.queries.names)


def build_misspelled_task(directory: Path, split: str, rng: np.random.Generator) -> Task:
    additions = load_task(directory, split)
    names = additions.taxonomy.concepts.names
    duplicates = [
        (misspell_name(names[node], rng), node) for node in rng.permutation(len(names))[:MISSPELLED_COUNT]
    ]
    return build_balanced_task(additions.taxonomy, duplicates, additions.items.concepts.names)


def build_tasks(data_directory: Path, wordnet_directory: Path, split: str) -> dict[str, Task]:
    rng = np.random.default_rng(SPLITS.index(split))
    catalog = build_catalog_synonym_task(data_directory / "shopify-2022", wordnet_directory, split)
    synonyms = build_synonym_task(load_taxonomy(wordnet_directory).taxonomy, split)
    return {
        "iab-content": build_iab_task(data_directory / "iab-content", split, rng),
        "Catalog synonyms": catalog,
        "WordNet synonyms": remove_descriptions(synonyms),
        "WordNet synonyms with definitions": synonyms,
        "Misspelled": build_misspelled_task(data_directory / "shopify", split, rng),
        "Small catalog": build_small_catalog_task(catalog, rng),
    }


def find_neighbors(embedder: Embedder, task: Task) -> NearestNeighbors:
    taxonomy, queries = task.taxonomy, task.items.concepts
    node_embeddings = embedder.embed_sentences(SPEC.build_node_sentences(taxonomy))
    projection = EmbeddingProjection.fit(node_embeddings, CONFIG.dimensions)
    network = SPEC.build_network(len(projection.basis))
    index = SPEC.build_index(
        network, taxonomy, projection.project_embeddings(node_embeddings), PositionFilter()
    )
    neighbor_index = index.build_scorer(taxonomy.graph.compute_depth_first_order()).neighbor_index
    embeddings = projection.project_embeddings(embedder.embed_sentences(SPEC.build_query_sentences(queries)))
    features = index.preprocessor.build_retrieval_features(queries, embeddings)
    return neighbor_index.find_neighbors(features, SPEC.get_neighbor_count(10))


def check_nodes(task: Task, nodes: np.ndarray) -> np.ndarray:
    """Return whether each of `nodes` has the text of its query's answer."""
    texts = build_description_sentences(task.taxonomy.concepts)
    return np.array(
        [
            node >= 0 and texts[node] in {texts[other] for other in answer}
            for node, answer in zip(nodes, task.answers)
        ]
    )


def compute_metrics(task: Task, neighbors: NearestNeighbors) -> dict[str, float]:
    flagged_nodes = DuplicateFinder(task.taxonomy.concepts).find_duplicates(task.items.concepts, neighbors)
    correct_count, duplicate_count = check_nodes(task, flagged_nodes).sum(), sum(map(bool, task.answers))
    return {
        "duplicates": duplicate_count,
        "precision": round(correct_count / max((flagged_nodes >= 0).sum(), 1), 3),
        "recall": round(correct_count / duplicate_count, 3),
        "nearest_is_correct": round(
            check_nodes(task, unpack_keys(neighbors.by_cosine[:, 0])[1]).sum() / duplicate_count, 3
        ),
    }


def fit_weights(tasks: list[Task], all_neighbors: list[NearestNeighbors]) -> dict[str, float]:
    """Return the weights for candidates with another name. Each task has the same total weight."""
    rows, labels, row_weights = [], [], []
    for task, neighbors in zip(tasks, all_neighbors):
        nodes, features = zip(
            *DuplicateFinder(task.taxonomy.concepts).iter_candidates(task.items.concepts, neighbors)
        )
        has_features = np.array(list(map(bool, features)))
        rows += filter(None, features)
        labels += check_nodes(task, nodes)[has_features].tolist()
        row_weights += [500 / has_features.sum()] * has_features.sum()
    names = dict.fromkeys(name for row in rows for name in row)
    features = {name: np.array([row.get(name, 0) for row in rows], float) for name in names}
    weights = fit_logistic_regression(
        features, np.zeros(len(rows)), np.array(labels), PENALTY, np.array(row_weights)
    )
    return {name: round(weight, 2) for name, weight in weights.items()}


def main(data_directory: str, wordnet_directory: str, cache_directory: str, split: str = "test") -> None:
    embedder, tasks = (
        Embedder(cache_directory),
        build_tasks(Path(data_directory), Path(wordnet_directory), split),
    )
    neighbors = {name: find_neighbors(embedder, task) for name, task in tasks.items()}
    print(
        json.dumps({name: compute_metrics(task, neighbors[name]) for name, task in tasks.items()}, indent=1)
    )
    if split == "dev":
        print(json.dumps(fit_weights(list(tasks.values()), list(neighbors.values())), indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])

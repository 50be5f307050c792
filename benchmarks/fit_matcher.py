"""Fits the matcher's pretrained weights on `dev` splits, and writes them to model/matching/weights.json.

usage: fit_matcher.py DATA_DIRECTORY WORDNET_DIRECTORY CACHE_DIRECTORY

Each task is used as one batch, and again in small batches, so that the weights suit both. Items from an unrelated
domain are the examples of "no concept fits".
"""

import json
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from matching_tasks import (
    Embedder,
    Task,
    build_catalog_synonym_task,
    build_finer_tree_task,
    build_short_name_task,
    build_small_catalog_task,
    build_synonym_task,
    load_task,
    remove_descriptions,
)
from scipy.special import softmax

from taxograft.model.batch_ranker.regression import (
    Features,
    Weights,
    fit_logistic_regression,
    fit_softmax_regression,
)
from taxograft.model.matching import weights as weights_module
from taxograft.model.matching.batch_votes import BatchVotes
from taxograft.model.matching.candidates import Candidates
from taxograft.model.matching.concept_index import ConceptIndex
from taxograft.model.matching.confidence import build_confidence_rows, compute_no_match
from taxograft.model.matching.items import Items
from taxograft.model.matching.matcher import detect_batch_kind
from taxograft.model.matching.weights import BatchKind, MatcherWeights
from taxograft.taxonomy.formats.loader import load_taxonomy

PENALTY = 2.0
ADDITION_SETS = ("shopify", "open-food-facts", "physh", "cell-ontology", "schema-org")
ADDITION_COUNT = 200
SMALL_BATCH_SIZES = (1,) * 40 + (10,) * 6
UNRELATED_FRACTION = 0.1
SMALL_BATCH_WEIGHT = 0.3
UNRELATED_SETS = {
    "iab-content": ("cell-ontology",),
    "mwpd": ("physh", "cell-ontology", "schema-org"),
    "shopify": ("physh", "cell-ontology", "schema-org"),
    "open-food-facts": ("physh", "schema-org", "iab-content"),
    "physh": ("mwpd", "open-food-facts"),
    "cell-ontology": ("mwpd", "iab-content", "shopify"),
    "small catalog": ("physh", "cell-ontology", "schema-org"),
    "schema-org": ("cell-ontology", "physh"),
}


@dataclass(frozen=True)
class Batch:
    task_name: str
    index: ConceptIndex
    items: Items
    kind: BatchKind
    candidates: Candidates
    is_correct: np.ndarray
    """[item_count, candidate_count]"""
    has_no_match: np.ndarray
    """[item_count]"""
    row_weight: float


def select_answered_items(task: Task) -> Task:
    return task.take_rows(np.flatnonzero(list(map(bool, task.answers))))


def load_weighted_tasks(data_directory: Path, wordnet_directory: Path) -> dict[str, tuple[Task, float]]:
    """Return each task and its total weight, in items."""
    rng = np.random.default_rng(0)
    tasks = {
        name: load_task(data_directory / name, "dev") for name in ("iab-content", "mwpd", *ADDITION_SETS)
    }
    for name in ADDITION_SETS:
        task = select_answered_items(tasks[name])
        tasks[name] = task.take_rows(rng.permutation(len(task.items))[:ADDITION_COUNT])
    synonyms = remove_descriptions(build_synonym_task(load_taxonomy(wordnet_directory).taxonomy, "dev"))
    finer_tree = build_finer_tree_task(data_directory, "dev")
    top_levels = [path[:1] for path in finer_tree.items.source_paths]
    flat_tree = replace(finer_tree, items=replace(finer_tree.items, source_paths=top_levels))

    catalog = build_catalog_synonym_task(data_directory / "shopify-2022", wordnet_directory, "dev")
    tasks["small catalog"] = select_answered_items(build_small_catalog_task(catalog, rng))

    def add_unrelated_items(name: str) -> Task:
        task = tasks[name]
        count = int(UNRELATED_FRACTION * len(task.items) / len(UNRELATED_SETS[name]))
        for other_name in UNRELATED_SETS[name]:
            items = tasks[other_name].items.take_rows(np.arange(count))
            task = Task(task.taxonomy, task.items + items, task.answers + [set()] * count)
        return task

    return {name: (add_unrelated_items(name), 15) for name in ADDITION_SETS} | {
        "iab-content": (add_unrelated_items("iab-content"), 600),
        "iab-content names": (add_unrelated_items("iab-content").remove_source_paths(), 300),
        "mwpd": (add_unrelated_items("mwpd"), 600),
        "finer tree": (finer_tree, 250),
        "finer flat tree": (flat_tree.take_rows(np.arange(0, len(flat_tree.items), 3)), 100),
        "short names": (build_short_name_task(data_directory / "shopify-2022", 200, rng), 150),
        "synonyms": (select_answered_items(synonyms), 100),
        "catalog synonyms": (select_answered_items(catalog), 150),
        "small catalog": (add_unrelated_items("small catalog"), 250),
    }


def build_batches(embedder: Embedder, name: str, task: Task, task_weight: float) -> list[Batch]:
    index, projection = embedder.build_index(task.taxonomy)
    rng = np.random.default_rng(0)
    small_batches = [rng.permutation(len(task.items))[:size] for size in SMALL_BATCH_SIZES]
    batches = []
    for rows in [np.arange(len(task.items)), *small_batches]:
        part = task.take_rows(rows[np.unique(task.items.keys[rows], return_index=True)[1]])
        finder = embedder.build_finder(index, projection, part.items)
        candidates = finder.find_candidates(embedder.embed_items(part.items))
        is_correct = np.array(
            [np.isin(nodes, list(answer)) for nodes, answer in zip(candidates.nodes, part.answers)]
        )
        row_weight = SMALL_BATCH_WEIGHT / sum(SMALL_BATCH_SIZES) if batches else 1 / len(rows)
        batches.append(
            Batch(
                name,
                index,
                part.items,
                detect_batch_kind(index, part.items, candidates),
                candidates,
                is_correct & (candidates.offsets == 0),
                np.array([not answer for answer in part.answers]),
                task_weight * row_weight,
            )
        )
    return batches


def stack_features(batches: list[Batch], features: list[Features]) -> tuple[Features, np.ndarray]:
    """Return the expanded features of all batches, and the weight of each row."""
    expanded = [batch.kind.expand_features(values) for batch, values in zip(batches, features)]
    row_weights = [
        np.full(len(next(iter(values.values()))), batch.row_weight)
        for batch, values in zip(batches, features)
    ]
    return {
        name: np.concatenate([values[name] for values in expanded]) for name in expanded[0]
    }, np.concatenate(row_weights)


def fit_ranking_weights(batches: list[Batch]) -> Weights:
    features, row_weights = stack_features(batches, [batch.candidates.features for batch in batches])
    offsets = np.vstack([batch.candidates.offsets for batch in batches])
    is_correct = np.vstack([batch.is_correct for batch in batches])
    return fit_softmax_regression(features, offsets, is_correct, PENALTY, row_weights)


def fit_binary_weights(batches: list[Batch], rows: list[tuple[Features, np.ndarray]]) -> Weights:
    features, row_weights = stack_features(batches, [values for values, _ in rows])
    labels = np.concatenate([batch_labels for _, batch_labels in rows])
    return fit_logistic_regression(features, np.zeros(len(labels)), labels, PENALTY / 10, row_weights)


def compute_probabilities(batch: Batch, weights: Weights) -> np.ndarray:
    return softmax(batch.candidates.compute_logits(batch.kind.resolve_weights(weights)), axis=1)


def add_votes(batch: Batch, first_pass: Weights) -> Batch:
    nodes = batch.candidates.nodes
    votes = BatchVotes(batch.index, batch.items, nodes, compute_probabilities(batch, first_pass))
    features = votes.compute_features(batch.index, batch.items, nodes)
    return replace(batch, candidates=batch.candidates.with_features(features))


def fit_weights(batches: list[Batch]) -> MatcherWeights:
    first_pass = fit_ranking_weights(batches)
    batches = [add_votes(batch, first_pass) for batch in batches]
    second_pass = fit_ranking_weights(batches)
    # A task without unrelated items says nothing about how they differ from its own.
    mixed_batches = [batch for batch in batches if batch.task_name.removesuffix(" names") in UNRELATED_SETS]
    no_match_rows = [
        ({name: values[:, 0] for name, values in batch.candidates.item_features.items()}, batch.has_no_match)
        for batch in mixed_batches
    ]
    no_match = fit_binary_weights(mixed_batches, no_match_rows)
    confidence_rows = [
        build_confidence_rows(
            compute_probabilities(batch, second_pass),
            compute_no_match(batch.candidates.item_features, batch.kind.resolve_weights(no_match)),
            batch.is_correct,
        )
        for batch in batches
    ]
    return MatcherWeights(first_pass, second_pass, no_match, fit_binary_weights(batches, confidence_rows))


def main(data_directory: str, wordnet_directory: str, cache_directory: str) -> None:
    embedder = Embedder(cache_directory)
    tasks = load_weighted_tasks(Path(data_directory), Path(wordnet_directory))
    weights = fit_weights(
        [batch for name, task in tasks.items() for batch in build_batches(embedder, name, *task)]
    )
    rounded = {
        model: {name: round(weight, 3) for name, weight in values.items()}
        for model, values in asdict(weights).items()
    }
    Path(weights_module.__file__).with_suffix(".json").write_text(json.dumps(rounded, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

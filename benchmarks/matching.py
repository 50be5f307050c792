"""Accuracy and calibration of `match`, beside the simple peers, with the default encoder.

usage: matching.py DATA_DIRECTORY CACHE_DIRECTORY [dev|test]

The peer that learns from examples needs scikit-learn. "None fits" is measured by adding, to each batch, a tenth as
many items from another domain.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matching_tasks import Embedder, Task, build_finer_tree_task, load_task
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from taxograft.jobs.stages.match_examples import read_examples
from taxograft.model.matching.examples import Examples, LearnedExamples
from taxograft.model.matching.items import Items, get_unit_vectors
from taxograft.model.matching.match_table import MIN_NO_MATCH_PROBABILITY
from taxograft.model.matching.matcher import NO_NODE, Matcher
from taxograft.model.text.sentences import Sentence
from taxograft.taxonomy.taxonomy import PATH_SEPARATOR

BIN_COUNT = 10
UNRELATED_SET = "cell-ontology"


class MatchRunner:
    """Matches batches against one taxonomy, as the command does."""

    def __init__(self, embedder: Embedder, task: Task, examples: Examples | None = None) -> None:
        self.embedder, self.example_items, self.learned = embedder, Items.create_empty(), None
        self.index, self.projection = embedder.build_index(task.taxonomy)
        if examples:
            self.example_items = examples.select_training_items()
            self.learned = LearnedExamples.fit(examples, embedder.embed_items(self.example_items).embeddings)

    def match_items(self, items: Items) -> tuple[np.ndarray, np.ndarray]:
        """Return the node, or `NO_NODE`, and the confidence of each item's first row."""
        sample = items.select_sample()
        finder = self.embedder.build_finder(self.index, self.projection, sample + self.example_items)
        matcher = Matcher.fit(finder, self.embedder.embed_items(sample), self.learned)
        result = matcher.match_items(self.embedder.embed_items(items), top_k=1)
        has_no_match = result.no_match > MIN_NO_MATCH_PROBABILITY
        return (
            np.where(has_no_match, NO_NODE, result.nodes[:, 0]),
            np.where(has_no_match, result.no_match, result.confidences[:, 0]),
        )


def check_nodes(task: Task, nodes: np.ndarray) -> np.ndarray:
    return np.array([node in answer for node, answer in zip(nodes, task.answers)])


def measure_matcher(runner: MatchRunner, task: Task, unrelated_items: Items) -> dict[str, float]:
    nodes, confidences = runner.match_items(task.items)
    is_correct = check_nodes(task, nodes)
    bins = (confidences * BIN_COUNT).astype(int).clip(max=BIN_COUNT - 1)
    unrelated_count = len(task.items) // 10
    mixed_nodes, _ = runner.match_items(unrelated_items.take_rows(np.arange(unrelated_count)) + task.items)
    return {
        "match": is_correct.mean(),
        "calibration_error": np.abs(np.bincount(bins, is_correct - confidences)).sum() / len(bins),
        "none_fits_on_matchable_items": (nodes == NO_NODE).mean(),
        "none_fits_on_unrelated_items": (mixed_nodes[:unrelated_count] == NO_NODE).mean(),
    }


def embed_texts(embedder: Embedder, texts: list[str]) -> np.ndarray:
    sentences = list(map(Sentence, texts))
    return get_unit_vectors(embedder.embed_sentences(sentences), sentences)


def measure_cosine_peers(embedder: Embedder, task: Task, with_paths: bool) -> dict[str, float]:
    taxonomy, names = task.taxonomy, task.items.concepts.names
    scores = {"names": embed_texts(embedder, names) @ embed_texts(embedder, taxonomy.concepts.names).T}
    if with_paths:
        item_paths = [
            PATH_SEPARATOR.join([*path, name]) for path, name in zip(task.items.source_paths, names)
        ]
        concept_paths = list(map(taxonomy.format_path, range(len(taxonomy))))
        scores["paths"] = embed_texts(embedder, item_paths) @ embed_texts(embedder, concept_paths).T
        scores["names_plus_paths"] = scores["names"] + scores["paths"]
    is_leaf = taxonomy.graph.children.lengths[:-1] == 0
    scores |= {f"{name}_among_leaves": np.where(is_leaf, values, -np.inf) for name, values in scores.items()}
    return {
        f"cosine_of_{name}": check_nodes(task, values.argmax(1)).mean() for name, values in scores.items()
    }


def measure_example_peers(embedder: Embedder, task: Task, examples: Examples) -> dict[str, float]:
    texts, example_texts = task.items.concepts.names, examples.items.concepts.names
    labels = examples.accepted[:-1].argmax(1)
    vectors, example_vectors = embed_texts(embedder, texts), embed_texts(embedder, example_texts)
    vectorizers = [
        TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)).fit(example_texts),
        TfidfVectorizer(sublinear_tf=True, analyzer="char_wb", ngram_range=(3, 5)).fit(example_texts),
    ]

    def build_inputs(texts: list[str], vectors: np.ndarray) -> sparse.csr_matrix:
        return sparse.hstack([*(vectorizer.transform(texts) for vectorizer in vectorizers), vectors], "csr")

    svm = LinearSVC(tol=0.1, random_state=0).fit(build_inputs(example_texts, example_vectors), labels)
    return {
        "nearest_example": check_nodes(task, labels[(vectors @ example_vectors.T).argmax(1)]).mean(),
        "linear_svm": check_nodes(task, svm.predict(build_inputs(texts, vectors))).mean(),
    }


def iter_results(
    data_directory: Path, embedder: Embedder, split: str
) -> Iterator[tuple[str, dict[str, float]]]:
    unrelated_items = load_task(data_directory / UNRELATED_SET, split).items
    tasks = {name: load_task(data_directory / name, split) for name in ("iab-content", "mwpd")}
    tasks["finer tree"] = build_finer_tree_task(data_directory, split)
    for name, task in tasks.items():
        peers = measure_cosine_peers(embedder, task, with_paths=name != "finer tree")
        yield name, measure_matcher(MatchRunner(embedder, task), task, unrelated_items) | peers

    task = tasks["mwpd"]
    examples = read_examples(data_directory / "mwpd" / "train.csv", task.taxonomy, print)
    metrics = measure_matcher(MatchRunner(embedder, task, examples), task, unrelated_items)
    yield "mwpd with train.csv", metrics | measure_example_peers(embedder, task, examples)


def main(data_directory: str, cache_directory: str, split: str = "test") -> None:
    for name, metrics in iter_results(Path(data_directory), Embedder(cache_directory), split):
        print(name, json.dumps({key: round(float(value), 3) for key, value in metrics.items()}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Kernel ridge regression from an item's words, character n-grams and vector to the concepts of the examples.

Its held-out predictions have a closed form, so stacking it with the other features needs no second fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ...core.ragged import find_sorted_indices
from ..batch_ranker.regression import Features
from .candidates import select_top_columns
from .items import EmbeddedItems
from .terms import TermIndex, hash_character_ngrams, hash_words

_RIDGE_PENALTY = 0.05
_WORD_WEIGHT, _NGRAM_WEIGHT, _VECTOR_WEIGHT = 0.15, 0.3, 0.55
_VECTOR_SHARPNESS = 2
_NGRAM_LENGTHS = range(3, 6)
_ROWS_PER_CHUNK = 512
_MAX_HELD_OUT_COUNT = 2048
_CANDIDATE_COUNT = 8


@dataclass(frozen=True)
class ExampleScores:
    """The classifier's output for some items. A class is a concept that has examples, or "no concept fits"."""

    class_nodes: np.ndarray
    """[class_count], sorted."""
    scores: np.ndarray
    """[item_count, class_count]: about 1 for the correct class, and 0 for the others."""
    similarities: np.ndarray
    """[item_count, class_count]: the kernel value of the class's nearest example, or 0 if it has none."""

    def select_candidates(self) -> np.ndarray:
        """Return the nodes of each item's best classes: [item_count, candidate_count]."""
        return self.class_nodes[select_top_columns(self.scores, _CANDIDATE_COUNT)]

    def compute_features(self, nodes: np.ndarray) -> Features:
        """Return features in the shape of `nodes`, [item_count, candidate_count]. They are 0 without examples."""
        columns = find_sorted_indices(self.class_nodes, nodes)
        scores = np.take_along_axis(self.scores, columns, 1) * (columns >= 0)
        similarities = np.take_along_axis(self.similarities, columns, 1) * (columns >= 0)
        return {
            "example_score": 5 * scores,
            "log_example_score": np.log1p(20 * scores.clip(0)),
            "example_similarity": 5 * similarities,
            "has_examples": (similarities > 0).astype(np.float32),
        }


class ExampleClassifier:
    """A fitted classifier, and its held-out predictions for a sample of its examples.

    Attributes:
        held_out: The sampled examples.
        held_out_targets: [sample_size, concept_count + 1]: their rows of `targets`.
        scores_without_example: Their scores, each by a classifier without that example.
        scores_without_class: Their scores, each by a classifier without any example of its class.
    """

    def __init__(self, examples: EmbeddedItems, targets: sparse.csr_array) -> None:
        """`targets`, [example_count, concept_count + 1], has the accepted concepts of each example."""
        self._class_nodes = np.unique(targets.indices)
        classes = np.searchsorted(self._class_nodes, targets.indices[targets.indptr[:-1]])
        order = np.argsort(classes, kind="stable")
        examples, targets, classes = examples.take_rows(order), targets[order], classes[order]
        self._represented_classes, self._class_starts = np.unique(classes, return_index=True)

        words, ngrams, self._vectors = inputs = _extract_inputs(examples)
        self._word_index, self._ngram_index = TermIndex(words), TermIndex(ngrams)
        kernel = np.empty((len(order), len(order)), np.float32)
        for start in range(0, len(order), _ROWS_PER_CHUNK):
            chunk = slice(start, start + _ROWS_PER_CHUNK)
            kernel[chunk] = self._compute_kernel(*(values[chunk] for values in inputs))

        rows = np.argsort(examples.items.keys)[:_MAX_HELD_OUT_COUNT]
        held_out_kernel = kernel[rows]
        held_out_kernel[np.arange(len(rows)), rows] = 0
        similarities = self._find_nearest_similarities(held_out_kernel)

        # The inverse of the penalized kernel is `factor.T @ factor`. The transpose lets LAPACK work in place.
        kernel[np.diag_indices(len(order))] += _RIDGE_PENALTY
        cholesky = linalg.cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
        factor, _ = linalg.lapack.strtri(cholesky, lower=True, overwrite_c=True)
        labels = targets[:, self._class_nodes].toarray()
        self._coefficients = factor.T @ (factor @ labels)

        diagonal = np.square(factor[:, rows]).sum(0)[:, None]
        scores = labels[rows] - self._coefficients[rows] / diagonal
        self.held_out, self.held_out_targets = examples.take_rows(rows), targets[rows]
        self.scores_without_example = ExampleScores(self._class_nodes, scores, similarities)
        for start, stop in zip(self._class_starts, [*self._class_starts[1:], len(order)]):
            block = factor[start:, start:stop]
            labels[start:stop] -= linalg.solve(
                block.T @ block, self._coefficients[start:stop], assume_a="pos"
            )
        is_other_class = np.arange(len(self._class_nodes)) != classes[rows, None]
        self.scores_without_class = ExampleScores(
            self._class_nodes, labels[rows] * is_other_class, similarities * is_other_class
        )

    def score_items(self, embedded: EmbeddedItems) -> ExampleScores:
        """Return the scores of the items."""
        kernel = self._compute_kernel(*_extract_inputs(embedded))
        return ExampleScores(
            self._class_nodes, kernel @ self._coefficients, self._find_nearest_similarities(kernel)
        )

    def _compute_kernel(
        self, words: sparse.csr_array, ngrams: sparse.csr_array, vectors: np.ndarray
    ) -> np.ndarray:
        kernel = _VECTOR_WEIGHT * np.exp(_VECTOR_SHARPNESS * (vectors @ self._vectors.T - 1))
        kernel += _WORD_WEIGHT * self._word_index.compute_cosines(words)
        kernel += _NGRAM_WEIGHT * self._ngram_index.compute_cosines(ngrams)
        return kernel

    def _find_nearest_similarities(self, kernel: np.ndarray) -> np.ndarray:
        similarities = np.zeros((len(kernel), len(self._class_nodes)), np.float32)
        similarities[:, self._represented_classes] = np.maximum.reduceat(kernel, self._class_starts, axis=1)
        return similarities


def _extract_inputs(embedded: EmbeddedItems) -> tuple[sparse.csr_array, sparse.csr_array, np.ndarray]:
    texts = embedded.items.texts
    return (
        hash_words(texts),
        hash_character_ngrams(texts, _NGRAM_LENGTHS),
        embedded.get_text_vectors(),
    )

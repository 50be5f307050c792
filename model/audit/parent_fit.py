"""Features of how well a concept fits under a parent: by its held-out ranking, and by its embeddings."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.ragged import RaggedArray
from ...taxonomy.graph import Graph
from ..batch_ranker.regression import Features

_MIN_PROBABILITY = 1e-4
_COMPARED_PARENT_COUNT = 16
_PAIRS_PER_CHUNK = 16_384


@dataclass(frozen=True)
class HeldOutRanking:
    """The parents that a model ranks for concepts that were removed from the taxonomy."""

    nodes: np.ndarray
    """[concept_count]"""
    parents: np.ndarray
    """[concept_count, candidate_count]: nodes of the full taxonomy, best first."""
    probabilities: np.ndarray
    """[concept_count, candidate_count]: the softmax of the scores, and 0 for padding."""
    nearest_cosines: np.ndarray
    """[concept_count]: the cosine with the nearest concept that was not removed."""

    @classmethod
    def concatenate(cls, parts: list[HeldOutRanking]) -> HeldOutRanking:
        """Return the concepts of all `parts`, in order."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts))))


class ParentPairs(NamedTuple):
    """Concepts under real or planted parents. Both arrays are [pair_count]."""

    rows: np.ndarray
    """Rows of a `HeldOutRanking`."""
    parents: np.ndarray


class ParentFit:
    """Computes the features of (concept, parent) pairs. No feature compares a concept with itself."""

    def __init__(self, graph: Graph, ranking: HeldOutRanking, vectors_by_kind: dict[str, np.ndarray]) -> None:
        """Each of `vectors_by_kind` is [concept_count, dimension], of unit length."""
        self._graph, self._ranking = graph, ranking
        self._vectors_by_kind = {
            kind: np.pad(vectors, ((0, 1), (0, 0))).astype(np.float32)  # The root has the zero vector.
            for kind, vectors in vectors_by_kind.items()
        }
        self._child_sums, self._ancestor_sums = (
            {kind: _to_matrix(adjacency) @ vectors for kind, vectors in self._vectors_by_kind.items()}
            for adjacency in (graph.children, graph.ancestors)
        )

    def compute_features(self, pairs: ParentPairs, is_planted: bool) -> Features:
        """Return arrays of [pair_count]. Unless `is_planted`, each concept is among its parent's children."""
        slices = (
            slice(start, start + _PAIRS_PER_CHUNK) for start in range(0, len(pairs.rows), _PAIRS_PER_CHUNK)
        )
        chunks = [
            self._compute_chunk(pairs.rows[part], pairs.parents[part], not is_planted) for part in slices
        ]
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def _compute_chunk(self, rows: np.ndarray, parents: np.ndarray, is_child: bool) -> Features:
        sibling_counts = self._graph.children.lengths[parents] - is_child
        features = self._compute_ranking_features(rows, parents) | {
            "depth": np.log1p(self._graph.depths[parents]),
            "sibling_count": np.log1p(sibling_counts),
            "is_only_child": (sibling_counts == 0) * 1.0,
        }
        for kind, vectors in self._vectors_by_kind.items():
            concept_vectors, parent_vectors = vectors[self._ranking.nodes[rows]], vectors[parents]
            sibling_sums = self._child_sums[kind][parents] - is_child * concept_vectors
            comparisons = {
                "parent": parent_vectors,
                "siblings": parent_vectors + sibling_sums,
                "ancestors": parent_vectors + self._ancestor_sums[kind][parents],
            }
            for name, sums in comparisons.items():
                norms = np.linalg.norm(sums, axis=1).clip(1e-3)
                features[f"{kind}_{name}_cosine"] = np.vecdot(concept_vectors, sums) / norms
        return features

    def _compute_ranking_features(self, rows: np.ndarray, parents: np.ndarray) -> Features:
        """Return the features from the ranking. A parent far from all ranked ones is more probably an error."""
        ranked_parents, probabilities = self._ranking.parents[rows], self._ranking.probabilities[rows]
        parent_probabilities = (probabilities * (ranked_parents == parents[:, None])).sum(1)
        top_parents, weights = (
            ranked_parents[:, :_COMPARED_PARENT_COUNT],
            probabilities[:, :_COMPARED_PARENT_COUNT],
        )
        distances = self._graph.compute_distances(
            np.repeat(parents, _COMPARED_PARENT_COUNT), top_parents.ravel()
        )
        distances = distances.reshape(top_parents.shape).astype(np.float64)
        return {
            "log_probability": np.log(parent_probabilities + _MIN_PROBABILITY),
            "sqrt_probability": np.sqrt(parent_probabilities),
            "best_log_probability": np.log(probabilities[:, 0]),
            "nearby_log_probability": np.log((weights * np.exp(-distances)).sum(1)),
            "mean_distance": np.log1p(np.average(distances, axis=1, weights=weights)),
            "min_distance": np.log1p(distances.min(1)),
            "nearest_cosine": self._ranking.nearest_cosines[rows],
        }


def _to_matrix(adjacency: RaggedArray) -> sparse.csr_array:
    """Return the [node_count, node_count] matrix that has a 1 for each neighbor in `adjacency`."""
    ones = np.ones(len(adjacency.values), np.float32)
    return sparse.csr_array((ones, adjacency.values, adjacency.starts), shape=(len(adjacency),) * 2)

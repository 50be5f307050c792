"""Linear models of one taxonomy's edges, in the embedding space. The first stage sees only cosines in it."""

from dataclasses import dataclass

import numpy as np
import torch

from ..feature_ranker.index import FeatureRankerIndex
from ..feature_ranker.node_features import TEXT

_MAX_EDGE_COUNT = 16_384
_RIDGE_PENALTY = 3.0
_PRIOR_PARENT_WEIGHT = 0.5
"""Without edges, a child's expected vector is its parent's vector times this."""
_COVARIANCE_SHRINKAGE = 0.5


@dataclass(frozen=True)
class EdgeModel:
    """Three ridge regressions on the text vectors, which take milliseconds to fit."""

    generality_weights: np.ndarray
    """[dimension]: the direction in which a parent lies from its child, by a distance of about 1."""
    non_leaf_weights: np.ndarray
    """[dimension]: predicts by how much a concept is more likely than the average one to have children."""
    parent_transform: np.ndarray
    """[dimension, dimension]: maps a parent to its expected child, in whitened coordinates."""
    child_transform: np.ndarray
    """[dimension, dimension]: maps a child to those coordinates, in which the mean squared error is about 1."""

    @classmethod
    def from_index(cls, index: FeatureRankerIndex) -> EdgeModel:
        """Fit the regressions to evenly spaced edges of the taxonomy of `index`."""
        graph = index.graph
        edges = np.flatnonzero(graph.edge_parents != graph.root)
        edges = edges[:: len(edges) // _MAX_EDGE_COUNT + 1]
        child_nodes = graph.edge_children[edges]
        parents = get_node_vectors(index, TEXT, graph.edge_parents[edges])
        children = get_node_vectors(index, TEXT, child_nodes)
        identity = np.eye(parents.shape[1], dtype=np.float32)
        parent_gram, child_gram, cross_gram = parents.T @ parents, children.T @ children, parents.T @ children

        def solve_ridge(gram: np.ndarray, products: np.ndarray) -> np.ndarray:
            return np.linalg.solve(gram + _RIDGE_PENALTY * identity, products)

        difference_gram = parent_gram + child_gram - cross_gram - cross_gram.T
        is_non_leaf = (graph.children.lengths[child_nodes] > 0).astype(np.float32)
        transform = solve_ridge(parent_gram, cross_gram + _RIDGE_PENALTY * _PRIOR_PARENT_WEIGHT * identity)
        explained = transform.T @ cross_gram
        error_gram = child_gram - explained - explained.T + transform.T @ parent_gram @ transform
        whitening = _compute_whitening(error_gram, len(edges))
        return cls(
            solve_ridge(difference_gram, parents.sum(0) - children.sum(0)),
            solve_ridge(child_gram, (is_non_leaf - is_non_leaf.sum() / max(len(edges), 1)) @ children),
            transform @ whitening,
            whitening,
        )

    def compute_generality_gaps(self, children: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Return by how much each candidate parent is more general than its child: [child_count, candidate_count].

        `children` is [child_count, dimension], and `parents` is [child_count, candidate_count, dimension].
        """
        return parents @ self.generality_weights - (children @ self.generality_weights)[:, None]

    def compute_likelihoods(self, children: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Return the Gaussian log-likelihood of each child under each candidate parent, up to a scale and an offset.

        The shapes are those of `compute_generality_gaps`.
        """
        expected = (parents.reshape(-1, parents.shape[2]) @ self.parent_transform).reshape(parents.shape)
        products = (expected @ (children @ self.child_transform)[..., None])[..., 0]
        return 2 * products - np.einsum("qcd,qcd->qc", expected, expected)


def get_node_vectors(index: FeatureRankerIndex, kind: int, nodes: np.ndarray) -> np.ndarray:
    """Return one kind of vector of `nodes`, which may have any shape, in fp32: [..., dimension]."""
    features = index.node_features
    return cast_to_float32(features.vectors[features.vector_indices[kind, nodes]])


def cast_to_float32(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors.astype(np.float32)`. Torch converts float16 several times faster than NumPy."""
    return torch.from_dlpack(vectors).float().numpy() if vectors.size else vectors.astype(np.float32)


def _compute_whitening(error_gram: np.ndarray, edge_count: int) -> np.ndarray:
    """Return a matrix that decorrelates the errors, and scales their mean squared norm to about 1."""
    dimension = len(error_gram)
    # One pseudo-edge with an isotropic error of unit norm keeps the covariance positive definite.
    covariance = (error_gram + np.eye(dimension) / dimension) / (edge_count + 1)
    shrinkage = _COVARIANCE_SHRINKAGE * np.trace(covariance) / dimension
    whitening = np.linalg.inv(np.linalg.cholesky(covariance + shrinkage * np.eye(dimension))).T
    return (whitening / np.sqrt(np.sum(covariance @ whitening * whitening))).astype(np.float32)

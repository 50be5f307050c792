"""The features of each node that do not depend on a query."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from ...core.ragged import RaggedArray, find_sorted_indices
from ...taxonomy.graph import Graph
from ..ranking.postings import Postings
from ..ranking.ragged_tensor import RaggedTensor
from ..text.embedding_table import EmbeddingTable
from .concept_index import TEXT_FEATURE_COUNT, ConceptIndex
from .term_overlaps import IdfTable, build_node_terms

_VECTOR_KIND_COUNT = 6
TEXT, NAME, CONTEXT, CHILDREN_TEXT, CHILDREN_NAME, DESCENDANTS_TEXT = range(_VECTOR_KIND_COUNT)
"""The kinds of vector of a node: three sentence embeddings, and three means over its children or descendants."""
_MEAN_KIND_COUNT = _VECTOR_KIND_COUNT - CHILDREN_TEXT
NODE_FEATURE_COUNT = TEXT_FEATURE_COUNT + 12
_ROWS_PER_CHUNK = 4096
_MIN_NORM = 1e-6


@dataclass(frozen=True)
class NodeFeatures:
    """The vectors, terms and scalar features of each node. The root is the last node."""

    vectors: np.ndarray
    """[vector_count, dimension], float16. Most nodes are leaves, whose three means all share the zero vector."""
    vector_indices: np.ndarray
    """[kind_count, node_count]: the row in `vectors` of each kind, from TEXT to DESCENDANTS_TEXT."""
    terms: Postings
    """The result of `build_node_terms`."""
    scalar_features: np.ndarray
    """[node_count, NODE_FEATURE_COUNT]"""
    sampled_parents: np.ndarray
    """[node_count]: the next node on the ancestor path, or -1."""

    def take_rows(self, nodes: np.ndarray) -> NodeFeatures:
        """Return the features of the sorted `nodes`. An ancestor path ends where it leaves them."""
        if len(nodes) == len(self.sampled_parents):
            return self
        sampled_parents = find_sorted_indices(nodes, self.sampled_parents[nodes])
        used_indices, vector_indices = np.unique(self.vector_indices[:, nodes], return_inverse=True)
        return NodeFeatures(
            self.vectors[used_indices],
            vector_indices,
            self.terms.take_nodes(nodes),
            self.scalar_features[nodes],
            sampled_parents,
        )


def build_node_features(
    graph: Graph, concept_index: ConceptIndex, embeddings: EmbeddingTable, idf_table: IdfTable
) -> NodeFeatures:
    """Return the features of every node of `graph`."""
    ancestors = _build_adjacency_matrix(graph.ancestors)
    children, descendants = _build_adjacency_matrix(graph.children), ancestors.T.tocsr()
    child_counts, descendant_counts = children.sum(1), descendants.sum(1)
    # A product with one of these matrices averages over each node's relatives.
    children, descendants = _normalize_rows(children), _normalize_rows(descendants)
    parents = _normalize_rows(_build_adjacency_matrix(graph.parents))

    # `vectors` holds the embeddings, then the zero vector, then the means of the non-leaf nodes.
    non_leaf_nodes, zero_index = np.flatnonzero(descendant_counts), len(embeddings.keys)
    mean_count = _MEAN_KIND_COUNT * len(non_leaf_nodes)
    vector_indices = np.full((_VECTOR_KIND_COUNT, graph.node_count), zero_index, np.int32)
    vector_indices[:CHILDREN_TEXT, :-1] = embeddings.get_row_indices(concept_index.sentence_keys)
    mean_indices = zero_index + 1 + np.arange(mean_count).reshape(_MEAN_KIND_COUNT, -1)
    vector_indices[CHILDREN_TEXT:, non_leaf_nodes] = mean_indices
    vectors = np.pad(embeddings.vectors, ((0, 1 + mean_count), (0, 0)))

    # The fp32 copy is as large as the taxonomy, so the names and the texts share one.
    node_vectors = torch.from_numpy(np.empty((graph.node_count, vectors.shape[1]), np.float32))
    means = torch.from_numpy(vectors[zero_index + 1 :]).unflatten(0, (_MEAN_KIND_COUNT, len(non_leaf_nodes)))
    children_text_means, children_name_means, descendants_text_means = means
    _load_vectors(vectors, vector_indices[NAME], node_vectors)
    children_name_means[:] = _multiply_sparse(children[non_leaf_nodes], node_vectors)
    _load_vectors(vectors, vector_indices[TEXT], node_vectors)
    child_centroids = _multiply_sparse(children[non_leaf_nodes], node_vectors)
    children_text_means[:] = normalize(child_centroids, eps=_MIN_NORM)
    descendants_text_means[:] = normalize(
        _multiply_sparse(descendants[non_leaf_nodes], node_vectors), eps=_MIN_NORM
    )
    child_cohesion = np.bincount(non_leaf_nodes, child_centroids.norm(dim=1).numpy(), graph.node_count)
    parent_cosine = np.concatenate(
        [
            torch.linalg.vecdot(_multiply_sparse(parents[rows], node_vectors), node_vectors[rows]).numpy()
            for rows in _iter_chunks(graph.node_count)
        ]
    )
    del node_vectors

    text_features = np.pad(concept_index.text_features, ((0, 1), (0, 0)))
    is_leaf = (child_counts == 0).astype(np.float32)
    feature_columns = [  # Stored weights depend on this order.
        text_features,
        is_leaf,
        np.log1p(child_counts) / 2,
        np.log1p(descendant_counts) / 3,
        children @ is_leaf,
        np.log1p(graph.depths),
        np.log1p(graph.parents.lengths),
        graph.depths == 0,
        graph.depths == 1,
        parent_cosine,
        children @ parent_cosine,
        child_cohesion,
        children @ text_features[:, 0],
    ]
    scalar_features = np.column_stack(feature_columns).astype(np.float32)

    terms = build_node_terms(concept_index.terms, idf_table, children[:, :-1], ancestors[:, :-1])
    return NodeFeatures(vectors, vector_indices, terms, scalar_features, concept_index.sampled_parents)


def _iter_chunks(row_count: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_PER_CHUNK) for start in range(0, row_count, _ROWS_PER_CHUNK))


def _load_vectors(vectors: np.ndarray, vector_indices: np.ndarray, output: Tensor) -> None:
    """Write the rows `vector_indices` of `vectors` to `output`. Torch casts them several times as fast as NumPy."""
    for rows in _iter_chunks(len(output)):
        output[rows] = torch.from_numpy(vectors.take(vector_indices[rows], 0))


def _multiply_sparse(matrix: sparse.csr_array, vectors: Tensor) -> Tensor:
    """Return `matrix @ vectors`, faster than SciPy does."""
    rows = RaggedTensor.from_matrix(matrix)
    return embedding_bag(
        rows.values,
        vectors,
        rows.starts,
        mode="sum",
        per_sample_weights=rows.weights,
        include_last_offset=True,
    )


def _build_adjacency_matrix(adjacency: RaggedArray) -> sparse.csr_array:
    arrays = (
        np.ones(len(adjacency.values), np.float32),
        adjacency.values.astype(np.int32),
        adjacency.starts.astype(np.int32),
    )
    return sparse.csr_array(arrays, (len(adjacency), len(adjacency)))


def _normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / matrix.sum(1).clip(1)) @ matrix

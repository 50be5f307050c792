"""The first ranking pass: an exact search for each query's nearest nodes, by matrix products."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..device import to_tensor
from ..nn.onednn import matmul_transposed
from .inverted_index import InvertedIndex
from .postings import Postings
from .ragged_tensor import RaggedTensor
from .score_keys import merge_top_k_keys, select_top_k_keys
from .tensor_container import TensorContainer, to_cpu_tensor

NAME_WEIGHT = 0.3
"""The retrieval score is the text cosine, plus this times the name cosine, plus the dot product of the terms."""
COSINE_NEIGHBOR_COUNT = 10
_DENSE_TERM_COUNT = 16
_SCORES_PER_TILE = {"cpu": 3 << 23, "cuda": 1 << 28}
_NODES_PER_MATMUL = {"cpu": 2048, "cuda": 1 << 17}


@dataclass(frozen=True)
class NearestNeighbors:
    """Each query's nearest nodes, as packed (score, node) keys, best first."""

    by_retrieval_score: np.ndarray
    """[query_count, neighbor_count], by text, name and terms together."""
    by_cosine: np.ndarray
    """[query_count, COSINE_NEIGHBOR_COUNT], by the text cosine alone."""

    @classmethod
    def merge_partitions(cls, *parts: NearestNeighbors) -> NearestNeighbors:
        """Merge the results of disjoint sets of nodes."""
        if len(parts) == 1:
            return parts[0]
        neighbor_count = parts[0].by_retrieval_score.shape[1]
        return cls(
            merge_top_k_keys([part.by_retrieval_score for part in parts], neighbor_count),
            merge_top_k_keys([part.by_cosine for part in parts], COSINE_NEIGHBOR_COUNT),
        )


@dataclass(frozen=True)
class RetrievalFeatures:
    """The vectors that the search compares, for queries or for nodes."""

    text: np.ndarray
    """[row_count, dimension]"""
    name: np.ndarray
    """[row_count, dimension]"""
    terms: sparse.csr_array | None = None
    """[row_count, term_count], already weighted."""
    excluded_nodes: np.ndarray | None = None
    """[row_count], for queries that are nodes too: each query's own node, which it must not retrieve."""


class NeighborIndex(TensorContainer):
    """The dense vectors of a set of nodes, and an inverted index of their terms."""

    def __init__(
        self, nodes: np.ndarray, features: RetrievalFeatures, postings: Postings | None = None
    ) -> None:
        """`features` has one row for each of `nodes`. `postings` may replace its terms."""
        self.nodes = to_cpu_tensor(nodes)
        self.text_vectors = to_cpu_tensor(features.text)
        self.name_vectors = to_cpu_tensor(features.name)
        if features.terms is not None:
            postings = Postings.from_rows(features.terms)
        self.terms = postings and InvertedIndex.from_postings(postings, _DENSE_TERM_COUNT)

    def find_neighbors(self, queries: RetrievalFeatures, neighbor_count: int) -> NearestNeighbors:
        """Return each query's `neighbor_count` nodes of highest retrieval score, and its nearest by cosine."""
        device, query_count, node_count = self.nodes.device, len(queries.text), len(self.nodes)
        tile_count = math.ceil(query_count * max(node_count, 1) / _SCORES_PER_TILE[device.type])
        tile_size = math.ceil(query_count / tile_count)
        # All tiles share one buffer: on a CPU, the page faults of a new one cost more than selecting from it.
        buffer = torch.empty(tile_size, node_count, device=device)

        by_retrieval_score, by_cosine = [], []
        for start in range(0, query_count, tile_size):
            rows = slice(start, start + tile_size)
            scores = buffer[: query_count - start]
            text_vectors = to_tensor(queries.text[rows], device).float()
            for columns, cosines in _iter_products(text_vectors, [self.text_vectors]):
                scores[:, columns] = cosines
            if queries.excluded_nodes is not None:
                excluded_nodes = to_tensor(queries.excluded_nodes[rows, None], device)
                scores.masked_fill_(excluded_nodes == self.nodes, -torch.inf)
            by_cosine.append(select_top_k_keys(scores, self.nodes, COSINE_NEIGHBOR_COUNT))

            query_parts = [NAME_WEIGHT * to_tensor(queries.name[rows], device).float()]
            node_parts = [self.name_vectors]
            if queries.terms is not None and self.terms:
                query_terms = RaggedTensor.from_matrix(queries.terms[rows]).to(device)
                query_parts.append(self.terms.add_sparse_products(query_terms, scores))
                node_parts.append(self.terms.dense_weights.T)
            for columns, products in _iter_products(torch.cat(query_parts, 1), node_parts):
                scores[:, columns].add_(products)
            by_retrieval_score.append(select_top_k_keys(scores, self.nodes, neighbor_count))
        return NearestNeighbors(np.concatenate(by_retrieval_score), np.concatenate(by_cosine))


def _iter_products(query_vectors: Tensor, node_parts: list[Tensor]) -> Iterator[tuple[slice, Tensor]]:
    """Yield ranges of nodes with their dot products, [query_count, range_size] in fp32.

    A node's vector is its row of all `node_parts`. They are cast in chunks: casting all at once takes longer than
    the product for a single query.
    """
    node_count, chunk_size = len(node_parts[0]), _NODES_PER_MATMUL[query_vectors.device.type]
    buffer = query_vectors.new_empty(min(chunk_size, node_count), query_vectors.shape[1])
    for start in range(0, node_count, chunk_size):
        nodes, node_vectors = slice(start, start + chunk_size), buffer[: node_count - start]
        for columns, part in zip(node_vectors.split([part.shape[1] for part in node_parts], 1), node_parts):
            columns.copy_(part[nodes])
        yield nodes, matmul_transposed(query_vectors, node_vectors, shapes_recur=True)

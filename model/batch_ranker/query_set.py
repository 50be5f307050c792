"""A set of queries that other queries are compared with: a batch, or the queries that the user decided."""

from dataclasses import dataclass

import numpy as np

from ...core.ragged import find_sorted_indices
from ..ranking.retrieval import NeighborIndex, RetrievalFeatures
from ..ranking.score_keys import unpack_keys
from .edge_model import cast_to_float32
from .summaries import QuerySummaries

MAX_QUERY_SET_SIZE = 32_768
"""A larger batch is represented by a sample of about this size, which bounds the memory."""
_PEER_COUNT = 12
_RETRIEVAL_TEMPERATURE = 0.2
_MAX_RETRIEVAL_MARGIN = 0.3


@dataclass(frozen=True)
class Peers:
    """Each query's most similar queries in a `QuerySet`. The matrices are [query_count, peer_count]."""

    rows: np.ndarray
    """Rows of the set, padded with 0."""
    is_present: np.ndarray
    cosines: np.ndarray
    """0 for padding."""
    retrieval_margins: np.ndarray
    """Each peer's retrieval score minus that of the query's best node. Minus infinity for padding."""
    own_rows: np.ndarray
    """[query_count]: the query's own row in the set, or -1."""

    @property
    def weights(self) -> np.ndarray:
        """A softmax of the retrieval scores that includes the query's best node, so a row's sum is below 1."""
        margins = self.retrieval_margins.clip(max=_MAX_RETRIEVAL_MARGIN)
        return normalize_votes(np.exp(margins / _RETRIEVAL_TEMPERATURE))


class QuerySet:
    """Distinct queries, in an order that depends only on their text, with an index for similarity search.

    Attributes:
        summaries: The queries, sorted by key.
        source_rows: [query_count], the row of each in the summaries that the set was built from.
    """

    def __init__(self, summaries: QuerySummaries, is_searched: bool = True) -> None:
        """Without `is_searched`, no index is built, and `find_peers` must not be called."""
        _, self.source_rows = np.unique(summaries.keys, return_index=True)
        self.summaries = summaries = summaries.take_rows(self.source_rows)
        features = RetrievalFeatures(summaries.text_vectors, summaries.name_vectors, summaries.node_terms)
        self._neighbor_index = NeighborIndex(np.arange(len(summaries)), features) if is_searched else None

    def __len__(self) -> int:
        return len(self.summaries)

    def find_peers(self, queries: QuerySummaries) -> Peers:
        """Return the queries of this set that have the highest retrieval scores, except each query itself."""
        assert self._neighbor_index, "find_peers requires is_searched"
        own_rows = find_sorted_indices(self.summaries.keys, queries.keys)
        features = RetrievalFeatures(
            queries.text_vectors, queries.name_vectors, queries.query_terms, own_rows
        )
        scores, rows = unpack_keys(
            self._neighbor_index.find_neighbors(features, _PEER_COUNT).by_retrieval_score
        )
        is_present, rows = rows >= 0, rows.clip(0)
        cosines = is_present * compute_row_cosines(queries.text_vectors, self.summaries.text_vectors[rows])
        return Peers(rows, is_present, cosines, scores - queries.retrieval_scores[:, :1], own_rows)


def select_sample(keys: np.ndarray, total_count: int) -> np.ndarray:
    """Return the indices of those `keys` that are in a sample of about `MAX_QUERY_SET_SIZE` of `total_count`.

    The keys are hashes, so the sample is random and does not depend on the order of the queries.
    """
    return np.flatnonzero(keys % total_count < MAX_QUERY_SET_SIZE)


def normalize_votes(weights: np.ndarray) -> np.ndarray:
    """Divide each row of `weights` by its sum plus 1, so that a row of small weights stays small."""
    return weights / (1 + weights.sum(1, keepdims=True))


def sum_votes(candidates: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return, for each of `candidates` [query_count, candidate_count], the total weight of its votes.

    `nodes` is [query_count, ...], the nodes that each query's votes are for. `weights` broadcasts against it.
    """
    flat_weights = np.broadcast_to(weights, nodes.shape).reshape(len(nodes), -1).astype(np.float32)
    is_match = candidates[:, :, None] == nodes.reshape(len(nodes), 1, -1)
    return np.einsum("qcv,qv->qc", is_match, flat_weights)


def compute_row_cosines(query_vectors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return [query_count, count], from [query_count, dimension] and [query_count, count, dimension]."""
    return (cast_to_float32(vectors) @ cast_to_float32(query_vectors)[..., None])[..., 0]

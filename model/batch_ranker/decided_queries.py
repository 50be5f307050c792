"""Accepted decisions as examples: a query is likely to belong where similar decided queries do."""

import numpy as np

from ...core.ragged import RaggedArray
from ...taxonomy.graph import Graph
from .query_set import Peers, QuerySet, normalize_votes, sum_votes
from .regression import Features
from .summaries import QuerySummaries

_VOTING_PARENT_COUNT = 5
_PSEUDO_COUNT = 0.5


class DecidedQueries:
    """Queries with their accepted parents.

    Attributes:
        queries: The decided queries.
        parents: [query_count, 2], the first and the last accepted parent of each, or -1 if it has only one.
    """

    def __init__(self, summaries: QuerySummaries, accepted_parents: RaggedArray, node_count: int) -> None:
        """Every row of `accepted_parents` must have a parent."""
        self.queries = QuerySet(summaries)
        summaries, accepted = self.queries.summaries, accepted_parents.take_rows(self.queries.source_rows)
        last_parents = np.where(accepted.lengths > 1, accepted.values[accepted.starts[1:] - 1], -1)
        self.parents = np.column_stack([accepted.values[accepted.starts[:-1]], last_parents])
        self._accepted_counts = np.bincount(accepted.values, minlength=node_count)
        self._expected_counts = np.bincount(
            summaries.parents.clip(0).ravel(), summaries.parent_probabilities.ravel(), node_count
        )

    def get_peer_parents(self, peers: Peers) -> np.ndarray:
        """Return the accepted parents of `peers`: [query_count, peer_count, 2], padded with -1."""
        return np.where(peers.is_present[..., None], self.parents[peers.rows], -1)

    def compute_features(
        self, graph: Graph, queries: QuerySummaries, peers: Peers, candidates: np.ndarray
    ) -> Features:
        """Return the features of `candidates`, each [query_count, candidate_count]."""
        decided, peer_parents = self.queries.summaries, self.get_peer_parents(peers)
        cosine_weights = normalize_votes(3 * peers.cosines.clip(0) ** 3)[..., None]
        is_match = (candidates[:, :, None, None] == peer_parents[:, None]).any(3)
        has_same_neighbor = decided.retrieved_nodes[peers.rows, 0] == queries.retrieved_nodes[:, :1]
        predicted_parents = decided.parents[peers.rows, :_VOTING_PARENT_COUNT]
        predicted_votes = decided.parent_probabilities[peers.rows, :_VOTING_PARENT_COUNT] * cosine_weights
        counts = self._accepted_counts[candidates]
        child_counts = np.bincount(graph.first_parents[:-1], self._accepted_counts[:-1], graph.node_count)
        sibling_counts = (child_counts[graph.first_parents[candidates]] - counts).clip(0)
        return {
            "decided_votes": np.sqrt(sum_votes(candidates, peer_parents, peers.weights[..., None])),
            "decided_cosine_votes": np.sqrt(sum_votes(candidates, peer_parents, cosine_weights)),
            "decided_predicted_votes": np.sqrt(sum_votes(candidates, predicted_parents, predicted_votes)),
            "decided_max_cosine": (is_match * peers.cosines[:, None]).max(2),
            "decided_same_neighbor": sum_votes(candidates, peer_parents, has_same_neighbor[..., None]).clip(
                max=3
            )
            / 2,
            "decided_count_ratio": np.log(
                (counts + _PSEUDO_COUNT) / (self._expected_counts[candidates] + _PSEUDO_COUNT)
            )
            / 2,
            "decided_child_count": np.log1p(child_counts[candidates]) / 2,
            "decided_sibling_count": np.log1p(sibling_counts) / 2,
        }

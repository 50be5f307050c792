"""What a batch as a whole shows: which nodes its queries gather at, and which kind of growth it is."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ...taxonomy.graph import Graph
from ..feature_ranker.index import FeatureRankerIndex
from .edge_model import EdgeModel
from .query_set import QuerySet
from .regression import Features
from .summaries import QuerySummaries
from .term_features import HEAD_WORD_MATCH, NAME_SUFFIX_MATCH, compute_candidate_overlaps

_PRIOR_QUERY_COUNT = 20
"""Means over a batch shrink toward zero as if this many more queries had the value 0."""
_CONFIDENT_PROBABILITY = 0.6
_VOTING_NEIGHBOR_COUNT = 4
_VOTE_TEMPERATURE = 0.1


@dataclass(frozen=True)
class BatchContext:
    """The queries of one batch, with statistics over all of them."""

    queries: QuerySet
    edge_model: EdgeModel | None
    """None for a single query without feedback, whose first-stage ranking is not corrected. Its summary
    needs no terms."""
    subtree_votes: np.ndarray
    """[node_count]: the sum of all queries' `compute_subtree_votes`."""
    nearest_counts: np.ndarray
    """[node_count]: the number of queries whose nearest node by cosine is this node."""
    statistics: Features
    """Scalars that predict the fraction of the batch that belongs under existing leaves. They do not
    depend on the first stage's network, whose own estimate repeats its training prior."""
    certainty: float
    """The mean of the first stage's top parent probability minus 0.5. It is low where the taxonomy is hard."""
    reparenting_rate: float
    """The fraction of the batch that the first stage confidently puts above existing concepts."""

    @classmethod
    def from_summaries(
        cls, index: FeatureRankerIndex, edge_model: EdgeModel | None, *parts: QuerySummaries
    ) -> BatchContext:
        """Return the context of the batch that consists of `parts`."""
        query_set = QuerySet(QuerySummaries.concatenate(*parts), is_searched=edge_model is not None)
        queries = query_set.summaries
        indicators = {"batch_size": np.ones(len(queries))}
        if edge_model:
            indicators |= _compute_leaf_indicators(index, queries)
        reparents = (queries.parent_probabilities - queries.leaf_probabilities)[:, 0] > _CONFIDENT_PROBABILITY
        denominator = len(queries) + _PRIOR_QUERY_COUNT
        _, voted_nodes, votes = compute_subtree_votes(index.graph, queries)
        return cls(
            query_set,
            edge_model,
            np.bincount(voted_nodes, votes, index.graph.node_count),
            np.bincount(queries.nearest_nodes[:, 0].clip(0), minlength=index.graph.node_count),
            {"bias": np.array(1.0)}
            | {name: values.sum() / denominator for name, values in indicators.items()},
            float((queries.parent_probabilities[:, 0] - 0.5).sum() / denominator),
            float(reparents.sum() / denominator),
        )


def _compute_leaf_indicators(index: FeatureRankerIndex, queries: QuerySummaries) -> Features:
    """Return the evidence that each query refines an existing leaf, each [query_count]."""
    overlaps = compute_candidate_overlaps(index, queries, queries.retrieved_nodes[:, :1].clip(0))[:, 0]
    retrieves_leaf = index.graph.children.lengths[queries.retrieved_nodes[:, 0]] == 0
    return {
        "ends_with_leaf_name": retrieves_leaf & (overlaps[:, NAME_SUFFIX_MATCH] > 0),
        "shares_leaf_head_word": retrieves_leaf & (overlaps[:, HEAD_WORD_MATCH] > 0),
        "leaf_cosine_margin": retrieves_leaf * 5 * (queries.cosines[:, 0] - queries.cosines[:, 2]),
    }


def compute_neighbor_votes(queries: QuerySummaries) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's first retrieved nodes, and weights that sum to 1. Both are [query_count, neighbor_count]."""
    scores = queries.retrieval_scores[:, :_VOTING_NEIGHBOR_COUNT]
    return queries.retrieved_nodes[:, :_VOTING_NEIGHBOR_COUNT], softmax(scores / _VOTE_TEMPERATURE, axis=1)


def compute_subtree_votes(graph: Graph, queries: QuerySummaries) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `compute_neighbor_votes`, with each vote repeated for the ancestors of its node.

    Returns:
        The query, the node and the weight of each vote. All are [vote_count].
    """
    neighbors, weights = compute_neighbor_votes(queries)
    query_indices, _ = selection = np.nonzero(neighbors >= 0)
    neighbor_indices, ancestors = graph.ancestors.expand_rows(neighbors[selection])
    vote_indices = np.append(np.arange(len(query_indices)), neighbor_indices)
    return (
        query_indices[vote_indices],
        np.append(neighbors[selection], ancestors),
        weights[selection][vote_indices],
    )

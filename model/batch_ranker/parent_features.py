"""Selects each query's candidate parents, and computes their features."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from ..feature_ranker.index import FeatureRankerIndex
from ..feature_ranker.node_features import CHILDREN_TEXT, NAME, TEXT
from ..feature_ranker.term_overlaps import RETRIEVAL_WEIGHTS
from ..ranking.retrieval import NAME_WEIGHT
from . import term_features
from .batch_context import BatchContext, compute_neighbor_votes, compute_subtree_votes
from .decided_queries import DecidedQueries
from .edge_model import EdgeModel, cast_to_float32, get_node_vectors
from .query_set import Peers, compute_row_cosines, sum_votes
from .regression import MASKED_LOGIT, Features
from .summaries import QuerySummaries

MIN_PROBABILITY = 1e-4
"""Added to the first stage's probabilities, so that a parent that it overlooks can still be ranked first."""
_CANDIDATE_COUNT = 32
_VOTING_PARENT_COUNT = 5
_MAX_GENERALITY_GAP = 0.5
"""A parent must be more general than its child, but a larger gap is no further evidence."""
_PSEUDO_COUNT = 0.5


@dataclass(frozen=True)
class ParentCandidates:
    """Every array is [query_count, candidate_count]."""

    nodes: np.ndarray
    """Padded with -1."""
    probabilities: np.ndarray
    """The first stage's probability of each parent."""
    leaf_probabilities: np.ndarray
    """The first stage's probability of each parent's leaf position."""
    batch_features: Features = field(default_factory=dict)
    """What real additions and the rest of the batch show."""
    local_features: Features = field(default_factory=dict)
    """Their weights differ between taxonomies, so they are learned from the user's decisions alone."""
    decision_features: Features = field(default_factory=dict)
    """Empty without accepted decisions."""

    @property
    def first_stage_logits(self) -> np.ndarray:
        """The log of `probabilities`, and `MASKED_LOGIT` for padding."""
        return np.where(self.nodes >= 0, np.log(self.probabilities + MIN_PROBABILITY), MASKED_LOGIT)


def build_parent_candidates(
    index: FeatureRankerIndex,
    queries: QuerySummaries,
    context: BatchContext,
    leaf_logit: float,
    decided: DecidedQueries | None,
    required_parents: np.ndarray,
) -> ParentCandidates:
    """Return the parents that the first stage, the nearest nodes, the batch and the decisions propose.

    They have no features if `context` has no edge model.

    Args:
        leaf_logit: The log-odds that a query of this batch belongs under an existing leaf.
        required_parents: [query_count, any], padded with -1. They are candidates if the position filter allows them.
    """
    peers, batch = context.edge_model and context.queries.find_peers(queries), context.queries.summaries
    decided_peers = decided.queries.find_peers(queries) if decided else None
    proposals = [  # By descending priority.
        required_parents,
        queries.parents[:, :12],
        queries.retrieved_nodes[:, :6],
        queries.nearest_nodes[:, :3],
        *([decided.get_peer_parents(decided_peers)[:, :5, 0]] if decided and decided_peers else []),
        *(
            np.where(peers.is_present, peer_nodes[peers.rows, 0], -1)[:, :4]
            for peer_nodes in (batch.parents, batch.retrieved_nodes)
            if peers
        ),
        queries.retrieved_nodes[:, 6:],
        queries.parents[:, 12:_CANDIDATE_COUNT],
    ]
    nodes = _select_distinct_nodes(np.hstack(proposals), index.position_filter.allowed_nodes)
    candidates = nodes.clip(0)
    probabilities = sum_votes(candidates, queries.parents, queries.parent_probabilities)
    result = ParentCandidates(
        nodes, probabilities, sum_votes(candidates, queries.parents, queries.leaf_probabilities)
    )
    if not (context.edge_model and peers):
        return result
    overlaps = term_features.compute_candidate_overlaps(index, queries, candidates)
    return replace(
        result,
        batch_features=_compute_pair_features(index, queries, candidates, probabilities, overlaps, leaf_logit)
        | _compute_edge_features(index, queries, candidates, context.edge_model)
        | _compute_peer_features(index, queries, candidates, context, peers),
        local_features=_compute_local_features(index, queries, candidates, overlaps),
        decision_features=decided.compute_features(index.graph, queries, decided_peers, candidates)
        if decided and decided_peers
        else {},
    )


def _select_distinct_nodes(proposals: np.ndarray, allowed_nodes: np.ndarray | None) -> np.ndarray:
    """Return the first `_CANDIDATE_COUNT` distinct, allowed nodes of each row, padded with -1."""
    is_skipped = (proposals < 0) | np.tril(proposals[:, :, None] == proposals[:, None, :], -1).any(2)
    if allowed_nodes is not None:
        is_skipped |= ~allowed_nodes[proposals]
    columns = np.argsort(is_skipped, axis=1, kind="stable")[:, :_CANDIDATE_COUNT]
    return np.take_along_axis(np.where(is_skipped, -1, proposals), columns, 1)


def _compute_cosines(
    index: FeatureRankerIndex, vectors: np.ndarray, kind: int, candidates: np.ndarray
) -> np.ndarray:
    return compute_row_cosines(vectors, get_node_vectors(index, kind, candidates))


def _compute_pair_features(
    index: FeatureRankerIndex,
    queries: QuerySummaries,
    candidates: np.ndarray,
    probabilities: np.ndarray,
    overlaps: np.ndarray,
    leaf_logit: float,
) -> Features:
    """The first stage learns from held-out concepts. Real additions refine their nearest node more often."""
    graph = index.graph
    is_leaf = graph.children.lengths == 0
    leaf_child_fractions = np.bincount(
        graph.edge_parents, is_leaf[graph.edge_children], graph.node_count
    ) / graph.children.lengths.clip(1)
    retrieval_scores = (
        _compute_cosines(index, queries.text_vectors, TEXT, candidates)
        + NAME_WEIGHT * _compute_cosines(index, queries.name_vectors, NAME, candidates)
        + overlaps @ RETRIEVAL_WEIGHTS
    )
    margins = 2 * (retrieval_scores - queries.retrieval_scores[:, :1])
    log_probabilities = np.log(probabilities + MIN_PROBABILITY) / 3
    name_coverage = overlaps[..., term_features.NAME_COVERAGE]
    reciprocal_ranks = 1 / np.arange(1, queries.nearest_nodes.shape[1] + 1)
    return {
        "log_probability": log_probabilities,
        "log_probability_by_leaf_rate": log_probabilities * leaf_logit,
        "root_probability": np.sqrt(probabilities),
        "child_probability": np.sqrt(
            sum_votes(candidates, graph.first_parents[queries.parents], queries.parent_probabilities)
        ),
        "is_leaf": is_leaf[candidates] * 1.0,
        "is_leaf_by_leaf_rate": is_leaf[candidates] * leaf_logit,
        "leaf_child_fraction": leaf_child_fractions[candidates],
        "retrieval_margin": margins,
        "retrieval_margin_of_leaf": margins * is_leaf[candidates],
        "retrieval_margin_by_leaf_rate": margins * leaf_logit,
        "reciprocal_cosine_rank": sum_votes(candidates, queries.nearest_nodes, reciprocal_ranks),
        "name_coverage": name_coverage,
        "name_coverage_of_leaf": name_coverage * is_leaf[candidates],
    }


def _compute_edge_features(
    index: FeatureRankerIndex, queries: QuerySummaries, candidates: np.ndarray, edge_model: EdgeModel
) -> Features:
    """The taxonomy's own edges show how its children differ from their parents."""
    vectors, parent_vectors = cast_to_float32(queries.text_vectors), get_node_vectors(index, TEXT, candidates)
    is_leaf = index.graph.children.lengths[candidates] == 0
    return {
        "generality_gap": edge_model.compute_generality_gaps(vectors, parent_vectors).clip(
            max=_MAX_GENERALITY_GAP
        ),
        "likelihood": 3 * edge_model.compute_likelihoods(vectors, parent_vectors),
        "non_leaf_score_of_leaf": 5 * (parent_vectors @ edge_model.non_leaf_weights) * is_leaf,
    }


def _compute_region_ratios(
    index: FeatureRankerIndex,
    queries: QuerySummaries,
    candidates: np.ndarray,
    context: BatchContext,
    peers: Peers,
) -> np.ndarray:
    """Return the other queries' votes for the subtree of each candidate's parent, over those that its size predicts."""
    graph = index.graph
    regions = np.where(candidates == graph.root, graph.root, graph.first_parents[candidates])
    query_indices, nodes, votes = compute_subtree_votes(graph, queries)
    votes_by_query = sparse.csr_array((votes, (query_indices, nodes)), (len(queries), graph.node_count))
    own_votes = votes_by_query[np.arange(len(queries))[:, None], regions].toarray() * (
        peers.own_rows[:, None] >= 0
    )
    sizes = 1 + np.bincount(graph.ancestors.values, minlength=graph.node_count)
    expected_votes = (len(context.queries) - 1) / graph.node_count * sizes[regions]
    return ((context.subtree_votes[regions] - own_votes).clip(0) + 1) / (expected_votes + 1)


def _compute_peer_features(
    index: FeatureRankerIndex,
    queries: QuerySummaries,
    candidates: np.ndarray,
    context: BatchContext,
    peers: Peers,
) -> Features:
    """Additions come in groups, so the other queries of a batch vote for parents."""
    batch, weights = context.queries.summaries, peers.weights[..., None]
    parent_votes = batch.parent_probabilities[peers.rows, :_VOTING_PARENT_COUNT] * weights
    neighbors, neighbor_votes = compute_neighbor_votes(batch)
    is_own_vote = (peers.own_rows[:, None] >= 0) & (candidates == queries.nearest_nodes[:, :1])
    counts = (context.nearest_counts[candidates] - is_own_vote).clip(0)
    expected_counts = (
        (len(batch) - 1) / index.graph.node_count * (1 + index.graph.children.lengths[candidates])
    )
    return {
        "peer_parent_votes": np.sqrt(
            sum_votes(candidates, batch.parents[peers.rows, :_VOTING_PARENT_COUNT], parent_votes)
        ),
        "peer_neighbor_votes": np.sqrt(
            sum_votes(candidates, neighbors[peers.rows], neighbor_votes[peers.rows] * weights)
        ),
        "nearest_count": np.log1p(counts),
        "nearest_count_ratio": np.log((counts + _PSEUDO_COUNT) / (expected_counts + _PSEUDO_COUNT)) / 2,
        "region_count_ratio": np.log(_compute_region_ratios(index, queries, candidates, context, peers)),
    }


def _compute_local_features(
    index: FeatureRankerIndex, queries: QuerySummaries, candidates: np.ndarray, overlaps: np.ndarray
) -> Features:
    graph = index.graph
    overlap_columns = {
        "name_in_definition": term_features.NAME_IN_DEFINITION,
        "name_suffix": term_features.NAME_SUFFIX_MATCH,
        "head_word": term_features.HEAD_WORD_MATCH,
        "first_word": term_features.FIRST_WORD_MATCH,
        "child_head_word": term_features.CHILD_HEAD_WORD_MATCH,
        "child_first_word": term_features.CHILD_FIRST_WORD_MATCH,
        "ancestor_name_coverage": term_features.ANCESTOR_NAME_COVERAGE,
    }
    return {name: overlaps[..., column].clip(max=1) for name, column in overlap_columns.items()} | {
        "child_cosine": _compute_cosines(index, queries.text_vectors, CHILDREN_TEXT, candidates),
        "child_count": np.log1p(graph.children.lengths[candidates]) / 2,
        "depth": np.log1p(graph.depths[candidates]),
    }

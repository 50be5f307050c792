"""Estimates for each query the probability that one of its peers in the batch is its parent."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..feature_ranker.concept_index import CONJUNCTION_COUNT_COLUMN, WORD_COUNT_COLUMN
from ..feature_ranker.term_overlaps import OVERLAPS, Weighting
from ..feature_ranker.term_vectors import HASH_BITS, TermField
from .batch_context import BatchContext
from .edge_model import cast_to_float32
from .query_set import Peers
from .regression import MASKED_LOGIT, Features, compute_logits
from .summaries import QuerySummaries
from .weights import BatchRankerWeights

type _WeightedField = tuple[TermField, Weighting]

_BLOCK_BY_FIELD = {
    (overlap.query_field, overlap.query_weighting): block for block, overlap in enumerate(OVERLAPS)
}
_NAMES: _WeightedField = TermField.NAMES, "raw"
_NAME_WORDS: _WeightedField = TermField.NAME_WORDS, "raw"
_WEIGHTED_NAME_WORDS: _WeightedField = TermField.NAME_WORDS, "idf_l1"
_OPENING_WORDS: _WeightedField = TermField.OPENING_WORDS, "idf_l2"
_ALL_WORDS: _WeightedField = TermField.ALL_WORDS, "idf_l2"
_FIELDS_BY_OVERLAP: dict[str, tuple[_WeightedField, _WeightedField]] = {
    "name_in_definition": ((TermField.DEFINITION_PHRASES, "raw"), _NAMES),
    "name_suffix": ((TermField.NAME_SUFFIXES, "raw"), _NAMES),
    "reverse_name_in_name": (_NAMES, (TermField.NAME_PHRASES, "raw")),
    "all_words": (_ALL_WORDS, _ALL_WORDS),
    "name_coverage": (_WEIGHTED_NAME_WORDS, _NAME_WORDS),
    "parent_name_coverage": (_NAME_WORDS, _WEIGHTED_NAME_WORDS),
    "opening_words": (_OPENING_WORDS, _OPENING_WORDS),
    "name_in_opening_words": (_OPENING_WORDS, _WEIGHTED_NAME_WORDS),
    "reverse_name_in_opening_words": (_WEIGHTED_NAME_WORDS, _OPENING_WORDS),
}
"""The term field of the query, and that of the peer."""
_FULL_COVERAGE = 0.99
_MAX_LEAF_LOGIT = 3.0


class LinkProposals(NamedTuple):
    """Each query's most probable parent in the batch. Every array is [query_count]."""

    query_keys: np.ndarray
    parent_keys: np.ndarray
    probabilities: np.ndarray


def propose_links(
    weights: BatchRankerWeights, context: BatchContext, queries: QuerySummaries
) -> LinkProposals:
    """Return the proposals for `queries`. The parents are among the queries of `context`."""
    peers = context.queries.find_peers(queries)
    logits = compute_logits(compute_link_features(weights, context, queries, peers), weights.link)
    probabilities = softmax(logits + compute_link_offsets(peers), axis=1)[:, :-1]
    parent_rows = peers.rows[np.arange(len(queries)), probabilities.argmax(1)]
    return LinkProposals(queries.keys, context.queries.summaries.keys[parent_rows], probabilities.max(1))


def compute_link_offsets(peers: Peers) -> np.ndarray:
    """Return the logits at zero weights, in the shape of `compute_link_features`. They mask the padding."""
    return np.pad(np.where(peers.is_present, 0, MASKED_LOGIT), ((0, 0), (0, 1)))


def compute_link_features(
    weights: BatchRankerWeights, context: BatchContext, queries: QuerySummaries, peers: Peers
) -> Features:
    """Return the inputs of `weights.link`, each [query_count, peer_count + 1].

    The last column is zero. It stands for a parent that is in the taxonomy.
    """
    batch, edge_model = context.queries.summaries, context.edge_model
    assert edge_model, "links require a context with an edge model"
    vectors, peer_vectors = map(cast_to_float32, (queries.text_vectors, batch.text_vectors[peers.rows]))
    overlaps = _compute_overlaps(queries.query_terms, batch.query_terms, peers.rows)
    text_features, peer_text_features = queries.text_features[:, None], batch.text_features[peers.rows]
    word_count_gaps = (text_features - peer_text_features)[..., WORD_COUNT_COLUMN]
    features = overlaps | {
        "bias": 1.0,
        # A batch that gives existing leaves their first children adds one level, and rarely a second below it.
        "leaf_rate": min(compute_logits(context.statistics, weights.leaf_rate), _MAX_LEAF_LOGIT) / 2,
        "cosine": 2 * peers.cosines - 1,
        "retrieval_margin": (2 * peers.retrieval_margins).clip(-1.5, 1),
        "reciprocal_rank": 1 / np.arange(1, peers.rows.shape[1] + 1),
        "generality_gap": edge_model.compute_generality_gaps(vectors, peer_vectors),
        "likelihood": 3 * edge_model.compute_likelihoods(vectors, peer_vectors),
        "non_leaf_score_gap": 5 * (peer_vectors - vectors[:, None]) @ edge_model.non_leaf_weights,
        "contains_name": (overlaps["parent_name_coverage"] > _FULL_COVERAGE)
        & (overlaps["name_coverage"] < _FULL_COVERAGE),
        "word_count_gap": word_count_gaps,
        "same_word_count": word_count_gaps == 0,
        "conjunction_count": peer_text_features[..., CONJUNCTION_COUNT_COLUMN],
    }
    return {
        name: np.pad(np.broadcast_to(values, peers.rows.shape).astype(np.float32), ((0, 0), (0, 1)))
        for name, values in features.items()
    }


def _compute_overlaps(
    query_terms: sparse.csr_array, batch_terms: sparse.csr_array, peer_rows: np.ndarray
) -> Features:
    """Return the term overlaps of each query with the rows `peer_rows` of `batch_terms`, in their shape."""

    def get_field_terms(terms: sparse.csr_array, field: _WeightedField) -> sparse.csr_array:
        block = _BLOCK_BY_FIELD[field]
        return terms[:, block << HASH_BITS : (block + 1) << HASH_BITS]

    query_rows = np.repeat(np.arange(len(peer_rows)), peer_rows.shape[1])
    distinct_rows, peer_indices = np.unique(peer_rows.ravel(), return_inverse=True)
    peer_terms, overlaps = batch_terms[distinct_rows], {}
    for name, (query_field, peer_field) in _FIELDS_BY_OVERLAP.items():
        products = get_field_terms(query_terms, query_field)[query_rows].multiply(
            get_field_terms(peer_terms, peer_field)[peer_indices]
        )
        overlaps[name] = products.sum(1).reshape(peer_rows.shape).clip(max=1)
    return overlaps

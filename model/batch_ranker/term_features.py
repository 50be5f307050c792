"""The first stage's lexical features, for a matrix of candidate nodes."""

import numpy as np

from ..feature_ranker.index import FeatureRankerIndex
from ..feature_ranker.term_overlaps import compute_overlaps
from .summaries import QuerySummaries

# Indices into `OVERLAPS`.
NAME_IN_DEFINITION = 0
NAME_SUFFIX_MATCH = 2
HEAD_WORD_MATCH = 7
FIRST_WORD_MATCH = 8
NAME_COVERAGE = 10
CHILD_HEAD_WORD_MATCH = 18
CHILD_FIRST_WORD_MATCH = 19
ANCESTOR_NAME_COVERAGE = 21


def compute_candidate_overlaps(
    index: FeatureRankerIndex, queries: QuerySummaries, nodes: np.ndarray
) -> np.ndarray:
    """Return each query's overlaps with its row of `nodes`: [query_count, candidate_count, overlap_count]."""
    query_indices = np.repeat(np.arange(len(nodes)), nodes.shape[1])
    overlaps = compute_overlaps(queries.query_terms, index.node_features.terms, query_indices, nodes.ravel())
    return overlaps.reshape(*nodes.shape, -1) * index.network.settings.words

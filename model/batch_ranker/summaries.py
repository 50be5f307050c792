"""What the batch ranker needs to know about each query: its text, and the first stage's result."""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ...core.hashing import hash_texts
from ...core.ragged import get_group_offsets
from ...taxonomy.concepts import Concepts
from ...taxonomy.graph import LEAF
from ..feature_ranker.concept_index import compute_text_features
from ..feature_ranker.index import FeatureRankerIndex
from ..feature_ranker.term_overlaps import build_query_terms, build_retrieval_terms
from ..feature_ranker.term_vectors import TermVectors
from ..ranking.query_block import QueryBlock
from ..ranking.score_keys import unpack_keys
from ..ranking.top_k import TopKResult
from ..text.sentences import build_description_sentences, build_name_sentences, hash_sentences
from .regression import MASKED_LOGIT

POSITION_COUNT = 128
"""The batch ranker reads this many of a query's top positions, whatever `top_k` is requested."""
PARENT_COUNT = 48
NEIGHBOR_COUNT = 10


@dataclass(frozen=True)
class QuerySummaries:
    """One row for each query. Nodes are padded with -1."""

    keys: np.ndarray
    """[query_count]: a hash of the text, which identifies a query whatever its id and its row."""
    text_vectors: np.ndarray
    """[query_count, dimension]"""
    name_vectors: np.ndarray
    """[query_count, dimension]"""
    text_features: np.ndarray
    """[query_count, TEXT_FEATURE_COUNT]"""
    query_terms: sparse.csr_array
    """[query_count, term_count]"""
    node_terms: sparse.csr_array
    """[query_count, term_count]: the terms by which the query would be retrieved if it were a node."""
    parents: np.ndarray
    """[query_count, PARENT_COUNT]: the parents of the top positions, most probable first."""
    parent_probabilities: np.ndarray
    """[query_count, PARENT_COUNT]: the softmax of the positions' scores, summed by parent."""
    leaf_probabilities: np.ndarray
    """[query_count, PARENT_COUNT]: the part of each sum that the parent's leaf position has."""
    retrieved_nodes: np.ndarray
    """[query_count, NEIGHBOR_COUNT], by retrieval score."""
    retrieval_scores: np.ndarray
    """[query_count, NEIGHBOR_COUNT]"""
    nearest_nodes: np.ndarray
    """[query_count, NEIGHBOR_COUNT], by cosine."""
    cosines: np.ndarray
    """[query_count, NEIGHBOR_COUNT]"""

    def __len__(self) -> int:
        return len(self.keys)

    @classmethod
    def concatenate(cls, *parts: QuerySummaries) -> QuerySummaries:
        """Return the rows of all `parts`, in order."""
        return cls(*map(_concatenate_rows, zip(*(part._get_columns() for part in parts))))

    def take_rows(self, rows: np.ndarray) -> QuerySummaries:
        """Return the queries at the indices `rows`."""
        return QuerySummaries(*(column[rows] for column in self._get_columns()))

    def map_nodes(self, node_map: np.ndarray) -> QuerySummaries:
        """Return the summaries with each node replaced by its entry in `node_map`, [node_count]."""
        padded_map = np.append(node_map, -1)
        return replace(
            self,
            parents=padded_map[self.parents],
            retrieved_nodes=padded_map[self.retrieved_nodes],
            nearest_nodes=padded_map[self.nearest_nodes],
        )

    def _get_columns(self) -> list[np.ndarray]:
        return [getattr(self, field.name) for field in fields(self)]


def compute_query_keys(concepts: Concepts) -> np.ndarray:
    """Return `QuerySummaries.keys`, [concept_count]."""
    return hash_texts(
        [
            "\n".join([name, description, *synonyms])
            for name, description, synonyms in zip(concepts.names, concepts.descriptions, concepts.synonyms)
        ]
    )


def summarize_queries(
    index: FeatureRankerIndex, block: QueryBlock, result: TopKResult, include_terms: bool = True
) -> QuerySummaries:
    """Return the summaries of the queries of `block`, whose first-stage ranking is `result`.

    Without `include_terms`, the term matrices are empty. They take most of the time for a single query.
    """
    concepts, preprocessor = block.concepts, index.preprocessor
    query_terms = node_terms = sparse.csr_array((len(concepts), 1), dtype=np.float32)
    if include_terms:
        term_vectors = TermVectors.from_concepts(concepts, language=preprocessor.language)
        query_terms = build_query_terms(term_vectors, preprocessor.idf_table)
        node_terms = build_retrieval_terms(term_vectors, preprocessor.idf_table)
    retrieval_scores, retrieved_nodes = unpack_keys(result.neighbors.by_retrieval_score[:, :NEIGHBOR_COUNT])
    cosines, nearest_nodes = unpack_keys(result.neighbors.by_cosine[:, :NEIGHBOR_COUNT])
    return QuerySummaries(
        compute_query_keys(concepts),
        block.embeddings[hash_sentences(build_description_sentences(concepts))],
        block.embeddings[hash_sentences(build_name_sentences(concepts))],
        compute_text_features(concepts),
        query_terms,
        node_terms,
        *_sum_by_parent(index, result),
        retrieved_nodes,
        retrieval_scores.clip(-1),
        nearest_nodes,
        cosines.clip(-1),
    )


def _sum_by_parent(
    index: FeatureRankerIndex, result: TopKResult
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `parents`, `parent_probabilities` and `leaf_probabilities`."""
    scores, position_ids = unpack_keys(result.keys[:, :POSITION_COUNT])
    query_indices, _ = selection = np.nonzero(position_ids >= 0)
    probabilities = softmax(scores.clip(MASKED_LOGIT), axis=1)[selection]
    parents, children = index.positions.get_node_pairs(position_ids[selection])
    pair_keys, pair_indices = np.unique(query_indices * index.graph.node_count + parents, return_inverse=True)
    pair_queries, pair_parents = np.divmod(pair_keys, index.graph.node_count)
    totals = np.bincount(pair_indices, probabilities)
    leaf_totals = np.bincount(pair_indices, probabilities * (children == LEAF))

    order, ranks = np.lexsort((-totals, pair_queries)), get_group_offsets(pair_queries)
    order, ranks = order[ranks < PARENT_COUNT], ranks[ranks < PARENT_COUNT]
    shape = len(scores), PARENT_COUNT
    matrices = np.full(shape, -1), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for matrix, values in zip(matrices, (pair_parents, totals, leaf_totals)):
        matrix[pair_queries[order], ranks] = values[order]
    return matrices


def _concatenate_rows(columns: tuple[np.ndarray, ...]) -> np.ndarray:
    return sparse.vstack(columns, format="csr") if sparse.issparse(columns[0]) else np.concatenate(columns)

"""The input of both ranking passes: the work on a block of queries that is done once, on a CPU."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...taxonomy.concepts import Concepts
from ..ranking.ragged_tensor import RaggedTensor, select_rows
from ..ranking.retrieval import NearestNeighbors, RetrievalFeatures
from ..ranking.score_keys import unpack_keys
from ..ranking.tensor_container import TensorContainer, to_cpu_tensor
from ..text.embedding_table import EmbeddingTable
from ..text.sentences import build_description_sentences, build_name_sentences, hash_sentences
from .concept_index import TEXT_FEATURE_COUNT, compute_text_features
from .corpus_features import CorpusPathFeatures
from .term_overlaps import IdfTable, build_query_terms
from .term_vectors import TermVectors

QUERY_FEATURE_COUNT = TEXT_FEATURE_COUNT + 4
MAX_RETRIEVAL_SCORE_COLUMN, MAX_COSINE_COLUMN = 0, 1
"""Columns of the query features."""


@dataclass(frozen=True)
class FeatureRankerQueries(TensorContainer):
    """The input of the second pass. Its nodes are those of the taxonomy, not of a partition."""

    text_vectors: Tensor
    """[query_count, dimension], float16."""
    name_vectors: Tensor
    """[query_count, dimension], float16."""
    query_features: Tensor
    """[query_count, QUERY_FEATURE_COUNT]"""
    retrieved_nodes: Tensor
    """[query_count, retrieved_count], best first, padded with -1."""
    retrieval_scores: Tensor
    """[query_count, neighbor_count]: the scores of the first retrieved nodes, which give the kNN features."""
    terms: RaggedTensor
    """The rows of `build_query_terms`."""
    corpus_features: RaggedTensor | None
    """The nodes that a corpus path connects to each query. The weights are the pairs' corpus features."""
    exhaustive: bool
    """Whether every node is scored, not only the candidates. The scores of the candidates are the same either way."""

    def __len__(self) -> int:
        return len(self.query_features)

    def take_rows(self, rows: Tensor) -> FeatureRankerQueries:
        """Return the queries at the indices `rows`."""
        text_vectors, name_vectors, query_features, retrieved_nodes, retrieval_scores = select_rows(
            rows,
            self.text_vectors,
            self.name_vectors,
            self.query_features,
            self.retrieved_nodes,
            self.retrieval_scores,
        )
        return FeatureRankerQueries(
            text_vectors,
            name_vectors,
            query_features,
            retrieved_nodes,
            retrieval_scores,
            self.terms.take_rows(rows),
            self.corpus_features and self.corpus_features.take_rows(rows),
            self.exhaustive,
        )


@dataclass(frozen=True)
class FeatureRankerPreprocessor:
    """Builds the inputs of both ranking passes for a block of queries."""

    idf_table: IdfTable
    neighbor_count: int
    """The number of retrieved nodes that contribute to the kNN features."""
    corpus_features: CorpusPathFeatures | None
    language: str | None

    def build_retrieval_features(self, concepts: Concepts, embeddings: EmbeddingTable) -> RetrievalFeatures:
        """Return the text embedding, the name embedding and the terms of each of `concepts`."""
        return RetrievalFeatures(
            text=embeddings[hash_sentences(build_description_sentences(concepts))],
            name=embeddings[hash_sentences(build_name_sentences(concepts))],
            terms=build_query_terms(TermVectors.from_concepts(concepts, self.language), self.idf_table),
        )

    def prepare_queries(
        self,
        concepts: Concepts,
        retrieval_features: RetrievalFeatures,
        neighbors: NearestNeighbors,
        exhaustive: bool,
    ) -> FeatureRankerQueries:
        """Return the queries with their `neighbors`, from which each partition derives its candidates."""
        retrieval_scores, retrieved_nodes = unpack_keys(neighbors.by_retrieval_score)
        retrieval_scores = retrieval_scores[:, : self.neighbor_count]
        corpus_features = None
        if self.corpus_features:
            nodes, features = self.corpus_features.compute_connected_pairs(concepts.names)
            corpus_features = replace(RaggedTensor.from_array(nodes), weights=to_cpu_tensor(features))
        return FeatureRankerQueries(
            text_vectors=to_cpu_tensor(retrieval_features.text),
            name_vectors=to_cpu_tensor(retrieval_features.name),
            query_features=to_cpu_tensor(_compute_query_features(concepts, retrieval_scores, neighbors)),
            retrieved_nodes=to_cpu_tensor(retrieved_nodes, torch.int32),
            retrieval_scores=to_cpu_tensor(np.ascontiguousarray(retrieval_scores)),
            terms=RaggedTensor.from_matrix(retrieval_features.terms),
            corpus_features=corpus_features,
            exhaustive=exhaustive,
        )

    def find_supporting_paths(
        self, names: list[str], query_indices: np.ndarray, parents: np.ndarray, children: np.ndarray
    ) -> list[str | None]:
        """Return the corpus phrase that best supports each position, or None. The arrays are [position_count]."""
        assert self.corpus_features, "supporting paths require a model with a corpus"
        return self.corpus_features.find_supporting_paths(names, query_indices, parents, children)


def _compute_query_features(
    concepts: Concepts, retrieval_scores: np.ndarray, neighbors: NearestNeighbors
) -> np.ndarray:
    """Return [query_count, QUERY_FEATURE_COUNT]. Padding has the score minus infinity, and is clipped to -1."""
    cosines, nearest_scores = unpack_keys(neighbors.by_cosine)[0].clip(-1), retrieval_scores.clip(-1)
    columns = [
        nearest_scores[:, 0],
        cosines[:, 0],
        nearest_scores[:, :5].mean(1),
        nearest_scores[:, -1],
        compute_text_features(concepts),
    ]
    return np.column_stack(columns).astype(np.float32)

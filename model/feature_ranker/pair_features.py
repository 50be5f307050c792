"""The features of (query, node) pairs, computed on the device of one partition."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..ranking.inverted_index import InvertedIndex
from ..ranking.pair_index import PairIndex
from ..ranking.ragged_tensor import RaggedTensor, compute_starts, find_true_indices, select_rows
from ..ranking.retrieval import NAME_WEIGHT
from ..ranking.tensor_container import TensorContainer, to_cpu_tensor
from .candidates import KNN_FEATURE_COUNT, CandidateGraph
from .node_features import NodeFeatures
from .pair_cosines import COSINE_KINDS, compute_pair_cosines
from .queries import MAX_COSINE_COLUMN, MAX_RETRIEVAL_SCORE_COLUMN, FeatureRankerQueries
from .term_overlaps import DENSE_TERM_COUNT, OVERLAPS, RETRIEVAL_WEIGHTS, compute_pair_overlaps

# The columns are the cosines, two margins to the query's best node, the term overlaps, the kNN features and the
# corpus features. Stored weights depend on this order.
TEXT_COSINE_COLUMN, _NAME_COSINE_COLUMN = 0, 1
PAIR_FEATURE_COUNT = len(COSINE_KINDS) + 2 + len(OVERLAPS) + KNN_FEATURE_COUNT
"""Without the corpus features."""


@dataclass(frozen=True)
class QueryNodeFeatures(TensorContainer):
    """(query, node) pairs, grouped by query. A pair is an index into `nodes.values`.

    Links between pairs are stored as index differences, so they stay valid in any subset of the queries.
    """

    nodes: RaggedTensor
    """Each query's nodes, as indices into the partition's nodes."""
    features: Tensor
    """[pair_count, feature_count], float16."""
    parent_offsets: Tensor
    """[pair_count]: the offset to the pair of the node's sampled parent; 0 if there is none."""
    sibling_offsets: RaggedTensor
    """For each pair, the offsets to the pairs of its node's children that are neighbors of the query."""
    query_features: Tensor
    """[query_count, QUERY_FEATURE_COUNT]"""

    @classmethod
    def concatenate(cls, parts: list[QueryNodeFeatures]) -> QueryNodeFeatures:
        """Return the pairs of the queries of all `parts`, in order."""
        return cls(
            RaggedTensor.concatenate([part.nodes for part in parts]),
            torch.cat([part.features for part in parts]),
            torch.cat([part.parent_offsets for part in parts]),
            RaggedTensor.concatenate([part.sibling_offsets for part in parts]),
            torch.cat([part.query_features for part in parts]),
        )

    def take_rows(self, query_indices: Tensor) -> QueryNodeFeatures:
        """Return the pairs of the queries at `query_indices`."""
        _, pair_indices = self.nodes.get_value_indices(query_indices)
        return QueryNodeFeatures(
            self.nodes.take_rows(query_indices),
            self.features.index_select(0, pair_indices),
            self.parent_offsets.index_select(0, pair_indices),
            self.sibling_offsets.take_rows(pair_indices),
            self.query_features.index_select(0, query_indices),
        )


class PairFeatureBuilder(TensorContainer):
    """The data of one partition's nodes from which the pair features are computed."""

    def __init__(self, graph: CandidateGraph, node_features: NodeFeatures, use_terms: bool) -> None:
        """`node_features` has one row for each node of the partition. Without `use_terms`, the overlaps are zero."""
        self.graph = graph
        self.vectors = to_cpu_tensor(node_features.vectors)
        self.vector_indices = to_cpu_tensor(node_features.vector_indices)
        self.sampled_parents = to_cpu_tensor(node_features.sampled_parents, torch.int32)
        self.terms = InvertedIndex.from_postings(node_features.terms, DENSE_TERM_COUNT) if use_terms else None
        self.retrieval_weights = to_cpu_tensor(RETRIEVAL_WEIGHTS)

    def build_features(self, queries: FeatureRankerQueries, candidates: RaggedTensor) -> QueryNodeFeatures:
        """Return the pairs of `queries` with their `candidates`, or with all nodes if they are exhaustive."""
        node_count = self.graph.partition_node_count
        pairs = candidate_pairs = PairIndex(candidates, node_count)
        if queries.exhaustive:
            nodes = torch.arange(node_count, dtype=torch.int32, device=self.vectors.device)
            starts = compute_starts(candidates.starts.new_full((len(queries),), node_count))
            pairs = PairIndex(RaggedTensor(starts, nodes.repeat(len(queries))), node_count)

        cosines = compute_pair_cosines(queries, self.vectors, self.vector_indices, pairs)
        if self.terms:
            overlaps = compute_pair_overlaps(queries.terms, self.terms, pairs)
        else:
            overlaps = cosines.new_zeros(len(pairs), len(OVERLAPS))
        text_cosines, name_cosines = cosines[:, TEXT_COSINE_COLUMN], cosines[:, _NAME_COSINE_COLUMN]
        retrieval_scores = text_cosines + NAME_WEIGHT * name_cosines + overlaps @ self.retrieval_weights
        max_retrieval_scores, max_cosines = select_rows(
            pairs.query_indices,
            queries.query_features[:, MAX_RETRIEVAL_SCORE_COLUMN],
            queries.query_features[:, MAX_COSINE_COLUMN],
        )
        columns = [
            cosines,
            torch.stack([retrieval_scores - max_retrieval_scores, text_cosines - max_cosines], 1),
            overlaps,
            self.graph.compute_knn_features(queries, pairs),
        ]
        if queries.corpus_features:
            columns.append(self._gather_corpus_features(queries.corpus_features, candidate_pairs, pairs))
        return QueryNodeFeatures(
            nodes=pairs.nodes,
            features=torch.cat([column.half() for column in columns], 1),
            parent_offsets=self._compute_parent_offsets(pairs),
            sibling_offsets=self.graph.list_siblings(queries, pairs),
            query_features=queries.query_features,
        )

    def _compute_parent_offsets(self, pairs: PairIndex) -> Tensor:
        parents = self.sampled_parents.index_select(0, pairs.nodes.values)
        parent_pairs = pairs.find_pairs(pairs.query_indices, parents.clamp(min=0))
        offsets = parent_pairs - torch.arange(len(pairs), dtype=torch.int32, device=parents.device)
        return offsets.masked_fill_((parents < 0) | (parent_pairs < 0), 0)

    def _gather_corpus_features(
        self, corpus_features: RaggedTensor, candidate_pairs: PairIndex, pairs: PairIndex
    ) -> Tensor:
        """Return [pair_count, CORPUS_FEATURE_COUNT]. A node that is no candidate gets zeros."""
        entries, nodes = self.graph.own_nodes.expand_rows(corpus_features.values)
        query_indices = corpus_features.row_indices.index_select(0, entries)
        is_candidate = candidate_pairs.find_pairs(query_indices, nodes) >= 0
        entries, query_indices, nodes = select_rows(
            find_true_indices(is_candidate), entries, query_indices, nodes
        )
        values = corpus_features.get_weights(entries)
        features = values.new_zeros(len(pairs), values.shape[1])
        return features.index_copy_(0, pairs.find_pairs(query_indices, nodes).long(), values)

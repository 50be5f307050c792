"""The reranker's inputs: each query's top positions, and the texts and the vectors of their nodes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ...core.ragged import get_sorted_unique
from ...taxonomy.graph import LEAF, Graph
from ...taxonomy.positions import PositionIndex
from ...taxonomy.taxonomy import Taxonomy
from ..device import to_tensor
from ..feature_ranker.index import FeatureRankerIndex
from ..feature_ranker.node_features import CHILDREN_TEXT, NAME, TEXT
from ..ranking.query_block import QueryBlock
from ..ranking.score_keys import unpack_keys
from ..text.sentences import build_description_sentences, hash_sentences

VECTOR_KINDS = (TEXT, NAME, CHILDREN_TEXT)
"""The frozen embeddings of a node that the retriever compares a query with."""
CROSS_ENCODER_POSITION_COUNT = 64
"""The cross-encoder's nodes come from this many of the top positions."""

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class NodeTable:
    """The part of a taxonomy's index that reranking tasks share. The root is the last node, and has no text."""

    graph: Graph
    positions: PositionIndex
    vectors: np.ndarray
    """[vector_count, dimension]"""
    vector_indices: np.ndarray
    """[kind_count, node_count]: rows of `vectors`, as in `NodeFeatures`."""
    sampled_parents: np.ndarray
    """[node_count]: the next node on the ancestor path, or -1."""
    names: pa.Array
    texts: pa.Array
    """The name, the synonyms and the definition of each node."""
    has_description: np.ndarray
    """[node_count]"""


def build_node_table(index: FeatureRankerIndex, taxonomy: Taxonomy) -> NodeTable:
    """Return the table of `taxonomy`, which `index` was built from."""
    concepts, features = taxonomy.concepts, index.node_features
    texts = [sentence.text for sentence in build_description_sentences(concepts)]
    return NodeTable(
        index.graph,
        index.positions,
        features.vectors,
        features.vector_indices,
        features.sampled_parents,
        pa.array([*concepts.names, ""], pa.large_string()),
        pa.array([*texts, ""], pa.large_string()),
        np.array([*map(bool, concepts.descriptions), False]),
    )


@dataclass(frozen=True)
class RerankInput:
    """Each query's top positions, in descending order of the feature ranker's score."""

    query_texts: list[str]
    query_vectors: np.ndarray
    """[query_count, dimension]: the frozen embeddings of `query_texts`."""
    scores: np.ndarray
    """[query_count, position_count], padded with minus infinity."""
    parents: np.ndarray
    """[query_count, position_count]"""
    children: np.ndarray
    """[query_count, position_count]"""

    @classmethod
    def from_top_k_keys(cls, block: QueryBlock, keys: np.ndarray, positions: PositionIndex) -> RerankInput:
        """Unpack `keys`, [query_count, position_count]. Padding repeats the nodes of a row's first position."""
        scores, position_ids = unpack_keys(keys)
        position_ids = np.where(position_ids < 0, position_ids[:, :1], position_ids)
        sentences = build_description_sentences(block.concepts)
        return cls(
            [sentence.text for sentence in sentences],
            block.embeddings[hash_sentences(sentences)],
            scores,
            *positions.get_node_pairs(position_ids),
        )

    def select_rows(self, rows: slice) -> RerankInput:
        """Return the queries in `rows`."""
        return RerankInput(
            self.query_texts[rows],
            self.query_vectors[rows],
            self.scores[rows],
            self.parents[rows],
            self.children[rows],
        )

    def get_unique_nodes(self) -> np.ndarray:
        """Return the nodes of all positions, sorted ascending, without `LEAF`."""
        return get_sorted_unique(np.concatenate([self.parents.ravel(), self.children[self.children != LEAF]]))

    def select_top_nodes(self, node_count: int) -> np.ndarray:
        """Return the first distinct nodes of each query's positions, [query_count, node_count], padded with -1."""
        node_count = min(node_count, 2 * CROSS_ENCODER_POSITION_COUNT)
        top_nodes = np.full((len(self.query_texts), node_count), -1)
        node_pairs = np.stack([self.parents, self.children], 2)[:, :CROSS_ENCODER_POSITION_COUNT]
        for row, ranked_nodes in zip(top_nodes, node_pairs.reshape(len(top_nodes), -1).tolist()):
            distinct_nodes = [node for node in dict.fromkeys(ranked_nodes) if node != LEAF][:node_count]
            row[: len(distinct_nodes)] = distinct_nodes
        return top_nodes


@dataclass(frozen=True)
class RetrieverBatch:
    """Queries, and all the nodes to compare them with."""

    query_texts: list[str]
    node_vectors: Tensor
    """[node_count, len(VECTOR_KINDS) * dimension]"""
    child_counts: Tensor
    """[node_count]"""


@dataclass(frozen=True)
class RetrieverNodes:
    """What the retriever reads of some nodes."""

    vectors: np.ndarray
    """[vector_count, dimension]"""
    vector_indices: np.ndarray
    """[node_count, len(VECTOR_KINDS)]: rows of `vectors`."""
    child_counts: np.ndarray
    """[node_count]"""

    @classmethod
    def from_table(cls, table: NodeTable, nodes: np.ndarray) -> RetrieverNodes:
        """Select `nodes`, without the vectors that they do not use."""
        table_indices = table.vector_indices[np.ix_(VECTOR_KINDS, nodes)].T
        used_indices, vector_indices = np.unique(table_indices, return_inverse=True)
        return cls(table.vectors[used_indices], vector_indices, table.graph.children.lengths[nodes])

    def __len__(self) -> int:
        return len(self.child_counts)

    def build_batch(self, query_texts: list[str]) -> RetrieverBatch:
        """Return the CPU tensors that compare `query_texts` with every node."""
        node_vectors = self.vectors.take(self.vector_indices, 0).reshape(len(self), -1)
        return RetrieverBatch(query_texts, to_tensor(node_vectors, _CPU), to_tensor(self.child_counts, _CPU))

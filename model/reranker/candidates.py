"""The nodes that the cross-encoder reads for each query, and the pseudo-sentences that describe them."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ...taxonomy.graph import LEAF
from ..feature_ranker.node_features import TEXT
from .inputs import NodeTable, RerankInput

_ANCESTOR_COUNT = 2
_CHILD_COUNT = 4
_SEGMENT_PREFIXES = ("", *[" < "] * _ANCESTOR_COUNT, " > ", *["; "] * (_CHILD_COUNT - 1))
"""A pseudo-sentence is "node < parent < grandparent > nearest child; next child". Stored models depend on this."""
_FULL_TEXT_SEGMENTS = [0, 1 + _ANCESTOR_COUNT]
"""The node and its nearest child are given with their definitions, and the other relatives by name."""


@dataclass(frozen=True)
class CrossEncoderBatch:
    """The (query, node) pairs to encode, and the pairs that score each position of their queries."""

    text_pairs: np.ndarray
    """[pair_count], of objects: a query's text, and the list of segments of a node's pseudo-sentence."""
    parent_pair_indices: Tensor
    """[query_count, position_count]: the pair of each position's parent, or `pair_count` if it has none."""
    child_pair_indices: Tensor
    """[query_count, position_count]: the same for its child."""
    is_leaf: Tensor
    """[query_count, position_count]"""
    ranker_scores: Tensor
    """[query_count, position_count], padded with minus infinity."""

    @property
    def is_covered(self) -> Tensor:
        """Whether the cross-encoder reads the parent of each position: [query_count, position_count]."""
        return (self.parent_pair_indices < len(self.text_pairs)) & self.ranker_scores.isfinite()


@dataclass(frozen=True)
class RerankCandidates:
    """Each query's top nodes with their relatives, and the role of those nodes in its top positions."""

    query_texts: list[str]
    segment_texts: pa.Array
    segment_indices: np.ndarray
    """[query_count, top_node_count, segment_count]: indices in `segment_texts`, or -1 for no such node or relative."""
    parent_columns: np.ndarray
    """[query_count, position_count]: the index of each position's parent among the top nodes, or -1."""
    child_columns: np.ndarray
    """[query_count, position_count]: the same for its child."""
    is_leaf: np.ndarray
    """[query_count, position_count]"""
    ranker_scores: np.ndarray
    """[query_count, position_count], padded with minus infinity."""

    @classmethod
    def from_rerank_input(
        cls, rerank_input: RerankInput, table: NodeTable, top_node_count: int
    ) -> RerankCandidates:
        """Describe the first `top_node_count` nodes of each query's positions."""
        top_nodes = rerank_input.select_top_nodes(top_node_count)
        nearest_children = _find_nearest_children(table, top_nodes, rerank_input.query_vectors)
        nodes = np.dstack([top_nodes, *_find_ancestors(table, top_nodes), nearest_children])
        text_indices = nodes.copy()
        text_indices[:, :, _FULL_TEXT_SEGMENTS] += len(table.names)
        used_indices, inverse_indices = np.unique(text_indices[nodes >= 0], return_inverse=True)
        segment_indices = np.full(nodes.shape, -1, np.int32)
        segment_indices[nodes >= 0] = inverse_indices
        name_count = np.searchsorted(used_indices, len(table.names))
        used_names = table.names.take(used_indices[:name_count])
        used_texts = table.texts.take(used_indices[name_count:] - len(table.names))
        return cls(
            rerank_input.query_texts,
            pa.concat_arrays([used_names, used_texts]),
            segment_indices,
            _find_columns(top_nodes, rerank_input.parents),
            _find_columns(top_nodes, rerank_input.children),
            rerank_input.children == LEAF,
            rerank_input.scores,
        )

    def build_batch(self, rows: np.ndarray) -> CrossEncoderBatch:
        """Return the CPU tensors and the texts of the queries at the indices `rows`."""
        segment_indices = self.segment_indices[rows]
        query_indices, columns = np.nonzero(segment_indices[:, :, 0] >= 0)
        pair_count = len(columns)
        # The extra column is the one that -1 selects.
        pair_indices = np.full((len(rows), segment_indices.shape[1] + 1), pair_count)
        pair_indices[query_indices, columns] = np.arange(pair_count)
        query_texts = (self.query_texts[row] for row in rows[query_indices])
        pseudo_sentences = self._build_pseudo_sentences(segment_indices[query_indices, columns])
        return CrossEncoderBatch(
            np.fromiter(zip(query_texts, pseudo_sentences), object, pair_count),
            torch.from_numpy(np.take_along_axis(pair_indices, self.parent_columns[rows], 1)),
            torch.from_numpy(np.take_along_axis(pair_indices, self.child_columns[rows], 1)),
            torch.from_numpy(self.is_leaf[rows]),
            torch.from_numpy(self.ranker_scores[rows]),
        )

    def _build_pseudo_sentences(self, segment_indices: np.ndarray) -> list[list[str]]:
        """Return the segments of each row of `segment_indices`, [pair_count, segment_count]."""
        is_present = segment_indices >= 0
        texts = iter(self.segment_texts.take(segment_indices[is_present]).to_pylist())
        return [
            [prefix + next(texts) for prefix in compress(_SEGMENT_PREFIXES, row_mask)]
            for row_mask in is_present.tolist()
        ]


def _find_ancestors(table: NodeTable, nodes: np.ndarray) -> list[np.ndarray]:
    """Return the parents of `nodes`, then the grandparents, each in the shape of `nodes`. The root becomes -1."""
    ancestors = []
    for _ in range(_ANCESTOR_COUNT):
        parents = table.sampled_parents[nodes]
        nodes = np.where((nodes < 0) | (parents == table.graph.root), -1, parents)
        ancestors.append(nodes)
    return ancestors


def _find_nearest_children(table: NodeTable, top_nodes: np.ndarray, query_vectors: np.ndarray) -> np.ndarray:
    """Return the children most similar to each query, [query_count, top_node_count, _CHILD_COUNT], padded with -1."""
    nearest_children = np.full((*top_nodes.shape, _CHILD_COUNT), -1)
    query_indices, columns = np.nonzero((top_nodes >= 0) & (table.graph.children.lengths[top_nodes] > 0))
    nodes = top_nodes[query_indices, columns]
    order = np.argsort(nodes)
    distinct_nodes, group_starts = np.unique(nodes[order], return_index=True)
    query_vectors = query_vectors.astype(np.float32)
    for node, pairs in zip(distinct_nodes, np.split(order, group_starts[1:])):
        children = table.graph.children[node]
        child_vectors = table.vectors[table.vector_indices[TEXT, children]].astype(np.float32)
        similarities = query_vectors[query_indices[pairs]] @ child_vectors.T
        child_order = np.argsort(-similarities, axis=1, kind="stable")[:, :_CHILD_COUNT]
        nearest_children[query_indices[pairs], columns[pairs], : len(children)] = children[child_order]
    return nearest_children


def _find_columns(top_nodes: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return the index of each of `nodes`, [query_count, position_count], in its row of `top_nodes`, or -1."""
    is_match = nodes[:, :, None] == top_nodes[:, None]
    return np.where(is_match.any(2) & (nodes != LEAF), is_match.argmax(2), -1)

"""Lexical features. Each is a sparse dot product of a query's term field with a field of a node or its relatives.

A term matrix has one block of `2**HASH_BITS` terms for each entry of `OVERLAPS`. Stored weights depend on their
order.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...core.ragged import find_sorted_indices
from ..ranking.inverted_index import InvertedIndex
from ..ranking.pair_index import PairIndex
from ..ranking.postings import Postings
from ..ranking.ragged_tensor import RaggedTensor
from ..ranking.tensor_container import to_cpu_tensor
from .term_vectors import HASH_BITS, HASH_MASK, TermField, TermVectors

type Weighting = Literal["raw", "idf_l2", "idf_l1"]
"""The field's own weights; or those times IDF, normalized to unit length or to unit sum."""


class TermOverlap(NamedTuple):
    """The definition of one lexical feature."""

    query_field: TermField
    node_field: TermField
    query_weighting: Weighting = "raw"
    node_weighting: Weighting = "raw"
    source: Literal["node", "children", "ancestors"] = "node"
    """The concepts whose terms represent the node."""
    retrieval_weight: float = 0
    """The feature's weight in the retrieval score."""


OVERLAPS = (
    TermOverlap(TermField.DEFINITION_PHRASES, TermField.NAMES, retrieval_weight=0.25),
    TermOverlap(TermField.NAME_PHRASES, TermField.NAMES, retrieval_weight=0.2),
    TermOverlap(TermField.NAME_SUFFIXES, TermField.NAMES),
    TermOverlap(TermField.NAMES, TermField.DEFINITION_PHRASES, retrieval_weight=0.25),
    TermOverlap(TermField.NAMES, TermField.NAME_PHRASES),
    TermOverlap(TermField.NAMES, TermField.NAME_SUFFIXES),
    TermOverlap(TermField.NAMES, TermField.NAMES),
    TermOverlap(TermField.HEAD_WORDS, TermField.HEAD_WORDS),
    TermOverlap(TermField.FIRST_WORD, TermField.FIRST_WORD),
    TermOverlap(TermField.ALL_WORDS, TermField.ALL_WORDS, "idf_l2", "idf_l2", retrieval_weight=0.3),
    TermOverlap(TermField.NAME_WORDS, TermField.NAME_WORDS, "idf_l1", "raw"),
    TermOverlap(TermField.NAME_WORDS, TermField.NAME_WORDS, "raw", "idf_l1"),
    TermOverlap(TermField.CHARACTER_NGRAMS, TermField.CHARACTER_NGRAMS, "idf_l2", "idf_l2"),
    TermOverlap(TermField.OPENING_WORDS, TermField.OPENING_WORDS, "idf_l2", "idf_l2"),
    TermOverlap(TermField.OPENING_WORDS, TermField.NAME_WORDS, "idf_l2", "idf_l2"),
    TermOverlap(TermField.OPENING_WORDS, TermField.ALL_WORDS, "idf_l2", "raw"),
    TermOverlap(TermField.ALL_WORDS, TermField.ALL_WORDS, "idf_l2", "idf_l2", source="children"),
    TermOverlap(TermField.OPENING_WORDS, TermField.OPENING_WORDS, "idf_l2", "idf_l2", source="children"),
    TermOverlap(TermField.HEAD_WORDS, TermField.HEAD_WORDS, source="children"),
    TermOverlap(TermField.FIRST_WORD, TermField.FIRST_WORD, source="children"),
    TermOverlap(TermField.NAME_WORDS, TermField.NAME_WORDS, "idf_l1", "raw", source="children"),
    TermOverlap(TermField.NAME_WORDS, TermField.NAME_WORDS, "idf_l1", "raw", source="ancestors"),
    TermOverlap(TermField.DEFINITION_PHRASES, TermField.NAMES, source="ancestors"),
)
RETRIEVAL_WEIGHTS = np.array([overlap.retrieval_weight for overlap in OVERLAPS], np.float32)
DENSE_TERM_COUNT = 128
"""On WordNet's nouns, these terms have nine tenths of the postings that a query matches."""
_MIN_TERM_WEIGHT = 0.01
_QUERIES_PER_CHUNK = 128


@dataclass(frozen=True)
class IdfTable:
    """The inverse document frequencies of the terms of one taxonomy."""

    terms: np.ndarray
    """[term_count], sorted."""
    idf: np.ndarray
    """[term_count + 1]. The last entry is for a term that no concept has."""

    @classmethod
    def from_postings(cls, concept_terms: Postings) -> IdfTable:
        """Count the terms of `concept_terms`, with each concept as one document."""
        counts = np.pad(concept_terms.lengths, (0, 1))
        return cls(
            concept_terms.terms, np.log((concept_terms.node_count + 2) / (counts + 1)).astype(np.float32)
        )

    def get_idf(self, terms: np.ndarray) -> np.ndarray:
        """Return the IDF of each of `terms`, in their shape."""
        return self.idf[find_sorted_indices(self.terms, terms)]


def build_query_terms(term_vectors: TermVectors, idf_table: IdfTable) -> sparse.csr_array:
    """Return the term matrix of queries, [query_count, overlap_count * hash_count]."""
    blocks = {index: (overlap.query_field, overlap.query_weighting) for index, overlap in enumerate(OVERLAPS)}
    return _build_term_matrix(term_vectors, idf_table, blocks)


def build_node_terms(
    concept_terms: Postings,
    idf_table: IdfTable,
    child_weights: sparse.csr_array,
    ancestor_weights: sparse.csr_array,
) -> Postings:
    """Return the postings of the nodes, in the blocks of a term matrix.

    `child_weights` and `ancestor_weights` are [node_count, concept_count]: each node's weights on its relatives.
    """
    get_field_postings = cache(partial(_build_field_postings, concept_terms, idf_table))
    relative_weights = {"children": child_weights.T.tocsr(), "ancestors": ancestor_weights.T.tocsr()}
    blocks = []
    for block_index, overlap in enumerate(OVERLAPS):
        postings = get_field_postings(overlap.node_field, overlap.node_weighting)
        if overlap.source == "node":
            weights = postings.weights.copy()
            weights.resize(weights.shape[0], child_weights.shape[0])  # Adds an empty column for the root.
        else:
            weights = postings.weights @ relative_weights[overlap.source]
        blocks.append(Postings(postings.terms & HASH_MASK | block_index << HASH_BITS, _clip_weights(weights)))
    return Postings.concatenate_terms(blocks)


def build_retrieval_postings(node_terms: Postings) -> Postings:
    """Return `node_terms` scaled so that a dot product with a query's terms is the weighted sum of the overlaps."""
    blocks = []
    for block_index in np.flatnonzero(RETRIEVAL_WEIGHTS):
        block = _get_block(node_terms, block_index)
        blocks.append(block.with_entry_weights(block.weights.data * RETRIEVAL_WEIGHTS[block_index]))
    return Postings.concatenate_terms(blocks)


def build_retrieval_terms(term_vectors: TermVectors, idf_table: IdfTable) -> sparse.csr_array:
    """Return the weights of `build_retrieval_postings` for any concepts, as a term matrix."""
    blocks = {
        index: (overlap.node_field, overlap.node_weighting)
        for index, overlap in enumerate(OVERLAPS)
        if overlap.retrieval_weight
    }
    terms = _clip_weights(_build_term_matrix(term_vectors, idf_table, blocks))
    terms.data *= RETRIEVAL_WEIGHTS[terms.indices >> HASH_BITS]
    return terms


def compute_pair_overlaps(query_terms: RaggedTensor, node_terms: InvertedIndex, pairs: PairIndex) -> Tensor:
    """Return [pair_count, overlap_count] in fp32. `query_terms` has one row for each query of `pairs`."""
    # In fp64 a sum does not depend on its order, which differs between partitions and on a GPU.
    overlaps = torch.zeros(len(pairs) * len(OVERLAPS), dtype=torch.float64, device=query_terms.values.device)
    for pair_indices, terms, products in node_terms.iter_pair_products(query_terms, pairs):
        overlaps.scatter_add_(0, pair_indices * len(OVERLAPS) + (terms >> HASH_BITS), products.double())
    return overlaps.view(-1, len(OVERLAPS)).float()


def compute_overlaps(
    query_terms: sparse.csr_array, node_terms: Postings, query_indices: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """Return `compute_pair_overlaps` on the CPU for the sorted rows `query_indices` and `nodes`, each [pair_count]."""
    query_count, (unique_nodes, nodes) = query_terms.shape[0], np.unique(nodes, return_inverse=True)
    postings = node_terms.take_terms(query_terms.indices).take_nodes(unique_nodes)
    inverted_index = InvertedIndex.from_postings(postings, DENSE_TERM_COUNT)
    all_terms = RaggedTensor.from_matrix(query_terms)
    all_nodes = RaggedTensor.from_sorted_rows(to_cpu_tensor(query_indices), to_cpu_tensor(nodes), query_count)
    chunks = []
    for rows in torch.arange(query_count).split(_QUERIES_PER_CHUNK):
        pairs = PairIndex(all_nodes.take_rows(rows), len(unique_nodes))
        overlaps = compute_pair_overlaps(all_terms.take_rows(rows), inverted_index, pairs)
        # A pair may repeat.
        chunks.append(overlaps[pairs.find_pairs(pairs.query_indices, pairs.nodes.values)])
    return torch.cat(chunks).numpy()


def _get_block(postings: Postings, block_index: int) -> Postings:
    return postings.slice_terms(block_index << HASH_BITS, (block_index + 1) << HASH_BITS)


def _build_term_matrix(
    term_vectors: TermVectors, idf_table: IdfTable, blocks: dict[int, tuple[TermField, Weighting]]
) -> sparse.csr_array:
    """Return a term matrix with one row per concept. `blocks` has the field and weighting of each nonzero block."""
    terms, concept_indices = term_vectors.terms.values, term_vectors.terms.row_indices
    fields, rows, columns, weights = terms >> HASH_BITS, [], [], []
    for block_index, (field, weighting) in blocks.items():
        entries = np.flatnonzero(fields == field)
        block_weights = term_vectors.weights[entries]
        if weighting != "raw":
            block_weights *= idf_table.get_idf(terms[entries])
            _normalize_weights(block_weights, concept_indices[entries], weighting)
        rows.append(concept_indices[entries].astype(np.int32))
        columns.append(terms[entries] & HASH_MASK | block_index << HASH_BITS)
        weights.append(block_weights)
    coordinates = np.concatenate(rows), np.concatenate(columns)
    shape = len(term_vectors.terms), len(OVERLAPS) << HASH_BITS
    return sparse.csr_array((np.concatenate(weights), coordinates), shape)


def _build_field_postings(
    concept_terms: Postings, idf_table: IdfTable, field: TermField, weighting: Weighting
) -> Postings:
    """Return the postings of one field, with `weighting` applied."""
    postings = _get_block(concept_terms, field)
    if weighting == "raw":
        return postings
    weights = postings.weights.data * np.repeat(idf_table.get_idf(postings.terms), postings.lengths)
    _normalize_weights(weights, postings.weights.indices, weighting)
    return postings.with_entry_weights(weights)


def _normalize_weights(weights: np.ndarray, concept_indices: np.ndarray, weighting: Weighting) -> None:
    """Divide `weights` in place by the norm of their concept's weights. Both arrays are [entry_count]."""
    norm_order = 2 if weighting == "idf_l2" else 1
    norms = np.bincount(concept_indices, weights**norm_order) ** (1 / norm_order)
    weights /= norms[concept_indices]


def _clip_weights(terms: sparse.csr_array) -> sparse.csr_array:
    """Drop the negligible weights of `terms` and limit the others to 1, in place."""
    terms.data[terms.data < _MIN_TERM_WEIGHT] = 0
    terms.data.clip(max=1, out=terms.data)
    terms.eliminate_zeros()
    return terms

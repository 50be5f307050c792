"""Dot products of the sparse terms of queries with those of nodes, on any device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .pair_index import PairIndex
from .postings import Postings
from .ragged_tensor import RaggedTensor, find_true_indices, select_rows
from .tensor_container import TensorContainer, to_cpu_tensor

_NO_TERM = np.iinfo(np.int32).max


class _TermMatches(NamedTuple):
    """The terms of queries that an index has. All are [match_count]."""

    query_indices: Tensor
    rows: Tensor
    """The term's row in the index."""
    terms: Tensor
    weights: Tensor


class TermProducts(NamedTuple):
    """Products of the weight of a term in a query and in a node. All are [product_count]."""

    pairs: Tensor
    terms: Tensor
    products: Tensor


@dataclass(frozen=True)
class InvertedIndex(TensorContainer):
    """The postings of a set of nodes. The longest few, which are most of the work, are dense rows too."""

    terms: Tensor
    """[term_count + 1], sorted, and ending with `_NO_TERM`."""
    postings: RaggedTensor
    """The nodes of each term, with their weights."""
    dense_terms: Tensor
    """[dense_term_count + 1], like `terms`."""
    dense_weights: Tensor
    """[dense_term_count, node_count]"""

    @classmethod
    def from_postings(cls, postings: Postings, max_dense_term_count: int) -> InvertedIndex:
        """Return the index on the CPU. It shares the entries of `postings`."""
        lengths = to_cpu_tensor(postings.lengths)
        dense_rows = np.sort(lengths.topk(min(max_dense_term_count, len(lengths))).indices.numpy())
        return cls(
            terms=to_cpu_tensor(np.append(postings.terms, np.int32(_NO_TERM))),
            postings=RaggedTensor.from_matrix(postings.weights),
            dense_terms=to_cpu_tensor(np.append(postings.terms[dense_rows], np.int32(_NO_TERM))),
            dense_weights=to_cpu_tensor(postings.weights[dense_rows].toarray()),
        )

    def add_sparse_products(self, queries: RaggedTensor, scores: Tensor) -> Tensor:
        """Add the dot products over the terms without a dense row to `scores`, [query_count, node_count].

        Returns:
            [query_count, dense_term_count]: the weights whose product with `dense_weights` is the remainder.
        """
        dense_matches, sparse_matches = self._match_terms(queries)
        match_indices, entries = self.postings.get_value_indices(sparse_matches.rows)
        row_starts, weights = select_rows(
            match_indices, sparse_matches.query_indices * scores.shape[1], sparse_matches.weights
        )
        scores.view(-1).scatter_add_(
            0,
            row_starts.add_(self.postings.values.index_select(0, entries)),
            weights.mul_(self.postings.get_weights(entries)),
        )
        query_weights = scores.new_zeros(len(scores), len(self.dense_weights))
        return query_weights.index_put_(dense_matches[:2], dense_matches.weights, accumulate=True)

    def iter_pair_products(self, queries: RaggedTensor, pairs: PairIndex) -> Iterator[TermProducts]:
        """Yield, in two parts, a product for every term that the query and the node of one of `pairs` share."""
        dense_matches, sparse_matches = self._match_terms(queries)

        # A dense row is read at each node of the query.
        match_indices, pair_indices = pairs.nodes.get_value_indices(dense_matches.query_indices)
        flat_indices = (dense_matches.rows * self.dense_weights.shape[1]).index_select(0, match_indices)
        flat_indices.add_(pairs.nodes.values.index_select(0, pair_indices))
        node_weights = self.dense_weights.view(-1).index_select(0, flat_indices)
        terms, weights = select_rows(match_indices, dense_matches.terms, dense_matches.weights)
        yield TermProducts(pair_indices, terms, weights.mul_(node_weights))

        # Each node of a sparse row is looked up among the pairs.
        match_indices, entries = self.postings.get_value_indices(sparse_matches.rows)
        pair_indices = pairs.find_pairs(
            sparse_matches.query_indices.int().index_select(0, match_indices),
            self.postings.values.index_select(0, entries),
        )
        pair_indices, match_indices, entries = select_rows(
            find_true_indices(pair_indices >= 0), pair_indices, match_indices, entries
        )
        terms, weights = select_rows(match_indices, sparse_matches.terms, sparse_matches.weights)
        yield TermProducts(pair_indices.long(), terms, weights.mul_(self.postings.get_weights(entries)))

    def _match_terms(self, queries: RaggedTensor) -> tuple[_TermMatches, _TermMatches]:
        """Return the terms of `queries` that have a dense row, and those that have only a sparse row."""
        terms, query_indices = queries.values.int(), queries.row_indices
        dense_rows, rows = torch.searchsorted(self.dense_terms, terms), torch.searchsorted(self.terms, terms)
        is_dense = self.dense_terms.index_select(0, dense_rows) == terms
        is_sparse = (self.terms.index_select(0, rows) == terms) & ~is_dense

        def select_matches(mask: Tensor, term_rows: Tensor) -> _TermMatches:
            indices = find_true_indices(mask)
            return _TermMatches._make(
                [*select_rows(indices, query_indices, term_rows, terms), queries.get_weights(indices)]
            )

        return select_matches(is_dense, dense_rows), select_matches(is_sparse, rows)

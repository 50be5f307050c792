"""The nodes that have each term, in arrays from which inverted indexes are built."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...core.ragged import find_sorted_indices, get_sorted_unique


@dataclass(frozen=True)
class Postings:
    """A sparse matrix with one row for each term that occurs, and one column for each node."""

    terms: np.ndarray
    """[term_count], int32, sorted."""
    weights: sparse.csr_array
    """[term_count, node_count], float32. The columns of a row are in any order."""

    @classmethod
    def from_sorted_entries(
        cls, terms: np.ndarray, nodes: np.ndarray, weights: np.ndarray, node_count: int
    ) -> Postings:
        """Group entries that are sorted by term. The arrays are [entry_count]."""
        is_start = np.ones(len(terms) + 1, bool)
        is_start[1:-1] = terms[1:] != terms[:-1]
        starts = np.flatnonzero(is_start).astype(np.int32)
        matrix = sparse.csr_array(
            (weights, nodes.astype(np.int32, copy=False), starts), (len(starts) - 1, node_count)
        )
        return cls(terms[starts[:-1]].astype(np.int32, copy=False), matrix)

    @classmethod
    def from_entries(
        cls, terms: np.ndarray, nodes: np.ndarray, weights: np.ndarray, node_count: int
    ) -> Postings:
        """Group entries by term, keeping their order within each. The arrays are [entry_count]."""
        # Sorting packed keys is several times faster than `argsort`.
        keys = terms.astype(np.int64) << 32
        keys |= np.arange(len(terms))
        keys.sort()
        order = keys & 0xFFFFFFFF
        return cls.from_sorted_entries(keys >> 32, nodes[order], weights[order], node_count)

    @classmethod
    def from_rows(cls, matrix: sparse.csr_array) -> Postings:
        """Transpose `matrix`, [node_count, possible_term_count]."""
        entries = matrix.tocoo()
        return cls.from_entries(entries.col, entries.row, entries.data, matrix.shape[0])

    @classmethod
    def concatenate_terms(cls, parts: list[Postings]) -> Postings:
        """Return the rows of all `parts`, which have the same nodes and ascending ranges of terms."""
        weights = sparse.vstack([part.weights for part in parts], format="csr")
        return cls(np.concatenate([part.terms for part in parts]), weights)

    @property
    def node_count(self) -> int:
        """The number of columns."""
        return self.weights.shape[1]

    @property
    def lengths(self) -> np.ndarray:
        """The number of nodes that have each term: [term_count]."""
        return np.diff(self.weights.indptr)

    @property
    def entry_terms(self) -> np.ndarray:
        """The term of each of `weights.data`: [entry_count]."""
        return np.repeat(self.terms, self.lengths)

    def with_entry_weights(self, entry_weights: np.ndarray) -> Postings:
        """Return the same entries with `entry_weights`, [entry_count], in place of `weights.data`."""
        arrays = entry_weights, self.weights.indices, self.weights.indptr
        return Postings(self.terms, sparse.csr_array(arrays, self.weights.shape))

    def slice_terms(self, start: int, stop: int) -> Postings:
        """Return the rows of the terms from `start` up to `stop`, without a copy of their entries."""
        first_row, end_row = np.searchsorted(self.terms, np.array([start, stop], self.terms.dtype))
        starts = self.weights.indptr[first_row : end_row + 1]
        entries = slice(starts[0], starts[-1])
        arrays = self.weights.data[entries], self.weights.indices[entries], starts - starts[0]
        matrix = sparse.csr_array(arrays, (end_row - first_row, self.node_count))
        return Postings(self.terms[first_row:end_row], matrix)

    def take_terms(self, terms: np.ndarray) -> Postings:
        """Return the rows of those `terms` that occur. `terms` may have any order, and duplicates."""
        rows = find_sorted_indices(self.terms, get_sorted_unique(terms).astype(self.terms.dtype))
        return Postings(self.terms[rows[rows >= 0]], self.weights[rows[rows >= 0]])

    def take_nodes(self, nodes: np.ndarray) -> Postings:
        """Return the columns `nodes`, without the terms that none of them has."""
        matrix = self.weights[:, nodes]
        rows = np.flatnonzero(np.diff(matrix.indptr))
        starts = np.append(matrix.indptr[rows], matrix.indptr[-1])
        return Postings(
            self.terms[rows], sparse.csr_array((matrix.data, matrix.indices, starts), (len(rows), len(nodes)))
        )

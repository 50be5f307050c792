"""Ragged arrays in compressed sparse row layout, and lookups in sorted arrays."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RaggedArray:
    """Rows of unequal length. Row `i` is `values[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    """[row_count + 1]"""
    values: np.ndarray
    """[value_count]"""

    @classmethod
    def from_row_indices(cls, row_indices: np.ndarray, values: np.ndarray, row_count: int) -> RaggedArray:
        """Group `values` by `row_indices`, both [value_count], keeping their order within each row."""
        starts = compute_offsets(np.bincount(row_indices, minlength=row_count))
        return cls(starts, values[np.argsort(row_indices, kind="stable")])

    @classmethod
    def concatenate(cls, arrays: list[RaggedArray]) -> RaggedArray:
        """Return the rows of all `arrays`, in order."""
        lengths = np.concatenate([array.lengths for array in arrays])
        return cls(compute_offsets(lengths), np.concatenate([array.values for array in arrays]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row_index: int) -> np.ndarray:
        return self.values[self.starts[row_index] : self.starts[row_index + 1]]

    @property
    def lengths(self) -> np.ndarray:
        """The length of each row: [row_count]."""
        return np.diff(self.starts)

    @property
    def row_indices(self) -> np.ndarray:
        """The row of each value: [value_count]."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def get_value_indices(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each value in `rows`, the index of its row in `rows` and its own index in `values`."""
        return expand_ranges(self.starts[rows], self.starts[rows + 1] - self.starts[rows])

    def expand_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each value in `rows`, the index of its row in `rows` and the value itself."""
        source_indices, value_indices = self.get_value_indices(rows)
        return source_indices, self.values[value_indices]

    def contains_values(self, candidates: np.ndarray) -> np.ndarray:
        """Return whether `candidates[i, j]` is in row `i`, as a mask [row_count, candidate_count]."""
        packed_values = np.sort((self.row_indices << 32) + self.values)
        packed_candidates = (np.arange(len(self))[:, None] << 32) + candidates
        return find_sorted_indices(packed_values, packed_candidates) >= 0

    def take_rows(self, rows: np.ndarray) -> RaggedArray:
        """Return the array whose row `i` is row `rows[i]` of this one."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        return RaggedArray(compute_offsets(lengths), self.expand_rows(rows)[1])


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the prefix sums of `lengths` [count], from 0 to the total: [count + 1]."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate `range(start, start + length)` for all ranges.

    Returns:
        The index of each element's range, and the element. Both are [sum(lengths)].
    """
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    shifts = starts - compute_offsets(lengths)[:-1]
    return range_indices, np.arange(len(range_indices)) + shifts[range_indices]


def get_group_offsets(sorted_keys: np.ndarray) -> np.ndarray:
    """Return each element's offset in its run of equal keys: [5, 5, 8] gives [0, 1, 0]."""
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)


def get_sorted_unique(values: np.ndarray) -> np.ndarray:
    """Return `np.unique(values)` for integers. Sorting is many times faster than NumPy's hash table."""
    sorted_values = np.sort(values, axis=None)
    return sorted_values[np.diff(sorted_values, prepend=sorted_values[:1] - 1) != 0]


def find_sorted_indices(sorted_keys: np.ndarray, requested_keys: np.ndarray) -> np.ndarray:
    """Return the index in `sorted_keys` of each of `requested_keys` (any shape), or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(np.shape(requested_keys), -1)
    indices = np.searchsorted(sorted_keys, requested_keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == requested_keys, indices, -1)

"""Ragged rows on a device: the counterpart of `core/ragged.py` for the ranking kernels."""

from dataclasses import dataclass

import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import pad

from ...core.ragged import RaggedArray
from .tensor_container import TensorContainer, to_cpu_tensor


@dataclass(frozen=True)
class RaggedTensor(TensorContainer):
    """Rows of unequal length. Row `i` is `values[starts[i]:starts[i + 1]]`."""

    starts: Tensor
    """[row_count + 1]"""
    values: Tensor
    """[value_count]"""
    weights: Tensor | None = None
    """[value_count, ...]: in a sparse matrix, the entry in each of the columns `values`."""

    @classmethod
    def from_array(cls, array: RaggedArray) -> RaggedTensor:
        """Return the rows of `array`, whose memory it shares."""
        return cls(to_cpu_tensor(array.starts), to_cpu_tensor(array.values))

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> RaggedTensor:
        """Return the rows of `matrix`, whose memory it shares."""
        return cls(*map(to_cpu_tensor, (matrix.indptr, matrix.indices, matrix.data)))

    @classmethod
    def from_sorted_rows(
        cls, row_indices: Tensor, values: Tensor, row_count: int, weights: Tensor | None = None
    ) -> RaggedTensor:
        """Group `values` by the sorted `row_indices`, both [value_count]."""
        rows = torch.arange(row_count + 1, dtype=row_indices.dtype, device=row_indices.device)
        return cls(torch.searchsorted(row_indices, rows), values, weights)

    @classmethod
    def concatenate(cls, parts: list[RaggedTensor]) -> RaggedTensor:
        """Return the rows of all `parts`, in order. They must have no weights."""
        lengths = torch.cat([part.lengths for part in parts])
        return cls(compute_starts(lengths), torch.cat([part.values for part in parts]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Tensor:
        """The length of each row: [row_count]."""
        return self.starts.diff()

    @property
    def row_indices(self) -> Tensor:
        """The row of each value: [value_count]."""
        return torch.repeat_interleave(self.lengths.long(), output_size=len(self.values))

    def get_lengths(self, rows: Tensor) -> Tensor:
        """Return the length of each of `rows`, in their shape."""
        return self.starts[1:].index_select(0, rows) - self.starts.index_select(0, rows)

    def get_value_indices(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return, for each value in `rows`, the index of its row in `rows` and its own index in `values`."""
        lengths = self.get_lengths(rows)
        source_indices = torch.repeat_interleave(lengths)
        shifts = self.starts.index_select(0, rows) - compute_starts(lengths)[:-1]
        value_indices = torch.arange(len(source_indices), dtype=lengths.dtype, device=rows.device)
        return source_indices, value_indices.add_(shifts.index_select(0, source_indices))

    def expand_rows(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return, for each value in `rows`, the index of its row in `rows` and the value itself."""
        source_indices, value_indices = self.get_value_indices(rows)
        return source_indices, self.values.index_select(0, value_indices)

    def get_weights(self, value_indices: Tensor) -> Tensor:
        """Return the weights of the values at `value_indices`."""
        assert self.weights is not None, "the rows have no weights"
        return self.weights.index_select(0, value_indices)

    def take_rows(self, rows: Tensor) -> RaggedTensor:
        """Return the tensor whose row `i` is row `rows[i]` of this one."""
        _, value_indices = self.get_value_indices(rows)
        return RaggedTensor(
            compute_starts(self.get_lengths(rows)),
            self.values.index_select(0, value_indices),
            None if self.weights is None else self.get_weights(value_indices),
        )


def compute_starts(lengths: Tensor) -> Tensor:
    """Return the prefix sums of `lengths` [count], from 0 to the total: [count + 1]."""
    return pad(lengths.cumsum(0, dtype=lengths.dtype), (1, 0))


def find_true_indices(mask: Tensor) -> Tensor:
    """Return the indices at which `mask`, [count], is true."""
    return mask.nonzero().squeeze(1)


def select_rows(indices: Tensor, *tensors: Tensor) -> list[Tensor]:
    """Return the rows `indices` of each of `tensors`. On a CPU it is several times faster than a subscript."""
    return [tensor.index_select(0, indices) for tensor in tensors]

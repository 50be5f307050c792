"""An LSTM over paths that share prefixes: the sequential feature encoder (section 3.2 of the paper)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from .onednn import OneDnnLinear, compute_tanh


@dataclass(frozen=True)
class PathSchedule:
    """The order in which `PathLSTM` processes rows. Step `t` handles all rows that have `t` predecessors."""

    order: Tensor
    """[row_count]: the rows, sorted by step."""
    inverse_order: Tensor
    """[row_count]: each row's index in `order`."""
    previous_indices: Tensor
    """[row_count]: for each entry of `order`, the index in `order` of its predecessor. Unused in step 0."""
    step_sizes: list[int]
    """The number of rows in each step."""

    @classmethod
    def from_previous_rows(cls, previous_rows: np.ndarray | Tensor) -> PathSchedule:
        """Build a schedule on the device of `previous_rows`, whose entry `i` is the row before row `i`, or -1."""
        previous_rows = torch.as_tensor(previous_rows, dtype=torch.int64, device=previous_rows.device)
        steps = _count_predecessors(previous_rows)
        order = steps.argsort(stable=True)
        inverse_order = torch.empty_like(order).scatter_(
            0, order, torch.arange(len(order), device=order.device)
        )
        previous_indices = inverse_order.index_select(0, previous_rows.clamp(min=0).index_select(0, order))
        return cls(order, inverse_order, previous_indices, torch.bincount(steps).tolist())


def _count_predecessors(previous_rows: Tensor) -> Tensor:
    """Return the number of rows before each row on its path, by pointer doubling."""
    # The extra first element is a sentinel, which is the predecessor of itself and of each path's first row.
    pointers = nn.functional.pad(previous_rows + 1, (1, 0))
    counts = (pointers > 0).int()
    while pointers.any():
        counts, pointers = counts + counts.index_select(0, pointers), pointers.index_select(0, pointers)
    return counts[1:]


class PathLSTM(nn.Module):
    """Computes each row's state in one step from its predecessor's, so a shared prefix is processed once."""

    stored_names: ClassVar[dict[str, str]] = {
        "input_projection": "from_input",
        "state_projection": "from_state",
    }

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.input_projection = OneDnnLinear(input_size, 4 * hidden_size)
        self.state_projection = OneDnnLinear(hidden_size, 4 * hidden_size, bias=False)

    def forward(self, inputs: Tensor, schedule: PathSchedule) -> Tensor:
        """Return the hidden state after each row: [row_count, hidden_size], from [row_count, input_size]."""
        device, step_sizes = inputs.device, schedule.step_sizes
        previous_indices = schedule.previous_indices.to(device).split(step_sizes)
        projected_inputs = self.input_projection(inputs.index_select(0, schedule.order.to(device)))
        hidden_states: list[Tensor] = []
        cell = inputs.new_zeros(())
        previous_step_start = 0
        for step, gates in enumerate(projected_inputs.split(step_sizes)):
            if step:
                predecessors = previous_indices[step] - previous_step_start
                gates = gates + self.state_projection(hidden_states[-1].index_select(0, predecessors))
                cell = cell.index_select(0, predecessors)
                previous_step_start += step_sizes[step - 1]
            input_gate, forget_gate, cell_candidate, output_gate = gates.chunk(4, dim=1)
            cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * compute_tanh(cell_candidate)
            hidden_states.append(output_gate.sigmoid() * compute_tanh(cell))
        return torch.cat(hidden_states).index_select(0, schedule.inverse_order.to(device))

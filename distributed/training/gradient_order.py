"""Makes ZeRO reduce the same gradients in the same order on every rank, during the backward pass.

ZeRO fills its buckets in the order in which autograd completes the gradients, and sums the buckets of all ranks
element by element. That order and the set of used parameters depend on a rank's examples, so ranks would sum
different parameters, or wait for each other.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


class OrderedGradientReducer:
    """Passes each gradient to `reduce_gradient` as soon as it and those of all later parameters are complete.

    A backward pass completes the last parameters first, so few gradients wait.
    """

    def __init__(self, parameters: Iterable[Tensor], reduce_gradient: Callable[[Tensor], None]) -> None:
        self._parameters, self._reduce_gradient = list(parameters), reduce_gradient
        self._pending = self._parameters.copy()
        self._completed: set[Tensor] = set()

    def mark_completed(self, parameter: Tensor) -> None:
        """Record that the backward pass has accumulated the gradient of `parameter`."""
        self._completed.add(parameter)
        while self._pending and self._pending[-1] in self._completed:
            self._reduce_gradient(self._pending.pop())

    def finish_backward(self) -> None:
        """Reduce the remaining gradients, with zeros for the parameters that the backward pass did not use."""
        for parameter in reversed(self._pending):
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            self._reduce_gradient(parameter)
        self._pending, self._completed = self._parameters.copy(), set()

"""CPU operations that avoid MKL, which is slow on AMD processors. They call oneDNN through private torch operators.

Torch sends fp32 matrix products to MKL, which runs at a third of oneDNN's speed on some AMD processors.
"""

from typing import Any

import torch
from torch import Tensor, nn

_MIN_MULTIPLICATIONS_TO_COMPILE = 1 << 28
"""oneDNN compiles a kernel for each new shape, which takes longer than a smaller product."""
_MIN_MULTIPLICATIONS_TO_DISPATCH = 1 << 23
"""For a smaller product, even calling a compiled oneDNN kernel takes longer."""
_PACKED_BATCH_SIZE_HINT = 1024


def compute_tanh(values: Tensor) -> Tensor:
    """Return `values.tanh()`. On an AMD CPU, torch's own uses MKL and has a tenth of the speed of `sigmoid`."""
    return (2 * values).sigmoid() * 2 - 1 if values.device.type == "cpu" else values.tanh()


def matmul_transposed(left: Tensor, right: Tensor, *, shapes_recur: bool = False) -> Tensor:
    """Return `left @ right.T`, [left_count, right_count], with gradients.

    Args:
        left: [left_count, dimension].
        right: [right_count, dimension].
        shapes_recur: Later calls have the same shapes, so compiling a kernel pays even for a small product.
    """
    min_multiplications = 1 if shapes_recur else _MIN_MULTIPLICATIONS_TO_COMPILE
    if left.numel() * len(right) < min_multiplications or not _is_onednn_supported(left):
        return left @ right.T
    return _OneDnnMatmul.apply(left, right)


def pad_rows(rows: Tensor) -> Tensor:
    """Append zeros to `rows` on a CPU, up to one of eight counts between consecutive powers of two.

    Shapes then recur, so oneDNN reuses its kernels. A network that pads its input spares each layer a copy.
    """
    padding_count = -len(rows) % (1 << max(len(rows).bit_length() - 4, 0))
    if rows.device.type != "cpu" or not padding_count:
        return rows
    return torch.cat([rows, rows.new_zeros(padding_count, *rows.shape[1:])])


def matmul_padded_rows(left: Tensor, right: Tensor) -> Tensor:
    """Return `matmul_transposed(left, right)`, for calls in which only the row count of `left` varies."""
    if not _MIN_MULTIPLICATIONS_TO_DISPATCH <= left.numel() * len(right) < _MIN_MULTIPLICATIONS_TO_COMPILE:
        return matmul_transposed(left, right)
    return matmul_transposed(pad_rows(left), right, shapes_recur=True)[: len(left)]


def _is_onednn_supported(tensor: Tensor) -> bool:
    return (
        tensor.device.type == "cpu" and tensor.dtype == torch.float32 and torch.backends.mkldnn.is_available()
    )


class _OneDnnMatmul(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        right = right if right.T.is_contiguous() else right.contiguous()
        return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right, None, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = context.saved_tensors
        left_needs_gradient, right_needs_gradient = context.needs_input_grad
        return (
            _OneDnnMatmul.apply(gradient, right.T) if left_needs_gradient else None,
            _OneDnnMatmul.apply(gradient.T, left.T) if right_needs_gradient else None,
        )


class OneDnnLinear(nn.Linear):
    """A linear layer that multiplies with `matmul_padded_rows`."""

    def forward(self, inputs: Tensor, apply_relu: bool = False) -> Tensor:
        """Map [row_count, in_features] to [row_count, out_features]. Without gradients it is one fused kernel."""
        is_large = inputs.numel() * self.out_features >= _MIN_MULTIPLICATIONS_TO_DISPATCH
        if is_large and _is_onednn_supported(inputs) and not torch.is_grad_enabled():
            activation = "relu" if apply_relu else "none"
            outputs = torch.ops.mkldnn._linear_pointwise(
                pad_rows(inputs).contiguous(), self.weight, self.bias, activation, [], ""
            )
            return outputs[: len(inputs)]
        outputs = matmul_padded_rows(inputs, self.weight)
        outputs = outputs if self.bias is None else outputs + self.bias
        return outputs.relu() if apply_relu else outputs


class _PackedLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.packed_weight = torch.ops.mkldnn._reorder_linear_weight(
            layer.weight.detach(), _PACKED_BATCH_SIZE_HINT
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed_weight, self.bias, "none", [], "")


def pack_linear_weights(network: nn.Module) -> None:
    """Reorder the weights of a frozen network's CPU linear layers into oneDNN's layout once, not at every call."""
    if not torch.backends.mkldnn.is_available():
        return
    for module in list(network.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear and child.weight.device.type == "cpu":
                setattr(module, name, _PackedLinear(child))

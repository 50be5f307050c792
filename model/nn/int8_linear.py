"""Linear layers in 8-bit integers, for x86 CPUs without bf16. They call oneDNN through private torch operators."""

import torch
from torch import Tensor, nn

_MAX_WEIGHT = 63
"""AVX2 adds two products in 16 bits, which weights of the full 8 bits would overflow."""
_MAX_INPUT = 255


def supports_int8(device: torch.device) -> bool:
    """Return whether `Int8Linear` runs on `device`."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2"))


class Int8Linear(nn.Module):
    """Approximates a frozen fp32 `nn.Linear`.

    Each input row is quantized over its own range. With one range for the batch, as in ONNX Runtime, a few outlier
    tokens would take the precision of the others, and a result would depend on the other rows.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        self._weight_scales = _clamp_scales(weight.abs().amax(1) / _MAX_WEIGHT)
        self._weight_zero_points = torch.zeros(len(weight), dtype=torch.int64)
        quantized_weight = (weight / self._weight_scales[:, None]).round_()
        self._weight_sums = quantized_weight.sum(1) * self._weight_scales
        self._packed_weight = torch.ops.onednn.qlinear_prepack(quantized_weight.to(torch.int8), None)
        self._bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        """Map [..., in_features] to [..., out_features], in fp32."""
        rows = inputs.reshape(-1, inputs.shape[-1])
        minima = rows.amin(1, keepdim=True)
        scales = _clamp_scales((rows.amax(1, keepdim=True) - minima) / _MAX_INPUT)
        quantized_rows = (rows - minima).div_(scales).add_(0.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            quantized_rows,
            x_scale=1.0,
            x_zero_point=0,
            qw=self._packed_weight,
            w_scale=self._weight_scales,
            w_zero_point=self._weight_zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        outputs = torch.addcmul(self._bias, minima, self._weight_sums).addcmul_(products, scales)
        return outputs.view(*inputs.shape[:-1], -1)


def quantize_linear_layers(network: nn.Module) -> None:
    """Replace each `nn.Linear` of a frozen fp32 network on the CPU by an `Int8Linear`."""
    for module in list(network.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Linear:
                setattr(module, name, Int8Linear(child))


def _clamp_scales(scales: Tensor) -> Tensor:
    """A constant row has a range of 0."""
    return scales.clamp_(min=torch.finfo(torch.float32).tiny)

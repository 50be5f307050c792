import pytest
import torch
from torch import nn

from taxograft.model.nn.int8_linear import Int8Linear, supports_int8

pytestmark = pytest.mark.skipif(not supports_int8(torch.device("cpu")), reason="needs AVX2")


@pytest.mark.parametrize("has_bias", [True, False])
@torch.no_grad()
def test_each_row_is_approximated_independently_of_the_others(has_bias):
    torch.manual_seed(0)
    layer, inputs = nn.Linear(96, 40, has_bias), torch.randn(3, 5, 96)
    layer.weight[0], layer.weight[1] = 0, 1  # The largest products are those that could overflow.
    inputs[0, 0], inputs[0, 1], inputs[0, 2, 1:] = 0, 1000 * inputs[0, 1], 9
    int8_layer, expected = Int8Linear(layer), layer(inputs)
    actual = int8_layer(inputs)
    assert ((actual - expected).norm(dim=2) <= 0.05 * expected.norm(dim=2)).all()
    assert torch.equal(int8_layer(inputs[2:]), actual[2:])

import pytest
import torch

from taxograft.model.nn.onednn import matmul_padded_rows, matmul_transposed


@pytest.mark.parametrize(("matmul", "column_count"), [(matmul_transposed, 700), (matmul_padded_rows, 30)])
def test_onednn_product_and_gradients_equal_torch_matmul(matmul, column_count):
    torch.manual_seed(0)
    left = torch.randn(900, 500, requires_grad=True)
    right = torch.randn(column_count, 500, requires_grad=True)
    output_gradient = torch.randn(900, column_count)
    with torch.profiler.profile() as profile:
        actual = matmul(left, right)
    assert "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}

    expected = left @ right.T
    torch.testing.assert_close(
        (actual, *torch.autograd.grad(actual, (left, right), output_gradient)),
        (expected, *torch.autograd.grad(expected, (left, right), output_gradient)),
        atol=1e-3,
        rtol=1e-4,
    )

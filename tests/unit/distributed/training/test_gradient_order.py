import torch
from hypothesis import given
from hypothesis import strategies as st

from taxograft.distributed.training.gradient_order import OrderedGradientReducer


@given(st.lists(st.lists(st.integers(0, 4), unique=True), max_size=3))
def test_reduction_order_does_not_depend_on_the_backward_pass(backward_orders):
    parameters, reduced = [torch.full((1,), float(index)) for index in range(5)], []

    def reduce_gradient(parameter):
        reduced.append((parameter.item(), parameter.grad.item()))
        parameter.grad = None

    reducer = OrderedGradientReducer(parameters, reduce_gradient)
    for used_indices in backward_orders:
        reduced.clear()
        for index in used_indices:
            parameters[index].grad = torch.ones(1)
            reducer.mark_completed(parameters[index])
        assert bool(reduced) == (4 in used_indices)
        reducer.finish_backward()
        assert reduced == [(index, index in used_indices) for index in (4, 3, 2, 1, 0)]

"""Reductions over segments of rows, as in the query-aware sibling encoder (section 3.3 of the paper)."""

from torch import Tensor


def compute_segment_attention(
    logits: Tensor, values: Tensor, segment_ids: Tensor, segment_count: int
) -> Tensor:
    """Return the mean of each segment's `values`, weighted by a softmax of its `logits` (equations 4 and 5).

    Args:
        logits: [row_count, ...], broadcastable against `values`.
        values: [row_count, ...].
        segment_ids: [row_count], the segment of each row.
        segment_count: The number of segments, including empty ones.

    Returns:
        [segment_count, ...], zero for an empty segment.
    """
    max_logits = compute_segment_max(logits.detach(), segment_ids, segment_count)
    weights = (logits - max_logits.index_select(0, segment_ids)).exp()
    weight_sums = max_logits.new_zeros(max_logits.shape).index_add_(0, segment_ids, weights)
    weights = weights / weight_sums.index_select(0, segment_ids)
    return values.new_zeros(segment_count, *values.shape[1:]).index_add_(0, segment_ids, weights * values)


def compute_segment_max(values: Tensor, segment_ids: Tensor, segment_count: int) -> Tensor:
    """Return the elementwise maximum of each segment's rows, and zero for an empty segment.

    `values` is [row_count, ...], `segment_ids` is [row_count], and the result is [segment_count, ...].
    """
    index = segment_ids.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    maxima = values.new_zeros(segment_count, *values.shape[1:])
    return maxima.scatter_reduce_(0, index, values, "amax", include_self=False)

"""Packs a score and an id into one int64 key, so that a greater key is better and no two keys tie.

The higher fp32 score wins, and between equal scores the lower id. An id is a position id or a node.
"""

import numpy as np
import torch
from torch import Tensor

PADDING_KEY = -(2**63)
"""Pads a row that has fewer entries than were requested."""
_ID_MASK = 0xFFFFFFFF
_MAGNITUDE_MASK = 0x7FFFFFFF
_SELECTION_GROUP_SIZE = 8


def pack_keys(scores: Tensor, ids: Tensor) -> Tensor:
    """Return the keys of fp32 `scores`, against which `ids` broadcasts. Minus infinity becomes `PADDING_KEY`."""
    bits = (scores + 0.0).view(torch.int32)  # Adding zero turns -0.0 into 0.0.
    # Inverting the magnitude of negative floats makes integer order equal to float order.
    ordered_bits = bits ^ ((bits >> 31) & _MAGNITUDE_MASK)
    keys = (ordered_bits.long() << 32) | (_ID_MASK - ids.long())
    return keys.masked_fill_(scores == -torch.inf, PADDING_KEY)


def unpack_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and the ids, each in the shape of `keys`; minus infinity and -1 for `PADDING_KEY`."""
    ordered_bits = (keys >> 32).astype(np.int32)
    scores = (ordered_bits ^ ((ordered_bits >> 31) & _MAGNITUDE_MASK)).view(np.float32)
    is_padding = keys == PADDING_KEY
    return np.where(is_padding, -np.inf, scores), np.where(is_padding, -1, _ID_MASK - (keys & _ID_MASK))


def select_top_k_keys(scores: Tensor, ids: Tensor, top_k: int) -> np.ndarray:
    """Return the greatest keys of each row.

    Args:
        scores: [row_count, column_count], fp32.
        ids: [column_count] or [row_count, column_count].
        top_k: The number of keys per row.

    Returns:
        [row_count, top_k], best first, padded with `PADDING_KEY`.
    """
    ids = ids.expand_as(scores)
    top_scores, columns = _find_top_scores(scores, min(top_k + 1, scores.shape[1]))
    keys = pack_keys(top_scores, ids.gather(1, columns))
    if top_scores.shape[1] > top_k:
        # Only a row with a tie between ranks `top_k` and `top_k + 1` needs the keys of all its columns.
        is_tied = (top_scores[:, -1] == top_scores[:, -2]) & (top_scores[:, -1] > -torch.inf)
        if is_tied.any():
            keys[is_tied] = pack_keys(scores[is_tied], ids[is_tied]).topk(top_k + 1, dim=1).values
    keys = torch.cat([keys, keys.new_full((len(keys), top_k + 1 - keys.shape[1]), PADDING_KEY)], 1)
    return keys.sort(descending=True).values[:, :top_k].contiguous().cpu().numpy()


def _find_top_scores(scores: Tensor, count: int, is_sorted: bool = True) -> tuple[Tensor, Tensor]:
    """Return `scores.topk(count)`, for [row_count, column_count].

    The greatest scores are in the groups of columns with the greatest maxima, and a maximum costs a tenth as much
    per column as a selection does.
    """
    group_count = scores.shape[1] // _SELECTION_GROUP_SIZE
    if group_count < 2 * count or not count:
        return scores.topk(count, sorted=is_sorted)
    grouped_count = group_count * _SELECTION_GROUP_SIZE
    maxima = scores[:, :grouped_count].unflatten(1, (_SELECTION_GROUP_SIZE, group_count)).amax(1)
    _, groups = _find_top_scores(maxima, count, is_sorted=False)
    member_offsets = torch.arange(0, grouped_count, group_count, device=scores.device)
    ungrouped_columns = torch.arange(grouped_count, scores.shape[1], device=scores.device)
    columns = torch.cat(
        [(groups[:, None] + member_offsets[:, None]).flatten(1), ungrouped_columns.expand(len(scores), -1)], 1
    )
    top_scores, indices = scores.gather(1, columns).topk(count, sorted=is_sorted)
    return top_scores, columns.gather(1, indices)


def merge_top_k_keys(key_arrays: list[np.ndarray], top_k: int) -> np.ndarray:
    """Return the greatest keys of arrays [row_count, any] as [row_count, top_k], best first and padded."""
    column_count = sum(keys.shape[1] for keys in key_arrays)
    padding = np.full((len(key_arrays[0]), max(0, top_k - column_count)), PADDING_KEY)
    descending_keys = np.sort(np.hstack([*key_arrays, padding]))[:, ::-1]
    return np.ascontiguousarray(descending_keys[:, :top_k])

"""Reduces the token states of a batch to one vector for each text."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers.modeling_utils import load_state_dict

from ..training.dataset import move_batch
from .pooling_config import DenseLayer


class TokenizedText(NamedTuple):
    """One input of `TextEncoder.encode_tokens`."""

    token_ids: list[int]
    pooled_span: slice
    """The tokens to pool."""
    pooling_mode: str = "mean"
    token_type_ids: list[int] | None = None


def pool_token_states(states: Tensor, texts: list[TokenizedText]) -> Tensor:
    """Reduce `states`, [text_count, token_count, hidden_size], to fp32 [text_count, hidden_size].

    Each text is pooled over its own span, in its own mode. All modes except "max" are weighted sums.
    """
    weights = np.zeros(states.shape[:2], np.float32)
    for row_weights, text in zip(weights, texts):
        _fill_token_weights(row_weights, text)
    token_weights = move_batch(torch.from_numpy(weights), states.device)[:, :, None]
    vectors = (states * token_weights).sum(1)
    uses_max = [text.pooling_mode == "max" for text in texts]
    if any(uses_max):
        maxima = states.masked_fill(token_weights == 0, -torch.inf).amax(1)
        vectors = torch.where(torch.tensor(uses_max, device=states.device)[:, None], maxima, vectors)
    return vectors


def _fill_token_weights(weights: np.ndarray, text: TokenizedText) -> None:
    """Write the weight of each token of `text` into `weights`, [token_count], which is zero."""
    start, stop, _ = text.pooled_span.indices(len(text.token_ids))
    match text.pooling_mode:
        case "mean" | "max":
            weights[start:stop] = 1 / (stop - start)
        case "cls":
            weights[start] = 1
        case "lasttoken":
            weights[stop - 1] = 1
        case "mean_sqrt_len_tokens":
            weights[start:stop] = (stop - start) ** -0.5
        case "weightedmean":
            token_numbers = np.arange(start, stop) + 1
            weights[start:stop] = token_numbers / token_numbers.sum()


def load_dense_layers(
    directory: Path, layers: tuple[DenseLayer, ...], input_size: int
) -> tuple[nn.Module, int]:
    """Return the frozen fp32 `layers` of the encoder in `directory` as one module, and its output size."""
    modules: list[nn.Module] = []
    for layer in layers:
        state = load_state_dict(str(layer.find_weights_file(directory)))
        output_size = len(state["linear.weight"])
        # On the meta device no initial weights are drawn, so the random state of training does not change.
        linear = nn.Linear(input_size, output_size, bias="linear.bias" in state, device="meta")
        linear.load_state_dict(
            {key.removeprefix("linear."): value.float() for key, value in state.items()}, assign=True
        )
        modules += [linear, getattr(nn, layer.activation)()]
        input_size = output_size
    return nn.Sequential(*modules).requires_grad_(False), input_size

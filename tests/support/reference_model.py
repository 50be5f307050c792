"""The paper's equations as printed: every (query, position) pair goes through all of them, with no shared work.

It is the test oracle of the factorized model, and the baseline for its speed. Variables use the paper's symbols.
"""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence

from taxograft.model.nn.path_lstm import PathLSTM
from taxograft.model.taxoenrich.network import (
    CHILD_SCORER,
    PARENT_SCORER,
    POSITION_SCORER,
    SIBLING_SCORER,
    TaxoEnrichNetwork,
)
from taxograft.model.taxoenrich.node_embeddings import SampledNeighborhood

type BilinearMode = Literal["products", "query first", "position first"]
"""Batched matrix products; `nn.Bilinear` in the operand order of equation 8; or in the order of published code.

The last trains far more slowly: torch allocates [pair_count, left_size, right_size] for the first operand's gradient.
"""


class NeuralTensorLayer(nn.Module):
    """h(u, v) of equation 8."""

    def __init__(
        self, tensor: Tensor, u_weight: Tensor, v_weight: Tensor, bias: Tensor, mode: BilinearMode
    ) -> None:
        super().__init__()
        if mode == "position first":
            tensor = tensor.mT
        slice_count, left_size, right_size = tensor.shape
        self.mode = mode
        self.W = nn.Bilinear(left_size, right_size, slice_count, bias=False)
        self.V = nn.Linear(left_size + right_size, slice_count)
        self.W.weight.data = tensor.contiguous()
        self.V.weight.data, self.V.bias.data = torch.cat([u_weight, v_weight], 1), bias.clone()

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        """Return [pair_count, slice_count]."""
        if self.mode == "products":
            bilinear_term = ((u @ self.W.weight) * v).sum(2).T
        else:
            bilinear_term = self.W(u, v) if self.mode == "query first" else self.W(v, u)
        return bilinear_term + self.V(torch.cat([u, v], 1))


class ReferenceModel(nn.Module):
    """The unfactorized model, with the weights of a `TaxoEnrichNetwork`."""

    @torch.no_grad()
    def __init__(self, network: TaxoEnrichNetwork, mode: BilinearMode = "products") -> None:
        super().__init__()
        slice_count, embedding_size = network.settings.slices, network.input_size
        self.has_siblings = network.settings.siblings
        self.ancestor_lstm = _convert_to_torch_lstm(network.ancestor_lstm)
        self.descendant_lstm = _convert_to_torch_lstm(network.descendant_lstm)

        # The first half of each projection belongs to its own scorer, and the second to the position scorer.
        projections = [network.parent_projection, network.child_projection]
        if self.has_siblings:
            projections.append(network.sibling_projection)
        tensors = [layer.weight.view(2, slice_count, -1, embedding_size).mT for layer in projections]
        v_weights = [layer.bias.view(2, slice_count, -1) for layer in projections]
        scorer_weights = {
            PARENT_SCORER: (tensors[0][0], v_weights[0][0]),
            CHILD_SCORER: (tensors[1][0], v_weights[1][0]),
            POSITION_SCORER: (
                torch.cat([tensor[1] for tensor in tensors], 2),
                torch.cat([v_weight[1] for v_weight in v_weights], 1),
            ),
        }
        if self.has_siblings:
            scorer_weights[SIBLING_SCORER] = tensors[2][0], v_weights[2][0]
            # The columns for g(p) and g(c) are arbitrary: the factorized model claims that they cancel.
            arbitrary_columns = torch.randn(embedding_size, 2 * network.representation_size) / embedding_size
            self.W_sib = nn.Parameter(torch.cat([arbitrary_columns, network.sibling_attention.weight.T], 1))
        u_weights = network.offset_projection.weight.view(-1, slice_count, embedding_size)
        biases = network.offset_projection.bias.view(-1, slice_count)
        self.h = nn.ModuleList(
            NeuralTensorLayer(tensor, u_weights[scorer], v_weight, biases[scorer], mode)
            for scorer, (tensor, v_weight) in scorer_weights.items()
        )
        self.w = nn.Parameter(network.auxiliary_weights.clone())
        self.u = nn.Parameter(network.primal_weights.flatten().clone())

    def forward(
        self,
        e: Tensor,
        x: Tensor,
        neighborhood: SampledNeighborhood,
        parents: np.ndarray,
        children: np.ndarray,
    ) -> Tensor:
        """Return [pair_count, 1 + scorer_count], with the primal score first.

        Args:
            e: [pair_count, embedding_size]: the query of each pair.
            x: [node_count, embedding_size].
            neighborhood: The paths and the siblings.
            parents: [pair_count].
            children: [pair_count].
        """
        g_p = _encode_nodes(self.ancestor_lstm, x, neighborhood.sampled_parent, parents)
        g_c = _encode_nodes(self.descendant_lstm, x, neighborhood.sampled_child, children)
        g_position = torch.cat([g_p, g_c], 1)
        scorer_inputs = [g_p, g_c, g_position]
        if self.has_siblings:
            siblings = pad_sequence(
                [x[neighborhood.siblings[node].tolist()] for node in parents], batch_first=True
            )
            sibling_counts = torch.tensor(neighborhood.siblings.lengths[parents])
            is_present = torch.arange(siblings.shape[1]) < sibling_counts[:, None]
            attention_inputs = torch.cat([g_position[:, None].expand(-1, siblings.shape[1], -1), siblings], 2)
            phi = (attention_inputs * (e @ self.W_sib)[:, None]).sum(2)  # (3)
            alpha = phi.masked_fill(~is_present, -1e30).softmax(1)  # (4)
            a = (alpha[:, :, None] * siblings).sum(1)  # (5)
            scorer_inputs = [g_p, g_c, torch.cat([g_p, g_c, a], 1), a]
        hidden_states = [h(e, scorer_input) for h, scorer_input in zip(self.h, scorer_inputs)]
        auxiliary_scores = [hidden.tanh() @ w for hidden, w in zip(hidden_states, self.w)]  # (9) to (12)
        return torch.stack([torch.cat(hidden_states, 1).tanh() @ self.u, *auxiliary_scores], 1)  # (13)


def _convert_to_torch_lstm(path_lstm: PathLSTM) -> nn.LSTM:
    lstm = nn.LSTM(path_lstm.input_projection.in_features, path_lstm.hidden_size)
    lstm.weight_ih_l0.copy_(path_lstm.input_projection.weight)
    lstm.weight_hh_l0.copy_(path_lstm.state_projection.weight)
    lstm.bias_ih_l0.copy_(path_lstm.input_projection.bias)
    lstm.bias_hh_l0.zero_()
    return lstm


def _encode_nodes(lstm: nn.LSTM, x: Tensor, previous_nodes: np.ndarray, nodes: np.ndarray) -> Tensor:
    """Return g of equations 1 and 2, [node_count, representation_size]. It is zero for the virtual leaf."""
    paths = []
    for node in nodes.clip(0):
        path = [node]
        while previous_nodes[path[-1]] >= 0:
            path.append(previous_nodes[path[-1]])
        paths.append(x[[int(path_node) for path_node in reversed(path)]])
    _, (final_states, _) = lstm(pack_sequence(paths, enforce_sorted=False))
    return torch.cat([x[torch.tensor(nodes)], final_states[0]], 1) * torch.tensor(nodes >= 0)[:, None]

"""TaxoExpan's PGAT: graph attention over a node, its parents and its children, each marked with its role."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from ...core.ragged import RaggedArray
from ..nn.onednn import OneDnnLinear
from ..nn.segment_ops import compute_segment_attention

_ROLE_COUNT = 3
_ROLE_EMBEDDING_SIZE = 50
_NEGATIVE_SLOPE = 0.2
_INITIAL_CENTER_LOGIT = 2.0


@dataclass(frozen=True)
class EgonetBatch:
    """Disjoint egonets as one graph. Each member attends to itself and to the members directly above it."""

    egonet_count: int
    vectors: Tensor
    """[member_count, node_size]"""
    egonet_indices: Tensor
    """[member_count]"""
    roles: Tensor
    """[member_count]: 0 for the center, 1 for a parent, 2 for a child."""
    edge_sources: Tensor
    """[edge_count]: member indices."""
    edge_targets: Tensor
    """[edge_count]: member indices."""

    @classmethod
    def from_centers(
        cls, center_nodes: np.ndarray, vectors: np.ndarray, parents: RaggedArray, children: RaggedArray
    ) -> EgonetBatch:
        """Build the egonet of each of `center_nodes`. The other arguments have one row for each node."""
        parent_egonets, parent_nodes = parents.expand_rows(center_nodes)
        child_egonets, child_nodes = children.expand_rows(center_nodes)
        role_sizes = len(center_nodes), len(parent_nodes), len(child_nodes)
        members = np.arange(sum(role_sizes))
        # Centers come first, so the member index of a center is the index of its egonet.
        center_members, parent_members, child_members = np.split(members, np.cumsum(role_sizes[:2]))
        return cls(
            len(center_nodes),
            vectors=torch.from_numpy(vectors[np.concatenate([center_nodes, parent_nodes, child_nodes])]),
            egonet_indices=torch.from_numpy(np.concatenate([center_members, parent_egonets, child_egonets])),
            roles=torch.from_numpy(np.repeat(np.arange(_ROLE_COUNT), role_sizes)),
            edge_sources=torch.from_numpy(np.concatenate([members, parent_members, child_egonets])),
            edge_targets=torch.from_numpy(np.concatenate([members, parent_egonets, child_members])),
        )


class _GraphAttentionLayer(nn.Module):
    stored_names: ClassVar[dict[str, str]] = {"role_embeddings": "roles", "projection": "project"}

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.role_embeddings = nn.Parameter(torch.randn(_ROLE_COUNT, _ROLE_EMBEDDING_SIZE) / input_size**0.5)
        self.projection = OneDnnLinear(input_size + _ROLE_EMBEDDING_SIZE, hidden_size)
        self.attention = OneDnnLinear(hidden_size, 2, bias=False)

    def forward(self, states: Tensor, batch: EgonetBatch) -> Tensor:
        """Map `states`, [member_count, input_size], to [member_count, hidden_size]."""
        sources, targets = batch.edge_sources, batch.edge_targets
        projected = self.projection(torch.cat([states, self.role_embeddings.index_select(0, batch.roles)], 1))
        source_logits, target_logits = self.attention(projected).chunk(2, 1)
        edge_logits = leaky_relu(
            source_logits.index_select(0, sources) + target_logits.index_select(0, targets), _NEGATIVE_SLOPE
        )
        return compute_segment_attention(
            edge_logits, projected.index_select(0, sources), targets, len(states)
        )


class EgonetEncoder(nn.Module):
    """Two graph attention layers, and a mean over the members that is weighted by role."""

    stored_names: ClassVar[dict[str, str]] = {
        "first_layer": "first",
        "second_layer": "second",
        "readout_logits": "readout",
    }

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.first_layer = _GraphAttentionLayer(input_size, hidden_size)
        self.second_layer = _GraphAttentionLayer(hidden_size, hidden_size)
        self.readout_logits = nn.Parameter(torch.zeros(_ROLE_COUNT, 1))

    @torch.no_grad()
    def initialize_as_projection(self, dimension: int) -> Tensor:
        """Make the output a linear map of the members' mean, in their first `dimension` inputs.

        Returns:
            The map, [hidden_size, dimension], which is orthogonal and so preserves cosines.
        """
        first_projection, second_projection = self.first_layer.projection, self.second_layer.projection
        hidden_size = second_projection.out_features
        projection = nn.init.orthogonal_(torch.empty(hidden_size, dimension))
        first_projection.weight.zero_()[:, :dimension] = projection
        second_projection.weight.zero_()[:, :hidden_size] = torch.eye(hidden_size)
        # The shift keeps a unit vector's coordinates in the linear part of the activation between the layers.
        shift = 3 * hidden_size**-0.5
        first_projection.bias.fill_(shift)
        second_projection.bias.fill_(-shift)
        self.readout_logits[0] = _INITIAL_CENTER_LOGIT
        return projection

    def forward(self, batch: EgonetBatch) -> Tensor:
        """Return [egonet_count, hidden_size]."""
        states = self.first_layer(batch.vectors.to(self.readout_logits.dtype), batch)
        states = self.second_layer(leaky_relu(states, _NEGATIVE_SLOPE), batch)
        member_logits = self.readout_logits.index_select(0, batch.roles)
        return compute_segment_attention(member_logits, states, batch.egonet_indices, batch.egonet_count)

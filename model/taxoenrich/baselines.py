"""The scorer of Bilinear, TaxoExpan and ARBORIST: a mixture of bilinear forms, weighted by the candidate node.

A position's score is query · (key of the parent + key of the child), so ranking is one matrix product over nodes.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ...taxonomy.graph import LEAF
from ..config import TaxoEnrichSettings
from ..device import to_tensor
from ..nn.onednn import OneDnnLinear, matmul_transposed
from ..ranking.partitioning import PositionPartition
from ..ranking.retrieval import NeighborIndex
from ..ranking.tensor_container import TensorContainer, to_cpu_tensor
from ..spec import ScoreTile
from ..training.dataset import get_network_device, move_batch
from .inputs import InputBuilder, NodeBatch, PositionBatch
from .matching_network import MatchingNetwork

_QUERIES_PER_TILE = 64
_INITIAL_PARENT_GAIN, _INITIAL_CHILD_GAIN = 10.0, 2.0
_INITIAL_BIAS = -5.0
"""With these, a position is as likely true as false if the cosine between its parent and the query is 0.5."""


class _BilinearMixture(nn.Module):
    stored_names: ClassVar[dict[str, str]] = {"bilinear_forms": "forms", "mixture_gate": "weights"}

    def __init__(self, feature_size: int, query_size: int, form_count: int) -> None:
        super().__init__()
        self.bilinear_forms = OneDnnLinear(feature_size, form_count * query_size)
        self.mixture_gate = OneDnnLinear(feature_size, form_count)

    @torch.no_grad()
    def initialize_forms(self, matrix: Tensor) -> None:
        """Set each form to `matrix`, [query_size, feature_size], plus a little noise that tells them apart."""
        self.bilinear_forms.weight.mul_(0.1).add_(matrix.repeat(self.mixture_gate.out_features, 1))
        self.bilinear_forms.bias.zero_()

    def forward(self, node_features: Tensor) -> Tensor:
        """Map `node_features`, [node_count, feature_size], to keys, [node_count, query_size]."""
        mixture_weights = self.mixture_gate(node_features).softmax(1)
        per_form_keys = self.bilinear_forms(node_features).view(*mixture_weights.shape, -1)
        return (per_form_keys * mixture_weights[:, :, None]).sum(1)

    def score_candidates(self, query_vectors: Tensor, node_features: Tensor) -> Tensor:
        """Return query · key, [query_count, candidate_count].

        The forms are applied to the queries, which are fewer than the nodes.

        Args:
            query_vectors: [query_count, query_size].
            node_features: [query_count, candidate_count, feature_size].
        """
        form_count, forms = self.mixture_gate.out_features, self.bilinear_forms
        mixture_weights = self.mixture_gate(node_features.flatten(0, 1)).softmax(1)
        projected_queries = query_vectors @ forms.weight.view(form_count, query_vectors.shape[1], -1)
        bilinear_terms = node_features @ projected_queries.permute(1, 2, 0)
        per_form_scores = bilinear_terms + (query_vectors @ forms.bias.view(form_count, -1).T)[:, None]
        return (per_form_scores * mixture_weights.view_as(per_form_scores)).sum(2)


class BilinearNetwork(MatchingNetwork):
    """One mixture for the parent and one for the child."""

    stored_names: ClassVar[dict[str, str]] = MatchingNetwork.stored_names | {
        "parent_mixture": "of_parent",
        "child_mixture": "of_child",
    }

    def __init__(self, dimension: int, settings: TaxoEnrichSettings) -> None:
        super().__init__(dimension, settings)
        # If there is an encoder, its output replaces x.
        self.feature_size = self.representation_size - self.input_size or self.input_size
        self.parent_mixture = _BilinearMixture(self.feature_size, self.layout.query_size, settings.slices)
        self.child_mixture = _BilinearMixture(self.feature_size, self.layout.query_size, settings.slices)
        self.bias = nn.Parameter(torch.zeros(1))
        if settings.initialization == "identity":
            self._initialize_at_identity()

    @torch.no_grad()
    def _initialize_at_identity(self) -> None:
        """Make each form approximate the cosine between the first views of the query and the node."""
        dimension = self.layout.dimension
        identity = torch.zeros(self.layout.query_size, self.feature_size)
        if self.settings.pgat_size:
            identity[:dimension, -self.settings.pgat_size :] = self.egonet_encoder.initialize_as_projection(
                dimension
            ).T
        elif not self.settings.lstm_size:
            identity[:dimension, :dimension] = torch.eye(dimension)
        self.parent_mixture.initialize_forms(_INITIAL_PARENT_GAIN * identity)
        self.child_mixture.initialize_forms(_INITIAL_CHILD_GAIN * identity)
        self.bias.fill_(_INITIAL_BIAS)

    def forward(self, batch: PositionBatch) -> Tensor:
        """Return the scores, [query_count, position_count, 1]."""
        query_vectors, node_inputs = (
            self._cast_input(batch.query_vectors),
            self.reduce_nodes(batch.node_vectors),
        )
        parent_features = self._encode_features(node_inputs, batch.parents, as_parent=True)
        parent_scores = self.parent_mixture.score_candidates(query_vectors, parent_features)
        child_features = self._encode_features(node_inputs, batch.children, as_parent=False)
        child_scores = self.child_mixture.score_candidates(query_vectors, child_features)
        return (parent_scores + child_scores + self.bias)[:, :, None]

    def compute_keys(self, node_vectors: Tensor, batch: NodeBatch, *, as_parent: bool) -> Tensor:
        """Return the key of each node in one role, [node_count, query_size]."""
        mixture = self.parent_mixture if as_parent else self.child_mixture
        return mixture(self._encode_features(self.reduce_nodes(node_vectors), batch, as_parent=as_parent))

    def _encode_features(self, node_inputs: Tensor, batch: NodeBatch, *, as_parent: bool) -> Tensor:
        return self.encode_nodes(node_inputs, batch, as_parent=as_parent)[..., -self.feature_size :]


class BilinearScorer(TensorContainer):
    """Scores the positions of one partition from the precomputed keys of its nodes."""

    def __init__(
        self,
        network: BilinearNetwork,
        input_builder: InputBuilder,
        partition: PositionPartition,
        neighbor_index: NeighborIndex,
    ) -> None:
        def compute_keys(nodes: np.ndarray, as_parent: bool) -> Tensor:
            inputs = input_builder.build_node_batch(nodes, as_parent=as_parent)
            return network.compute_keys(
                *move_batch(inputs, get_network_device(network)), as_parent=as_parent
            ).cpu()

        self.partition, self.neighbor_index = partition, neighbor_index
        self._bias = network.bias.item()
        self._parent_keys = compute_keys(partition.nodes, as_parent=True)
        self._child_keys = compute_keys(np.append(LEAF, partition.nodes), as_parent=False)
        self._position_ids = to_cpu_tensor(partition.position_ids)
        self._parent_rows = to_cpu_tensor(partition.parent)
        self._child_rows = to_cpu_tensor(partition.child - LEAF)

    def score_queries(self, queries: np.ndarray, query_indices: np.ndarray) -> Iterator[ScoreTile]:
        """Yield the scores of the rows `query_indices` of `queries`, [query_count, query_size], in tiles."""
        for start in range(0, len(query_indices), _QUERIES_PER_TILE):
            tile_indices = query_indices[start : start + _QUERIES_PER_TILE]
            query_vectors = to_tensor(queries[tile_indices], self._position_ids.device, torch.float32)
            parent_scores = matmul_transposed(query_vectors, self._parent_keys) + self._bias
            child_scores = matmul_transposed(query_vectors, self._child_keys)
            scores = parent_scores.index_select(1, self._parent_rows) + child_scores.index_select(
                1, self._child_rows
            )
            yield ScoreTile(tile_indices, scores, self._position_ids)

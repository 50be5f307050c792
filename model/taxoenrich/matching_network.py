"""The base of TaxoEnrich and its baselines: the encoders that map a node's vector x to its representation g."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from ..config import TaxoEnrichSettings
from ..nn.path_lstm import PathLSTM
from .egonet import EgonetEncoder
from .inputs import NodeBatch, PositionBatch
from .low_rank import InputReduction
from .node_embeddings import VectorLayout


class MatchingNetwork(nn.Module, ABC):
    """Scores (query, position) pairs.

    Attributes:
        layout: The parts of the query vectors and the node vectors.
        input_size: The size of a node's vector after `reduce_nodes`.
        representation_size: The size of g.
    """

    stored_names: ClassVar[dict[str, str]] = {
        "ancestor_lstm": "ancestral",
        "descendant_lstm": "descendant",
        "egonet_encoder": "egonet",
    }

    def __init__(self, dimension: int, settings: TaxoEnrichSettings) -> None:
        super().__init__()
        self.settings, self.layout = settings, VectorLayout.from_settings(settings, dimension)
        self.input_size = (
            settings.remainder_rank or self.layout.node_text_size
        ) + self.layout.graph_feature_count
        self.representation_size = self.input_size + settings.lstm_size + settings.pgat_size
        if settings.remainder_rank:
            self.node_reduction = InputReduction(self.layout.node_text_size, settings.remainder_rank)
        if settings.lstm_size:
            self.ancestor_lstm = PathLSTM(self.input_size, settings.lstm_size)
            self.descendant_lstm = PathLSTM(self.input_size, settings.lstm_size)
        if settings.pgat_size:
            self.egonet_encoder = EgonetEncoder(self.layout.node_size, settings.pgat_size)

    @abstractmethod
    def forward(self, batch: PositionBatch) -> Tensor:
        """Return logits, [query_count, position_count, logit_count]. The first ranks; any others only train."""

    def reduce_nodes(self, node_vectors: Tensor) -> Tensor:
        """Map [node_count, node_size] to the inputs of the encoders and the tensors, [node_count, input_size]."""
        node_vectors = self._cast_input(node_vectors)
        if not self.settings.remainder_rank:
            return node_vectors
        text_size = self.layout.node_text_size
        return torch.cat([self.node_reduction(node_vectors[:, :text_size]), node_vectors[:, text_size:]], 1)

    def encode_nodes(self, node_inputs: Tensor, batch: NodeBatch, *, as_parent: bool) -> Tensor:
        """Return g, [*node_shape, representation_size]: the node's input, the LSTM's state, and the egonet's state.

        `node_inputs` is the result of `reduce_nodes`. The virtual leaf's representation is zero.
        """
        states = []
        if batch.paths:
            lstm = self.ancestor_lstm if as_parent else self.descendant_lstm
            path_states = lstm(node_inputs.index_select(0, batch.paths.vector_rows), batch.paths.schedule)
            states.append(path_states.index_select(0, batch.paths.end_indices))
        if batch.egonets:
            states.append(self.egonet_encoder(batch.egonets))
        components = [embedding(batch.state_rows, pad(state, (0, 0, 1, 0))) for state in states]
        return torch.cat([embedding(batch.vector_rows, node_inputs), *components], -1)

    def _cast_input(self, vectors: Tensor) -> Tensor:
        """Convert float16 embeddings to the dtype of the parameters, which is fp32 or bf16."""
        return vectors.to(next(self.parameters()).dtype)

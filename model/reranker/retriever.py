"""The retriever, which compares a fine-tuned encoding of a query with the frozen embeddings of nodes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...core.ragged import find_sorted_indices
from ...taxonomy.graph import LEAF
from ..device import to_tensor
from ..nn.onednn import matmul_transposed
from ..text.encoder_source import EncoderSource
from ..text.projection import EmbeddingProjection
from ..text.sentences import Sentence
from ..text.trainable_encoder import TrainableEncoder
from ..training.dataset import move_batch
from .inputs import VECTOR_KINDS, NodeTable, RerankInput, RetrieverBatch, RetrieverNodes

_INVERSE_TEMPERATURE = 15.0
_INITIAL_KIND_WEIGHTS = (1.0, 0.2, 0.0)
"""The weight of each of `VECTOR_KINDS` before fine-tuning."""
_HEAD_GAIN = 3.0
"""A new head must train faster than the pretrained layers, which have the same learning rate."""


class Retriever(TrainableEncoder):
    """Maps a query to the frozen embeddings of its parent and of its child, so that no node is encoded again."""

    def __init__(
        self,
        source: EncoderSource,
        max_tokens: int,
        frozen_fraction: float | None,
        projection: EmbeddingProjection,
    ) -> None:
        super().__init__(source, max_tokens, frozen_fraction)
        # These are not buffers, which would be rounded when the module is cast to bf16.
        self._mean = to_tensor(projection.mean, self.encoder.device)
        self._basis = to_tensor(projection.basis, self.encoder.device)
        self.add_head(2 * len(VECTOR_KINDS) * len(projection.basis))

    def forward(self, batch: RetrieverBatch) -> tuple[Tensor, Tensor]:
        """Return the logits of every node as the parent and as the child, [query_count, node_count] each."""
        tokens = self.encoder.tokenize_sentences([Sentence(text) for text in batch.query_texts])
        centered = normalize(self.encode_tokens(tokens) - self._mean)
        projected = centered @ self._basis.T
        initial_targets = torch.cat([weight * projected for weight in _INITIAL_KIND_WEIGHTS], 1)
        role_residuals = self.apply_head(centered).chunk(2, 1)
        targets = torch.cat([initial_targets + _HEAD_GAIN * residual for residual in role_residuals])
        logits = _INVERSE_TEMPERATURE * matmul_transposed(targets, batch.node_vectors.float())
        parent_logits, child_logits = logits.chunk(2)
        return parent_logits + batch.child_counts.float().log1p(), child_logits

    def score_positions(self, rerank_input: RerankInput, table: NodeTable) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits of each position's parent and of its child, [query_count, position_count] each.

        Each row's maximum is 0. A leaf position gets the child logit of its parent.
        """
        nodes, parents = rerank_input.get_unique_nodes(), rerank_input.parents
        children = np.where(rerank_input.children == LEAF, parents, rerank_input.children)
        batch = RetrieverNodes.from_table(table, nodes).build_batch(rerank_input.query_texts)
        parent_logits, child_logits = (
            np.take_along_axis(logits.cpu().numpy(), find_sorted_indices(nodes, role_nodes), 1)
            for logits, role_nodes in zip(self(move_batch(batch, self.encoder.device)), (parents, children))
        )
        return parent_logits - parent_logits.max(1, keepdims=True), child_logits - child_logits.max(
            1, keepdims=True
        )

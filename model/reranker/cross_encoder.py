"""The cross-encoder, which reads a query together with the pseudo-sentence of each of its top nodes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..config import RerankerSettings
from ..text.encoder_source import EncoderSource
from ..text.trainable_encoder import TrainableEncoder
from ..training.dataset import move_batch
from .candidates import CrossEncoderBatch, RerankCandidates
from .inputs import NodeTable, RerankInput
from .pair_tokenizer import PairTokenizer

_ROLE_COUNT = 3
_LEAF_PARENT, _INNER_PARENT, _CHILD = range(_ROLE_COUNT)
"""The roles of a node: the parent of a leaf position, the parent of any other position, and the child."""
_HEAD_GAIN = 15.0
"""A new head must train faster than the pretrained layers, which have the same learning rate."""
_MAX_PAIR_TOKENS = 512
_MAX_TRAINING_TOKENS_PER_BATCH = 6144
"""A step is encoded in several batches of similar lengths, because a single one would be half padding."""


class CrossEncoder(TrainableEncoder):
    """Scores each node in each role. A position's score is the sum of its parent's and its child's."""

    def __init__(
        self, source: EncoderSource, settings: RerankerSettings, frozen_fraction: float | None
    ) -> None:
        super().__init__(source, _MAX_PAIR_TOKENS, frozen_fraction)
        assert settings.cross_nodes, "apply_device_budget sets cross_nodes"
        self.add_head(_ROLE_COUNT)
        self._top_node_count = settings.cross_nodes
        self._pair_tokenizer = PairTokenizer(self.encoder, settings.node_tokens)
        if frozen_fraction is not None:
            self.encoder.tokens_per_batch = min(self.encoder.tokens_per_batch, _MAX_TRAINING_TOKENS_PER_BATCH)

    def forward(self, batch: CrossEncoderBatch) -> Tensor:
        """Return the scores, [query_count, position_count]. A node that is not encoded adds 0."""
        tokens = [self._pair_tokenizer.tokenize_pair(*text_pair) for text_pair in batch.text_pairs]
        logits = pad(_HEAD_GAIN * self.apply_head(self.encode_tokens(tokens)), (0, 0, 0, 1))
        parent_roles = torch.where(batch.is_leaf, _LEAF_PARENT, _INNER_PARENT)
        return logits[batch.parent_pair_indices, parent_roles] + logits[batch.child_pair_indices, _CHILD]

    def score_positions(self, rerank_input: RerankInput, table: NodeTable) -> np.ndarray:
        """Return the correction of each of the feature ranker's scores, [query_count, position_count].

        Its expected value under the feature ranker's probabilities is 0, and so is the correction of a position
        whose parent is not encoded.
        """
        candidates = RerankCandidates.from_rerank_input(rerank_input, table, self._top_node_count)
        batch = move_batch(
            candidates.build_batch(np.arange(len(rerank_input.query_texts))), self.encoder.device
        )
        scores, is_covered = self(batch), batch.is_covered
        probabilities = batch.ranker_scores.where(is_covered, -torch.inf).softmax(1)
        centered_scores = scores - (probabilities * scores).sum(1, keepdim=True)
        return centered_scores.where(is_covered, 0).cpu().numpy()

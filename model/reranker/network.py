"""The reranker's two language models as one network."""

import numpy as np
import torch
from torch import nn

from ...taxonomy.graph import LEAF
from ..config import Config
from ..text.encoder_source import EncoderSource
from ..text.projection import EmbeddingProjection
from .cross_encoder import CrossEncoder
from .inputs import NodeTable, RerankInput
from .legacy_cross_encoder import LegacyCrossEncoder
from .retriever import Retriever


class RerankerNetwork(nn.Module):
    """The retriever and the cross-encoder, which one optimizer trains together."""

    def __init__(
        self,
        sources: list[EncoderSource],
        config: Config,
        projection: EmbeddingProjection,
        trainable: bool,
        uses_pseudo_sentences: bool,
    ) -> None:
        super().__init__()
        settings = config.tuning
        assert settings
        frozen_fraction = settings.frozen_share if trainable else None
        retriever_source, cross_encoder_source = sources
        self.retriever = Retriever(retriever_source, config.max_tokens, frozen_fraction, projection)
        self.cross_encoder = (
            CrossEncoder(cross_encoder_source, settings, frozen_fraction)
            if uses_pseudo_sentences
            else LegacyCrossEncoder(cross_encoder_source, settings)
        )

    @torch.inference_mode()
    def score_components(self, rerank_input: RerankInput, table: NodeTable) -> np.ndarray:
        """Run both language models once, and return [query_count, position_count, component_count].

        The components are, in the order of the stored ensemble weights: the feature ranker's score; 1 for a
        non-leaf position; the retriever's parent logit for a leaf position; its parent logit and its child logit
        for a non-leaf position; the cross-encoder's correction; 1 for a position under an existing leaf, for
        which formats 2 to 4 have no weight.
        """
        is_non_leaf = rerank_input.children != LEAF
        parent_logits, child_logits = self.retriever.score_positions(rerank_input, table)
        components = [
            np.where(rerank_input.scores > -np.inf, rerank_input.scores, 0),
            is_non_leaf,
            parent_logits * ~is_non_leaf,
            parent_logits * is_non_leaf,
            child_logits * is_non_leaf,
            self.cross_encoder.score_positions(rerank_input, table),
            table.graph.children.lengths[rerank_input.parents] == 0,
        ]
        return np.stack(components, 2, dtype=np.float32)

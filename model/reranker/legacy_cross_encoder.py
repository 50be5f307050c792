"""Inference for the cross-encoder of formats 2 to 4, which reads a node without its children."""

import numpy as np

from ...taxonomy.graph import LEAF
from ..config import RerankerSettings
from ..text.encoder_source import EncoderSource
from ..text.trainable_encoder import TrainableEncoder
from .inputs import NodeTable, RerankInput

_HEAD_GAIN = 10.0
_ROLE_COUNT = 3
"""The parent of a leaf position, the parent of any other position, and the child."""


class LegacyCrossEncoder(TrainableEncoder):
    """Scores each of a query's top nodes in each role."""

    def __init__(self, source: EncoderSource, settings: RerankerSettings) -> None:
        super().__init__(source, 2 * settings.node_tokens, frozen_fraction=None)
        assert settings.cross_nodes, "a stored model has all settings"
        self._top_node_count = settings.cross_nodes
        self.add_head(_ROLE_COUNT)

    def score_positions(self, rerank_input: RerankInput, table: NodeTable) -> np.ndarray:
        """Return the corrections, [query_count, position_count]. A node that is not encoded adds 0."""
        top_nodes = rerank_input.select_top_nodes(self._top_node_count)
        query_indices, columns = np.nonzero(top_nodes >= 0)
        text_pairs = [
            (rerank_input.query_texts[query_index], _build_node_text(table, node))
            for query_index, node in zip(query_indices, top_nodes[query_indices, columns])
        ]
        vectors = self.encode_tokens(self.encoder.tokenize_pairs(text_pairs))
        logits = np.zeros((*top_nodes.shape, _ROLE_COUNT), np.float32)
        logits[query_indices, columns] = _HEAD_GAIN * self.apply_head(vectors).cpu().numpy()
        parent_logits = (rerank_input.parents[:, :, None] == top_nodes[:, None]) @ logits
        child_logits = (rerank_input.children[:, :, None] == top_nodes[:, None]) @ logits
        is_leaf = rerank_input.children == LEAF
        return np.where(is_leaf, parent_logits[:, :, 0], parent_logits[:, :, 1] + child_logits[:, :, 2])


def _build_node_text(table: NodeTable, node: int) -> str:
    """Return the node's text. A concept with no description gets its parent's name, as in "Men > Tops"."""
    text, parent = table.texts[node].as_py(), table.sampled_parents[node]
    if table.has_description[node] or parent in (-1, table.graph.root):
        return text
    return f"{table.names[parent].as_py()} > {text}"

"""The reranker's training examples and loss: a fold's queries, as the trained feature ranker ranks them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...core.ragged import RaggedArray, find_sorted_indices, get_sorted_unique
from ...taxonomy.holdout import HoldoutSplit
from ..config import RerankerSettings
from ..feature_ranker.network import FeatureRankerNetwork
from ..feature_ranker.spec import FeatureRankerSpec
from ..nn.losses import MASKED_SCORE, compute_multi_positive_softmax_loss
from ..ranking.partitioned_index import PartitionedIndex
from ..ranking.partitioning import PositionFilter
from ..ranking.query_block import QueryBlock
from ..ranking.score_keys import unpack_keys
from ..ranking.top_k import rank_top_k
from ..text.embedding_table import EmbeddingTable
from .candidates import CrossEncoderBatch, RerankCandidates
from .inputs import (
    CROSS_ENCODER_POSITION_COUNT,
    RerankInput,
    RetrieverBatch,
    RetrieverNodes,
    build_node_table,
)

if TYPE_CHECKING:  # Importing transformers takes seconds, and building a dataset does not need it.
    from .network import RerankerNetwork


@dataclass(frozen=True)
class CrossEncoderExamples:
    """The rows of a batch that also train the cross-encoder."""

    batch_rows: Tensor
    """[query_count]: indices in the batch."""
    inputs: CrossEncoderBatch
    is_positive: Tensor
    """[query_count, position_count]: whether each position is true and its parent is encoded."""


@dataclass(frozen=True)
class RerankerBatch:
    """The inputs and labels of both language models."""

    retriever_inputs: RetrieverBatch
    is_true_parent: Tensor
    """[row_count, node_count]"""
    is_true_child: Tensor
    """[row_count, node_count]"""
    cross_encoder_examples: CrossEncoderExamples | None


class RerankerDataset:
    """One example for each query of a split.

    The candidates and their pseudo-sentences come from the split's taxonomy, which lacks the queries. No true
    position is added to the cross-encoder's candidates, so its negatives are those that it meets at inference.
    """

    def __init__(
        self,
        ranker_spec: FeatureRankerSpec,
        ranker_network: FeatureRankerNetwork,
        split: HoldoutSplit,
        embeddings: EmbeddingTable,
        settings: RerankerSettings,
    ) -> None:
        assert settings.cross_nodes, "apply_device_budget sets cross_nodes"
        block, query_count = QueryBlock(split.queries, embeddings), len(split.queries)
        index = ranker_spec.build_index(ranker_network, split.taxonomy, embeddings, PositionFilter())
        result = rank_top_k(
            PartitionedIndex.from_index(index, index.positions, PositionFilter(), ranker_spec.partition_size),
            block,
            ranker_spec.settings.neighbours,
            CROSS_ENCODER_POSITION_COUNT,
        )
        rerank_input = RerankInput.from_top_k_keys(block, result.keys, index.positions)
        table = build_node_table(index, split.taxonomy)
        self.candidates = RerankCandidates.from_rerank_input(rerank_input, table, settings.cross_nodes)
        _, position_ids = unpack_keys(result.keys)
        is_true = split.get_true_positions(index.positions).contains_values(position_ids)
        self.is_positive = is_true & (self.candidates.parent_columns >= 0)
        # A query with no true parent among its top nodes would give the cross-encoder no gradient.
        is_in_share = np.arange(query_count) < settings.cross_share * query_count
        self.trains_cross_encoder = is_in_share & self.is_positive.any(1)

        # The retriever's softmax covers only these nodes, so its cost depends on the fold and not on the taxonomy.
        _, neighbors = unpack_keys(result.neighbors.by_retrieval_score)
        node_groups = [
            rerank_input.get_unique_nodes(),
            split.parents.values,
            split.children.values,
            neighbors.ravel(),
        ]
        candidate_nodes = get_sorted_unique(np.concatenate(node_groups))
        candidate_nodes = candidate_nodes[candidate_nodes >= 0]
        self.retriever_nodes = RetrieverNodes.from_table(table, candidate_nodes)
        self.true_parents, self.true_children = (
            RaggedArray(nodes.starts, find_sorted_indices(candidate_nodes, nodes.values))
            for nodes in (split.parents, split.children)
        )

    def __len__(self) -> int:
        return len(self.is_positive)

    def get_batch(self, rows: np.ndarray, epoch: int) -> RerankerBatch:
        """Return the examples at `rows`. They are the same in every epoch."""
        query_texts = [self.candidates.query_texts[row] for row in rows]
        return RerankerBatch(
            self.retriever_nodes.build_batch(query_texts),
            self._build_node_mask(self.true_parents, rows),
            self._build_node_mask(self.true_children, rows),
            self._build_cross_encoder_examples(rows),
        )

    def _build_node_mask(self, true_nodes: RaggedArray, rows: np.ndarray) -> Tensor:
        """Return [row_count, node_count]. The virtual leaf has no column."""
        batch_rows, nodes = true_nodes.expand_rows(rows)
        mask = np.zeros((len(rows), len(self.retriever_nodes)), bool)
        mask[batch_rows[nodes >= 0], nodes[nodes >= 0]] = True
        return torch.from_numpy(mask)

    def _build_cross_encoder_examples(self, rows: np.ndarray) -> CrossEncoderExamples | None:
        batch_rows = np.flatnonzero(self.trains_cross_encoder[rows])
        if not len(batch_rows):
            return None
        return CrossEncoderExamples(
            torch.from_numpy(batch_rows),
            self.candidates.build_batch(rows[batch_rows]),
            torch.from_numpy(self.is_positive[rows[batch_rows]]),
        )


def compute_loss(network: RerankerNetwork, batch: RerankerBatch) -> Tensor:
    """Return each row's loss, [row_count]: the retriever's two terms, plus the cross-encoder's where it applies."""
    parent_logits, child_logits = network.retriever(batch.retriever_inputs)
    losses = compute_multi_positive_softmax_loss(parent_logits, batch.is_true_parent)
    losses = losses + compute_multi_positive_softmax_loss(child_logits, batch.is_true_child)
    examples = batch.cross_encoder_examples
    if examples is None:
        return losses
    corrected_scores = examples.inputs.ranker_scores + network.cross_encoder(examples.inputs)
    corrected_scores = corrected_scores.where(examples.inputs.is_covered, MASKED_SCORE)
    cross_encoder_losses = compute_multi_positive_softmax_loss(corrected_scores, examples.is_positive)
    return losses.index_add(0, examples.batch_rows, cross_encoder_losses)

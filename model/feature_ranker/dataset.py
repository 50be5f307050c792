"""Training examples and the loss of the feature ranker. The ranking code computes their features, once per fold."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core.ragged import RaggedArray
from ..nn.losses import MASKED_SCORE, compute_multi_positive_softmax_loss
from ..ranking.tensor_container import to_cpu_tensor
from .network import FeatureRankerNetwork
from .pair_features import QueryNodeFeatures
from .queries import FeatureRankerQueries
from .scorer import FeatureRankerScorer
from .scoring_batch import ScoringBatch


@dataclass(frozen=True)
class FeatureRankerBatch:
    """The network's input, with labels."""

    inputs: ScoringBatch
    is_positive: Tensor
    """[query_count, max_candidate_count]: whether each candidate is a true position."""


class FeatureRankerDataset:
    """One example per held-out query: its candidate positions, and which of them are true."""

    def __init__(
        self, scorer: FeatureRankerScorer, queries: FeatureRankerQueries, true_positions: RaggedArray
    ) -> None:
        """The partition of `scorer` must cover the full taxonomy. The examples are kept on the CPU."""
        cpu = torch.device("cpu")
        tiles = scorer.iter_pair_features(queries, np.arange(len(queries)))
        self.pair_features = QueryNodeFeatures.concatenate([features.to(cpu) for _, features in tiles])
        self.batch_builder = scorer.batch_builder.to(cpu)
        self.true_positions = true_positions

    def __len__(self) -> int:
        return len(self.true_positions)

    def get_batch(self, rows: np.ndarray, epoch: int) -> FeatureRankerBatch:
        """Return the examples at the indices `rows`, [query_count]. They are the same in every epoch."""
        inputs = self.batch_builder.build_batch(self.pair_features.take_rows(to_cpu_tensor(rows)))
        position_ids = inputs.pad_by_query(inputs.position_ids, -1).numpy()
        is_positive = self.true_positions.take_rows(rows).contains_values(position_ids)
        return FeatureRankerBatch(inputs, torch.from_numpy(is_positive))


def compute_padded_scores(network: FeatureRankerNetwork, batch: FeatureRankerBatch) -> Tensor:
    """Return the scores of the candidates, [query_count, max_candidate_count], padded with `MASKED_SCORE`."""
    return batch.inputs.pad_by_query(network(batch.inputs), MASKED_SCORE)


def compute_loss(network: FeatureRankerNetwork, batch: FeatureRankerBatch) -> Tensor:
    """Return each query's softmax loss over its candidates, [query_count]."""
    return compute_multi_positive_softmax_loss(compute_padded_scores(network, batch), batch.is_positive)

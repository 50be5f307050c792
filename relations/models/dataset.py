"""Labeled pairs, and the loss and validation metric that the classifier and the pair encoder share."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ...core.text import normalize_term
from ...model.training.dataset import get_network_device, move_batch
from ...model.training.spec import TrainingObjective
from ..extraction.path_store import WordPair

_PAIRS_PER_INFERENCE_BATCH = 1024


class PairInputs[InputT](Protocol):
    """The inputs of one network for many pairs."""

    def __len__(self) -> int: ...

    def get_batch(self, rows: np.ndarray, epoch: int | None) -> InputT:
        """Return the argument of `forward` for the pairs at `rows`. `epoch` is `None` in inference."""


@dataclass(frozen=True)
class PairPhrases:
    """The inputs of the pair encoder: "X and Y" for each pair.

    A phrase is closer to a language model's pretraining text than two one-word segments, and one token shorter.
    """

    phrases: list[str]

    @classmethod
    def from_pairs(cls, pairs: list[WordPair]) -> PairPhrases:
        """Return the phrases of `pairs`."""
        return cls([" and ".join(map(normalize_term, pair)) for pair in pairs])

    def __len__(self) -> int:
        return len(self.phrases)

    def get_batch(self, rows: np.ndarray, epoch: int | None) -> list[str]:
        """Return the phrases at `rows`, which are the same in every epoch."""
        return [self.phrases[row] for row in rows]


@dataclass(frozen=True)
class RelationBatch[InputT]:
    """A network's input with its labels."""

    inputs: InputT
    labels: Tensor
    """[pair_count]"""


@dataclass(frozen=True)
class RelationDataset[InputT]:
    """The labeled pairs of one split."""

    inputs: PairInputs[InputT]
    labels: np.ndarray
    """[pair_count]: the index of each pair's relation."""

    def __len__(self) -> int:
        return len(self.labels)

    def get_batch(self, rows: np.ndarray, epoch: int) -> RelationBatch[InputT]:
        """Return the pairs at `rows`, [row_count], with the dropout of `epoch`."""
        return RelationBatch(self.inputs.get_batch(rows, epoch), torch.from_numpy(self.labels[rows]))


@torch.inference_mode()
def compute_logits[InputT](network: nn.Module, inputs: PairInputs[InputT]) -> np.ndarray:
    """Return the logits of all pairs without dropout, [pair_count, relation_count]."""
    device = get_network_device(network)
    row_chunks = np.array_split(np.arange(len(inputs)), math.ceil(len(inputs) / _PAIRS_PER_INFERENCE_BATCH))
    logits = [network(move_batch(inputs.get_batch(rows, None), device)) for rows in row_chunks]
    return torch.cat(logits).cpu().numpy()


def compute_f1_by_relation(labels: np.ndarray, predictions: np.ndarray, relation_count: int) -> np.ndarray:
    """Return [relation_count], from `labels` and `predictions` of shape [pair_count]."""
    true_positive_counts = np.bincount(labels[labels == predictions], minlength=relation_count)
    label_counts = np.bincount(labels, minlength=relation_count)
    prediction_counts = np.bincount(predictions, minlength=relation_count)
    return 2 * true_positive_counts / (label_counts + prediction_counts).clip(1)


def compute_weighted_f1(labels: np.ndarray, predictions: np.ndarray, relation_count: int) -> float:
    """Return the mean F1 of the relations, weighted by support. Both arrays are [pair_count]."""
    return float(compute_f1_by_relation(labels, predictions, relation_count)[labels].mean())


def compute_relation_loss[InputT](network: nn.Module, batch: RelationBatch[InputT]) -> Tensor:
    """Return the cross-entropy of each pair, [pair_count]."""
    return nn.functional.cross_entropy(network(batch.inputs), batch.labels, reduction="none")


def compute_f1_errors[InputT](
    network: nn.Module, dataset: RelationDataset[InputT], rows: np.ndarray
) -> np.ndarray:
    """Return 1 minus the F1 of each row's relation, [row_count]. Its mean over all rows is 1 - weighted F1.

    A relation's F1 depends on all rows, so each worker classifies the whole dataset.
    """
    logits = compute_logits(network, dataset.inputs)
    if not np.isfinite(logits).all():
        return np.full(len(rows), np.nan)
    f1_by_relation = compute_f1_by_relation(dataset.labels, logits.argmax(1), logits.shape[1])
    return 1 - f1_by_relation[dataset.labels[rows]]


RELATION_OBJECTIVE: TrainingObjective[Any, RelationBatch[Any]] = TrainingObjective(
    compute_relation_loss, metric_name="1 - F1", compute_validation_metric=compute_f1_errors
)
"""For any network that maps its input to logits."""

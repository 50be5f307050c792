"""The losses of TaxoEnrich and its baselines. Each query's first candidate is a true position."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from ..nn.losses import MASKED_SCORE
from .dataset import TaxoEnrichBatch
from .matching_network import MatchingNetwork
from .stratified_sampling import POSITIVE_COUNT


def compute_loss(network: MatchingNetwork, batch: TaxoEnrichBatch) -> Tensor:
    """Return the loss that `network.settings.loss` names, [query_count]."""
    settings, logits = network.settings, network(batch.positions).float()
    if settings.loss == "bce":
        return compute_multi_task_bce_loss(
            logits, batch.is_true_parent, batch.is_true_child, settings.sibling_loss_weight
        )
    if settings.loss == "softmax":
        return compute_sampled_softmax_loss(logits[:, :, 0], batch.log_weights)
    scores, is_positive = logits[:, :, 0], batch.is_true_parent & batch.is_true_child
    if settings.loss == "infonce":
        return compute_info_nce_loss(scores, is_positive)
    assert batch.parent_distances is not None
    return compute_hinge_loss(scores, is_positive, batch.parent_distances)


def compute_multi_task_bce_loss(
    logits: Tensor, is_true_parent: Tensor, is_true_child: Tensor, sibling_weight: float
) -> Tensor:
    """Return equation 15, [query_count]: the weighted sum of each scorer's mean binary cross-entropy.

    Args:
        logits: [query_count, position_count, logit_count]. The primal logit, then as many of the parent, child,
            position and sibling logits as the network has.
        is_true_parent: Boolean, [query_count, position_count].
        is_true_child: Boolean, [query_count, position_count].
        sibling_weight: The weight of the sibling scorer. The others have weight 1.
    """
    is_positive, logit_count = is_true_parent & is_true_child, logits.shape[2]
    labels = torch.stack(
        [is_positive, is_true_parent, is_true_child, is_positive, is_true_parent][:logit_count], 2
    )
    weights = logits.new_tensor([1, 1, 1, 1, sibling_weight][:logit_count])
    losses = binary_cross_entropy_with_logits(logits, labels.to(logits.dtype), reduction="none")
    return (losses * weights).mean(1).sum(1)


def compute_sampled_softmax_loss(scores: Tensor, log_weights: Tensor) -> Tensor:
    """Return the mean cross-entropy of each true position against all negative positions, [query_count].

    Both arguments are [query_count, position_count], for the candidates of a `StratifiedSampler`.
    """
    negative_logsumexp = (scores + log_weights)[:, POSITIVE_COUNT:].logsumexp(1, keepdim=True)
    is_positive = log_weights[:, :POSITIVE_COUNT] > MASKED_SCORE
    losses = softplus(negative_logsumexp - scores[:, :POSITIVE_COUNT])
    return (losses * is_positive).sum(1) / is_positive.sum(1)


def compute_info_nce_loss(scores: Tensor, is_positive: Tensor) -> Tensor:
    """Return the first candidate's cross-entropy, [query_count], from two [query_count, position_count] tensors.

    A true position that was sampled as a negative is masked.
    """
    is_compared = ~is_positive
    is_compared[:, 0] = True
    return -scores.where(is_compared, MASKED_SCORE).log_softmax(1)[:, 0]


def compute_hinge_loss(scores: Tensor, is_positive: Tensor, parent_distances: Tensor) -> Tensor:
    """Return the mean margin violation, [query_count], from three [query_count, position_count] tensors.

    A negative's margin is the distance from its parent to the true one, and 1 if only its child is wrong.
    """
    margins = parent_distances.clamp(min=1).to(scores.dtype)
    return ((scores - scores[:, :1] + margins).relu() * ~is_positive).mean(1)

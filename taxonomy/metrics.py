"""Ranking metrics. `ranks` has one row for each query, with the 1-based ranks of its true positions."""

import numpy as np

from ..core.ragged import RaggedArray

CUTOFFS = (1, 5, 10)
CURVE_CUTOFFS = (1, 2, 3, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000)


def compute_mean_ranks(ranks: RaggedArray) -> np.ndarray:
    """Return the mean rank of each query's true positions: [query_count]."""
    return np.add.reduceat(ranks.values, ranks.starts[:-1]) / ranks.lengths


def compute_metrics(ranks: RaggedArray) -> dict[str, float]:
    """Return the query count, MR, MRR, and recall, precision and hit rate at each of `CUTOFFS`.

    `mrr` is scaled, so that ranks 1 to 10 count as 1. `query_mrr` is the unscaled MRR of each query's best rank.
    """
    best_ranks = np.minimum.reduceat(ranks.values, ranks.starts[:-1])
    metrics = {
        "mr": compute_mean_ranks(ranks).mean(),
        "mrr": (1 / np.ceil(ranks.values / 10)).mean(),
        "query_mrr": (1 / best_ranks).mean(),
    }
    for cutoff in CUTOFFS:
        metrics[f"recall@{cutoff}"] = (ranks.values <= cutoff).mean()
        metrics[f"precision@{cutoff}"] = (ranks.values <= cutoff).sum() / (cutoff * len(ranks))
        metrics[f"hit@{cutoff}"] = (best_ranks <= cutoff).mean()
    return {"queries": len(ranks)} | {name: float(value) for name, value in metrics.items()}


def compute_recall_curve(ranks: RaggedArray) -> dict[str, float]:
    """Return the recall at each of `CURVE_CUTOFFS`."""
    return {str(cutoff): float((ranks.values <= cutoff).mean()) for cutoff in CURVE_CUTOFFS}


def compute_metrics_by_kind(ranks: RaggedArray, is_leaf: np.ndarray) -> dict[str, dict[str, float]]:
    """Return the metrics of all, leaf and non-leaf queries, omitting an empty kind. `is_leaf` is [query_count]."""
    masks = {"all": np.ones_like(is_leaf), "leaf": is_leaf, "non_leaf": ~is_leaf}
    return {
        kind: compute_metrics(ranks.take_rows(np.flatnonzero(mask)))
        for kind, mask in masks.items()
        if mask.any()
    }

import numpy as np
import pytest

from taxograft.core.ragged import RaggedArray
from taxograft.taxonomy.metrics import compute_metrics, compute_metrics_by_kind

RANKS = RaggedArray(np.array([0, 2, 3, 4]), np.array([1, 11, 5, 30]))


def test_metrics_match_hand_computed_values():
    assert compute_metrics(RANKS) == pytest.approx(
        {
            "queries": 3,
            "mr": (6 + 5 + 30) / 3,
            "mrr": (1 + 1 / 2 + 1 + 1 / 3) / 4,
            "query_mrr": (1 + 1 / 5 + 1 / 30) / 3,
            **{"recall@1": 1 / 4, "recall@5": 2 / 4, "recall@10": 2 / 4},
            **{"precision@1": 1 / 3, "precision@5": 2 / 15, "precision@10": 2 / 30},
            **{"hit@1": 1 / 3, "hit@5": 2 / 3, "hit@10": 2 / 3},
        }
    )


def test_leaf_and_non_leaf_metrics_are_reported_separately():
    by_kind = compute_metrics_by_kind(RANKS, np.array([False, True, True]))
    assert (by_kind["leaf"]["mr"], by_kind["non_leaf"]["mr"]) == (17.5, 6)
    assert list(compute_metrics_by_kind(RANKS, np.ones(3, bool))) == ["all", "leaf"]

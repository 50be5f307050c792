import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from taxograft.relations.models.dataset import compute_weighted_f1


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_weighted_f1_matches_scikit_learn(rows):
    labels, predictions = np.array(rows).T
    expected = f1_score(labels, predictions, average="weighted", zero_division=0)
    assert compute_weighted_f1(labels, predictions, 5) == pytest.approx(expected)

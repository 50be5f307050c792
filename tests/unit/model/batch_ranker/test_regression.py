import numpy as np
import pytest
from scipy.special import expit

from taxograft.model.batch_ranker.regression import fit_logistic_regression, fit_softmax_regression


def test_softmax_regression_recovers_the_generating_weights():
    generator = np.random.default_rng(0)
    first, second, offsets = generator.normal(size=(3, 4000, 6))
    choices = (offsets + 2 * first - second + generator.gumbel(size=first.shape)).argmax(1)
    weights = fit_softmax_regression(
        {"first": first, "second": second}, offsets, choices[:, None] == np.arange(6), 0.01
    )
    assert weights == pytest.approx({"first": 2, "second": -1}, abs=0.1)


def test_softmax_regression_without_positives_returns_zero_weights():
    assert fit_softmax_regression({"bias": np.ones((3, 2))}, np.zeros((3, 2)), np.zeros((3, 2), bool), 1) == {
        "bias": 0
    }


def test_logistic_regression_matches_the_weighted_label_frequency():
    weights = fit_logistic_regression(
        {"bias": np.ones(2)}, np.zeros(2), np.array([True, False]), 1e-6, np.array([3, 1])
    )
    assert expit(weights["bias"]) == pytest.approx(0.75, abs=1e-3)

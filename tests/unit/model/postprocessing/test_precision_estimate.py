import numpy as np
import pytest
from scipy.stats import binomtest

from taxograft.model.postprocessing.precision_estimate import estimate_precisions


def test_estimates_have_exact_intervals_and_need_ten_decisions():
    confidence = np.repeat([0.905, 0.605, 0.2], [9, 11, 20])
    estimates = estimate_precisions(confidence, np.arange(40) < 15)
    assert [estimate.threshold for estimate in estimates] == [percent / 100 for percent in range(60, -1, -1)]
    assert estimates[0] == pytest.approx((0.6, 20, 0.75, *binomtest(15, 20).proportion_ci()))
    assert estimate_precisions(confidence[:9], np.ones(9, bool)) == []

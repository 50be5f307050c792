from dataclasses import replace

import numpy as np

from taxograft.model.postprocessing.calibration import Calibration, TopPositions, fit_calibration
from taxograft.taxonomy.graph import LEAF

POSITION_COUNT = 20


def make_overconfident_ranking(query_count, seed):
    """Return top positions whose scores are three times the true logits, and their position and parent labels."""
    generator = np.random.default_rng(seed)
    true_logits = -np.sort(-generator.normal(size=(query_count, POSITION_COUNT)) * 1.5)
    true_position_ids = (true_logits + generator.gumbel(size=true_logits.shape)).argmax(1)[:, None]
    position_ids = np.broadcast_to(np.arange(POSITION_COUNT), true_logits.shape)
    top_positions = TopPositions(
        scores=3 * true_logits,
        position_ids=position_ids,
        parents=position_ids // 2,
        children=np.full(true_logits.shape, LEAF),
        nearest_cosine=generator.uniform(0.5, 0.9, query_count),
    )
    return top_positions, position_ids == true_position_ids, position_ids // 2 == true_position_ids // 2


def test_fit_calibration_removes_overconfidence_on_test_queries():
    calibration = fit_calibration(*make_overconfident_ranking(1000, seed=0))
    top_positions, is_true_position, is_true_parent = make_overconfident_ranking(4000, seed=1)
    uncalibrated_confidence, _ = Calibration().compute_confidences(top_positions)
    confidence, parent_confidence = calibration.compute_confidences(top_positions)

    assert uncalibrated_confidence[:, 0].mean() > is_true_position[:, 0].mean() + 0.2
    assert abs(confidence[:, 0].mean() - is_true_position[:, 0].mean()) < 0.04
    assert abs(parent_confidence[:, 0].mean() - is_true_parent[:, 0].mean()) < 0.04
    assert (np.diff(confidence) <= 0).all()
    assert (parent_confidence >= confidence).all()


def test_confidence_is_zero_for_out_of_distribution_queries():
    top_positions, *labels = make_overconfident_ranking(100, seed=0)
    calibration = fit_calibration(top_positions, *labels)
    out_of_distribution = replace(top_positions, nearest_cosine=np.full(100, 0.2))
    _, parent_confidence = calibration.compute_confidences(out_of_distribution)
    assert parent_confidence.max() == 0

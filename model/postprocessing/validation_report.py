"""Estimates a model's accuracy on its taxonomy from the validation concepts, which are held out of training."""

from dataclasses import dataclass, field

import numpy as np

from ...taxonomy.holdout import HoldoutSplit
from ...taxonomy.positions import PositionIndex
from ..ranking.score_keys import unpack_keys
from ..ranking.top_k import TopKResult
from .calibration import Calibration, TopPositions, fit_calibration

_MIN_VALIDATION_CONCEPTS = 20


@dataclass(frozen=True)
class ValidationReport:
    """Metrics on the validation concepts. It is empty if too few concepts could be held out."""

    concept_count: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    note: str = ""
    """Says so if the metrics are of another release of the taxonomy. It is not saved."""


def calibrate_on_validation_split(
    split: HoldoutSplit, positions: PositionIndex, result: TopKResult
) -> tuple[Calibration, ValidationReport]:
    """Fit the calibration to `result`, the ranking of the split's queries, and compute their metrics."""
    top_positions = TopPositions.from_top_k(result, positions)
    true_positions = split.get_true_positions(positions)
    is_true_position = true_positions.contains_values(top_positions.position_ids)
    is_true_parent = split.parents.contains_values(top_positions.parents)
    calibration = fit_calibration(top_positions, is_true_position, is_true_parent)
    if len(true_positions) < _MIN_VALIDATION_CONCEPTS:
        return calibration, ValidationReport()

    # The cosine baseline suggests the leaf position of each nearest node.
    _, nearest_nodes = unpack_keys(result.neighbors.by_cosine)
    baseline_position_ids = np.where(nearest_nodes < 0, -1, positions.first_position_ids[nearest_nodes])
    is_baseline_true = true_positions.contains_values(baseline_position_ids)

    metrics = {
        "hit@1": is_true_position[:, 0].mean(),
        "hit@10": is_true_position[:, :10].any(1).mean(),
        "parent_hit@1": is_true_parent[:, 0].mean(),
        "cosine_hit@1": is_baseline_true[:, 0].mean(),
        "cosine_hit@10": is_baseline_true[:, :10].any(1).mean(),
    }
    metrics = {name: float(value) for name, value in metrics.items()}
    return calibration, ValidationReport(len(true_positions), metrics)

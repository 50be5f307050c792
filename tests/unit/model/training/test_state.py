import pytest

from taxograft.model.config import PRESETS
from taxograft.model.training.state import TrainState


@pytest.mark.parametrize(
    ("stalled_epoch_count", "expected_learning_rate", "is_finished"),
    [(9, 1e-3, False), (10, 5e-4, False), (11, 5e-4, True)],
)
def test_paper_schedule_halves_rate_after_10_stalled_epochs_and_stops_after_11(
    stalled_epoch_count, expected_learning_rate, is_finished
):
    state = TrainState(PRESETS["paper"].training, validation_errors=[9, 5] + [6] * stalled_epoch_count)
    assert state.compute_learning_rate(0.5) == expected_learning_rate
    assert state.is_finished == is_finished

import numpy as np
import torch
from torch import nn

from taxograft.model.nn.path_lstm import PathLSTM, PathSchedule


def test_each_state_equals_torch_lstm_over_the_whole_path():
    torch.manual_seed(0)
    previous_rows = np.array([3, -1, 0, 1, 3, -1, 2])
    inputs = torch.randn(len(previous_rows), 4)
    path_lstm, reference = PathLSTM(4, 5), nn.LSTM(4, 5)
    reference.load_state_dict(
        {
            "weight_ih_l0": path_lstm.input_projection.weight,
            "bias_ih_l0": path_lstm.input_projection.bias,
            "weight_hh_l0": path_lstm.state_projection.weight,
            "bias_hh_l0": torch.zeros(20),
        }
    )
    states = path_lstm(inputs, PathSchedule.from_previous_rows(previous_rows))
    for row, state in enumerate(states):
        path = [row]
        while previous_rows[path[0]] >= 0:
            path.insert(0, int(previous_rows[path[0]]))
        torch.testing.assert_close(state, reference(inputs[path])[0][-1])

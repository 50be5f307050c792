import pytest

from taxograft import InputError, make_config


def test_options_override_the_file_and_the_file_overrides_the_preset(tmp_path):
    (tmp_path / "config.toml").write_text(
        'preset = "paper-s"\nseed = 4\n[training]\nepochs = 7\nzero_stage = 2'
    )
    config = make_config(file=tmp_path / "config.toml", epochs=3)
    assert (config.seed, config.training.epochs, config.training.zero_stage) == (4, 3, 2)
    assert (config.training.batch_size, config.network.lstm_size, config.network.siblings) == (16, 500, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[network]\nlstm = 1", "network.lstm"),
        ("[training]\nepochs = 0", "training.epochs"),
        ("a b", "TOML"),
        ("preset = 'x'", "no preset 'x'"),
    ],
)
def test_invalid_setting_is_named_in_the_error(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        make_config(file=tmp_path / "config.toml")

import pytest

from taxograft import InputError, make_config
from taxograft.model.reranker.budget import apply_device_budget


def test_gpu_gets_the_larger_encoder_and_more_examples():
    config = make_config("best")
    cpu_settings, gpu_settings = (apply_device_budget(config, has_gpu).tuning for has_gpu in (False, True))
    assert "MiniLM" in cpu_settings.cross_encoder
    assert gpu_settings.cross_encoder == config.encoder
    assert cpu_settings.max_queries < gpu_settings.max_queries
    assert cpu_settings.cross_nodes < gpu_settings.cross_nodes


@pytest.mark.parametrize("has_gpu", [False, True])
def test_custom_encoder_is_also_the_cross_encoder(has_gpu):
    config = make_config("best", encoder="many/languages")
    assert apply_device_budget(config, has_gpu).tuning.cross_encoder == "many/languages"


@pytest.mark.parametrize("has_gpu", [False, True])
def test_explicit_settings_override_the_budget(has_gpu, tmp_path):
    (tmp_path / "config.toml").write_text(
        '[tuning]\nfrozen_share = 0\ncross_nodes = 3\ncross_encoder = "a/b"'
    )
    settings = apply_device_budget(make_config("best", tmp_path / "config.toml"), has_gpu).tuning
    assert (settings.frozen_share, settings.cross_nodes, settings.cross_encoder) == (0, 3, "a/b")
    assert None not in settings.model_dump().values()


def test_paper_preset_rejects_reranker_settings(tmp_path):
    (tmp_path / "config.toml").write_text("[tuning]\ncross_nodes = 3")
    with pytest.raises(InputError, match="default network"):
        make_config("paper", tmp_path / "config.toml")

import inspect
from dataclasses import fields

import pytest

from taxograft import InputError, ReadOptions
from taxograft.cli.options import build_compared_configs, build_taxonomy_read_options


def test_every_read_option_has_a_flag():
    option_names = inspect.signature(build_taxonomy_read_options).parameters
    assert set(option_names) == {field.name for field in fields(ReadOptions)}


def test_compared_configs_count_seeds_from_the_config_file(tmp_path):
    config_file = tmp_path / "config.toml"
    config_file.write_text("seed = 7")
    configs = build_compared_configs(["cosine", "tmn", "cosine"], str(config_file), seeds=2)
    expected_runs = [("cosine", 7), ("cosine", 8), ("tmn", 7), ("tmn", 8)]
    assert [(config.preset, config.seed) for config in configs] == expected_runs


@pytest.mark.parametrize("seed_count", [0, 101])
def test_seed_count_out_of_range_raises(seed_count):
    with pytest.raises(InputError, match="--seeds must be from 1 to 100"):
        build_compared_configs(seeds=seed_count)

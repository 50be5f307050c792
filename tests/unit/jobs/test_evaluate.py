import pytest
from factories import CATALOG, SMALL_ENCODER

import taxograft
from taxograft import InputError, RunOptions


@pytest.mark.parametrize(
    ("preset", "encoder", "expected_message"),
    [("cosine", SMALL_ENCODER, "same preset and seed"), ("tmn", "/no/such/encoder", "/no/such/encoder")],
)
def test_compare_validates_every_run_before_starting(tmp_path, preset, encoder, expected_message):
    configs = [
        taxograft.make_config("cosine", encoder=SMALL_ENCODER),
        taxograft.make_config(preset, encoder=encoder),
    ]
    with pytest.raises(InputError, match=expected_message):
        taxograft.compare(CATALOG, tmp_path / "out", configs, options=RunOptions(quiet=True))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("keywords", "expected_message"),
    [
        ({"against": CATALOG}, "adds no concept"),
        ({"against": CATALOG, "split": "split.json"}, "cannot be combined"),
    ],
)
def test_evaluate_validates_the_newer_release_before_starting(tmp_path, keywords, expected_message):
    with pytest.raises(InputError, match=expected_message):
        taxograft.evaluate(CATALOG, tmp_path / "out", options=RunOptions(quiet=True), **keywords)
    assert not (tmp_path / "out").exists()

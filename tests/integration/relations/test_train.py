"""The relation commands with a real parser and encoder. They run in process unless a test sets `workers`."""

import json
import shutil

import pytest
from factories import SMALL_ENCODER
from word_pairs import SPLITS, requires_parser, write_dataset, write_vectors

import taxograft
from taxograft import InputError, RunOptions
from taxograft.cli.app import app
from taxograft.jobs.relations import classification

pytestmark = pytest.mark.slow

LEXNET_SETTINGS = """
[training]
learning_rate = 0.01
batch_size = 20
[path_model.training]
batch_size = 100
"""
DEFAULT_PRESET_SETTINGS = """
[training]
batch_size = 32
[pair_encoder]
max_examples = 640
training.learning_rate = 5e-4
"""


def run_command(*arguments):
    app(["relations", *map(str, arguments)], standalone_mode=False)


def read_stage_titles(output_directory):
    return set(json.loads((output_directory / "run.json").read_text())["seconds"])


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Contains `dataset/`, whose `test.tsv` is malformed, and the valid `test.tsv`."""
    directory = tmp_path_factory.mktemp("relations")
    write_dataset(directory / "dataset")
    shutil.move(directory / "dataset" / "test.tsv", directory / "test.tsv")
    (directory / "dataset" / "test.tsv").write_text("Training would fail if it read this file.")
    return directory


@pytest.fixture(scope="module")
def lexnet_arguments(input_directory, path_store_directory):
    """The arguments of `relations train`, except `--out`. The word vectors are random."""
    (input_directory / "lexnet.toml").write_text(LEXNET_SETTINGS)
    return [
        input_directory / "dataset",
        *("--preset", "lexnet-aug-rep"),
        *("--config", input_directory / "lexnet.toml"),
        *("--paths", shutil.copytree(path_store_directory, input_directory / "sources" / "paths")),
        *("--vectors", write_vectors(input_directory / "sources" / "glove.txt")),
    ]


@pytest.fixture(scope="module")
def lexnet_directory(lexnet_arguments, input_directory):
    """A trained model that was moved after training."""
    run_command("train", *lexnet_arguments, "--out", input_directory / "original")
    return shutil.move(input_directory / "original", input_directory / "lexnet")


@requires_parser
def test_lexnet_learns_from_paths_stops_early_and_is_self_contained(
    lexnet_directory, input_directory, capsys
):
    moved_sources = (input_directory / "sources").rename(input_directory / "moved")
    try:
        run_command("evaluate", lexnet_directory, input_directory / "test.tsv", "--json")
    finally:
        moved_sources.rename(input_directory / "sources")
    metrics = json.loads(capsys.readouterr().out)
    stated_fraction = sum(relation != "random" for *_, relation in SPLITS["test"]) / len(SPLITS["test"])
    assert metrics["weighted_f1"] > 0.9
    assert metrics["share_with_path"] == pytest.approx(stated_fraction, abs=0.08)
    epoch_count = len(list(lexnet_directory.glob("tensorboard/classifier-*/*")))
    assert 8 <= epoch_count < 40


@requires_parser
@pytest.mark.extended
def test_rerun_reuses_intact_model_and_retrains_damaged_model(lexnet_directory, lexnet_arguments, tmp_path):
    output_directory = shutil.copytree(lexnet_directory, tmp_path / "model")
    run_command("train", *lexnet_arguments, "--out", output_directory)
    assert not read_stage_titles(output_directory)

    [weights_file] = output_directory.glob("data-*/network.safetensors")
    expected_weights = weights_file.read_bytes()
    weights_file.write_bytes(expected_weights[:-400] + bytes(400))
    run_command("train", *lexnet_arguments, "--out", output_directory)
    stage_titles = read_stage_titles(output_directory)
    assert "Training" in stage_titles
    assert "Learning paths" not in stage_titles, "the path model is in the cache"
    [weights_file] = output_directory.glob("data-*/network.safetensors")
    assert weights_file.read_bytes() == expected_weights


@requires_parser
def test_predictions_preserve_rows_and_match_locally_and_on_ray(
    ray_executor, lexnet_directory, tmp_path, monkeypatch
):
    pairs_file, local_output, ray_output = (
        tmp_path / "pairs.csv",
        tmp_path / "local.tsv",
        tmp_path / "ray.tsv",
    )
    pairs_file.write_text("word1;word2\nDogs;animal\n=1+1;unheard of\ncat;dog\nDogs;animal\n")
    run_command("predict", lexnet_directory, pairs_file, "--out", local_output)
    rows = [line.split("\t") for line in local_output.read_text().splitlines()]
    expected_pairs = [["Dogs", "animal"], ["'=1+1", "unheard of"], ["cat", "dog"], ["Dogs", "animal"]]
    assert [row[:2] for row in rows] == expected_pairs
    assert [row[2] for row in rows[::2]] == ["hyper", "coord"]
    assert rows[3] == rows[0]
    assert all(1 / 3 < float(confidence) <= 1 for *_, confidence in rows)

    monkeypatch.setattr(classification, "PAIRS_PER_BLOCK", 3)
    taxograft.predict_relations(lexnet_directory, pairs_file, ray_output, options=RunOptions(workers=1))
    assert ray_output.read_text() == local_output.read_text()
    [prediction] = taxograft.RelationModel.load(lexnet_directory).predict([("Dogs", "animal")])
    assert f"{prediction.confidence:.4f}" == rows[0][3]
    assert "X are Y" in prediction.phrases

    pairs_file.write_text("cat;dog\nalone\n")
    with pytest.raises(InputError, match=r"pairs\.csv, line 2"):
        run_command("predict", lexnet_directory, pairs_file, "--out", local_output)
    assert local_output.read_text() == ray_output.read_text(), "a failed run leaves the earlier output"


@requires_parser
def test_paths_command_prints_predicted_paths_of_unseen_pair(lexnet_directory, capsys):
    run_command("paths", lexnet_directory, "dog", "truck")
    observed_section, _, predicted_section = capsys.readouterr().out.partition("Predicted")
    assert "No path" in observed_section
    assert "X/NOUN" in predicted_section


@requires_parser
def test_plot_has_three_panels_and_a_legend(lexnet_directory, input_directory, tmp_path):
    run_command("plot", lexnet_directory, input_directory / "test.tsv", "--out", tmp_path / "plot.svg")
    svg = (tmp_path / "plot.svg").read_text()
    for label in ("Word vectors", "Path model", "Classifier", "hyper", "coord"):
        assert f">{label}" in svg


@pytest.mark.extended
def test_default_preset_trains_both_components_without_corpus(ray_executor, input_directory, tmp_path):
    (tmp_path / "settings.toml").write_text(DEFAULT_PRESET_SETTINGS)
    config = taxograft.make_relation_config(file=tmp_path / "settings.toml", encoder=SMALL_ENCODER)
    model_directory = tmp_path / "model"
    options = RunOptions(workers=1)
    assert (
        taxograft.train_relations(
            input_directory / "dataset", model_directory, config=config, options=options
        )
        > 0.85
    )
    manifest = json.loads((model_directory / "model.json").read_text())
    test_rows = SPLITS["test"]
    for ensemble_weights in ([1, 0], [0, 1]):
        (model_directory / "model.json").write_text(json.dumps(manifest | {"blend": ensemble_weights}))
        predictions = taxograft.RelationModel.load(model_directory).predict([row[:2] for row in test_rows])
        correct_count = sum(prediction.relation == row[2] for prediction, row in zip(predictions, test_rows))
        assert correct_count >= 30, ensemble_weights


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--preset", "npb"], "needs paths from a corpus"),
        (["--preset", "lexnet", "--paths", "missing"], "contains no paths"),
        (["--preset", "paper"], "default, npb"),
    ],
)
def test_invalid_options_raise_before_output_is_created(input_directory, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_command("train", input_directory / "dataset", "--out", tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()

"""The fixtures have models in each released format, with their predictions at that release. Never regenerate them."""

import json
import shutil

import numpy as np
import pytest
from factories import REPOSITORY_ROOT

from taxograft import InputError, RelationModel
from taxograft.core.storage_path import StoragePath
from taxograft.model.manifest import FORMAT_VERSION
from taxograft.model.serialization import load_model
from taxograft.relations.serialization import load_relation_model, save_relation_model

FIXTURES = REPOSITORY_ROOT / "tests" / "fixtures" / "relation_models"
PAIRS = [("Dogs", "animal"), ("cat", "dog"), ("tool", "hammer"), ("unheard of", "fruit")]


def compute_predictions(model_directory):
    """Return the probabilities and the phrases of `PAIRS`."""
    predictions = RelationModel.load(model_directory).predict(PAIRS)
    probabilities = [list(prediction.probabilities.values()) for prediction in predictions]
    return probabilities, [prediction.phrases for prediction in predictions]


def save_in_current_format(fixture, directory):
    save_relation_model(load_relation_model(StoragePath.from_uri(fixture)), StoragePath.from_uri(directory))


def test_every_format_version_since_3_has_a_fixture():
    versions = {json.loads(file.read_text())["format_version"] for file in FIXTURES.glob("*/model.json")}
    assert versions == set(range(3, FORMAT_VERSION + 1))


@pytest.mark.parametrize("fixture", sorted(FIXTURES.iterdir()), ids=lambda fixture: fixture.name)
def test_stored_model_reproduces_expected_predictions_before_and_after_saving(fixture, tmp_path):
    save_in_current_format(fixture, tmp_path)
    expected_probabilities, expected_phrases = json.loads((fixture / "expected.json").read_text())
    for probabilities, phrases in map(compute_predictions, (fixture, tmp_path)):
        np.testing.assert_allclose(probabilities, expected_probabilities, atol=0.02)
        assert phrases == expected_phrases


@pytest.mark.parametrize("fixture_name", ["3-default", "3-lexnet-aug-rep"])
def test_alteration_of_any_data_file_raises_input_error(fixture_name, tmp_path):
    save_in_current_format(FIXTURES / fixture_name, tmp_path)
    data_files = [file for file in tmp_path.glob("data-*/**/*") if file.is_file()]
    assert len(data_files) >= 9
    for file in data_files:
        content = file.read_bytes()
        file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(InputError, match=f"{file.name} is damaged"):
            compute_predictions(tmp_path)
        file.write_bytes(content)


@pytest.mark.parametrize(
    "file_name", ["words.safetensors", "path_model/paths.parquet", "paths/triples.parquet/part-00.parquet"]
)
def test_truncated_file_without_checksum_raises_input_error(tmp_path, file_name):
    directory = shutil.copytree(FIXTURES / "3-lexnet-aug-rep", tmp_path / "model")
    [file] = directory.glob(f"*/{file_name}")
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="not copied completely"):
        compute_predictions(directory)


def test_model_of_the_other_kind_raises_input_error():
    with pytest.raises(InputError, match="is a relations model, for taxograft relations predict"):
        load_model(StoragePath.from_uri(FIXTURES / "3-default"))
    with pytest.raises(InputError, match="is a completion model"):
        RelationModel.load(FIXTURES.with_name("completion_models") / "1-default")

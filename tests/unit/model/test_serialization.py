"""The fixtures have a model in each released format, with its results at that release. Never regenerate them."""

import json
import shutil

import numpy as np
import pytest
from factories import REPOSITORY_ROOT
from pyarrow import fs

from taxograft import InputError
from taxograft.core.executor import CompletedFuture, LocalExecutor
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.ranking import QueryBlockRef
from taxograft.distributed.suggestion import SuggestionPipeline
from taxograft.model.manifest import FORMAT_VERSION, has_matching_model
from taxograft.model.placement import Placement
from taxograft.model.postprocessing.calibration import CALIBRATION_TOP_K, TopPositions
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.serialization import load_model, save_model

FIXTURES = REPOSITORY_ROOT / "tests" / "fixtures" / "completion_models"


def compute_results(model):
    """Rank the model's first concepts. It stores their vectors, so no encoder is needed."""
    indexed_model = model.build_index(PositionFilter())
    block = QueryBlock(model.taxonomy.concepts.take_rows(range(4)), model.load_embeddings())
    result = indexed_model.submit_top_k(CompletedFuture(block), CALIBRATION_TOP_K).get_result()
    top_positions = TopPositions.from_top_k(result, indexed_model.positions)
    confidences, _ = model.calibration.compute_confidences(top_positions)
    results = {
        "places": top_positions.position_ids,
        "scores": top_positions.scores,
        "confidence": confidences,
    }
    return {name: values[:, :3].tolist() for name, values in results.items()}


def compute_suggestions(model):
    """Return columns of the suggestions for the model's first concepts, after the batch ranker and the feedback."""
    queries = model.taxonomy.concepts.take_rows(range(8))
    block = QueryBlockRef(queries.to_table(), CompletedFuture(QueryBlock(queries, model.load_embeddings())))
    [(_, table)] = SuggestionPipeline(LocalExecutor(), model, Placement()).iter_suggestions(
        [block], len(queries), 3
    )
    return table.select(["parent_id", "child_id", "score", "confidence"]).to_pydict()


def save_in_current_format(fixture_name, directory):
    model_directory = StoragePath.from_uri(directory)
    save_model(load_model(StoragePath.from_uri(FIXTURES / fixture_name)), model_directory)
    return model_directory


def flip_last_bit(file):
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_every_format_version_has_a_fixture():
    versions = {json.loads(file.read_text())["format_version"] for file in FIXTURES.glob("*/model.json")}
    assert versions == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("fixture", sorted(FIXTURES.iterdir()), ids=lambda fixture: fixture.name)
def test_stored_model_reproduces_expected_results_before_and_after_saving(fixture, tmp_path):
    model = load_model(StoragePath.from_uri(fixture))
    copy_directory = StoragePath.from_uri(tmp_path)
    for _ in range(2):
        save_model(model, copy_directory)
    assert len(copy_directory.list_directory()) == 2, "the second save removes the first data directory"
    reloaded_model = load_model(copy_directory)
    assert reloaded_model.taxonomy.concepts == model.taxonomy.concepts
    for results in map(compute_results, (model, reloaded_model)):
        for name, expected in json.loads((fixture / "expected.json").read_text()).items():
            np.testing.assert_allclose(results[name], expected, atol=0.01)


@pytest.mark.parametrize("fixture_name", ["4-feedback", "5-best", "5-taxoenrich"])
def test_stored_model_reproduces_expected_suggestions(fixture_name, tmp_path):
    fixture = FIXTURES / fixture_name
    expected_columns = json.loads((fixture / "expected_suggestions.json").read_text())
    for model_directory in (StoragePath.from_uri(fixture), save_in_current_format(fixture.name, tmp_path)):
        for name, values in compute_suggestions(load_model(model_directory)).items():
            assert values == pytest.approx(expected_columns[name], abs=0.01)


def test_saving_preserves_stored_manifest_keys_and_checksums_every_file(tmp_path):
    save_in_current_format("2-best", tmp_path)
    original = json.loads((FIXTURES / "2-best" / "model.json").read_text())
    manifest = json.loads((tmp_path / "model.json").read_text())
    for key in ("id", "validation_errors"):
        assert manifest[key] == original[key]
    assert manifest["calibration"] == original["calibration"] | {"consistent": False}
    assert manifest["forecast"] == {key: original["forecast"][key] for key in ("concepts", "figures")}
    assert manifest["reranker"]["blend"] == original["reranker"]["blend"]
    data_directory = tmp_path / manifest["data"]
    files = {
        file.relative_to(data_directory).as_posix() for file in data_directory.rglob("*") if file.is_file()
    }
    assert manifest["checksums"].keys() == files


@pytest.mark.parametrize("fixture_name", ["2-best", "3-corpus"])
@pytest.mark.parametrize(
    "damage_file", [flip_last_bit, lambda file: file.unlink()], ids=["altered", "missing"]
)
def test_damage_to_any_data_file_raises_input_error(fixture_name, damage_file, tmp_path):
    model_directory = save_in_current_format(fixture_name, tmp_path)
    model_id = load_model(model_directory).id
    data_files = [file for file in tmp_path.glob("data-*/**/*") if file.is_file()]
    assert len(data_files) >= 4
    for file in data_files:
        assert has_matching_model(model_directory, "completion", model_id)
        content = file.read_bytes()
        damage_file(file)
        with pytest.raises(InputError, match="damaged") as error:
            load_model(model_directory).build_index(PositionFilter())
        assert file.name in str(error.value)
        assert not has_matching_model(model_directory, "completion", model_id)
        file.write_bytes(content)


def test_vectors_are_verified_by_their_reader_and_not_at_load(tmp_path):
    model_directory = save_in_current_format("1-default", tmp_path)
    flip_last_bit(next(tmp_path.glob("data-*/vectors.safetensors")))
    model = load_model(model_directory)
    with pytest.raises(InputError, match=r"vectors\.safetensors is damaged"):
        model.load_embeddings()


def test_damaged_remote_encoder_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    save_in_current_format("2-best", tmp_path / "model")
    remote_directory = StoragePath(
        fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()), "model", "remote"
    )
    weights_file = next(tmp_path.glob("model/data-*/encoder/model.safetensors"))
    flip_last_bit(weights_file)
    encoder = load_model(remote_directory).encoder
    with pytest.raises(InputError, match=r"model\.safetensors is damaged"):
        encoder.get_local_directory()
    flip_last_bit(weights_file)
    assert (encoder.get_local_directory() / "model.safetensors").read_bytes() == weights_file.read_bytes()


@pytest.mark.parametrize("file_name", ["network.safetensors", "vectors.safetensors"])
def test_truncated_file_without_checksum_raises_input_error(tmp_path, file_name):
    directory = shutil.copytree(FIXTURES / "1-default", tmp_path / "model")
    file = next(directory.glob(f"*/{file_name}"))
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        load_model(StoragePath.from_uri(directory))


def test_unreadable_manifest_is_replaceable_and_newer_format_is_not(tmp_path):
    model_directory = StoragePath.from_uri(tmp_path)
    with pytest.raises(InputError, match="not a model"):
        load_model(model_directory)
    (tmp_path / "model.json").write_bytes(bytes(100))
    assert not has_matching_model(model_directory, "completion", "id")
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        load_model(model_directory)
    with pytest.raises(InputError, match="Upgrade"):
        has_matching_model(model_directory, "completion", "id")

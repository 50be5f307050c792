"""`suggest` with feedback and with another taxonomy, in this process and with the tiny encoder."""

import json
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from decisions import make_decision, save_text, write_decisions
from factories import REPOSITORY_ROOT

import taxograft
from taxograft import InputError
from taxograft.cli.app import app
from taxograft.core.executor import LocalExecutor
from taxograft.core.storage_path import StoragePath
from taxograft.jobs.stages.other_taxonomy import OTHER_RELEASE_NOTE
from taxograft.model.postprocessing.validation_report import ValidationReport
from taxograft.model.serialization import load_model, save_model

POSITION_COLUMNS = ("parent_id", "parent_path", "child_id", "child_name")


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    model = load_model(StoragePath.from_uri(REPOSITORY_ROOT / "tests/fixtures/completion_models/4-best"))
    model = replace(model, reranker=None, validation_report=ValidationReport(40, {"hit@1": 0.77}))
    directory = tmp_path_factory.mktemp("model")
    save_model(model, StoragePath.from_uri(directory))
    return directory


@pytest.fixture(autouse=True)
def hide_ray_address(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


def run_suggest(model_directory, output_directory, *options):
    """Return the rows of the suggestions for one concept, and the run record."""
    concepts_file = save_text(output_directory.parent, "new.txt", "Cargo Pants\n")
    arguments = ["suggest", model_directory, concepts_file, "--out", output_directory, *options]
    app([*map(str, arguments)], standalone_mode=False)
    rows = pq.read_table(output_directory / "suggestions.parquet").to_pylist()
    return rows, json.loads((output_directory / "run.json").read_text())


def get_position(row):
    return tuple(row[column] or "" for column in POSITION_COLUMNS)


def write_model_taxonomy(model_directory, directory, extra_paths):
    taxonomy = load_model(StoragePath.from_uri(model_directory)).taxonomy
    paths = [*map(taxonomy.format_path, range(len(taxonomy))), *extra_paths]
    return save_text(directory, "release.txt", "\n".join(paths))


def test_run_record_has_the_partition_count_which_follows_the_memory(model_directory, tmp_path, monkeypatch):
    rows, record = run_suggest(model_directory, tmp_path / "first")
    monkeypatch.setattr(LocalExecutor, "worker_memory_bytes", 1e5)
    split_rows, split_record = run_suggest(model_directory, tmp_path / "second")
    assert split_record["partitions"] > record["partitions"] == 1
    assert list(map(get_position, split_rows)) == list(map(get_position, rows))


def test_rejected_positions_are_not_suggested_again(model_directory, tmp_path):
    rows, record = run_suggest(model_directory, tmp_path / "first")
    assert "feedback" not in record
    rejected_positions = list(map(get_position, rows[:2]))
    rejections = [
        make_decision("cargo pants", *position, "reject", rank="1") for position in rejected_positions
    ]
    decisions_file = write_decisions(tmp_path, [*rejections, make_decision("Capes", "1001", "Clothing")])

    rows, record = run_suggest(model_directory, tmp_path / "second", "--feedback", decisions_file)
    assert [row["rank"] for row in rows] == list(range(1, 11))
    assert not set(map(get_position, rows)) & set(rejected_positions)
    assert (record["feedback"]["accepted"], record["feedback"]["rejected"]) == (1, 2)
    assert record["fingerprints"]["feedback"]

    model = taxograft.Model.load(model_directory)
    model.add_feedback(decisions_file)
    [suggestions] = model.suggest(["Cargo Pants"])
    assert [get_position(vars(suggestion)) for suggestion in suggestions] == list(map(get_position, rows))


def test_accuracy_on_another_release_is_labeled(model_directory, tmp_path):
    release_file = write_model_taxonomy(model_directory, tmp_path, ["Clothing > Capes"])
    run_suggest(model_directory, tmp_path / "out", "--taxonomy", release_file)
    page = (tmp_path / "out" / "report.html").read_text()
    assert ">77%<" in page
    assert OTHER_RELEASE_NOTE in page


def test_accuracy_on_a_different_taxonomy_is_not_shown(model_directory, tmp_path, capsys):
    tools_file = save_text(tmp_path, "tools.txt", "\n".join(f"Tools > Saw {size}" for size in range(12)))
    run_suggest(model_directory, tmp_path / "out", "--taxonomy", tools_file)
    assert ">77%<" not in (tmp_path / "out" / "report.html").read_text()
    assert "trained on a different taxonomy" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("Tools > Saws\nTools > Drills", "too small"),
        (
            "\n".join(f"工具 > 电锯{character}" for character in "甲乙丙丁戊己庚辛壬癸"),
            "cannot read 100% of the concepts",
        ),
    ],
    ids=["size", "script"],
)
def test_other_taxonomy_has_the_checks_of_training(model_directory, tmp_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        run_suggest(model_directory, tmp_path / "out", "--taxonomy", save_text(tmp_path, "other.txt", text))
    assert not (tmp_path / "out").exists()

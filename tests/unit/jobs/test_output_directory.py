"""Ownership of an output directory, including one that version 0.4.0 wrote."""

import hashlib
import json

import pytest
from factories import REPOSITORY_ROOT

import taxograft
from taxograft import InputError, RunOptions
from taxograft.jobs.output_directory import COMPARISON_COMMAND, validate_output_directory

STORED_MODEL = REPOSITORY_ROOT / "tests" / "fixtures" / "completion_models" / "2-best"
ORIGINAL_CSV = b"query_id,query_name,rank,decision\n1,red lamp,1,\n"
EDITED_CSV = b"query_id,query_name,rank,decision\n1,red lamp,1,accept\n"
VERSION_0_4_RUN_ID = "8ecc96e8345481ba3a329df1"
"""The id in the `report.html` that version 0.4.0 wrote for `STORED_MODEL` and `concepts_file`."""


def write_version_0_4_output(directory, command, csv_content):
    """Write the files of a finished run. The stored names are literals, so that renaming one fails these tests."""
    files = {
        ".taxograft/command": command.encode(),
        ".taxograft/lock": b"",
        f".taxograft/written/{hashlib.sha256(ORIGINAL_CSV).hexdigest()}": b"",
        "suggestions.csv": csv_content,
        "suggestions.parquet": b"previous",
        "rejects.csv": b"previous",
        "report.html": b"previous",
        "run.json": b"{}",
    }
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def read_all_files(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@pytest.fixture
def concepts_file(tmp_path):
    file = tmp_path / "new.txt"
    file.write_text("red lamp\noak desk\n")
    return file


def test_version_0_4_output_is_replaced_and_keeps_its_run_id(tmp_path, concepts_file, capsys):
    directory = write_version_0_4_output(tmp_path / "out", "suggest", ORIGINAL_CSV)
    summary = taxograft.suggest(STORED_MODEL, concepts_file, directory)

    assert (str(summary.folder), summary.placed, summary.rejected) == (str(directory), 2, 0)
    assert "Placed 2 concepts." in capsys.readouterr().out
    assert "oak desk" in (directory / "suggestions.csv").read_text(encoding="utf-8")
    assert json.loads((directory / "run.json").read_text())["command"] == "suggest"
    assert f'"{VERSION_0_4_RUN_ID}"' in (directory / "report.html").read_text(encoding="utf-8")
    assert not (directory / ".taxograft" / "work").exists()


def test_edited_csv_in_version_0_4_output_is_preserved(tmp_path, concepts_file):
    directory = write_version_0_4_output(tmp_path / "out", "suggest", EDITED_CSV)
    previous_files = read_all_files(directory)
    with pytest.raises(InputError, match="has been edited"):
        taxograft.suggest(STORED_MODEL, concepts_file, directory)
    assert read_all_files(directory) == previous_files


def test_version_0_4_comparison_is_recognized(tmp_path):
    write_version_0_4_output(tmp_path, "evaluate (a comparison)", ORIGINAL_CSV)
    output_directory = validate_output_directory(tmp_path, COMPARISON_COMMAND)
    assert output_directory.cache_directory.path == str(tmp_path / ".taxograft" / "cache")
    with pytest.raises(InputError, match=r"the output of taxograft evaluate \(a comparison\)"):
        validate_output_directory(tmp_path, "evaluate")


def test_output_of_another_command_raises(tmp_path, concepts_file):
    directory = write_version_0_4_output(tmp_path / "out", "complete", ORIGINAL_CSV)
    with pytest.raises(InputError, match="the output of taxograft complete"):
        taxograft.suggest(STORED_MODEL, concepts_file, directory)


def test_file_as_output_directory_raises(concepts_file):
    with pytest.raises(InputError, match="is a file"):
        validate_output_directory(concepts_file, "suggest")


def test_locked_output_directory_raises(tmp_path, concepts_file):
    directory = tmp_path / "out"
    with (
        validate_output_directory(directory, "suggest").acquire_lock(),
        pytest.raises(InputError, match="Another run"),
    ):
        taxograft.suggest(STORED_MODEL, concepts_file, directory)


def test_quiet_job_prints_nothing(tmp_path, concepts_file, capsys):
    taxograft.suggest(STORED_MODEL, concepts_file, tmp_path / "out", options=RunOptions(quiet=True))
    assert tuple(capsys.readouterr()) == ("", "")

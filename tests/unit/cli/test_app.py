"""The command line's handling of invalid input, and its start-up."""

import re
import subprocess
import sys

import pytest
from factories import CATALOG, NEW_CATEGORIES, SMALL_ENCODER, TAXOGRAFT_COMMAND

import taxograft
from taxograft.cli.app import app

HEADER = "id,parent_id,name\n"
FLAT_TAXONOMY = HEADER + "".join(f"{index},,thing {index}\n" for index in range(30))


@pytest.mark.parametrize(
    ("taxonomy_text", "options", "expected_message"),
    [
        (None, [], "taxonomy.csv"),
        (HEADER, [], "no concept"),
        (FLAT_TAXONOMY + "x,missing,orphan\n", [], "line 32"),
        (FLAT_TAXONOMY + "3,,another name\n", [], "another name"),
        (HEADER + "1,,a\n2,1,b\n", [], "too small"),
        (FLAT_TAXONOMY, ["--preset", "paper"], "too small"),
        (FLAT_TAXONOMY, ["--preset", "paper", "--paths", "paths"], "no corpus features"),
        (FLAT_TAXONOMY, ["--preset", "cosine", "--paths", "paths"], "no corpus features"),
        (FLAT_TAXONOMY, ["--encoder", "/no/such/directory"], "/no/such/directory"),
        (FLAT_TAXONOMY, ["--workers", "-1"], "--workers"),
        (FLAT_TAXONOMY, ["--top-k", "0"], "--top-k"),
        (FLAT_TAXONOMY, ["--within", "nowhere"], "nowhere"),
        (FLAT_TAXONOMY.replace("thing", "Велосипеды"), ["--encoder", SMALL_ENCODER], "multilingual"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_invalid_input_raises_before_anything_is_written(tmp_path, taxonomy_text, options, expected_message):
    taxonomy_file, output_directory = tmp_path / "taxonomy.csv", tmp_path / "out"
    if taxonomy_text is not None:
        taxonomy_file.write_text(taxonomy_text, encoding="utf-8")
    arguments = [
        "complete",
        str(taxonomy_file),
        str(NEW_CATEGORIES),
        "--out",
        str(output_directory),
        *options,
    ]
    with pytest.raises(taxograft.InputError, match=re.escape(expected_message)):
        app(arguments, standalone_mode=False)
    assert not output_directory.exists()


def test_output_directory_with_other_files_is_not_modified(tmp_path):
    (tmp_path / "notes.txt").write_text("user data")
    with pytest.raises(taxograft.InputError, match=r"other files, such as notes\.txt"):
        app(["train", str(CATALOG), "--out", str(tmp_path)], standalone_mode=False)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_input_error_exits_with_status_2_and_one_line(tmp_path):
    command = [TAXOGRAFT_COMMAND, "inspect", tmp_path / "missing.csv"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 2
    [error_line] = process.stderr.splitlines()
    assert error_line.startswith("Error: ")
    assert "missing.csv" in error_line


@pytest.mark.parametrize(
    ("arguments", "expected_output"),
    [(["complete", "--help"], "--preset"), (["--version"], f"taxograft {taxograft.__version__}\n")],
    ids=["help", "version"],
)
def test_help_and_version_import_no_heavy_library(arguments, expected_output):
    command = [sys.executable, "-X", "importtime", TAXOGRAFT_COMMAND, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert expected_output in re.sub(r"\x1b\[[\d;]*m", "", process.stdout)
    assert "typer" in imported_modules
    assert not imported_modules & {"numpy", "pyarrow", "ray", "torch"}

import shutil
import tomllib
from zipfile import ZipFile

import pytest
from factories import CATALOG, REPOSITORY_ROOT
from typer.main import get_command

from taxograft import InputError
from taxograft.cli.app import app
from taxograft.cli.submission import job_bundle
from taxograft.cli.submission.job_bundle import JobBundle, list_package_files
from taxograft.cli.submission.job_request import REQUEST_FILE, JobRequest

ROOT_COMMAND = get_command(app)


def get_cluster_values(bundle):
    return bundle.request.parse_command(ROOT_COMMAND).context.params


def write_files(directory, names, text="1\tone"):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.fixture
def suggest_arguments(tmp_path, monkeypatch):
    write_files(tmp_path, ["t.terms", "t.taxo", "t.desc", "other.terms"])
    write_files(tmp_path / "run", ["model/model.json", "suggestions.csv"], text="x" * 90)
    monkeypatch.chdir(tmp_path)
    return ["suggest", "run", "s3://b/new.csv", "--taxonomy", "t.terms", "--out", "o", "--cache", "c"]


def test_package_files_are_those_of_the_wheel():
    build_settings = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    expected = {
        f"taxograft/{file.relative_to(REPOSITORY_ROOT).as_posix()}"
        for package in build_settings["packages"]
        for pattern in ["*.py", *build_settings["package-data"].get(package, [])]
        for file in REPOSITORY_ROOT.joinpath(*package.split(".")[1:]).glob(pattern)
    }
    assert set(list_package_files(REPOSITORY_ROOT)) == expected


def test_package_files_exclude_everything_else_in_a_checkout(tmp_path):
    package_files = list_package_files(REPOSITORY_ROOT)
    for name, file in package_files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / name)
    unrelated_names = ["script.py", "aws.env", "tests/__init__.py", ".venv/site.py", "runs/first/report.html"]
    unrelated_names += [
        "model/model.json",
        "taxonomy/private.csv",
        "jobs/notes/plan.py",
        "core/__pycache__/a.pyc",
    ]
    write_files(tmp_path / "taxograft", unrelated_names)
    assert list_package_files(tmp_path / "taxograft").keys() == package_files.keys()


def test_each_value_of_a_repeated_parameter_is_uploaded_separately(tmp_path):
    for name in "a", "b":
        write_files(tmp_path / name, ["text.txt"], text=name)
    corpus = [str(tmp_path / "a" / "text.txt"), "s3://b/more", str(tmp_path / "b" / "text.txt")]
    arguments = ["relations", "extract", *corpus, "--terms", str(CATALOG), "--out", "s3://b/paths"]
    bundle = JobBundle(ROOT_COMMAND, arguments)
    values = get_cluster_values(bundle)
    assert [bundle.files[name].read_text() for name in values["corpus"][::2]] == ["a", "b"]
    assert (values["corpus"][1], values["parser"]) == ("s3://b/more", "en_core_web_sm")
    assert bundle.files[values["terms"][0]] == CATALOG


def test_bundle_has_the_model_and_companion_files_but_no_results(suggest_arguments, tmp_path):
    bundle = JobBundle(ROOT_COMMAND, suggest_arguments)
    input_names = {name for name in bundle.files if not name.startswith("taxograft/")}
    assert input_names == {
        "taxonomy/t.terms",
        "taxonomy/t.taxo",
        "taxonomy/t.desc",
        "model/run/model/model.json",
    }
    values = get_cluster_values(bundle)
    assert (values["model"], values["concepts"]) == ("model/run", "s3://b/new.csv")
    assert (values["out"], values["cache"]) == (str(tmp_path / "o"), str(tmp_path / "c"))


@pytest.mark.usefixtures("suggest_arguments")
def test_bundle_of_match_has_the_examples_and_the_matcher_weights(tmp_path):
    write_files(tmp_path, ["items.txt", "reviewed.csv"])
    bundle = JobBundle(
        ROOT_COMMAND, ["match", "run", "items.txt", "--examples", "reviewed.csv", "--out", "o"]
    )
    values = get_cluster_values(bundle)
    assert {values["items"], *values["examples"], "taxograft/model/matching/weights.json"} < set(bundle.files)


def test_archive_has_the_files_and_the_request(suggest_arguments, tmp_path):
    bundle = JobBundle(ROOT_COMMAND, suggest_arguments)
    bundle.write_archive(tmp_path / "job.zip")
    with ZipFile(tmp_path / "job.zip") as archive:
        assert set(bundle.files) < set(archive.namelist())
        assert JobRequest.from_json(archive.read(REQUEST_FILE)) == bundle.request


def test_largest_input_is_read_at_its_absolute_path_if_the_limit_is_exceeded(
    suggest_arguments, tmp_path, monkeypatch
):
    monkeypatch.setattr(job_bundle, "MAX_UPLOAD_BYTES", 100)
    bundle = JobBundle(ROOT_COMMAND, suggest_arguments)
    assert bundle.oversized_inputs == ["run"]
    assert get_cluster_values(bundle)["model"] == str(tmp_path / "run")
    assert "taxonomy/t.terms" in bundle.files


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["submit"], "not a command that can be submitted"),
        (["relations"], "not a command that can be submitted"),
        (["inspect", "none.csv"], "does not exist"),
        (["train", str(CATALOG), "--out", "o", "--address", "127.0.0.1:1"], "Omit its --address"),
    ],
)
def test_invalid_command_raises_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        JobBundle(ROOT_COMMAND, arguments)

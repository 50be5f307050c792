import csv
import json

import pytest
from decisions import list_paths, save_text
from factories import TINY_ENCODER_DIRECTORY

import taxograft
from taxograft.jobs.stages import audit as audit_stages
from taxograft.model import completion_model

CONFIG = taxograft.make_config("cosine", encoder=str(TINY_ENCODER_DIRECTORY))
OPTIONS = taxograft.RunOptions(workers=0, quiet=True)
KINDS = ["red", "old", "large", "small", "new", "white"]
PATHS = [f"Shop > {noun} > {kind} {noun}" for noun in ["lamp", "rope", "desk", "drum"] for kind in KINDS]
TAXONOMY = "\n".join([*PATHS, "Shop > lamp > Red Lamps", "Shop > rope > black desk"])


@pytest.fixture(scope="module")
def summary(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audit")
    return taxograft.audit(
        save_text(directory, "t.txt", TAXONOMY), directory / "out", config=CONFIG, options=OPTIONS
    )


def test_every_concept_is_listed_once_by_descending_confidence(summary):
    table = summary.read_table().to_pydict()
    assert table["rank"] == list(range(1, 32))
    assert len(set(table["concept_id"])) == summary.concept_count == 31
    assert table["confidence"] == sorted(table["confidence"], reverse=True)
    assert (table["concept_id"][-1], table["confidence"][-1]) == ("Shop", 0)
    assert json.loads((summary.output_directory / "run.json").read_bytes())["command"] == "audit"
    assert b"Audit of" in (summary.output_directory / "report.html").read_bytes()


def test_no_concept_is_suggested_below_itself_or_its_parent(summary):
    for row in summary.read_table().to_pylist()[:-1]:
        for parent_id in [row["suggested_parent_id"], *row["other_parent_ids"]]:
            assert parent_id != row["old_parent_id"]
            assert not f"{parent_id} >".startswith(f"{row['concept_id']} >")


def test_duplicate_pair_is_listed_once(summary):
    rows = summary.read_table().to_pylist()
    pairs = [{row["concept_id"], row["duplicate_of"]} for row in rows]
    assert pairs.count({"Shop > lamp > Red Lamps", "Shop > lamp > red lamp"}) == 1


@pytest.mark.parametrize("decision", ["move", "yes"])
def test_apply_reads_edited_audit_csv(summary, tmp_path, decision):
    with (summary.output_directory / "audit.csv").open_reader() as stream:
        rows = list(csv.DictReader(stream.read().decode("utf-8-sig").splitlines()))
    (row,) = [row for row in rows if row["concept_name"] == "black desk"]
    row["decision"] = decision
    with (tmp_path / "audit.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([list(row), *(row.values() for row in rows)])
    taxograft.apply(save_text(tmp_path, "t.txt", TAXONOMY), tmp_path / "audit.csv", tmp_path / "out.txt")
    paths = list_paths(tmp_path / "out.txt")
    assert f"{row['suggested_parent_path']} > black desk" in paths
    assert len(paths) == 31


def test_interrupted_audit_resumes_without_ranking_again(summary, tmp_path, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    arguments = save_text(tmp_path, "t.txt", TAXONOMY), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(audit_stages, "estimate_misplacements", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            taxograft.audit(*arguments, config=CONFIG, options=OPTIONS)
    monkeypatch.delattr(completion_model.IndexedModel, "submit_top_k")
    assert taxograft.audit(*arguments, config=CONFIG, options=OPTIONS).read_table() == summary.read_table()


@pytest.mark.parametrize(
    ("text", "preset", "message"),
    [("A > B\nA > C", "default", "too small"), (TAXONOMY, "paper", "default or")],
)
def test_invalid_input_writes_nothing(tmp_path, text, preset, message):
    with pytest.raises(taxograft.InputError, match=message):
        taxograft.audit(
            save_text(tmp_path, "t.txt", text), tmp_path / "out", config=taxograft.make_config(preset)
        )
    assert not (tmp_path / "out").exists()

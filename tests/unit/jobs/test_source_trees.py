"""`suggest` and `apply` with a source tree as the new concepts."""

import csv

import pyarrow.parquet as pq
import pytest
from decisions import apply_rows, list_paths, make_decision, save_text
from factories import TINY_ENCODER_DIRECTORY

import taxograft

TAXONOMY = """id,parent_id,name
men,,Men
men-tops,men,Tops
men-tees,men-tops,Tees
women,,Women
women-tops,women,Tops
women-tees,women-tops,Tees
garden,,Garden
tools,garden,Tools
rakes,tools,Rakes
kitchen,,Kitchen
pans,kitchen,Pans
"""
SOURCE_TREE = """Men > Tops > Sale
Women > Tops > Sale
Women > Tops > Tees
Garden > Drones
Garden > Drones > Propellers
Garden > Drones > Propellers > Carbon
Kitchen > Rakes
"""
OPTIONS = taxograft.RunOptions(workers=0, quiet=True)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    config = taxograft.make_config("cosine", encoder=str(TINY_ENCODER_DIRECTORY))
    taxograft.train(
        save_text(directory, "t.csv", TAXONOMY), directory / "out", config=config, options=OPTIONS
    )
    return directory / "out"


@pytest.fixture
def suggest_top_rows(model_directory, tmp_path):
    """Return a function that returns each concept's top suggestion, by its full source path."""

    def run_suggest(name, text, **placement):
        concepts, placement = save_text(tmp_path, name, text), taxograft.Placement(**placement)
        taxograft.suggest(model_directory, concepts, tmp_path / "out", placement=placement, options=OPTIONS)
        rows = pq.read_table(tmp_path / "out/suggestions.parquet", filters=[("rank", "=", 1)]).to_pylist()
        return {" > ".join(filter(None, [row["source_path"], row["query_name"]])): row for row in rows}

    return run_suggest


def test_source_path_selects_parent_and_duplicate(suggest_top_rows):
    rows = suggest_top_rows("c.txt", SOURCE_TREE)
    assert rows["Men > Tops > Sale"]["parent_path"].startswith("Men > Tops")
    assert rows["Women > Tops > Sale"]["parent_path"].startswith("Women > Tops")
    assert rows["Women > Tops > Tees"]["duplicate_of"] == "women-tees"
    assert rows["Men > Tops"]["duplicate_of"] == "men-tops"
    assert all(0 < row["confidence"] <= row["parent_confidence"] <= 1 for row in rows.values())


def test_supplied_parents_are_kept(suggest_top_rows):
    rows = suggest_top_rows("c.txt", SOURCE_TREE)
    for path, row in rows.items():
        parent_path = path.rpartition(" > ")[0]
        assert row["new_parent_id"] == (rows[parent_path]["query_id"] if parent_path else None)


def test_id_of_existing_concept_is_the_parent(suggest_top_rows):
    rows = suggest_top_rows("c.csv", "name,parent_id\nTee shirts,pans\nSpades,\n")
    assert (rows["pans > Tee shirts"]["parent_id"], rows["pans > Tee shirts"]["new_parent_id"]) == (
        "pans",
        None,
    )
    assert rows["pans > Tee shirts"]["parent_confidence"] == pytest.approx(1, abs=1e-3)


def test_source_path_adds_no_excluded_parent(suggest_top_rows):
    rows = suggest_top_rows("c.txt", SOURCE_TREE, exclude=("Men",))
    assert not any(row["parent_path"].startswith("Men") for row in rows.values())


def test_branch_decision_adds_descendants_and_merges_duplicates(suggest_top_rows, tmp_path):
    suggest_top_rows("c.txt", SOURCE_TREE)
    with (tmp_path / "out/suggestions.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row in rows:
        if not row["duplicate_path"].endswith(row["query_name"]):  # The tiny encoder confuses unknown words.
            row["duplicate_of"] = ""
        if row["rank"] == "1" and row["query_name"] in ("Garden", "Women"):
            row["decision"] = "Branch"
    source = save_text(tmp_path, "t.csv", TAXONOMY)
    assert set(list_paths(apply_rows(source, rows))) - set(list_paths(source)) == {
        "Garden > Drones",
        "Garden > Drones > Propellers",
        "Garden > Drones > Propellers > Carbon",
        "Women > Tops > Sale",
    }


def test_branch_ends_at_rejection_and_continues_below_other_decision(tmp_path):
    rows = [
        make_decision("A", "garden", decision="branch"),
        make_decision("B", decision="reject", new_parent_id="A"),
        make_decision("B1", decision="", new_parent_id="B"),
        make_decision("C", "kitchen", new_parent_id="A"),
        make_decision("C1", decision="", new_parent_id="C"),
    ]
    source = save_text(tmp_path, "t.csv", TAXONOMY)
    added_paths = set(list_paths(apply_rows(source, rows))) - set(list_paths(source))
    assert added_paths == {"Garden > A", "Kitchen > C", "Kitchen > C > C1"}


@pytest.mark.parametrize("name", ["Rake", "Tools"])
def test_accepted_duplicate_moves_nothing(tmp_path, capsys, name):
    rows = [make_decision(name, "garden", "", "rakes", query_id="tools", duplicate_of="rakes")]
    paths = list_paths(apply_rows(save_text(tmp_path, "t.csv", TAXONOMY), rows))
    assert "Garden > Tools > Rakes" in paths
    assert "0 moved" in capsys.readouterr().out

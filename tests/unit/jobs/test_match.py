"""`match` and `Model.match`, in this process and with stored models."""

import csv
import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from decisions import save_text
from factories import CATALOG, REPOSITORY_ROOT

import taxograft
from taxograft import InputError, Placement
from taxograft.cli.app import app
from taxograft.jobs import match as match_job
from taxograft.jobs.stages import matching
from taxograft.model.matching import items as items_module

MODELS_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/completion_models"
MODEL_DIRECTORY = MODELS_DIRECTORY / "4-feedback"
MENS_JEANS, WOMENS_JEANS, SOFAS, DRILLS, TENTS = "1010", "1030", "1109", "1175", "1199"
NAMES = ["Sofa", "Cordless drill", "Dog bed", "Tent", "Rain boot", "Tea", "Desk lamp"]


@pytest.fixture(autouse=True)
def hide_ray_address(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture(scope="module")
def model():
    with pytest.warns(UserWarning, match="different taxonomy"):
        return taxograft.Model.load(MODEL_DIRECTORY, taxonomy=CATALOG)


def run_match(directory, names, output_name="out"):
    items_file = save_text(directory, "items.txt", "\n".join(names))
    summary = taxograft.match(
        MODEL_DIRECTORY, items_file, directory / output_name, options=taxograft.RunOptions(quiet=True)
    )
    return summary.read_table()


def get_first_ids(matches_by_item):
    return [matches[0].concept_id for matches in matches_by_item]


def test_match_uses_source_paths_and_reviewed_matches_are_examples(tmp_path, capsys):
    items_file = save_text(
        tmp_path,
        "items.csv",
        "id,name,path,rank\na,Jeans,Men > Bottoms > Jeans,7\nb,Jeans,Women > Bottoms > Jeans,8\nc,,,9\n",
    )
    arguments = ["match", MODEL_DIRECTORY, items_file, "--taxonomy", CATALOG, "--top-k", 2, "--out"]
    app([*map(str, arguments), str(tmp_path / "out")], standalone_mode=False)
    assert "Matched 2 of 2" in capsys.readouterr().out
    with (tmp_path / "out/matches.csv").open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert [(row["query_id"], row["rank"], row["concept_id"], row["input_rank"]) for row in rows] == [
        ("a", "1", MENS_JEANS, "7"),
        ("a", "2", WOMENS_JEANS, "7"),
        ("b", "1", WOMENS_JEANS, "8"),
        ("b", "2", MENS_JEANS, "8"),
    ]
    assert rows[0]["concept_path"] == "Clothing > Men > Bottoms > Jeans"
    assert "no name" in (tmp_path / "out/rejects.csv").read_text()

    rows[1]["decision"], rows[2]["decision"] = "accept", "reject"
    with (tmp_path / "out/matches.csv").open("w") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    with pytest.raises(InputError, match="has been edited"):
        app([*map(str, arguments), str(tmp_path / "out")], standalone_mode=False)
    arguments += [tmp_path / "again", "--examples", tmp_path / "out/matches.csv"]
    app([*map(str, arguments)], standalone_mode=False)
    with (tmp_path / "again/matches.csv").open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert (rows[0]["concept_id"], rows[0]["confidence"]) == (WOMENS_JEANS, "1")
    assert WOMENS_JEANS not in [row["concept_id"] for row in rows if row["query_id"] == "b"]
    assert json.loads((tmp_path / "again/run.json").read_text())["examples"] == 2


def test_result_does_not_depend_on_order_or_block_size(tmp_path, monkeypatch):
    monkeypatch.setattr(items_module, "SAMPLE_SIZE", 4)
    sort_keys = [("query_name", "ascending"), ("rank", "ascending")]
    expected = run_match(tmp_path, NAMES).sort_by(sort_keys)
    monkeypatch.setattr(match_job, "_ITEMS_PER_BLOCK", 2)
    actual = run_match(tmp_path, NAMES[::-1], "reversed").sort_by(sort_keys)
    assert actual["concept_id"] == expected["concept_id"]
    assert actual["confidence"].to_pylist() == pytest.approx(expected["confidence"].to_pylist(), abs=0.01)


def test_interrupted_run_matches_only_the_remaining_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(match_job, "_ITEMS_PER_BLOCK", 3)
    load_block, block_sizes = matching._load_block, []

    def load_block_or_interrupt(block):
        block_sizes.append(block.query_count)
        if block_sizes == [3, 3, 1]:
            raise KeyboardInterrupt
        return load_block(block)

    monkeypatch.setattr(matching, "_load_block", load_block_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_match(tmp_path, NAMES)
    table = run_match(tmp_path, NAMES)
    assert block_sizes == [3, 3, 1, 1]
    assert table.filter(pc.field("rank") == 1)["query_name"].to_pylist() == NAMES
    assert json.loads((tmp_path / "out/run.json").read_text())["throughput"]["Embedding"]["count"] == 0


@pytest.mark.parametrize("fixture_name", ["1-default", "1-paper"])
def test_stored_model_matches_a_concept_by_its_name(fixture_name):
    model = taxograft.Model.load(MODELS_DIRECTORY / fixture_name)
    concepts = model._model.taxonomy.concepts
    name = next(name for name in reversed(concepts.names) if concepts.names.count(name) == 1)
    assert get_first_ids(model.match([name])) == [concepts.ids[concepts.names.index(name)]]


def test_ranks_and_confidences_are_consistent(model):
    assert model.match([]) == []
    for matches in model.match([*NAMES, "42", "?"], Placement(top_k=300)):
        assert [match.rank for match in matches] == list(range(1, len(matches) + 1))
        assert len({match.concept_id for match in matches} - {None}) == 256
        confidences = [match.confidence for match in matches]
        assert confidences == sorted(confidences, reverse=True)
        assert 0 < sum(confidences) <= 1.001


def test_placement_restricts_the_concepts(model):
    (matches,) = model.match(["Sofas"], Placement(within=("Camping",), exclude=("Tents",), leaves_only=True))
    assert {match.concept_id for match in matches} - {None} == {"1200", "1201", "1202"}
    assert [match.concept_id for match in model.match(["Stove"], Placement(min_confidence=1))[0]] == [None]
    with pytest.raises(InputError, match="leave no leaf"):
        model.match(
            ["Sofas"], Placement(within=("Bicycles",), exclude=("1191", "1192", "1193"), leaves_only=True)
        )


def test_examples_are_learned_and_other_concepts_still_match(model):
    concept_by_word = {"Zorblat": SOFAS, "Quixmo": DRILLS, "Voucher": ""}
    rows = [
        {"name": f"{word} {number}", "concept_id": concept_id}
        for word, concept_id in concept_by_word.items()
        for number in range(12)
    ]
    examples = pa.Table.from_pylist(
        [*rows, {"name": "Removed", "concept_id": "9999"}, {"name": "x" * 2000, "concept_id": SOFAS}]
    )
    with pytest.warns(UserWarning, match="no concept '9999'. Skipped 2 of 38"):
        matches = model.match(["Zorblat 50", "Quixmo 51", "Voucher 52", "Tents"], examples=examples)
    assert get_first_ids(matches) == [SOFAS, DRILLS, None, TENTS]


def test_examples_of_another_taxonomy_raise_input_error(model):
    with pytest.raises(InputError, match="No example"):
        model.match(["Sofas"], examples=pa.table({"name": ["Sofa"], "concept_id": ["n1"]}))


def test_table_keeps_the_types_of_its_extra_columns(model):
    table = model.match(pa.table({"name": ["Sofas"], "price": [9.5]}), Placement(top_k=1))
    assert table.select(["concept_id", "price"]).to_pylist() == [{"concept_id": SOFAS, "price": 9.5}]

"""The Python API with data frames and Arrow tables, in this process and with the tiny encoder."""

import csv
import inspect
from dataclasses import asdict, replace
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest
from factories import REPOSITORY_ROOT

import taxograft
from taxograft import Concept, InputError, Model, Placement, ReadOptions, RunOptions
from taxograft.core.storage_path import StoragePath
from taxograft.model.serialization import load_model, save_model

NAMES = ["Cargo Pants", "Woks"]
EXTRA_COLUMNS = {
    "price": [1234567.891, None],
    "listed": [date(2024, 1, 2), None],
    "brand": pa.array(["=A1", "B"]).dictionary_encode(),
    "box": [{"width": 2}, None],
}
TOP_POSITION = Placement(top_k=1)
IN_PROCESS = RunOptions(workers=0, quiet=True)


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    model = load_model(StoragePath.from_uri(REPOSITORY_ROOT / "tests/fixtures/completion_models/4-best"))
    directory = tmp_path_factory.mktemp("model")
    save_model(replace(model, reranker=None), StoragePath.from_uri(directory))
    return directory


@pytest.fixture(scope="module")
def model(model_directory):
    return Model.load(model_directory, device="cpu")


@pytest.fixture(scope="module")
def taxonomy_frame(model_directory):
    taxonomy = load_model(StoragePath.from_uri(model_directory)).taxonomy
    graph, concepts = taxonomy.graph, taxonomy.concepts
    ids = [*concepts.ids, None]
    rows = [
        (ids[child], ids[parent], concepts.names[child], concepts.descriptions[child])
        for parent, child in zip(graph.edge_parents, graph.edge_children)
    ]
    return pd.DataFrame(rows, columns=["id", "parent_id", "name", "description"])


def test_table_gives_the_suggestions_of_a_list_and_its_own_columns(model):
    expected = [asdict(suggestion) for [suggestion] in model.suggest(NAMES, TOP_POSITION)]
    concepts = pa.table({"name": NAMES} | EXTRA_COLUMNS)
    suggestions = model.suggest(concepts, TOP_POSITION)
    assert suggestions.drop_columns(list(EXTRA_COLUMNS)).to_pylist() == expected
    assert suggestions.select(list(EXTRA_COLUMNS)).equals(concepts.drop_columns("name"))


def test_data_frame_is_read_by_its_rows(model):
    frame = pd.DataFrame({"sku": [70, 90], "text": NAMES, "score": [1, 2]})
    suggestions = model.suggest(frame, TOP_POSITION, options=ReadOptions(id_column="sku", name_column="text"))
    expected = {"query_id": ["70", "90"], "query_name": NAMES, "input_score": [1, 2]}
    assert suggestions.select(list(expected)).to_pydict() == expected


def test_series_and_iterators_are_lists(model):
    for names in pd.Series(NAMES, index=[5, 3]), pa.array(NAMES), iter(NAMES):
        assert [suggestion.query_name for [suggestion] in model.suggest(names, TOP_POSITION)] == NAMES
    assert model.suggest([]) == []


@pytest.mark.parametrize(
    ("concepts", "expected_message"),
    [
        ("Woks", "must be a list or a table, and not a str"),
        ({"Woks": "Round pans"}, "each value must be a column"),
        (pd.Series(["Woks", None]), "Concept 2 must be a name or a Concept"),
        ([Concept("Woks", None)], "Concept 1 has a value that is not a string"),
        ([Concept("Woks", synonyms="pan")], "one string as its synonyms"),
        ({"name": ["Woks", None], "stock": [1, 2]}, "row 2 has no name"),
        ({"name": ["Woks", None, "Desks"]}, "has a row that is empty"),
        ({"id": [1, 1], "name": NAMES}, "row 2 has an id used before"),
    ],
)
def test_invalid_concepts_are_rejected(model, concepts, expected_message):
    with pytest.raises(InputError, match=expected_message):
        model.suggest(concepts)


def test_job_keeps_types_in_parquet_and_writes_safe_text_to_csv(model_directory, tmp_path):
    concepts = pa.table({"name": NAMES} | EXTRA_COLUMNS)
    summary = taxograft.suggest(
        model_directory, concepts, tmp_path, placement=TOP_POSITION, options=IN_PROCESS
    )
    assert summary.read_table().select(list(EXTRA_COLUMNS)).equals(concepts.drop_columns("name"))
    with (tmp_path / "suggestions.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert [row[name] for name in EXTRA_COLUMNS] == ["1234567.891", "2024-01-02", "'=A1", "{'width': 2}"]


def test_model_with_a_newer_taxonomy_agrees_with_the_job(model_directory, model, taxonomy_frame, tmp_path):
    decisions = model.suggest({"id": ["new"], "name": ["Cargo Pants"]}, TOP_POSITION).to_pandas()
    taxograft.apply(taxonomy_frame, decisions.assign(decision="accept"), tmp_path / "newer.parquet")
    newer_frame = pd.read_parquet(tmp_path / "newer.parquet")
    assert len(taxograft.read_taxonomy(newer_frame)) == len(taxograft.read_taxonomy(taxonomy_frame)) + 1

    concepts, placement = {"name": ["Cargo Shorts"]}, Placement(top_k=1000)
    suggestions = Model.load(model_directory, taxonomy=newer_frame).suggest(concepts, placement)
    expected = taxograft.suggest(
        model_directory,
        concepts,
        tmp_path / "out",
        taxonomy=newer_frame,
        placement=placement,
        options=IN_PROCESS,
    ).read_table()
    assert any(path.endswith("Cargo Pants") for path in suggestions["parent_path"].to_pylist())
    assert suggestions["score"].to_pylist() == pytest.approx(expected["score"].to_pylist(), abs=0.02)


def test_unrelated_taxonomy_causes_a_warning(model_directory):
    with pytest.warns(UserWarning, match="trained on a different taxonomy than <taxonomy>"):
        Model.load(model_directory, taxonomy={"path": [f"Tools > Saw {size}" for size in range(12)]})


def test_train_has_the_parameters_of_the_job_and_returns_a_model():
    signature = inspect.signature(taxograft.train)
    assert list(signature.parameters)[:3] == ["taxonomy", "out", "config"]
    assert signature.return_annotation is Model

import subprocess
import sys
from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxograft.core.errors import InputError
from taxograft.taxonomy.concepts import CONCEPT_SCHEMA
from taxograft.taxonomy.formats.extra_columns import format_extra_columns
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.queries import iter_query_blocks
from taxograft.taxonomy.formats.sources import parquet
from taxograft.taxonomy.formats.table_input import resolve_table_input

COLUMNS = {"id": [7, 9], "name": ["Woks", "Desks"], "stock": [3, 5]}
TYPED_COLUMNS = {
    "stock": pa.array([2**60 + 1, None]),
    "price": pa.array([Decimal("1.50"), Decimal("20.00")]),
    "listed": pa.array([date(2024, 1, 2), None]),
    "seen": pa.array([1, 2], pa.timestamp("ns", "UTC")),
    "sizes": pa.array([[1, 2], []]),
    "box": pa.array([{"width": 1.5}, None]),
    "brand": pa.array(["=A1", "B"]).dictionary_encode(),
    "note": pa.array([" padded ", None]),
}


class StreamOnly:
    """Has the Arrow stream protocol alone, with view types, as a Polars data frame does."""

    def __arrow_c_stream__(self, requested_schema=None):
        table = pa.table(COLUMNS | {"name": pa.array(COLUMNS["name"], pa.string_view())})
        return table.__arrow_c_stream__(requested_schema)


def read_queries(source, **options):
    blocks = iter_query_blocks(resolve_table_input(source, "concepts"), **options)
    return pa.concat_tables(block.table for block in blocks)


@pytest.mark.parametrize(
    "source",
    [
        COLUMNS,
        pa.table(COLUMNS),
        pa.record_batch(COLUMNS),
        pa.table(COLUMNS).to_pylist(),
        pd.DataFrame(COLUMNS, index=[40, 2]),
        pd.DataFrame(COLUMNS).set_index("id"),
        StreamOnly(),
    ],
    ids=lambda source: type(source).__name__,
)
def test_every_kind_of_table_gives_the_same_queries(source):
    expected = {"id": ["7", "9"], "name": ["Woks", "Desks"], "stock": [3, 5]}
    assert read_queries(source).drop_columns(["description", "synonyms"]).to_pydict() == expected


@pytest.mark.parametrize(
    "create_column", [list, iter, pd.Series, pa.array, lambda names: pa.chunked_array([names])]
)
def test_single_column_holds_the_names(create_column):
    assert read_queries(create_column(["Desks", "Woks"]))["name"].to_pylist() == ["Desks", "Woks"]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ({"Woks": "Round pans"}, "The value of 'Woks' is a str"),
        ({"name": ["Woks"], "id": [1, 2]}, "cannot be converted"),
        ({"Woks", "Desks"}, "not a set"),
        (b"Woks", "not a bytes"),
        (None, "not a NoneType"),
        ([], "is empty"),
        ([("Woks", "Round pans")], "row 1 must be a name"),
        (pd.DataFrame({"a": ["Woks"], "b": ["Desks"]}), "no column is known to contain the names"),
        (pd.DataFrame({"name": []}), "no usable concept"),
    ],
)
def test_invalid_input_is_rejected_by_its_argument_name(source, expected_message):
    with pytest.raises(InputError, match=f"^<concepts>.*{expected_message}"):
        read_queries(source)


def test_taxonomy_frame_may_have_float_parents_and_mixed_ids():
    frame = pd.DataFrame({"id": [1, 2, "2a"], "parent_id": [None, 1, 2], "name": ["Home", "Pans", "Woks"]})
    taxonomy = load_taxonomy(resolve_table_input(frame, "taxonomy")).taxonomy
    assert (taxonomy.concepts.ids, taxonomy.format_path(2)) == (["1", "2", "2a"], "Home > Pans > Woks")


def test_extra_columns_keep_their_types_and_have_a_text_form():
    queries = read_queries({"name": ["Woks", "Desks"]} | TYPED_COLUMNS)
    for name, expected in TYPED_COLUMNS.items():
        assert queries[name].equals(pa.chunked_array([expected])), name
    text = format_extra_columns(queries, CONCEPT_SCHEMA).select(["stock", "listed", "brand", "note"])
    assert [list(row.values()) for row in text.to_pylist()] == [
        [str(2**60 + 1), "2024-01-02", "=A1", "padded"],
        ["", "", "B", ""],
    ]


@given(st.lists(st.booleans(), max_size=40), st.integers(1, 9), st.integers(1, 9))
def test_typed_values_stay_with_their_rows(has_name, rows_per_block, rows_per_batch):
    names = [f"Item {row}" if is_named else None for row, is_named in enumerate([*has_name, True])]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(parquet, "ROWS_PER_BATCH", rows_per_batch)
        queries = read_queries({"name": names, "stock": range(len(names))}, rows_per_block=rows_per_block)
    assert [names[row] for row in queries["stock"].to_pylist()] == list(filter(None, names))
    assert queries["name"].to_pylist() == list(filter(None, names))


def test_hive_partitions_become_typed_columns(tmp_path):
    table = pa.table(
        {"name": ["Woks", "Desks", "Mugs"], "year": [2024, 2025, None], "shop": ["007", "a/b", "c"]}
    )
    directory = tmp_path / "run=1"
    ds.write_dataset(
        table, directory, format="parquet", partitioning=["shop", "year"], partitioning_flavor="hive"
    )
    queries = read_queries(directory)
    assert queries.column_names[4:] == ["shop", "year"] and queries["year"].type == pa.int32()
    assert queries.select(table.column_names).to_pylist() == table.to_pylist()


def test_types_of_several_files_are_unified(tmp_path):
    pq.write_table(
        pa.table({"name": ["Woks"], "stock": [3], "size": [1], "sold": [True]}), tmp_path / "a.parquet"
    )
    pq.write_table(pa.table({"name": ["Desks"], "stock": [0.5]}), tmp_path / "b.parquet")
    (tmp_path / "c.csv").write_text("name,size\nMugs,XL\n")
    assert read_queries(tmp_path).select(["stock", "size", "sold"]).to_pydict() == {
        "stock": [3.0, 0.5, None],
        "size": ["1", "", "XL"],
        "sold": [True, None, None],
    }


def test_tables_are_read_without_pandas():
    script = """
import sys
class PandasBlocker:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, PandasBlocker())
from taxograft.taxonomy.formats.queries import iter_query_blocks
from taxograft.taxonomy.formats.table_input import resolve_table_input
[block] = iter_query_blocks(resolve_table_input({"name": ["Woks"], "stock": [3]}, "concepts"))
assert block.table["stock"].to_pylist() == [3]
"""
    subprocess.run([sys.executable, "-c", script], check=True)

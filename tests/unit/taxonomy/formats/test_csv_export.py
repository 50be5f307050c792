import csv

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from taxograft.core.storage_path import StoragePath
from taxograft.taxonomy.formats.csv_export import unescape_formula, write_csv


def write_and_read_csv(path, *tables):
    write_csv(iter(tables), StoragePath.from_uri(path))
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream))


def test_write_csv_formats_text_floats_and_lists(tmp_path):
    table = pa.table(
        {"@text": ["=1+1", None], "score": pa.array([-0.123456, 2], pa.float32()), "ids": [["-a", "b"], []]}
    )
    assert write_and_read_csv(tmp_path / "t.csv", table.slice(0, 0), table.slice(0, 1), table.slice(1)) == [
        ["'@text", "score", "ids"],
        ["'=1+1", "-0.1235", "'-a | b"],
        ["", "2", ""],
    ]


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.text("=+-@\t\r\n'\",aé"), min_size=1))
def test_escaped_text_is_not_formula_and_round_trips(tmp_path_factory, texts):
    cells = [
        row[0]
        for row in write_and_read_csv(tmp_path_factory.mktemp("csv") / "t.csv", pa.table({"text": texts}))[1:]
    ]
    assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in cells)
    assert list(map(unescape_formula, cells)) == texts

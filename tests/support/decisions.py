"""Builds decisions and taxonomy files, and runs `apply` on them."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq

from taxograft.core.storage_path import StoragePath
from taxograft.jobs.apply import apply
from taxograft.taxonomy.formats.csv_export import write_csv
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.options import ReadOptions

DECISION_COLUMNS = [
    "query_id",
    "query_name",
    "parent_id",
    "parent_path",
    "child_id",
    "child_name",
    "new_parent_id",
    "takes_over",
    "decision",
]
SHOP_CSV = (
    'id,parent_id,name,slug\r\n007,,"Men",men\r\n008,007,Tops,tops\r\n'
    "009,008,Tees,tees\r\n010,008,Polos,polos\r\n"
)
DAG_CSV = "id,parent_id,name\na,,A\nb,a,B\nc,b,C\nd,,D\nc,d,C\n"


def make_decision(name, parent_id="", parent_path="", child_id="", child_name="", decision="accept", **cells):
    """Return one row of a decisions file. The query id defaults to `name`."""
    position = {
        "parent_id": parent_id,
        "parent_path": parent_path,
        "child_id": child_id,
        "child_name": child_name,
    }
    return {"query_id": name, "query_name": name, **position, "decision": decision, **cells}


def make_move(concept_id, parent_id="", **cells):
    """Return a row that gives an existing concept another parent."""
    return make_decision("", parent_id, decision="move", query_id=concept_id, **cells)


def make_merge(name, target_id, **cells):
    """Return a row that records `name` as a synonym of an existing concept."""
    return make_decision(name, decision="merge", duplicate_of=target_id, **cells)


def write_decisions(directory, rows):
    """Write `rows` to decisions.csv in `directory`, and return its path."""
    path = directory / "decisions.csv"
    columns = dict.fromkeys([*DECISION_COLUMNS, *(column for row in rows for column in row)], pa.string())
    write_csv([pa.Table.from_pylist(rows, pa.schema(columns))], StoragePath.from_uri(path))
    return path


def apply_rows(source, rows, output_path=None, **options):
    """Apply `rows` and return the output path. Assert that the input is intact, and that a second run is a no-op."""
    suffixes = "".join(source.suffixes)
    decisions_path = write_decisions(source.parent, rows)
    output_path = output_path or source.with_name(f"out{suffixes}")
    second_output_path = source.with_name(f"again{suffixes}")
    original_bytes = source.read_bytes()
    apply(source, decisions_path, output_path, options=ReadOptions(**options))
    apply(output_path, decisions_path, second_output_path, options=ReadOptions(**options))
    assert second_output_path.read_bytes() == output_path.read_bytes()
    assert source.read_bytes() == original_bytes
    return output_path


def save_text(directory, name, text):
    """Write `text` as UTF-8 with its line endings unchanged, and return the path."""
    (directory / name).write_bytes(text.encode())
    return directory / name


def list_paths(path):
    """Return the sorted paths of all concepts in a taxonomy file."""
    taxonomy = load_taxonomy(path).taxonomy
    return sorted(map(taxonomy.format_path, range(len(taxonomy))))


def save_table(rows, path):
    """Write `rows`, of which the first is the header, in the format that the suffix of `path` selects."""
    header, *body = rows
    if path.suffix == ".xlsx":
        import openpyxl

        workbook = openpyxl.Workbook()
        for cells in rows:
            workbook.active.append(cells)
        workbook.save(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table(list(map(list, zip(*body))), names=header), path)
    elif path.suffix == ".json":
        path.write_text(
            json.dumps({"version": 1, "categories": [dict(zip(header, cells)) for cells in body]})
        )
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(json.dumps(dict(zip(header, cells))) for cells in body))
    else:
        with path.open("w", newline="") as stream:
            csv.writer(stream, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)

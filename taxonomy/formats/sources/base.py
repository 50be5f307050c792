"""Rows of text cells: the common form of delimited text, workbooks, Parquet, JSON records and outlines."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from ....core.storage_path import StoragePath
from ..text_file import LIST_SEPARATOR

HEAD_ROW_COUNT = 500
"""The number of rows from which a file's layout is detected."""

type Row = tuple[int, list[str]]
"""A row's number in messages, and its cells."""

type ParsedCell = str | int | bool | list[ParsedCell] | None


class RowEdit(NamedTuple):
    """A row to write: a copy of row `row_number` (blank if None), with `cells` set by column."""

    row_number: int | None
    cells: dict[int, str]

    def apply_to(self, original_cells: list[str]) -> list[str]:
        """Return `original_cells` with the edited cells set, extended if necessary."""
        padded_cells = pad_cells(original_cells, max(self.cells, default=-1) + 1)
        return [self.cells.get(column, cell) for column, cell in enumerate(padded_cells)]


class RowSource(ABC):
    """A file that is read as rows and written back with edited rows."""

    source: StoragePath
    format_description: str
    row_unit = "line"
    """What messages call a row."""
    output_suffix: str | None = None
    """The suffix of the format that it is converted to on writing, if it cannot be written in its own."""
    has_header = False
    """Whether the format itself names the columns. Those names are then row 0."""
    is_append_only = False
    """Whether existing rows must keep their numbers, so that all new rows follow them."""
    has_fixed_columns = False
    """Whether the format can store nothing but the hierarchy."""
    skipped_rows: Sequence[Row] = ()
    """The titles and comments that the source leaves out of its rows."""

    @abstractmethod
    def iter_raw_rows(self) -> Iterator[Row]:
        """Yield every row, including empty ones, as text."""

    @abstractmethod
    def serialize_with_edits(self, edits: list[RowEdit]) -> bytes:
        """Return the file with these rows in this order. Any other row stays before the row that it precedes."""

    def serialize_with_column_order(self, edits: list[RowEdit], column_order: list[int]) -> bytes:
        """Like `serialize_with_edits`, but write the columns in `column_order` if the format allows that."""
        return self.serialize_with_edits(edits)

    def iter_stored_rows(self) -> Iterator[Row]:
        """Yield every row with each cell's stored form, including its quotes or type. An empty cell is ""."""
        return self.iter_raw_rows()

    def list_file_properties(self) -> dict[str, str]:
        """Return what the file stores apart from its cells, and `apply` must preserve."""
        return {}

    def get_column_types(self) -> list[str]:
        """Return the type of each column, if the format declares them."""
        return []

    def read_arrow_schema(self) -> pa.Schema | None:
        """Return the schema of `iter_arrow_batches`, or None if the format stores no Arrow types."""
        return None

    def iter_arrow_batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows from number 1 with their stored types, if the format has an Arrow schema."""
        return iter(())

    @property
    def warnings(self) -> list[str]:
        """Warnings about how the file was read."""
        return []

    @property
    def write_warnings(self) -> list[str]:
        """What `serialize_with_edits` does not preserve."""
        return []

    def iter_rows(self) -> Iterator[Row]:
        """Yield the non-empty rows, with whitespace stripped from their cells."""
        for row_number, raw_cells in self.iter_raw_rows():
            cells = list(map(str.strip, raw_cells))
            if any(cells):
                yield row_number, cells

    def read_head_rows(self) -> list[Row]:
        """Return the first `HEAD_ROW_COUNT` non-empty rows."""
        return list(islice(self.iter_rows(), HEAD_ROW_COUNT))

    def format_source_position(self, row_number: int) -> str:
        """Return the file and row for a message. Row 0 stands for the whole file."""
        return f"{self.source}, {self.row_unit} {row_number}" if row_number else str(self.source)


def pad_cells(cells: list[str], column_count: int) -> list[str]:
    """Return `cells`, extended with empty ones to at least `column_count`."""
    return cells + [""] * (column_count - len(cells)) if len(cells) < column_count else cells


def merge_unedited_rows(row_numbers: Iterable[int], edits: list[RowEdit]) -> Iterator[RowEdit]:
    """Yield `edits`, with the file's other rows (titles, comments, blank lines) among them."""
    edited_numbers = {edit.row_number for edit in edits}
    preceding_rows: dict[int | None, list[RowEdit]] = {}
    pending_rows: list[RowEdit] = []
    for row_number in row_numbers:
        if row_number not in edited_numbers:
            pending_rows.append(RowEdit(row_number, {}))
        elif pending_rows:
            preceding_rows[row_number], pending_rows = pending_rows, []
    # The rows at the top of the file stay there, even if the first edited row moves.
    yield from preceding_rows.pop(min(number for number in edited_numbers if number is not None), [])
    for edit in edits:
        yield from preceding_rows.pop(edit.row_number, [])
        yield edit
    yield from pending_rows


def format_cell(value: object) -> str:
    """Return a typed cell as the user sees it. Spreadsheets and data frames store integers as floats."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return LIST_SEPARATOR.join(map(format_cell, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    is_missing = value is None or value != value  # NaN differs from itself.
    return "" if is_missing else str(value)


def parse_cell_like(text: str, example: object) -> ParsedCell:
    """Return the value that `format_cell` formats as `text`, in a column with values such as `example`."""
    if isinstance(example, list):
        return [parse_cell_like(item, next(iter(example), "")) for item in text.split(LIST_SEPARATOR) if item]
    if isinstance(example, bool):
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text or None)
    if isinstance(example, int | float) and text.removeprefix("-").isdecimal() and str(int(text)) == text:
        return int(text)
    return text or None

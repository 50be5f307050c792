"""Writes edited rows of delimited text. Unedited fields keep their bytes, and new ones follow their quoting."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ....core.errors import InputError
from ....core.storage_path import StoragePath
from ....core.text import format_for_message
from ..text_file import get_line_ending
from .base import HEAD_ROW_COUNT, RowEdit, merge_unedited_rows, pad_cells

QUOTED_FIELD = r' *"(?:[^"]|"")*+"'
FORMULA = re.compile(r"\s*(?:=|[+\-@](?![\d.,]*$))")
"""A cell that a spreadsheet evaluates. A signed number is not one."""


class FormulaCellError(InputError):
    """A new cell, `text`, would run as a formula in a spreadsheet."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class StoredRow(NamedTuple):
    """A row as the file stores it."""

    fields: list[str]
    """With their quotes and padding."""
    cells: list[str]
    line_ending: str

    @classmethod
    def from_text(cls, text: str, cells: list[str], delimiter: str | None, uses_quotes: bool) -> StoredRow:
        """Split `text`, which was parsed as `cells`, into its fields."""
        line_ending = get_line_ending(text)
        text = text.removesuffix(line_ending)
        if delimiter is None:
            fields = [text]
        elif uses_quotes and '"' in text:
            mark = re.escape(delimiter)
            fields = re.findall(f"({QUOTED_FIELD}|[^{mark}]*){mark}", text + delimiter)
        else:
            fields = text.split(delimiter)
        return cls(fields, cells, line_ending)


class _FieldStyle(NamedTuple):
    left_padding: str = ""
    is_quoted: bool = False
    right_padding: str = ""


def _classify_text(text: str) -> str:
    """Return the kind of `text`. CSV writers quote all fields, all but numbers, or those with spaces."""
    if not text:
        return "empty"
    if re.fullmatch(r"-?[\d.]+", text):
        return "number"
    return "phrase" if " " in text else "word"


class DelimitedWriter:
    """Formats the lines of one edited file."""

    def __init__(
        self,
        source: StoragePath,
        rows: dict[int, StoredRow],
        delimiter: str,
        *,
        uses_quotes: bool,
        is_spreadsheet_input: bool,
    ) -> None:
        self._source, self._rows, self._delimiter = source, rows, delimiter
        self._uses_quotes, self._is_spreadsheet_input = uses_quotes, is_spreadsheet_input
        self._style_counts: dict[tuple[int | None, str | None], Counter[_FieldStyle]] = defaultdict(Counter)
        """By column and kind of text. None stands for any."""

    def format_rows(self, edits: list[RowEdit], column_order: list[int]) -> Iterator[str]:
        """Yield the text of each output row. `column_order` is empty unless columns are added."""
        table_rows = {edit.row_number: self._rows[edit.row_number] for edit in edits if edit.row_number}
        self._count_styles(list(islice(reversed(table_rows.values()), HEAD_ROW_COUNT)))
        old_column_count = max(len(row.fields) for row in table_rows.values())
        first_cells = next(iter(table_rows.values())).cells
        for output_index, edit in enumerate(merge_unedited_rows(self._rows, edits), 1):
            row = self._rows.get(edit.row_number or 0, StoredRow([], [], ""))
            cells = edit.cells
            if edit.row_number not in table_rows and row.cells == first_cells:
                cells = edits[0].cells  # a repeated header
            column_count = max(len(row.fields), max(cells, default=-1) + 1)
            is_table_row = (
                edit.row_number in table_rows or not row.fields or len(row.cells) >= max(2, old_column_count)
            )
            if is_table_row and (column_order or not row.fields):
                column_count = max(column_count, old_column_count, len(column_order))
            fields = [
                self._format_field(cells.get(column, ""), column, output_index)
                if column in cells or column >= len(row.fields)
                else field
                for column, field in enumerate(pad_cells(row.fields, column_count))
            ]
            if is_table_row:
                fields[: len(column_order)] = [fields[column] for column in column_order]
            yield self._delimiter.join(fields) + row.line_ending

    def _count_styles(self, rows: list[StoredRow]) -> None:
        for row in rows:
            for column, (field, cell) in enumerate(zip(row.fields, row.cells)):
                text = cell.strip()
                if not self._requires_quotes(text) and '"' not in text:
                    is_quoted = field.lstrip().startswith('"')
                    left_padding = " " * (column > 0 and field.startswith(" "))
                    right_padding = " " * (
                        field.endswith(" ") and field != " " and column + 1 < len(row.fields)
                    )
                    style, kind = _FieldStyle(left_padding, is_quoted, right_padding), _classify_text(text)
                    self._style_counts[column, kind][style] += 1
                    self._style_counts[None, kind][style] += 1
                    if text:
                        self._style_counts[column, None][style] += 1
                        self._style_counts[None, None][style] += 1

    def _requires_quotes(self, text: str) -> bool:
        # Readers of tab-separated text often take quotes literally, so they are used only where they must be.
        has_quote = text.startswith('"') if self._delimiter == "\t" else '"' in text
        return has_quote or self._delimiter in text or "\n" in text or "\r" in text

    def _format_field(self, text: str, column: int, output_index: int) -> str:
        self._raise_if_formula(text, output_index)
        kind = _classify_text(text)
        keys = [(column, kind), (column, None), (None, kind), (None, None)]
        counts = next(filter(None, map(self._style_counts.get, keys)), Counter([_FieldStyle()]))
        if kind == "empty":
            counts = self._style_counts.get((column, kind)) or self._style_counts.get((None, kind)) or counts
        style = counts.most_common(1)[0][0]
        if not self._uses_quotes:
            return style.left_padding + re.sub(r"[\r\n]+|(?<=\S)\t", " ", text) + style.right_padding
        if style.is_quoted or self._requires_quotes(text):
            return style.left_padding + '"' + text.replace('"', '""') + '"'
        return style.left_padding + text + style.right_padding

    def _raise_if_formula(self, text: str, output_index: int) -> None:
        if not self._is_spreadsheet_input or not FORMULA.match(text):
            return
        # A cell that the file has already, such as a parent's name, adds no new formula.
        if not any(text in row.cells for row in self._rows.values()):
            raise FormulaCellError(
                f"{self._source} would get the cell {format_for_message(text)} in row {output_index}, which a "
                "spreadsheet runs as a formula. Nothing was written. In the decisions, change this text so that "
                "it does not start with =, +, - or @.",
                text,
            )

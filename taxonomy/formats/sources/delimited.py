"""CSV, TSV and plain lines."""

import csv
import re
from _csv import Reader
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ....core.errors import InputError
from ..tabular.header import count_header_cells, find_header_index
from ..text_file import TextFile, get_format_suffix
from .base import HEAD_ROW_COUNT, Row, RowEdit, RowSource
from .delimited_writer import DelimitedWriter, StoredRow

DELIMITER_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}
# A cell that continues after its closing quote shows that the file's writer does not quote cells.
LITERAL_QUOTES = re.compile(r'(?:^|\t)"(?:[^"\t\n]|"")*" *[^\s"]')
OTHER_FORMAT_SIGNATURES = {
    "a web page or XML": r"<(?:!doctype|html|\?xml)",
    "a PDF or RTF document": r"%pdf-|\{\\rtf",
    "JSON, whose name must end in .json": r'\[\s*\{|\[\s*"|\{\s*"',
    "Turtle": r"@prefix ",
}
TABLE_SUFFIXES = (".csv", ".tsv")
NO_FIT = (0, 0, 0)

# Long text is refused later, by limits whose messages name the row.
csv.field_size_limit(2**31 - 1)


class DelimitedSource(RowSource):
    """Text with a detected delimiter. If `delimiter` is None, each line is one cell."""

    def __init__(self, file: TextFile) -> None:
        self.file, self.source = file, file.source
        self._suffix = get_format_suffix(file.source)
        self.sample_lines = list(islice(filter(str.strip, file.iter_lines()), HEAD_ROW_COUNT))
        self._first_literal_line: int | None = None
        self._raise_if_other_format()
        scores = {delimiter: self._score_delimiter(delimiter) for delimiter in DELIMITER_NAMES}
        best_delimiter = max(scores, key=scores.__getitem__)
        self.set_delimiter(None if scores[best_delimiter] == NO_FIT else best_delimiter)

    def _raise_if_other_format(self) -> None:
        if any("\0" in line for line in self.sample_lines):
            raise InputError(f"{self.source} contains NUL bytes, so it is not text. Save it as UTF-8 CSV.")
        start = "".join(self.sample_lines[:2]).lstrip()
        for format_name, signature in OTHER_FORMAT_SIGNATURES.items():
            if re.match(signature, start, re.IGNORECASE):
                raise InputError(
                    f"{self.source} is not a table or a list, but {format_name}. Check the file."
                )

    def select_delimiter_by_width(self, column_count: int) -> None:
        """Use the first delimiter that gives the most lines at least `column_count` cells."""

        def count_wide_lines(delimiter: str) -> int:
            return sum(line.count(delimiter) >= column_count - 1 for line in self.sample_lines)

        self.set_delimiter(max(DELIMITER_NAMES, key=count_wide_lines))

    def set_delimiter(self, delimiter: str | None) -> None:
        """Split lines at `delimiter` from now on, or not at all if it is None."""
        self.delimiter = delimiter
        if delimiter is None and self._suffix != ".csv":
            self.uses_quotes = False
        else:
            self.uses_quotes = delimiter not in ("\t", None) or not any(
                map(LITERAL_QUOTES.search, self.sample_lines)
            )
        self.format_description = (
            f"table separated by {DELIMITER_NAMES[delimiter]}" if delimiter else "text, one entry a line"
        )

    def _score_delimiter(self, delimiter: str) -> tuple[int, int, int]:
        """Return how well `delimiter` fits the sample: first by the header that it gives, then by row widths."""
        raw_rows = list(csv.reader(self.sample_lines, delimiter=delimiter))
        rows = [[cell.strip() for cell in cells] for cells in raw_rows]
        # In prose, a space follows each comma, and the number of commas varies from line to line.
        widths = set(map(len, raw_rows))
        is_prose = [all(cell.startswith(" ") for cell in cells[1:]) for cells in raw_rows]
        header_index = find_header_index(rows, self.file.options)
        if header_index is not None:
            header_cell_count = count_header_cells(rows[header_index], self.file.options)
            is_table = (
                header_cell_count > 1 or not is_prose[header_index] or (len(widths) == 1 and widths != {1})
            )
            return (header_cell_count, len(rows[header_index]), 0) if is_table else NO_FIT
        is_rectangular = len(raw_rows) > 2 and len(widths) == 1 and min(widths) > 2
        split_rows = [cells for cells, prose in zip(raw_rows, is_prose) if is_rectangular or not prose]
        if 2 * len(split_rows) < len(rows) or (delimiter != "\t" and self._suffix not in TABLE_SUFFIXES):
            return NO_FIT
        return 0, max(Counter(map(len, split_rows)).values(), default=0), len(split_rows)

    @property
    def warnings(self) -> list[str]:
        return self.file.warnings

    def iter_raw_rows(self) -> Iterator[Row]:
        line_number = 1
        reader = self._create_reader(self.file.iter_lines(), self.uses_quotes)
        try:
            for cells in reader:
                yield line_number, cells
                line_number = reader.line_num + 1
        except csv.Error:
            yield from self._iter_literal_rows(line_number)

    def _create_reader(self, lines: Iterable[str], uses_quotes: bool) -> Reader:
        return csv.reader(
            lines,
            delimiter=self.delimiter or "\0",
            quoting=csv.QUOTE_MINIMAL if uses_quotes else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )

    def _iter_literal_rows(self, first_line_number: int) -> Iterator[Row]:
        """Yield the rest of a file whose first literal quote comes after the sample."""
        lines = islice(self.file.iter_lines(), first_line_number - 1, None)
        first_line = next(lines)
        if self.delimiter not in ("\t", None) or not LITERAL_QUOTES.search(first_line):
            raise InputError(
                f'{self.format_source_position(first_line_number)}: a cell opens with a quote (") that does not '
                "close at its end. Put the whole cell in quotes, and double the quotes inside it."
            )
        self._first_literal_line = first_line_number
        yield from enumerate(
            self._create_reader(chain([first_line], lines), uses_quotes=False), first_line_number
        )

    def _read_stored_rows(self) -> dict[int, StoredRow]:
        lines = list(self.file.iter_lines())
        rows = dict(self.iter_raw_rows())
        stored_rows = {}
        for (line_number, cells), end in zip(rows.items(), [*list(rows)[1:], len(lines) + 1]):
            uses_quotes = self.uses_quotes and line_number < (self._first_literal_line or end)
            text = "".join(lines[line_number - 1 : end - 1])
            stored_rows[line_number] = StoredRow.from_text(text, cells, self.delimiter, uses_quotes)
        return stored_rows

    def iter_stored_rows(self) -> Iterator[Row]:
        for line_number, row in self._read_stored_rows().items():
            yield (
                line_number,
                [field.strip() if cell.strip() else "" for field, cell in zip(row.fields, row.cells)],
            )

    def list_file_properties(self) -> dict[str, str]:
        return self.file.list_properties()

    def serialize_with_edits(self, edits: list[RowEdit]) -> bytes:
        return self.serialize_with_column_order(edits, [])

    def serialize_with_column_order(self, edits: list[RowEdit], column_order: list[int]) -> bytes:
        rows = self._read_stored_rows()
        writer = DelimitedWriter(
            self.source,
            rows,
            self.delimiter or self._find_unused_delimiter(),
            uses_quotes=self.uses_quotes and not self._first_literal_line,
            is_spreadsheet_input=self.delimiter is not None or self._suffix in TABLE_SUFFIXES,
        )
        return self.file.encode_lines(writer.format_rows(edits, column_order))

    def _find_unused_delimiter(self) -> str:
        """Return the delimiter for a file of one column, should it get a second one."""
        if self._suffix != ".csv":
            return "\t"
        text = self.file.read_text()
        return next((delimiter for delimiter in ",;" if delimiter not in text), "\t")

"""One sheet of an Excel or OpenDocument workbook."""

import io
import zipfile
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ....core.errors import InputError
from ....core.storage_path import StoragePath
from ....core.text import format_for_message
from ..options import ReadOptions
from ..tabular.header import MAX_TITLE_ROWS
from .base import Row, RowEdit, RowSource, format_cell
from .sheet_selection import select_sheet
from .xlsx_editor import CONTROL_CHARACTERS, EMPTY_ELEMENT, XlsxEditor
from .xlsx_sheet import XlsxSheet, XmlElement, format_number

XLSX_SUFFIXES = (".xlsx", ".xlsm")


class WorkbookSource(RowSource):
    """The sheet that `options.sheet` names, or else the only one with data."""

    row_unit, is_append_only = "row", True

    def __init__(self, source: StoragePath, options: ReadOptions) -> None:
        self.source, self._options, self._content = source, options, source.read_bytes()
        self.output_suffix = None if source.suffix in XLSX_SUFFIXES else ".xlsx"
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(self._content))
            sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            self._values_by_sheet = {sheet.name: self._read_values(book, sheet.name) for sheet in sheets}
        except CalamineError as error:
            raise InputError(
                f"{source} cannot be read as a workbook ({error}). Save it again as .xlsx."
            ) from None
        self._hidden_names = {sheet.name for sheet in sheets if sheet.visible != SheetVisibleEnum.Visible}
        head_rows = {
            name: list(islice(filter(any, (list(map(format_cell, row)) for row in rows)), MAX_TITLE_ROWS))
            for name, rows in self._values_by_sheet.items()
            if name not in self._hidden_names
        }
        self._sheet_name = select_sheet(source, head_rows, list(self._values_by_sheet), options)
        self._values = self._values_by_sheet[self._sheet_name]
        self.format_description = f"workbook, sheet {format_for_message(self._sheet_name)}"

    def _read_values(self, book: CalamineWorkbook, sheet_name: str) -> list[list[object]]:
        """Return a sheet's values. A cell that is merged over several rows is repeated in each."""
        has_merged_ranges = self.source.suffix not in (".ods", ".xlsb")
        sheet = book.get_sheet_by_name(sheet_name, load_merged_cells=has_merged_ranges)
        rows: list[list[object]] = [list(row) for row in sheet.to_python(skip_empty_area=False)]
        for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merged_ranges else []:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
        return rows

    @cached_property
    def _xlsx_sheet(self) -> XlsxSheet | None:
        """The sheet's XML, or None if the file is not an .xlsx package."""
        if self.output_suffix or not zipfile.is_zipfile(io.BytesIO(self._content)):
            return None
        try:
            return XlsxSheet(self._content, self._sheet_name)
        except LookupError:  # another zipped format, such as .ods, under the wrong suffix
            return None

    @cached_property
    def _text_rows(self) -> list[list[str]]:
        """The cells as the sheet shows them: the number 1 with the format 000 is "001"."""
        rows = [list(map(format_cell, row)) for row in self._values]
        sheet = self._xlsx_sheet
        if not rows or sheet is None or not sheet.code_formats:
            return rows
        for row_number, match in sheet.iter_row_matches():
            if row_number > len(rows):
                break
            values = self._values[row_number - 1]
            for column, cell in XmlElement.from_match(match).parse_cells().items():
                number_format = sheet.code_formats.get(cell.attributes.get("s", ""))
                if number_format and column < len(values) and isinstance(value := values[column], float):
                    rows[row_number - 1][column] = format_number(value, number_format) or format_cell(value)
        return rows

    def iter_raw_rows(self) -> Iterator[Row]:
        return enumerate(self._text_rows, 1)

    @property
    def warnings(self) -> list[str]:
        warnings = self._list_unread_sheet_warnings()
        if self._xlsx_sheet and (formula_count := self._xlsx_sheet.count_uncalculated_formulas()):
            warnings.append(
                f"{self.source}: {formula_count:,} formula(s) have no stored result, and are read as empty cells. "
                "If they give ids, names or parents, save the workbook in a spreadsheet first."
            )
        return warnings

    def _list_unread_sheet_warnings(self) -> list[str]:
        other_names = [
            name for name, rows in self._values_by_sheet.items() if rows and name != self._sheet_name
        ]
        if self._options.sheet or not other_names:
            return []
        labels = [
            format_for_message(name) + " (hidden)" * (name in self._hidden_names) for name in other_names
        ]
        return [
            f"{self.source}: only the sheet {format_for_message(self._sheet_name)} is read, not {', '.join(labels)}. "
            f"Is another sheet the right one? {self._options.format_hint('sheet', 'save that sheet alone')}"
        ]

    @property
    def write_warnings(self) -> list[str]:
        if self.output_suffix:
            return [f"Only the values of {self.source} are in the result, without formulas and formatting."]
        return []

    def iter_stored_rows(self) -> Iterator[Row]:
        row_matches = dict(self._require_xlsx_sheet().iter_row_matches())
        for row_number, (texts, values) in enumerate(zip(self._text_rows, self._values), 1):
            row = (
                XmlElement.from_match(row_matches[row_number]) if row_number in row_matches else EMPTY_ELEMENT
            )
            cells, is_hidden = row.parse_cells(), row.attributes.get("hidden") in ("1", "true")
            stored_cells = []
            for column, (text, value) in enumerate(zip(texts, values)):
                cell = cells.get(column, EMPTY_ELEMENT)
                details = [type(value).__name__, f"style {cell.attributes.get('s', 0)}", "hidden" * is_hidden]
                stored_cells.append(f"{text} ({', '.join(filter(None, details))})" if text.strip() else "")
            yield row_number, stored_cells

    def list_file_properties(self) -> dict[str, str]:
        sheet = self._require_xlsx_sheet()
        return sheet.compute_part_checksums() | sheet.list_formulas()

    def _require_xlsx_sheet(self) -> XlsxSheet:
        if self._xlsx_sheet is None:
            raise InputError(f"{self.source} is in another format than its name says. Save it as .xlsx.")
        return self._xlsx_sheet

    def serialize_with_edits(self, edits: list[RowEdit]) -> bytes:
        sheet = (
            XlsxSheet(self._convert_to_xlsx(), self._sheet_name)
            if self.output_suffix
            else self._require_xlsx_sheet()
        )
        label = f"{self.source}, sheet {format_for_message(self._sheet_name)}"
        return XlsxEditor(sheet, self._values, label).serialize_with_edits(edits)

    def _convert_to_xlsx(self) -> bytes:
        """Return an .xlsx package with the values of all sheets."""
        import openpyxl

        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in self._values_by_sheet.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name in self._hidden_names else "visible"
            for row_number, row in enumerate(rows, 1):
                for column_number, value in enumerate(row, 1):
                    if not isinstance(value, str):
                        sheet.cell(row_number, column_number, value)
                    elif value:  # The type keeps "=1+1" from becoming a formula.
                        sheet.cell(
                            row_number, column_number, CONTROL_CHARACTERS.sub(" ", value)
                        ).data_type = "s"
        book.active = book[self._sheet_name]
        output = io.BytesIO()
        book.save(output)
        return output.getvalue()

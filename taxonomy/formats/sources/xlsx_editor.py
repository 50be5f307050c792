"""Sets cells and appends rows in an .xlsx sheet. No cell moves, so every reference keeps its meaning."""

import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from xml.sax.saxutils import escape

from ....core.errors import InputError
from .base import RowEdit, format_cell
from .xlsx_sheet import (
    DIMENSION,
    FORMULA,
    MERGED_RANGES,
    PREFIX,
    RANGE_END,
    RECALCULATION_FLAG,
    XlsxSheet,
    XmlElement,
    format_cell_reference,
    format_number,
    parse_column,
)

MAX_ROW_NUMBER = 1_048_576
MAX_CELL_LENGTH = 32_767
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
CHARACTER_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")
MERGED_RANGE = re.compile(
    rf'<{PREFIX}mergeCell\s+ref="(?P<first>[A-Z]+(?P<top>\d+)):[A-Z]+(?P<bottom>\d+)"\s*/>'
)
EMPTY_ELEMENT = XmlElement({}, "")


class XlsxEditor:
    """Applies row edits to one sheet, and copies all other parts of the package unchanged."""

    def __init__(self, sheet: XlsxSheet, values: Sequence[Sequence[object]], label: str) -> None:
        """`values` are the sheet's typed cells by row index, and `label` names the sheet in messages."""
        self._sheet, self._values, self._label = sheet, values, label
        self._prefix = sheet.sheet_data["prefix"]
        self._row_matches = dict(sheet.iter_row_matches())
        self._edited_rows: dict[int, dict[int, XmlElement]] = {}
        self._example_rows: dict[int, int] = {}
        """For each column, the last table row that has a value in it. New cells get its type and style."""

    def serialize_with_edits(self, edits: list[RowEdit]) -> bytes:
        """Return the package with `edits` applied. New rows follow the last row with a value or a formula."""
        table_row_numbers = sorted({edit.row_number for edit in edits if edit.row_number})
        for row_number in table_row_numbers[1:] or table_row_numbers:
            for column, value in enumerate(self._values[row_number - 1]):
                if value != "":
                    self._example_rows[column] = row_number
        last_row_number = old_last_row_number = self._find_last_used_row()
        xml = self._sheet.sheet_data.string
        head, tail = xml[: self._sheet.sheet_data.start("rows")], xml[self._sheet.sheet_data.end("rows") :]
        tail = self._unmerge_edited_ranges(tail, edits)
        seen_row_numbers = set()
        for source_number, cells in edits:
            if source_number is None or source_number in seen_row_numbers:
                row_number = last_row_number = last_row_number + 1
                self._start_row(row_number, source_number, table_row_numbers[-1])
            else:
                row_number = source_number
                seen_row_numbers.add(source_number)
            for column, text in cells.items():
                self._set_cell(row_number, column, text)

        def extend_range(match: re.Match[str]) -> str:
            ends_at_last_row = int(match["row"]) == old_last_row_number == table_row_numbers[-1]
            return match["start"] + str(last_row_number) if ends_at_last_row else match[0]

        # Tables and filters must include the new rows, or sorting would leave them behind.
        parts = {
            part: RANGE_END.sub(extend_range, self._sheet.read_part(part)) for part in self._sheet.table_parts
        }
        head = self._update_dimension(head, last_row_number)
        parts[self._sheet.sheet_part] = head + self._format_rows() + RANGE_END.sub(extend_range, tail)
        # The stored results of formulas may depend on the edited cells.
        workbook_xml = RECALCULATION_FLAG.sub("", self._sheet.read_part(self._sheet.workbook_part))
        parts[self._sheet.workbook_part] = re.sub(
            rf"<{PREFIX}calcPr\b", r'\g<0> fullCalcOnLoad="1"', workbook_xml
        )
        return self._write_package(parts)

    def _find_last_used_row(self) -> int:
        value_rows = (
            number for number, row in enumerate(self._values, 1) if any(value != "" for value in row)
        )
        formula_rows = (number for number, match in self._row_matches.items() if FORMULA.search(match[0]))
        return max(*value_rows, *formula_rows, 0)

    def _read_row(self, row_number: int) -> XmlElement:
        match = self._row_matches.get(row_number)
        return XmlElement.from_match(match) if match else EMPTY_ELEMENT

    def _get_editable_cells(self, row_number: int) -> dict[int, XmlElement]:
        if row_number not in self._edited_rows:
            self._edited_rows[row_number] = self._read_row(row_number).parse_cells()
        return self._edited_rows[row_number]

    def _start_row(self, row_number: int, source_number: int | None, style_row_number: int) -> None:
        """Fill a new row with the values of row `source_number`, or with the styles of row `style_row_number`."""
        if row_number > MAX_ROW_NUMBER:
            raise InputError(f"{self._label} has no free row after its last value. Nothing was written.")
        cells = self._get_editable_cells(row_number)
        for column, cell in self._read_row(source_number or style_row_number).parse_cells().items():
            if source_number and not cell.formula:
                cells[column] = cell
            elif "s" in cell.attributes:
                cells.setdefault(column, XmlElement({"s": cell.attributes["s"]}, ""))

    def _set_cell(self, row_number: int, column: int, text: str) -> None:
        cells = self._get_editable_cells(row_number)
        old_cell = cells.get(column, EMPTY_ELEMENT)
        reference = format_cell_reference(row_number, column)
        if old_cell.formula:
            raise InputError(
                f"{self._label}: the decisions change cell {reference}, which has a formula. Nothing was written. "
                "Replace the formula with its value, or reject the move."
            )
        if len(text) > MAX_CELL_LENGTH:
            raise InputError(
                f"{self._label}: cell {reference} would exceed Excel's {MAX_CELL_LENGTH:,} characters."
            )
        style, is_numeric = old_cell.attributes.get("s"), False
        if example_number := self._example_rows.get(column):
            example = self._read_row(example_number).parse_cells().get(column, EMPTY_ELEMENT)
            style = style or example.attributes.get("s")
            is_numeric = isinstance(self._values[example_number - 1][column], int | float)
        cells[column] = self._build_cell(text, style, is_numeric)

    def _build_cell(self, text: str, style: str | None, is_numeric: bool) -> XmlElement:
        """Return a cell that shows `text`. It is a number if the column has numbers, and never a formula."""
        attributes, prefix = {"s": style} if style else {}, self._prefix
        if not text:
            return XmlElement(attributes, "")
        if is_numeric and (number := self._parse_number(text, style)) is not None:
            return XmlElement(attributes, f"<{prefix}v>{format_cell(number)}</{prefix}v>")
        text = escape(CHARACTER_ESCAPE.sub("_x005F_", CONTROL_CHARACTERS.sub(" ", text)))
        content = f'<{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'
        return XmlElement(attributes | {"t": "inlineStr"}, content)

    def _parse_number(self, text: str, style: str | None) -> float | None:
        """Return the number that a cell with `style` shows as `text`, or None if there is none."""
        number_format = self._sheet.code_formats.get(style or "")
        for digits in (re.sub(r"[^\d.-]", "", text), re.sub(r"\D", "", text)):
            with suppress(ValueError):
                number = float(digits)
                shown_text = (number_format and format_number(number, number_format)) or format_cell(number)
                if shown_text == text and len(digits) <= 15:  # Excel keeps 15 significant digits.
                    return number
        return None

    def _unmerge_edited_ranges(self, tail: str, edits: list[RowEdit]) -> str:
        """Give each row of a merged range its own copy of the value, if an edit changes one of those rows."""
        edited_cells = {(edit.row_number, column) for edit in edits for column in edit.cells}

        def unmerge_range(match: re.Match[str]) -> str:
            column, row_numbers = (
                parse_column(match["first"]),
                range(int(match["top"]), int(match["bottom"]) + 1),
            )
            row_numbers = row_numbers[: max(0, len(self._values) + 1 - row_numbers.start)]
            if not any((row_number, column) in edited_cells for row_number in row_numbers):
                return match[0]
            value = self._values[row_numbers[0] - 1][column]
            for row_number in row_numbers[1:]:
                cells = self._get_editable_cells(row_number)
                style = cells.get(column, EMPTY_ELEMENT).attributes.get("s")
                cells[column] = self._build_cell(format_cell(value), style, not isinstance(value, str))
            return ""

        def update_ranges(match: re.Match[str]) -> str:
            ranges = MERGED_RANGE.sub(unmerge_range, match[0])
            range_count = len(re.findall(rf"<{PREFIX}mergeCell\b", ranges))
            return re.sub(r'count="\d+"', f'count="{range_count}"', ranges) if range_count else ""

        return MERGED_RANGES.sub(update_ranges, tail)

    def _update_dimension(self, head: str, last_row_number: int) -> str:
        last_column = max(
            [len(self._values[0]) - 1, *(max(cells, default=0) for cells in self._edited_rows.values())]
        )
        last_cell = format_cell_reference(last_row_number, last_column)
        return DIMENSION.sub(f'<{self._prefix}dimension ref="A1:{last_cell}"/>', head)

    def _format_rows(self) -> str:
        rows = []
        for row_number in sorted(self._row_matches.keys() | self._edited_rows.keys()):
            if row_number not in self._edited_rows:
                rows.append(self._row_matches[row_number][0])
                continue
            attributes = self._read_row(row_number).attributes | {"r": str(row_number)}
            attributes.pop("spans", None)
            if row_number > len(self._values):
                attributes.pop("hidden", None)
            cells = [
                self._format_element(
                    "c", cell.attributes | {"r": format_cell_reference(row_number, column)}, cell.content
                )
                for column, cell in sorted(self._edited_rows[row_number].items())
            ]
            rows.append(self._format_element("row", attributes, "".join(cells)))
        return "".join(rows)

    def _format_element(self, tag: str, attributes: dict[str, str], content: str) -> str:
        attribute_text = "".join(f' {name}="{value}"' for name, value in attributes.items())
        return f"<{self._prefix}{tag}{attribute_text}>{content}</{self._prefix}{tag}>"

    def _write_package(self, edited_parts: dict[str, str]) -> bytes:
        output = io.BytesIO()
        with zipfile.ZipFile(output, "w") as archive:
            for member in self._sheet.archive.infolist():
                content = edited_parts.get(member.filename) or self._sheet.archive.read(member)
                archive.writestr(
                    zipfile.ZipInfo(member.filename, member.date_time), content, zipfile.ZIP_DEFLATED
                )
        return output.getvalue()

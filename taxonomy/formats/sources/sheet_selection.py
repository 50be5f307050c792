"""Selects the sheet of a workbook that contains the data, or raises if several could."""

import re

from ....core.errors import InputError
from ....core.storage_path import StoragePath
from ....core.text import format_for_message, normalize_text
from ..options import QueryReadOptions, ReadOptions
from ..tabular.header import count_header_cells, find_header_index
from ..tabular.path_syntax import contains_paths

DOCUMENTATION_SHEET = re.compile(
    r"about|read ?me|notes?|info(?:rmation)?|instructions?|intro(?:duction)?|cover|meta ?data|legend|help|"
    r"change ?log|licen[cs]e|copyright|contents"
)


def select_sheet(
    source: StoragePath, head_rows: dict[str, list[list[str]]], sheet_names: list[str], options: ReadOptions
) -> str:
    """Return the sheet to read, given the first non-empty rows of each visible sheet, and all `sheet_names`."""
    if options.sheet:
        candidates = [name for name in sheet_names if normalize_text(name) == normalize_text(options.sheet)]
        cause = f"has no sheet {format_for_message(options.sheet)}"
    else:
        candidates = _find_data_sheets(head_rows, options)
        cause = "has several sheets of data" if candidates else "has no visible sheet"
    if len(candidates) != 1:
        hint = options.format_hint("sheet", "save the one sheet alone")
        raise InputError(
            f"{source} {cause}. Its sheets are {', '.join(map(format_for_message, sheet_names))}. {hint}"
        )
    return candidates[0]


def _find_data_sheets(head_rows: dict[str, list[list[str]]], options: ReadOptions) -> list[str]:
    filled_names = [name for name, rows in head_rows.items() if rows] or list(head_rows)[:1]
    names = [
        name for name in filled_names if not DOCUMENTATION_SHEET.fullmatch(normalize_text(name))
    ] or filled_names
    header_widths = {}
    for name in names:
        rows = head_rows[name]
        if (index := find_header_index(rows, options)) is not None:
            width = sum(map(bool, rows[index]))
            # One known word beside other cells may be a label, as in "Title", "Requests from March".
            if width == 1 or count_header_cells(rows[index], options) > 1:
                header_widths[name] = width
    if not header_widths:
        return [name for name in names if len(head_rows[name]) > 1] or names
    return [
        name
        for name in names
        if name in header_widths or _may_continue_table(head_rows[name], set(header_widths.values()), options)
    ]


def _may_continue_table(rows: list[list[str]], header_widths: set[int], options: ReadOptions) -> bool:
    """Return whether the `rows` of a sheet without a header may be data like that under another sheet's header."""
    columns = [cells for cells in zip(*rows) if any(cells)]
    if any(contains_paths(list(cells)) for cells in columns):
        return True
    if len(columns) == 1:
        is_list = isinstance(options, QueryReadOptions) and not any(cell.endswith(".") for cell in columns[0])
        return is_list and (len(rows) > 1 or 1 in header_widths)
    return len(rows) > 1 and len(columns) in header_widths

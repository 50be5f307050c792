"""Text whose lines start with an id: "12 - Men > Tops", or "1.2 Tops" in a numbered outline."""

import re
from collections.abc import Iterator

from ....core.errors import InputError
from ..tabular.header import COMMENT
from .base import Row, RowEdit, RowSource
from .delimited import DelimitedSource

ID_PREFIXES = [
    re.compile(r"(?P<id>\S+)(?P<separator>\s+[-–:=|]\s+)"),
    re.compile(r"(?P<id>\S*\d\S*?)(?P<separator>[:,;]\s*|\s+)"),
]
TABBED_ENTRY = re.compile(r"\s+\d+(?:\.\d+)+\.?\t[^\t]+$")
"""An indented line of a numbered outline, as a word processor copies it."""
NUMBERED_BULLET = re.compile(r"\s+\d+[.)]\s[^>]*$")
"""An indented line of an outline, whose number is not an id."""


def detect_path_list(lines: DelimitedSource) -> PathListSource | None:
    """Return `lines` as ids and texts, or None unless most of them start with a unique id."""
    indented_lines = [line for line in lines.sample_lines if line[0].isspace()]
    if indented_lines and all(map(TABBED_ENTRY.match, indented_lines)):
        lines.set_delimiter(None)
    if lines.delimiter is not None or any(map(NUMBERED_BULLET.match, indented_lines)):
        return None
    top_lines = [line for line in lines.sample_lines if not line[0].isspace() and not COMMENT.match(line)]
    sample = [cells[0] for _, cells in lines.read_head_rows() if not COMMENT.match(cells[0])]
    for id_prefix in ID_PREFIXES:
        ids = {match["id"] for line in sample if (match := id_prefix.match(line))}
        # If only indented lines start with a number, as in "12 Volt", it is part of their name.
        if len(ids) > max(1, 0.6 * len(sample)) and (not top_lines or any(map(id_prefix.match, top_lines))):
            return PathListSource(lines, id_prefix)
    return None


class PathListSource(RowSource):
    """Each line is a row of two cells: the id, and the path or name."""

    has_fixed_columns = True

    def __init__(self, lines: DelimitedSource, id_prefix: re.Pattern[str]) -> None:
        self.source, self.format_description = lines.source, lines.format_description
        self._lines = lines
        self._matches: dict[int, re.Match[str]] = {}
        skipped_rows = []
        for line_number, (line, *_) in lines.iter_rows():
            match = None if COMMENT.match(line) else id_prefix.match(line)
            if match:
                self._matches[line_number] = match
            elif self._matches and not COMMENT.match(line):
                raise InputError(
                    f"{self.format_source_position(line_number)}: this line has no id, as the others do. Give it one."
                )
            else:
                skipped_rows.append((line_number, [line]))
        self.skipped_rows = skipped_rows

    @property
    def warnings(self) -> list[str]:
        return self._lines.warnings

    def iter_raw_rows(self) -> Iterator[Row]:
        for line_number, match in self._matches.items():
            yield line_number, [match["id"], match.string[match.end() :]]

    def iter_stored_rows(self) -> Iterator[Row]:
        yield from self.skipped_rows
        yield from self.iter_raw_rows()

    def list_file_properties(self) -> dict[str, str]:
        return self._lines.list_file_properties()

    def serialize_with_edits(self, edits: list[RowEdit]) -> bytes:
        rows, matches = dict(self.iter_raw_rows()), list(self._matches.values())
        id_separator = min((match["separator"] for match in matches), key=len)
        is_aligned = len({match.end() for match in matches}) == 1 and id_separator[0].isspace()
        id_width = matches[0].end() - len(id_separator) if is_aligned else 0
        indents = self._list_indents()

        def to_line_edit(edit: RowEdit) -> RowEdit:
            if not edit.cells:
                return edit
            concept_id, text = edit.apply_to(rows.get(edit.row_number or 0, []))
            depth = _get_code_depth(concept_id)
            indent = indents[depth] if depth in indents else _extrapolate_indent(indents, depth)
            return RowEdit(edit.row_number, {0: indent + concept_id.ljust(id_width) + id_separator + text})

        return self._lines.serialize_with_edits(list(map(to_line_edit, edits)))

    def _list_indents(self) -> dict[int, str]:
        """Return the indentation of the lines by the depth of their code."""
        return {
            _get_code_depth(self._matches[line_number]["id"]): line.removesuffix(line.lstrip())
            for line_number, line in enumerate(self._lines.file.iter_lines(), 1)
            if line_number in self._matches
        }


def _get_code_depth(code: str) -> int:
    return code.rstrip(".)").count(".")


def _extrapolate_indent(indents: dict[int, str], depth: int) -> str:
    top_indent = indents.get(0, "")
    return top_indent + indents.get(1, top_indent).removeprefix(top_indent) * depth

"""Text whose indentation or Markdown headings give the hierarchy, read as one column per level."""

import re
import string
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from ....core.errors import InputError
from ....core.text import format_for_message
from ..tabular.cells import is_majority
from ..tabular.header import COMMENT, find_title_rows
from ..tabular.path_syntax import contains_paths, find_separator
from ..text_file import TextFile, get_format_suffix, get_line_ending
from .base import HEAD_ROW_COUNT, Row, RowEdit, RowSource, merge_unedited_rows
from .delimited import DelimitedSource

BULLET = re.compile(r"(?:[-*+•◦▪–]|\d{1,4}[.)])\s+")
LINE_PREFIX = re.compile(rf"\s*(?:{BULLET.pattern})?")
LETTERED_PREFIX = re.compile(rf"\s*(?:{BULLET.pattern}|(?:[A-Za-z]|[IVX]+|[ivx]+)[.)]\s+)?")
ROMAN_NUMERALS = [
    tens + ones
    for tens in ("", "X", "XX")
    for ones in ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X")
]
UNSPACED_DASH_PREFIX = re.compile(r"\s*(?:-\s*)?")
HEADING_PREFIX = re.compile(r"#{1,6}\s+")
NAME_WITH_HASH = re.compile(r"\s+#\s*\d")
"""An indented name such as "# 8 Screws", which is not a comment."""
MARKDOWN_SUFFIXES = (".md", ".markdown")
MIN_INDENT_STEP = 2
TREE_DRAWING = re.compile(r"[│|\s]*(?:[├└]─|[|`+\\]--)")


class _Imitation(NamedTuple):
    """Indented text that is not an outline. It is recognized if over `min_fraction` of the indented lines match."""

    line_pattern: str
    min_fraction: float
    explanation: str


IMITATIONS = [
    _Imitation(
        r"\{[^{}]+\}$", 0, "a keyword list with synonyms in braces. Remove those lines, and any brackets"
    ),
    _Imitation(r"[a-z_]+:\s+\S", 0.5, "YAML. Give the file the suffix .yaml"),
    _Imitation(r".*[{}]$|</?\w+.*>$", 0.25, "code or markup. Check that it is the right file"),
    _Imitation(r"(?:\S+\s+){4,}\S+[.!?]$", 0.5, "names with indented descriptions. Save it as a table"),
]


class _Entry(NamedTuple):
    """A line with a concept."""

    prefix: str
    """The indentation and bullet, or the hashes of a heading."""
    name: str
    suffix: str = ""

    @property
    def is_heading(self) -> bool:
        return self.prefix.startswith("#")

    @property
    def indentation(self) -> str:
        return self.prefix.removesuffix(self.prefix.lstrip())

    @property
    def indent(self) -> int:
        """The width of the indentation. It is negative for a heading, which is above every other line."""
        if self.is_heading:
            return MIN_INDENT_STEP * (self.prefix.count("#") - 7)
        return len(self.indentation.expandtabs(4))


def detect_outline(lines: DelimitedSource) -> OutlineSource | None:
    """Return `lines` as an outline, or None if they are not indented. Raise if they only resemble one."""
    if lines.delimiter not in (None, "\t"):
        return None
    if 4 * sum(bool(TREE_DRAWING.match(line)) for line in lines.sample_lines) > len(lines.sample_lines):
        raise InputError(
            f"{lines.source} is a drawing of a tree. Replace each of its line-drawing characters with a space, "
            "so that indentation gives the hierarchy."
        )
    uses_headings = get_format_suffix(lines.source) in MARKDOWN_SUFFIXES and (
        sum(bool(HEADING_PREFIX.match(line)) for line in lines.sample_lines) > 1
    )
    line_prefix = _detect_line_prefix(lines.sample_lines)
    entries = [
        entry for line in lines.sample_lines if (entry := _parse_line(line, line_prefix, uses_headings))
    ]
    names = [entry.name for entry in entries]
    indented_names = [entry.name for entry in entries if entry.indent >= entries[0].indent + MIN_INDENT_STEP]
    if not indented_names or "\t" in "".join(names):
        return None
    # A list of paths may be indented too, or have stray spaces.
    if contains_paths(names) and (separator := find_separator(names)):
        for sample in (indented_names, names):
            if 2 * sum(separator in name for name in sample) > len(sample):
                return None
    for imitation in IMITATIONS:
        matches = [name for name in indented_names if re.match(imitation.line_pattern, name)]
        if len(matches) > imitation.min_fraction * len(indented_names):
            raise InputError(
                f"{lines.source} is indented, but a line such as {format_for_message(matches[0])} shows that it is "
                f"not an outline of names. It looks like {imitation.explanation}."
            )
    return OutlineSource(lines.file, line_prefix, uses_headings)


def _detect_line_prefix(lines: list[str]) -> re.Pattern[str]:
    """Return the pattern of the indentation and bullets. "-Tea" and "A. Tea" have one only if most lines do."""
    if is_majority([bool(re.match(r"\s+-[^\W\d]", line)) for line in lines if line[0].isspace()]):
        return UNSPACED_DASH_PREFIX
    bullet_count = sum(bool(match and match[0].strip()) for match in map(LETTERED_PREFIX.match, lines))
    return LETTERED_PREFIX if bullet_count > 0.9 * len(lines) else LINE_PREFIX


def _increment_bullet(match: re.Match[str]) -> str:
    """Return the number, Roman numeral or letter that follows the one in `match`."""
    label = match[0]
    if label.isdecimal():
        return str(int(label) + 1)
    successors = dict(pairwise(string.ascii_uppercase)) | dict(pairwise(ROMAN_NUMERALS))
    successor = successors.get(label.upper(), label)
    return successor if label.isupper() else successor.lower()


def _parse_line(line: str, line_prefix: re.Pattern[str], uses_headings: bool) -> _Entry | None:
    """Return the entry in `line`, or None if it is blank, a comment, or prose between Markdown headings."""
    line = line.rstrip("\r\n")
    if uses_headings and (heading := HEADING_PREFIX.match(line)):
        return _Entry(heading[0], line[heading.end() :])
    if not line.strip() or (COMMENT.match(line.strip()) and not NAME_WITH_HASH.match(line)):
        return None
    prefix = line_prefix.match(line)
    assert prefix is not None, "a line prefix may be empty"
    return None if uses_headings and not prefix[0].strip() else _Entry(prefix[0], line[prefix.end() :])


class OutlineSource(RowSource):
    """Each entry is a row with its name in the column of its level."""

    format_description, has_header, has_fixed_columns = "indented outline", True, True

    def __init__(self, file: TextFile, line_prefix: re.Pattern[str], uses_headings: bool) -> None:
        self.file, self.source = file, file.source
        self._lines = list(file.iter_lines())
        self._entries = {
            line_number: entry
            for line_number, line in enumerate(self._lines, 1)
            if (entry := _parse_line(line, line_prefix, uses_headings))
        }
        self._remove_title_headings()
        self._rows = self._build_rows()
        for line_number, _ in find_title_rows(list(islice(self._rows.items(), HEAD_ROW_COUNT))):
            del self._rows[line_number]
        self._remove_parent_colons()
        self.skipped_rows = [
            (line_number, [line.strip()])
            for line_number, line in enumerate(self._lines, 1)
            if line.strip() and line_number not in self._rows
        ]

    def _remove_title_headings(self) -> None:
        """Remove each leading heading that is above all other entries."""
        for line_number, entry in list(self._entries.items()):
            if (
                not entry.is_heading
                or sum(other.indent <= entry.indent for other in self._entries.values()) > 1
            ):
                return
            del self._entries[line_number]

    def _build_rows(self) -> dict[int, list[str]]:
        rows = {}
        ancestor_indents: list[int] = []
        for line_number, entry in self._entries.items():
            indent = entry.indent
            is_aligned = (
                not ancestor_indents
                or indent in ancestor_indents
                or indent >= ancestor_indents[-1] + MIN_INDENT_STEP
            )
            if not is_aligned and not entry.is_heading:
                raise InputError(
                    f"{self.format_source_position(line_number)}: this line's indent matches no level "
                    "above it. Align it."
                )
            ancestor_indents = [*(other for other in ancestor_indents if other < indent), indent]
            rows[line_number] = [""] * (len(ancestor_indents) - 1) + [entry.name.strip()]
        return rows

    def _remove_parent_colons(self) -> None:
        """Remove the colon that introduces a list, as in "Men:", from the names."""
        for line_number, cells in self._rows.items():
            if cells[-1].endswith(":") and cells[-1] != ":":
                cells[-1] = cells[-1][:-1].strip()
                self._entries[line_number] = _Entry(self._entries[line_number].prefix, cells[-1], ":")

    @property
    def warnings(self) -> list[str]:
        return self.file.warnings

    def iter_raw_rows(self) -> Iterator[Row]:
        yield 0, [f"Level {level + 1}" for level in range(max([2, *map(len, self._rows.values())]))]
        yield from self._rows.items()

    def iter_stored_rows(self) -> Iterator[Row]:
        yield from self.skipped_rows
        yield from self._rows.items()

    def list_file_properties(self) -> dict[str, str]:
        return self.file.list_properties()

    def serialize_with_edits(self, edits: list[RowEdit]) -> bytes:
        child_prefixes = self._list_child_prefixes()
        output_lines = []
        path: list[_Entry] = []  # the previous entry and its ancestors, as written
        for edit in merge_unedited_rows(range(1, len(self._lines) + 1), edits[1:]):
            line_number = edit.row_number or 0
            if line_number and line_number not in self._rows:
                output_lines.append(self._lines[line_number - 1])
                continue
            cells = edit.apply_to(self._rows.get(line_number, []))
            level = max(level for level, name in enumerate(cells) if name)
            parent = path[min(level, len(path)) - 1] if level else None
            sibling = path[level] if level < len(path) else None
            entry = self._entries.get(line_number, _Entry("", " ".join(cells[level].split())))
            if not line_number or edit.cells or not _is_at_level(entry, parent, sibling):
                entry = entry._replace(prefix=self._select_prefix(parent, sibling, child_prefixes))
            path[level:] = [entry]
            if entry == self._entries.get(line_number):
                output_lines.append(self._lines[line_number - 1])
            else:
                line_ending = get_line_ending(self._lines[line_number - 1]) if line_number else ""
                output_lines.append("".join(entry) + line_ending)
        return self.file.encode_lines(output_lines)

    def _list_child_prefixes(self) -> dict[int | None, str]:
        """Return the prefix of a first child by the indent of its parent. The top level's parent is None."""
        child_prefixes: dict[int | None, str] = {None: self._entries[next(iter(self._rows))].prefix}
        for line_number, next_number in pairwise(self._rows):
            if len(self._rows[next_number]) > len(self._rows[line_number]):
                child_prefixes.setdefault(
                    self._entries[line_number].indent, self._entries[next_number].prefix
                )
        return child_prefixes

    def _select_prefix(
        self, parent: _Entry | None, sibling: _Entry | None, child_prefixes: dict[int | None, str]
    ) -> str:
        """Return the prefix of an entry that follows `sibling`, or else is the first child of `parent`."""
        if sibling:
            return re.sub(r"\w+", _increment_bullet, sibling.prefix)
        if parent is None or parent.indent in child_prefixes:
            return child_prefixes[parent.indent if parent else None]
        if parent.is_heading:
            return "- "
        steps = (
            (_Entry(prefix, ""), indent)
            for indent, prefix in child_prefixes.items()
            if indent is not None and indent >= 0
        )
        child, parent_indent = next(steps, (_Entry("  - ", ""), 0))
        step = "\t" if "\t" in child.prefix else " " * (child.indent - parent_indent)
        return parent.indentation + step + child.prefix.lstrip()


def _is_at_level(entry: _Entry, parent: _Entry | None, sibling: _Entry | None) -> bool:
    """Return whether `entry`, with its present prefix, is read as a child of `parent` after `sibling`."""
    if parent and entry.indent < parent.indent + MIN_INDENT_STEP:
        return False
    return (
        sibling is None
        or entry.indent == sibling.indent
        or (entry.is_heading and entry.indent < sibling.indent)
    )

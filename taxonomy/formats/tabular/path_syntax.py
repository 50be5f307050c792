"""The syntax of paths such as "Men > Tops": separators, escapes, and several paths in one cell."""

import re
from collections import Counter
from dataclasses import dataclass

from ....core.text import normalize_text
from ...taxonomy import PATH_SEPARATOR

SEPARATOR_MARKS = [">>", "->", ">", "»", "›", "→", "::", "|", "/", "\\"]
SEPARATORS = [f" {mark} " for mark in SEPARATOR_MARKS] + SEPARATOR_MARKS
WEAK_SEPARATORS = [" : ", ":", " - ", ";", "."]
"""These are common in names, so they count only in a column that is known to contain paths."""
LIST_MARKS = ",|;"
SEPARATOR_SAMPLE_SIZE = 2000
# While a cell is split, each escaped character is replaced with a Unicode noncharacter, which no text contains.
PLACEHOLDERS = {f"\\{character}": chr(0xFDD0 + index) for index, character in enumerate("/,>|;:")}
ESCAPE = re.compile("|".join(map(re.escape, PLACEHOLDERS)))
UNESCAPED_CHARACTERS = {ord(placeholder): escape[1] for escape, placeholder in PLACEHOLDERS.items()}
ESCAPES = {ord(placeholder): escape for escape, placeholder in PLACEHOLDERS.items()}
COMPARISON = re.compile(r">\s*[=\d$€£]")
"""The ">" in a name such as "Screens >55 inch"."""


def _hide_escapes(cell: str) -> str:
    return ESCAPE.sub(lambda match: PLACEHOLDERS[match[0]], cell) if "\\" in cell else cell


def find_separator(paths: list[str]) -> str | None:
    """Return the separator that most `paths` contain. A slash in a few names does not count."""
    sample = list(map(_hide_escapes, paths[:: len(paths) // SEPARATOR_SAMPLE_SIZE + 1]))
    counts = {separator: sum(separator in path for path in sample) for separator in SEPARATORS}
    # The weight keeps the spaced form ahead if a few paths lack the spaces, or a few names contain the mark.
    best = max(counts, key=lambda separator: counts[separator] * (1.5 if " " in separator else 1))
    return best if counts[best] and (">" in best or 4 * counts[best] >= len(sample)) else None


def contains_paths(cells: list[str]) -> bool:
    """Return whether `cells` are paths. Paths share their first names, unlike "Hats/Caps" and "Ties/Bows"."""
    separator = find_separator(cells)
    if separator is None:
        return False
    if ">" in separator:
        return any(">" in COMPARISON.sub("", cell) for cell in cells) or _share_top_names(cells, separator)
    return all(split_path(cell, separator)[1:] for cell in cells if cell) or _share_top_names(
        cells, separator
    )


def has_few_separators(cells: list[str]) -> bool:
    """Return whether so few `cells` have a path separator that it may be part of a name, as in "Weight > 2 kg"."""
    separator = find_separator(cells)
    return separator is None or 3 * sum(separator in cell for cell in cells) < len(cells)


def _share_top_names(cells: list[str], separator: str) -> bool:
    paths = list(filter(None, (split_path(cell, separator) for cell in cells)))
    top_name_counts = Counter(normalize_text(path[0]) for path in paths)
    is_shared = [top_name_counts[normalize_text(path[0])] > 1 for path in paths if path[1:]]
    return 2 * sum(is_shared) > len(is_shared)


def split_path(path: str, separator: str) -> list[str]:
    """Return the non-empty names in `path`."""
    padded = f" {' '.join(path.split())} " if "\xa0" in path or "\t" in path else f" {path} "
    return [name for segment in padded.split(separator) if (name := segment.strip())]


@dataclass(frozen=True)
class PathSyntax:
    """How one column writes its paths."""

    separator: str = PATH_SEPARATOR
    escaped_characters: str = ""
    """Those that a backslash precedes where they are part of a name."""
    list_separator: str | None = None
    """What separates several paths in one cell."""

    @classmethod
    def from_cells(cls, cells: list[str], header: str) -> PathSyntax:
        """Detect the syntax of a column of paths. A plural `header` suggests several paths per cell."""
        is_plural = header.casefold().endswith(("categories", "paths"))
        separator = find_separator(cells) or _find_weak_separator(cells) or PATH_SEPARATOR
        escapes = (
            set()
            if "\\" in separator
            else {match for cell in cells if "\\" in cell for match in ESCAPE.findall(cell)}
        )
        escaped_characters = "".join(sorted(escape[1] for escape in escapes))
        hidden_cells = list(map(_hide_escapes, cells)) if escapes else cells
        for mark in LIST_MARKS:
            list_cells = [cell for cell in hidden_cells if mark in cell] if mark not in separator else []
            if list_cells and (
                mark in escaped_characters
                or _are_path_lists(list_cells, hidden_cells, separator, mark, is_plural)
            ):
                list_separator = re.findall(rf" ?{re.escape(mark)} ?", list_cells[0])[0]
                return cls(separator, escaped_characters + mark, list_separator)
        return cls(separator, escaped_characters)

    def split_list(self, cell: str) -> list[str]:
        """Return the paths in `cell`, with their escapes."""
        if self.list_separator is None:
            return [cell]
        items = _hide_escapes(cell).split(self.list_separator.strip())
        return [path.translate(ESCAPES) for item in items if (path := item.strip())] or [""]

    def split_paths(self, cells: list[str], names: list[str]) -> list[list[str]]:
        """Return the names on each path. `names` and the other paths show which marks are part of a name."""
        separator = self.separator
        paths = [
            split_path(_hide_escapes(cell) if self.escaped_characters else cell, separator) for cell in cells
        ]
        names_with_separator = {
            tuple(path): name
            for path, cell, name in zip(paths, cells, names)
            if separator in name and cell.endswith(name)
        }
        known_names = set(map(normalize_text, set().union(*paths))) if separator == PATH_SEPARATOR else set()

        def repair_path(path: list[str]) -> list[str]:
            repaired: list[str] = []
            for length, segment in enumerate(path, 1):
                lacks_spaces = (
                    ">" in segment
                    and not COMPARISON.search(segment)
                    and normalize_text(segment.partition(">")[0]) in known_names
                )
                repaired += split_path(segment, ">") if lacks_spaces else [segment]
                if names_with_separator and (name := names_with_separator.get(tuple(path[:length]))):
                    repaired[-len(split_path(name, separator)) :] = [name]
            return (
                [name.translate(UNESCAPED_CHARACTERS) for name in repaired]
                if self.escaped_characters
                else repaired
            )

        return list(map(repair_path, paths))

    def format_path(self, names: list[str]) -> str:
        """Return the path of `names`, with the escapes that the column uses."""
        escapes = {ord(character): f"\\{character}" for character in self.escaped_characters}
        return self.separator.join(name.translate(escapes) for name in names)


def _find_weak_separator(cells: list[str]) -> str | None:
    for separator in WEAK_SEPARATORS:
        if 2 * sum(separator in cell for cell in cells) >= len(cells) and _share_top_names(cells, separator):
            return separator
    return None


def _are_path_lists(
    list_cells: list[str], cells: list[str], separator: str, mark: str, is_plural: bool
) -> bool:
    """Return whether `mark` separates paths in `list_cells`, and is not part of a name such as "Bed, Bath"."""
    top_names = {normalize_text(cell.partition(mark)[0].partition(separator)[0]) for cell in cells}
    unique_cells = set(cells)

    def is_list(cell: str) -> bool:
        first_item, *other_items = cell.split(mark)
        head, _, tail = other_items[0].partition(separator)
        if tail and first_item + mark + head in unique_cells:  # The name with the mark has its own row.
            return False
        if (is_plural or mark == "|") and tail and separator in first_item:
            return True
        return any(normalize_text(item.partition(separator)[0]) in top_names for item in other_items)

    return 2 * sum(map(is_list, list_cells)) > len(list_cells) and any(
        is_list(cell) and separator in cell.partition(mark)[2] for cell in list_cells
    )

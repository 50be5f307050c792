"""Reads the source path of each row in a table of new concepts: from its parent, path, level or category cells."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial

from ....core.text import normalize_text
from ...graph import MAX_DEPTH
from ...source_paths import SOURCE_PATH_COLUMN
from ...taxonomy import PATH_SEPARATOR
from ..sources.base import pad_cells
from .aliases import CATEGORY, CODE_LIKE, ID_LIKE, PARENT_ROLES
from .cells import decode_entities, is_majority
from .code_hierarchy import detect_code_hierarchy
from .header import Header
from .parent_column import PARENT_SEPARATOR, ROOT_MARKERS, normalize_key
from .path_syntax import COMPARISON, PathSyntax, contains_paths, find_separator, split_path
from .query_columns import QueryColumns

_LINK = re.compile(r"\w+://|.*\.(?:html?|php|jpe?g|png|gif|webp|svg|pdf)$", re.IGNORECASE)
_RECORD_TYPE = re.compile("type")
"""In a shop's export, this column says "simple" or "variable", and is no category."""
_MIN_ARROW_PATH_FRACTION = 0.05
"""Of the names. With fewer, " > " is part of a few product titles."""
_SEPARATORS_COMMON_IN_NAMES = ("/", "|", "\\")
_MAX_CACHED_PATHS = 100_000

type _AncestorReader = Callable[[list[str], str], list[str]]
"""Maps a row's cells and its name to the names of its ancestors, top first."""


class QueryHierarchy:
    """The way in which one table gives the source paths of its rows. Rows must be read in the file's order."""

    def __init__(self, header: Header, columns: QueryColumns, body_rows: list[list[str]]) -> None:
        """`body_rows` are the first rows after the header."""
        self._header, self._columns = header, columns
        self._column_count = max(map(len, [header.names, *body_rows]))
        self._body_rows = [pad_cells(cells, self._column_count) for cells in body_rows]
        self._previous_levels: list[str] = []
        self._name_syntax = self._detect_name_syntax()
        self._read_ancestors = self._detect_ancestor_reader()

    @property
    def has_source_paths(self) -> bool:
        """Whether the table gives any hierarchy."""
        return bool(self._name_syntax or self._read_ancestors)

    @property
    def has_paths_as_names(self) -> bool:
        """Whether paths are all that names the rows."""
        return self._name_syntax is not None

    def split_row(self, cells: list[str], name_cell: str) -> tuple[str, list[str]]:
        """Return a row's name and the names of its ancestors."""
        *ancestors, name = self._split_name(name_cell)
        if self._read_ancestors:
            ancestors = self._read_ancestors(pad_cells(cells, self._column_count), name) or ancestors
        return name, ancestors

    def _split_name(self, name_cell: str) -> list[str]:
        if self._name_syntax is None or _is_comparison(name_cell):
            return [name_cell]
        return _split_first_path(self._name_syntax, name_cell, "") or [""]

    def _get_cells(self, column: int) -> list[str]:
        return decode_entities([cells[column] for cells in self._body_rows if cells[column]])

    def _detect_name_syntax(self) -> PathSyntax | None:
        """Return the syntax of the name column if it contains paths. A mark in a title does not make one."""
        column = self._columns.name
        if column is None or column >= self._column_count:
            return None
        cells = self._get_cells(column)
        is_declared = column in self._header.find_best_columns("path")
        if not is_declared and not _are_paths(cells):
            return None
        return PathSyntax.from_cells(cells, self._header.get_column_name(column))

    def _detect_ancestor_reader(self) -> _AncestorReader | None:
        header, options = self._header, self._header.options
        if self._columns.levels:
            return partial(self._read_level_cells, self._columns.levels)
        if SOURCE_PATH_COLUMN in header.names:
            return partial(_read_source_path, header.names.index(SOURCE_PATH_COLUMN))
        parent_columns = [column for role in PARENT_ROLES for column in header.find_best_columns(role)]
        if options.parent_column:
            parent_columns = header.find_best_columns("parent")
        if parent_columns and (options.parent_column or not (options.path_column or options.level_columns)):
            return self._build_parent_reader(
                lambda cells: next(filter(None, (cells[c] for c in parent_columns)), "")
            )
        path_column = (
            None if options.level_columns else self._find_path_column(header.find_best_columns("path"))
        )
        if path_column is None and (levels := header.find_level_columns()):
            return partial(self._read_level_cells, levels)
        if path_column is None:
            other_columns = header.match_columns(ID_LIKE) + header.match_columns(_RECORD_TYPE)
            path_column = self._find_path_column(
                [c for c in header.match_columns(CATEGORY) if c not in other_columns]
            )
        if path_column is not None:
            return self._build_path_reader(path_column)
        return self._build_code_reader()

    def _find_path_column(self, candidates: list[int]) -> int | None:
        """Return the first of `candidates` that is not the name column, and contains neither links nor numbers."""
        for column in candidates:
            is_other_value = [bool(_LINK.match(cell)) or cell.isdecimal() for cell in self._get_cells(column)]
            if column != self._columns.name and not is_majority(is_other_value):
                return column
        return None

    def _build_path_reader(self, column: int) -> _AncestorReader:
        """Return the reader of a column that has each row's own path, or else that of its parent."""
        cells = self._get_cells(column)
        # A category such as "Photography/Optics" is one name.
        is_path_column = column in self._header.find_best_columns("path") or contains_paths(cells)
        syntax = PathSyntax.from_cells(cells, self._header.names[column]) if is_path_column else PathSyntax()
        split_cell = lru_cache(_MAX_CACHED_PATHS)(partial(_split_first_path, syntax))

        def read_ancestors(cells: list[str], name: str) -> list[str]:
            names = split_cell(cells[column], name if syntax.separator in name else "")
            return names[:-1] if names and normalize_text(names[-1]) == normalize_text(name) else names

        return read_ancestors

    def _read_level_cells(self, levels: list[int], cells: list[str], name: str) -> list[str]:
        """Return the ancestors in the `levels` columns. Leading empty cells repeat the previous row."""
        names = decode_entities([cells[column] for column in levels])
        indent = next((level for level, cell in enumerate(names) if cell), 0)
        names[:indent] = pad_cells(self._previous_levels, indent)[:indent]
        self._previous_levels = names
        names = list(filter(None, names))
        return names[:-1] if names and normalize_text(names[-1]) == normalize_text(name) else names

    def _build_code_reader(self) -> _AncestorReader | None:
        """Return the reader of a table whose ids are hierarchical codes, or None."""
        column = self._columns.id
        if column not in self._header.match_columns(CODE_LIKE) or column is None:
            return None
        if not detect_code_hierarchy(self._get_cells(column), is_code_column=True):
            return None
        all_codes = [pad_cells(cells, column + 1)[column] for _, cells in self._header.iter_body_rows()]
        codes = detect_code_hierarchy(all_codes, is_code_column=True)
        if codes is None:
            return None
        return self._build_parent_reader(lambda cells: codes.parent_by_code.get(cells[column], ""))

    def _build_parent_reader(self, get_parent_cell: Callable[[list[str]], str]) -> _AncestorReader:
        """Return the reader of a table that names each row's parent by id, by name or by path.

        It reads the whole table first, since a parent may follow its child. A parent that has no row is the top of
        the source path, as it is written.
        """
        id_column, name_column = self._columns.id, self._columns.name or 0
        by_id: dict[str, tuple[str, str]] = {}
        by_name: dict[str, tuple[str, str]] = {}
        parent_cells = set()
        for _, cells in self._header.iter_body_rows():
            cells = pad_cells(cells, self._column_count)
            name = self._split_name(decode_entities([cells[name_column]])[0])[-1]
            key = normalize_key(cells[id_column]) if id_column is not None else normalize_key(name)
            parent_cell = get_parent_cell(cells)
            # Its own parent is the top level.
            row = name, "" if normalize_key(parent_cell) == key else parent_cell
            by_id.setdefault(key, row)
            by_name.setdefault(normalize_key(name), row)
            parent_cells.add(parent_cell)
        row_by_key = {key: row for key, row in (by_name | by_id).items() if key}
        separator = find_separator(
            sorted(cell for cell in parent_cells if normalize_key(cell) not in row_by_key)
        )

        @lru_cache(_MAX_CACHED_PATHS)
        def list_ancestors(parent_cell: str) -> list[str]:
            names: list[str] = []
            visited_keys = set()
            while len(names) < MAX_DEPTH:
                keys = map(normalize_key, [parent_cell, PARENT_SEPARATOR.split(parent_cell)[0]])
                key = next(filter(row_by_key.__contains__, keys), None)
                if key is None and normalize_key(parent_cell) not in ROOT_MARKERS:
                    names += reversed(
                        split_path(decode_entities([parent_cell])[0], separator or PATH_SEPARATOR)
                    )
                if key is None or key in visited_keys:
                    break
                visited_keys.add(key)
                name, parent_cell = row_by_key[key]
                names.append(name)
            return names[::-1]

        def read_ancestors(cells: list[str], name: str) -> list[str]:
            parent_cell = get_parent_cell(cells)
            own_key = normalize_key(name if id_column is None else cells[id_column])
            return [] if normalize_key(parent_cell) == own_key else list_ancestors(parent_cell)

        return read_ancestors


def _are_paths(names: list[str]) -> bool:
    """Return whether a column that is not headed as paths contains them."""
    separator = find_separator(names)
    if separator is None or not contains_paths(names):
        return False
    listed_paths = [tuple(split_path(name, separator)) for name in names]
    # "Weight > 2 kg" and "<script>" are no evidence of paths.
    paths = [
        path for name, path in zip(names, listed_paths) if path[1:] and separator in COMPARISON.sub("", name)
    ]
    if separator.strip() in _SEPARATORS_COMMON_IN_NAMES:
        distinct_paths = set(listed_paths)
        return is_majority([path[:-1] in distinct_paths for path in paths])
    if " " in separator and 2 * len(paths) > len(names):
        return True
    top_name_counts = Counter(path[:1] for path in listed_paths)
    min_fraction = _MIN_ARROW_PATH_FRACTION if separator == PATH_SEPARATOR else 1 / 3
    return len(paths) >= len(names) * min_fraction and is_majority(
        [top_name_counts[path[:1]] > 1 for path in paths]
    )


def _is_comparison(name: str) -> bool:
    """Return whether the only ">" in `name` is that of a name such as "Screens >55 inch"."""
    return name.count(">") == 1 and PATH_SEPARATOR not in name and bool(COMPARISON.search(name))


def _split_first_path(syntax: PathSyntax, cell: str, name: str) -> list[str]:
    """Return the names on the first path in `cell`. `name` is the last one if that contains the separator."""
    return syntax.split_paths(syntax.split_list(decode_entities([cell])[0])[:1], [name])[0]


def _read_source_path(column: int, cells: list[str], _name: str) -> list[str]:
    return split_path(cells[column], PATH_SEPARATOR)

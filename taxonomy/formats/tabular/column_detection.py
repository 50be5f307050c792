"""Detects the role of each column from the options, the header and the cells."""

import re

from ....core.errors import InputError
from ....core.text import normalize_text
from ..languages import select_language
from ..sources.base import HEAD_ROW_COUNT
from .aliases import (
    CATEGORY,
    CODE_LIKE,
    DESCRIPTION_LIKE,
    ID_LIKE,
    ITEM_NAME,
    NAME_LIKE,
    PARENT_ROLES,
    PRODUCT_FIELD,
    PRODUCT_ID,
    match_role,
)
from .cells import could_be_names, decode_entities, is_majority, strip_decimal_zeros
from .code_hierarchy import detect_code_hierarchy
from .column_mapping import ColumnMapping
from .header import Header, list_requested_columns
from .headerless import COLUMN_OPTIONS_HINT, detect_without_header
from .path_syntax import contains_paths, has_few_separators

LANGUAGE_TAG = re.compile(r"(?!id)[a-z]{2}(?:[-_][a-z]{2})?", re.IGNORECASE)


def detect_column_mapping(header: Header, rows: list[list[str]]) -> ColumnMapping:
    """Return the role of each column, or raise `InputError` if the hierarchy is missing or ambiguous."""
    if header.row_number is None and not list_requested_columns(header.options):
        return detect_without_header(header, rows)
    detector = _ColumnDetector(header, rows)
    return detector.detect_product_export() or detector.detect_level_pairs() or detector.detect_concept_rows()


class _ColumnDetector:
    def __init__(self, header: Header, rows: list[list[str]]) -> None:
        self.header, self.options, self.rows = header, header.options, rows

    def _get_cells(self, column: int, row_count: int | None = None) -> list[str]:
        return [row[column] for row in self.rows[:row_count]]

    def _contains_paths(self, column: int) -> bool:
        return contains_paths(decode_entities([cell for cell in self._get_cells(column) if cell]))

    def detect_product_export(self) -> ColumnMapping | None:
        """Return the mapping of a table of products with a column of category paths, or None."""
        header, options = self.header, self.options
        if options.parent_column or options.level_columns or options.name_column:
            return None
        has_own_hierarchy = (
            any(map(header.list_columns, ("path", *PARENT_ROLES))) or header.find_level_columns()
        )
        if not header.match_columns(PRODUCT_ID) and (
            has_own_hierarchy or not header.match_columns(PRODUCT_FIELD)
        ):
            return None
        candidates = (
            header.find_best_columns("path") if options.path_column else header.match_columns(CATEGORY)
        )
        columns = list(filter(self._contains_paths, candidates))
        if not columns or not {*header.list_columns("name"), *header.match_columns(ITEM_NAME)} - set(columns):
            return None
        if len(columns) > 1:
            raise header.build_ambiguity_error(columns, "path")
        return ColumnMapping(path=columns[0], is_product_export=True)

    def detect_level_pairs(self) -> ColumnMapping | None:
        """Return the mapping of a table with an id and a name column for each level, or None."""
        header, options, pairs = self.header, self.options, self.header.find_level_column_pairs()
        if not pairs or options.parent_column or options.path_column:
            return None
        level_ids, levels = map(list, zip(*pairs))
        if options.level_columns and header.find_level_columns() != levels:
            return None
        if any(header.find_column(role) is not None for role in PARENT_ROLES):
            return None
        description = header.find_column("description")
        return ColumnMapping(
            description=None if description in levels else description,
            synonyms=header.find_column("synonyms"),
            levels=levels,
            level_ids=level_ids,
        )

    def detect_concept_rows(self) -> ColumnMapping:
        """Return the mapping of a table with one concept per row."""
        header, options, find = self.header, self.options, self.header.find_column
        mapping = ColumnMapping(None, find("name"), find("description"), find("synonyms"))
        mapping.path, mapping.levels = find("path"), header.find_level_columns()
        if options.parent_column or not (options.path_column or options.level_columns):
            self._map_parent_columns(mapping)
        if options.level_columns and not options.path_column:
            mapping.path = None
        if mapping.parent is None and mapping.path is None and not mapping.levels:
            self._map_implicit_hierarchy(mapping)
            return mapping
        if mapping.parent is None:
            mapping.id = find("id")
            if mapping.name in mapping.levels:
                mapping.name = None
        if mapping.path is not None and mapping.name is not None:
            self._classify_path_column(mapping, mapping.path, mapping.name)
        if mapping.parent is not None and mapping.name is None:
            self._map_name_column(mapping)
        if mapping.parent is None and mapping.path is None and self._are_level_ids(mapping):
            mapping.level_ids, mapping.levels = mapping.levels, []
        return mapping

    def _map_parent_columns(self, mapping: ColumnMapping) -> None:
        column_by_role = {
            role: column for role in PARENT_ROLES if (column := self.header.find_column(role)) is not None
        }
        if not column_by_role:
            return
        mapping.id = self._find_referenced_column(list(column_by_role.values()), mapping.name)
        usable_roles = [role for role in column_by_role if role != "parent_id" or mapping.id is not None]
        role = "parent" if self.options.parent_column else (usable_roles or list(column_by_role))[0]
        mapping.parent = column_by_role.pop(role)
        mapping.other_parents = column_by_role

    def _find_referenced_column(self, parent_columns: list[int], name_column: int | None) -> int | None:
        """Return the id column: the one whose header says so, unless the parent cells refer to another."""
        header, declared_columns = self.header, self.header.find_best_columns("id")
        candidates = [*declared_columns, *header.match_columns(ID_LIKE)]
        candidates = [
            column for column in dict.fromkeys(candidates) if column not in (*parent_columns, name_column)
        ]
        if self.options.id_column or candidates == declared_columns[:1]:
            return header.find_column("id")
        parent_cells = [set(self._get_cells(column)) - {""} for column in parent_columns]

        def get_match_fraction(column: int) -> float:
            values = set(self._get_cells(column))
            return max(len(cells & values) / max(1, len(cells)) for cells in parent_cells)

        fractions = {column: get_match_fraction(column) for column in candidates}
        best_fraction = max(fractions.values(), default=0)
        best_columns = [column for column in candidates if fractions[column] == best_fraction]
        name_fraction = 0 if name_column is None else get_match_fraction(name_column)
        is_declared_enough = (
            len(declared_columns) == 1 and max(fractions.get(declared_columns[0], 0), name_fraction) > 0.5
        )
        if is_declared_enough or not best_fraction or best_fraction < max(0.5, name_fraction):
            return header.find_column("id")
        best_columns = [column for column in best_columns if column in declared_columns] or best_columns
        if len({tuple(self._get_cells(column)) for column in best_columns}) > 1:
            raise header.build_ambiguity_error(best_columns, "id")
        return best_columns[0]

    def _map_implicit_hierarchy(self, mapping: ColumnMapping) -> None:
        """Find the hierarchy in a column of names that are paths, in columns of level ids, or in the codes."""
        header = self.header
        name_cells = [] if mapping.name is None else decode_entities(self._get_cells(mapping.name))
        has_paths = contains_paths(list(filter(None, name_cells)))
        if not has_paths and (level_ids := header.find_level_id_columns()):
            mapping.level_ids, mapping.id = level_ids, self._find_own_level_column(level_ids)
        elif not has_paths or has_few_separators(name_cells):
            self._map_code_column(mapping)
        if mapping.level_ids or mapping.codes:
            if mapping.name is None:
                self._map_name_column(mapping)
        elif has_paths:
            mapping.id, mapping.path, mapping.name = header.find_column("id"), mapping.name, None
        else:
            raise header.build_error(
                "no column gives each concept's parent, path or levels, and no column has codes that do. "
                f"{header.format_columns()} {COLUMN_OPTIONS_HINT}"
            )

    def _map_code_column(self, mapping: ColumnMapping) -> None:
        """Map the first id column whose codes give a hierarchy, if there is one."""
        header, is_requested = self.header, bool(self.options.id_column)
        columns = header.find_best_columns("id") + ([] if is_requested else header.match_columns(ID_LIKE))
        for column in dict.fromkeys(columns):
            is_code_column = is_requested or column in header.match_columns(CODE_LIKE)
            if codes := detect_code_hierarchy(strip_decimal_zeros(self._get_cells(column)), is_code_column):
                mapping.id, mapping.codes = column, codes
                return

    def _find_own_level_column(self, levels: list[int]) -> int | None:
        """Return the other column that repeats each row's deepest level cell, or None."""
        deepest_cells = [get_deepest_cell(row, levels) for row in self.rows[:HEAD_ROW_COUNT]]
        columns = (column for column in range(len(self.rows[0])) if column not in levels)
        return next(
            (column for column in columns if self._get_cells(column, HEAD_ROW_COUNT) == deepest_cells), None
        )

    def _are_level_ids(self, mapping: ColumnMapping) -> bool:
        """Return whether the level columns contain ids, beside an id and a name column that differ."""
        if mapping.id is None or mapping.name is None:
            return False
        rows = self.rows[:HEAD_ROW_COUNT]
        return is_majority(
            [get_deepest_cell(row, mapping.levels) == row[mapping.id] != row[mapping.name] for row in rows]
        )

    def _classify_path_column(self, mapping: ColumnMapping, path_column: int, name_column: int) -> None:
        """Decide whether the path is the concept's own, its parent's, or neither."""
        paths, names = (
            decode_entities(self._get_cells(column, HEAD_ROW_COUNT)) for column in (path_column, name_column)
        )
        pairs = [(path.replace("\\", ""), name.replace("\\", "")) for path, name in zip(paths, names)]
        if mapping.parent is not None or mapping.levels:
            if not is_majority([path.endswith(name) for path, name in pairs]):
                mapping.path = None  # a URL, for example
        elif not self.options.name_column and all(paths) and not names[0]:
            mapping.name = None  # other text, under a header such as "Query"
        elif not is_majority([normalize_text(path).endswith(normalize_text(name)) for path, name in pairs]):
            mapping.parent, mapping.path = mapping.path, None

    def _map_name_column(self, mapping: ColumnMapping) -> None:
        """Find the names of a table that has no known name header. They may be in its levels or paths."""
        header = self.header
        if (
            mapping.parent is not None
            and mapping.id is not None
            and (mapping.levels or mapping.path is not None)
        ):
            return
        mapped_columns = {mapping.id, mapping.description, mapping.synonyms, *mapping.hierarchy_columns}
        other_columns = [
            column for column, name in enumerate(header.names) if name and column not in mapped_columns
        ]
        text_columns = [
            column for column in other_columns if could_be_names(self._get_cells(column, HEAD_ROW_COUNT))
        ]
        has_word_ids = mapping.id is not None and not is_majority(
            [
                any(map(str.isdigit, cell)) or cell.isupper()
                for cell in self._get_cells(mapping.id, HEAD_ROW_COUNT)
            ]
        )
        if candidates := self._find_name_like_columns(text_columns):
            if len(candidates) > 1:
                raise header.build_ambiguity_error(candidates, "name")
            mapping.name = candidates[0]
        elif mapping.description is not None and not text_columns and not has_word_ids:
            mapping.name, mapping.description = mapping.description, None
        elif mapping.id is not None and not other_columns:
            mapping.name = mapping.id
        else:
            raise self._build_missing_name_error()

    def _find_name_like_columns(self, columns: list[int]) -> list[int]:
        """Return the `columns` with a header such as "ISCO Title", or else "EN", or else "NAICS Description"."""
        header = self.header
        columns = [column for column in columns if not match_role(header.names[column])]
        tags = {
            header.names[column]: column for column in columns if LANGUAGE_TAG.fullmatch(header.names[column])
        }
        language = select_language(tags, self.options.language)
        return (
            [column for column in header.match_columns(NAME_LIKE) if column in columns]
            or ([tags[language]] if language else [])
            or [column for column in header.match_columns(DESCRIPTION_LIKE) if column in columns]
        )

    def _build_missing_name_error(self) -> InputError:
        return self.header.build_error(
            f"no column is known to contain the names. {self.header.format_columns()} Pass --name-column."
        )


def get_deepest_cell(row: list[str], levels: list[int]) -> str:
    """Return the last non-empty cell of `row` among the `levels` columns, or ""."""
    return next((row[column] for column in reversed(levels) if row[column]), "")

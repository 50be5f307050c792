"""Formats the cells that a patch sets in a table, in the table's own conventions."""

import html
from dataclasses import dataclass
from itertools import takewhile

from ....core.text import normalize_text
from ...patch import ROOT_ID, TaxonomyPatch
from ..sources.base import HEAD_ROW_COUNT, pad_cells
from ..text_file import LIST_SEPARATOR
from .aliases import get_next_level_header, normalize_header
from .cells import is_majority
from .column_detection import get_deepest_cell
from .header import split_synonyms
from .table import TaxonomyTable

SYNONYMS_HEADER = "synonyms"
SYNONYM_SEPARATORS = [LIST_SEPARATOR, "|", "\n", "; ", ";", ", ", ","]


@dataclass
class OutputRow:
    """A row of the patched table."""

    concept_id: str
    parent_ids: list[str]
    row_index: int | None
    """The input row that it is a copy of, or None for a new row."""
    is_relinked: bool = True
    """Whether its parent, path and level cells must be written."""


class RowFormatter:
    """Formats the output rows, in order, and adds the level and synonym columns that they need."""

    def __init__(self, table: TaxonomyTable, patch: TaxonomyPatch) -> None:
        self._table, self._mapping, self._patch = table, table.mapping, patch
        self.column_order = list(range(table.column_count))
        """New columns get the next indices. This is the order in which to write them all."""
        self.new_headers: dict[int, str] = {}
        self._synonyms_column = table.mapping.synonyms
        self._column_by_header = {
            normalize_header(name): column for column, name in enumerate(table.header.names)
        }
        self._previous_id = ROOT_ID
        self._merged_ids: set[str] = set()
        self._levels, self._level_ids = list(table.mapping.levels), list(table.mapping.level_ids)
        self._detect_level_style()

    def _detect_level_style(self) -> None:
        table, mapping = self._table, self._mapping
        level_columns = mapping.levels or mapping.level_ids
        levels_give_hierarchy = bool(level_columns) and mapping.parent is None and mapping.path is None
        self._is_outline = levels_give_hierarchy and not all(table.get_column(level_columns[0]))
        rows = [
            row for row, concept_id in enumerate(table.ids[:HEAD_ROW_COUNT]) if self._is_known(concept_id)
        ]
        self._levels_omit_name = bool(mapping.levels) and is_majority(list(map(self._is_name_omitted, rows)))
        self._max_level_count: int | None = None
        if mapping.levels and not levels_give_hierarchy:
            paths = [self._get_old_name_path(table.ids[row]) for row in rows]
            deepest_names = [
                normalize_text(get_deepest_cell(table.rows[row], mapping.levels)) for row in rows
            ]
            if not is_majority(
                [name in map(normalize_text, path) for name, path in zip(deepest_names, paths)]
            ):
                self._levels = []  # Columns such as "Department" and "Group" are attributes here.
            elif any(len(path) - self._levels_omit_name > len(mapping.levels) for path in paths):
                self._max_level_count = len(mapping.levels)  # They show only the top levels.

    def _is_known(self, concept_id: str) -> bool:
        return concept_id in self._patch.additions or concept_id in self._patch.taxonomy.node_by_id

    def _get_old_name_path(self, concept_id: str) -> list[str]:
        return TaxonomyPatch(self._patch.taxonomy).get_name_path(concept_id)

    def _is_name_omitted(self, row_index: int) -> bool:
        """Return whether the row has its name in the name column, and only its ancestors in the level columns."""
        cells, mapping = self._table.rows[row_index], self._mapping
        name = "" if mapping.name is None else cells[mapping.name]
        return bool(name) and normalize_text(name) != normalize_text(get_deepest_cell(cells, mapping.levels))

    def format_cells(self, row: OutputRow) -> dict[int, str]:
        """Return the cells of `row` that differ from its input row, by column."""
        cells = self._format_new_concept(row.concept_id) if row.row_index is None else {}
        cells |= self._format_synonyms(row)
        if row.is_relinked or self._is_outline:
            cells |= self._format_hierarchy_cells(row)
        self._previous_id = row.concept_id
        old_cells = pad_cells(
            [] if row.row_index is None else self._table.rows[row.row_index], len(self.column_order)
        )
        return {
            column: self._encode_cell(text, column)
            for column, text in cells.items()
            if column is not None
            and (text != old_cells[column] or (row.row_index is None and column == self._mapping.parent))
        }

    def _encode_cell(self, text: str, column: int) -> str:
        """Return `text` as the table spells it, with its no-break spaces and HTML entities."""
        spellings = self._table.stored_spellings
        if not self._table.uses_entities or column == self._mapping.id:
            return spellings.get(text, text)
        encoded_text = text.replace("&", "&amp;")
        if any("&gt;" in spelling for spelling in spellings.values()):
            encoded_text = html.escape(text, quote=False)
        return spellings.get(text, encoded_text)

    def _format_new_concept(self, concept_id: str) -> dict[int | None, str]:
        cells: dict[int | None, str] = {}
        if addition := self._patch.additions.get(concept_id):
            for name, text in addition.extra_columns.items():
                cells[self._column_by_header.get(normalize_header(name))] = text
            if addition.description:
                cells[self._mapping.description] = addition.description
        return cells | {self._mapping.id: concept_id, self._mapping.name: self._patch.get_name(concept_id)}

    def _format_synonyms(self, row: OutputRow) -> dict[int | None, str]:
        """Return the synonyms cell of a concept's first row, if the patch gives the concept any."""
        addition, table = self._patch.additions.get(row.concept_id), self._table
        synonyms = addition.synonyms if addition else self._patch.new_synonyms.get(row.concept_id)
        if not synonyms or row.concept_id in self._merged_ids:
            return {}
        self._merged_ids.add(row.concept_id)
        if self._synonyms_column is None:
            if table.header.row_number is None or table.row_source.has_fixed_columns:
                return {}
            self._synonyms_column = self._add_column(SYNONYMS_HEADER, self.column_order[-1])
        synonyms = [*(table.synonyms[row.row_index] if row.row_index is not None else []), *synonyms]
        column_text = "\0".join(table.get_column(self._mapping.synonyms))
        separator = next(
            (separator for separator in SYNONYM_SEPARATORS if separator in column_text), LIST_SEPARATOR
        )
        text = separator.join(synonyms)
        if split_synonyms(text) != synonyms:
            # A bar takes precedence over the commas in a synonym, even if no second synonym follows it.
            text = LIST_SEPARATOR.join(synonyms if synonyms[1:] else [*synonyms, ""])
        return {self._synonyms_column: text}

    def _format_hierarchy_cells(self, row: OutputRow) -> dict[int | None, str]:
        table, mapping = self._table, self._mapping
        parent_id = next(filter(self._is_known, row.parent_ids), ROOT_ID)
        name_path = [*self._patch.get_name_path(parent_id), self._patch.get_name(row.concept_id)]
        cells: dict[int | None, str] = {mapping.path: table.path_syntax.format_path(name_path)}
        for role, column in mapping.other_parents.items():
            cells[column] = self._format_parent(parent_id, role.removeprefix("parent_")) if parent_id else ""
        if mapping.parent is not None:
            cells[mapping.parent] = self._format_parent_cell(row, mapping.parent)
        if self._levels or self._level_ids:
            cells |= self._format_level_cells(
                row, name_path, [*self._patch.get_id_path(parent_id), row.concept_id]
            )
        return cells

    def _format_parent_cell(self, row: OutputRow, column: int) -> str:
        table = self._table
        parent_ids = [parent_id for parent_id in row.parent_ids if parent_id != ROOT_ID]
        keys = [self._format_parent(parent_id, table.parent_key_kind) for parent_id in parent_ids]
        if row.row_index is not None:
            keys += table.external_parents.get(table.rows[row.row_index][column], [])
        return (table.parent_separator or ", ").join(keys) or table.root_marker

    def _format_parent(self, parent_id: str, key_kind: str) -> str:
        if key_kind == "id" or not self._is_known(parent_id):
            return parent_id
        if key_kind == "name":
            return self._patch.get_name(parent_id)
        name_path = self._patch.get_name_path(parent_id)
        if self._table.root_marker and self._table.parent_key_kind == "path":
            name_path = [self._table.root_marker, *name_path]
        return self._table.path_syntax.format_path(name_path)

    def _format_level_cells(
        self, row: OutputRow, name_path: list[str], id_path: list[str]
    ) -> dict[int | None, str]:
        omits_name = self._levels_omit_name if row.row_index is None else self._is_name_omitted(row.row_index)
        level_count = len(id_path) - (omits_name and bool(self._levels))
        level_count = min(level_count, self._max_level_count or level_count)
        while len(self._levels or self._level_ids) < level_count:
            last_column = max([*self._levels[-1:], *self._level_ids[-1:]], key=self.column_order.index)
            for columns in sorted(filter(None, (self._level_ids, self._levels))):
                header = self.new_headers.get(columns[-1]) or self._table.header.get_column_name(columns[-1])
                last_column = self._add_column(get_next_level_header(header), last_column)
                columns.append(last_column)
        # A row without a filled level cell would be at the top level.
        indent = max(0, min(self._get_indent(row, id_path), level_count - 1)) if self._is_outline else 0
        cells: dict[int | None, str] = {}
        for columns, texts in (self._levels, name_path), (self._level_ids, id_path):
            cells.update(zip(columns, pad_cells([""] * indent + texts[indent:level_count], len(columns))))
        return cells if row.is_relinked else self._restore_filled_cells(row, cells)

    def _restore_filled_cells(self, row: OutputRow, cells: dict[int | None, str]) -> dict[int | None, str]:
        """Return those of `cells` that are empty in the row. It keeps its position, so the others stay."""
        assert row.row_index is not None
        old_cells = pad_cells(self._table.rows[row.row_index], len(self.column_order))
        return {
            column: text for column, text in cells.items() if column is not None and not old_cells[column]
        }

    def _get_indent(self, row: OutputRow, id_path: list[str]) -> int:
        """Return the number of leading level cells to leave empty: at most those that the previous row gives."""
        pairs = zip(self._patch.get_id_path(self._previous_id), id_path[:-1])
        shared_count = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        if row.row_index is None or row.is_relinked:
            return shared_count
        old_cells = self._table.rows[row.row_index]
        level_columns = self._mapping.levels or self._mapping.level_ids
        return min(shared_count, len(list(takewhile(lambda column: not old_cells[column], level_columns))))

    def _add_column(self, header: str, previous_column: int) -> int:
        """Add a column to be written after `previous_column`, and return its index."""
        column = len(self.column_order)
        has_header = self._table.header.row_number is not None
        self.column_order.insert(
            self.column_order.index(previous_column) + 1 if has_header else column, column
        )
        if has_header:
            self.new_headers[column] = header
        return column

"""The data rows of a table that contains a taxonomy."""

from typing import NamedTuple

from ....core.errors import InputError
from ....core.text import format_for_message
from ..options import ReadOptions
from ..sources.base import RowSource, pad_cells
from ..text_file import NO_BREAK_SPACE
from .aliases import match_role
from .cells import HTML_ENTITY, could_be_names, decode_entities, replace_no_break_spaces, strip_decimal_zeros
from .column_detection import detect_column_mapping
from .header import Header, split_synonyms
from .path_syntax import PathSyntax


class ImpliedConcept(NamedTuple):
    """A concept that has no row, and occurs only as an ancestor of others."""

    name: str
    parent_id: str
    first_row_index: int


class TaxonomyTable:
    """Each data row's concept, as lists by row index, and the concepts that have no row.

    A row with several paths has one index per path. The resolver of the table's layout fills in `parents`.
    """

    def __init__(self, row_source: RowSource, options: ReadOptions) -> None:
        self.row_source, self.header = row_source, Header.from_source(row_source, options)
        self.warnings = list(row_source.warnings)
        self.row_errors: list[str] = []
        self.invalid_ids: set[str] = set()
        self.row_numbers: list[int] = []
        self.rows: list[list[str]] = []
        self._read_rows()
        self.mapping = mapping = detect_column_mapping(self.header, self.rows)
        self.stored_spellings: dict[str, str] = {}
        """The cells with HTML entities or no-break spaces, by their decoded text. `rows` has the decoded text."""
        self._decode_cells()
        self.path_syntax = PathSyntax()
        if mapping.path is not None:
            self.path_syntax = PathSyntax.from_cells(
                self.get_column(mapping.path), self.header.get_column_name(mapping.path)
            )
        if mapping.path is not None and self.path_syntax.list_separator:
            self._split_path_lists(mapping.path)
        self.ids = strip_decimal_zeros(self.get_column(mapping.id))
        self.names = self._read_names()
        self._report_alternative_names()
        self.descriptions = self.get_column(mapping.description)
        self.synonyms = list(map(split_synonyms, self.get_column(mapping.synonyms)))
        self.parents: list[tuple[str, ...]] = []
        self.implied_concepts: dict[str, ImpliedConcept] = {}
        """By id."""
        self.parent_key_kind = "id"
        """What a parent cell contains: "id", "name" or "path"."""
        self.root_marker = ""
        """The parent cell of a top-level concept."""
        self.parent_separator: str | None = None
        """What separates several parents in one cell."""
        self.external_parents: dict[str, list[str]] = {}
        """By parent cell: its references to other vocabularies, which are not part of the taxonomy."""
        if mapping.id is not None and not all(self.ids):
            cause = "this row has no id. Give it one, or remove the row."
            self.reject_rows({row: cause for row, concept_id in enumerate(self.ids) if not concept_id})

    def _read_rows(self) -> None:
        header = self.header
        skipped_rows = [*self.row_source.skipped_rows, *header.list_rows_above()]
        for row_number, cells in header.iter_body_rows():
            if row_number in header.titles or (
                not self.row_source.has_fixed_columns and header.is_comment(cells)
            ):
                skipped_rows.append((row_number, cells))
            elif header.has_excess_cells(cells):
                self.invalid_ids.update(cells[column] for column in header.find_best_columns("id"))
                self.row_errors.append(
                    f"{self.row_source.format_source_position(row_number)}: more cells than the header has. "
                    "Put a text that contains the separator in quotes."
                )
            else:
                self.row_numbers.append(row_number)
                self.rows.append(cells)
        self.warnings += header.format_skipped_rows(skipped_rows)
        self._raise_if_empty()
        self.column_count = max(map(len, [header.names, *self.rows]))
        self.rows = [pad_cells(cells, self.column_count) for cells in self.rows]

    def _raise_if_empty(self) -> None:
        if not self.rows:
            default_message = (
                f"{self.row_source.source} contains no concepts. Check that it is the right file."
            )
            raise InputError(next(iter(self.row_errors), default_message))

    def _decode_cells(self) -> None:
        """Decode the text columns like the names. An HTML entity in a description alone may be meant."""
        mapping = self.mapping
        name_columns = {mapping.name, mapping.path, *mapping.levels} - {None}
        name_text = "\n".join("\n".join(self.get_column(column)) for column in name_columns)
        self.uses_entities = bool(HTML_ENTITY.search(name_text))
        if not self.uses_entities and NO_BREAK_SPACE not in name_text:
            return
        decode_cells = decode_entities if self.uses_entities else replace_no_break_spaces
        for column in name_columns | {mapping.description, mapping.synonyms, *mapping.hierarchy_columns}:
            if column is not None:
                for cells, text in zip(self.rows, decode_cells(self.get_column(column))):
                    if text != cells[column]:
                        self.stored_spellings[text], cells[column] = cells[column], text

    def _split_path_lists(self, column: int) -> None:
        entries = [
            (row_number, [*cells[:column], path, *cells[column + 1 :]])
            for row_number, cells in zip(self.row_numbers, self.rows)
            for path in self.path_syntax.split_list(cells[column])
        ]
        self.row_numbers, self.rows = [number for number, _ in entries], [cells for _, cells in entries]
        self.warnings.append(
            f"{self.row_source.source}: {format_for_message(self.path_syntax.list_separator or '')} is read as a "
            "separator between several paths in a cell. Put a backslash before one that is part of a name."
        )

    def _read_names(self) -> list[str]:
        """Return the name column, with the names of other languages where a translation is missing."""
        names = self.get_column(self.mapping.name)
        name_header = self.header.get_column_name(self.mapping.name)
        if all(names) or not (match := match_role(name_header)) or not match.language:
            return names
        missing_count = names.count("")
        for column in self.header.list_columns("name"):
            names = [name or other for name, other in zip(names, decode_entities(self.get_column(column)))]
        if replaced_count := missing_count - names.count(""):
            self.warnings.append(
                f"{replaced_count:,} concept(s) have no name in {format_for_message(name_header)}; "
                "the name in another language is used."
            )
        return names

    def _report_alternative_names(self) -> None:
        """Warn if a column such as "label" was preferred to one such as "title" with other names."""
        header, name_column = self.header, self.mapping.name
        for column in [] if name_column is None else header.list_alternative_name_columns(name_column):
            cells = self.get_column(column)
            if column not in self.mapping.hierarchy_columns and cells != self.names and could_be_names(cells):
                self.warnings.append(
                    f"The names are read from {format_for_message(header.get_column_name(name_column))}. If they "
                    f"are in {format_for_message(header.names[column])}, pass {header.options.get_flag('name_column')}."
                )

    def reject_rows(self, cause_by_row: dict[int, str]) -> None:
        """Remove invalid rows, and record an error for each. Later rows get lower indices."""
        self.row_errors += [
            f"{self.format_source_position(row)}: {cause}" for row, cause in cause_by_row.items()
        ]
        self.invalid_ids.update(self.ids[row] for row in cause_by_row)
        self.remove_rows(set(cause_by_row))

    def remove_rows(self, row_indices: set[int]) -> None:
        """Remove rows before `parents` is filled in."""
        if not row_indices:
            return

        def select[T](values: list[T]) -> list[T]:
            return [value for row, value in enumerate(values) if row not in row_indices]

        self.row_numbers, self.rows, self.ids = select(self.row_numbers), select(self.rows), select(self.ids)
        self.names, self.descriptions = select(self.names), select(self.descriptions)
        self.synonyms = select(self.synonyms)
        self._raise_if_empty()

    def format_source_position(self, row_index: int) -> str:
        """Return the file and row of `row_index`, for a message."""
        return self.row_source.format_source_position(self.row_numbers[row_index])

    def build_error(self, row_index: int, cause: str) -> InputError:
        """Return an error with `cause` at `row_index`."""
        return InputError(f"{self.format_source_position(row_index)}: {cause}")

    def get_column(self, column: int | None) -> list[str]:
        """Return each row's cell in `column`, or empty cells if it is None."""
        return [""] * len(self.rows) if column is None else [cells[column] for cells in self.rows]

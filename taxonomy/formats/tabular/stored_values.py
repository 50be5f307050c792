"""Lists a table's stored cells, by which `apply` verifies that it changed nothing but what was decided."""

from collections import defaultdict
from collections.abc import Iterator

from ..file_values import FileValue, ValueRole
from .table import TaxonomyTable


def iter_table_values(table: TaxonomyTable) -> Iterator[FileValue]:
    """Yield each non-empty cell with the concept of its row, and the properties of the file."""
    row_source, header, mapping = table.row_source, table.header, table.mapping
    role_by_column: dict[int, ValueRole] = dict.fromkeys(mapping.hierarchy_columns, "hierarchy")
    if mapping.synonyms is not None:
        role_by_column[mapping.synonyms] = "synonyms"

    def build_value(concept_id: str, column: int, value: str) -> FileValue:
        # A header identifies its column even if another column is inserted before it.
        field = header.get_column_name(column) or "a column without a header"
        if header.row_number is None:
            field = f"column {column + 1}"
        return FileValue(concept_id, field, value, role_by_column.get(column, "content"))

    for name, value in row_source.list_file_properties().items():
        yield FileValue("", name, value)
    for column, column_type in enumerate(row_source.get_column_types()):
        yield build_value("", column, column_type)

    row_indices_by_number = defaultdict(list)
    for row_index, row_number in enumerate(table.row_numbers):
        row_indices_by_number[row_number].append(row_index)
    header_cells = None
    for row_number, cells in row_source.iter_stored_rows():
        row_indices = row_indices_by_number.get(row_number)
        if row_number == header.row_number or (not row_indices and cells == header_cells):
            header_cells = cells
            yield from (build_value("", column, name) for column, name in enumerate(header.names) if name)
        elif not row_indices:
            yield from (FileValue("", "a row that is not a concept", cell) for cell in cells if cell)
        else:
            for column, cell in enumerate(cells):
                if column == mapping.path and table.path_syntax.list_separator:
                    yield from (
                        build_value(table.ids[row], column, table.rows[row][column]) for row in row_indices
                    )
                elif cell:
                    yield build_value(table.ids[row_indices[0]], column, cell)

"""Detects the role of each column in a file of new concepts."""

from dataclasses import dataclass, field

from ....core.text import format_for_message
from ..sources.base import pad_cells
from .aliases import CATEGORY, ITEM_NAME, NUMBERED_LEVEL, SUBLEVEL_PREFIXES, match_role, normalize_header
from .cells import could_be_names
from .header import Header


@dataclass
class QueryColumns:
    """Column indices by role."""

    id: int | None
    name: int | None
    description: int | None
    synonyms: int | None
    levels: list[int] = field(default_factory=list)
    """If `name` is None: the columns of a source hierarchy, whose deepest filled cell is the name."""
    warnings: list[str] = field(default_factory=list)

    def list_field_columns(self) -> list[int | None]:
        """Return the columns in the order of `CONCEPT_SCHEMA`."""
        return [self.id, self.name, self.description, self.synonyms]


def detect_query_columns(header: Header, body_rows: list[list[str]]) -> QueryColumns:
    """Return the role of each column, from the header and the first rows after it."""
    find = header.find_column
    columns = QueryColumns(find("id"), None, find("description"), find("synonyms"))
    column_count = max(map(len, [header.names, *body_rows]))
    cells_by_column = [list(cells) for cells in zip(*(pad_cells(cells, column_count) for cells in body_rows))]
    if header.options.name_column:
        columns.name = find("name")
    else:
        _map_name_column(columns, header, cells_by_column)
    if cells_by_column and not header.options.id_column:
        _unmap_category_ids(columns, header, cells_by_column)
    return columns


def _map_name_column(columns: QueryColumns, header: Header, cells_by_column: list[list[str]]) -> None:
    category_columns = header.match_columns(CATEGORY)
    candidates = header.find_best_columns("name")
    if all(column in category_columns for column in candidates):
        # A category beside a more specific column is where the concept comes from, and not its name.
        other_names = [column for column in header.list_columns("name") if column not in category_columns]
        candidates = header.match_columns(ITEM_NAME) or other_names or candidates
    if len(candidates) > 1:
        raise header.build_ambiguity_error(candidates, "name")
    levels = header.find_level_columns()
    last_level = normalize_header(header.names[levels[-1]]) if levels else ""
    if set(candidates) <= set(levels) and (
        header.options.level_columns
        or last_level.startswith(SUBLEVEL_PREFIXES)
        or NUMBERED_LEVEL.fullmatch(last_level)
    ):
        columns.levels = levels
    elif candidates:
        columns.name = candidates[0]
        if columns.name in category_columns and cells_by_column:
            _check_category_column(columns, columns.name, header, cells_by_column)
        elif cells_by_column and columns.name not in header.match_columns(ITEM_NAME):
            _raise_if_ambiguous(columns.name, header, cells_by_column)
    elif levels:
        columns.levels = levels
    elif (path_column := header.find_column("path")) is not None:
        columns.name = path_column
    else:
        filled_columns = [column for column, cells in enumerate(cells_by_column) if any(cells)]
        if len(filled_columns) > 1 or sum(map(bool, header.names)) > 1:
            raise header.build_error(
                f"no column is known to contain the names. {header.format_columns()} Use the header 'name', "
                f"or pass {header.options.get_flag('name_column')} with the column's header or number."
            )
        columns.name = min(filled_columns, default=0)


def _raise_if_ambiguous(name_column: int, header: Header, cells_by_column: list[list[str]]) -> None:
    """Raise if a column such as "Label" is beside one such as "Title" or "Product" with other names."""
    if "name" in normalize_header(header.names[name_column]):
        return
    other_columns = [
        column
        for column in [*header.list_alternative_name_columns(name_column), *header.match_columns(ITEM_NAME)]
        if column not in header.match_columns(CATEGORY)
        and could_be_names(cells_by_column[column])
        and cells_by_column[column] != cells_by_column[name_column]
    ]
    if other_columns:
        raise header.build_ambiguity_error([name_column, *other_columns], "name")


def _check_category_column(
    columns: QueryColumns, name_column: int, header: Header, cells_by_column: list[list[str]]
) -> None:
    """Raise if the "category" column repeats itself beside a column of names, or warn if both could be names."""
    other_columns = [
        column
        for column, name in enumerate(header.names)
        if name and column != name_column and not match_role(name) and could_be_names(cells_by_column[column])
    ]
    if not other_columns:
        return
    distinct_count = len(set(cells_by_column[name_column]))
    if 4 * distinct_count <= 3 * len(set(cells_by_column[other_columns[0]])):
        raise header.build_ambiguity_error([name_column, *other_columns], "name")
    columns.warnings.append(
        f"{header.row_source.source}: the names are read from {format_for_message(header.names[name_column])}. If "
        f"they are in {format_for_message(header.names[other_columns[0]])}, "
        f"pass {header.options.get_flag('name_column')}."
    )


def _unmap_category_ids(columns: QueryColumns, header: Header, cells_by_column: list[list[str]]) -> None:
    """Treat a column such as "category_id" as an extra one if it is the id of each row's source category."""
    category_columns = header.match_columns(CATEGORY)
    if columns.id is None or columns.id not in category_columns or columns.name in category_columns:
        return
    ids = list(filter(None, cells_by_column[columns.id]))
    if len(set(ids)) < len(ids) or columns.name in header.match_columns(ITEM_NAME):
        columns.warnings.append(
            f"{header.row_source.source}: {format_for_message(header.names[columns.id])} identifies categories and "
            f"not rows, so the concepts are numbered. To use it anyway, pass {header.options.get_flag('id_column')}."
        )
        columns.id = None

"""Detects the role of each column from the cells alone, in a table without a header."""

from collections import Counter

from ....core.errors import InputError
from ...taxonomy import PATH_SEPARATOR
from .cells import could_be_names, decode_entities, is_majority, strip_decimal_zeros
from .code_hierarchy import detect_code_hierarchy
from .column_mapping import ColumnMapping
from .header import Header
from .path_syntax import contains_paths, has_few_separators

COLUMN_OPTIONS_HINT = (
    "Name the columns with --parent-column (and --id-column, --name-column), --path-column or "
    "--level-columns; in a table without a header, give their numbers."
)
NUMERIC_ROOT_MARKERS = {"", "0", "-1"}


def detect_without_header(header: Header, rows: list[list[str]]) -> ColumnMapping:
    """Return the mapping of paths, levels, parent ids or codes, each after an optional id column."""
    cells_by_column = {column: list(cells) for column, cells in enumerate(zip(*rows)) if any(cells)}
    columns = list(cells_by_column)
    mapping = ColumnMapping()
    if len(columns) > 1 and _is_id_column(
        header, cells_by_column[columns[0]], cells_by_column[columns[1]], len(columns)
    ):
        mapping.id = columns.pop(0)
    ids = [] if mapping.id is None else cells_by_column[mapping.id]
    first_cells = decode_entities(cells_by_column[columns[0]])
    codes = (
        detect_code_hierarchy(strip_decimal_zeros(ids), is_code_column=False)
        if has_few_separators(first_cells)
        else None
    )
    if len(columns) == 1 and not codes and contains_paths(first_cells):
        mapping.path = columns[0]
        return mapping
    if len(columns) > 1 and _are_level_columns(
        [[row[column] for column in columns] for row in rows], set(ids)
    ):
        mapping.levels = columns
        return mapping
    parent_columns = [column for column in columns if _are_parent_ids(cells_by_column[column], ids)]
    text_columns = [column for column in columns if column not in parent_columns]
    if (
        ids
        and len(parent_columns) <= 1
        and _are_name_and_description([cells_by_column[c] for c in text_columns])
    ):
        mapping.name, mapping.description = text_columns[0], next(iter(text_columns[1:]), None)
        if parent_columns:
            mapping.parent = parent_columns[0]
            return mapping
        if codes:
            mapping.codes = codes
            return mapping
    raise InputError(
        f"{header.row_source.source}: cannot tell how this file gives its hierarchy. {header.format_columns()} "
        f'Write paths as "Men > Tops", or add a header such as id,parent_id,name. {COLUMN_OPTIONS_HINT}'
    )


def _is_id_column(header: Header, first_cells: list[str], second_cells: list[str], column_count: int) -> bool:
    """Return whether `first_cells`, the first column, are ids."""
    # Beside a column of paths, an id is repeated for each additional parent.
    min_unique_fraction = 0.5 if column_count == 2 else 0.9
    if len(set(first_cells)) <= min_unique_fraction * len(first_cells) or not all(first_cells):
        return False
    has_digit = [any(map(str.isdigit, cell)) for cell in first_cells]
    if not is_majority(has_digit) and not contains_paths(second_cells):
        return False
    is_first_a_parent = any(cell.startswith(second_cells[0]) for cell in second_cells[1:])
    is_section = len(first_cells[0]) == 1
    if all(has_digit[1:]) and not has_digit[0] and not is_first_a_parent and not is_section:
        raise header.build_error(
            f"the first row looks like a header. {header.format_columns()} {COLUMN_OPTIONS_HINT}"
        )
    return True


def _are_level_columns(paths: list[list[str]], ids: set[str]) -> bool:
    """Return whether `paths` are levels, and not ids and parents, pairs of names, or under unknown headers."""
    top_name_counts = Counter(path[0] for path in paths)
    second_names = {path[1] for path in paths} - {""}
    cells = [cell for path in paths for cell in path if cell]
    starts_with_header = all(paths[0]) and top_name_counts[paths[0][0]] == 1 and "" not in top_name_counts
    has_paths = 4 * sum(PATH_SEPARATOR in cell for cell in cells) > len(paths)
    has_edges = 4 * len(second_names & set(top_name_counts)) > min(len(second_names), len(top_name_counts))
    has_parent_ids = 4 * sum(cell in ids for cell in cells) > len(paths)
    return len(top_name_counts) < len(paths) and not (
        starts_with_header or has_paths or has_edges or has_parent_ids
    )


def _are_parent_ids(cells: list[str], ids: list[str]) -> bool:
    """Return whether `cells` are ids of other rows, with a top level. A column of depths has no empty cell."""
    id_set = set(ids)
    has_top_level = any(cell not in id_set for cell in NUMERIC_ROOT_MARKERS.intersection(cells))
    references = [cell for cell in cells if cell not in NUMERIC_ROOT_MARKERS]
    # Depths that count from 0 are valid ids too, but a row of depth 1 then precedes the first of depth 2.
    may_be_depths = (
        "" not in cells and all(cell.isdecimal() for cell in cells) and _are_depths(list(map(int, cells)))
    )
    return has_top_level and bool(references) and id_set.issuperset(references) and not may_be_depths


def _are_depths(numbers: list[int]) -> bool:
    return all(number <= previous + 1 for previous, number in zip([-1, *numbers], numbers))


def _are_name_and_description(columns: list[list[str]]) -> bool:
    """Return whether `columns` are names alone, or names and much longer texts."""
    if len(columns) not in (1, 2) or not could_be_names(columns[0]):
        return False
    word_counts = [[len(cell.split()) for cell in cells if cell] for cells in columns]
    mean_counts = [sum(counts) / len(counts) for counts in word_counts]
    return len(columns) == 1 or mean_counts[1] >= 2 * mean_counts[0]

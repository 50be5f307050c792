"""Resolves a column of parents, given by id, by name or by path."""

import re
from collections import Counter

from ....core.text import format_for_message, normalize_text
from ...patch import ROOT_ID
from ...taxonomy import PATH_SEPARATOR
from .aliases import normalize_header
from .column_detection import get_deepest_cell
from .path_syntax import SEPARATOR_SAMPLE_SIZE, SEPARATORS, PathSyntax
from .table import ImpliedConcept, TaxonomyTable

ROOT_MARKERS = {"", "0", "-1", "-", "null", "none", "nil", "nan", "na", "n/a", "#n/a", "\\n", "root", "/"}
PARENT_SEPARATOR = re.compile(r"\s*[|;,]\s*")
DECIMAL_ZEROS = re.compile(r"(?<=\d)[.,]0+$")
LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")
IRI_AUTHORITY = re.compile(r"https?://[^/]+|urn:[^:]+|[A-Za-z]+(?=:\w+$)")
MAX_REPORTED_NAMES = 5

type RowsByCell = dict[str, tuple[int, ...]]
"""The row indices of the parents that each distinct parent cell names."""


def resolve_parent_column(table: TaxonomyTable) -> None:
    """Fill in `table.parents`, and `table.ids` if the table has none."""
    _read_names(table)
    cells = table.get_column(table.mapping.parent)
    unique_cells = set(cells)
    table.parent_key_kind, keys = _detect_parent_keys(table, cells, unique_cells - {""})
    first_row_by_key = _index_first_rows(keys)
    rows_by_cell: RowsByCell = {
        cell: (first_row_by_key[cell],) for cell in unique_cells if cell in first_row_by_key
    }
    rows_by_cell |= _match_normalized(table, sorted(unique_cells - rows_by_cell.keys()), keys)
    if table.parent_key_kind == "id":
        rows_by_cell |= _match_with_external_parents(
            table, sorted(unique_cells - rows_by_cell.keys()), first_row_by_key
        )
    unmatched_cells = sorted(unique_cells - rows_by_cell.keys())
    root_markers = [cell for cell in unmatched_cells if normalize_key(cell) in ROOT_MARKERS]
    unresolved_parents = [cell for cell in unmatched_cells if normalize_key(cell) not in ROOT_MARKERS]

    # In a list of edges, a top-level concept occurs only as a parent.
    name_header = normalize_header(table.header.get_column_name(table.mapping.name))
    is_edge_list = table.mapping.id is None and name_header in ("child", "hyponym")
    has_top_level_row = (
        bool(root_markers)
        or not all(rows_by_cell.values())
        or any(key == cell for key, cell in zip(keys, cells))
    )
    if not is_edge_list and len(unresolved_parents) == 1 and not has_top_level_row and not table.row_errors:
        root_markers = unresolved_parents
        table.warnings.append(
            f"The parent {format_for_message(root_markers[0])} has no row. It is taken as the top level."
        )
    table.root_marker = root_markers[0] if root_markers else ""

    if table.mapping.id is None:
        table.ids = _derive_ids(table, cells, rows_by_cell)
    elif table.parent_key_kind != "id":
        _raise_if_ambiguous(table, cells, keys, rows_by_cell)
    ids_by_cell = {
        cell: tuple(table.ids[row] for row in rows) or (ROOT_ID,) for cell, rows in rows_by_cell.items()
    }
    ids_by_cell |= {cell: (ROOT_ID if cell in root_markers else cell,) for cell in unmatched_cells}
    table.parents = [ids_by_cell[cell] for cell in cells]
    if is_edge_list:
        first_row_by_cell = _index_first_rows(cells)
        table.implied_concepts = {
            cell: ImpliedConcept(cell, ROOT_ID, first_row_by_cell[cell]) for cell in unresolved_parents
        }
    _remove_self_references(table)
    if table.mapping.id is None and table.parent_key_kind == "name" and not is_edge_list:
        _report_merged_names(table)


def _read_names(table: TaxonomyTable) -> None:
    """Take the names from the levels or paths if there is no name column, and reject the rows without one."""
    mapping = table.mapping
    if mapping.name is None and mapping.levels:
        table.names = [get_deepest_cell(cells, mapping.levels) for cells in table.rows]
    elif mapping.name is None:
        paths = table.path_syntax.split_paths(table.get_column(mapping.path), table.names)
        table.names = ["".join(path[-1:]) for path in paths]
    if not all(table.names):
        cause = "this concept has no name. Correct it or remove it."
        table.reject_rows({row: cause for row, name in enumerate(table.names) if not name})


def _index_first_rows(values: list[str]) -> dict[str, int]:
    """Return the index of the first occurrence of each value."""
    return dict(zip(reversed(values), range(len(values) - 1, -1, -1)))


def _detect_parent_keys(
    table: TaxonomyTable, cells: list[str], unique_cells: set[str]
) -> tuple[str, list[str]]:
    """Return whether parents are given by "id", "name" or "path", and each row's key of that kind."""
    has_ids = table.mapping.id is not None
    if has_ids and 2 * len(unique_cells.intersection(table.get_column(table.mapping.id))) > len(unique_cells):
        return "id", table.ids
    candidates = [("id", table.ids, "")] if has_ids else []
    candidates.append(("name", table.names, ""))
    sample = sorted(unique_cells)[:: len(unique_cells) // SEPARATOR_SAMPLE_SIZE + 1]
    for separator in SEPARATORS:
        if any(separator in cell for cell in sample):
            syntax = _detect_parent_path_syntax(unique_cells, separator)
            names = (
                [syntax.format_path([name]) for name in table.names]
                if syntax.escaped_characters
                else table.names
            )
            paths = [cell + separator + name if cell else name for cell, name in zip(cells, names)]
            candidates.append(("path", paths, separator))
    normalized_cells = set(map(normalize_key, unique_cells))
    parent_header = normalize_header(table.header.get_column_name(table.mapping.parent))
    if "id" not in parent_header and any(cell.isalpha() for cell in normalized_cells - ROOT_MARKERS):
        # On a tie, a parent such as "Home" indicates that parents are given by name.
        candidates.sort(key=lambda candidate: candidate[0] != "name")
    kind, keys, separator = max(
        candidates,
        key=lambda candidate: len(normalized_cells.intersection(map(normalize_key, candidate[1]))),
    )
    if kind == "name" and "path" in parent_header:
        kind, separator = "path", "/"
    if kind == "path":
        table.path_syntax = _detect_parent_path_syntax(unique_cells, separator)
    return kind, keys


def _detect_parent_path_syntax(cells: set[str], separator: str) -> PathSyntax:
    mark = separator.strip()
    is_escaped = len(mark) == 1 and mark != "\\" and any(f"\\{mark}" in cell for cell in cells)
    return PathSyntax(separator, mark if is_escaped else "")


def _match_normalized(table: TaxonomyTable, cells: list[str], keys: list[str]) -> RowsByCell:
    """Match the `cells` that differ from a key in case or spacing, or that name several parents."""
    cells = [cell for cell in cells if cell.casefold() not in ROOT_MARKERS]
    first_row_by_key = _index_first_rows(list(map(normalize_key, keys))) if cells else {}
    rows_by_cell = {}
    for cell in cells:
        items = [cell] if normalize_key(cell) in first_row_by_key else PARENT_SEPARATOR.split(cell)
        if all(item and normalize_key(item) in first_row_by_key for item in items):
            rows_by_cell[cell] = tuple(first_row_by_key[normalize_key(item)] for item in items)
            if len(items) > 1:
                table.parent_separator = PARENT_SEPARATOR.findall(cell)[0]
    return rows_by_cell


def _match_with_external_parents(
    table: TaxonomyTable, cells: list[str], first_row_by_id: dict[str, int]
) -> RowsByCell:
    """Match the `cells` whose unknown parents are all IRIs of other vocabularies, which are left out."""
    if not any(":" in cell for cell in cells):
        return {}
    authorities = {match[0] for concept_id in table.ids if (match := IRI_AUTHORITY.match(concept_id))}
    rows_by_cell = {}
    for cell in cells if authorities else []:
        items = PARENT_SEPARATOR.split(cell)
        unknown_items = [item for item in items if item not in first_row_by_id]
        if all(
            (match := IRI_AUTHORITY.match(item)) and match[0] not in authorities for item in unknown_items
        ):
            rows_by_cell[cell] = tuple(first_row_by_id[item] for item in items if item in first_row_by_id)
            table.external_parents[cell] = unknown_items
            table.parent_separator = next(iter(PARENT_SEPARATOR.findall(cell)), table.parent_separator)
    if external_ids := sorted({item for items in table.external_parents.values() for item in items}):
        table.warnings.append(
            f"Links to {len(external_ids):,} parent(s) in other vocabularies are left out, such as "
            f"{format_for_message(external_ids[0])}."
        )
    return rows_by_cell


def _report_merged_names(table: TaxonomyTable) -> None:
    """Warn of each name that has rows under different parents: without ids, those rows are one concept."""
    row_counts = Counter(name for name, _ in dict.fromkeys(zip(table.ids, table.parents)))
    if names := [name for name, row_count in row_counts.items() if row_count > 1]:
        table.warnings.append(
            f"{len(names):,} name(s) are listed under several parents, and each is merged into one concept with all "
            f"those parents: {', '.join(map(format_for_message, names[:MAX_REPORTED_NAMES]))}. "
            "To keep them apart, add a column of ids, or give the parents as paths."
        )


def _derive_ids(table: TaxonomyTable, cells: list[str], rows_by_cell: RowsByCell) -> list[str]:
    """Return each row's path if parents are given by path, or else its name."""
    ids = list(table.names)
    if table.parent_key_kind == "path":
        # A parent's cell is shorter than its child's, so parents get their ids first.
        for row in sorted(range(len(cells)), key=lambda row: len(normalize_text(cells[row]))):
            if parent_rows := rows_by_cell.get(cells[row]):
                ids[row] = ids[parent_rows[0]] + PATH_SEPARATOR + table.names[row]
    return ids


def _raise_if_ambiguous(
    table: TaxonomyTable, cells: list[str], keys: list[str], rows_by_cell: RowsByCell
) -> None:
    concept_counts = Counter(key for key, _ in set(zip(keys, table.ids)))
    for row, cell in enumerate(cells):
        if any(concept_counts[keys[parent_row]] > 1 for parent_row in rows_by_cell.get(cell, ())):
            raise table.build_error(
                row,
                f"the parent {format_for_message(cell)} could be any of several concepts with that "
                f"{table.parent_key_kind}. Give parents by id.",
            )


def _remove_self_references(table: TaxonomyTable) -> None:
    rows = [row for row, parent_ids in enumerate(table.parents) if parent_ids[0] == table.ids[row]]
    if rows:
        table.warnings.append(
            f"{len(rows):,} row(s) name themselves as parent and are taken as top level; the first is "
            f"{format_for_message(table.names[rows[0]])}, {table.row_source.row_unit} {table.row_numbers[rows[0]]}."
        )
    for row in rows:
        table.parents[row] = table.parents[row][1:] or (ROOT_ID,)


def normalize_key(key: str) -> str:
    """Return `key` in one case, spacing and number format: a data frame writes 12 as 12.0, a spreadsheet 007 as 7."""
    return LEADING_ZEROS.sub("", DECIMAL_ZEROS.sub("", normalize_text(key)))

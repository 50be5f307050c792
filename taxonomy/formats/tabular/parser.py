"""Converts a table's rows to taxonomy records."""

from functools import partial

from ....core.text import format_for_message
from ...patch import TaxonomyPatch
from ..options import ReadOptions
from ..records import MAIN_FILE, TaxonomyRecords
from ..sources.base import RowSource
from .code_hierarchy import CodeHierarchy
from .parent_column import resolve_parent_column
from .path_columns import resolve_level_id_columns, resolve_path_columns
from .stored_values import iter_table_values
from .table import TaxonomyTable
from .writer import serialize_table


def parse_table(row_source: RowSource, options: ReadOptions) -> TaxonomyRecords:
    """Return the records of the taxonomy in `row_source`."""
    table = TaxonomyTable(row_source, options)
    mapping = table.mapping
    format_description = f"{row_source.format_description}; {mapping.format_roles(table.header)}"
    if mapping.parent is not None:
        resolve_parent_column(table)
        format_description += f"; parents by {table.parent_key_kind}"
    elif mapping.path is not None or mapping.levels:
        resolve_path_columns(table)
    elif mapping.codes:
        _resolve_codes(table, mapping.codes)
        format_description += f"; parents by {mapping.codes.scheme.description}"
    else:
        resolve_level_id_columns(table)

    def serialize_patched(patch: TaxonomyPatch) -> dict[str, bytes]:
        return {row_source.output_suffix or MAIN_FILE: serialize_table(table, patch)}

    # The implied concepts are indexed after the rows, and each is listed before the row that first mentions it.
    implied = table.implied_concepts
    row_indices = [*range(len(table.ids)), *(concept.first_row_index for concept in implied.values())]
    ids = [*table.ids, *implied]
    parents = [*table.parents, *((concept.parent_id,) for concept in implied.values())]
    names = [*table.names, *(concept.name for concept in implied.values())]
    descriptions = table.descriptions + [""] * len(implied)
    synonyms = table.synonyms + [[] for _ in implied]
    order = sorted([*range(len(table.ids), len(ids)), *range(len(table.ids))], key=row_indices.__getitem__)
    indices = [index for index in order for _ in parents[index]]
    return TaxonomyRecords(
        format_description,
        lambda record_index: table.format_source_position(row_indices[indices[record_index]]),
        serialize_patched,
        ids=[ids[index] for index in indices],
        parents=[parent_id for index in order for parent_id in parents[index]],
        names=[names[index] for index in indices],
        descriptions=[descriptions[index] for index in indices],
        synonyms=[synonyms[index] for index in indices],
        warnings=table.warnings,
        has_ids=mapping.has_ids,
        write_warnings=row_source.write_warnings,
        is_copyable=not row_source.output_suffix,
        reserved_ids={table.root_marker},
        list_values=None if row_source.output_suffix else partial(iter_table_values, table),
        allocate_id=mapping.codes.allocate_code if mapping.codes else None,
        row_errors=table.row_errors,
        invalid_ids=table.invalid_ids,
    )


def _resolve_codes(table: TaxonomyTable, codes: CodeHierarchy) -> None:
    cause = "this row does not have a code, as the others do. Give it one, or remove the row."
    table.reject_rows({row: cause for row, code in enumerate(table.ids) if code not in codes.parent_by_code})
    table.parents = [(codes.parent_by_code[code],) for code in table.ids]
    child, parent = next((code, parent) for code, parent in reversed(codes.parent_by_code.items()) if parent)
    table.warnings.append(
        f"{table.row_source.source} has no column of parents, so they are derived from {codes.scheme.description}: "
        f"{format_for_message(child)} is under {format_for_message(parent)}, for example."
    )

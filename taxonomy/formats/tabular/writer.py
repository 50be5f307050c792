"""Applies a patch to a table: decides which rows the result has, and in what order."""

from collections import defaultdict
from itertools import groupby

from ....core.errors import InputError
from ....core.text import format_for_message
from ...patch import ROOT_ID, TaxonomyPatch
from ..sources.base import RowEdit
from ..sources.delimited_writer import FormulaCellError
from .row_formatter import OutputRow, RowFormatter
from .table import TaxonomyTable


def serialize_table(table: TaxonomyTable, patch: TaxonomyPatch) -> bytes:
    """Return the content of the table's file after `patch`, or raise `InputError` if its layout cannot store that."""
    _raise_if_unsupported(table, patch)
    rows = _list_output_rows(table, patch)
    has_parent_ids = table.mapping.parent is not None and table.parent_key_kind == "id"
    if table.row_source.is_append_only:
        rows = _move_copies_to_end(rows)
    elif not has_parent_ids and not table.path_syntax.list_separator:
        rows = _order_rows(table, patch, rows)
    formatter = RowFormatter(table, patch)
    edits = [
        RowEdit(
            None if row.row_index is None else table.row_numbers[row.row_index], formatter.format_cells(row)
        )
        for row in rows
    ]
    if table.mapping.path is not None and table.path_syntax.list_separator:
        edits = _join_path_lists(table, table.mapping.path, rows, edits)
    if table.header.row_number is not None:
        edits.insert(0, RowEdit(table.header.row_number, formatter.new_headers))
    try:
        if len(formatter.column_order) > table.column_count:
            return table.row_source.serialize_with_column_order(edits, formatter.column_order)
        return table.row_source.serialize_with_edits(edits)
    except FormulaCellError as error:
        for new in patch.additions.values():
            texts = [new.name, new.id, new.description, *new.synonyms, *new.extra_columns.values()]
            if any(text and error.text.startswith(text) for text in texts):
                raise InputError(f"{new.source_position}: {error}") from None
        raise


def _raise_if_unsupported(table: TaxonomyTable, patch: TaxonomyPatch) -> None:
    source = table.row_source.source
    if table.mapping.is_product_export and patch:
        raise InputError(
            f"{source} lists products, so it has no row for a category. Nothing was written. "
            "Apply the decisions to an export of the categories."
        )
    if table.mapping.codes:
        unsupported_ids = [*patch.moves, *(new.id for new in patch.additions.values() if new.parent_ids[1:])]
        if unsupported_ids:
            raise InputError(
                f"In {source}, a concept's code gives its only parent, so "
                f"{format_for_message(patch.get_name(unsupported_ids[0]))} cannot get another parent and keep its "
                "code. Nothing was written. Accept one position without a child for each new concept, "
                "or add a column of parents to the file."
            )


def _move_copies_to_end(rows: list[OutputRow]) -> list[OutputRow]:
    """Return the input rows in their order, followed by the new rows and the copies for second parents."""
    first_rows = {row.row_index: row for row in reversed(rows) if row.row_index is not None}
    return sorted(rows, key=lambda row: row.row_index is None or row is not first_rows[row.row_index])


def _join_path_lists(
    table: TaxonomyTable, column: int, rows: list[OutputRow], edits: list[RowEdit]
) -> list[RowEdit]:
    """Return one edit per input row, where `edits` has one per path in its cell."""
    joined_edits = []
    for row_number, group in groupby(zip(rows, edits), key=lambda pair: pair[1].row_number):
        pairs = list(group)
        if row_number is None:
            joined_edits += [edit for _, edit in pairs]
            continue
        cells = {index: text for _, edit in pairs for index, text in edit.cells.items()}
        if column in cells:
            paths = [edit.cells.get(column) or table.rows[row.row_index or 0][column] for row, edit in pairs]
            cells[column] = (table.path_syntax.list_separator or "").join(paths)
        joined_edits.append(RowEdit(row_number, cells))
    return joined_edits


def _list_output_rows(table: TaxonomyTable, patch: TaxonomyPatch) -> list[OutputRow]:
    mapping = table.mapping
    stores_ancestors = mapping.hierarchy_columns != {mapping.parent} or table.parent_key_kind == "path"
    relinked_ids = patch.find_relinked_ids() if stores_ancestors else set(patch.moves)
    loaded_ids = {ROOT_ID, *patch.taxonomy.node_by_id}

    def group_parents(parent_ids: list[str], extra_parent_ids: list[str]) -> list[list[str]]:
        if table.parent_separator:
            return [parent_ids + extra_parent_ids]
        return [parent_ids, *([parent_id] for parent_id in extra_parent_ids)]

    rows, seen_ids = [], set()
    for row_index, (concept_id, old_parent_ids) in enumerate(zip(table.ids, table.parents)):
        if concept_id not in loaded_ids or loaded_ids.isdisjoint(old_parent_ids):
            continue  # A skipped row stays as it is.
        parent_ids = [patch.map_parent(concept_id, parent_id) for parent_id in old_parent_ids]
        extra_parent_ids = [] if concept_id in seen_ids else patch.get_extra_parents(concept_id)
        seen_ids.add(concept_id)
        for group in group_parents(parent_ids, extra_parent_ids):
            rows.append(OutputRow(concept_id, group, row_index, concept_id in relinked_ids))
    for concept_id, addition in patch.additions.items():
        for group in group_parents(addition.parent_ids[:1], addition.parent_ids[1:]):
            rows.append(OutputRow(concept_id, group, None))
    # An implied concept needs a row for its synonyms or its new parent, or if no other row implies it any longer.
    implied_ids = [concept_id for concept_id in table.implied_concepts if concept_id in loaded_ids]
    referenced_ids = {row.parent_ids[0] for row in rows} | set(map(patch.get_parent, implied_ids))
    for concept_id in implied_ids:
        has_new_parent_cell = concept_id in patch.moves and mapping.parent is not None
        if concept_id not in referenced_ids or has_new_parent_cell or concept_id in patch.new_synonyms:
            rows.append(OutputRow(concept_id, [patch.get_parent(concept_id)], None))
    return rows


def _order_rows(table: TaxonomyTable, patch: TaxonomyPatch, rows: list[OutputRow]) -> list[OutputRow]:
    """Return `rows` in depth-first order if the input is, or else with each new row before its first use."""
    id_by_row = {row.row_index: row.concept_id for row in rows if row.row_index is not None}
    input_rows = [OutputRow(concept_id, [], row_index) for row_index, concept_id in id_by_row.items()]
    if _sort_depth_first(table, TaxonomyPatch(patch.taxonomy), input_rows) == input_rows:
        return _sort_depth_first(table, patch, rows)
    # Importers look up parents as they read, so a new row must precede its descendants.
    new_rows_by_id: dict[str, list[OutputRow]] = defaultdict(list)
    for row in rows:
        if row.row_index is None:
            new_rows_by_id[row.concept_id].append(row)
    ordered_rows = []
    for row in rows:
        for concept_id in patch.get_id_path(row.concept_id):
            ordered_rows += new_rows_by_id.pop(concept_id, [])
        if row.row_index is not None:
            ordered_rows.append(row)
    return ordered_rows


def _sort_depth_first(table: TaxonomyTable, patch: TaxonomyPatch, rows: list[OutputRow]) -> list[OutputRow]:
    """Sort `rows` so that each subtree is contiguous, and siblings keep the order of the input."""
    first_row_by_id = defaultdict(
        lambda: len(table.rows),
        {concept_id: implied.first_row_index for concept_id, implied in table.implied_concepts.items()},
    )
    first_row_by_id.update({concept_id: row for row, concept_id in reversed(list(enumerate(table.ids)))})
    # A concept that is inserted above existing ones takes the position of the first of them.
    for child_id, (move, *_) in patch.moves.items():
        if move.new_parent_id in patch.additions and move.old_parent_id == patch.get_parent(
            move.new_parent_id
        ):
            first_row_by_id[move.new_parent_id] = min(
                first_row_by_id[move.new_parent_id], first_row_by_id[child_id]
            )
    addition_indices = {concept_id: index for index, concept_id in enumerate(patch.additions)}

    def get_sort_key(row: OutputRow) -> list[tuple[int, int]]:
        id_path = patch.get_id_path(row.concept_id)
        return [(first_row_by_id[concept_id], addition_indices.get(concept_id, -1)) for concept_id in id_path]

    return sorted(rows, key=get_sort_key)

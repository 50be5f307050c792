"""Finds a taxonomy's invalid rows, and reports them or removes them."""

from collections import defaultdict
from dataclasses import replace

from ...core.errors import InputError
from ...core.text import format_for_message, normalize_text
from ..patch import ROOT_ID
from .options import ReadOptions
from .records import TaxonomyRecords, get_text_error

MAX_REPORTED_ROWS = 20


def find_record_errors(records: TaxonomyRecords) -> dict[int, str]:
    """Return a message by record index for each invalid text, and each id that has a second name."""
    errors = {}
    first_index_by_id: dict[str, int] = {}
    for index, (concept_id, name, description) in enumerate(
        zip(records.ids, records.names, records.descriptions)
    ):
        if text_error := get_text_error(name, description):
            errors[index] = f"this concept has {text_error}. Correct it or remove it."
            continue
        first_index = first_index_by_id.setdefault(concept_id, index)
        if first_index != index and normalize_text(name) != normalize_text(records.names[first_index]):
            errors[index] = (
                f"the id {format_for_message(concept_id)} is named {format_for_message(name)} here, but "
                f"{format_for_message(records.names[first_index])} at "
                f"{records.format_source_position(first_index)}. Give each concept its own id."
            )
    return {index: f"{records.format_source_position(index)}: {cause}" for index, cause in errors.items()}


def format_orphan(records: TaxonomyRecords, index: int) -> str:
    """Return the message for a record whose parent is not in the file."""
    return (
        f"{records.format_source_position(index)}: the parent {format_for_message(records.parents[index])} of "
        f"{format_for_message(records.names[index])} has no row. Add it, or correct the parent."
    )


def build_bad_rows_error(messages: list[str]) -> InputError:
    """Return an error that lists `messages`, and names the option that proceeds without their rows."""
    flag = ReadOptions().get_flag("skip_bad_rows")
    hint = f"To proceed without such rows and the concepts below them, pass {flag}."
    return InputError("\n".join([*_limit_messages(messages), hint]))


def _limit_messages(messages: list[str]) -> list[str]:
    lines = list(dict.fromkeys(messages))
    if len(lines) > MAX_REPORTED_ROWS:
        lines[MAX_REPORTED_ROWS:] = [f"{len(lines) - MAX_REPORTED_ROWS:,} more rows are invalid."]
    return lines


def remove_bad_rows(records: TaxonomyRecords) -> TaxonomyRecords:
    """Return `records` without invalid records, orphans, and the concepts that have no other parent."""
    errors = find_record_errors(records)
    mentioned_ids = {ROOT_ID, *records.ids, *records.invalid_ids}
    for index, parent_id in enumerate(records.parents):
        if parent_id not in mentioned_ids:
            errors.setdefault(index, format_orphan(records, index))
    messages = [*records.row_errors, *errors.values()]
    if not messages:
        return records
    indices = _exclude_descendants(
        records, [index for index in range(len(records.ids)) if index not in errors]
    )
    warning = f"{len(set(messages)):,} invalid row(s) are skipped"
    if descendant_count := len(records.ids) - len(errors) - len(indices):
        warning += f", with {descendant_count:,} below them"

    def select[T](values: list[T]) -> list[T]:
        return [values[index] for index in indices]

    return replace(
        records,
        format_source_position=lambda index: records.format_source_position(indices[index]),
        ids=select(records.ids),
        parents=select(records.parents),
        names=select(records.names),
        descriptions=select(records.descriptions),
        synonyms=select(records.synonyms),
        warnings=[*records.warnings, f"{warning}:", *_limit_messages(messages)],
        reserved_ids=records.reserved_ids | ({*mentioned_ids, *records.parents} - set(select(records.ids))),
        row_errors=[],
    )


def _exclude_descendants(records: TaxonomyRecords, indices: list[int]) -> list[int]:
    """Return the record `indices` whose parent still has a record among those returned."""
    indices_by_parent = defaultdict(list)
    record_counts: dict[str, int] = defaultdict(int)
    for index in indices:
        indices_by_parent[records.parents[index]].append(index)
        record_counts[records.ids[index]] += 1
    removed_ids = [
        parent_id
        for parent_id in indices_by_parent
        if parent_id != ROOT_ID and parent_id not in record_counts
    ]
    removed_indices = set()
    while removed_ids:
        for index in indices_by_parent[removed_ids.pop()]:
            removed_indices.add(index)
            record_counts[records.ids[index]] -= 1
            if not record_counts[records.ids[index]]:
                removed_ids.append(records.ids[index])
    return [index for index in indices if index not in removed_indices]

"""Verifies, for every format alike, that a patched file differs from its input by the patch and nothing else."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from ...core.text import format_for_message, normalize_term, normalize_text
from ..formats.file_values import FileValue
from ..formats.records import TaxonomyRecords
from ..patch import ROOT_ID, TaxonomyPatch

type ConceptKey = tuple[str, str]
"""A concept's id and normalized name. Ids that are paths change when a concept moves, so they are left out."""


class VerificationError(Exception):
    """The patched file is not what the decisions specify. The message states the first difference."""


def verify_result(original: TaxonomyRecords, patch: TaxonomyPatch, result: TaxonomyRecords) -> list[str]:
    """Compare `result`, which was read back from the patched file, with `original` and `patch`.

    Returns:
        A warning for each description, synonym list or extra column of new concepts that was not stored.

    Raises:
        VerificationError: The hierarchy or the synonyms are not as decided, or another value has changed.
    """
    expected = _Snapshot(original.apply_patch(patch), uses_ids=original.has_ids)
    actual = _Snapshot(result, uses_ids=original.has_ids)
    _verify_hierarchy(expected, actual)
    _verify_synonyms(expected, actual, patch)
    result_values = actual.count_values(result)
    if original.list_values is not None:
        _verify_values(expected, expected.count_values(original), result_values, patch)
    return _list_unstored_fields(expected, actual, result_values, patch)


def is_same_content(left: TaxonomyRecords, right: TaxonomyRecords) -> bool:
    """Return whether two files have the same records and values. Workbooks differ in bytes by a timestamp."""
    if left.list_values is None or right.list_values is None:
        return False
    has_same_records = list(left.iter_records()) == list(right.iter_records())
    return has_same_records and Counter(left.list_values()) == Counter(right.list_values())


class _Snapshot:
    """Records, indexed by keys that are the same before and after a patch."""

    def __init__(self, records: TaxonomyRecords, uses_ids: bool) -> None:
        self.records = records
        self.key_by_id: dict[str, ConceptKey] = {
            concept_id: (concept_id if uses_ids else "", normalize_term(name))
            for concept_id, name in zip(records.ids, records.names)
        }
        self.name_by_key = {
            self.key_by_id[concept_id]: name for concept_id, name in zip(records.ids, records.names)
        }

    def get_key(self, concept_id: str) -> ConceptKey:
        return self.key_by_id.get(concept_id, (concept_id, ""))

    def get_keys(self, concept_ids: Iterable[str]) -> set[ConceptKey]:
        return set(map(self.get_key, concept_ids))

    def format_concept(self, key: ConceptKey) -> str:
        return format_for_message(self.name_by_key.get(key) or key[1] or key[0])

    def count_neighborhoods(self) -> Counter[tuple[ConceptKey, frozenset[tuple[ConceptKey, ...]]]]:
        """Count each concept with its parents and grandparents, which distinguish parents of the same name."""
        parent_ids: dict[str, set[str]] = {concept_id: set() for concept_id in self.key_by_id}
        for concept_id, parent_id in zip(self.records.ids, self.records.parents):
            if parent_id != ROOT_ID:
                parent_ids[concept_id].add(parent_id)
        labels = {
            concept_id: (self.get_key(concept_id), *sorted(self.get_keys(parents)))
            for concept_id, parents in parent_ids.items()
        }
        return Counter(
            (self.get_key(concept_id), frozenset(labels.get(parent_id, ()) for parent_id in parents))
            for concept_id, parents in parent_ids.items()
        )

    def collect_synonyms(self) -> set[tuple[ConceptKey, str]]:
        return {
            (self.get_key(concept_id), normalize_text(synonym))
            for concept_id, synonyms in zip(self.records.ids, self.records.synonyms)
            for synonym in synonyms
        }

    def count_values(self, records: TaxonomyRecords) -> Counter[tuple[ConceptKey, FileValue]]:
        values = records.list_values() if records.list_values else ()
        return Counter((self.get_key(value.concept_id), value._replace(concept_id="")) for value in values)


def _verify_hierarchy(expected: _Snapshot, actual: _Snapshot) -> None:
    expected_counts, actual_counts = expected.count_neighborhoods(), actual.count_neighborhoods()
    differences = (expected_counts - actual_counts) or (actual_counts - expected_counts)
    if differences:
        keys = [key for key, _ in differences]
        key = next((key for key in keys if key not in actual.name_by_key), keys[0])
        name = (expected if key in expected.name_by_key else actual).format_concept(key)
        raise VerificationError(
            f"{name} would read back differently. Rename a new concept whose name contains the path separator, "
            "or is already used in a file that refers to parents by name."
        )


def _verify_synonyms(expected: _Snapshot, actual: _Snapshot, patch: TaxonomyPatch) -> None:
    expected_synonyms, actual_synonyms = expected.collect_synonyms(), actual.collect_synonyms()
    # These losses are reported as warnings. A file that reads back without any synonym has no field for them.
    has_synonyms = actual_synonyms or any(patch.taxonomy.concepts.synonyms)
    optional_keys = expected.get_keys([*patch.additions, *([] if has_synonyms else patch.new_synonyms)])
    for key, synonym in sorted(expected_synonyms - actual_synonyms):
        if key not in optional_keys:
            raise VerificationError(
                f"the synonym {format_for_message(synonym)} of {expected.format_concept(key)} would not be stored."
            )
    for key, synonym in sorted(actual_synonyms - expected_synonyms):
        # An extra column may fill the file's column of synonyms.
        additions = [
            addition for addition in patch.additions.values() if expected.get_key(addition.id) == key
        ]
        if not any(
            synonym in normalize_text(text) for new in additions for text in new.extra_columns.values()
        ):
            raise VerificationError(
                f"{expected.format_concept(key)} would gain the synonym {format_for_message(synonym)}. "
                "Remove the list separator from its synonyms."
            )


def _verify_values(
    expected: _Snapshot,
    original_values: Counter[tuple[ConceptKey, FileValue]],
    result_values: Counter[tuple[ConceptKey, FileValue]],
    patch: TaxonomyPatch,
) -> None:
    def format_value(key: ConceptKey, value: FileValue) -> str:
        owner = f" of {expected.format_concept(key)}" if any(key) else ""
        return f"the value {format_for_message(value.value)} in {format_for_message(value.field)}{owner}"

    editable_keys = {
        "content": set(),
        "hierarchy": expected.get_keys(patch.find_relinked_ids()),
        "synonyms": expected.get_keys(patch.new_synonyms),
    }
    for key, value in original_values - result_values:
        if key not in editable_keys[value.role]:
            raise VerificationError(f"{format_value(key, value)} would be changed or lost.")

    # A concept that the file only implies, as part of a path, may get its first record.
    keys_without_values = expected.name_by_key.keys() - {key for key, _ in original_values}
    new_record_keys = expected.get_keys(patch.additions) | keys_without_values
    new_headers = {"description", *(name for new in patch.additions.values() for name in new.extra_columns)}
    for key, value in result_values - original_values:
        is_copy = key in editable_keys["hierarchy"] and (key, value) in original_values
        is_new_header = not any(key) and value.value.strip('"') in new_headers
        # Added hierarchy and synonym values are verified by reading them back.
        is_decided = value.role != "content" or key in new_record_keys or is_copy or is_new_header
        if not (patch and is_decided):
            raise VerificationError(
                f"{format_value(key, value)} would be added, which no decision specifies."
            )


def _list_unstored_fields(
    expected: _Snapshot,
    actual: _Snapshot,
    result_values: Iterable[tuple[ConceptKey, FileValue]],
    patch: TaxonomyPatch,
) -> list[str]:
    added_keys = expected.get_keys(patch.additions)
    stored_texts: dict[ConceptKey, list[str]] = defaultdict(list)
    for key, value in result_values:
        if key in added_keys:
            stored_texts[key].append(_keep_alphanumerics(value.value))
    described_keys = actual.get_keys(
        concept_id for concept_id, text in zip(actual.records.ids, actual.records.descriptions) if text
    )
    actual_synonyms = actual.collect_synonyms()

    counts: Counter[str] = Counter()
    for addition in patch.additions.values():
        key = expected.get_key(addition.id)
        counts["description"] += bool(addition.description) and key not in described_keys
        counts["synonyms"] += any(
            (key, normalize_text(text)) not in actual_synonyms for text in addition.synonyms
        )
        for header, text in addition.extra_columns.items():
            is_stored = any(_keep_alphanumerics(text) in stored for stored in stored_texts[key])
            counts[f"column {format_for_message(header)}"] += bool(text) and not is_stored
    if not actual_synonyms:
        counts["merged name"] = sum(map(len, patch.new_synonyms.values()))
    return [
        f"Not written, because the file has no field for it: the {field} of {count:,} new concept(s)."
        for field, count in counts.items()
        if count
    ]


def _keep_alphanumerics(text: str) -> str:
    """Return `text` without the quotes, escapes and separators by which formats differ."""
    return "".join(filter(str.isalnum, text.casefold()))

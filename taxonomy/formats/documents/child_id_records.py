"""Flat records that list the ids of their children, and may also name their parent."""

from collections import defaultdict
from collections.abc import Iterator

from ....core.text import format_for_message
from ...patch import ROOT_ID, TaxonomyPatch
from ..file_values import FileValue
from ..records import MAIN_FILE, TaxonomyRecords
from ..tabular.parent_column import ROOT_MARKERS
from ..text_file import LIST_SEPARATOR
from .document import JsonDocument, format_stored_value
from .editor import DocumentEditor
from .record_schema import PositionFields, RecordSchema
from .record_writer import RecordWriter
from .values import Container, JsonObject, JsonValue


class ChildIdDocument:
    """The records in `containers`, which are lists of records, or one object of records by id."""

    def __init__(self, document: JsonDocument, containers: list[Container], children_key: str) -> None:
        self._document, self._containers, self._children_key = document, containers, children_key
        members = [
            (container, key, record)
            for container in containers
            for key, record in (
                container.items() if isinstance(container, dict) else (("", r) for r in container)
            )
            if isinstance(record, dict)
        ]
        self._schema = RecordSchema(document, [record for _, _, record in members], {children_key})
        self._ids = [self._schema.read_field(record, "id") or key for _, key, record in members]
        self._record_by_id = dict(zip(reversed(self._ids), reversed(self._schema.records)))
        self._container_by_id = {concept_id: member[0] for concept_id, member in zip(self._ids, members)}

    def is_linked_by_id(self) -> bool:
        """Return whether most children are ids of records, rather than names or records of their own."""
        child_ids = [child_id for record in self._schema.records for child_id in self._list_child_ids(record)]
        known_count = sum(child_id in self._record_by_id for child_id in child_ids)
        # A nested record that repeats an id has children of its own.
        items = [item for record in self._schema.records for item in self._list_child_items(record)]
        is_nested = any(isinstance(item, dict) and item.get(self._children_key) for item in items)
        has_only_ids = "id" in self._schema.key_by_role and all(isinstance(item, str) for item in items)
        return has_only_ids or (2 * known_count > len(child_ids) and not is_nested)

    def _list_child_items(self, record: JsonObject) -> list[JsonValue]:
        items = record.get(self._children_key)
        return items if isinstance(items, list) else []

    def _list_child_ids(self, record: JsonObject) -> list[str]:
        return [self._document.format_value(item).strip() for item in self._list_child_items(record)]

    def _collect_parent_ids(self, row_errors: list[str]) -> dict[str, list[str]]:
        """Return the parents of each id, from the lists of children and from any field with the parent's id."""
        parent_ids: dict[str, list[str]] = defaultdict(list)
        for index, (concept_id, record) in enumerate(zip(self._ids, self._schema.records)):
            for child_id in self._list_child_ids(record):
                if child_id in self._record_by_id:
                    parent_ids[child_id].append(concept_id)
                else:
                    row_errors.append(
                        f"{self._format_record_position(index)}: the child {format_for_message(child_id)} has no "
                        "record. Add it, or remove it from the list."
                    )
        for concept_id, record in zip(self._ids, self._schema.records):
            named_ids = self._schema.read_field(record, "parent_id").split(LIST_SEPARATOR)
            named_ids += filter(
                self._record_by_id.__contains__,
                self._schema.read_field(record, "parent").split(LIST_SEPARATOR),
            )
            parent_ids[concept_id] += [
                parent_id
                for parent_id in named_ids
                if parent_id != concept_id
                and (parent_id in self._record_by_id or parent_id.casefold() not in ROOT_MARKERS)
            ]
        return {
            concept_id: list(dict.fromkeys(filter(None, parents)))
            for concept_id, parents in parent_ids.items()
        }

    def _format_record_position(self, index: int) -> str:
        return f"{self._document.source}, record {index + 1}"

    def build_records(self) -> TaxonomyRecords:
        """Return one record per concept and parent."""
        schema = self._schema
        record_indices: list[int] = []
        records: TaxonomyRecords = TaxonomyRecords(
            "; ".join(
                [
                    f"{self._document.format_name} records",
                    *schema.format_keys(),
                    f"child ids: {format_for_message(self._children_key)}",
                ]
            ),
            format_source_position=lambda index: self._format_record_position(record_indices[index]),
            serialize_patched=lambda patch: {
                MAIN_FILE: self._serialize_patched(records.apply_patch(patch), patch)
            },
            list_values=self._iter_values,
            warnings=self._document.warnings,
            reserved_ids={child_id for record in schema.records for child_id in self._list_child_ids(record)},
        )
        parent_ids = self._collect_parent_ids(records.row_errors)
        for index, (concept_id, record) in enumerate(zip(self._ids, schema.records)):
            if not concept_id:
                records.row_errors.append(
                    f"{self._format_record_position(index)}: this record has no id. Give it one."
                )
                continue
            name, description = schema.read_field(record, "name"), schema.read_field(record, "description")
            records.add_concept(
                concept_id, parent_ids[concept_id], name, description, schema.read_synonyms(record)
            )
            record_indices += [index] * (len(records.ids) - len(record_indices))
        return records

    def _iter_values(self) -> Iterator[FileValue]:
        yield from self._document.iter_wrapper_values(self._containers)
        for concept_id, record in zip(self._ids, self._schema.records):
            yield from self._schema.iter_values(record, concept_id)
            for child_id, item in zip(self._list_child_ids(record), self._list_child_items(record)):
                yield FileValue(
                    child_id, f"{self._children_key} of {concept_id}", format_stored_value(item), "hierarchy"
                )

    def _serialize_patched(self, patched: TaxonomyRecords, patch: TaxonomyPatch) -> bytes:
        editor = DocumentEditor(self._document)
        writer = RecordWriter(editor, self._schema.records)
        position_fields = PositionFields(self._schema, writer, self._record_by_id, patch)
        record_by_id, container_by_id = dict(self._record_by_id), dict(self._container_by_id)
        for addition in patch.additions.values():
            record = record_by_id[addition.id] = self._schema.build_record(writer, addition)
            container = container_by_id[addition.id] = container_by_id.get(
                addition.parent_ids[0], self._containers[-1]
            )
            if isinstance(container, dict):
                editor.edit_container(container)[addition.id] = record
            else:
                editor.edit_container(container).append(record)

        for move in patch.iter_moves():
            if move.old_parent_id:
                items = editor.edit_container(self._list_child_items(record_by_id[move.old_parent_id]))
                items[:] = [
                    item for item in items if self._document.format_value(item).strip() != move.child_id
                ]
        for parent_id, child_id in patch.list_new_edges():
            parent = record_by_id[parent_id]
            if not isinstance(editor.get_current(parent).get(self._children_key), list):
                editor.edit_container(parent)[self._children_key] = []
            items = editor.edit_container(self._list_child_items(editor.get_current(parent)))
            if child_id not in map(self._document.format_value, items):
                items.append(writer.convert_item(self._children_key, child_id))

        parent_ids: dict[str, list[str]] = defaultdict(list)
        for concept_id, parent_id in zip(patched.ids, patched.parents):
            parent_ids[concept_id].append(parent_id)
        for concept_id in (*patch.additions, *patch.find_relinked_ids()):
            position_fields.update_record(
                record_by_id[concept_id], concept_id, parent_ids[concept_id] or [ROOT_ID]
            )
        for concept_id, synonyms in patch.new_synonyms.items():
            self._schema.add_synonyms(writer, record_by_id[concept_id], synonyms)
        return editor.serialize_document()

"""A flat list of JSON or YAML records, as rows."""

from collections.abc import Iterator

from ....core.errors import InputError
from ..documents.document import JsonDocument, format_stored_value
from ..documents.editor import DocumentEditor
from ..documents.record_writer import RecordWriter
from ..documents.values import JsonValue
from .base import Row, RowEdit, RowSource, merge_unedited_rows


class JsonRecordSource(RowSource):
    """A list of objects, of strings or of arrays, or an object of records by id. Rows are numbered from 1."""

    row_unit = "record"

    def __init__(self, document: JsonDocument, content: JsonValue) -> None:
        self.source = document.source
        self.format_description = f"{document.format_name} records"
        self.document, self._content = document, content
        self._ids: list[str] | None = None
        """The keys of an object of records."""
        if isinstance(content, dict) and all(map(document.is_record, content.values())):
            self._ids, self._records = list(content), list(content.values())
        else:
            self._records = content if isinstance(content, list) else [content]
        self._objects = [record for record in self._records if isinstance(record, dict)]
        self.has_header = bool(self._objects)
        id_keys = ["id"] if self._ids else []
        self._keys = list(dict.fromkeys([*id_keys, *(key for record in self._objects for key in record)]))

    @property
    def warnings(self) -> list[str]:
        return self.document.warnings

    def _get_row_values(self, row_number: int) -> list[JsonValue]:
        record = self._records[row_number - 1]
        if not self.has_header:
            return record if isinstance(record, list) else [record]
        if record is None:
            return []
        if not isinstance(record, dict):
            raise InputError(
                f"{self.format_source_position(row_number)}: this is not an object, as the other records are."
            )
        if self._ids:
            record = {"id": self._ids[row_number - 1], **record}
        return [record.get(key) for key in self._keys]

    def iter_raw_rows(self) -> Iterator[Row]:
        yield 0, self._keys
        for row_number in range(1, len(self._records) + 1):
            yield row_number, list(map(self.document.format_value, self._get_row_values(row_number)))

    def iter_stored_rows(self) -> Iterator[Row]:
        yield 0, self._keys
        for row_number, record in enumerate(self._records, 1):
            cells = list(map(format_stored_value, self._get_row_values(row_number)))
            if self.has_header and isinstance(record, dict):
                cells = [cell if key in record else "" for key, cell in zip(self._keys, cells)]
            yield row_number, cells

    def list_file_properties(self) -> dict[str, str]:
        properties = self.document.file.list_properties()
        for value in self.document.iter_wrapper_values():
            # All comments have the same field, and their order may change.
            properties[f"{value.field}: {value.value}"] = value.value
        return properties

    def serialize_with_edits(self, edits: list[RowEdit]) -> bytes:
        editor = DocumentEditor(self.document)
        if self.has_header:
            header_edit, *row_edits = merge_unedited_rows(range(len(self._records) + 1), edits)
            members = self._edit_objects(editor, header_edit.apply_to(self._keys), row_edits)
        else:
            row_edits = list(merge_unedited_rows(range(1, len(self._records) + 1), edits))
            members = [("", self._edit_array(editor, edit)) for edit in row_edits]
        if isinstance(self._content, list):
            editor.edit_container(self._content)[:] = [record for _, record in members]
        elif self._ids and isinstance(self._content, dict):
            record_by_id = editor.edit_container(self._content)
            record_by_id.clear()
            record_by_id.update(members)
        else:
            editor.replace_content([record for _, record in members])
        return editor.serialize_document()

    def _edit_objects(
        self, editor: DocumentEditor, keys: list[str], edits: list[RowEdit]
    ) -> list[tuple[str, JsonValue]]:
        """Return each row's record, with its key in an object of records."""
        writer = RecordWriter(editor, self._objects)
        has_id_field = not self._ids or "id" in self._objects[0]
        members: list[tuple[str, JsonValue]] = []
        changes = []
        seen_row_numbers = set()
        for edit in edits:
            texts = {keys[column]: edit.cells[column] for column in sorted(edit.cells)}
            if edit.row_number is None:
                record_id = texts.get("id", "") if has_id_field else texts.pop("id", "")
                members.append((record_id, writer.build_record(texts)))
                continue
            record = self._records[edit.row_number - 1]
            if isinstance(record, dict):
                if edit.row_number in seen_row_numbers:  # a copy for a second parent
                    record = dict(record)
                changes += [(record, key, text) for key, text in texts.items()]
            seen_row_numbers.add(edit.row_number)
            members.append((self._ids[edit.row_number - 1] if self._ids else "", record))
        # All new records exist by now, so a reference to one can repeat its fields.
        for record, key, text in changes:
            writer.set_field(record, key, text)
        return members

    def _edit_array(self, editor: DocumentEditor, edit: RowEdit) -> JsonValue:
        """Return a row of a table without keys: an array, or a single string."""
        record = self._records[edit.row_number - 1] if edit.row_number else None
        if not edit.cells:
            return record
        example = self._records[-1]
        if not isinstance(example, list):
            return edit.cells[0]
        row = record if isinstance(record, list) else []
        values = editor.edit_container(row)
        values += [None] * (max(edit.cells) + 1 - len(values))
        for column, text in edit.cells.items():
            column_example = example[column] if column < len(example) else ""
            values[column] = RecordWriter(editor, [{"": column_example}]).convert_text("", text)
        if any(isinstance(other, list) and len(other) != len(example) for other in self._records):
            while values and not values[-1]:  # Paths differ in length.
                values.pop()
        else:
            values += [None] * (len(example) - len(values))
        return row

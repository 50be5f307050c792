"""The keys that hold each field of a concept, in records that list their children."""

from collections.abc import Callable, Iterator
from functools import partial

from ....core.text import format_for_message, normalize_text
from ...patch import ROOT_ID, Addition, TaxonomyPatch
from ..file_values import FileValue, ValueRole
from ..sources.json_records import JsonRecordSource
from ..tabular.aliases import PARENT_ROLES, normalize_header
from ..tabular.cells import decode_entities
from ..tabular.header import Header, split_synonyms
from ..tabular.path_syntax import SEPARATORS
from ..text_file import LIST_SEPARATOR
from .document import JsonDocument, iter_file_values
from .record_writer import RecordWriter
from .values import JsonObject, JsonValue

ROLES = ["id", "name", "description", "synonyms", *PARENT_ROLES, "path"]

type Formatter = Callable[[TaxonomyPatch, str], str]
"""Returns the text by which a field refers to a concept id."""


def _format_id(_patch: TaxonomyPatch, concept_id: str) -> str:
    return concept_id


def _format_path(separator: str, patch: TaxonomyPatch, concept_id: str) -> str:
    return separator.join(patch.get_name_path(concept_id))


PATH_FORMATTERS: list[Formatter] = [partial(_format_path, separator) for separator in SEPARATORS]


class RecordSchema:
    """Reads and writes the fields of `records`. `key_by_role` has the roles that some key fills."""

    def __init__(self, document: JsonDocument, records: list[JsonObject], children_keys: set[str]) -> None:
        self.records = records
        self.key_by_role: dict[str, str] = {}
        self._document = document
        self._children_keys = children_keys
        self._keys = [
            key for key in {key: None for record in records for key in record} if key not in children_keys
        ]
        if not records:
            return
        empty_record: JsonValue = dict.fromkeys(self._keys)
        header = Header.from_source(JsonRecordSource(document, [empty_record]), document.file.options)
        self.key_by_role = {
            role: self._keys[column] for role in ROLES if (column := header.find_column(role)) is not None
        }
        if "name" not in self.key_by_role:
            raise header.build_error(
                f"no key is known to hold the names. {header.format_columns()} Pass --name-column."
            )

    def format_keys(self) -> list[str]:
        """Return the key of each role, for the description of the format."""
        return [f"{role}: {format_for_message(key)}" for role, key in self.key_by_role.items()]

    def read_field(self, record: JsonObject, role: str) -> str:
        """Return the text of a field, or "" if it is missing."""
        key = self.key_by_role.get(role)
        text = "" if key is None else self._document.format_value(record.get(key)).strip()
        return decode_entities([text])[0] if role in ("name", "description", "synonyms") else text

    def read_synonyms(self, record: JsonObject) -> list[str]:
        """Return the items of a list of synonyms, or the parts of a delimited string."""
        value = record.get(self.key_by_role.get("synonyms", ""))
        if isinstance(value, list):
            texts = decode_entities([self._document.format_value(item) for item in value])
            return [synonym for text in texts if (synonym := text.strip())]
        return split_synonyms(self.read_field(record, "synonyms"))

    def iter_values(self, record: JsonObject, concept_id: str) -> Iterator[FileValue]:
        """Yield the values of a record, except its children."""
        role_by_key: dict[str, ValueRole] = {
            self.key_by_role[role]: "hierarchy"
            for role in [*PARENT_ROLES, "path"]
            if role in self.key_by_role
        }
        role_by_key[self.key_by_role.get("synonyms", "synonyms")] = "synonyms"
        fields = {key: value for key, value in record.items() if key not in self._children_keys}
        return iter_file_values(fields, concept_id, role_by_key)

    def build_record(self, writer: RecordWriter, addition: Addition) -> JsonObject:
        """Return the record of a new concept, without its links. Descriptions and synonyms may add a key."""
        position_keys = {self.key_by_role.get(role) for role in (*PARENT_ROLES, "path")}
        key_by_header = {normalize_header(key): key for key in self._keys if key not in position_keys}
        texts = {
            key_by_header[normalize_header(header)]: text
            for header, text in addition.extra_columns.items()
            if normalize_header(header) in key_by_header
        }
        if "id" in self.key_by_role:
            texts[self.key_by_role["id"]] = addition.id
        texts[self.key_by_role["name"]] = addition.name
        if addition.description:
            texts[self.key_by_role.get("description", "description")] = addition.description
        if addition.synonyms:
            texts[self.key_by_role.get("synonyms", "synonyms")] = LIST_SEPARATOR.join(addition.synonyms)
        return writer.build_record(texts)

    def add_synonyms(self, writer: RecordWriter, record: JsonObject, synonyms: list[str]) -> None:
        """Append `synonyms` to those of `record`."""
        text = LIST_SEPARATOR.join([*self.read_synonyms(record), *synonyms])
        writer.set_field(record, self.key_by_role.get("synonyms", "synonyms"), text)


class PositionFields:
    """Updates the fields that repeat the hierarchy: a parent's id, name or path, and the concept's own path."""

    def __init__(
        self,
        schema: RecordSchema,
        writer: RecordWriter,
        record_by_id: dict[str, JsonObject],
        patch: TaxonomyPatch,
    ) -> None:
        self._writer, self._patch = writer, patch
        self._formatters: dict[str, Formatter] = {}
        self._top_level_texts: dict[str, str] = {}
        unpatched = TaxonomyPatch(patch.taxonomy)
        known_ids = [concept_id for concept_id in record_by_id if concept_id in patch.taxonomy.node_by_id]
        top_id = next((known_id for known_id in known_ids if unpatched.get_parent(known_id) == ROOT_ID), None)
        child_id = next(
            (known_id for known_id in known_ids if unpatched.get_parent(known_id) != ROOT_ID), None
        )
        if child_id is None:
            return
        parent_formatters: list[Formatter] = [_format_id] if "id" in schema.key_by_role else []
        parent_formatters += [TaxonomyPatch.get_name, *PATH_FORMATTERS]
        for role in (*PARENT_ROLES, "path"):
            # The form of a field is inferred from one example. A field in no known form, such as a URL, is kept.
            text = normalize_text(schema.read_field(record_by_id[child_id], role).split(LIST_SEPARATOR)[0])
            described_id = child_id if role == "path" else unpatched.get_parent(child_id)
            for formatter in PATH_FORMATTERS if role == "path" else parent_formatters:
                if normalize_text(formatter(unpatched, described_id)) == text:
                    key = schema.key_by_role[role]
                    self._formatters[key] = formatter
                    self._top_level_texts[key] = (
                        schema.read_field(record_by_id[top_id], role) if top_id else ""
                    )
                    break
        self._path_key = schema.key_by_role.get("path")

    def update_record(self, record: JsonObject, concept_id: str, parent_ids: list[str]) -> None:
        """Set the fields of a concept whose parents are `parent_ids` after the patch."""
        for key, formatter in self._formatters.items():
            if key == self._path_key:
                text = formatter(self._patch, concept_id)
            elif parent_ids == [ROOT_ID]:
                text = self._top_level_texts[key]
            else:
                listed_ids = parent_ids if self._writer.is_list_key(key) else parent_ids[:1]
                text = LIST_SEPARATOR.join(formatter(self._patch, parent_id) for parent_id in listed_ids)
            self._writer.set_field(record, key, text)

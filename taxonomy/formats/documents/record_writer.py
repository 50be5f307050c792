"""Converts texts to the fields of records, in the shape and types that the document's other records have."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from ..id_generator import IdGenerator, is_majority
from ..tabular.aliases import match_role, normalize_header
from ..text_file import LIST_SEPARATOR
from .document import is_language_map
from .editor import DocumentEditor
from .values import JsonObject, JsonValue, Unquoted

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
IDENTIFIER_KEY = re.compile(r"ref|reference|no|nr|num|number|slug|handle|.*(?:id|code|key)")
TYPE_KEYS = ("type", "typename", "kind")


class _Examples(NamedTuple):
    """Values that existing records have under one key."""

    value: JsonValue
    list_item: JsonValue
    empty_value: JsonValue


class RecordWriter:
    """Sets fields and builds records. `records` are the existing ones, which serve as examples."""

    def __init__(self, editor: DocumentEditor, records: list[JsonObject]) -> None:
        self._editor, self._document = editor, editor.document
        self._records = list(records)
        self._record_count = len(records)
        self._values_by_key: dict[str, list[JsonValue]] = {}
        for record in records:
            for key, value in record.items():
                self._values_by_key.setdefault(key, []).append(value)
        self._list_keys = {
            key for record in records for key, value in record.items() if isinstance(value, list)
        }
        self._examples_by_key: dict[str, _Examples] = {}
        self._records_by_key: dict[str, dict[str, JsonObject]] = {}

    def set_field(self, record: JsonObject, key: str, text: str) -> None:
        """Set a field to the value that `JsonDocument.format_value` formats as `text`."""
        old_value = self._editor.get_current(record).get(key)
        if self._document.format_value(old_value) == text:
            return
        if isinstance(old_value, list):
            # Unchanged items keep their identity, and so their text.
            item_by_text = {self._document.format_value(item): item for item in old_value}
            example = self._get_examples(key).list_item
            self._editor.edit_container(old_value)[:] = [
                item_by_text.get(part) or self._convert_like(part, example)
                for part in text.split(LIST_SEPARATOR)
                if part
            ]
        elif isinstance(old_value, dict) and is_language_map(old_value):
            self._editor.edit_container(old_value)[self._document.select_text_key(old_value) or "en"] = text
        else:
            self._editor.edit_container(record)[key] = self.convert_text(key, text)

    def build_record(self, texts: Mapping[str, str]) -> JsonObject:
        """Return a record with `texts`. Any other key that all records have gets a new id or an empty value."""
        name = next((text for key, text in texts.items() if _get_role(key) == "name"), "")
        record: JsonObject = {}
        for key in dict.fromkeys([*self._values_by_key, *texts]):
            values = self._values_by_key.get(key, [])
            if texts.get(key):
                record[key] = self.convert_text(key, texts[key])
            elif len(values) < self._record_count:
                continue
            elif key in self._id_generators:
                record[key] = self.convert_text(key, self._id_generators[key].generate_id(name))
            elif normalize_header(key) in TYPE_KEYS and values.count(values[0]) == len(values):
                record[key] = values[0]
            else:
                record[key] = self.convert_text(key, "")
        self._records.append(record)
        for key, record_by_text in self._records_by_key.items():
            record_by_text[self._document.format_value(record.get(key))] = record
        return record

    def convert_text(self, key: str, text: str) -> JsonValue:
        """Return `text` as a value of the type that `key` has in other records."""
        example, _, empty_value = self._get_examples(key)
        if not text:
            return [] if isinstance(empty_value, list) else "" if empty_value == "" else None
        if isinstance(example, list):
            return [self.convert_item(key, part) for part in text.split(LIST_SEPARATOR) if part]
        return self._convert_like(text, example)

    def is_list_key(self, key: str) -> bool:
        """Return whether some record has a list under `key`."""
        return key in self._list_keys

    def convert_item(self, key: str, text: str) -> JsonValue:
        """Return `text` as an item of the lists that `key` has in other records."""
        return self._convert_like(text, self._get_examples(key).list_item)

    def _get_examples(self, key: str) -> _Examples:
        if key not in self._examples_by_key:
            values = self._values_by_key.get(key) or [[] if _get_role(key) == "synonyms" else None]
            example = next(filter(None, values), values[0])
            self._examples_by_key[key] = _Examples(
                example,
                next((value[0] for value in values if value and isinstance(value, list)), ""),
                next((value for value in values if value in (None, "", [], {})), example),
            )
        return self._examples_by_key[key]

    def _convert_like(self, text: str, example: JsonValue) -> JsonValue:
        if isinstance(example, bool) or (
            isinstance(example, Unquoted) and example.lower() in ("true", "false")
        ):
            return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
        if isinstance(example, Unquoted) and NUMBER.fullmatch(text):
            return Unquoted(text)
        if not isinstance(example, dict) or (text_key := self._document.select_text_key(example)) is None:
            return text
        value = self._convert_like(text, example[text_key])
        if is_language_map(example):
            return {text_key: value}
        # A reference such as {"id": 2, "name": "Tools", "type": "category"} repeats fields of its target.
        target = self._find_record(text_key, text)
        if not target and text in ("0", "-1"):
            return None
        constants = {key: item for key, item in example.items() if normalize_header(key) in TYPE_KEYS}
        return {key: value if key == text_key else target.get(key, constants.get(key)) for key in example}

    def _find_record(self, key: str, text: str) -> JsonObject:
        if key not in self._records_by_key:
            self._records_by_key[key] = {self._document.format_value(r.get(key)): r for r in self._records}
        return self._records_by_key[key].get(text, {})

    @cached_property
    def _id_generators(self) -> dict[str, IdGenerator]:
        """A generator for each key that has a different identifier in every record, such as "ref" or "slug"."""
        generators = {}
        for key_index, (key, values) in enumerate(self._values_by_key.items()):
            ids = [value for value in values if isinstance(value, str) and re.fullmatch(r"\S+", value)]
            is_unique = len(set(ids)) == self._record_count
            is_leading_code = key_index == 0 and is_majority(re.search("[0-9]", value) for value in ids)
            is_identifier = is_leading_code or IDENTIFIER_KEY.fullmatch(normalize_header(key))
            if is_unique and is_identifier and _get_role(key) in (None, "id"):
                generators[key] = IdGenerator(ids, [], [])
        return generators


def _get_role(key: str) -> str | None:
    match = match_role(key)
    return match.role if match else None

"""A parsed JSON, JSON Lines or YAML file, and the part of it that holds the concepts."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from ....core.errors import InputError
from ....core.text import format_for_message
from ...graph import MAX_DEPTH
from ..file_values import FileValue, ValueRole
from ..languages import select_language
from ..tabular.aliases import normalize_header
from ..tabular.header import count_header_cells
from ..text_file import LIST_SEPARATOR, TextFile, get_format_suffix
from .json_syntax import locate_json_containers, parse_json_values
from .values import DuplicateKeyError, JsonObject, JsonValue, SpanIndex, Unquoted

YAML_SUFFIXES = (".yaml", ".yml")
DOCUMENT_SUFFIXES = (".json", ".jsonl", ".ndjson", *YAML_SUFFIXES)
WRAPPER_KEY = re.compile(
    "data|results?|response|items|records|rows|nodes|tree|taxonomy|root(category)?node"
    "|(new)?(categories|concepts|terms|names)"
)
LANGUAGE_TAG = re.compile(r"[a-z]{2}(?:[-_][A-Za-z0-9]{2,8})*")
REFERENCE_KEYS = ("id", "@id", "_id", "uri", "code", "key", "slug")


class JsonDocument:
    """`content` is the value that holds the concepts, without wrappers such as {"version": 2, "data": ...}."""

    def __init__(self, file: TextFile) -> None:
        self.file, self.source = file, file.source
        self.text = file.read_text()
        suffix = get_format_suffix(file.source)
        self.is_yaml = suffix in YAML_SUFFIXES
        self.top_values = self._parse_text()
        """One value for each line of JSON Lines or document of YAML."""
        self.is_sequence = len(self.top_values) != 1 or (
            suffix in (".jsonl", ".ndjson") and isinstance(self.top_values[0], dict)
        )
        """Whether `top_values` is itself the list of records."""
        self.format_name = "YAML" if self.is_yaml else "JSON Lines" if self.is_sequence else "JSON"
        self.wrappers: list[tuple[JsonObject, str]] = []
        """Each object around `content`, outermost first, with the key that leads to it."""
        self.content: JsonValue = self.top_values if self.is_sequence else self.top_values[0]
        while isinstance(wrapper := self.content, dict) and (key := self._find_wrapped_key(wrapper)):
            self.wrappers.append((wrapper, key))
            self.content = wrapper[key]

    def _parse_text(self) -> list[JsonValue]:
        try:
            if not self.is_yaml:
                return parse_json_values(self.text)
            from .yaml_syntax import parse_yaml_values

            values, self.spans = parse_yaml_values(self.text)
            return values
        except json.JSONDecodeError as error:
            raise InputError(
                f"{self.source}, line {error.lineno}: not valid JSON ({error.msg}). Correct it."
            ) from None
        except DuplicateKeyError as error:
            raise InputError(
                f"{self.source}: an object has the key {format_for_message(error.args[0])} twice, with different "
                "values. Merge or rename them."
            ) from None
        except ValueError as error:
            raise InputError(f"{self.source} cannot be read as YAML: {error}. Correct it.") from None
        except RecursionError:
            raise self.build_depth_error() from None

    def build_depth_error(self) -> InputError:
        """Return the error for nesting beyond the limit."""
        return InputError(f"{self.source} is more than {MAX_DEPTH} levels deep, which is the limit.")

    @cached_property
    def spans(self) -> SpanIndex:
        """The offsets of each container. JSON is scanned for them only when it is edited."""
        return locate_json_containers(self.text, self.top_values)

    @property
    def warnings(self) -> list[str]:
        """The file's warnings, and one for each list of records beside `content`."""
        return self.file.warnings + [
            f"{self.source}: the records under {format_for_message(content_key)} are read, and those under "
            f"{format_for_message(key)} are not."
            for wrapper, content_key in self.wrappers
            for key, value in wrapper.items()
            if key != content_key and self._is_record_list(value)
        ]

    def _is_record_list(self, value: JsonValue) -> bool:
        return isinstance(value, list) and bool(value) and self.is_record(value[0])

    def _find_wrapped_key(self, wrapper: JsonObject) -> str | None:
        container_keys = [key for key, value in wrapper.items() if isinstance(value, dict | list) and value]
        known_keys = [key for key in container_keys if WRAPPER_KEY.fullmatch(normalize_header(key))]
        list_keys = [key for key in container_keys if self._is_record_list(wrapper[key])]
        if self.is_record(wrapper) and not known_keys:
            return None
        if len(list_keys) == 1 and (len(container_keys) == 1 or list_keys == known_keys or not known_keys):
            return list_keys[0]
        # A capitalized "Data" among other keys is more probably the name of a concept.
        if len(known_keys) == 1 and (known_keys[0][0].islower() or len(wrapper) == 1):
            return known_keys[0]
        return None

    def is_record(self, value: JsonValue) -> bool:
        """Return whether `value` describes one concept, with keys such as "name"."""
        if not isinstance(value, dict):
            return False
        keys = [
            key for key, item in value.items() if item and (isinstance(item, str) or is_language_map(item))
        ]
        return count_header_cells(keys, self.file.options) > 0

    def select_text_key(self, value: JsonObject) -> str | None:
        """Return the key of the text that an object stands for: one of its translations, or a record's id."""
        if is_language_map(value):
            language = select_language(value, self.file.options.language) or select_language(value, None)
            if language:
                return language
        return next(
            (key for key in REFERENCE_KEYS if key in value), next(iter(value)) if len(value) == 1 else None
        )

    def format_value(self, value: JsonValue) -> str:
        """Return a field as the text of a table cell."""
        if isinstance(value, list):
            return LIST_SEPARATOR.join(map(self.format_value, value))
        if isinstance(value, dict):
            if (key := self.select_text_key(value)) is not None:
                return self.format_value(value[key])
            return json.dumps(value, ensure_ascii=False) if value else ""
        if isinstance(value, Unquoted):
            # Data frames write a missing value as NaN, and the integers in its column as floats.
            return "" if value == "NaN" else str(re.sub(r"^(-?\d+)\.0$", r"\1", value))
        return "" if value is None else str(value)

    def iter_wrapper_values(self, excluded: Collection[JsonValue] = ()) -> Iterator[FileValue]:
        """Yield the comments, and the values outside `content`, or outside its `excluded` parts if there are any."""
        yield from iter_file_values(
            self.top_values, "", {}, {id(value) for value in excluded or [self.content]}
        )
        if self.is_yaml:
            from .yaml_syntax import iter_yaml_comments

            yield from (FileValue("", "a comment", comment) for comment in iter_yaml_comments(self.text))


def is_language_map(value: JsonValue) -> bool:
    """Return whether `value` is a text in several languages, such as {"en": "Shoes", "de": "Schuhe"}."""
    if not isinstance(value, dict) or value.keys() <= {"id"}:
        return False
    return all(LANGUAGE_TAG.fullmatch(key) and isinstance(item, str | None) for key, item in value.items())


def iter_file_values(
    root: JsonValue, concept_id: str, role_by_key: Mapping[str, ValueRole], excluded_ids: Collection[int] = ()
) -> Iterator[FileValue]:
    """Yield each scalar and empty container in `root` with its key path, except in containers with `excluded_ids`."""
    stack: list[tuple[JsonValue, str, ValueRole]] = [(root, "", "content")]
    while stack:
        value, path, role = stack.pop()
        if id(value) in excluded_ids:
            continue
        if value and isinstance(value, dict):
            for key, item in value.items():
                item_role = role_by_key.get(key, "content") if role == "content" else role
                stack.append((item, f"{path}.{key}" if path else key, item_role))
        elif value and isinstance(value, list):
            stack += [(item, f"{path}[{index}]", role) for index, item in enumerate(value)]
        elif value or role == "content":
            yield FileValue(concept_id, path, format_stored_value(value), role)


def format_stored_value(value: JsonValue) -> str:
    """Return `value` in JSON syntax, so that the number 7 differs from the string "7"."""
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)}: {format_stored_value(item)}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(format_stored_value, value)) + "]"
    return str(value) if isinstance(value, Unquoted) else json.dumps(value, ensure_ascii=False)

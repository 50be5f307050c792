"""The values of a parsed JSON or YAML document, and their offsets in its text."""

from dataclasses import dataclass, field
from typing import NamedTuple

type JsonObject = dict[str, JsonValue]
type Container = JsonObject | list[JsonValue]
type JsonValue = Container | str | bool | None


class Unquoted(str):
    """A number, or another YAML scalar that is not a string, exactly as written: 1.10 is not 1.1."""

    __slots__ = ()


class Entry(NamedTuple):
    """A member of an object or an item of an array. The integers are offsets in the document's text."""

    key: str | None
    value: JsonValue
    start: int
    head_end: int
    """The end of `key:` or of the dash. Only YAML's block style uses it."""
    value_start: int
    value_end: int
    end: int
    """In block style, this includes a comment at the end of the line."""


@dataclass
class Span:
    """The text of an object or array. A YAML alias has no entries."""

    start: int
    end: int
    entries: list[Entry] = field(default_factory=list)
    is_block: bool = False
    """Whether it is in YAML's block style, which has indentation instead of brackets."""


type SpanIndex = dict[int, Span]
"""The span of each container, by its `id()`."""


class DuplicateKeyError(ValueError):
    """An object has two different values for one key. The argument is the key."""


def build_object(members: list[tuple[str, JsonValue]]) -> JsonObject:
    """Return the members as a dictionary. Raise `DuplicateKeyError` if that would drop a value."""
    result = dict(members)
    if len(result) < len(members):
        for key, value in members:
            if result[key] != value:
                raise DuplicateKeyError(key)
    return result

"""Parses JSON and JSON Lines, and locates the parsed containers in the text."""

import json
import re

from .values import Entry, JsonValue, Span, SpanIndex, Unquoted, build_object

_DECODER = json.JSONDecoder(
    parse_float=Unquoted, parse_int=Unquoted, parse_constant=Unquoted, object_pairs_hook=build_object
)
_NEXT_VALUE = re.compile(r"\S|\Z")
_NEXT_TOKEN = re.compile(r"[^\s,:]|\Z")


def parse_json_values(text: str) -> list[JsonValue]:
    """Return the top-level values: one for JSON, and one per line for JSON Lines."""
    values = []
    offset = _find_offset(_NEXT_VALUE, text, 0)
    while offset < len(text):
        value, end = _DECODER.raw_decode(text, offset)
        values.append(value)
        offset = _find_offset(_NEXT_VALUE, text, end)
    return values


def locate_json_containers(text: str, values: list[JsonValue]) -> SpanIndex:
    """Return the span of `values`, which `parse_json_values` returned, and of each container in it."""
    spans: SpanIndex = {}

    def scan_value(value: JsonValue, start: int, has_brackets: bool = True) -> int:
        """Record the spans in `value`, and return its end."""
        if not isinstance(value, dict | list):
            return _DECODER.raw_decode(text, start)[1]
        entries: list[Entry] = []
        offset = _find_offset(_NEXT_TOKEN, text, start + has_brackets)
        while offset < len(text) and text[offset] not in "]}":
            key, value_start = None, offset
            if isinstance(value, dict):
                key, key_end = _DECODER.raw_decode(text, offset)
                item, value_start = value[key], _find_offset(_NEXT_TOKEN, text, key_end)
            else:
                item = value[len(entries)]
            end = scan_value(item, value_start)
            entries.append(Entry(key, item, offset, value_start, value_start, end, end))
            offset = _find_offset(_NEXT_TOKEN, text, end)
        spans[id(value)] = Span(start, offset + has_brackets, entries)
        return offset + has_brackets

    scan_value(values, 0, has_brackets=False)
    return spans


def _find_offset(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.search(text, start)
    assert match is not None  # Both patterns match at the end of the text.
    return match.start()

"""Edits a JSON or YAML document, and serializes it with the original text of everything that is unchanged."""

import json
import re
from bisect import bisect_left
from collections import defaultdict, deque
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, cast

from ....core.errors import InputError
from .document import JsonDocument
from .values import Container, Entry, JsonValue, Span, Unquoted

COMMENT = re.compile(r"#[^\r\n]*")


class _Item(NamedTuple):
    """A current entry of a container. `entry_index` is that of the original entry, or None if it is new."""

    key: str | None
    value: JsonValue
    entry_index: int | None


class DocumentEditor:
    """Copy-on-write edits. The parsed document is never modified.

    A container is identified by its original object, also when it is put into another container.
    """

    def __init__(self, document: JsonDocument) -> None:
        self.document = document
        self._text, self._newline = document.text, document.file.newline
        self._is_single_line = self._newline not in self._text.strip()
        self._spans = document.spans
        self._copies: dict[int, Container] = {}
        self._edit_offsets: list[int] = []

    def edit_container[C: Container](self, container: C) -> C:
        """Return a mutable version of `container`, which replaces its contents in the serialized text."""
        if id(container) not in self._spans:
            return container
        if id(container) not in self._copies:
            self._copies[id(container)] = container.copy()
        return cast(C, self._copies[id(container)])

    def get_current[V: JsonValue](self, value: V) -> V:
        """Return `value` with the edits made to it."""
        return cast(V, self._copies.get(id(value), value))

    def replace_content(self, content: JsonValue) -> None:
        """Replace `document.content` with another value."""
        if self.document.wrappers:
            wrapper, key = self.document.wrappers[-1]
            self.edit_container(wrapper)[key] = content
        elif content is not self.document.content:
            self.edit_container(self.document.top_values)[:] = [content]

    def serialize_document(self) -> bytes:
        """Return the edited document, encoded like the input."""
        self._edit_offsets = sorted(self._spans[container_id].start for container_id in self._copies)
        top_values = self.document.top_values
        span = self._spans[id(top_values)]
        separator = self._newline + ("---" + self._newline if self.document.is_yaml else "")
        try:
            text = self._render_flow(span, self._match_entries(span, top_values), separator)
        except RecursionError:
            raise InputError(f"{self.document.source} is nested too deeply to be written back.") from None
        return self.document.file.encode_text(text)

    # Containers that have a span: their text is reused.

    def _match_entries(self, span: Span, container: Container) -> list[_Item]:
        current = self.get_current(container)
        if isinstance(current, dict):
            index_by_key = {entry.key: index for index, entry in enumerate(span.entries)}
            return [_Item(key, value, index_by_key.get(key)) for key, value in current.items()]
        indices_by_id: dict[int, deque[int]] = defaultdict(deque)
        for index, entry in enumerate(span.entries):
            indices_by_id[id(entry.value)].append(index)
        return [
            _Item(None, value, indices.popleft() if (indices := indices_by_id[id(value)]) else None)
            for value in current
        ]

    def _has_edits(self, span: Span) -> bool:
        index = bisect_left(self._edit_offsets, span.start)
        return index < len(self._edit_offsets) and self._edit_offsets[index] < span.end

    def _render_in_place(self, value: JsonValue) -> str | None:
        """Return a parsed container at its original indentation, or None if it has no text to reuse."""
        span = self._spans.get(id(value))
        if span is None or not isinstance(value, dict | list):
            return None
        if not self._has_edits(span):
            return self._text[span.start : span.end]
        if not span.entries or not self.get_current(value):
            return None
        items = self._match_entries(span, value)
        return self._render_block(span, items) if span.is_block else self._render_flow(span, items)

    def _render_entry(self, entry: Entry, value: JsonValue) -> str | None:
        """Return an original entry that still has its value, or None if the value must be formatted."""
        if not isinstance(value, dict | list):
            is_unchanged = type(value) is type(entry.value) and value == entry.value
            return self._text[entry.start : entry.end] if is_unchanged else None
        rendered = self._render_in_place(value) if value is entry.value else None
        if rendered is None:
            return None
        return (
            self._text[entry.start : entry.value_start] + rendered + self._text[entry.value_end : entry.end]
        )

    def _render_flow(self, span: Span, items: list[_Item], separator: str | None = None) -> str:
        """Return a container in brackets, or the top-level values if their `separator` is given."""
        text, entries = self._text, span.entries
        last_entry, is_top_level = entries[-1], separator is not None
        opening = text[span.start : entries[0].start]
        if len(entries) > 1:
            separator = COMMENT.sub("", text[entries[-2].end : last_entry.start])
        elif separator is None:
            separator = "," + (COMMENT.sub("", opening[1:]) or self._space)
        # New values are laid out like the last item of an array, or else like the container itself.
        has_example = last_entry.key is None and isinstance(last_entry.value, dict | list)
        example = text[last_entry.start : last_entry.end] if has_example else text[span.start : span.end]
        is_inline = self._newline not in example
        indent = self._get_line_indent(last_entry.start)

        parts = []
        for key, value, index in items:
            parts.append(text[entries[index - 1].end : entries[index].start] if index else separator)
            rendered = None if index is None else self._render_entry(entries[index], value)
            if rendered is None and is_top_level and self.document.is_yaml:
                rendered = self._format_block(cast(Container, value), "")
            elif rendered is None:
                rendered = self._format_flow_entry(key, value, indent, is_inline)
            parts.append(rendered)
        return opening + "".join(parts[1:]) + text[last_entry.end : span.end]

    def _render_block(self, span: Span, items: list[_Item]) -> str:
        text, entries = self._text, span.entries
        indent = self._get_span_indent(span)
        gaps = [self._newline + indent]
        gaps += [text[previous.end : entry.start] for previous, entry in pairwise(entries)]
        default_gap = gaps[-1] if gaps[-1].isspace() else gaps[0]
        parts = []
        for key, value, index in items:
            parts.append(gaps[index] if index else default_gap)
            if index is None:
                parts.append(self._format_block_entry(self._format_head(key), value, indent))
                continue
            entry = entries[index]
            rendered = self._render_entry(entry, value)
            if rendered is None:
                head = text[entry.start : entry.head_end]
                comment = "".join(f" {comment}" for comment in self._list_comments(entry))
                rendered = self._format_block_entry(head, value, indent, comment)
            parts.append(rendered)
        retained_indices = {item.entry_index for item in items}
        for index, entry in enumerate(entries):
            if index not in retained_indices:
                comments = [*COMMENT.findall(gaps[index]), *self._list_comments(entry)]
                parts += [gaps[0] + comment for comment in comments]
        return "".join(parts).lstrip()

    def _list_comments(self, entry: Entry) -> list[str]:
        """Return the comments in an entry that are outside its value, or in a value that is now empty."""
        texts = [self._text[entry.head_end : entry.value_start], self._text[entry.value_end : entry.end]]
        span = self._spans.get(id(entry.value))
        if span and span.is_block and not self.get_current(entry.value):
            texts.append(self._render_block(span, []))
        return COMMENT.findall("\n".join(texts))

    def _relocate(self, container: Container, indent: str, is_block: bool) -> str | None:
        """Return a parsed container's text at another indentation, or None if it must be formatted."""
        span = self._spans.get(id(container))
        if span is None or span.is_block != is_block or not span.entries:
            return None
        rendered = self._render_in_place(container)
        return rendered and rendered.replace(
            self._newline + self._get_span_indent(span), self._newline + indent
        )

    def _get_line_indent(self, offset: int) -> str:
        if self._is_single_line:
            return ""  # Searching back through the whole text for each edited container would be quadratic.
        line = self._text[self._text.rfind(self._newline[-1], 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip())]

    def _get_span_indent(self, span: Span) -> str:
        if span.is_block:
            return " " * (span.start - self._text.rfind(self._newline[-1], 0, span.start) - 1)
        return self._get_line_indent(span.start)

    # New values: they are formatted in the document's style.

    def _format_scalar(self, value: JsonValue) -> str:
        if isinstance(value, Unquoted):
            return str(value)
        if isinstance(value, str) and self.document.is_yaml:
            from .yaml_syntax import format_yaml_string

            return format_yaml_string(value, self._allows_unicode)
        return json.dumps(value, ensure_ascii=not self._allows_unicode)

    def _format_head(self, key: str | None) -> str:
        return "-" if key is None else self._format_scalar(key) + ":"

    def _list_items(self, container: Container) -> list[tuple[str | None, JsonValue]]:
        current = self.get_current(container)
        return list(current.items()) if isinstance(current, dict) else [(None, value) for value in current]

    def _format_flow_entry(self, key: str | None, value: JsonValue, indent: str, is_inline: bool) -> str:
        head = "" if key is None else self._format_head(key) + self._space
        if not isinstance(value, dict | list):
            return head + self._format_scalar(value)
        if relocated := self._relocate(value, indent, is_block=False):
            return head + relocated
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        items = self._list_items(value)
        is_scalar_list = not any(key is not None or isinstance(item, dict | list) for key, item in items)
        if is_inline or not items or (is_scalar_list and self._has_inline_lists):
            parts = [self._format_flow_entry(key, item, indent, True) for key, item in items]
            return head + opening + f",{self._space}".join(parts) + closing
        item_indent = indent + self._indent_unit
        parts = [
            self._newline + item_indent + self._format_flow_entry(key, item, item_indent, False)
            for key, item in items
        ]
        return head + opening + ",".join(parts) + self._newline + indent + closing

    def _format_block(self, container: Container, indent: str) -> str:
        return self._relocate(container, indent, is_block=True) or (self._newline + indent).join(
            self._format_block_entry(self._format_head(key), value, indent)
            for key, value in self._list_items(container)
        )

    def _format_block_entry(self, head: str, value: JsonValue, indent: str, comment: str = "") -> str:
        span = self._spans.get(id(value))
        is_flow = span is not None and bool(span.entries) and not span.is_block
        if not isinstance(value, dict | list) or not self.get_current(value) or is_flow:
            return f"{head} {self._format_flow_entry(None, value, indent + '  ', True)}{comment}"
        if head == "-" and not comment:
            return "- " + self._format_block(value, indent + "  ")
        is_sequence_value = isinstance(value, list) and head != "-"
        item_indent = indent + (self._sequence_indent if is_sequence_value else self._indent_unit)
        return head + comment + self._newline + item_indent + self._format_block(value, item_indent)

    @cached_property
    def _space(self) -> str:
        """What follows a colon or a comma."""
        match = re.search(r'":( ?)', self._text)
        return match[1] if match and not self.document.is_yaml else " "

    @cached_property
    def _indent_unit(self) -> str:
        match = re.search(r"[\r\n]([ \t]+)[^\s#]", self._text)
        return match[1] if match else "  "

    @cached_property
    def _sequence_indent(self) -> str:
        """How much further than its key a YAML sequence is indented."""
        match = re.search(r"(?m)^([ -]*)[^\s#].*:(?: +#.*)?\r?\n( *)- ", self._text)
        return " " * (len(match[2]) - len(match[1])) if match else ""

    @cached_property
    def _has_inline_lists(self) -> bool:
        return bool(re.search(r'": ?\[["\d]', self._text))

    @cached_property
    def _allows_unicode(self) -> bool:
        """False if the encoding is not Unicode, or the document escapes all other characters than ASCII."""
        is_escaped = self._text.isascii() and "\\u" in self._text
        return self.document.file.encoding.lower().startswith("utf") and not is_escaped

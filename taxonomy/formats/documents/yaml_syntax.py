"""Parses YAML into JSON values with their offsets, and formats YAML scalars."""

import re
from collections.abc import Iterator

import yaml

from .values import Container, Entry, JsonValue, Span, SpanIndex, Unquoted, build_object

MAX_ALIASED_VALUES = 1_000_000
"""Aliases of aliases grow exponentially."""
_NODE_PREFIX = re.compile(r"(?:\s+|#.*|[&!]\S*)*")
_TRAILING_COMMENT = re.compile(r"[ \t]*(?:#[^\r\n]*)?")
_RESOLVER = yaml.resolver.Resolver()


def parse_yaml_values(text: str) -> tuple[list[JsonValue], SpanIndex]:
    """Return the value of each document, and the spans of that list and of each container in it.

    Scalars keep their text, so the name `No` and the id `007` are not converted. Tags construct nothing.

    Raises:
        ValueError: `text` is not valid YAML, or uses a feature that JSON values cannot represent.
    """
    try:
        parser = _YamlParser(text)
        return parser.parse_stream(), parser.spans
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"{error.problem}, line {line_number}") from None
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def iter_yaml_comments(text: str) -> Iterator[str]:
    """Yield the comments, which are all that lies between the tokens of valid YAML."""
    offset = 0
    for token in yaml.scan(text, yaml.CSafeLoader):
        yield from map(str.strip, re.findall(r"#[^#\r\n]*", text[offset : token.start_mark.index]))
        offset = max(offset, token.end_mark.index)


def format_yaml_string(text: str, allows_unicode: bool) -> str:
    """Return `text` as a one-line scalar, which is quoted if it would not read back as that string."""
    style = None if text.isprintable() else '"'
    sequence = yaml.safe_dump(
        [text], default_flow_style=True, default_style=style, allow_unicode=allows_unicode, width=float("inf")
    )
    return sequence.strip()[1:-1]


class _YamlParser:
    def __init__(self, text: str) -> None:
        self.spans: SpanIndex = {}
        self._text = text
        self._events: Iterator[yaml.Event] = yaml.parse(text, yaml.CSafeLoader)
        self._value_by_anchor: dict[str | None, JsonValue] = {}
        self._aliased_value_count = 0

    def parse_stream(self) -> list[JsonValue]:
        entries = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value, start, end = self._parse_node(event)
                entries.append(Entry(None, value, start, start, start, end, end))
        entries = [entry for entry in entries if entry.value is not None]
        values = [entry.value for entry in entries]
        self.spans[id(values)] = Span(0, len(self._text), entries)
        return values

    def _skip(self, pattern: re.Pattern[str], offset: int) -> int:
        match = pattern.match(self._text, offset)
        return match.end() if match else offset

    def _parse_node(self, event: yaml.Event) -> tuple[JsonValue, int, int]:
        """Return the value that starts with `event`, and its start and end offsets."""
        assert isinstance(event, yaml.NodeEvent)
        start, end = _get_offsets(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._value_by_anchor:
                raise ValueError(f"the alias *{event.anchor} has no complete anchor before it")
            return self._copy_aliased(self._value_by_anchor[event.anchor], Span(start, end)), start, end
        value: JsonValue
        if isinstance(event, yaml.ScalarEvent):
            value = _convert_scalar(event)
            # A block scalar includes the line breaks after it.
            end = start + len(self._text[start:end].rstrip())
        else:
            value, span = self._parse_collection(event)
            self.spans[id(value)] = span
            start, end = span.start, span.end
        if event.anchor:
            self._value_by_anchor[event.anchor] = value
        return value, start, end

    def _parse_collection(self, start_event: yaml.Event) -> tuple[Container, Span]:
        assert isinstance(start_event, yaml.CollectionStartEvent)
        is_mapping, is_block = isinstance(start_event, yaml.MappingStartEvent), not start_event.flow_style
        start = end = self._skip(_NODE_PREFIX, _get_offsets(start_event)[0])
        entries = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            key = None
            if is_mapping:
                if not isinstance(event, yaml.ScalarEvent) or event.value == "<<":
                    raise ValueError("merge keys (<<) and keys that are not scalars are not supported")
                key, (entry_start, key_end) = event.value, _get_offsets(event)
                head_end = self._text.find(":", key_end) + 1
                event = next(self._events)
            else:
                entry_start = self._skip(_NODE_PREFIX, end) if is_block else _get_offsets(event)[0]
                head_end = entry_start + 1
            value, value_start, value_end = self._parse_node(event)
            end = self._skip(_TRAILING_COMMENT, value_end) if is_block else value_end
            entries.append(Entry(key, value, entry_start, head_end, value_start, value_end, end))
        span = (
            Span(entries[0].start, end, entries, True)
            if is_block
            else Span(start, _get_offsets(event)[1], entries)
        )
        if is_mapping:
            return build_object([(entry.key or "", entry.value) for entry in entries]), span
        return [entry.value for entry in entries], span

    def _copy_aliased(self, value: JsonValue, span: Span) -> JsonValue:
        """Return a deep copy, so that an edit of the alias does not change the anchor."""
        self._aliased_value_count += 1
        if self._aliased_value_count > MAX_ALIASED_VALUES:
            raise ValueError(
                f"its aliases expand to more than {MAX_ALIASED_VALUES:,} values, which is the limit"
            )
        if isinstance(value, dict):
            value = {key: self._copy_aliased(item, span) for key, item in value.items()}
        elif isinstance(value, list):
            value = [self._copy_aliased(item, span) for item in value]
        else:
            return value
        self.spans[id(value)] = span
        return value


def _get_offsets(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark is not None and event.end_mark is not None
    return event.start_mark.index, event.end_mark.index


def _convert_scalar(event: yaml.ScalarEvent) -> JsonValue:
    tag = _RESOLVER.resolve(yaml.ScalarNode, event.value, event.implicit)
    if tag.endswith(":null"):
        return None
    return event.value if tag.endswith(":str") else Unquoted(event.value)

"""Streams the documents of a corpus: text, WikiExtractor output, JSON Lines or Parquet, optionally compressed."""

import html
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, takewhile
from pathlib import PurePosixPath
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...core.storage_path import StoragePath
from ...taxonomy.formats.sources.factory import JSON_SUFFIXES, PARQUET_SUFFIXES

MAX_LINE_LENGTH = 10_000_000
"""In characters. A longer line of text is split, and a longer line of JSON is unreadable."""
_DEFAULT_TEXT_COLUMNS = ("text", "content", "contents", "body", "description")
_NON_TEXT_PATTERN = re.compile("[\0\ud800-\udfff]")
"""NUL, or the surrogates to which invalid UTF-8 bytes are decoded."""
_MIN_WRAPPED_LINE_LENGTH = 50
_SENTENCE_TERMINATORS = tuple('.!?"”')
_PARQUET_ROWS_PER_BATCH = 256

type _NumberedLine = tuple[int, str]


class Document(NamedTuple):
    """The text of one document, or the reason why it cannot be read."""

    source_position: str
    text: str = ""
    """One paragraph on each line."""
    error: str = ""


def iter_corpus_files(source: StoragePath) -> Iterator[StoragePath]:
    """Yield `source` if it is a file, or else the files below it, except names that start with "." or "_"."""
    if not source.is_directory():
        yield source
        return
    for entry in source.list_directory():
        if not entry.name.startswith((".", "_")):
            yield from iter_corpus_files(entry)


def read_documents(file: StoragePath, text_column: str | None = None) -> Iterator[Document]:
    """Yield the documents of `file`. The unreadable remainder of a damaged file counts as one document."""
    text_columns = (text_column.casefold(),) if text_column else _DEFAULT_TEXT_COLUMNS
    read_file = _read_parquet_documents if file.suffix in PARQUET_SUFFIXES else _read_text_documents
    try:
        for document in read_file(file, text_columns):
            if _NON_TEXT_PATTERN.search(document.text):
                yield Document(document.source_position, error="it is not UTF-8 text")
            else:
                yield document
    except (OSError, pa.ArrowException, UnicodeError) as error:
        yield Document(str(file), error=f"the file is damaged ({str(error).splitlines()[0]})")


def _read_parquet_documents(file: StoragePath, text_columns: tuple[str, ...]) -> Iterator[Document]:
    with file.open_reader() as stream:
        parquet_file = pq.ParquetFile(stream)
        columns = [name for name in parquet_file.schema_arrow.names if name.casefold() in text_columns]
        if not columns:
            yield _parse_record(str(file), {}, text_columns)
            return
        batches = parquet_file.iter_batches(_PARQUET_ROWS_PER_BATCH, columns=columns)
        for row_number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield _parse_record(f"{file}, row {row_number}", record, text_columns)


def _read_text_documents(file: StoragePath, text_columns: tuple[str, ...]) -> Iterator[Document]:
    """The first non-empty line and the file's suffixes determine the format."""
    with file.open_text_reader("surrogateescape") as stream:
        raw_lines = iter(lambda: stream.readline(MAX_LINE_LENGTH), "")
        remaining_lines = enumerate(map(str.strip, raw_lines), 1)
        first_number, first_text = next(((number, text) for number, text in remaining_lines if text), (1, ""))
        lines = chain([(first_number, first_text)], remaining_lines)
        has_json_suffix = not set(JSON_SUFFIXES).isdisjoint(PurePosixPath(file.name.lower()).suffixes)
        if first_text.startswith("<doc "):
            yield from _parse_wiki_documents(file, lines)
        elif first_text.startswith('{"') or has_json_suffix:
            for line_number, text in lines:
                if text:
                    yield _parse_json_line(f"{file}, line {line_number}", text, text_columns)
        else:
            for line_number, paragraph in _join_wrapped_lines(lines):
                yield Document(f"{file}, line {line_number}", paragraph)


def _parse_wiki_documents(file: StoragePath, lines: Iterator[_NumberedLine]) -> Iterator[Document]:
    for line_number, opening_tag in lines:
        if opening_tag:
            body_lines = takewhile(lambda text: text != "</doc>", (text for _, text in lines))
            yield Document(f"{file}, line {line_number}", html.unescape("\n".join(body_lines)))


def _parse_json_line(source_position: str, line: str, text_columns: tuple[str, ...]) -> Document:
    try:
        record = json.loads(line)
    except ValueError, RecursionError:
        return Document(source_position, error="the line is not one JSON object")
    return _parse_record(source_position, record if isinstance(record, dict) else {}, text_columns)


def _parse_record(
    source_position: str, record: Mapping[str, object], text_columns: tuple[str, ...]
) -> Document:
    """Use the first of `text_columns` that has a string, ignoring letter case."""
    fields = {name.casefold(): value for name, value in record.items()}
    for column in text_columns:
        if isinstance(text := fields.get(column), str):
            paragraphs = (paragraph for _, paragraph in _join_wrapped_lines(enumerate(text.splitlines())))
            return Document(source_position, "\n".join(paragraphs))
    return Document(
        source_position, error=f"it has no text in {text_columns[0]!r}; --text-column names another field"
    )


def _join_wrapped_lines(lines: Iterable[_NumberedLine]) -> Iterator[_NumberedLine]:
    """Yield each paragraph with its first line number. A long line that ends within a sentence is continued."""
    paragraph_lines: list[str] = []
    first_line_number = paragraph_length = 0
    for line_number, line in chain(lines, [(0, "")]):  # The empty line ends the last paragraph.
        if line:
            if not paragraph_lines:
                first_line_number = line_number
            paragraph_lines.append(line)
            paragraph_length += len(line)
        is_continued = len(line) >= _MIN_WRAPPED_LINE_LENGTH and not line.endswith(_SENTENCE_TERMINATORS)
        if paragraph_lines and not (is_continued and paragraph_length < MAX_LINE_LENGTH):
            yield first_line_number, " ".join(paragraph_lines)
            paragraph_lines, paragraph_length = [], 0

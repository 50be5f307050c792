"""Text files: decompression, decoding, line endings, and encoding a new version in the same way."""

import codecs
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import chardet
import pyarrow as pa

from ...core.errors import InputError
from ...core.storage_path import StoragePath
from ...core.text import format_for_message
from .options import ReadOptions

UNICODE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
CODE_PAGES = ["cp1252", "mac-roman", "cp1251", "cp1254", "cp932"]
TIE_RATIO = 1.01
"""Confidences within this ratio count as equal."""
BIG_ENDIAN_MARKS = {"utf-16": codecs.BOM_UTF16_BE, "utf-32": codecs.BOM_UTF32_BE}
SAMPLE_BYTES = 1 << 25
"""The length of the prefix from which the encoding is detected."""
BUFFER_BYTES = 1 << 20
GZIP_SUFFIX = ".gz"
LIST_SEPARATOR = " | "
NO_BREAK_SPACE = "\xa0"
NON_ASCII_WORD = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")


def get_line_ending(line: str) -> str:
    """Return the line ending of `line`, or "" if it has none."""
    return line[len(line.rstrip("\r\n")) :]


def get_format_suffix(source: StoragePath) -> str:
    """Return the suffix that selects the format of `source`: ".csv" for both a.csv and a.csv.gz."""
    if source.suffix == GZIP_SUFFIX:
        return source.with_name(source.name[: -len(GZIP_SUFFIX)]).suffix
    return source.suffix


@contextmanager
def _open_decompressed(source: StoragePath) -> Iterator[pa.NativeFile]:
    with source.open_reader() as stream:
        if source.suffix != GZIP_SUFFIX:
            yield pa.BufferedInputStream(stream, BUFFER_BYTES)  # On object storage, each read is a request.
            return
        try:
            yield pa.BufferedInputStream(pa.CompressedInputStream(stream, "gzip"), BUFFER_BYTES)
        except OSError as error:
            raise InputError(
                f"{source} cannot be read as gzip ({error}). Download or compress it again."
            ) from None


def read_decompressed_bytes(source: StoragePath, max_bytes: int | None = None) -> bytes:
    """Return the content of `source`, or its first `max_bytes`, decompressed if it is gzipped."""
    with _open_decompressed(source) as stream:
        return bytes(stream.read(max_bytes) if max_bytes else stream.readall())


def compress_like(source: StoragePath, content: bytes) -> bytes:
    """Return `content`, gzipped if `source` is. The result has no timestamp, so it is reproducible."""
    return gzip.compress(content, mtime=0) if source.suffix == GZIP_SUFFIX else content


@dataclass(frozen=True)
class TextFile:
    """A user's text file, which may be gzipped."""

    source: StoragePath
    options: ReadOptions

    @cached_property
    def encoding(self) -> str:
        """The encoding in `options`, or else the detected one."""
        if self.options.encoding:
            return self.options.encoding
        sample = read_decompressed_bytes(self.source, SAMPLE_BYTES)
        candidates = chardet.detect_all(
            sample,
            ignore_threshold=True,
            max_bytes=SAMPLE_BYTES,
            include_encodings=["ascii", *UNICODE_ENCODINGS, *CODE_PAGES],
            no_match_encoding="utf-8",
            compat_names=False,
        )
        # With few accents, as in "Décor", the code pages tie. Only old Macs end lines with a bare carriage return.
        tie_winner = "mac-roman" if b"\r" in sample and b"\n" not in sample else "cp1252"
        detected = max(
            candidates,
            key=lambda result: result["confidence"] * (TIE_RATIO if result["encoding"] == tie_winner else 1),
        )["encoding"]
        return "utf-8" if detected in ("ascii", None) else detected

    @property
    def warnings(self) -> list[str]:
        """A warning with a decoded example if a code page was detected: few words can fit several code pages."""
        if self.options.encoding or self.encoding.startswith("utf"):
            return []
        words = (
            match[0]
            for line in self.iter_lines()
            if not line.isascii() and (match := NON_ASCII_WORD.search(line))
        )
        return [
            f"{self.source} is not UTF-8 and was read as {self.encoding}, which gives "
            f"{format_for_message(next(words, ''))}. Is that wrong? {self._encoding_hint}"
        ]

    @property
    def _encoding_hint(self) -> str:
        return self.options.format_hint("encoding", "save the file as UTF-8")

    def iter_lines(self) -> Iterator[str]:
        """Yield the lines, with their line endings."""
        encoding = self.encoding
        try:
            with _open_decompressed(self.source) as stream:
                yield from io.TextIOWrapper(stream, encoding, newline="")
        except UnicodeError, LookupError:
            raise InputError(f"{self.source} is not text in {encoding}. {self._encoding_hint}") from None

    def read_text(self) -> str:
        """Return the whole text, with its line endings unchanged."""
        return "".join(self.iter_lines())

    @cached_property
    def newline(self) -> str:
        """The line ending of the first line."""
        return get_line_ending(next(self.iter_lines(), "")) or "\n"

    def list_properties(self) -> dict[str, str]:
        """Return what a new version of the file must preserve, apart from its text."""
        start = read_decompressed_bytes(self.source, 4)
        marks = (codecs.BOM_UTF8, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)
        return {"byte order mark": next((mark.hex() for mark in marks if start.startswith(mark)), "none")}

    def encode_lines(self, lines: Iterable[str]) -> bytes:
        """Return `lines` encoded like this file. A line without a line ending gets `newline`."""
        return self.encode_text(
            "".join(line if get_line_ending(line) else line + self.newline for line in lines)
        )

    def encode_text(self, text: str) -> bytes:
        """Return exactly `text`, with this file's encoding, byte order and compression."""
        encoding = codecs.lookup(self.encoding).name
        # Python's "utf-16" and "utf-32" read both byte orders, but write only the machine's.
        if encoding in BIG_ENDIAN_MARKS and read_decompressed_bytes(self.source, 4).startswith(
            BIG_ENDIAN_MARKS[encoding]
        ):
            text, encoding = "\ufeff" + text, f"{encoding}-be"
        try:
            return compress_like(self.source, text.encode(encoding))
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self.source} is saved as {self.encoding}, which cannot encode "
                f"{format_for_message(error.object[error.start : error.end])}. Save it as UTF-8 first."
            ) from None

"""Formula-safe CSV: no text in it runs as a formula when a spreadsheet opens the file."""

import codecs
import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ...core.storage_path import StoragePath
from .text_file import LIST_SEPARATOR

# The apostrophe is escaped too, so that unescaping is exact.
ESCAPED_FIRST_CHARACTER = r"[=+\-@\t\r']"
ESCAPE_PREFIX = re.compile(f"^'(?={ESCAPED_FIRST_CHARACTER})")


def write_csv(batches: Iterable[pa.Table], target: StoragePath) -> None:
    """Write `batches` as UTF-8 CSV with a byte order mark. The first, which may be empty, gives the header."""
    with target.open_atomic_writer() as stream:
        stream.write(codecs.BOM_UTF8)
        for batch_index, batch in enumerate(batches):
            names = list(map(escape_formula, batch.column_names))
            table = pa.table(list(map(_format_column, batch.columns)), names=names)
            csv.write_csv(table, stream, csv.WriteOptions(include_header=batch_index == 0))


def _format_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Round floats, join lists and escape text."""
    if pa.types.is_floating(column.type):
        return pc.round(column.cast(pa.float64()), 4).cast(pa.float32())
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), LIST_SEPARATOR)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.replace_substring_regex(column, f"^({ESCAPED_FIRST_CHARACTER})", r"'\1", max_replacements=1)
    return column


def escape_formula(cell: str) -> str:
    """Return `cell`, after an apostrophe if a spreadsheet could run it as a formula."""
    return f"'{cell}" if re.match(ESCAPED_FIRST_CHARACTER, cell) else cell


def unescape_formula(cell: str) -> str:
    """Return the text that `escape_formula` turned into `cell`."""
    return ESCAPE_PREFIX.sub("", cell)

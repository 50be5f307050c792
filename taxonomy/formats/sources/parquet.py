"""Parquet files. Writing preserves the schema, its metadata and the compression."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from ....core.errors import InputError
from ....core.storage_path import StoragePath
from ....core.text import format_for_message
from ..text_file import LIST_SEPARATOR
from .base import Row, RowEdit, RowSource, format_cell, merge_unedited_rows

ROWS_PER_BATCH = 8192
CODECS = {"SNAPPY", "GZIP", "BROTLI", "LZ4", "ZSTD"}


class ParquetSource(RowSource):
    """A Parquet file, streamed in batches."""

    format_description, row_unit, has_header = "Parquet table", "row", True

    def __init__(self, source: StoragePath) -> None:
        self.source = source

    def iter_raw_rows(self) -> Iterator[Row]:
        yield 0, self.read_arrow_schema().names
        row_count = 0
        for batch in self.iter_arrow_batches():
            columns = [map(format_cell, column.to_pylist()) for column in batch.columns]
            yield from enumerate(map(list, zip(*columns)), row_count + 1)
            row_count += len(batch)

    def read_arrow_schema(self) -> pa.Schema:
        with self._open_file() as file:
            return file.schema_arrow

    def iter_arrow_batches(self) -> Iterator[pa.RecordBatch]:
        with self._open_file() as file:
            yield from file.iter_batches(ROWS_PER_BATCH)

    @contextmanager
    def _open_file(self) -> Iterator[pq.ParquetFile]:
        try:
            with self.source.open_reader() as stream:
                yield pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.source} cannot be read as Parquet ({error}). Export it again.") from None

    def get_column_types(self) -> list[str]:
        return [
            f"{_get_writable_type(field.type)} {field.metadata or ''}" for field in self.read_arrow_schema()
        ]

    def list_file_properties(self) -> dict[str, str]:
        return {
            f"schema metadata {key!r}": repr(value)
            for key, value in (self.read_arrow_schema().metadata or {}).items()
        }

    def serialize_with_edits(self, edits: list[RowEdit]) -> bytes:
        return self.serialize_with_column_order(edits, [])

    def serialize_with_column_order(self, edits: list[RowEdit], column_order: list[int]) -> bytes:
        with self.source.open_reader() as stream:
            file = pq.ParquetFile(stream)
            table, codec = file.read(), file.metadata.row_group(0).column(0).compression
        header, *rows = merge_unedited_rows(range(len(table) + 1), edits)
        for column in sorted(header.cells):
            table = table.append_column(header.cells[column], pa.nulls(len(table), pa.string()))
        fields, arrays = [], []
        for column in column_order or range(table.num_columns):
            array = self._edit_column(table, column, rows)
            fields.append(table.field(column).with_type(array.type))
            arrays.append(array)
        output = pa.BufferOutputStream()
        edited_table = pa.table(arrays, schema=pa.schema(fields, table.schema.metadata))
        pq.write_table(edited_table, output, compression=codec if codec in CODECS else "NONE")
        return bytes(output.getvalue())

    def _edit_column(self, table: pa.Table, column: int, rows: list[RowEdit]) -> pa.ChunkedArray:
        """Return the column's values in the order of `rows`. Unedited values are never converted."""
        field, values = table.field(column), table.column(column)
        texts: list[str] = []
        indices = []
        for row in rows:
            if row.row_number and column not in row.cells:
                indices.append(row.row_number - 1)
            else:
                indices.append(len(table) + len(texts))
                texts.append(row.cells.get(column, ""))
        if any(texts):
            field = field.with_type(_get_writable_type(field.type))
        chunks = [*values.cast(field.type).chunks, *(self._parse_text(text, field) for text in texts)]
        return pa.chunked_array([pa.concat_arrays(chunks).take(indices)])

    def _parse_text(self, text: str, field: pa.Field) -> pa.Array:
        """Return an array of the one value that `text` stands for in a column of `field`."""
        if not text and field.nullable:
            return pa.nulls(1, field.type)
        is_list = pa.types.is_list(field.type) or pa.types.is_large_list(field.type)
        items = [item for item in text.split(LIST_SEPARATOR) if item]
        try:
            return (pa.array([items], pa.list_(pa.string())) if is_list else pa.array([text])).cast(
                field.type
            )
        except pa.ArrowException:
            raise InputError(
                f"{self.source}: the column {format_for_message(field.name)} has the type {field.type}, which "
                f"cannot store {format_for_message(text) if text else 'an empty cell'}. Nothing was written. "
                "Give the new concept a value of that type in that column of the decisions."
            ) from None


def _get_writable_type(column_type: pa.DataType) -> pa.DataType:
    """Return `column_type`, or a string type for a column that has no type because it has no values."""
    if pa.types.is_list(column_type):
        return pa.list_(pa.string()) if pa.types.is_null(column_type.value_type) else column_type
    return pa.string() if pa.types.is_null(column_type) else column_type

"""The user's extra columns: their Arrow types, those of Hive partitions, and their text for CSV and the page."""

import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from ...core.storage_path import StoragePath
from ..concepts import CONCEPT_SCHEMA
from ..source_paths import SOURCE_PATH_COLUMN
from .sources.base import RowSource, format_cell

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_INT32_TEXT = re.compile(r"0|-?[1-9][0-9]{0,8}")
"""An integer that converts back to the same text, unlike "007"."""


class ExtraColumnReader:
    """Reads the typed values of one file's extra columns, for rows in ascending order."""

    def __init__(
        self, row_source: RowSource | None, columns: dict[str, int], partition_values: dict[str, pa.Scalar]
    ) -> None:
        """`columns` has the index in `row_source` of each extra column, by its name in the output."""
        schema = row_source.read_arrow_schema() if row_source and columns else None
        self._columns = columns if schema else {}
        # A key that the file has as a column is omitted. One that a column of the queries has is renamed.
        used_names = {*CONCEPT_SCHEMA.names, SOURCE_PATH_COLUMN}
        self._partition_values = {
            f"{name}_" if name in used_names else name: value
            for name, value in partition_values.items()
            if name not in columns
        }
        self.types: dict[str, pa.DataType] = {
            name: replace_view_types(schema.field(column).type) if schema else pa.string()
            for name, column in columns.items()
        } | {name: value.type for name, value in self._partition_values.items()}
        """The type of each extra column and partition key. A format without types has strings."""
        self._batches: Iterator[pa.RecordBatch] = row_source.iter_arrow_batches() if row_source else iter(())
        self._buffer: pa.Table | None = None
        self._buffer_offset = 0

    def read_columns(self, row_numbers: Sequence[int | None]) -> dict[str, pa.Array | pa.ChunkedArray]:
        """Return the typed columns at the one-based `row_numbers`. Those of the file are null for None."""
        columns = {name: pa.repeat(value, len(row_numbers)) for name, value in self._partition_values.items()}
        if not self._columns:
            return columns
        end_row = max(filter(None, row_numbers), default=self._buffer_offset)
        while self._buffer is None or self._buffer_offset + len(self._buffer) < end_row:
            batch = next(self._batches)
            table = pa.table(
                {name: batch[column].cast(self.types[name]) for name, column in self._columns.items()}
            )
            self._buffer = table if self._buffer is None else pa.concat_tables([self._buffer, table])
        rows = self._buffer.take(pc.subtract(pa.array(row_numbers, pa.int64()), self._buffer_offset + 1))
        self._buffer, self._buffer_offset = self._buffer.slice(end_row - self._buffer_offset), end_row
        return columns | dict(zip(rows.column_names, rows.columns))


def parse_hive_partitions(directory: StoragePath, files: Sequence[StoragePath]) -> list[dict[str, pa.Scalar]]:
    """Return the values of the `key=value` directories between `directory` and each of `files`.

    As in pyarrow and Spark, a key whose values are all integers has the type int32.
    """
    texts_by_file = []
    for file in files:
        segments = [name.partition("=") for name in file.path.removeprefix(directory.path).split("/")[:-1]]
        texts_by_file.append(
            {
                unquote(key): None if text == _HIVE_NULL else unquote(text)
                for key, equals, text in segments
                if key and equals
            }
        )
    string_keys = {
        key
        for texts in texts_by_file
        for key, text in texts.items()
        if text is not None and not _INT32_TEXT.fullmatch(text)
    }
    return [
        {
            key: pa.scalar(text, pa.string()).cast(pa.string() if key in string_keys else pa.int32())
            for key, text in texts.items()
        }
        for texts in texts_by_file
    ]


def unify_column_types(readers: Iterable[ExtraColumnReader]) -> pa.Schema:
    """Return each extra column with the type that holds its values in all files, or else as strings."""
    types_by_name: dict[str, list[pa.DataType]] = {}
    for reader in readers:
        for name, column_type in reader.types.items():
            types_by_name.setdefault(name, []).append(column_type)
    return pa.schema({name: _unify_types(types) for name, types in types_by_name.items()})


def convert_column(
    column: pa.Array | pa.ChunkedArray, column_type: pa.DataType
) -> pa.Array | pa.ChunkedArray:
    """Return `column` with its type from `unify_column_types`."""
    if column.type == column_type:
        return column
    # An unsafe cast rounds an integer that a float cannot represent, where a safe one raises an error.
    return _format_column(column) if column_type == pa.string() else column.cast(column_type, safe=False)


def format_extra_columns(table: pa.Table, fixed_schema: pa.Schema) -> pa.Table:
    """Return `table` with each column that is not in `fixed_schema` as text, in which a null is ""."""
    return pa.table(
        {
            name: column if name in fixed_schema.names else _format_column(column)
            for name, column in zip(table.column_names, table.columns)
        }
    )


def replace_view_types(column_type: pa.DataType) -> pa.DataType:
    """Return `column_type` with its view types replaced. Polars uses them, and Arrow cannot select their rows."""
    if pa.types.is_list(column_type) or pa.types.is_large_list(column_type):
        list_type = pa.list_ if pa.types.is_list(column_type) else pa.large_list
        return list_type(column_type.value_field.with_type(replace_view_types(column_type.value_type)))
    if pa.types.is_fixed_size_list(column_type):
        return pa.list_(replace_view_types(column_type.value_type), column_type.list_size)
    if pa.types.is_dictionary(column_type):
        value_type = replace_view_types(column_type.value_type)
        return pa.dictionary(column_type.index_type, value_type, column_type.ordered)
    if pa.types.is_struct(column_type):
        return pa.struct([field.with_type(replace_view_types(field.type)) for field in column_type])
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        column_type, column_type
    )


def _format_column(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if column.type == pa.string():
        return pc.utf8_trim_whitespace(column.fill_null(""))
    return pa.array([format_cell(value).strip() for value in column.to_pylist()], pa.string())


def _unify_types(types: list[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema({"column": column_type}) for column_type in dict.fromkeys(types)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()

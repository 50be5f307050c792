"""Presents a data frame, an Arrow table or a Ray Dataset as a Parquet file, which every reader of tables accepts.

The libraries are recognized by their protocols, so that none of them is imported.
"""

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any, Protocol, TypeIs, runtime_checkable

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from .extra_columns import replace_view_types
from .sources.base import format_cell

_ROWS_PER_GROUP = 65_536


@runtime_checkable
class ArrowStream(Protocol):
    """An Arrow table or reader, or a data frame of pandas, Polars or DuckDB."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Return the PyCapsule of an Arrow stream."""


@runtime_checkable
class RayDataset(Protocol):
    """The part of `ray.data.Dataset` that is used."""

    @property
    def context(self) -> Any:
        """The dataset's settings."""

    def iter_batches(self, *, batch_size: int | None, batch_format: str | None) -> Iterable[Any]:
        """Execute the dataset, and yield its rows in batches."""


type Table = ArrowStream | RayDataset | Mapping[str, Iterable[object]]
"""Columns with names."""
type TableInput = PathLike | StoragePath | Table | Iterable[object]
"""A file or directory, a table, or a sequence of names or of records."""


@dataclass(frozen=True)
class _MemoryFile(StoragePath):
    """A read-only file that exists only in this process."""

    contents: pa.Buffer = field(compare=False, repr=False)

    def exists(self) -> bool:
        return True

    def is_directory(self) -> bool:
        return False

    def open_reader(self) -> pa.NativeFile:
        return pa.BufferReader(self.contents)


def resolve_table_input(source: TableInput, argument_name: str) -> StoragePath:
    """Return the path that `source` names, or else a file in memory with its rows.

    `argument_name`, such as "concepts", identifies the rows in messages. A Ray Dataset is executed once, and its
    batches are written to a temporary file as they arrive.
    """
    if is_path(source):
        return StoragePath.from_uri(source)
    label = f"<{argument_name}>"
    try:
        contents = (
            _spool_dataset(source) if isinstance(source, RayDataset) else _serialize_table(source, label)
        )
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        if type(error).__module__.startswith("ray."):
            raise  # A function of the user's dataset has failed.
        raise InputError(f"{label} cannot be converted to an Arrow table: {error}") from None
    return _MemoryFile(fs.LocalFileSystem(), f"{label}.parquet", label, contents)


def is_path(source: object) -> TypeIs[PathLike | StoragePath]:
    """Return whether `source` names a file or a directory."""
    return isinstance(source, str | os.PathLike | StoragePath)


def is_table(source: object) -> TypeIs[Table]:
    """Return whether `source` has named columns. A series or an array has not, though it is an Arrow stream."""
    is_single_column = isinstance(source, pa.ChunkedArray) or hasattr(type(source), "dtype")
    return isinstance(source, ArrowStream | RayDataset | Mapping) and not is_single_column


def list_elements(source: object, label: str) -> list[object]:
    """Return the values of a list, a series, an array or an iterator, as Python objects."""
    if is_path(source) or isinstance(source, bytes | Set) or not isinstance(source, Iterable):
        raise InputError(f"{label} must be a list or a table, and not a {type(source).__name__}.")
    return source.to_pylist() if isinstance(source, pa.Array | pa.ChunkedArray) else list(source)


def _serialize_table(source: object, label: str) -> pa.Buffer:
    if isinstance(source, Mapping):
        table = _convert_columns(source, label)
    elif not is_table(source):
        table = _convert_records(list_elements(source, label), label)
    elif hasattr(type(source), "reset_index"):
        table = _convert_pandas_frame(source, label)
    else:
        table = pa.table(source)
    table = table.cast(
        pa.schema([column.with_type(replace_view_types(column.type)) for column in table.schema])
    )
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=_ROWS_PER_GROUP)
    return sink.getvalue()


def _convert_pandas_frame(frame: Any, label: str) -> pa.Table:
    """Return the named levels of the index, and then the columns."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name)) for name in index_names] + list(frame.items())
    return _build_table(columns, label)


def _convert_columns(columns: Mapping[Any, Any], label: str) -> pa.Table:
    for name, values in columns.items():
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise InputError(
                f"{label} is a dict, so each value must be a column such as a list. "
                f"The value of {name!r} is a {type(values).__name__}."
            )
    return _build_table(list(columns.items()), label)


def _convert_records(elements: list[object], label: str) -> pa.Table:
    records = [
        _convert_record(element, f"{label}, row {number}") for number, element in enumerate(elements, 1)
    ]
    names = dict.fromkeys(name for record in records for name in record)
    return _build_table([(name, [record.get(name) for record in records]) for name in names], label)


def _convert_record(element: object, position: str) -> Mapping[str, object]:
    if isinstance(element, str):
        return {"name": element}
    if is_dataclass(element) and not isinstance(element, type):
        return asdict(element)
    if isinstance(element, Mapping):
        return element
    raise InputError(f"{position} must be a name, a Concept or a dict, and not {element!r}.")


def _build_table(columns: list[tuple[object, Any]], label: str) -> pa.Table:
    if not columns:
        raise InputError(f"{label} is empty.")
    return pa.table([_convert_column(values) for _, values in columns], [str(name) for name, _ in columns])


def _convert_column(values: Any) -> pa.Array | pa.ChunkedArray:
    try:
        return pa.array(values, from_pandas=True)
    except pa.ArrowException, TypeError, OverflowError:  # It mixes types, such as the ids 7 and "7a".
        return pa.array([_format_value(value) or None for value in values], pa.string())


def _format_value(value: object) -> str:
    try:
        return format_cell(pa.scalar(value, from_pandas=True).as_py())  # Arrow knows the nulls of pandas.
    except pa.ArrowException, TypeError, OverflowError:
        return str(value)


def _spool_dataset(dataset: RayDataset) -> pa.Buffer:
    """Return a Parquet file of the rows, mapped from a temporary file that is deleted with the buffer."""
    with tempfile.TemporaryFile() as batch_file, tempfile.TemporaryFile() as parquet_file:
        # Ray infers each batch's types by itself, so the common schema is known only after the last one.
        schemas = []
        for batch in _iter_ordered_batches(dataset):
            schemas.append(batch.schema)
            with pa.ipc.new_stream(batch_file, batch.schema) as batch_writer:
                batch_writer.write_table(batch)
        schema = pa.unify_schemas(schemas or [pa.schema({"name": pa.string()})], promote_options="permissive")
        batch_file.seek(0)
        with pq.ParquetWriter(parquet_file, schema) as writer:
            for _ in schemas:
                tables = [schema.empty_table(), pa.ipc.open_stream(batch_file).read_all()]
                writer.write_table(pa.concat_tables(tables, promote_options="permissive"))
        parquet_file.flush()
        return pa.py_buffer(mmap.mmap(parquet_file.fileno(), 0, access=mmap.ACCESS_READ))


def _iter_ordered_batches(dataset: RayDataset) -> Iterator[pa.Table]:
    """Yield the rows in the same order on each run. Ids that are row numbers, and resuming, depend on that."""
    execution_options = dataset.context.execution_options
    original_setting, execution_options.preserve_order = execution_options.preserve_order, True
    try:
        yield from dataset.iter_batches(batch_size=_ROWS_PER_GROUP, batch_format="pyarrow")
    finally:
        execution_options.preserve_order = original_setting

"""Parquet reads and writes at a `StoragePath`."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.parquet as pq

from .storage_path import StoragePath


def read_parquet(file: StoragePath, *, read_dictionary: list[str] | None = None) -> pa.Table:
    """Return the table in `file`, with the columns named in `read_dictionary` dictionary-encoded."""
    with file.open_reader() as stream:
        return pq.ParquetFile(stream, read_dictionary=read_dictionary).read()


def iter_row_groups(file: StoragePath) -> Iterator[pa.Table]:
    """Yield each row group of `file`: the tables that were passed to `write_parquet`."""
    with file.open_reader() as stream:
        parquet_file = pq.ParquetFile(stream)
        for row_group_index in range(parquet_file.num_row_groups):
            yield parquet_file.read_row_group(row_group_index)


def write_parquet(tables: Iterable[pa.Table], file: StoragePath, **writer_options: object) -> None:
    """Write each of `tables` as one row group, atomically.

    The first table, which may be empty, defines the schema. `writer_options` go to `pq.ParquetWriter`.
    """
    remaining_tables = iter(tables)
    first_table = next(remaining_tables)
    with (
        file.open_atomic_writer() as stream,
        pq.ParquetWriter(stream, first_table.schema, **writer_options) as writer,
    ):
        for table in chain([first_table], remaining_tables):
            writer.write_table(table, row_group_size=max(len(table), 1))

"""Streams new concepts (the queries) in blocks, from a file or a directory of files."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import count, groupby, islice
from operator import attrgetter
from typing import NamedTuple

import pyarrow as pa

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from ...core.text import normalize_text
from ..concepts import CONCEPT_SCHEMA, MAX_NAME_LENGTH
from ..graph import MAX_DEPTH
from ..source_paths import SOURCE_PATH_COLUMN
from ..taxonomy import PATH_SEPARATOR
from .documents.document import DOCUMENT_SUFFIXES
from .extra_columns import ExtraColumnReader, convert_column, parse_hive_partitions, unify_column_types
from .loader import LoadedTaxonomy, load_taxonomy_with_orphans
from .options import QueryReadOptions, ReadOptions
from .records import get_text_error
from .source_trees import detect_source_tree, is_tree_format
from .sources.base import pad_cells
from .sources.factory import (
    ARCHIVE_SUFFIXES,
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    open_row_source,
    require_existing_path,
)
from .sources.outline import BULLET
from .tabular.cells import decode_entities
from .tabular.column_detection import get_deepest_cell
from .tabular.header import Header, split_synonyms
from .tabular.path_syntax import split_path
from .tabular.query_columns import detect_query_columns
from .tabular.query_hierarchy import QueryHierarchy
from .text_file import NO_BREAK_SPACE

REJECT_SCHEMA = pa.schema(
    {"file": pa.string(), "line": pa.int64(), "id": pa.string(), "name": pa.string(), "reason": pa.string()}
)
QUERY_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    *DOCUMENT_SUFFIXES,
    *PARQUET_SUFFIXES,
    *WORKBOOK_SUFFIXES,
    *ARCHIVE_SUFFIXES,
)


@dataclass(frozen=True)
class ParsedQueryBlock:
    """Consecutive rows of the input."""

    table: pa.Table
    """`CONCEPT_SCHEMA`, then the user's extra columns, then `SOURCE_PATH_COLUMN` if the input has a hierarchy.

    Columns of Parquet files and of Hive partitions keep their types, and others are text. It has no rows if all were
    rejected.
    """
    rejects: pa.Table
    """`REJECT_SCHEMA`."""
    warnings: list[str]
    """About the files. Only the first block has any."""


class _RejectedRow(NamedTuple):
    file: str
    line: int | None
    id: str
    name: str
    reason: str


class _QueryRow(NamedTuple):
    values: tuple[str | list[str], ...]
    """The values of `CONCEPT_SCHEMA`, followed by the extra columns as text."""
    extra_reader: ExtraColumnReader
    line: int | None


class _Record(NamedTuple):
    """One row of a file, before its id is assigned and checked."""

    line: int | None
    id: str
    name: str
    description: str
    synonyms: list[str]
    extra_values: list[str]
    ancestors: list[str]
    error: str | None
    """Why it is rejected, as a phrase that follows "has"."""


class _TreeFile:
    """A taxonomy, whose concepts are the new ones."""

    has_ids = has_source_paths = True
    has_paths_as_names = False
    row_source = None

    def __init__(self, source: StoragePath, loaded: LoadedTaxonomy) -> None:
        self.source, self.warnings, self._taxonomy = source, loaded.warnings, loaded.taxonomy
        self.extra_columns: dict[str, int] = {}

    def iter_rows_above_header(self) -> Iterator[_RejectedRow]:
        """Yield nothing: a tree has no header."""
        return iter(())

    def iter_records(self, extra_names: list[str]) -> Iterator[_Record]:
        """Yield each concept, with the path of its first parent."""
        concepts, first_parents = self._taxonomy.concepts, self._taxonomy.graph.first_parents
        rows = zip(concepts.ids, concepts.names, concepts.descriptions, concepts.synonyms)
        for row, parent in zip(rows, first_parents):
            ancestors = split_path(self._taxonomy.format_path(parent), PATH_SEPARATOR)
            yield _Record(None, *row, [""] * len(extra_names), ancestors, None)


class _TableFile:
    """A list or table of new concepts, and the column of each field."""

    def __init__(self, header: Header) -> None:
        self.source, self.row_source, self.header = header.row_source.source, header.row_source, header
        head_rows = [row for row in header.row_source.read_head_rows() if row[0] not in header.titles]
        bullet_count = sum(len(cells) == 1 and bool(BULLET.match(cells[0])) for _, cells in head_rows)
        self.has_bullets = 2 * bullet_count > len(head_rows)
        filled_columns = {column for _, cells in head_rows for column, cell in enumerate(cells) if cell}
        body_rows = [
            cells for number, cells in head_rows if header.row_number is None or number > header.row_number
        ]
        self.columns = detect_query_columns(header, body_rows)
        self.hierarchy = QueryHierarchy(header, self.columns, body_rows)
        self.has_ids = self.columns.id is not None
        self.has_source_paths = self.hierarchy.has_source_paths
        self.has_paths_as_names = self.hierarchy.has_paths_as_names
        self.warnings = [*header.row_source.warnings, *self.columns.warnings]
        if len(header.names) > 1:
            self.warnings += header.format_skipped_rows(header.list_rows_above())
        self.extra_columns = self._name_extra_columns(filled_columns)

    def _name_extra_columns(self, filled_columns: set[int]) -> dict[str, int]:
        """Return the columns that have no role, by a name that is unique in the output."""
        names = self.header.names
        columns = [column for column, name in enumerate(names) if name or column in filled_columns]
        extra_columns: dict[str, int] = {}
        for column in columns or sorted(filled_columns):
            name = self.header.get_column_name(column) or f"column_{column + 1}"
            if column not in self.columns.list_field_columns() and name != SOURCE_PATH_COLUMN:
                while name in extra_columns or name in CONCEPT_SCHEMA.names:
                    name += "_"
                extra_columns[name] = column
        return extra_columns

    def iter_rows_above_header(self) -> Iterator[_RejectedRow]:
        """Reject the lines above the header of a plain list: that header may be a concept called "Name"."""
        if len(self.header.names) == 1:
            for line, cells in self.header.list_rows_above():
                yield _RejectedRow(
                    str(self.source), line, "", cells[0][:MAX_NAME_LENGTH], "a position above the header"
                )

    def iter_records(self, extra_names: list[str]) -> Iterator[_Record]:
        """Yield each row after the header, with its values of the columns `extra_names`."""
        columns = [*self.columns.list_field_columns(), *map(self.extra_columns.get, extra_names)]
        for line, cells in self.header.iter_body_rows():
            query_id, name, description, synonyms, *extra_values = (
                cells[column] if column is not None and column < len(cells) else "" for column in columns
            )
            if self.columns.levels:
                name = get_deepest_cell(pad_cells(cells, len(self.header.names)), self.columns.levels)
            if "&" in name:
                (name,) = decode_entities([name])
            name, description = name.replace(NO_BREAK_SPACE, " "), description.replace(NO_BREAK_SPACE, " ")
            if self.has_bullets and (bullet := BULLET.match(name)):
                name = name[bullet.end() :]
            name, ancestors = self.hierarchy.split_row(cells, name) if self.has_source_paths else (name, [])
            synonym_list = split_synonyms(synonyms.replace(NO_BREAK_SPACE, " "))
            error = self._get_row_error(line, cells, name, description) or _get_path_error(ancestors)
            yield _Record(line, query_id, name, description, synonym_list, extra_values, ancestors, error)

    def _get_row_error(self, line: int, cells: list[str], name: str, description: str) -> str | None:
        if self.header.is_comment(cells):
            return "the form of a comment or a total"
        if line in self.header.titles:
            return "the form of a title; if it is a concept, put a line 'name' above it"
        if self.header.has_excess_cells(cells):
            return "more cells than the header"
        return get_text_error(name, description)


def _get_path_error(ancestors: list[str]) -> str | None:
    if len(ancestors) >= MAX_DEPTH:
        return f"a path of more than {MAX_DEPTH} levels"
    if ancestors and max(map(len, ancestors)) > MAX_NAME_LENGTH:
        return f"a name longer than {MAX_NAME_LENGTH:,} characters on its path"
    return None


type _QueryFile = _TreeFile | _TableFile


def _open_query_file(source: StoragePath, options: ReadOptions) -> _QueryFile:
    if is_tree_format(source):
        return _TreeFile(source, load_taxonomy_with_orphans(source, options))
    header = Header.from_source(open_row_source(source, options), options)
    loaded = detect_source_tree(header, options)
    return _TreeFile(source, loaded) if loaded else _TableFile(header)


def iter_query_blocks(
    source: PathLike | StoragePath,
    options: ReadOptions = ReadOptions(),
    rows_per_block: int = 4096,
    add_ancestors: bool = False,
) -> Iterator[ParsedQueryBlock]:
    """Yield the new concepts in `source`. Every non-empty row is in a block's `table` or its `rejects`.

    With `add_ancestors`, each concept that occurs only as an ancestor in a list of paths follows the rows.
    """
    path = require_existing_path(source)
    paths = list(_iter_files(path))
    unread_paths = [file for file in paths if file != path and file.suffix not in QUERY_SUFFIXES]
    files = [
        _open_query_file(file, QueryReadOptions(**asdict(options)))
        for file in paths
        if file not in unread_paths
    ]
    extra_readers = [
        ExtraColumnReader(file.row_source, file.extra_columns, partition_values)
        for file, partition_values in zip(files, parse_hive_partitions(path, [file.source for file in files]))
    ]
    extra_schema = unify_column_types(extra_readers)
    path_fields = [pa.field(SOURCE_PATH_COLUMN, pa.string())] * any(file.has_source_paths for file in files)
    schema = pa.schema([*CONCEPT_SCHEMA, *extra_schema, *path_fields])
    rows = _iter_rows(files, extra_readers, extra_schema.names, add_ancestors)
    warnings = [warning for file in files for warning in file.warnings]
    if unread_paths:
        warnings.append(
            f"{len(unread_paths):,} file(s) with an unknown suffix are not read, such as {unread_paths[0]}."
        )

    # Rejected rows are buffered until the first valid one, so that an unusable file fails before any work.
    block: list[_QueryRow | _RejectedRow] = []
    for row in rows:
        block.append(row)
        if not isinstance(row, _RejectedRow):
            break
    else:
        cause = f" Line {block[0][1]} has {block[0][-1]}." if block else ""
        raise InputError(
            f"{path} contains no usable concept.{cause} Give one name a line, or a column 'name'."
        )
    while block := block + list(islice(rows, max(0, rows_per_block - len(block)))):
        yield ParsedQueryBlock(
            _build_query_table([row for row in block if isinstance(row, _QueryRow)], schema),
            _build_reject_table([row for row in block if isinstance(row, _RejectedRow)]),
            warnings,
        )
        block, warnings = [], []


def _iter_files(source: StoragePath) -> Iterator[StoragePath]:
    if not source.is_directory() or is_tree_format(source):
        yield source
        return
    for entry in source.list_directory():
        # Markers such as _SUCCESS, hidden files and Excel's lock files contain no concepts.
        if not entry.name.startswith((".", "_", "~$")):
            yield from _iter_files(entry)


def _iter_rows(
    files: list[_QueryFile],
    extra_readers: list[ExtraColumnReader],
    extra_names: list[str],
    add_ancestors: bool,
) -> Iterator[_QueryRow | _RejectedRow]:
    has_ids = any(file.has_ids for file in files)
    has_source_paths = any(file.has_source_paths for file in files)
    query_numbers = count(1)
    used_ids: set[str] = set()
    for file, extra_reader in zip(files, extra_readers):
        yield from file.iter_rows_above_header()
        records = file.iter_records(extra_names)
        if add_ancestors and file.has_paths_as_names:
            records = _append_ancestors(records)
        for record, query_number in zip(records, query_numbers):
            line, query_id, name, description, synonyms, extra_values, ancestors, error = record
            query_id = query_id or (f"row-{query_number}" if has_ids else str(query_number))
            if error or query_id in used_ids:
                reason = error or "an id used before"
                yield _RejectedRow(str(file.source), line, query_id, name[:MAX_NAME_LENGTH], reason)
                continue
            if has_ids:
                used_ids.add(query_id)
            if has_source_paths:
                extra_values.append(PATH_SEPARATOR.join(ancestors))
            yield _QueryRow((query_id, name, description, synonyms, *extra_values), extra_reader, line)


def _append_ancestors(records: Iterable[_Record]) -> Iterator[_Record]:
    """Yield `records`, and then one with its path as id for each ancestor that has none."""
    listed_keys = set()
    ancestor_paths: dict[tuple[str, ...], list[str]] = {}
    extra_count = 0
    for record in records:
        if not record.error:
            key = tuple(map(normalize_text, [*record.ancestors, record.name]))
            listed_keys.add(key)
            for depth in range(1, len(key)):
                ancestor_paths.setdefault(key[:depth], record.ancestors[:depth])
        extra_count = len(record.extra_values)
        yield record
    for key, (*ancestors, name) in ancestor_paths.items():
        if key not in listed_keys:
            path = PATH_SEPARATOR.join([*ancestors, name])
            yield _Record(None, path, name, "", [], [""] * extra_count, ancestors, None)


def _build_query_table(rows: list[_QueryRow], schema: pa.Schema) -> pa.Table:
    tables = []
    for extra_reader, file_rows in groupby(rows, key=attrgetter("extra_reader")):
        row_values, _, lines = zip(*file_rows)
        typed_columns = extra_reader.read_columns(lines)
        columns = []
        for field, values in zip(schema, zip(*row_values)):
            if field.name in typed_columns:
                columns.append(convert_column(typed_columns[field.name], field.type))
            elif field.type == pa.string() or field.name in CONCEPT_SCHEMA.names:
                columns.append(pa.array(values, field.type))
            else:  # Only other files have this column.
                columns.append(pa.nulls(len(values), field.type))
        tables.append(pa.table(columns, schema=schema))
    return pa.concat_tables(tables) if tables else schema.empty_table()


def _build_reject_table(rows: list[_RejectedRow]) -> pa.Table:
    return pa.Table.from_pylist([row._asdict() for row in rows], REJECT_SCHEMA)

"""Opens a user's file as the row source that its suffix selects."""

from ....core.errors import InputError
from ....core.storage_path import PathLike, StoragePath
from ..documents.document import DOCUMENT_SUFFIXES, JsonDocument
from ..options import ReadOptions
from ..text_file import TextFile, get_format_suffix
from .base import RowSource
from .delimited import DelimitedSource
from .json_records import JsonRecordSource

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
ARCHIVE_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".7z", ".tgz")


def require_existing_path(user_path: PathLike | StoragePath) -> StoragePath:
    """Return `user_path` as a `StoragePath`, or raise `InputError` if it is missing or unreadable."""
    path = StoragePath.from_uri(user_path)
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.is_directory():
            path.open_reader().close()
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error}") from None
    return path


def open_row_source(source: StoragePath, options: ReadOptions) -> RowSource:
    """Return the rows of `source`. A file with an unknown suffix is read as delimited text."""
    suffix = get_format_suffix(source)
    is_gzipped_binary = suffix != source.suffix and suffix in (*WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES, ".tar")
    if suffix in ARCHIVE_SUFFIXES or is_gzipped_binary:
        raise InputError(f"{source} is compressed. Unpack it first.")
    if suffix in WORKBOOK_SUFFIXES:
        from .workbook import WorkbookSource

        return WorkbookSource(source, options)
    if suffix in PARQUET_SUFFIXES:
        from .parquet import ParquetSource

        return ParquetSource(source)
    file = TextFile(source, options)
    if suffix in DOCUMENT_SUFFIXES:
        document = JsonDocument(file)
        return JsonRecordSource(document, document.content)
    return DelimitedSource(file)

"""Writes the matches as Parquet, CSV and the review page, and every other input row to `rejects.csv`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

import pyarrow as pa

from ...core.parquet_io import read_parquet, write_parquet
from ...core.storage_path import StoragePath
from ...taxonomy.mapping.match_schema import MATCH_SCHEMA
from ..output_directory import MATCHES_CSV_FILE, OutputDirectory
from ..report.modes import MATCH_MODE
from ..report.page import ReportSummary, write_report
from ..report.result_rows import convert_match_table
from .matching import MatchingJob, MatchInputs
from .query_staging import StagedQueries
from .results import (
    REJECTS_FILE,
    REPORT_FILE,
    get_temporary_directory,
    iter_text_tables,
    read_preview,
    write_editable_csv,
    write_rejects,
)

MATCHES_PARQUET_FILE = "matches.parquet"
MATCH_RESULT_FILES = (MATCHES_CSV_FILE, REJECTS_FILE, REPORT_FILE, MATCHES_PARQUET_FILE)


@dataclass(frozen=True)
class MatchSummary:
    """The return value of `match`."""

    output_directory: StoragePath
    matched_count: int
    """The number of items whose first row has a concept."""
    unmatched_count: int
    """The number of items that no concept fits."""
    rejected_count: int
    """The number of rows in `rejects.csv`."""
    preview: pa.Table
    """The first row of each of the first few items."""

    def read_table(self) -> pa.Table:
        """Return all of `matches.parquet`."""
        return read_parquet(self.output_directory / MATCHES_PARQUET_FILE)


def write_match_files(
    job: MatchingJob,
    inputs: MatchInputs,
    queries: StagedQueries,
    taxonomy_name: str,
    output_directory: OutputDirectory,
) -> MatchSummary:
    """Match the items of `job`, and write `MATCH_RESULT_FILES` to the temporary directory."""
    temporary_directory = get_temporary_directory(output_directory)
    parquet_file, unmatched_count = temporary_directory / MATCHES_PARQUET_FILE, 0

    def iter_counted_tables() -> Iterator[pa.Table]:
        nonlocal unmatched_count
        for table in job.iter_match_tables():
            unmatched_count += table["concept_id"].null_count
            yield table

    write_parquet(iter_counted_tables(), parquet_file)
    write_editable_csv(parquet_file, MATCH_SCHEMA, temporary_directory / MATCHES_CSV_FILE)
    rejected_count = write_rejects(queries.reject_files, temporary_directory)
    report_summary = ReportSummary(
        taxonomy_file_name=PurePath(taxonomy_name).name,
        queries_file_name=PurePath(queries.source_name).name,
        preset=inputs.model.config.preset,
        query_count=len(queries),
        rejected_row_count=rejected_count,
        run_id=job.fingerprint,
    )
    rows = map(convert_match_table, iter_text_tables(parquet_file, MATCH_SCHEMA))
    write_report(temporary_directory / REPORT_FILE, inputs.taxonomy, rows, report_summary, MATCH_MODE)
    return MatchSummary(
        output_directory.path,
        len(queries) - unmatched_count,
        unmatched_count,
        rejected_count,
        read_preview(parquet_file),
    )

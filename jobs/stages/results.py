"""Writes the suggestions as Parquet, CSV and the review page, and every other input row to `rejects.csv`.

All files are written to the work directory first. They replace an earlier run's files only when all are complete.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from ...core.hashing import compute_fingerprint
from ...core.parquet_io import iter_row_groups, read_parquet, write_parquet
from ...core.storage_path import StoragePath
from ...model.completion_model import CompletionModel
from ...model.placement import Placement
from ...model.postprocessing.precision_estimate import PrecisionEstimate
from ...model.postprocessing.suggestion_table import filter_by_confidence
from ...taxonomy.formats.csv_export import write_csv
from ...taxonomy.formats.extra_columns import format_extra_columns
from ...taxonomy.formats.queries import REJECT_SCHEMA
from ...taxonomy.suggestion_schema import SUGGESTION_SCHEMA
from ..context import JobContext
from ..output_directory import EDITABLE_CSV_FILES, SUGGESTIONS_CSV_FILE, OutputDirectory
from ..report.page import ReportSummary, write_report
from .feedback import compute_feedback_fingerprint
from .query_staging import StagedQueries, build_reject_table

SUGGESTIONS_PARQUET_FILE = "suggestions.parquet"
REPORT_FILE = "report.html"
REJECTS_FILE = "rejects.csv"
_SUGGESTION_RESULT_FILES = (SUGGESTIONS_CSV_FILE, REJECTS_FILE, REPORT_FILE, SUGGESTIONS_PARQUET_FILE)
_PREVIEW_ROW_COUNT = 8


@dataclass(frozen=True)
class SuggestionSummary:
    """The return value of `complete` and `suggest`."""

    folder: StoragePath
    """The output directory."""
    placed: int
    """The number of concepts with at least one suggestion."""
    rejected: int
    """The number of rows in `rejects.csv`."""
    preview: pa.Table
    """The top suggestion of each of the first few concepts."""

    def read_table(self) -> pa.Table:
        """Return all of `suggestions.parquet`."""
        return read_parquet(self.folder / SUGGESTIONS_PARQUET_FILE)


def write_result_files(
    block_results: Iterable[tuple[pa.Table, pa.Table]],
    queries: StagedQueries,
    model: CompletionModel,
    placement: Placement,
    taxonomy_name: str,
    output_directory: OutputDirectory,
    precision_estimates: Sequence[PrecisionEstimate] = (),
) -> SuggestionSummary:
    """Write the result files to the work directory. `block_results` yields each block's queries and suggestions."""
    temporary_directory = get_temporary_directory(output_directory)
    parquet_file = temporary_directory / SUGGESTIONS_PARQUET_FILE
    reject_files, placed_count = list(queries.reject_files), 0

    def iter_filtered_suggestions() -> Iterator[pa.Table]:
        nonlocal placed_count
        for block_index, (query_table, suggestions) in enumerate(block_results):
            suggestions = filter_by_confidence(suggestions, placement.min_confidence)
            is_placed = pc.is_in(query_table["id"], suggestions["query_id"].unique())
            unplaced_queries = query_table.filter(pc.invert(is_placed))
            placed_count += len(query_table) - len(unplaced_queries)
            if len(unplaced_queries):
                reason = f"no position with a confidence of {placement.min_confidence:g} or more"
                reject_file = temporary_directory / f"unplaced-{block_index}.parquet"
                write_parquet(
                    [build_reject_table(queries.source_name, unplaced_queries, reason)], reject_file
                )
                reject_files.append(reject_file)
            yield suggestions

    write_parquet(iter_filtered_suggestions(), parquet_file)
    write_editable_csv(parquet_file, SUGGESTION_SCHEMA, temporary_directory / SUGGESTIONS_CSV_FILE)
    rejected_count = write_rejects(reject_files, temporary_directory)

    feedback_fingerprints = [compute_feedback_fingerprint(model.feedback)] if model.feedback else []
    report_summary = ReportSummary(
        # Users share the page, so it names no directory.
        taxonomy_file_name=PurePath(taxonomy_name).name,
        queries_file_name=PurePath(queries.source_name).name,
        preset=model.config.preset,
        query_count=placed_count,
        rejected_row_count=rejected_count,
        # Browsers hold saved decisions under this id: it must not change for the same model and inputs.
        run_id=compute_fingerprint(
            model.id, queries.fingerprint, model.taxonomy.fingerprint, *feedback_fingerprints
        ),
        expected_metrics=model.validation_report.metrics,
        precision_estimates=precision_estimates,
        expected_note=model.validation_report.note,
    )
    write_report(
        temporary_directory / REPORT_FILE,
        model.taxonomy,
        iter_text_tables(parquet_file, SUGGESTION_SCHEMA),
        report_summary,
    )
    return SuggestionSummary(output_directory.path, placed_count, rejected_count, read_preview(parquet_file))


def publish_result_files(
    context: JobContext, file_names: Sequence[str] = _SUGGESTION_RESULT_FILES, /, **metadata: object
) -> None:
    """Move `file_names` from the temporary to the output directory, and write `run.json` with `metadata`."""
    output_directory = context.output_directory
    temporary_directory = get_temporary_directory(output_directory)
    output_directory.raise_if_edited()  # The user may have edited the earlier file while this job ran.
    with context.publish_results(**metadata):
        for file_name in file_names:
            if file_name in EDITABLE_CSV_FILES:
                output_directory.publish_editable_csv(temporary_directory / file_name)
            else:
                (temporary_directory / file_name).move_to(output_directory / file_name)


def get_temporary_directory(output_directory: OutputDirectory) -> StoragePath:
    """Return the directory in which the result files are written before they are published."""
    return output_directory.work_directory / "results"


def iter_text_tables(parquet_file: StoragePath, schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield each row group of a result, with the columns that are not in `schema` as text."""
    return (format_extra_columns(table, schema) for table in iter_row_groups(parquet_file))


def write_editable_csv(parquet_file: StoragePath, schema: pa.Schema, csv_file: StoragePath) -> None:
    """Write the rows of `parquet_file` to `csv_file`, with an empty column `decision`."""
    write_csv(map(_append_decision_column, iter_text_tables(parquet_file, schema)), csv_file)


def write_rejects(reject_files: Sequence[StoragePath], directory: StoragePath) -> int:
    """Write the rows of the Parquet `reject_files` to `rejects.csv` in `directory`, and return their count."""
    write_csv(chain([REJECT_SCHEMA.empty_table()], map(read_parquet, reject_files)), directory / REJECTS_FILE)
    return sum(len(read_parquet(file)) for file in reject_files)


def read_preview(parquet_file: StoragePath) -> pa.Table:
    """Return the rows of rank 1 of the first few queries."""
    return next(iter_row_groups(parquet_file)).filter(pc.field("rank") == 1).slice(0, _PREVIEW_ROW_COUNT)


def _append_decision_column(table: pa.Table) -> pa.Table:
    return table.append_column("decision", pa.nulls(len(table), pa.string()))

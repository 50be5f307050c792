"""Writes an audit as Parquet, CSV and the review page."""

from dataclasses import dataclass
from pathlib import PurePath

import pyarrow as pa
import pyarrow.compute as pc

from ...core.hashing import compute_fingerprint
from ...core.parquet_io import read_parquet, write_parquet
from ...core.storage_path import StoragePath
from ...model.completion_model import CompletionModel
from ...taxonomy.audit_schema import AUDIT_SCHEMA
from ..context import JobContext
from ..output_directory import AUDIT_CSV_FILE
from ..report.modes import AUDIT_MODE
from ..report.page import ReportSummary, write_report
from ..report.result_rows import convert_audit_table
from .completion_training import get_model_metadata
from .results import REPORT_FILE, get_temporary_directory, publish_result_files, write_editable_csv

AUDIT_PARQUET_FILE = "audit.parquet"
MIN_MISPLACED_CONFIDENCE = 0.5
_PREVIEW_ROW_COUNT = 8


@dataclass(frozen=True)
class AuditSummary:
    """The return value of `audit`."""

    output_directory: StoragePath
    concept_count: int
    misplaced_count: int
    """The number of concepts that are more probably misplaced than not."""
    duplicate_count: int
    """The number of duplicate pairs."""
    preview: pa.Table
    """The first few rows of `audit.parquet`."""

    def read_table(self) -> pa.Table:
        """Return all of `audit.parquet`."""
        return read_parquet(self.output_directory / AUDIT_PARQUET_FILE)


def publish_audit(
    context: JobContext, model: CompletionModel, table: pa.Table, taxonomy_name: str
) -> AuditSummary:
    """Write `table` to the work directory, and then replace the result files of an earlier run."""
    output_directory = context.output_directory
    temporary_directory = get_temporary_directory(output_directory)
    parquet_file = temporary_directory / AUDIT_PARQUET_FILE
    write_parquet([table], parquet_file)
    write_editable_csv(parquet_file, AUDIT_SCHEMA, temporary_directory / AUDIT_CSV_FILE)
    file_name = PurePath(taxonomy_name).name
    report_summary = ReportSummary(
        taxonomy_file_name=file_name,
        queries_file_name=file_name,
        preset=model.config.preset,
        query_count=len(table),
        rejected_row_count=0,
        run_id=compute_fingerprint(output_directory.command, model.id),
    )
    rows = convert_audit_table(table, model.taxonomy)
    write_report(temporary_directory / REPORT_FILE, model.taxonomy, [rows], report_summary, AUDIT_MODE)

    file_names = (AUDIT_CSV_FILE, REPORT_FILE, AUDIT_PARQUET_FILE)
    publish_result_files(context, file_names, **get_model_metadata(model), taxonomy=taxonomy_name)
    return AuditSummary(
        output_directory.path,
        concept_count=len(table),
        misplaced_count=len(table.filter(pc.field("confidence") >= MIN_MISPLACED_CONFIDENCE)),
        duplicate_count=len(table["duplicate_of"].drop_null()),
        preview=table.slice(0, _PREVIEW_ROW_COUNT),
    )

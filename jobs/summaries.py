"""The summaries that jobs print when they finish, from the command line and from Python."""

from rich.table import Table

from ..core.storage_path import StoragePath
from ..model.postprocessing.validation_report import ValidationReport
from ..taxonomy.source_paths import SOURCE_PATH_COLUMN
from ..taxonomy.taxonomy import PATH_SEPARATOR
from .output_directory import AUDIT_CSV_FILE, MATCHES_CSV_FILE, SUGGESTIONS_CSV_FILE
from .progress import ProgressReporter
from .stages.audit_results import AUDIT_PARQUET_FILE, AuditSummary
from .stages.evaluation import MetricsByKind, PresetSummary
from .stages.match_results import MATCHES_PARQUET_FILE, MatchSummary
from .stages.results import REJECTS_FILE, REPORT_FILE, SUGGESTIONS_PARQUET_FILE, SuggestionSummary
from .terminal_text import escape_terminal_text

_COMPARISON_METRICS = ("mr", "mrr", "recall@1", "recall@10", "hit@1")
_RELEASE_COMPARISON_METRICS = ("query_mrr", "hit@1", "hit@10", "calibration_error")


def print_validation_report(progress: ProgressReporter, report: ValidationReport) -> None:
    """Print the model's accuracy on the validation concepts, beside the cosine baseline."""
    if not report.metrics:
        progress.stdout.print("The taxonomy is too small to estimate the accuracy of the suggestions.")
        return
    percents = {name: f"{value:.0%}" for name, value in report.metrics.items()}
    table = Table(f"On {report.concept_count:,} held-out concepts", "This model", "Cosine", box=None)
    table.add_row("Hit@1 (correct position first)", percents["hit@1"], percents["cosine_hit@1"])
    table.add_row("Hit@10 (correct position in top 10)", percents["hit@10"], percents["cosine_hit@10"])
    table.add_row("Parent Hit@1", percents["parent_hit@1"])
    progress.stdout.print("", table, " Real additions are often harder than held-out concepts.")


def print_suggestion_summary(progress: ProgressReporter, summary: SuggestionSummary) -> None:
    """Print the top suggestions of the first concepts, the counts, and the paths of the result files."""
    table = Table("New concept", "Parent", "Child", "Confidence", "Note", box=None)
    for row in summary.preview.to_pylist():
        note = ""
        if row["duplicate_of"]:
            note = f"duplicate of {row['duplicate_path'].rpartition(PATH_SEPARATOR)[2]}?"
        elif row["new_parent_id"]:
            note = (
                f"{'source parent:' if row.get(SOURCE_PATH_COLUMN) else 'or under'} {row['new_parent_name']}"
            )
        parent = _shorten_path(row["parent_path"])
        cells = (row["query_name"], parent, row["child_name"] or "", f"{row['confidence']:.0%}", note)
        table.add_row(*map(escape_terminal_text, cells))
    progress.stdout.print("", table, "")

    directory = summary.folder
    progress.print_result(f"Placed {summary.placed:,} {'concept' if summary.placed == 1 else 'concepts'}.")
    progress.print_result(f"  Review:      {directory / REPORT_FILE}")
    progress.print_result(f"  Suggestions: {directory / SUGGESTIONS_CSV_FILE} and {SUGGESTIONS_PARQUET_FILE}")
    _print_rejected_count(progress, summary.rejected, directory)


def print_match_summary(progress: ProgressReporter, summary: MatchSummary) -> None:
    """Print the best matches of the first items, the counts, and the paths of the result files."""
    table = Table("Item", "Concept", "Confidence", box=None)
    for row in summary.preview.to_pylist():
        concept = _shorten_path(row["concept_path"]) if row["concept_id"] else "(none fits)"
        table.add_row(*map(escape_terminal_text, (row["query_name"], concept, f"{row['confidence']:.0%}")))
    progress.stdout.print("", table, "")

    directory, item_count = summary.output_directory, summary.matched_count + summary.unmatched_count
    progress.print_result(f"Matched {summary.matched_count:,} of {item_count:,} item(s).")
    progress.print_result(f"  Review:      {directory / REPORT_FILE}")
    progress.print_result(f"  Matches:     {directory / MATCHES_CSV_FILE} and {MATCHES_PARQUET_FILE}")
    _print_rejected_count(progress, summary.rejected_count, directory)


def print_audit_summary(progress: ProgressReporter, summary: AuditSummary) -> None:
    """Print the most probably misplaced concepts, the counts, and the paths of the result files."""
    table = Table("Concept", "Parent", "Better parent", "Misplaced", box=None)
    for row in summary.preview.to_pylist():
        parents = map(_shorten_path, (row["old_parent_path"], row["suggested_parent_path"]))
        table.add_row(*map(escape_terminal_text, (row["concept_name"], *parents, f"{row['confidence']:.0%}")))
    progress.stdout.print("", table, "")

    directory = summary.output_directory
    progress.print_result(
        f"Of {summary.concept_count:,} concepts, {summary.misplaced_count:,} are probably misplaced, "
        f"and {summary.duplicate_count:,} may duplicate another."
    )
    progress.print_result(f"  Review:      {directory / REPORT_FILE}")
    progress.print_result(f"  Audit:       {directory / AUDIT_CSV_FILE} and {AUDIT_PARQUET_FILE}")


def _print_rejected_count(progress: ProgressReporter, rejected_count: int, directory: StoragePath) -> None:
    if rejected_count:
        progress.print_result(
            f"  Rejected:    {rejected_count:,}, with reasons, in {directory / REJECTS_FILE}"
        )


def print_metrics(progress: ProgressReporter, metrics_by_kind: MetricsByKind) -> None:
    """Print one row for each metric, and one column for each kind of query."""
    table = Table("", *(kind.replace("_", "-") for kind in metrics_by_kind), box=None)
    for name in metrics_by_kind["all"]:
        cells = (
            _format_metric(name, metrics[name]) if name in metrics else ""
            for metrics in metrics_by_kind.values()
        )
        table.add_row(name, *cells)
    progress.stdout.print("", table, "")


def print_comparison(
    progress: ProgressReporter, summary_by_preset: dict[str, PresetSummary], is_against_release: bool
) -> None:
    """Print each preset's mean and standard deviation over seeds, and its range of epoch counts."""
    metric_names = _RELEASE_COMPARISON_METRICS if is_against_release else _COMPARISON_METRICS
    table = Table("", *metric_names, "epochs", box=None, pad_edge=False)
    for preset, summary in summary_by_preset.items():
        cells = []
        for name in metric_names:
            cell = _format_metric(name, summary["mean"][name])
            if (standard_deviation := summary["spread"][name]) is not None:
                cell += f" ±{_format_metric(name, standard_deviation)}"
            cells.append(cell)
        min_epochs, max_epochs = min(summary["epochs"]), max(summary["epochs"])
        epoch_range = str(min_epochs) if min_epochs == max_epochs else f"{min_epochs}-{max_epochs}"
        table.add_row(escape_terminal_text(preset), *cells, epoch_range)
    progress.stdout.print("", table, "")


def _format_metric(name: str, value: float) -> str:
    digit_count = {"queries": 0, "mr": 1}.get(name, 3)
    return f"{value:,.{digit_count}f}"


def _shorten_path(path: str) -> str:
    """Return the last two levels of `path`."""
    return PATH_SEPARATOR.join(path.split(PATH_SEPARATOR)[-2:]) or "(top level)"

"""Writes `report.html`: the template with its style, scripts and data inlined."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from typing import Any

import jinja2
import pyarrow as pa
from pydantic.alias_generators import to_camel

from ...core.storage_path import StoragePath
from ...model.postprocessing.precision_estimate import PrecisionEstimate
from ...taxonomy.editing.decisions import ACCEPT_WORDS, REJECT_WORDS
from ...taxonomy.taxonomy import Taxonomy
from . import page_data
from .modes import AUDIT_MODE, SUGGEST_MODE, ReviewMode

SCRIPT_NAMES = (
    *("dom", "text", "taxonomy", "queries", "storage", "decisions", "view", "branches"),
    *("list", "explanation", "option_card", "detail", "picker_search", "picker", "plot", "auto_accept"),
    *("csv", "export", "import_parser", "import", "actions", "shortcuts", "main"),
)
"""The scripts are concatenated in this order, and share one scope."""


@dataclass(frozen=True)
class ReportSummary:
    """What the page states about the run. The template reads these fields by name."""

    taxonomy_file_name: str
    queries_file_name: str
    preset: str
    query_count: int
    """The number of queries with a suggestion, including those that the page omits."""
    rejected_row_count: int
    """The number of rows in `rejects.csv`."""
    run_id: str
    """A fingerprint of the inputs and the model. The browser saves decisions under it."""
    expected_metrics: dict[str, float] = field(default_factory=dict)
    """Validation metrics by name, such as "hit@1". May be empty."""
    expected_note: str = ""
    """A caveat that is shown above `expected_metrics`."""
    precision_estimates: Sequence[PrecisionEstimate] = ()
    """From the user's earlier decisions. Without them, the page states no precision."""


def write_report(
    target: StoragePath,
    taxonomy: Taxonomy,
    suggestions: Iterable[pa.Table],
    summary: ReportSummary,
    mode: ReviewMode = SUGGEST_MODE,
) -> None:
    """Write the page to `target`.

    `suggestions` must be ordered by query and then by rank, with no query split between tables. Only the tables
    that the page needs are read. `result_rows` converts the results of the other modes.
    """
    selection = page_data.select_page_rows(suggestions)
    data: dict[str, Any] = page_data.build_page_data(taxonomy, selection.rows, mode is AUDIT_MODE) | {
        "mode": {to_camel(name): value for name, value in asdict(mode).items()},
        "runId": summary.run_id,
        "queriesFileName": summary.queries_file_name,
        "precisionEstimates": page_data.encode_precision_estimates(summary.precision_estimates),
        "acceptWords": sorted(ACCEPT_WORDS),
        "rejectWords": sorted(REJECT_WORDS),
    }
    page = _load_template().render(
        summary=summary,
        mode=mode,
        data=data,
        shown_query_count=len(data["queries"]["ids"]),
        has_truncated_ranks=selection.has_truncated_ranks,
        max_ranks=page_data.MAX_RANKS,
        concept_count=len(taxonomy),
        shown_concept_count=len(data["taxonomy"]["ids"]),
        style=_read_asset("page.css"),
        script="\n".join(_read_asset(f"{name}.js") for name in SCRIPT_NAMES),
    )
    target.write_bytes(page.encode(errors="replace"))  # A file name may not be valid Unicode.


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters.update(
        format_number="{:,}".format, format_percent="{:.0%}".format, csp_hash=_compute_csp_hash
    )
    return environment.from_string(_read_asset("page.html"))


def _read_asset(file_name: str) -> str:
    return files().joinpath(file_name).read_text(encoding="utf-8")


def _compute_csp_hash(source: str) -> str:
    """Return the Content-Security-Policy hash that allows an inline script or style."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()

"""Parses reviewed matches: a filled-in `matches.csv`, the review page's export, or a table of labeled items."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from ...core.text import format_for_message, normalize_text
from ..editing.decisions import ACCEPT_WORDS, REJECT_WORDS
from ..formats.csv_export import unescape_formula
from ..formats.options import FixedReadOptions
from ..formats.sources.factory import open_row_source, require_existing_path
from ..formats.tabular.aliases import normalize_header
from ..formats.tabular.header import Header
from ..taxonomy import PATH_SEPARATOR

_HEADERS_BY_FIELD = {
    "query_id": ("query_id", "id"),
    "name": ("query_name", "name", "title"),
    "description": ("query_description", "description"),
    "source_path": ("source_path", "path"),
    "concept_id": ("concept_id",),
    "concept_path": ("concept_path",),
    "decision": ("decision",),
}
"""For each field, the first of its headers that the file has is read."""


class Verdict(StrEnum):
    """What a reviewer says about an item and a concept. The first five are SKOS's mapping relations."""

    EXACT = "exact"
    CLOSE = "close"
    BROAD = "broad"
    """The concept is broader than the item."""
    NARROW = "narrow"
    RELATED = "related"
    NONE = "none"
    """No concept fits the item."""
    REJECT = "reject"


_VERDICT_BY_WORD = (
    dict.fromkeys(ACCEPT_WORDS, Verdict.CLOSE)
    | dict.fromkeys(REJECT_WORDS, Verdict.REJECT)
    | {verdict.value: verdict for verdict in Verdict}
)


class ReviewedMatch(NamedTuple):
    """One decided row. A field whose column the file lacks is empty."""

    source_position: str
    query_id: str
    name: str
    description: str
    source_path: str
    """The item's ancestors in its source."""
    concept_id: str
    """Empty for `Verdict.NONE`, and for a rejected "no concept fits"."""
    concept_path: str
    verdict: Verdict


def read_reviewed_matches(source: PathLike | StoragePath) -> list[ReviewedMatch]:
    """Return the decided rows of a table. If it has no column `decision`, every row is accepted.

    Raises:
        InputError: A required column is missing, a row is invalid, or no row is decided.
    """
    path = require_existing_path(source)
    if path.is_directory():
        raise InputError(f"{path} is a directory. Pass a file, such as a filled-in matches.csv.")
    matches = list(
        _iter_matches(Header.from_source(open_row_source(path, FixedReadOptions()), FixedReadOptions()))
    )
    if not matches:
        raise InputError(
            f"{path} has no reviewed match. Write 'accept' in the column 'decision' of the correct rows."
        )
    return matches


def _find_columns(header: Header) -> dict[str, int]:
    names = list(map(normalize_header, header.names))
    index_by_field = {
        field: names.index(name)
        for field, headers in _HEADERS_BY_FIELD.items()
        for name in map(normalize_header, reversed(headers))
        if name in names
    }
    for field in ("name", "concept_id"):
        if field not in index_by_field:
            raise header.build_error(
                f"there is no column {field!r}. Use a filled-in matches.csv, the review page's export, "
                "or a table with the columns 'name' and 'concept_id'."
            )
    if "decision" not in index_by_field and {"rank", "confidence"} <= set(names):
        raise header.build_error("these matches are not reviewed: there is no column 'decision'.")
    return index_by_field


def _iter_matches(header: Header) -> Iterator[ReviewedMatch]:
    index_by_field = _find_columns(header)
    default_cells = dict.fromkeys(_HEADERS_BY_FIELD, "")
    if "decision" not in index_by_field:
        default_cells["decision"] = "accept"
    has_full_paths = normalize_header("source_path") not in map(normalize_header, header.names)
    for row_number, raw_cells in header.iter_body_rows():
        source_position = header.row_source.format_source_position(row_number)
        if header.has_excess_cells(raw_cells):
            raise InputError(
                f"{source_position}: more cells than the header. Quote any text that contains the delimiter."
            )
        cells = default_cells | {
            field: unescape_formula(raw_cells[index])
            for field, index in index_by_field.items()
            if index < len(raw_cells)
        }
        if not (decision := cells.pop("decision")):
            continue
        if (verdict := _VERDICT_BY_WORD.get(normalize_text(decision))) is None:
            raise InputError(
                f"{source_position}: {format_for_message(decision)} is not a decision. "
                f"Write accept, {', '.join(Verdict)}."
            )
        if verdict is Verdict.NONE or (not cells["concept_id"] and verdict is not Verdict.REJECT):
            verdict, cells["concept_id"], cells["concept_path"] = Verdict.NONE, "", ""
        if has_full_paths:
            path = PATH_SEPARATOR + cells["source_path"]
            cells["source_path"] = path.removesuffix(PATH_SEPARATOR + cells["name"]).removeprefix(
                PATH_SEPARATOR
            )
        yield ReviewedMatch(source_position, verdict=verdict, **cells)

"""Parses a reviewer's decisions: the review page's export, or suggestions.csv with a `decision` column."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from ...core.text import format_for_message, normalize_text
from ..formats.csv_export import unescape_formula
from ..formats.options import FixedReadOptions
from ..formats.queries import NO_BREAK_SPACE
from ..formats.records import get_text_error
from ..formats.sources.factory import open_row_source, require_existing_path
from ..formats.tabular.aliases import match_role, normalize_header
from ..formats.tabular.cells import decode_entities
from ..formats.tabular.header import Header
from ..formats.text_file import LIST_SEPARATOR
from ..source_paths import SOURCE_PATH_COLUMN
from ..suggestion_schema import SUGGESTION_SCHEMA, USER_COLUMN_PREFIX

ACCEPT_WORDS = {"accept", "yes", "y", "x", "1", "true"}
REJECT_WORDS = {"reject", "no", "n", "0", "false"}
REQUIRED_COLUMNS = ["query_id", "parent_id", "decision"]
KNOWN_COLUMNS = [
    *SUGGESTION_SCHEMA.names,
    SOURCE_PATH_COLUMN,
    "old_parent_id",
    "old_parent_path",
    "auto_accepted",
    "decision",
]
AUDIT_COLUMNS = {
    "concept_id": "query_id",
    "concept_name": "query_name",
    "suggested_parent_id": "parent_id",
    "suggested_parent_path": "parent_path",
}
"""The known column that each of these stands for, in a file that has no `query_id`."""
AUDIT_DECISIONS = dict.fromkeys(ACCEPT_WORDS, "move") | {"keep": "reject"}
"""The decision that each of these words stands for in such a file."""


class AcceptedPosition(NamedTuple):
    """The position on one accepted row. An empty `parent_id` is the root, unless `parent_query_id` is set."""

    source_position: str
    parent_id: str = ""
    parent_path: str = ""
    children: tuple[tuple[str, str], ...] = ()
    """The id of each child, and its name if the row has it."""
    parent_query_id: str = ""
    """The query id of a parent that is itself a new concept."""
    is_duplicate: bool = False
    """Whether the row flags the concept as a duplicate of an existing one."""


@dataclass
class AcceptedConcept:
    """A new concept, with all its accepted positions."""

    query_id: str
    name: str
    description: str
    synonyms: list[str]
    extra_columns: dict[str, str]
    is_auto_accepted: bool = False
    """Whether a confidence threshold accepted it, so that no reviewer has confirmed its position."""
    positions: list[AcceptedPosition] = field(default_factory=list)


class MergeDecision(NamedTuple):
    """Records `synonyms`, which are a query's name and its own synonyms, on an existing concept."""

    source_position: str
    target_id: str
    target_path: str
    synonyms: list[str]


class MoveDecision(NamedTuple):
    """Gives an existing concept the parent in `position`. `name` and `old_parent_id` may be empty."""

    concept_id: str
    name: str
    old_parent_id: str
    position: AcceptedPosition


class Rejection(NamedTuple):
    """One rejected row."""

    query_id: str
    name: str
    description: str
    synonyms: list[str]
    position: AcceptedPosition | None
    """None if the row rejects the concept and names no position."""


@dataclass
class Decisions:
    """The contents of a decisions file."""

    accepted: dict[str, AcceptedConcept] = field(default_factory=dict)
    """By query id, parents before their children."""
    merges: dict[str, MergeDecision] = field(default_factory=dict)
    """By query id."""
    moves: list[MoveDecision] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    rejected_ids: set[str] = field(default_factory=set)
    """The queries that have a rejected row and no other decision."""
    undecided_ids: set[str] = field(default_factory=set)
    query_ids: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    """How the file was read: a detected code page, or sheets that were skipped."""


class _DecisionRow(NamedTuple):
    source_position: str
    cells: dict[str, str]
    """Has every key in `KNOWN_COLUMNS`."""
    extra_columns: dict[str, str]

    def build_error(self, cause: str) -> InputError:
        return InputError(f"{self.source_position}: {cause}")


def read_decisions(source: PathLike | StoragePath) -> Decisions:
    """Return the decisions in a table of any supported format.

    Raises:
        InputError: A required column is missing, a row is invalid, or two rows contradict each other.
    """
    header = _read_header(source)
    decisions = Decisions(warnings=list(header.row_source.warnings))
    is_accepted_by_position: dict[tuple[str, str, str], bool] = {}
    for row in _expand_branches(header):
        query_id, decision = row.cells["query_id"], normalize_text(row.cells["decision"])
        decisions.query_ids.add(query_id)
        if not decision:
            continue
        if decision in REJECT_WORDS:
            decisions.rejected_ids.add(query_id)
            decisions.rejections.append(_parse_rejection(row))
        elif not query_id:
            raise row.build_error("this accepted row has no query_id. Correct it.")
        elif decision == "merge":
            _add_merge(decisions, row)
            continue
        elif decision == "move":
            decisions.moves.append(_parse_move(row))
        else:
            _add_accepted_position(decisions, row, _parse_position(row, decision))
        is_accepted = decision not in REJECT_WORDS
        position_key = query_id, row.cells["parent_id"], row.cells["child_id"]
        if is_accepted_by_position.setdefault(position_key, is_accepted) != is_accepted:
            name = format_for_message(row.cells["query_name"] or query_id)
            raise row.build_error(f"this position for {name} is both accepted and rejected.")

    if decisions.merges and _is_audit(header):
        decisions.warnings.append(
            "A merge only records synonyms. Delete the merged concepts from the result by hand."
        )
    _raise_if_merged_and_accepted(decisions)
    decisions.accepted = _sort_parents_first(decisions)
    decided_ids = {*decisions.accepted, *decisions.merges, *(move.concept_id for move in decisions.moves)}
    decisions.rejected_ids -= decided_ids
    decisions.undecided_ids = decisions.query_ids - decided_ids - decisions.rejected_ids - {""}
    return decisions


def _read_header(source: PathLike | StoragePath) -> Header:
    path = require_existing_path(source)
    if path.is_directory():
        raise InputError(f"{path} is a directory. Pass the decisions file, such as suggestions.csv.")
    return Header.from_source(open_row_source(path, FixedReadOptions()), FixedReadOptions())


def _iter_rows(header: Header) -> Iterator[_DecisionRow]:
    index_by_column = _find_known_columns(header)
    decision_by_word = AUDIT_DECISIONS if _is_audit(header) else {}
    extra_header_by_index = {
        index: _restore_user_header(unescape_formula(name))
        for index, name in enumerate(header.names)
        if name and index not in index_by_column.values()
    }
    for row_number, raw_cells in header.iter_body_rows():
        cell_by_index = dict(enumerate(map(unescape_formula, raw_cells)))
        known_cells = {column: cell_by_index.get(index, "") for column, index in index_by_column.items()}
        word = known_cells["decision"]
        known_cells["decision"] = decision_by_word.get(normalize_text(word), word)
        row = _DecisionRow(
            header.row_source.format_source_position(row_number),
            dict.fromkeys(KNOWN_COLUMNS, "") | known_cells,
            {name: cell_by_index.get(index, "") for index, name in extra_header_by_index.items()},
        )
        if header.has_excess_cells(raw_cells):
            raise row.build_error("more cells than the header. Quote any text that contains the delimiter.")
        is_blank = (
            "query_name" in known_cells and not known_cells["query_name"] and not known_cells["decision"]
        )
        if not is_blank:  # A row of totals, for example, is not an undecided concept.
            yield row


def _expand_branches(header: Header) -> Iterator[_DecisionRow]:
    """Yield the rows, with each decision `branch` replaced by decisions on its concept and those below it.

    A possible duplicate is merged. Otherwise the branch's root is accepted, and the others go under their
    `new_parent_id`. A concept that has a decision of its own keeps it; a rejected one ends the branch.
    """
    first_rows: dict[str, _DecisionRow] = {}
    child_ids: dict[str, dict[str, None]] = defaultdict(dict)
    words_by_id: dict[str, set[str]] = defaultdict(set)
    pending_ids = []
    for row in _iter_rows(header):
        query_id, decision = row.cells["query_id"], normalize_text(row.cells["decision"])
        if parent_id := row.cells["new_parent_id"]:
            child_ids[parent_id][query_id] = None
            first_rows.setdefault(query_id, row)
        if decision:
            words_by_id[query_id].add(decision)
        if decision == "branch":
            pending_ids.append(query_id)
            row = _with_branch_decision(row, "accept")
        yield row
    while pending_ids:
        for query_id in child_ids.pop(pending_ids.pop(), {}):
            if query_id not in words_by_id:
                yield _with_branch_decision(first_rows[query_id], "family")
            if query_id not in words_by_id or words_by_id[query_id] - REJECT_WORDS:
                pending_ids.append(query_id)


def _with_branch_decision(row: _DecisionRow, decision: str) -> _DecisionRow:
    return row._replace(cells=row.cells | {"decision": "merge" if row.cells["duplicate_of"] else decision})


def _restore_user_header(name: str) -> str:
    """Return `input_rank` as `rank`. A source's `input_parent_id` keeps its prefix: it must fill no parent column."""
    user_name = name.removeprefix(USER_COLUMN_PREFIX)
    return user_name if user_name.casefold() in KNOWN_COLUMNS and not match_role(user_name) else name


def _is_audit(header: Header) -> bool:
    names = set(map(normalize_header, header.names))
    return normalize_header("query_id") not in names and normalize_header("concept_id") in names


def _find_known_columns(header: Header) -> dict[str, int]:
    """Return the index of each known column. A second column with the same header is an extra column."""
    names = [normalize_header(name) for name in header.names]
    aliases = {column: column for column in KNOWN_COLUMNS}
    is_audit = _is_audit(header)
    if is_audit:
        aliases |= AUDIT_COLUMNS
    index_by_column = {
        column: names.index(normalize_header(alias))
        for alias, column in aliases.items()
        if normalize_header(alias) in names
    }
    for column in REQUIRED_COLUMNS if is_audit else [*REQUIRED_COLUMNS, "query_name"]:
        if column not in index_by_column:
            raise header.build_error(
                f"there is no column {format_for_message(column)}. Use the review page's export, or "
                "suggestions.csv with a column 'decision' that has 'accept' on the rows to apply."
            )
    return index_by_column


def _split_list(cell: str) -> list[str]:
    return [item for part in cell.split(LIST_SEPARATOR) if (item := part.strip())]


def _parse_position(row: _DecisionRow, decision: str) -> AcceptedPosition:
    cells = row.cells
    if decision == "family":
        if not cells["new_parent_id"]:
            raise row.build_error("'family' needs a new_parent_id, and this row has none. Use 'accept'.")
        return AcceptedPosition(row.source_position, parent_query_id=cells["new_parent_id"])
    if decision == "all":
        if not cells["takes_over"]:
            raise row.build_error("'all' needs ids in takes_over, and this row has none. Use 'accept'.")
        children = [(child_id, "") for child_id in _split_list(cells["takes_over"])]
    elif decision in ACCEPT_WORDS:
        children = [(cells["child_id"], cells["child_name"])] if cells["child_id"] else []
    else:
        raise row.build_error(
            f"{format_for_message(cells['decision'])} is not a decision. "
            "Write accept, all, family, branch, merge, move or reject."
        )
    return AcceptedPosition(
        row.source_position,
        cells["parent_id"],
        cells["parent_path"],
        tuple(children),
        is_duplicate=bool(cells["duplicate_of"]),
    )


def _parse_rejection(row: _DecisionRow) -> Rejection:
    cells = row.cells
    # Empty ids are the top level in suggestions.csv, which has ranks, and no position in the page's export.
    has_position = cells["parent_id"] or cells["child_id"] or cells["rank"]
    position = _parse_position(row, "accept") if has_position else None
    synonyms = _split_list(cells["query_synonyms"])
    return Rejection(cells["query_id"], cells["query_name"], cells["query_description"], synonyms, position)


def _parse_move(row: _DecisionRow) -> MoveDecision:
    cells = row.cells
    position = AcceptedPosition(
        row.source_position,
        cells["parent_id"],
        cells["parent_path"],
        parent_query_id="" if cells["parent_id"] else cells["new_parent_id"],
    )
    return MoveDecision(cells["query_id"], cells["query_name"], cells["old_parent_id"], position)


def _parse_concept(row: _DecisionRow) -> AcceptedConcept:
    text_columns = ("query_name", "query_description", "query_synonyms")
    texts = decode_entities([row.cells[column] for column in text_columns])
    name, description, synonym_list = (text.replace(NO_BREAK_SPACE, " ").strip() for text in texts)
    if error := get_text_error(name, description):
        raise row.build_error(f"this accepted row has {error}. Correct it.")
    synonyms = list(dict.fromkeys(_split_list(synonym_list)))
    is_auto_accepted = normalize_text(row.cells["auto_accepted"]) in ACCEPT_WORDS
    return AcceptedConcept(
        row.cells["query_id"], name, description, synonyms, row.extra_columns, is_auto_accepted
    )


def _add_accepted_position(decisions: Decisions, row: _DecisionRow, position: AcceptedPosition) -> None:
    parsed = _parse_concept(row)
    concept = decisions.accepted.setdefault(parsed.query_id, parsed)
    if concept.name != parsed.name:
        raise row.build_error(
            f"the query_id {format_for_message(concept.query_id)} is named {format_for_message(parsed.name)} "
            f"here, but {format_for_message(concept.name)} at {concept.positions[0].source_position}. "
            "Give each concept one name and its own id."
        )
    concept.positions.append(position)


def _add_merge(decisions: Decisions, row: _DecisionRow) -> None:
    concept = _parse_concept(row)
    target_id = row.cells["duplicate_of"]
    if not target_id:
        raise row.build_error(
            "'merge' needs an existing concept's id in duplicate_of, and this row has none."
        )
    synonyms = [concept.name, *concept.synonyms]
    merge = MergeDecision(row.source_position, target_id, row.cells["duplicate_path"], synonyms)
    first_merge = decisions.merges.setdefault(concept.query_id, merge)
    if first_merge.target_id != target_id:
        raise row.build_error(
            f"{format_for_message(concept.name)} is merged into another concept at "
            f"{first_merge.source_position}. Clear one of the decisions."
        )


def _raise_if_merged_and_accepted(decisions: Decisions) -> None:
    for query_id, merge in decisions.merges.items():
        if concept := decisions.accepted.get(query_id):
            raise InputError(
                f"{merge.source_position}: {format_for_message(concept.name)} is merged here, but accepted at "
                f"{concept.positions[0].source_position}. Clear one of the decisions."
            )


def _sort_parents_first(decisions: Decisions) -> dict[str, AcceptedConcept]:
    accepted = decisions.accepted
    named_positions = [(move.name or move.concept_id, move.position) for move in decisions.moves]
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(accepted, ()))
    for concept in accepted.values():
        for position in concept.positions:
            named_positions.append((concept.name, position))
            if position.parent_query_id in accepted:
                sorter.add(concept.query_id, position.parent_query_id)
    for name, position in named_positions:
        parent_query_id = position.parent_query_id
        if parent_query_id and parent_query_id not in accepted and parent_query_id not in decisions.merges:
            raise InputError(
                f"{position.source_position}: {format_for_message(name)} goes under the new concept "
                f"{format_for_message(parent_query_id)}, which is not accepted. Accept that one too."
            )
    try:
        return {query_id: accepted[query_id] for query_id in sorter.static_order()}
    except CycleError as error:
        members = [accepted[query_id] for query_id in error.args[1]]
        cycle = " > ".join(format_for_message(member.name) for member in members)
        raise InputError(
            f"{members[0].positions[0].source_position}: the family {cycle} is a cycle. "
            "Accept a position in the taxonomy for one of them."
        ) from None

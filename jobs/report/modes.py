"""What differs between the review of suggestions, of matches and of an audit: the wording, and the export's layout.

The page holds the same decisions in every mode. `accept` chooses a target concept, and `reject` chooses none.
"""

from dataclasses import dataclass, field

from ..output_directory import AUDIT_CSV_FILE, MATCHES_CSV_FILE, SUGGESTIONS_CSV_FILE


@dataclass(frozen=True)
class ReviewMode:
    """The template and the scripts read these fields by name."""

    name: str
    results_file: str
    query_noun: str
    list_title: str
    option_title: str
    target_label: str
    """Precedes the name of an accepted target."""
    pick_noun: str
    """What the picker chooses."""
    accept_label: str
    accepted_label: str
    reject_label: str
    rejected_label: str
    field_by_column: dict[str, str]
    """The export's columns, and the column of a suggestion export whose value each has."""
    word_by_kind: dict[str, str] = field(default_factory=dict)
    """The words in the export's `decision` column that differ from the decision's kind."""


_SUGGESTION_COLUMNS = (
    *("query_id", "query_name", "query_description", "parent_id", "parent_path", "child_id", "child_name"),
    *(
        "new_parent_id",
        "decision",
        "query_synonyms",
        "duplicate_of",
        "duplicate_path",
        "rank",
        "auto_accepted",
    ),
)

SUGGEST_MODE = ReviewMode(
    name="suggest",
    results_file=SUGGESTIONS_CSV_FILE,
    query_noun="concept",
    list_title="New concepts",
    option_title="Suggestion",
    target_label="Under",
    pick_noun="position",
    accept_label="Accept",
    accepted_label="Accepted",
    reject_label="Reject",
    rejected_label="Rejected",
    field_by_column={column: column for column in _SUGGESTION_COLUMNS},
)
MATCH_MODE = ReviewMode(
    name="match",
    results_file=MATCHES_CSV_FILE,
    query_noun="item",
    list_title="Items",
    option_title="Match",
    target_label="Matches",
    pick_noun="concept",
    accept_label="Accept",
    accepted_label="Accepted",
    reject_label="None fits",
    rejected_label="No match",
    field_by_column={
        "query_id": "query_id",
        "query_name": "query_name",
        "query_description": "query_description",
        "concept_id": "parent_id",
        "concept_path": "parent_path",
        "decision": "decision",
        "auto_accepted": "auto_accepted",
    },
    word_by_kind={"reject": "none"},
)
AUDIT_MODE = ReviewMode(
    name="audit",
    results_file=AUDIT_CSV_FILE,
    query_noun="concept",
    list_title="Concepts",
    option_title="Parent",
    target_label="Move under",
    pick_noun="parent",
    accept_label="Move",
    accepted_label="Moved",
    reject_label="Keep",
    rejected_label="Kept",
    field_by_column={
        "concept_id": "query_id",
        "concept_name": "query_name",
        "suggested_parent_id": "parent_id",
        "suggested_parent_path": "parent_path",
        "decision": "decision",
        "duplicate_of": "duplicate_of",
        "duplicate_path": "duplicate_path",
        "auto_accepted": "auto_accepted",
    },
    word_by_kind={"accept": "move", "reject": "keep"},
)

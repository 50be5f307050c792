"""The user's decisions on earlier queries. They adjust suggestions and confidences without retraining."""

from dataclasses import dataclass
from typing import NamedTuple

from ..taxonomy.concepts import Concepts
from .text.embedding_table import EmbeddingTable


class DecidedPosition(NamedTuple):
    """A position, by concept ids, so that it stays valid when the taxonomy changes."""

    parent_id: str | None
    """None for the top level."""
    child_id: str | None = None
    """None for a leaf position."""


class QueryDecision(NamedTuple):
    """Everything that the user decided about one query. Positions with an id that the taxonomy lacks are skipped."""

    accepted: tuple[DecidedPosition, ...] = ()
    """For a query under another new concept: that concept's nearest existing ancestors."""
    rejected: tuple[DecidedPosition, ...] = ()
    applied_id: str | None = None
    """The id of the concept that the query became, if the decision was applied to the taxonomy."""


@dataclass(frozen=True)
class Feedback:
    """Decided queries. A later query is identified with one of them by its case-folded name."""

    concepts: Concepts
    decisions: list[QueryDecision]
    """One for each of `concepts`."""
    embeddings: EmbeddingTable
    """The projected embeddings of the model's `build_query_sentences(concepts)`."""

    def __len__(self) -> int:
        return len(self.decisions)

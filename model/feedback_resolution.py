"""Resolves decisions and an earlier release against one taxonomy, whether or not the decisions were applied."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ..core.text import normalize_term
from ..taxonomy.concepts import Concepts
from ..taxonomy.editing.concept_finder import ConceptFinder, ConceptReference
from ..taxonomy.editing.decisions import AcceptedConcept, AcceptedPosition, Decisions, Rejection
from ..taxonomy.graph import LEAF
from ..taxonomy.holdout import build_holdout_split
from ..taxonomy.releases import Position
from ..taxonomy.taxonomy import PATH_SEPARATOR, Taxonomy
from .feedback import DecidedPosition, Feedback, QueryDecision


@dataclass
class _DecidedQuery:
    """What is known about one query, in nodes of the taxonomy."""

    query_id: str
    name: str
    description: str
    synonyms: list[str]
    accepted: set[Position] = field(default_factory=set)
    rejected: set[Position] = field(default_factory=set)
    applied_node: int | None = None

    @property
    def accepted_parents(self) -> set[int]:
        return {parent for parent, _ in self.accepted}

    def inherit_decisions(self, earlier: _DecidedQuery) -> None:
        """Keep each decision of `earlier` that this query does not contradict."""
        self.accepted = self.accepted or earlier.accepted - self.rejected
        self.rejected |= earlier.rejected - self.accepted


class FeedbackResolver:
    """Collects feedback from several sources. Where two contradict each other, the one added later holds."""

    def __init__(self, taxonomy: Taxonomy, accepted_names: Iterable[str]) -> None:
        """`accepted_names` are the names of the accepted concepts of all the sources that will be added."""
        self.unresolved_decisions: list[str] = []
        """Identifies each decision that refers to a concept that the taxonomy lacks, for messages."""
        self._taxonomy = taxonomy
        self._finder = ConceptFinder(taxonomy)
        self._accepted_names = set(map(normalize_term, accepted_names))
        self._queries_by_name: dict[str, list[_DecidedQuery]] = defaultdict(list)

    def add_applied_nodes(self, nodes: np.ndarray) -> None:
        """Add concepts of the taxonomy as examples, such as the additions since an earlier release."""
        queries = _list_queries(self._taxonomy.concepts.take_rows(nodes))
        for query, node in zip(queries, nodes.tolist()):
            query.applied_node = node
        self._add_queries(queries)

    def add_stored_feedback(self, feedback: Feedback, stored_taxonomy: Taxonomy) -> None:
        """Add a model's feedback, whose ids are those of `stored_taxonomy`."""

        def find_node(concept_id: str | None) -> int | None:
            if concept_id is None:
                return self._taxonomy.graph.root
            path = stored_taxonomy.format_path(stored_taxonomy.node_by_id[concept_id])
            return self._finder.find_node(ConceptReference(concept_id, path))

        def resolve_positions(positions: Iterable[DecidedPosition]) -> set[Position]:
            pairs = [(find_node(parent), find_node(child) if child else LEAF) for parent, child in positions]
            return {
                (parent, child)
                for parent, child in pairs
                if parent is not None and child is not None and self._is_position(parent, child)
            }

        queries = _list_queries(feedback.concepts)
        for query, decision in zip(queries, feedback.decisions):
            query.accepted = resolve_positions(decision.accepted)
            query.rejected = resolve_positions(decision.rejected)
            if decision.applied_id:
                query.applied_node = find_node(decision.applied_id)
            elif decision.accepted:
                query.applied_node = self._find_applied_node(query)
            if not (query.accepted or query.rejected or query.applied_node is not None):
                self.unresolved_decisions.append(f"the model's decision on {query.name!r}")
        self._add_queries(queries)

    def add_decisions(self, decisions: Decisions) -> None:
        """Add the accepted and the rejected positions of one file.

        An auto-accepted position is the model's own prediction, so it is not an example.
        """
        query_by_id: dict[str, _DecidedQuery] = {}
        parents_by_query_id = {
            query_id: self._find_parents(ConceptReference(merge.target_id, merge.target_path))
            for query_id, merge in decisions.merges.items()
        }
        """The nodes that stand for a query when another query is accepted under it."""
        for concept in decisions.accepted.values():
            query = _create_query(concept)
            if not concept.is_auto_accepted:
                query_by_id[concept.query_id] = query
            positions_by_row = [self._resolve_accepted(row, parents_by_query_id) for row in concept.positions]
            query.accepted = set().union(*positions_by_row)
            query.applied_node = self._find_applied_node(query)
            if query.applied_node is None:
                parents_by_query_id[concept.query_id] = query.accepted_parents
                self.unresolved_decisions += [
                    row.source_position
                    for row, positions in zip(concept.positions, positions_by_row)
                    if not positions
                ]
            else:
                parents_by_query_id[concept.query_id] = {query.applied_node}
        for rejection in decisions.rejections:
            if not rejection.position:
                continue
            if rejection.name and (position := self._resolve_rejected(rejection.position)):
                query_by_id.setdefault(rejection.query_id, _create_query(rejection)).rejected.add(position)
            else:
                self.unresolved_decisions.append(rejection.position.source_position)
        self._add_queries(query_by_id.values())

    def build_decisions(self) -> tuple[Concepts, list[QueryDecision]]:
        """Return the decided queries and their decisions. No accepted position has an applied concept in it."""
        queries = [query for homonyms in self._queries_by_name.values() for query in homonyms]
        parents_by_node, children_by_node = self._find_undecided_relatives(queries)
        ids: list[str | None] = [*self._taxonomy.concepts.ids, None]  # The root and `LEAF` both index None.

        def convert_positions(positions: Iterable[Position]) -> tuple[DecidedPosition, ...]:
            return tuple(DecidedPosition(ids[parent], ids[child]) for parent, child in sorted(positions))

        decisions = []
        for query in queries:
            applied_node = query.applied_node
            pairs = query.accepted if applied_node is None else {(applied_node, applied_node)}
            accepted = {
                position
                for parent, child in pairs
                for position in product(
                    parents_by_node.get(parent, [parent]), children_by_node.get(child, [child])
                )
            }
            applied_id = None if applied_node is None else ids[applied_node]
            decisions.append(
                QueryDecision(convert_positions(accepted), convert_positions(query.rejected), applied_id)
            )
        concepts = Concepts(
            [query.query_id for query in queries],
            [query.name for query in queries],
            [query.description for query in queries],
            [query.synonyms for query in queries],
        )
        return concepts, decisions

    def _add_queries(self, queries: Iterable[_DecidedQuery]) -> None:
        """Add the queries of one source. Each replaces the earlier ones of its name, unless those are other nodes."""
        queries = [
            query for query in queries if query.accepted or query.rejected or query.applied_node is not None
        ]
        for query in queries:
            homonyms = self._queries_by_name[query.name.casefold()]
            for earlier in [other for other in homonyms if other.applied_node in (None, query.applied_node)]:
                query.inherit_decisions(earlier)
                homonyms.remove(earlier)
        for query in queries:
            self._queries_by_name[query.name.casefold()].append(query)

    def _find_applied_node(self, query: _DecidedQuery) -> int | None:
        return self._finder.find_applied_node(
            query.query_id, query.name, query.accepted_parents, self._accepted_names
        )

    def _find_parents(self, reference: ConceptReference) -> set[int]:
        """Return the concept's node, or else its parents if it is an earlier source's query that was not applied."""
        if (node := self._finder.find_node(reference)) is not None:
            return {node}
        earlier_queries = self._queries_by_name.get(reference.label.split(PATH_SEPARATOR)[-1].casefold(), [])
        return earlier_queries[0].accepted_parents if len(earlier_queries) == 1 else set()

    def _find_children(self, row: AcceptedPosition, parent: int) -> list[int]:
        nodes = (self._finder.find_node(ConceptReference(*child), parent) for child in row.children)
        return [node for node in nodes if node is not None]

    def _resolve_accepted(
        self, row: AcceptedPosition, parents_by_query_id: dict[str, set[int]]
    ) -> set[Position]:
        """A row whose children no longer resolve is still an example of its parent."""
        if row.parent_query_id:
            parents = parents_by_query_id[row.parent_query_id]
        else:
            parents = self._find_parents(ConceptReference(row.parent_id, row.parent_path))
        return {(parent, child) for parent in parents for child in self._find_children(row, parent) or [LEAF]}

    def _resolve_rejected(self, row: AcceptedPosition) -> Position | None:
        parent = self._finder.find_node(ConceptReference(row.parent_id, row.parent_path))
        if parent is None:
            return None
        children = self._find_children(row, parent) if row.children else [LEAF]
        return (parent, children[0]) if children else None

    def _is_position(self, parent: int, child: int) -> bool:
        return child == LEAF or parent in self._taxonomy.graph.ancestors[child]

    def _find_undecided_relatives(
        self, queries: Sequence[_DecidedQuery]
    ) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
        """Return each applied node's nearest ancestors, and nearest descendants or `LEAF`, that are not applied."""
        applied_nodes = sorted({query.applied_node for query in queries if query.applied_node is not None})
        if not applied_nodes:
            return {}, {}
        split = build_holdout_split(self._taxonomy, np.array(applied_nodes))
        retained_nodes = np.delete(np.arange(self._taxonomy.graph.node_count), applied_nodes)
        full_nodes = np.append(retained_nodes, LEAF)  # `LEAF` indexes itself.
        return (
            {node: full_nodes[split.parents[index]].tolist() for index, node in enumerate(applied_nodes)},
            {node: full_nodes[split.children[index]].tolist() for index, node in enumerate(applied_nodes)},
        )


def _create_query(row: AcceptedConcept | Rejection) -> _DecidedQuery:
    return _DecidedQuery(row.query_id, row.name, row.description, row.synonyms)


def _list_queries(concepts: Concepts) -> list[_DecidedQuery]:
    return list(map(_DecidedQuery, concepts.ids, concepts.names, concepts.descriptions, concepts.synonyms))

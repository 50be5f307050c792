"""Builds the patch for a set of decisions, and validates it against the current taxonomy."""

from collections import defaultdict

import numpy as np

from ...core.errors import InputError
from ...core.text import format_for_message, normalize_term, normalize_text
from ..cycles import find_cycles
from ..formats.loader import LoadedTaxonomy
from ..patch import ROOT_ID, Addition, Move, TaxonomyPatch
from .decisions import AcceptedConcept, AcceptedPosition, Decisions, MergeDecision, MoveDecision
from .id_allocator import IdAllocator
from .position_resolver import STALE_DECISION_HINT, PositionResolver


class PatchBuilder:
    """Converts decisions to a `TaxonomyPatch`.

    A decision that the taxonomy already satisfies changes nothing, so applying decisions twice is harmless.
    An accepted concept counts as present if its parent has a child of the same name.
    """

    def __init__(self, loaded: LoadedTaxonomy, decisions: Decisions) -> None:
        self.present_ids: list[str] = []
        """The concepts of the decisions that needed no change. `build_patch` fills it."""
        self.warnings: list[str] = []
        self._taxonomy = loaded.taxonomy
        self._decisions = decisions
        self._has_ids = loaded.records.has_ids
        self._allows_homonyms = self._has_ids and any(self._taxonomy.concepts.descriptions)
        self._patch = TaxonomyPatch(self._taxonomy)
        self._allocator = IdAllocator(loaded.records, decisions.query_ids)
        self._resolver = PositionResolver(loaded, decisions, self._patch)
        self._id_by_query_id: dict[str, str] = {}
        self._source_position_by_id: dict[str, str] = {}
        self._parent_ids: dict[str, set[str]] = defaultdict(set)
        for concept_id, parent_id in zip(loaded.records.ids, loaded.records.parents):
            self._parent_ids[concept_id].add(parent_id)
        self._is_tree = all(len(parent_ids - {ROOT_ID}) < 2 for parent_ids in self._parent_ids.values())

    def build_patch(self) -> TaxonomyPatch:
        """Return the patch, or raise `InputError` with the row of a stale or conflicting decision."""
        for query_id, merge in self._decisions.merges.items():
            self._id_by_query_id[query_id] = self._add_merge(merge)
        for concept in self._decisions.accepted.values():
            self._insert_concept(concept)
        for move in self._decisions.moves:
            self._add_move(move)
        self._raise_if_cyclic()
        return self._patch

    def _format_name(self, concept_id: str) -> str:
        return format_for_message(self._patch.get_name(concept_id))

    def _resolve_parent(self, position: AcceptedPosition, child_name: str) -> str:
        if position.parent_query_id:
            return self._id_by_query_id[position.parent_query_id]
        return self._resolver.resolve_parent(position, child_name)

    def _insert_concept(self, concept: AcceptedConcept) -> None:
        row_parent_ids = [self._resolve_parent(position, concept.name) for position in concept.positions]
        parent_ids = list(dict.fromkeys(row_parent_ids))
        if len(parent_ids) > 1 and (self._is_tree or ROOT_ID in parent_ids):
            second_position = concept.positions[row_parent_ids.index(parent_ids[1])]
            raise InputError(
                f"{second_position.source_position}: {format_for_message(concept.name)} is accepted under another "
                f"parent at {concept.positions[0].source_position}, and can have only one here. "
                "Clear one of the decisions."
            )
        concept_id = self._find_duplicate(concept, parent_ids)
        if concept_id is None:
            concept_id = self._add_concept(concept, parent_ids)
        else:
            self.present_ids.append(concept_id)
        self._id_by_query_id[concept.query_id] = concept_id

        for parent_id, position in zip(row_parent_ids, concept.positions):
            self._source_position_by_id.setdefault(concept_id, position.source_position)
            if parent_id not in self._parent_ids[concept_id] and self._may_relink(
                concept, position, concept_id
            ):
                self._add_edge(Move(concept_id, None, parent_id))
            for row_id, name in position.children:
                child_id = self._resolver.resolve_concept(position.source_position, "child", row_id, name)
                is_applied = child_id == concept_id or concept_id in self._parent_ids[child_id]
                if (
                    not is_applied
                    and self._may_relink(concept, position, concept_id)
                    and self._may_reparent(position, concept_id)
                ):
                    self._reparent_child(position, parent_id, concept_id, child_id)

    def _may_relink(self, concept: AcceptedConcept, position: AcceptedPosition, concept_id: str) -> bool:
        """Return False, with a warning, if the query duplicates an existing concept that has another id."""
        if concept_id in self._patch.additions or concept_id == concept.query_id:
            return True
        self.warnings.append(
            f"{position.source_position}: {self._format_name(concept_id)} is already in the taxonomy, so this row "
            "moved nothing. To give an existing concept another parent, use the decision 'move'."
        )
        return False

    def _may_reparent(self, position: AcceptedPosition, concept_id: str) -> bool:
        """Return False, with a warning, if the row flags its concept as a duplicate."""
        if position.is_duplicate:
            self.warnings.append(
                f"{position.source_position}: {self._format_name(concept_id)} is a possible duplicate, so this row "
                "moved nothing. Use the decision 'merge', or clear duplicate_of if it is another concept."
            )
        return not position.is_duplicate

    def _find_duplicate(self, concept: AcceptedConcept, parent_ids: list[str]) -> str | None:
        for parent_id in parent_ids:
            for sibling_id in self._resolver.find_children(parent_id, concept.name):
                if not self._is_homonym(concept, sibling_id):
                    return sibling_id
        return None

    def _is_homonym(self, concept: AcceptedConcept, sibling_id: str) -> bool:
        """Return whether ids and descriptions distinguish `concept` from a sibling of the same name."""
        if sibling_id in self._patch.additions:
            description = self._patch.additions[sibling_id].description
        else:
            description = self._taxonomy.concepts.descriptions[self._taxonomy.node_by_id[sibling_id]]
        descriptions = {normalize_text(description), normalize_text(concept.description)} - {""}
        return self._allows_homonyms and sibling_id != concept.query_id and len(descriptions) > 1

    def _add_concept(self, concept: AcceptedConcept, parent_ids: list[str]) -> str:
        node = self._taxonomy.node_by_id.get(concept.query_id)
        if node is not None and self._has_ids and self._taxonomy.concepts.names[node] == concept.name:
            raise InputError(
                f"{concept.positions[0].source_position}: {format_for_message(concept.name)} is already in the "
                f"taxonomy with this id, at {format_for_message(self._taxonomy.format_path(node))}. "
                "Clear the decision, or change it to 'move'."
            )
        concept_id = self._allocator.allocate_id(concept.query_id, concept.name, parent_ids[0])
        self._patch.additions[concept_id] = Addition(
            concept_id,
            concept.name,
            concept.description,
            parent_ids,
            concept.extra_columns,
            concept.synonyms,
            concept.positions[0].source_position,
        )
        self._parent_ids[concept_id] = set(parent_ids)
        for parent_id in parent_ids:
            self._resolver.register_child(parent_id, concept.name, concept_id)
        return concept_id

    def _add_edge(self, move: Move) -> None:
        self._parent_ids[move.child_id].add(move.new_parent_id)
        if move.child_id in self._patch.additions:
            self._patch.additions[move.child_id].parent_ids.append(move.new_parent_id)
        else:
            self._patch.moves.setdefault(move.child_id, []).append(move)

    def _reparent_child(
        self, position: AcceptedPosition, parent_id: str, concept_id: str, child_id: str
    ) -> None:
        """Put `child_id`, which is a descendant of `parent_id`, under the accepted concept `concept_id`."""
        graph, node_by_id = self._taxonomy.graph, self._taxonomy.node_by_id
        child = node_by_id[child_id]
        parent = graph.root if parent_id == ROOT_ID else node_by_id[parent_id]
        if parent not in graph.ancestors[child]:
            raise InputError(
                f"{position.source_position}: {self._format_name(child_id)} is not below "
                f"{self._format_name(parent_id)}. {STALE_DECISION_HINT}"
            )
        if self._is_tree:
            old_parent_id = self._patch.get_old_parent(child_id)
            self._raise_if_replaced(position, child_id, old_parent_id)
            self._add_edge(Move(child_id, old_parent_id, concept_id))
        else:
            is_replaced = self._patch.map_parent(child_id, parent_id) != parent_id
            replaces_parent = parent in graph.parents[child] and not is_replaced
            self._add_edge(Move(child_id, parent_id if replaces_parent else None, concept_id))

    def _raise_if_replaced(self, position: AcceptedPosition, child_id: str, old_parent_id: str) -> None:
        new_parent_id = self._patch.map_parent(child_id, old_parent_id)
        if new_parent_id != old_parent_id:
            raise InputError(
                f"{position.source_position}: another decision moves {self._format_name(child_id)} under "
                f"{self._format_name(new_parent_id) if new_parent_id else 'the top level'}, and it can have only "
                "one parent here. Clear one of the decisions."
            )

    def _add_merge(self, merge: MergeDecision) -> str:
        target_id = self._resolver.resolve_merge_target(merge)
        concepts, node = self._taxonomy.concepts, self._taxonomy.node_by_id[target_id]
        labels = [
            concepts.names[node],
            *concepts.synonyms[node],
            *self._patch.new_synonyms.get(target_id, []),
        ]
        known_terms = set(map(normalize_term, labels))
        new_synonyms = []
        for synonym in merge.synonyms:
            if normalize_term(synonym) not in known_terms:
                known_terms.add(normalize_term(synonym))
                new_synonyms.append(synonym)
        if new_synonyms:
            self._patch.new_synonyms.setdefault(target_id, []).extend(new_synonyms)
        else:
            self.present_ids.append(target_id)
        return target_id

    def _add_move(self, move: MoveDecision) -> None:
        position = move.position
        child_id = self._resolver.resolve_concept(
            position.source_position, "concept", move.concept_id, move.name
        )
        new_parent_id = self._resolve_parent(position, self._patch.get_name(child_id))
        graph, ids = self._taxonomy.graph, self._taxonomy.concepts.ids
        parents = graph.parents[self._taxonomy.node_by_id[child_id]].tolist()
        old_parent_ids = [ROOT_ID if parent == graph.root else ids[parent] for parent in parents]
        if new_parent_id in old_parent_ids:
            self.present_ids.append(child_id)
            return
        if any(earlier.new_parent_id == new_parent_id for earlier in self._patch.moves.get(child_id, [])):
            return

        subject = f"{position.source_position}: {self._format_name(child_id)}"
        if move.old_parent_id:
            old_parent_id = self._resolver.resolve_concept(
                position.source_position, "parent", move.old_parent_id, ""
            )
            if old_parent_id not in old_parent_ids:
                raise InputError(
                    f"{subject} is not under {self._format_name(old_parent_id)}. {STALE_DECISION_HINT}"
                )
        elif len(old_parent_ids) == 1:
            old_parent_id = old_parent_ids[0]
        else:
            choices = ", ".join(map(format_for_message, old_parent_ids))
            raise InputError(
                f"{subject} has several parents. Put the one to replace in old_parent_id: {choices}."
            )
        self._raise_if_replaced(position, child_id, old_parent_id)
        if new_parent_id == ROOT_ID and len(self._parent_ids[child_id] - {ROOT_ID}) > 1:
            raise InputError(f"{subject} has several parents, so it cannot move to the top level.")
        self._source_position_by_id.setdefault(child_id, position.source_position)
        self._add_edge(Move(child_id, old_parent_id, new_parent_id))

    def _raise_if_cyclic(self) -> None:
        if not self._patch.moves:
            return
        graph = self._taxonomy.graph
        ids = [*self._taxonomy.concepts.ids, ROOT_ID, *self._patch.additions]
        node_by_id = {concept_id: node for node, concept_id in enumerate(ids)}
        replaced_edges = {(move.old_parent_id, move.child_id) for move in self._patch.iter_moves()}
        edges = [
            (parent, child)
            for parent, child in zip(graph.edge_parents.tolist(), graph.edge_children.tolist())
            if (ids[parent], ids[child]) not in replaced_edges
        ]
        edges += [(node_by_id[parent], node_by_id[child]) for parent, child in self._patch.list_new_edges()]
        edge_parents, edge_children = np.array(edges, np.int64).reshape(-1, 2).T
        for cycle in find_cycles(ids, edge_parents, edge_children):
            member_ids = [ids[node] for node in cycle.members]
            # The list of members may be truncated.
            source_positions = [self._source_position_by_id.get(member_id) for member_id in member_ids]
            source_position = next(filter(None, [*source_positions, *self._source_position_by_id.values()]))
            raise InputError(
                f"{source_position}: the decisions would make a cycle, "
                f"{' > '.join(map(self._format_name, member_ids))}. Clear one of them."
            )

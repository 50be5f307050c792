"""Resolves the ids in a decision, in a taxonomy that may have changed since the suggestions were made."""

from collections import defaultdict
from collections.abc import Callable

from ...core.errors import InputError
from ...core.text import format_for_message, normalize_term
from ..formats.loader import LoadedTaxonomy
from ..formats.tabular.cells import decode_entities
from ..patch import ROOT_ID, TaxonomyPatch
from ..taxonomy import PATH_SEPARATOR
from .decisions import AcceptedPosition, Decisions, MergeDecision

STALE_DECISION_HINT = "The taxonomy has changed since it was suggested. Suggest again, or correct this row."
_PATH_START = "^"


class PositionResolver:
    """Maps a decision's ids to current ids, and checks them against the paths and names on the same row."""

    def __init__(self, loaded: LoadedTaxonomy, decisions: Decisions, patch: TaxonomyPatch) -> None:
        self._taxonomy = loaded.taxonomy
        self._patch = patch
        self._children_by_name: dict[tuple[str, str], list[str]] = defaultdict(list)
        for concept_id, parent_id, name, *_ in loaded.records.iter_records():
            self.register_child(parent_id, name, concept_id)
        self._accepted_names = {_normalize_name(concept.name) for concept in decisions.accepted.values()}
        self._ids_by_number: dict[float | None, list[str]] = defaultdict(list)
        for concept_id in self._taxonomy.concepts.ids:
            self._ids_by_number[_parse_number(concept_id)].append(concept_id)
        # Where ids are paths, applying the decisions changes the id of each reparented child.
        self._inserted_parent_by_child = {
            child_id: (position.parent_id, concept.name)
            for concept in decisions.accepted.values()
            for position in concept.positions
            for child_id, _ in position.children
            if child_id.startswith(position.parent_id) and child_id != position.parent_id
        }
        self._new_parent_by_moved_id = {move.concept_id: move.position for move in decisions.moves}
        self._accepted = decisions.accepted

    def register_child(self, parent_id: str, name: str, concept_id: str) -> None:
        """Make a concept known to `find_children`."""
        self._children_by_name[parent_id, _normalize_name(name)].append(concept_id)

    def find_children(self, parent_id: str, name: str) -> list[str]:
        """Return the ids of the existing and registered children of `parent_id` that are called `name`."""
        return self._children_by_name.get((parent_id, _normalize_name(name)), [])

    def resolve_parent(self, position: AcceptedPosition, child_name: str) -> str:
        """Return the current id of the parent in `position`, which is to get a child called `child_name`."""
        path = position.parent_path
        if not position.parent_id:
            if path:
                raise InputError(
                    f"{position.source_position}: a parent_path but no parent_id. For the top level, clear both."
                )
            return ROOT_ID

        def is_match(parent_id: str) -> bool:
            if not path or self._has_path(parent_id, path):
                return True
            is_applied = bool(self.find_children(parent_id, child_name))
            return is_applied and self._ends_with_name(path, parent_id)

        return self._resolve_id(position.source_position, "parent", position.parent_id, path, is_match)

    def resolve_concept(self, source_position: str, role: str, concept_id: str, name: str) -> str:
        """Return the current id of a concept, which must be called `name` unless that is empty."""

        def is_match(candidate_id: str) -> bool:
            return _normalize_name(name) in ("", _normalize_name(self._patch.get_name(candidate_id)))

        return self._resolve_id(source_position, role, concept_id, name, is_match)

    def resolve_merge_target(self, merge: MergeDecision) -> str:
        """Return the current id of the concept that gains the synonyms. It may have moved, but not changed name."""

        def is_match(candidate_id: str) -> bool:
            return not merge.target_path or self._ends_with_name(merge.target_path, candidate_id)

        return self._resolve_id(
            merge.source_position, "concept", merge.target_id, merge.target_path, is_match
        )

    def _ends_with_name(self, path: str, concept_id: str) -> bool:
        return _normalize_name(path).endswith(_normalize_name(self._patch.get_name(concept_id)))

    def _resolve_id(
        self, source_position: str, role: str, row_id: str, row_label: str, is_match: Callable[[str], bool]
    ) -> str:
        current_id = self._find_current_id(row_id)
        if current_id and is_match(current_id):
            return current_id
        # A spreadsheet turns 007 into 7, and 1.10 into 1.1.
        number = _parse_number(row_id)
        matches = [] if number is None else list(filter(is_match, self._ids_by_number.get(number, [])))
        if len(matches) == 1:
            return matches[0]
        label = format_for_message(row_id)
        if row_label not in ("", row_id):
            label += f" ({format_for_message(row_label)})"
        if current_id:
            current_path = self._taxonomy.format_path(self._taxonomy.node_by_id[current_id])
            cause = f"is now at {format_for_message(current_path)}"
        else:
            cause = "is not in the taxonomy"
        raise InputError(f"{source_position}: the {role} {label} {cause}. {STALE_DECISION_HINT}")

    def _find_current_id(self, row_id: str, visited_ids: tuple[str, ...] = ()) -> str | None:
        """Return the concept with this id, or at this path, which an earlier `apply` may have changed."""
        if row_id == ROOT_ID or row_id in self._taxonomy.node_by_id:
            return row_id
        if row_id in visited_ids:
            return None
        visited_ids += (row_id,)
        parent_path, _, name = row_id.rpartition(PATH_SEPARATOR)
        if concept_id := self._find_existing_child(self._find_current_id(parent_path, visited_ids), name):
            return concept_id
        if row_id in self._inserted_parent_by_child:
            grandparent_id, parent_name = self._inserted_parent_by_child[row_id]
            parent_id = self._find_existing_child(
                self._find_current_id(grandparent_id, visited_ids), parent_name
            )
        elif row_id in self._new_parent_by_moved_id:
            parent_id = self._find_applied_parent(self._new_parent_by_moved_id[row_id], visited_ids)
        else:
            return None
        return self._find_existing_child(parent_id, name)

    def _find_applied_parent(self, position: AcceptedPosition, visited_ids: tuple[str, ...]) -> str | None:
        """Return the id of the parent in `position`, if it is in the taxonomy."""
        if concept := self._accepted.get(position.parent_query_id):
            grandparent_id = self._find_applied_parent(concept.positions[0], visited_ids)
            return self._find_existing_child(grandparent_id, concept.name)
        return self._find_current_id(position.parent_id, visited_ids)

    def _find_existing_child(self, parent_id: str | None, name: str) -> str | None:
        child_ids = [] if parent_id is None else self.find_children(parent_id, name)
        return next((child_id for child_id in child_ids if child_id in self._taxonomy.node_by_id), None)

    def _has_path(self, concept_id: str, path: str) -> bool:
        """Return whether a path from the root to the concept is `path`, skipping accepted concepts already added."""
        graph, names = self._taxonomy.graph, self._taxonomy.concepts.names
        start_node = self._taxonomy.node_by_id[concept_id]
        # Each state is a node, and the prefix of the path that must end at that node.
        states = {(start_node, _normalize_name(_PATH_START + PATH_SEPARATOR + path))}
        while states and (graph.root, _PATH_START) not in states:
            next_states: set[tuple[int, str]] = set()
            for node, prefix in states:
                if node == graph.root:
                    continue
                segment = PATH_SEPARATOR + _normalize_name(names[node])
                parent_prefixes = [prefix.removesuffix(segment)] if prefix.endswith(segment) else []
                if node != start_node and _normalize_name(names[node]) in self._accepted_names:
                    parent_prefixes.append(prefix)
                for parent in graph.parents[node].tolist():
                    next_states.update((parent, parent_prefix) for parent_prefix in parent_prefixes)
            states = next_states
        return bool(states)


def _normalize_name(text: str) -> str:
    """Return a name or path for comparison. A stored decision may still have HTML entities that are now decoded."""
    return normalize_term(decode_entities([text])[0])


def _parse_number(text: str) -> float | None:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None

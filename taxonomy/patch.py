"""The changes that accepted decisions make to a taxonomy, independent of the file format."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .taxonomy import Taxonomy

ROOT_ID = ""
"""The id of the virtual root, which is the parent of every top-level concept."""


class Addition(NamedTuple):
    """A new concept. `extra_columns` holds the user's own columns by header."""

    id: str
    name: str
    description: str
    parent_ids: list[str]
    extra_columns: dict[str, str]
    synonyms: list[str]
    source_position: str = ""
    """The row of the decisions that accepts it, for messages."""


class Move(NamedTuple):
    """Replaces one parent of an existing concept, or adds a parent if `old_parent_id` is None."""

    child_id: str
    old_parent_id: str | None
    new_parent_id: str


@dataclass
class TaxonomyPatch:
    """Additions, moves and new synonyms. An empty patch is false."""

    taxonomy: Taxonomy
    """The taxonomy before the patch."""
    additions: dict[str, Addition] = field(default_factory=dict)
    """By id, parents before their children."""
    moves: dict[str, list[Move]] = field(default_factory=dict)
    """By child id."""
    new_synonyms: dict[str, list[str]] = field(default_factory=dict)
    """By the id of the existing concept that gains them."""

    def __bool__(self) -> bool:
        return bool(self.additions or self.moves or self.new_synonyms)

    def get_name(self, concept_id: str) -> str:
        """Return the name of a new or existing concept, or "" for the root."""
        if concept_id == ROOT_ID:
            return ""
        if concept_id in self.additions:
            return self.additions[concept_id].name
        return self.taxonomy.concepts.names[self.taxonomy.node_by_id[concept_id]]

    def get_old_parent(self, concept_id: str) -> str:
        """Return the id of an existing concept's first parent before the patch."""
        graph = self.taxonomy.graph
        parent = graph.first_parents[self.taxonomy.node_by_id[concept_id]]
        return ROOT_ID if parent == graph.root else self.taxonomy.concepts.ids[parent]

    def get_parent(self, concept_id: str) -> str:
        """Return the id of a concept's first parent after the patch."""
        if concept_id in self.additions:
            return self.additions[concept_id].parent_ids[0]
        return self.map_parent(concept_id, self.get_old_parent(concept_id))

    def map_parent(self, child_id: str, parent_id: str) -> str:
        """Return the id that replaces `parent_id` among the child's parents, or `parent_id` if none does."""
        for move in self.moves.get(child_id, []):
            if move.old_parent_id == parent_id:
                return move.new_parent_id
        return parent_id

    def get_extra_parents(self, child_id: str) -> list[str]:
        """Return the ids of the parents that an existing concept gains without losing one."""
        return [move.new_parent_id for move in self.moves.get(child_id, []) if move.old_parent_id is None]

    def get_id_path(self, concept_id: str) -> list[str]:
        """Return the ids from the top level down to a concept, by first parents, after the patch."""
        path = []
        while concept_id != ROOT_ID:
            path.append(concept_id)
            concept_id = self.get_parent(concept_id)
        return path[::-1]

    def get_name_path(self, concept_id: str) -> list[str]:
        """Return the names along `get_id_path`."""
        return [self.get_name(path_id) for path_id in self.get_id_path(concept_id)]

    def iter_moves(self) -> Iterator[Move]:
        """Yield the moves of all concepts."""
        for moves in self.moves.values():
            yield from moves

    def list_new_edges(self) -> list[tuple[str, str]]:
        """Return the new (parent id, child id) edges, except those from the root."""
        edges = [
            (parent_id, addition.id)
            for addition in self.additions.values()
            for parent_id in addition.parent_ids
        ]
        edges += [(move.new_parent_id, move.child_id) for move in self.iter_moves()]
        return [(parent_id, child_id) for parent_id, child_id in edges if parent_id != ROOT_ID]

    def find_relinked_ids(self) -> set[str]:
        """Return the ids of the existing concepts whose path changes: those moved, and their descendants."""
        taxonomy = self.taxonomy
        moved_nodes = np.array([taxonomy.node_by_id[child_id] for child_id in self.moves], np.int64)
        descendants = np.flatnonzero(taxonomy.graph.compute_descendant_mask(moved_nodes))
        return {*self.moves, *(taxonomy.concepts.ids[node] for node in descendants)}

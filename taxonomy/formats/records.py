"""The format-neutral content of a taxonomy file, before cycles and redundant edges are removed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core.errors import InputError
from ...core.ragged import get_sorted_unique
from ..concepts import MAX_DESCRIPTION_LENGTH, MAX_NAME_LENGTH, Concepts
from ..patch import ROOT_ID, TaxonomyPatch
from ..taxonomy import MAX_CONCEPTS
from .file_values import FileValue
from .text_file import NO_BREAK_SPACE

MAIN_FILE = ""
"""The key, among serialized files, of the one that has the input's own suffix."""


@dataclass
class TaxonomyRecords:
    """One record per concept and parent, as parallel lists. An id may repeat; a parent is an id or `ROOT_ID`."""

    format_description: str
    format_source_position: Callable[[int], str]
    """Returns the file and line (or row, or id) of a record index, for messages."""
    serialize_patched: Callable[[TaxonomyPatch], dict[str, bytes]]
    """Returns the patched taxonomy in the same format: `MAIN_FILE`, or several files by suffix."""
    ids: list[str] = field(default_factory=list)
    parents: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    descriptions: list[str] = field(default_factory=list)
    synonyms: list[list[str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    has_ids: bool = True
    """False if the file has no ids, so that paths or names are used instead."""
    is_copyable: bool = True
    """Whether the taxonomy is one file, in the format that `serialize_patched` writes."""
    write_warnings: list[str] = field(default_factory=list)
    """What `serialize_patched` does not preserve."""
    reserved_ids: set[str] = field(default_factory=set)
    """Ids that the file mentions and that are not concepts."""
    list_values: Callable[[], Iterable[FileValue]] | None = None
    """Returns the file's own values, which `apply` compares before and after. None skips that check."""
    allocate_id: Callable[[str, set[str]], str] | None = None
    """Where the ids give the hierarchy: returns a code under a parent id that is not among the used ids."""
    row_errors: list[str] = field(default_factory=list)
    """A message for each row that the parser could not convert to records."""
    invalid_ids: set[str] = field(default_factory=set)
    """The ids in those rows."""

    def add_concept(
        self, concept_id: str, parent_ids: Sequence[str], name: str, description: str, synonyms: list[str]
    ) -> None:
        """Append one record per parent. A concept without `parent_ids` is at the top level."""
        for parent_id in parent_ids or [ROOT_ID]:
            self.ids.append(concept_id)
            self.parents.append(parent_id)
            self.names.append(name)
            self.descriptions.append(description)
            self.synonyms.append(synonyms)

    def iter_records(self) -> Iterator[tuple[str, str, str, str, list[str]]]:
        """Yield each record's id, parent id, name, description and synonyms."""
        return zip(self.ids, self.parents, self.names, self.descriptions, self.synonyms)

    def apply_patch(self, patch: TaxonomyPatch) -> TaxonomyRecords:
        """Return the records that the file is expected to have after `patch`."""
        patched = TaxonomyRecords(
            self.format_description, self.format_source_position, self.serialize_patched
        )
        seen_ids = set()
        for concept_id, parent_id, name, description, synonyms in self.iter_records():
            parent_ids = [patch.map_parent(concept_id, parent_id)]
            if concept_id not in seen_ids:
                seen_ids.add(concept_id)
                parent_ids += patch.get_extra_parents(concept_id)
                synonyms = synonyms + patch.new_synonyms.get(concept_id, [])
            patched.add_concept(concept_id, parent_ids, name, description, synonyms)
        for addition in patch.additions.values():
            patched.add_concept(
                addition.id, addition.parent_ids, addition.name, addition.description, addition.synonyms
            )
        return patched

    def build_concepts(self) -> tuple[Concepts, dict[str, int]]:
        """Return the records merged by id, with plain spaces for no-break ones, and the node of each id."""
        node_by_id: dict[str, int] = {}
        concepts = Concepts([], [], [], [])
        for concept_id, _, name, description, synonyms in self.iter_records():
            node = node_by_id.setdefault(concept_id, len(node_by_id))
            name, description = name.replace(NO_BREAK_SPACE, " "), description.replace(NO_BREAK_SPACE, " ")
            synonyms = synonyms and [synonym.replace(NO_BREAK_SPACE, " ") for synonym in synonyms]
            if node == len(concepts.ids):
                concepts.ids.append(concept_id)
                concepts.names.append(name)
                concepts.descriptions.append(description)
                concepts.synonyms.append(synonyms)
            else:
                concepts.descriptions[node] = concepts.descriptions[node] or description
                concepts.synonyms[node] = list(dict.fromkeys(concepts.synonyms[node] + synonyms))
        if len(concepts) > MAX_CONCEPTS:
            raise InputError(
                f"{self.format_source_position(-1)}: more than {MAX_CONCEPTS:,} concepts, which is the limit."
            )
        return concepts, node_by_id

    def build_edges(self, node_by_id: dict[str, int]) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Return the unique edges, and the indices of the records whose parent is not in the file.

        Returns:
            Parent nodes [edge_count], child nodes [edge_count], and the orphans' record indices.
        """
        parents = np.array([node_by_id.get(parent_id, -1) for parent_id in self.parents], np.int64)
        children = np.array([node_by_id[concept_id] for concept_id in self.ids], np.int64)
        unresolved_indices = np.flatnonzero(parents < 0).tolist()
        orphan_indices = [index for index in unresolved_indices if self.parents[index] != ROOT_ID]
        edge_keys = get_sorted_unique((parents * len(node_by_id) + children)[parents >= 0])
        edge_parents, edge_children = np.divmod(edge_keys, len(node_by_id))
        return edge_parents, edge_children, orphan_indices


def get_text_error(name: str, description: str) -> str | None:
    """Return what is invalid in a concept's text, as a phrase that follows "has", or None."""
    if not name:
        return "no name"
    if len(name) > MAX_NAME_LENGTH:
        return f"a name longer than {MAX_NAME_LENGTH:,} characters"
    if len(description) > MAX_DESCRIPTION_LENGTH:
        return f"a description longer than {MAX_DESCRIPTION_LENGTH:,} characters"
    return None

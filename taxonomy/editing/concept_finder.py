"""Finds the concepts that earlier decisions refer to, in a taxonomy that may have changed since."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from ...core.text import normalize_term
from ..taxonomy import PATH_SEPARATOR, Taxonomy


class ConceptReference(NamedTuple):
    """A concept as a decision recorded it. With both fields empty, it is the root."""

    concept_id: str = ""
    label: str = ""
    """Its path or its name, or empty."""


class ConceptFinder:
    """Looks concepts up by id and name. Unlike `PositionResolver`, it tolerates moves and renumbered ids."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self._taxonomy, self._graph = taxonomy, taxonomy.graph
        self._names = [*map(normalize_term, taxonomy.concepts.names), ""]
        self._nodes_by_name: dict[str, list[int]] = defaultdict(list)
        for node, name in enumerate(self._names[:-1]):
            self._nodes_by_name[name].append(node)

    def find_node(self, reference: ConceptReference, ancestor: int | None = None) -> int | None:
        """Return the only node that fits `reference` and is below `ancestor`, or None."""
        if not any(reference):
            return self._graph.root
        node_with_id = self._taxonomy.node_by_id.get(reference.concept_id)
        # Where ids are paths, the id is also a label.
        label = normalize_term(reference.label or reference.concept_id)
        if node_with_id is not None and (not reference.label or self._has_label(node_with_id, label)):
            nodes = [node_with_id]
        else:
            *ancestor_names, name = label.split(PATH_SEPARATOR)
            nodes = [
                node
                for node in self._nodes_by_name.get(name, [])
                if {self._names[other] for other in self._graph.ancestors[node]}.issuperset(ancestor_names)
            ]
        nodes = [node for node in nodes if ancestor is None or ancestor in self._graph.ancestors[node]]
        if len(nodes) > 1:
            nodes = [node for node in nodes if normalize_term(self._taxonomy.format_path(node)) == label]
        return nodes[0] if len(nodes) == 1 else None

    def find_applied_node(
        self, query_id: str, name: str, parents: Collection[int], accepted_names: Collection[str]
    ) -> int | None:
        """Return the node that `apply` created for a query that was accepted under `parents`, or None.

        Only concepts with one of the normalized `accepted_names` may have been inserted between the two.
        """

        def is_below_parent(node: int) -> bool:
            return any(
                parent in parents or (self._names[parent] in accepted_names and is_below_parent(parent))
                for parent in self._graph.parents[node].tolist()
            )

        nodes, ids = self._nodes_by_name.get(normalize_term(name), []), self._taxonomy.concepts.ids
        matches = [*filter(is_below_parent, nodes), *(node for node in nodes if ids[node] == query_id)]
        return matches[0] if matches else None

    def _has_label(self, node: int, label: str) -> bool:
        return (PATH_SEPARATOR + label).endswith(PATH_SEPARATOR + self._names[node])

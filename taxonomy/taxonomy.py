"""A taxonomy: concepts and the graph that connects them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import InputError
from ..core.hashing import compute_fingerprint
from ..core.ragged import get_sorted_unique
from .concepts import Concepts
from .graph import Graph

if TYPE_CHECKING:
    import networkx as nx

MAX_CONCEPTS = 10_000_000
PATH_SEPARATOR = " > "
_MAX_LISTED_MATCHES = 5


@dataclass(frozen=True)
class Taxonomy:
    """Concept `i` is node `i` of the graph, which has no cycle and no redundant edge."""

    concepts: Concepts
    graph: Graph

    def __len__(self) -> int:
        return len(self.concepts)

    @cached_property
    def node_by_id(self) -> dict[str, int]:
        """The node of each concept id."""
        return {concept_id: node for node, concept_id in enumerate(self.concepts.ids)}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the text and the edges. It keys the decisions that browsers store, so it must not change."""
        columns = {
            "ids": self.concepts.ids,
            "names": self.concepts.names,
            "descriptions": self.concepts.descriptions,
            "synonyms": self.concepts.synonyms,
        }
        return compute_fingerprint(columns, self.graph.edge_parents, self.graph.edge_children)

    def format_path(self, node: int) -> str:
        """Return the names from the top level down to `node` along first parents, or "" for the root."""
        names = []
        while node != self.graph.root:
            names.append(self.concepts.names[node])
            node = self.graph.first_parents[node]
        return PATH_SEPARATOR.join(reversed(names))

    def find_node(self, label: str) -> int:
        """Return the node whose id is `label` or, ignoring case, whose path or else whose name is `label`.

        Raises:
            InputError: No concept matches, or several do.
        """
        if label in self.node_by_id:
            return self.node_by_id[label]
        names = self.concepts.names
        normalized_label = PATH_SEPARATOR.join(part.strip() for part in label.casefold().split(">"))
        candidates = [node for node, name in enumerate(names) if normalized_label.endswith(name.casefold())]
        matches = [node for node in candidates if self.format_path(node).casefold() == normalized_label]
        if not matches:
            matches = [node for node in candidates if names[node].casefold() == normalized_label]
        if not matches:
            raise InputError(f"The taxonomy has no concept with the id, path or name {label!r}.")
        if len(matches) > 1:
            choices = "; ".join(
                f"{self.format_path(node)!r} (id {self.concepts.ids[node]!r})"
                for node in matches[:_MAX_LISTED_MATCHES]
            )
            raise InputError(f"{len(matches)} concepts are named {label!r}. Pass a path or an id: {choices}.")
        return matches[0]

    def get_ancestor_subgraph(self, nodes: np.ndarray) -> tuple[Taxonomy, np.ndarray]:
        """Return the taxonomy induced by `nodes` and all their ancestors.

        The second result, [subgraph_node_count], maps each of its nodes to the node of this taxonomy.
        """
        graph = self.graph
        nodes = get_sorted_unique(nodes)
        ancestors = graph.ancestors.expand_rows(nodes)[1]
        retained_nodes = get_sorted_unique(np.concatenate([nodes, ancestors, [graph.root]]))
        edge_children, parents = graph.parents.expand_rows(retained_nodes)
        subgraph = Graph(len(retained_nodes) - 1, np.searchsorted(retained_nodes, parents), edge_children)
        return Taxonomy(self.concepts.take_rows(retained_nodes[:-1]), subgraph), retained_nodes

    def to_networkx(self) -> nx.DiGraph:
        """Return a graph with edges from parent id to child id, without the virtual nodes."""
        import networkx as nx

        concepts, graph = self.concepts, self.graph
        digraph = nx.DiGraph()
        for concept_id, name, description in zip(concepts.ids, concepts.names, concepts.descriptions):
            digraph.add_node(concept_id, name=name, description=description)
        digraph.add_edges_from(
            (concepts.ids[parent], concepts.ids[child])
            for parent, child in zip(graph.edge_parents.tolist(), graph.edge_children.tolist())
            if parent != graph.root
        )
        return digraph

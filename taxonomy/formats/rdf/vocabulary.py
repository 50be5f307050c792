"""The concepts, links and labels in an RDF graph."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rdflib import DCTERMS, OWL, RDF, RDFS, SKOS, BNode, Graph, Literal, Namespace, URIRef
from rdflib.term import Node

from ....core.errors import InputError
from ....core.text import format_for_message
from ..languages import select_language
from ..text_file import TextFile

SKOS_XL = Namespace("http://www.w3.org/2008/05/skos-xl#")
ISO_THESAURUS = Namespace("http://purl.org/iso25964/skos-thes#")
GETTY = Namespace("http://vocab.getty.edu/ontology#")
OBO_IN_OWL = Namespace("http://www.geneontology.org/formats/oboInOwl#")
OBO_DEFINITION = URIRef("http://purl.obolibrary.org/obo/IAO_0000115")
TOP_CLASSES = (OWL.Thing, RDFS.Resource)
EXTENDED_LABEL_PREDICATES: dict[URIRef, URIRef] = {
    SKOS.prefLabel: SKOS_XL.prefLabel,
    SKOS.altLabel: SKOS_XL.altLabel,
}

type Triple = tuple[Node, Node, Node]


@dataclass(frozen=True)
class Profile:
    """The terms of one kind of vocabulary. In each list the preferred one is first."""

    name: str
    types: Sequence[URIRef]
    parent_predicates: Sequence[URIRef]
    child_predicates: Sequence[URIRef]
    label_predicates: Sequence[URIRef]
    description_predicates: Sequence[URIRef]
    synonym_predicates: Sequence[URIRef]


def _list_link_predicates(direction: str) -> list[URIRef]:
    kinds = ("Generic", "Partitive", "Instantial")
    return [
        SKOS[direction],
        *(namespace[direction + kind] for namespace in (ISO_THESAURUS, GETTY) for kind in kinds),
    ]


SKOS_PROFILE = Profile(
    "SKOS",
    types=[SKOS.Concept],
    parent_predicates=_list_link_predicates("broader"),
    child_predicates=_list_link_predicates("narrower"),
    label_predicates=[SKOS.prefLabel, RDFS.label],
    description_predicates=[SKOS.definition, SKOS.scopeNote, DCTERMS.description, RDFS.comment],
    synonym_predicates=[SKOS.altLabel],
)
CLASS_PROFILE = Profile(
    "RDFS or OWL classes",
    types=[OWL.Class, RDFS.Class],
    parent_predicates=[RDFS.subClassOf],
    child_predicates=[],
    label_predicates=[RDFS.label, SKOS.prefLabel],
    description_predicates=[SKOS.definition, OBO_DEFINITION, DCTERMS.description, RDFS.comment],
    synonym_predicates=[
        SKOS.altLabel,
        *(OBO_IN_OWL[f"has{scope}Synonym"] for scope in ("Exact", "Related", "Narrow", "Broad")),
    ],
)


def get_local_name(iri: str) -> str:
    """Return the last segment of an IRI."""
    return re.split("[/#:]", iri.rstrip("/#"))[-1]


def get_language(literal: Literal) -> str:
    """Return the language tag in lower case, or "" if there is none."""
    return (literal.language or "").lower()


class Hierarchy:
    """The resources that one profile regards as concepts, and the triples that link them."""

    def __init__(self, graph: Graph, profile: Profile) -> None:
        self.graph, self.profile = graph, profile
        self.parent_predicates = self._expand_terms(profile.parent_predicates, RDFS.subPropertyOf)
        self.child_predicates = self._expand_terms(profile.child_predicates, RDFS.subPropertyOf)
        self.triples_by_link: dict[tuple[Node, Node], list[Triple]] = defaultdict(list)
        """By (child, parent)."""
        for predicate in self.parent_predicates:
            for child, parent in graph.subject_objects(predicate):
                self.triples_by_link[child, parent].append((child, predicate, parent))
        for predicate in self.child_predicates:
            for parent, child in graph.subject_objects(predicate):
                self.triples_by_link[child, parent].append((parent, predicate, child))
        self.nodes = self._find_nodes()
        self.inner_links = [link for link in self.triples_by_link if all(node in self.nodes for node in link)]

    def _expand_terms(self, terms: Iterable[URIRef], relation: URIRef) -> list[Node]:
        """Return `terms`, and the subclasses or subproperties that the file declares for them."""
        return list(
            dict.fromkeys(n for term in terms for n in self.graph.transitive_subjects(relation, term) if n)
        )

    def _find_nodes(self) -> dict[Node, None]:
        graph = self.graph
        is_skos = self.profile is SKOS_PROFILE
        types = self._expand_terms(self.profile.types, RDFS.subClassOf) if is_skos else self.profile.types
        nodes = dict.fromkeys(node for node_type in types for node in graph.subjects(RDF.type, node_type))
        # The domain and range of the link predicates make a resource a concept even if it has no type.
        linked_nodes = [node for link in self.triples_by_link for node in link]
        if is_skos:
            linked_nodes += [*graph.subjects(SKOS.topConceptOf), *graph.objects(None, SKOS.hasTopConcept)]
        for node in linked_nodes:
            if node in nodes:
                continue
            node_types = set(graph.objects(node, RDF.type))
            if is_skos:
                is_group = bool(node_types & {SKOS.ConceptScheme, SKOS.Collection})
                is_concept = not is_group and bool(self.list_literals(node, self.profile.label_predicates))
            else:
                is_concept = not node_types  # With another type it is an individual, as in an enumeration.
            if is_concept:
                nodes[node] = None
        if is_skos:
            return nodes
        return {node: None for node in nodes if isinstance(node, URIRef) and node not in TOP_CLASSES}

    def list_literals(self, node: Node, predicates: Iterable[URIRef]) -> list[Literal]:
        """Return the non-blank literals of `predicates`, including those of SKOS-XL labels."""
        values: list[Node] = []
        for predicate in predicates:
            values += self.graph.objects(node, predicate)
            if extended_predicate := EXTENDED_LABEL_PREDICATES.get(predicate):
                for label in self.graph.objects(node, extended_predicate):
                    values += self.graph.objects(label, SKOS_XL.literalForm)
        return [value for value in values if isinstance(value, Literal) and value.strip()]


class Vocabulary:
    """The SKOS concepts of a graph, or else its classes, with their texts in one language."""

    def __init__(self, graph: Graph, file: TextFile) -> None:
        self.graph, self.file = graph, file
        hierarchy, classes = Hierarchy(graph, SKOS_PROFILE), Hierarchy(graph, CLASS_PROFILE)
        has_more_classes = len(classes.nodes) > len(hierarchy.nodes)
        if not hierarchy.nodes or (has_more_classes and classes.inner_links and not hierarchy.inner_links):
            hierarchy = classes
        self.ignored_class_count = len(classes.nodes) if has_more_classes and hierarchy is not classes else 0
        if not hierarchy.nodes:
            raise InputError(
                f"{file.source} has no skos:Concept, rdfs:Class or owl:Class. Export the taxonomy as SKOS or CSV."
            )
        self.hierarchy, self.profile = hierarchy, hierarchy.profile
        labels = {
            node: hierarchy.list_literals(node, self.profile.label_predicates) for node in hierarchy.nodes
        }
        self.deprecated_nodes = set(filter(self._is_deprecated, hierarchy.nodes))
        self.stub_nodes = self._find_stubs(labels) - self.deprecated_nodes
        hidden_nodes = self.deprecated_nodes | self.stub_nodes
        self.id_by_node = {
            node: f"_:b{index}"
            if isinstance(node, BNode)
            else str(node)  # A blank node's own label is random.
            for index, node in enumerate(hierarchy.nodes)
            if node not in hidden_nodes
        }
        self.language_counts = Counter(
            get_language(label) for node in self.id_by_node for label in labels[node]
        )
        self.language = self._choose_language()

        self._stated_parents: dict[Node, list[Node]] = defaultdict(list)
        for child, parent in hierarchy.inner_links:
            self._stated_parents[child].append(parent)

    def _find_stubs(self, labels: dict[Node, list[Literal]]) -> set[Node]:
        """Return the imported classes: they have no label, and a foreign namespace or a numeric IRI."""
        if self.profile is SKOS_PROFILE or not any(labels.values()):
            return set()
        namespaces = {node: str(node).removesuffix(get_local_name(str(node))) for node in labels}
        own_namespaces = {namespace for node, namespace in namespaces.items() if labels[node]}
        return {
            node
            for node, namespace in namespaces.items()
            if not labels[node] and (namespace not in own_namespaces or re.search(r"\d{3}$", str(node)))
        }

    def _is_deprecated(self, node: Node) -> bool:
        is_flagged = any(
            str(value).lower() in ("true", "1") for value in self.graph.objects(node, OWL.deprecated)
        )
        return is_flagged or (node, RDF.type, OWL.DeprecatedClass) in self.graph

    def _choose_language(self) -> str:
        tags = sorted(self.language_counts, key=lambda tag: (-self.language_counts[tag], tag))
        requested = self.file.options.language
        language = select_language(filter(None, tags), requested)
        if requested and not language:
            raise InputError(
                f"{self.file.source} has no labels in {format_for_message(requested)}. "
                f"Pass --language with one of: {', '.join(filter(None, tags)) or 'none'}."
            )
        return language or next(iter(tags), "")

    def find_parents(self, node: Node) -> dict[Node, list[Node]]:
        """Return each parent of `node`, with the directly linked resources through which it is reached.

        A deprecated concept or a stub is skipped, so that its children stay below its own ancestors.
        """
        parents: dict[Node, list[Node]] = defaultdict(list)
        for stated_parent in self._stated_parents[node]:
            pending, visited = [stated_parent], {stated_parent}
            while pending:
                ancestor = pending.pop()
                if ancestor in self.id_by_node:
                    parents[ancestor].append(stated_parent)
                    continue
                pending += [parent for parent in self._stated_parents[ancestor] if parent not in visited]
                visited.update(pending)
        return parents

    def select_literals(self, node: Node, predicates: Iterable[URIRef]) -> list[Literal]:
        """Return the literals of the first predicate that has any in the language, in its best variant."""
        for predicate in predicates:
            literals = self.hierarchy.list_literals(node, [predicate])
            literals = [literal for literal in literals if self._is_in_language(literal)]
            tags = sorted(
                set(map(get_language, literals)), key=lambda tag: (tag != self.language, not tag, tag)
            )
            if tags:
                return sorted(
                    (literal for literal in literals if get_language(literal) == tags[0]), key=str.strip
                )
        return []

    def list_synonyms(self, node: Node) -> list[str]:
        """Return the synonyms in any regional variant of the language, or in none."""
        literals = self.hierarchy.list_literals(node, self.profile.synonym_predicates)
        return sorted({literal.strip() for literal in literals if self._is_in_language(literal)})

    def _is_in_language(self, literal: Literal) -> bool:
        return get_language(literal).split("-")[0] in ("", self.language.split("-")[0] or "en")

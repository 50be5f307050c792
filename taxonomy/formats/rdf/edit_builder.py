"""Converts a patch to edits of triples, using the types and predicates that the file already uses."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rdflib import OWL, RDF, SKOS, Literal, URIRef
from rdflib.term import Node

from ....core.errors import InputError
from ....core.text import format_for_message
from ...patch import ROOT_ID, Addition, Move, TaxonomyPatch
from ..id_generator import get_mode
from ..tabular.aliases import normalize_header
from .edits import TripleEdits
from .vocabulary import EXTENDED_LABEL_PREDICATES, SKOS_XL, TOP_CLASSES, Triple, Vocabulary, get_local_name


def build_triple_edits(vocabulary: Vocabulary, patch: TaxonomyPatch) -> TripleEdits:
    """Return the triples to add, replace and remove."""
    builder = _EditBuilder(vocabulary, patch)
    for addition in patch.additions.values():
        builder.add_concept(addition)
    for move in patch.iter_moves():
        builder.move_concept(move)
    for concept_id, synonyms in patch.new_synonyms.items():
        builder.add_synonyms(concept_id, synonyms)
    return builder.edits


def _select_usual_terms(counts: Counter[Node], total: int, default: URIRef) -> list[URIRef]:
    """Return the terms that more than half of `total` use, or else the most frequent one."""
    ranked = sorted(
        (term for term in counts if isinstance(term, URIRef)), key=lambda term: (-counts[term], str(term))
    )
    return [term for term in ranked if 2 * counts[term] > total] or ranked[:1] or [default]


class _EditBuilder:
    def __init__(self, vocabulary: Vocabulary, patch: TaxonomyPatch) -> None:
        self.edits = TripleEdits()
        self._vocabulary, self._patch = vocabulary, patch
        self._graph, self._hierarchy = graph, hierarchy = vocabulary.graph, vocabulary.hierarchy
        profile, nodes = vocabulary.profile, vocabulary.id_by_node
        self._node_by_id = {concept_id: node for node, concept_id in nodes.items()}
        self._examples = {
            predicate: value for node in nodes for predicate, value in graph.predicate_objects(node)
        }
        self._predicate_counts = Counter(
            predicate for node in nodes for predicate in set(graph.predicates(node))
        )

        type_counts = Counter(node_type for node in nodes for node_type in graph.objects(node, RDF.type))
        self._types = _select_usual_terms(type_counts, len(nodes), profile.types[0])
        links = hierarchy.inner_links
        link_counts = Counter(
            predicate for link in links for _, predicate, _ in hierarchy.triples_by_link[link]
        )
        self._link_predicates = _select_usual_terms(link_counts, len(links), profile.parent_predicates[0])
        labels = (
            label for node in nodes for label in vocabulary.select_literals(node, profile.label_predicates)
        )
        self._language = get_mode((label.language for label in labels), None)

    def _require_iri(self, node: Node) -> URIRef:
        if not isinstance(node, URIRef):
            raise InputError(
                f"{self._vocabulary.file.source}: a decision involves a concept that is a blank node, so nothing "
                "was written. Give each concept an IRI."
            )
        return node

    def _get_iri(self, concept_id: str) -> URIRef:
        return self._require_iri(self._node_by_id.get(concept_id, URIRef(concept_id)))

    def add_concept(self, addition: Addition) -> None:
        subject, profile = self._get_iri(addition.id), self._vocabulary.profile
        for node_type in self._types:
            self.edits.add_triple(subject, RDF.type, node_type)
        self._add_texts(subject, profile.label_predicates, [addition.name])
        self._add_texts(subject, profile.description_predicates, filter(None, [addition.description]))
        self.add_synonyms(addition.id, addition.synonyms)
        self._add_extra_columns(subject, addition.extra_columns)
        if SKOS.inScheme in self._predicate_counts:
            for scheme in self._find_schemes(self._patch.get_id_path(addition.id)):
                self.edits.add_triple(subject, SKOS.inScheme, scheme)
        for parent_id in addition.parent_ids:
            self._add_link(addition.id, parent_id)

    def add_synonyms(self, concept_id: str, synonyms: list[str]) -> None:
        self._add_texts(self._get_iri(concept_id), self._vocabulary.profile.synonym_predicates, synonyms)

    def _add_texts(self, subject: URIRef, predicates: Sequence[URIRef], texts: Iterable[str]) -> None:
        """State `texts` with the most used of `predicates`: directly, as SKOS-XL labels, or both, as the file does."""
        counts = self._predicate_counts
        extended_counts = Counter(
            {plain: counts[extended] for plain, extended in EXTENDED_LABEL_PREDICATES.items()}
        )
        predicate = max(predicates, key=lambda term: max(counts[term], extended_counts[term]))
        for text in texts:
            literal = Literal(text, lang=self._language)
            if counts[predicate] or not extended_counts[predicate]:
                self.edits.add_triple(subject, predicate, literal)
            if extended_counts[predicate]:
                label = self._allocate_label_iri(subject)
                self.edits.add_triple(subject, EXTENDED_LABEL_PREDICATES[predicate], label)
                self.edits.add_triple(label, RDF.type, SKOS_XL.Label)
                self.edits.add_triple(label, SKOS_XL.literalForm, literal)

    def _allocate_label_iri(self, subject: URIRef) -> URIRef:
        number = 1
        while (iri := URIRef(f"{subject}-label-{number}")) in self.edits.additions or (
            None,
            None,
            iri,
        ) in self._graph:
            number += 1
        return iri

    def _add_extra_columns(self, subject: URIRef, extra_columns: dict[str, str]) -> None:
        """Fill each literal-valued predicate whose local name is a column's header, such as `notation`."""
        text_by_header = {normalize_header(header): text for header, text in extra_columns.items() if text}
        profile = self._vocabulary.profile
        for predicate, example in sorted(self._examples.items(), key=lambda item: str(item[0])):
            header = normalize_header(get_local_name(str(predicate)))
            if (
                header in text_by_header
                and isinstance(example, Literal)
                and predicate not in profile.label_predicates
            ):
                language = self._language if example.language else None
                literal = Literal(text_by_header.pop(header), language, example.datatype, normalize=False)
                self.edits.add_triple(subject, self._require_iri(predicate), literal)

    def _find_schemes(self, id_path: list[str]) -> list[URIRef]:
        """Return the schemes of the last existing concept on a path that has any, or else the file's only one."""
        graph = self._graph
        schemes: list[Node] = []
        for node in (
            self._node_by_id[concept_id] for concept_id in id_path if concept_id in self._node_by_id
        ):
            top_schemes = [*graph.objects(node, SKOS.topConceptOf), *graph.subjects(SKOS.hasTopConcept, node)]
            schemes = list(graph.objects(node, SKOS.inScheme)) or top_schemes or schemes
        all_schemes = list(graph.subjects(RDF.type, SKOS.ConceptScheme))
        schemes = schemes or (all_schemes if len(all_schemes) == 1 else [])
        return sorted({scheme for scheme in schemes if isinstance(scheme, URIRef)})

    def _add_link(self, child_id: str, parent_id: str) -> None:
        child = self._get_iri(child_id)
        if parent_id == ROOT_ID:
            self._add_top_concept(child_id)
            return
        parent = self._get_iri(parent_id)
        for predicate in self._link_predicates:
            if predicate in self._hierarchy.parent_predicates:
                self.edits.add_triple(child, predicate, parent)
            else:
                self.edits.add_triple(parent, predicate, child)
        if (parent, SKOS.narrower, None) in self._graph:
            self.edits.add_triple(parent, SKOS.narrower, child)

    def _add_top_concept(self, concept_id: str) -> None:
        concept = self._get_iri(concept_id)
        if concept_id in self._patch.additions:
            example_ids = [
                move.child_id for move in self._patch.iter_moves() if move.new_parent_id == concept_id
            ]
        else:
            example_ids = TaxonomyPatch(self._patch.taxonomy).get_id_path(concept_id)
        for scheme in self._find_schemes(example_ids):
            if SKOS.topConceptOf in self._predicate_counts:
                self.edits.add_triple(concept, SKOS.topConceptOf, scheme)
            if (None, SKOS.hasTopConcept, None) in self._graph:
                self.edits.add_triple(scheme, SKOS.hasTopConcept, concept)

    def move_concept(self, move: Move) -> None:
        child = self._get_iri(move.child_id)
        if move.old_parent_id in (None, ROOT_ID) or move.new_parent_id == ROOT_ID:
            for triple in self._list_old_triples(child, move.old_parent_id):
                self._replace_object(triple, None)
            self._add_link(move.child_id, move.new_parent_id)
            return
        new_parent = self._get_iri(move.new_parent_id)
        for triple in self._list_old_triples(child, move.old_parent_id):
            predicate = self._require_iri(triple[1])
            if predicate in self._hierarchy.parent_predicates:
                self._replace_object(triple, new_parent)
            else:
                self._replace_object(triple, None)
                self.edits.add_triple(new_parent, predicate, child)

    def _list_old_triples(self, child: URIRef, old_parent_id: str | None) -> list[Triple]:
        """Return the triples that state the link to replace."""
        if old_parent_id is None:
            return []
        if old_parent_id == ROOT_ID:
            stated_parents: Iterable[Node] = TOP_CLASSES
            triples = [
                *self._graph.triples((child, SKOS.topConceptOf, None)),
                *self._graph.triples((None, SKOS.hasTopConcept, child)),
            ]
        else:
            stated_parents, triples = (
                self._vocabulary.find_parents(child)[self._node_by_id[old_parent_id]],
                [],
            )
        for parent in stated_parents:
            triples += self._hierarchy.triples_by_link.get((child, parent), [])
        return triples

    def _replace_object(self, triple: Triple, new_object: URIRef | None) -> None:
        subject, predicate, value = map(self._require_iri, triple)
        for axiom in self._graph.subjects(OWL.annotatedSource, subject):
            is_annotated = (axiom, OWL.annotatedProperty, predicate) in self._graph
            if is_annotated and (axiom, OWL.annotatedTarget, value) in self._graph:
                raise InputError(
                    f"{self._vocabulary.file.source}: an owl:Axiom annotates the link from "
                    f"{format_for_message(str(subject))} to {format_for_message(str(value))}, and would assert it "
                    "again after the move, so nothing was written. Remove that axiom first."
                )
        self.edits.new_object_by_link[subject, predicate, value] = new_object

"""Converts an RDF file to records."""

from collections import Counter
from collections.abc import Iterator

from rdflib import OWL, RDF, SKOS, BNode, Literal, URIRef
from rdflib.term import Node

from ....core.text import format_for_message
from ...patch import TaxonomyPatch
from ..file_values import FileValue
from ..ignored_links import format_ignored_links
from ..records import MAIN_FILE, TaxonomyRecords
from ..text_file import TextFile
from .edit_builder import build_triple_edits
from .graph_loader import load_graph
from .json_ld_editor import edit_json_ld
from .turtle_editor import edit_turtle
from .vocabulary import EXTENDED_LABEL_PREDICATES, TOP_CLASSES, Vocabulary, get_local_name
from .xml_editor import edit_rdf_xml


def parse_rdf(file: TextFile, syntax: str) -> TaxonomyRecords:
    """Return the concepts of `file`. `syntax` is "turtle", "nt", "xml" or "json-ld"."""
    vocabulary = Vocabulary(load_graph(file, syntax), file)
    profile, graph = vocabulary.profile, vocabulary.graph
    other_languages = sorted(set(vocabulary.language_counts) - {vocabulary.language, ""})
    records: TaxonomyRecords = TaxonomyRecords(
        f"{profile.name}; language: {vocabulary.language or 'none'}"
        + (f" (also {', '.join(other_languages)})" if other_languages else ""),
        format_source_position=lambda index: f"{file.source}, concept <{records.ids[index]}>",
        serialize_patched=lambda patch: {MAIN_FILE: _serialize_patched(vocabulary, syntax, patch)},
        list_values=lambda: _iter_values(vocabulary),
        reserved_ids={str(node) for triple in graph for node in triple if isinstance(node, URIRef)},
        warnings=[] if syntax == "xml" else file.warnings,
    )
    untranslated_count = 0
    for node, concept_id in vocabulary.id_by_node.items():
        labels = vocabulary.select_literals(node, profile.label_predicates)
        untranslated_count += not labels
        labels = labels or sorted(vocabulary.hierarchy.list_literals(node, profile.label_predicates), key=str)
        descriptions = vocabulary.select_literals(node, profile.description_predicates)
        records.add_concept(
            concept_id,
            sorted(vocabulary.id_by_node[parent] for parent in vocabulary.find_parents(node)),
            labels[0].strip() if labels else get_local_name(concept_id),
            " ".join(dict.fromkeys(description.strip() for description in descriptions)),
            vocabulary.list_synonyms(node),
        )
    if untranslated_count:
        language = f" in {format_for_message(vocabulary.language)}" if vocabulary.language else ""
        records.warnings.append(
            f"{untranslated_count:,} concept(s) have no label{language}; another label or the IRI is used."
        )
    records.warnings += _list_omission_warnings(vocabulary)
    if any(
        (None, predicate, None) in graph for predicate in (SKOS.broaderTransitive, SKOS.narrowerTransitive)
    ):
        records.write_warnings.append("skos:broaderTransitive and skos:narrowerTransitive are not updated.")
    return records


def _list_omission_warnings(vocabulary: Vocabulary) -> list[str]:
    graph, hierarchy, concepts = vocabulary.graph, vocabulary.hierarchy, vocabulary.id_by_node
    external_link_count = 0
    other_link_counts: Counter[str] = Counter()
    for child, parent in hierarchy.triples_by_link:
        restricted_property = graph.value(parent, OWL.onProperty)
        if child in concepts and restricted_property is not None:
            labels = vocabulary.select_literals(restricted_property, vocabulary.profile.label_predicates)
            other_link_counts[str(labels[0]) if labels else get_local_name(str(restricted_property))] += 1
        elif (child in concepts or parent in concepts) and parent not in TOP_CLASSES:
            external_link_count += child not in hierarchy.nodes or parent not in hierarchy.nodes
    known_predicates = {*hierarchy.parent_predicates, *hierarchy.child_predicates, RDF.type}
    for subject, predicate, value in graph:
        if subject in concepts and value in concepts and predicate not in known_predicates:
            other_link_counts[get_local_name(str(predicate))] += 1

    counted_warnings = [
        (external_link_count, "link(s) to resources that are not concepts in this file were left out."),
        (len(vocabulary.deprecated_nodes), "deprecated concept(s) were left out; apply keeps them."),
        (len(vocabulary.stub_nodes), "class(es) without a label were left out; apply keeps them."),
        (vocabulary.ignored_class_count, "class(es) were left out, because the file has SKOS concepts."),
    ]
    warnings = [f"{count:,} {text}" for count, text in counted_warnings if count]
    if other_link_counts:
        warnings.append(format_ignored_links(Counter(dict(sorted(other_link_counts.items())))))
    return warnings


def _iter_values(vocabulary: Vocabulary) -> Iterator[FileValue]:
    """Yield each triple. Blank nodes have random labels, so they are all written as []."""
    graph, hierarchy, id_by_node = vocabulary.graph, vocabulary.hierarchy, vocabulary.id_by_node
    parent_predicates = {*hierarchy.parent_predicates, SKOS.topConceptOf}
    child_predicates = {*hierarchy.child_predicates, SKOS.hasTopConcept}
    synonym_predicates = {*vocabulary.profile.synonym_predicates, EXTENDED_LABEL_PREDICATES[SKOS.altLabel]}
    label_owners = {
        label: (id_by_node[node], predicate)
        for predicate in EXTENDED_LABEL_PREDICATES.values()
        for node, label in graph.subject_objects(predicate)
        if node in id_by_node
    }
    for subject, predicate, value in graph:
        field, text = f"{_format_node(subject)} {_format_node(predicate)}", _format_node(value)
        if predicate in parent_predicates and subject in id_by_node and not isinstance(value, BNode):
            yield FileValue(id_by_node[subject], field, text, "hierarchy")
        elif predicate in child_predicates and value in id_by_node:
            yield FileValue(id_by_node[value], field, text, "hierarchy")
        else:
            concept_id, owner_predicate = label_owners.get(subject, (id_by_node.get(subject, ""), predicate))
            yield FileValue(
                concept_id, field, text, "synonyms" if owner_predicate in synonym_predicates else "content"
            )


def _format_node(node: Node) -> str:
    if isinstance(node, Literal):
        return f'"{node}"' + (
            f"@{node.language}" if node.language else f"^^{node.datatype}" if node.datatype else ""
        )
    return "[]" if isinstance(node, BNode) else f"<{node}>"


def _serialize_patched(vocabulary: Vocabulary, syntax: str, patch: TaxonomyPatch) -> bytes:
    edits = build_triple_edits(vocabulary, patch)
    if syntax == "json-ld":
        return edit_json_ld(vocabulary.file, edits)
    if syntax == "xml":
        return edit_rdf_xml(vocabulary.file, edits)
    return edit_turtle(vocabulary.file, edits, is_n_triples=syntax == "nt")

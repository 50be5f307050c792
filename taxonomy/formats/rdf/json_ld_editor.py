"""Applies edits to the node objects of JSON-LD, with the keys and value forms that the file already uses."""

from typing import NamedTuple

from rdflib import RDF, SKOS, Literal, URIRef
from rdflib.plugins.shared.jsonld.context import Context

from ..documents.document import JsonDocument
from ..documents.editor import DocumentEditor
from ..documents.values import JsonObject, JsonValue
from ..text_file import TextFile
from .edits import BASE_IRI, Link, TripleEdits, format_relative_iri


class _NodeObject(NamedTuple):
    value: JsonObject
    context: Context


class _LinkOccurrence(NamedTuple):
    """`item`, under `key` of `node`, states a link."""

    node: _NodeObject
    key: str
    item: JsonValue


def edit_json_ld(file: TextFile, edits: TripleEdits) -> bytes:
    """Return the file with `edits` applied. Its contexts are all inline: `load_graph` refuses others."""
    return _JsonLdEditor(JsonDocument(file), edits).serialize_document()


def _list_items(value: JsonValue) -> list[JsonValue]:
    return value if isinstance(value, list) else [] if value is None else [value]


class _JsonLdEditor:
    def __init__(self, document: JsonDocument, edits: TripleEdits) -> None:
        self._editor, self._edits = DocumentEditor(document), edits
        self._node_by_iri: dict[URIRef, _NodeObject] = {}
        self._key_by_predicate: dict[str, str] = {}
        self._list_keys: set[str] = set()
        """The keys whose value is an array even if it has one item."""
        self._occurrences: list[tuple[Link, _LinkOccurrence]] = []
        self._has_relative_iris = False
        self._unplaced_nodes: dict[str, JsonObject] = {}
        """New nodes, and those that were embedded in a removed link."""

        self._top_value = top_value = document.top_values[0]
        self._context = Context(base=BASE_IRI)
        self._graph_nodes = top_value if isinstance(top_value, list) else None
        if isinstance(top_value, dict):
            self._context = self._get_subcontext(self._context, top_value)
            if isinstance(graph_nodes := self._context.get_graph(top_value), list):
                self._graph_nodes = graph_nodes
        for item in _list_items(top_value):
            if isinstance(item, dict):
                self._index_node(item, Context(base=BASE_IRI))

    @staticmethod
    def _get_subcontext(context: Context, node: JsonObject) -> Context:
        return context.subcontext(node["@context"]) if node.get("@context") else context

    def _resolve_iri(self, item: JsonValue, context: Context) -> URIRef | None:
        reference = context.get_id(item) if isinstance(item, dict) else item
        return URIRef(context.resolve(reference)) if isinstance(reference, str) else None

    def _index_node(self, value: JsonObject, context: Context) -> None:
        node = _NodeObject(value, context := self._get_subcontext(context, value))
        subject = self._resolve_iri(value, context)
        if subject:
            self._has_relative_iris |= ":" not in context.get_id(value)
            known_node = self._node_by_iri.get(subject)
            if len(value) > (len(known_node.value) if known_node else 1):  # An id alone is only a reference.
                self._node_by_iri[subject] = node
        for key, field_value in value.items():
            term = context.terms.get(key)
            is_reversed = bool(term and term.reverse)
            predicate = context.expand(key)
            if key == "@context" or (term and "@language" in term.container):
                self._key_by_predicate.setdefault(predicate or "", key)
                continue
            if predicate and not is_reversed:
                self._key_by_predicate.setdefault(predicate, key)
            if isinstance(field_value, list) and len(field_value) == 1:
                self._list_keys.add(key)
            for item in _list_items(field_value):
                if isinstance(item, dict):
                    self._index_node(item, context)
                is_reference = isinstance(item, dict) or (term and term.type in ("@id", "@vocab"))
                target = self._resolve_iri(item, context) if is_reference else None
                if subject and predicate and target:
                    link = (
                        (target, URIRef(predicate), subject)
                        if is_reversed
                        else (subject, URIRef(predicate), target)
                    )
                    if link in self._edits.new_object_by_link:
                        self._occurrences.append((link, _LinkOccurrence(node, key, item)))

    def serialize_document(self) -> bytes:
        for subject in self._edits.additions:
            if subject not in self._node_by_iri:
                node: JsonObject = {self._context.id_key: self._format_iri(subject, self._context)}
                self._node_by_iri[subject] = _NodeObject(node, self._context)
                self._unplaced_nodes[subject] = node
        triples = [(subject, *pair) for subject, pairs in self._edits.additions.items() for pair in pairs]
        for link, occurrence in self._occurrences:
            self._remove_item(occurrence)
            if new_object := self._edits.new_object_by_link[link]:
                triples.append((link[0], link[1], new_object))
        for subject, predicate, value in dict.fromkeys(triples):
            self._add_triple(self._node_by_iri[subject], predicate, value)

        for _, (node_object, key, _) in self._occurrences:
            fields = self._editor.edit_container(node_object.value)
            if key in fields and not self._editor.get_current(fields[key]):
                del fields[key]
        if self._graph_nodes is not None:
            self._editor.edit_container(self._graph_nodes).extend(self._unplaced_nodes.values())
        elif isinstance(self._top_value, dict):
            for node in self._unplaced_nodes.values():
                self._append_item(self._top_value, "@included", node, is_list=True)
        return self._editor.serialize_document()

    def _remove_item(self, occurrence: _LinkOccurrence) -> None:
        (node, context), key, item = occurrence
        if isinstance(field_value := node[key], list):
            items = self._editor.edit_container(field_value)
            items[:] = [other for other in items if other is not item]
        else:
            self._editor.edit_container(node)[key] = None
        iri = self._resolve_iri(item, context)
        if iri and isinstance(item, dict) and len(item) > 1:
            is_repeated = iri in self._unplaced_nodes
            self._unplaced_nodes[f"{iri} {id(item)}" if is_repeated else iri] = item

    def _append_item(self, node: JsonObject, key: str, item: JsonValue, is_list: bool) -> None:
        fields = self._editor.edit_container(node)
        if isinstance(field_value := fields.get(key), list):
            self._editor.edit_container(field_value).append(item)
        elif field_value is None:
            fields[key] = [item] if is_list else item
        else:
            fields[key] = [field_value, item]

    def _add_triple(self, node_object: _NodeObject, predicate: URIRef, value: URIRef | Literal) -> None:
        node, context = node_object
        if predicate == RDF.type:
            self._append_item(
                node, context.type_key, context.to_symbol(value), context.type_key in self._list_keys
            )
            return
        key = self._key_by_predicate.get(str(predicate)) or self._find_key(str(predicate), context)
        term = context.terms.get(key)
        is_list = key in self._list_keys or bool(term and "@set" in term.container)
        if isinstance(value, URIRef):
            self._append_item(node, key, self._format_reference(value, key, context), is_list)
        elif term and "@language" in term.container:
            fields = self._editor.edit_container(node)
            texts = fields.setdefault(key, {})
            if isinstance(texts, dict):
                self._append_item(texts, value.language or "@none", str(value), is_list)
        else:
            self._append_item(node, key, _format_literal(value, key, context), is_list)

    @staticmethod
    def _find_key(predicate: str, context: Context) -> str:
        names = [name for name, term in context.terms.items() if term.id == predicate and not term.reverse]
        return names[0] if names else context.to_symbol(predicate) or predicate

    def _format_reference(self, iri: URIRef, key: str, context: Context) -> JsonValue:
        # A document without a list of nodes embeds each one in its parent or scheme.
        is_downward = context.expand(key) in (str(SKOS.narrower), str(SKOS.hasTopConcept))
        if self._graph_nodes is None and is_downward and iri in self._unplaced_nodes:
            return self._unplaced_nodes.pop(iri)
        term = context.terms.get(key)
        reference = self._format_iri(iri, context)
        return reference if term and term.type == "@id" else {context.id_key: reference}

    def _format_iri(self, iri: str, context: Context) -> str:
        relative_iri = format_relative_iri(str(iri), context.base or BASE_IRI)
        if self._has_relative_iris and relative_iri != str(iri):
            return relative_iri
        for name, term in context.terms.items():
            if term.prefix and term.id and str(iri).startswith(term.id):
                return f"{name}:{iri.removeprefix(term.id)}"
        return str(iri)


def _format_literal(literal: Literal, key: str, context: Context) -> JsonValue:
    term = context.terms.get(key)
    implied_language = term.language if term and isinstance(term.language, str | None) else context.language
    implied_type = term.type if term and isinstance(term.type, str) else None
    datatype = str(literal.datatype) if literal.datatype else None
    if datatype == implied_type and (datatype or literal.language == implied_language) and context.active:
        return str(literal)
    value: JsonObject = {context.lang_key: literal.language} if literal.language else {}
    if datatype:
        value[context.type_key] = context.to_symbol(datatype)
    return value | {context.value_key: str(literal)}

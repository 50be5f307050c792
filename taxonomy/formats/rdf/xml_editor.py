"""Applies edits to the text of RDF/XML: links change in place, and new triples are appended.

rdflib parses the file but reports no offsets, so this module locates its elements with expat.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import urljoin
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from rdflib import RDF, Literal, URIRef
from rdflib.namespace import split_uri

from ....core.errors import InputError
from ..text_file import TextFile
from .edits import BASE_IRI, Link, TripleEdits, format_relative_iri

XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"
LINE_BREAK_REFERENCES = {"\r": "&#13;", "\n": "&#10;"}
START_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
RESOURCE_ATTRIBUTE = re.compile(rb"""(?<=[\s:])resource\s*=\s*("[^"]*"|'[^']*')""")
DECLARED_ENCODING = re.compile(r"""<\?xml[^>]*encoding\s*=\s*["']([^"']*)""")


@dataclass
class _Element:
    """Names are IRIs, and offsets are in the UTF-8 form of the text."""

    name: str
    attributes: dict[str, str]
    base: str
    start: int
    content_start: int
    content_end: int = 0
    end: int = 0
    children: list[_Element] = field(default_factory=list)

    def get_attribute(self, local_name: str) -> str | None:
        """Return an attribute of the RDF namespace, which old files write without a prefix."""
        return self.attributes.get(f"{RDF}{local_name}", self.attributes.get(local_name))

    def resolve_iri(self, attribute: str) -> URIRef | None:
        reference = self.get_attribute(attribute)
        if reference is None and attribute == "about" and (fragment := self.get_attribute("ID")):
            reference = f"#{fragment}"
        if reference is None:
            return None
        iri = urljoin(self.base, reference)
        return URIRef(iri + "#" if reference.endswith("#") and not iri.endswith("#") else iri)


def edit_rdf_xml(file: TextFile, edits: TripleEdits) -> bytes:
    """Return the file with `edits` applied."""
    text = file.read_text()
    declaration = DECLARED_ENCODING.match(text)
    encodings = [file.encoding, declaration[1] if declaration else "utf-8"]
    editor = _XmlEditor(
        text.encode(), file.newline, all(name.lower().startswith("utf") for name in encodings)
    )
    if editor.root.name != f"{RDF}RDF":
        raise InputError(f"{file.source} cannot take new resources. Enclose its root element in <rdf:RDF>.")
    editor.apply_edits(edits)
    return file.encode_text(editor.data.decode())


class _XmlEditor:
    def __init__(self, data: bytes, newline: str, allows_unicode: bool) -> None:
        self.data, self._newline, self._allows_unicode = data, newline, allows_unicode
        self._prefix_by_namespace: dict[str, str] = {}
        self.root = self._parse_elements()
        nodes = self.root.children
        properties = [node.children[0] for node in nodes if node.children]
        self._node_indent = self._get_indent(nodes[-1]) if nodes else ""
        self._property_indent = self._get_indent(properties[-1]) if properties else ""
        self._has_relative_iris = any(
            ":" not in (node.get_attribute("about") or node.get_attribute("ID") or ":") for node in nodes
        )

    def _parse_elements(self) -> _Element:
        parser = expat.ParserCreate("utf-8", namespace_separator="")
        stack = [_Element("", {}, BASE_IRI, 0, 0)]

        def declare_namespace(prefix: str | None, namespace: str) -> None:
            if len(stack) == 1 and prefix:
                self._prefix_by_namespace.setdefault(namespace, prefix)

        def start_element(name: str, attributes: dict[str, str]) -> None:
            start = parser.CurrentByteIndex
            tag = START_TAG.match(self.data, start)
            base = urljoin(stack[-1].base, attributes.get(XML_NAMESPACE + "base", ""))
            element = _Element(name, attributes, base, start, tag.end() if tag else start)
            stack[-1].children.append(element)
            stack.append(element)

        def end_element(_name: str) -> None:
            element = stack.pop()
            if self.data.endswith(b"/>", 0, element.content_start):
                element.content_end = element.end = element.content_start
            else:
                element.content_end = parser.CurrentByteIndex
                element.end = self.data.index(b">", element.content_end) + 1

        parser.StartNamespaceDeclHandler = declare_namespace
        parser.StartElementHandler, parser.EndElementHandler = start_element, end_element
        parser.Parse(self.data, True)
        return stack[0].children[0]

    def _get_indent(self, element: _Element) -> str:
        line = self.data[self.data.rfind(b"\n", 0, element.start) + 1 : element.start]
        return line.decode() if line.isspace() else ""

    def apply_edits(self, edits: TripleEdits) -> None:
        """Edit `data`."""
        # A link that encloses the description of its object is first replaced by a reference to that object.
        while nested := [
            (link, element)
            for link, element in self._iter_links()
            if link in edits.new_object_by_link and element.children
        ]:
            self._extract_objects(nested)

        replacements = []
        for link, element in self._iter_links():
            if link not in edits.new_object_by_link:
                continue
            if new_object := edits.new_object_by_link[link]:
                attribute = RESOURCE_ATTRIBUTE.search(self.data, element.start, element.content_start)
                assert attribute is not None  # The link has no child element.
                reference = quoteattr(self._format_reference(new_object, element.base))
                replacements.append((*attribute.span(1), self._encode_text(reference)))
            else:
                replacements.append((len(self.data[: element.start].rstrip()), element.end, b""))
        lines = [
            line for subject, pairs in edits.additions.items() for line in self._format_node(subject, pairs)
        ]
        self._replace_ranges(replacements, self._encode_text("".join(self._newline + line for line in lines)))

    def _iter_links(self) -> Iterator[tuple[Link, _Element]]:
        """Yield each property element that links two IRIs, outer ones first."""
        nodes = list(self.root.children)
        while nodes:
            node = nodes.pop()
            subject = node.resolve_iri("about")
            for element in node.children:
                parse_type = element.get_attribute("parseType")
                if parse_type == "Resource":
                    nodes.append(element)
                elif parse_type != "Literal":
                    nodes += element.children
                value = (
                    element.children[0].resolve_iri("about")
                    if element.children
                    else element.resolve_iri("resource")
                )
                if subject and value and parse_type is None:
                    yield (subject, URIRef(element.name), value), element

    def _extract_objects(self, nested_links: list[tuple[Link, _Element]]) -> None:
        """Move the objects of the outermost links to the end of the document."""
        replacements: list[tuple[int, int, bytes]] = []
        extracted = b""
        for (_, predicate, value), element in sorted(nested_links, key=lambda nested: nested[1].start):
            if not replacements or element.start >= replacements[-1][1]:
                reference = self._format_property(predicate, value, element.base)
                replacements.append((element.start, element.end, self._encode_text(reference)))
                content = self.data[element.content_start : element.content_end].strip()
                extracted += (self._newline + self._node_indent).encode() + content
        self._replace_ranges(replacements, extracted)
        self.root = self._parse_elements()

    def _replace_ranges(self, replacements: list[tuple[int, int, bytes]], appended: bytes) -> None:
        content_end = len(self.data[: self.root.content_end].rstrip())
        parts, offset = [], 0
        for start, end, new_data in sorted([*replacements, (content_end, content_end, appended)]):
            parts += [self.data[offset:start], new_data]
            offset = end
        self.data = b"".join(parts) + self.data[offset:]

    def _encode_text(self, text: str) -> bytes:
        return text.encode("utf-8" if self._allows_unicode else "ascii", "xmlcharrefreplace")

    def _format_reference(self, iri: str, base: str) -> str:
        return format_relative_iri(str(iri), base) if self._has_relative_iris else str(iri)

    def _format_element(self, iri: str, rdf_attributes: dict[str, str]) -> tuple[str, str]:
        """Return an element's qualified name, and its attributes with any missing namespace declarations."""
        namespace, local_name = split_uri(iri)
        prefixes = {str(RDF): "rdf", namespace: "ns" if namespace != str(RDF) else "rdf"}
        attributes = {}
        for used_namespace, prefix in prefixes.items():
            if used_namespace in self._prefix_by_namespace:
                prefixes[used_namespace] = self._prefix_by_namespace[used_namespace]
            else:
                attributes[f"xmlns:{prefix}"] = used_namespace
        attributes |= {f"{prefixes[str(RDF)]}:{name}": value for name, value in rdf_attributes.items()}
        attribute_text = "".join(f" {name}={quoteattr(value)}" for name, value in attributes.items())
        return f"{prefixes[namespace]}:{local_name}", attribute_text

    def _format_property(self, predicate: URIRef, value: URIRef | Literal, base: str) -> str:
        if isinstance(value, URIRef):
            name, attributes = self._format_element(
                str(predicate), {"resource": self._format_reference(value, base)}
            )
            return f"<{name}{attributes}/>"
        name, attributes = self._format_element(
            str(predicate), {"datatype": str(value.datatype)} if value.datatype else {}
        )
        if value.language or (XML_NAMESPACE + "lang" in self.root.attributes and not value.datatype):
            attributes += f" xml:lang={quoteattr(value.language or '')}"
        return f"<{name}{attributes}>{escape(str(value), LINE_BREAK_REFERENCES)}</{name}>"

    def _format_node(self, subject: URIRef, pairs: list[tuple[URIRef, URIRef | Literal]]) -> list[str]:
        node_type = f"{RDF}Description"
        if pairs[0][0] == RDF.type:
            node_type, pairs = str(pairs[0][1]), pairs[1:]
        base = self.root.base
        name, attributes = self._format_element(node_type, {"about": self._format_reference(subject, base)})
        return [
            f"{self._node_indent}<{name}{attributes}>",
            *(
                (self._property_indent or self._node_indent * 2) + self._format_property(*pair, base)
                for pair in pairs
            ),
            f"{self._node_indent}</{name}>",
        ]

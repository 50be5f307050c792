"""Changes to a graph's triples, which each syntax applies to the file's own text."""

from dataclasses import dataclass, field
from urllib.parse import urldefrag, urljoin

from rdflib import Literal, URIRef

BASE_IRI = "file:///"
"""Relative IRIs resolve against this, so that ids do not depend on the file's directory."""

type Link = tuple[URIRef, URIRef, URIRef]


@dataclass
class TripleEdits:
    """Replacements and removals of existing links, and new triples."""

    new_object_by_link: dict[Link, URIRef | None] = field(default_factory=dict)
    """None removes the link."""
    additions: dict[URIRef, list[tuple[URIRef, URIRef | Literal]]] = field(default_factory=dict)
    """The new (predicate, object) pairs of each subject."""

    def add_triple(self, subject: URIRef, predicate: URIRef, value: URIRef | Literal) -> None:
        """Add a triple, unless it has been added already."""
        pairs = self.additions.setdefault(subject, [])
        if (predicate, value) not in pairs:
            pairs.append((predicate, value))


def format_relative_iri(iri: str, base: str) -> str:
    """Return `iri` relative to `base` if it lies in the same document or directory, else unchanged."""
    document = urldefrag(base).url
    for prefix in (document, document[: document.rfind("/") + 1]):
        relative_iri = iri.removeprefix(prefix)
        if urljoin(base, relative_iri) == iri:
            return relative_iri
    return iri

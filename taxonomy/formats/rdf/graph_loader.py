"""Parses RDF with rdflib, without fetching any other document."""

import logging

import rdflib

from ....core.errors import InputError
from ....core.text import format_for_message
from ..documents.document import JsonDocument
from ..documents.values import JsonValue
from ..text_file import TextFile, read_decompressed_bytes
from .edits import BASE_IRI

logging.getLogger("rdflib.term").setLevel(logging.ERROR)  # It logs a traceback for each malformed date.


def load_graph(file: TextFile, syntax: str) -> rdflib.Graph:
    """Return the triples of `file`, with each literal in its lexical form.

    Python's XML parser does not load external entities, and rdflib does not follow `owl:imports`.
    """
    data = read_decompressed_bytes(file.source) if syntax == "xml" else file.read_text()
    if syntax == "json-ld":
        _raise_if_remote_context(JsonDocument(file))
    graph = rdflib.Graph(bind_namespaces="none")
    normalizes_literals, rdflib.NORMALIZE_LITERALS = rdflib.NORMALIZE_LITERALS, False
    try:
        graph.parse(data=data, format=syntax, publicID=BASE_IRI)
    except Exception as error:  # Each of rdflib's parsers has its own exception types.
        if isinstance(data, bytes) and b"xmlns:rdf" not in data:
            raise InputError(
                f"{file.source} is not RDF/XML: it does not declare the RDF namespace. Export other XML as CSV "
                "or SKOS, and give a Turtle file the suffix .ttl."
            ) from None
        raise InputError(f"{file.source} is not valid RDF: {' '.join(str(error).split())[:300]}") from None
    finally:
        rdflib.NORMALIZE_LITERALS = normalizes_literals
    for named_graph in list(graph.store.contexts()):
        if named_graph.identifier != graph.identifier:
            graph += named_graph
    return graph


def _raise_if_remote_context(document: JsonDocument) -> None:
    """Refuse a reference to a context in another document, which rdflib would download or open."""
    stack: list[tuple[JsonValue, bool]] = [(document.top_values, False)]
    while stack:
        value, is_context = stack.pop()
        if isinstance(value, dict):
            stack += [(item, key in ("@context", "@import")) for key, item in value.items()]
        elif isinstance(value, list):
            stack += [(item, is_context) for item in value]
        elif is_context and isinstance(value, str):
            raise InputError(
                f"{document.source} refers to the context {format_for_message(value)}, and no other document is "
                "fetched. Put that context's definitions in its @context, or export the file as Turtle."
            )

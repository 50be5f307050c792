"""Serializes reviewed matches as a crosswalk: a table, or SKOS mapping properties."""

import re
from urllib.parse import quote

import pyarrow as pa
from rdflib import RDF, SKOS, Graph, Literal, URIRef

from ...core.errors import InputError
from ...core.text import format_for_message
from ..taxonomy import PATH_SEPARATOR
from .reviewed_matches import ReviewedMatch, Verdict

RDF_FORMAT_BY_SUFFIX = {".ttl": "turtle", ".rdf": "xml", ".nt": "nt", ".jsonld": "json-ld"}
_IRI_PATTERN = re.compile(r"(?:[a-z][a-z0-9+.-]*://|urn:)[^\x00-\x20<>\"{}|\\^`]*", re.IGNORECASE)
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x1f]")


def select_mappings(matches: list[ReviewedMatch]) -> list[ReviewedMatch]:
    """Return each distinct accepted pair, and each item that no concept fits.

    Raises:
        InputError: A row has no name, an id stands for two items, or two rows contradict each other.
    """
    first_by_pair: dict[tuple[str, str], ReviewedMatch] = {}
    first_by_item: dict[str, ReviewedMatch] = {}
    for match in matches:
        if not match.name:
            raise InputError(f"{match.source_position}: this row has no name. Correct it.")
        source_id = get_source_id(match)
        first = first_by_pair.setdefault((source_id, match.concept_id), match)
        if first.verdict is match.verdict and match.verdict is not Verdict.REJECT:
            first = first_by_item.setdefault(source_id, match)
            if first.name == match.name and bool(first.concept_id) == bool(match.concept_id):
                continue
        if first.verdict is not match.verdict or first.name != match.name:
            raise InputError(
                f"{match.source_position}: this decision on {format_for_message(source_id)} contradicts the one at "
                f"{first.source_position}. Give each item its own id, and clear one of two conflicting decisions."
            )
    return [match for match in first_by_pair.values() if match.verdict is not Verdict.REJECT]


def get_source_id(match: ReviewedMatch) -> str:
    """Return the item's id, or its path if the file has no ids."""
    return match.query_id or PATH_SEPARATOR.join(filter(None, [match.source_path, match.name]))


def build_crosswalk_table(mappings: list[ReviewedMatch]) -> pa.Table:
    """Return one row for each of `mappings`. The relation is a SKOS property, or "none"."""
    columns = {
        "source_id": list(map(get_source_id, mappings)),
        "source_name": [match.name for match in mappings],
        "source_path": [match.source_path for match in mappings],
        "relation": [f"skos:{match.verdict}Match" if match.concept_id else "none" for match in mappings],
        "concept_id": [match.concept_id for match in mappings],
        "concept_path": [match.concept_path for match in mappings],
    }
    return pa.table(columns, schema=pa.schema(dict.fromkeys(columns, pa.string())))


def build_skos_graph(mappings: list[ReviewedMatch], source_base: str, target_base: str) -> Graph:
    """Return each item as a labeled `skos:Concept` with its mapping properties.

    An id that is not an IRI is percent-encoded and appended to `source_base` or `target_base`.
    """
    for flag, base in (("--source-base", source_base), ("--target-base", target_base)):
        if not _IRI_PATTERN.fullmatch(base):
            raise InputError(
                f"{flag} must be an IRI, such as https://example.com/category/, not {format_for_message(base)}."
            )
    graph = Graph()
    for match in mappings:
        item = _build_iri(get_source_id(match), source_base)
        graph.add((item, RDF.type, SKOS.Concept))
        graph.add((item, SKOS.prefLabel, Literal(_CONTROL_CHARACTER_PATTERN.sub(" ", match.name))))
        if match.concept_id:
            graph.add((item, SKOS[f"{match.verdict}Match"], _build_iri(match.concept_id, target_base)))
    return graph


def _build_iri(identifier: str, base: str) -> URIRef:
    return URIRef(identifier if _IRI_PATTERN.fullmatch(identifier) else base + quote(identifier, safe=""))

"""Applies edits to the text of Turtle or N-Triples: links change in place, and new triples are appended.

rdflib parses the file but reports no offsets, so this module locates the terms of each statement.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rdflib import RDF, Literal, URIRef
from rdflib.plugins.parsers.notation3 import join as join_iri

from ..text_file import TextFile
from .edits import BASE_IRI, TripleEdits, format_relative_iri

_IRI = r"<[^>]*>"
_WORD = r"(?:\\.|[^\s<>\"';,.\[\](){}\#\\]|\.+(?=[\w%-]))+"
_STRING = "|".join(
    rf"{quote}(?:[^\\]|\\.)*?{quote}" + (f"{quote[0]}{{0,2}}" if len(quote) == 3 else "")
    for quote in ('"""', "'''", '"', "'")
)
TOKEN = re.compile(
    rf"(?P<comment>\#[^\r\n]*)|{_IRI}|(?:{_STRING})(?:@[\w-]+|\^\^(?:{_IRI}|{_WORD}))?|{_WORD}|\S", re.DOTALL
)
SAFE_LOCAL_NAME = re.compile(r"(?:\w(?:[\w.-]*[\w-])?)?")
UNSAFE_IRI_CHARACTER = re.compile(r'[\x00-\x20<>"{}|^`\\]')


class _Term(NamedTuple):
    """A token, or everything in a pair of brackets."""

    start: int
    end: int
    text: str


class _Property(NamedTuple):
    predicate: _Term
    objects: list[_Term]


type _Replacement = tuple[int, int, str]


def edit_turtle(file: TextFile, edits: TripleEdits, is_n_triples: bool) -> bytes:
    """Return the file with `edits` applied."""
    return file.encode_text(_TurtleEditor(file.read_text(), file.newline, edits, is_n_triples).build_text())


def _iter_terms(text: str) -> Iterator[_Term]:
    depth = start = 0
    for token in TOKEN.finditer(text):
        if token.lastgroup == "comment":
            continue
        if depth == 0:
            start = token.start()
        depth += (token[0] in ("[", "(", "{")) - (token[0] in ("]", ")", "}"))
        if depth == 0:
            yield _Term(start, token.end(), text[start : token.end()])


class _TurtleEditor:
    def __init__(self, text: str, newline: str, edits: TripleEdits, is_n_triples: bool) -> None:
        self._text, self._newline, self._edits, self._is_n_triples = text, newline, edits, is_n_triples
        # The declarations in effect at the current statement.
        self._base = BASE_IRI
        self._namespace_by_prefix: dict[str, str] = {}
        self._has_relative_iris = False

    def build_text(self) -> str:
        replacements: list[_Replacement] = []
        terms = _iter_terms(self._text)
        for first_term in terms:
            keyword = first_term.text.removeprefix("@").lower()
            if keyword == "prefix":
                prefix = next(terms).text.removesuffix(":")
                self._namespace_by_prefix[prefix] = self._resolve_term(next(terms))
            elif keyword == "base":
                self._base = self._resolve_term(next(terms))
            elif keyword != ".":
                replacements += self._edit_statement(first_term, terms)

        parts, offset = [], 0
        for start, end, new_text in sorted(replacements):
            parts += [self._text[offset:start], new_text]
            offset = end
        text = "".join(parts) + self._text[offset:]
        if self._edits.additions and not text.endswith(("\n", "\r")):
            text += self._newline
        return text + "".join(line + self._newline for line in self._iter_added_lines())

    def _resolve_term(self, term: _Term) -> URIRef:
        """Return the IRI that a term stands for, or an empty one if it is not an IRI."""
        if term.text.startswith("<"):
            reference = re.sub(
                r"\\u(\w{4})|\\U(\w{8})", lambda code: chr(int(code[1] or code[2], 16)), term.text[1:-1]
            )
            self._has_relative_iris |= ":" not in reference
            return URIRef(join_iri(self._base, reference))
        prefix, _, local_name = term.text.partition(":")
        namespace = self._namespace_by_prefix.get(prefix)
        return URIRef("" if namespace is None else str(namespace) + re.sub(r"\\(.)", r"\1", local_name))

    def _edit_statement(self, subject_term: _Term, terms: Iterator[_Term]) -> list[_Replacement]:
        """Consume the statement's remaining terms, and return the replacements in it."""
        properties: list[_Property] = []
        expects_predicate, end = True, len(self._text)
        for term in terms:
            if term.text == ".":
                end = term.end
                break
            if expects_predicate and term.text != ";":
                properties.append(_Property(term, []))
            elif term.text not in (",", ";"):
                properties[-1].objects.append(term)
            expects_predicate = term.text == ";"

        subject = self._resolve_term(subject_term)
        new_object_by_link = self._edits.new_object_by_link
        replacements: list[_Replacement] = []
        emptied_properties = []
        for predicate_term, objects in properties:
            predicate = self._resolve_term(predicate_term)
            removed_objects = []
            for term in objects:
                link = subject, predicate, self._resolve_term(term)
                removed_objects.append(link in new_object_by_link and new_object_by_link[link] is None)
                if new_object := new_object_by_link.get(link):
                    replacements.append((term.start, term.end, self._format_iri(new_object)))
            emptied_properties.append(bool(objects) and all(removed_objects))
            if not all(removed_objects):
                replacements += self._remove_elements([term[:2] for term in objects], removed_objects)
        if properties and all(emptied_properties):
            return [self._remove_statement(subject_term.start, end)]
        spans = [(predicate.start, [predicate, *objects][-1].end) for predicate, objects in properties]
        return replacements + self._remove_elements(spans, emptied_properties)

    def _remove_elements(
        self, spans: Sequence[tuple[int, int]], is_removed: list[bool]
    ) -> list[_Replacement]:
        """Remove some elements of a list, each with one separator. At least one element remains."""
        replacements = []
        has_retained_element = False
        for index, (start, end) in enumerate(spans):
            if not is_removed[index]:
                has_retained_element = True
            elif has_retained_element:
                replacements.append(self._remove_range(spans[index - 1][1], end))
            else:
                replacements.append(self._remove_range(start, spans[index + 1][0]))
        return replacements

    def _remove_statement(self, start: int, end: int) -> _Replacement:
        rest_of_line = re.compile(r"[ \t]*(?:\r\n?|\n)?").match(self._text, end)
        return self._remove_range(start, rest_of_line.end() if rest_of_line else end)

    def _remove_range(self, start: int, end: int) -> _Replacement:
        """Return a replacement that keeps only the comments."""
        comments = [
            token[0] for token in TOKEN.finditer(self._text, start, end) if token.lastgroup == "comment"
        ]
        return start, end, "".join(f" {comment}{self._newline}" for comment in comments)

    def _iter_added_lines(self) -> Iterator[str]:
        for subject, pairs in self._edits.additions.items():
            subject_text = self._format_iri(subject)
            properties = [
                f"{self._format_predicate(predicate)} {self._format_object(value)}"
                for predicate, value in pairs
            ]
            if self._is_n_triples:
                yield from (f"{subject_text} {property_text} ." for property_text in properties)
            else:
                yield ""
                yield f"{subject_text} " + f" ;{self._newline}    ".join(properties) + " ."

    def _format_predicate(self, predicate: URIRef) -> str:
        return "a" if predicate == RDF.type and not self._is_n_triples else self._format_iri(predicate)

    def _format_object(self, value: URIRef | Literal) -> str:
        if isinstance(value, URIRef):
            return self._format_iri(value)
        string = json.dumps(str(value), ensure_ascii=False)  # JSON's escapes are all valid in Turtle.
        if value.language:
            return f"{string}@{value.language}"
        return f"{string}^^{self._format_iri(value.datatype)}" if value.datatype else string

    def _format_iri(self, iri: str) -> str:
        iri = str(iri)
        for prefix, namespace in sorted(self._namespace_by_prefix.items(), key=lambda item: -len(item[1])):
            if iri.startswith(namespace) and SAFE_LOCAL_NAME.fullmatch(local_name := iri[len(namespace) :]):
                return f"{prefix}:{local_name}"
        reference = format_relative_iri(iri, self._base) if self._has_relative_iris else iri
        return "<" + UNSAFE_IRI_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04X}", reference) + ">"

"""OBO ontologies: the named terms that are not obsolete, linked by is_a."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..patch import ROOT_ID, Addition, TaxonomyPatch
from .file_values import FileValue, ValueRole
from .ignored_links import format_ignored_links
from .records import MAIN_FILE, TaxonomyRecords
from .text_file import TextFile

QUOTED_VALUE = re.compile(r'"((?:[^"\\]|\\.)*)"')
ID_VALUE = re.compile(r"(?:[^\s!{\\]|\\.)*")
# An unescaped "!" starts a comment. Names such as "Yu-Gi-Oh! cards" are often left unescaped, so in free
# text it must follow a space. Trailing modifiers are key=value pairs in braces.
TEXT_TRAILER = re.compile(r'(?:\s+\{[\w:-]+\s*=(?:"(?:[^"\\]|\\.)*"|[^"}])*\})?(?:\s+!.*)?$')
MENTIONED_ID = re.compile(r"\w+:[\w.-]+")
ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "W": " "}
ID_TAGS = ("id", "alt_id", "is_a")
OTHER_LINK_TAGS = ("union_of", "disjoint_from", "equivalent_to")
EXTRA_COLUMN_TAGS = ("namespace", "comment", "subset", "xref", "created_by", "creation_date")
ROLE_BY_TAG: dict[str, ValueRole] = {"is_a": "hierarchy", "synonym": "synonyms"}


class _Clause(NamedTuple):
    line_index: int
    tag: str
    value: str


@dataclass
class _Term:
    """The clauses of all stanzas with one id."""

    header_index: int
    clauses: list[_Clause] = field(default_factory=list)

    def find_clauses(self, tag: str) -> list[_Clause]:
        return [clause for clause in self.clauses if clause.tag == tag]

    def get_values(self, tag: str) -> list[str]:
        return [clause.value for clause in self.find_clauses(tag)]

    def get_value(self, tag: str) -> str:
        return next(iter(self.get_values(tag)), "")


def parse_obo(file: TextFile) -> TaxonomyRecords:
    """Return the records of an OBO file. Its imports are not followed."""
    return _OboDocument(file).build_records()


class _OboDocument:
    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._lines = list(file.iter_lines())
        self._terms: dict[str, _Term] = {}
        stanzas = _parse_stanzas(self._lines)
        for stanza in stanzas:
            term_id = stanza.get_value("id") or f"line {stanza.header_index + 1}"
            self._terms.setdefault(term_id, _Term(stanza.header_index)).clauses += stanza.clauses
        self._last_line_index = max(
            (clause.line_index for term in stanzas for clause in term.clauses), default=0
        )
        self._named_terms = {
            term_id: term
            for term_id, term in self._terms.items()
            if term.get_value("id") and term.get_value("name")
        }
        self._concepts = {
            term_id: term
            for term_id, term in self._named_terms.items()
            if term.get_value("is_obsolete").lower() != "true"
        }
        self._primary_ids = {
            alt_id: term_id
            for term_id, term in self._concepts.items()
            for alt_id in term.get_values("alt_id")
        } | {term_id: term_id for term_id in self._concepts}

    def build_records(self) -> TaxonomyRecords:
        def format_source_position(index: int) -> str:
            return f"{self._file.source}, line {self._concepts[records.ids[index]].header_index + 1}"

        mentioned_ids = {match for line in self._lines for match in MENTIONED_ID.findall(line)}
        records = TaxonomyRecords(
            "OBO ontology; parents by is_a",
            format_source_position=format_source_position,
            serialize_patched=lambda patch: {MAIN_FILE: self._file.encode_lines(self._patch_lines(patch))},
            list_values=self._iter_values,
            reserved_ids=mentioned_ids.union(
                *(t.get_values(tag) for t in self._terms.values() for tag in ID_TAGS)
            ),
            warnings=self._file.warnings,
        )
        external_link_count = 0
        other_link_counts: Counter[str] = Counter()
        for term_id, term in self._concepts.items():
            targets = term.get_values("is_a")
            parent_ids = [self._primary_ids[target] for target in targets if target in self._primary_ids]
            external_link_count += len(targets) - len(parent_ids)
            other_link_counts.update(value.split()[0] for value in term.get_values("relationship") if value)
            other_link_counts.update(clause.tag for clause in term.clauses if clause.tag in OTHER_LINK_TAGS)
            synonyms = list(dict.fromkeys(term.get_values("synonym")))
            records.add_concept(term_id, parent_ids, term.get_value("name"), term.get_value("def"), synonyms)
        if len(self._concepts) < len(self._terms) or external_link_count:
            records.warnings.append(
                f"Left out: {len(self._terms) - len(self._named_terms):,} term(s) without a name, "
                f"{len(self._named_terms) - len(self._concepts):,} obsolete, and {external_link_count:,} is_a "
                "link(s) from the other terms to those or to other files."
            )
        if other_link_counts:
            records.warnings.append(format_ignored_links(other_link_counts))
        return records

    def _iter_values(self) -> Iterator[FileValue]:
        """Yield each line that is not blank."""
        value_by_line: dict[int, FileValue] = {}
        for term_id, term in self._concepts.items():
            value_by_line[term.header_index] = FileValue(term_id, "stanza", "")
            for clause in term.clauses:
                value_by_line[clause.line_index] = FileValue(
                    term_id, clause.tag, "", ROLE_BY_TAG.get(clause.tag, "content")
                )
        for line_index, line in enumerate(self._lines):
            if line.strip():
                yield value_by_line.get(line_index, FileValue("", "line", ""))._replace(value=line.strip())

    def _patch_lines(self, patch: TaxonomyPatch) -> list[str]:
        removed_indices: set[int] = set()
        inserted_lines: dict[int, list[str]] = defaultdict(list)  # by the index of the preceding line
        for term_id, synonyms in patch.new_synonyms.items():
            term = self._concepts[term_id]
            anchors = term.find_clauses("synonym") or term.find_clauses("def") or term.find_clauses("name")
            inserted_lines[anchors[-1].line_index] += map(_format_synonym, synonyms)
        for move in patch.iter_moves():
            term = self._concepts[move.child_id]
            links = term.find_clauses("is_a")
            replaced = [
                link for link in links if self._primary_ids.get(link.value, link.value) == move.old_parent_id
            ]
            removed_indices.update(link.line_index for link in replaced)
            anchor = (replaced or links or term.clauses)[-1]
            inserted_lines[anchor.line_index] += _format_links([move.new_parent_id], patch)
        for addition in patch.additions.values():
            inserted_lines[self._last_line_index] += ["", *self._format_stanza(addition, patch)]

        lines = []
        for line_index, line in enumerate(self._lines):
            if line_index not in removed_indices:
                lines.append(line)
            lines += inserted_lines.get(line_index, [])
        return lines

    def _format_stanza(self, addition: Addition, patch: TaxonomyPatch) -> list[str]:
        extra_values = {
            header.strip().lower(): text for header, text in addition.extra_columns.items() if text
        }
        ancestors = [
            self._concepts[term_id] for term_id in patch.get_id_path(addition.id) if term_id in self._concepts
        ]
        if ancestors:
            extra_values.setdefault("namespace", ancestors[-1].get_value("namespace"))
        lines = ["[Term]", f"id: {_escape_text(addition.id)}", f"name: {_escape_text(addition.name)}"]
        lines += [
            f"{tag}: {_escape_text(extra_values[tag])}" for tag in EXTRA_COLUMN_TAGS if extra_values.get(tag)
        ]
        if addition.description:
            lines.append(f'def: "{_escape_text(addition.description)}" []')
        return [*lines, *map(_format_synonym, addition.synonyms), *_format_links(addition.parent_ids, patch)]


def _parse_stanzas(lines: list[str]) -> list[_Term]:
    """Return the [Term] stanzas."""
    stanzas: list[_Term] = []
    is_in_term = False
    for line_index, line in enumerate(map(str.strip, lines)):
        if line.startswith("["):
            is_in_term = line.lower().startswith("[term]")
            if is_in_term:
                stanzas.append(_Term(line_index))
        elif is_in_term and ":" in line and not line.startswith("!"):
            tag, _, raw_value = map(str.strip, line.partition(":"))
            if re.fullmatch("(exact|narrow|broad|related)_synonym", tag):  # OBO 1.0
                tag = "synonym"
            stanzas[-1].clauses.append(_Clause(line_index, tag, _parse_value(tag, raw_value)))
    return stanzas


def _parse_value(tag: str, raw_value: str) -> str:
    if tag in ("def", "synonym") and (match := QUOTED_VALUE.match(raw_value)):
        text = match[1]
    elif tag in (*ID_TAGS, "is_obsolete") and (match := ID_VALUE.match(raw_value)):
        text = match[0]
    else:
        text = TEXT_TRAILER.sub("", raw_value)
    return re.sub(r"\\(.)", lambda escape: ESCAPED_CHARACTERS.get(escape[1], escape[1]), text)


def _escape_text(text: str) -> str:
    return re.sub(r"\r\n?|\n", r"\\n", re.sub(r'([\\"!{])', r"\\\1", text))


def _format_synonym(synonym: str) -> str:
    return f'synonym: "{_escape_text(synonym)}" EXACT []'


def _format_links(parent_ids: list[str], patch: TaxonomyPatch) -> list[str]:
    return [
        f"is_a: {_escape_text(parent_id)} ! {' '.join(patch.get_name(parent_id).split())}"
        for parent_id in parent_ids
        if parent_id != ROOT_ID
    ]

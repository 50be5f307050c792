"""The research format: concepts in NAME.terms, edges in NAME.taxo, and optional definitions in NAME.desc."""

from collections.abc import Iterator

from ...core.errors import InputError
from ...core.storage_path import StoragePath
from ...core.text import format_for_message
from ..patch import TaxonomyPatch
from .file_values import FileValue
from .options import ReadOptions
from .records import TaxonomyRecords
from .text_file import TextFile, get_format_suffix

TERMS_SUFFIXES = (".terms", ".taxo")
COMPANION_SUFFIXES = (*TERMS_SUFFIXES, ".desc")
ID_MARKER = "||"
"""Separates the name from the id in a label."""


def parse_terms(source: StoragePath, options: ReadOptions) -> TaxonomyRecords:
    """Return the records of the .terms and .taxo files, of which `source` is one."""
    return _TermsFiles(source, options).build_records()


class _TermsFiles:
    """The three files. `_labels`, `_edges` and `_definitions` map line numbers to pairs of fields."""

    def __init__(self, source: StoragePath, options: ReadOptions) -> None:
        self._stem = stem = source.name[: source.name.lower().rindex(get_format_suffix(source))]
        compression_suffix = source.name[len(stem + get_format_suffix(source)) :]
        self._terms, self._taxo, self._desc = (
            TextFile(source.with_name(stem + suffix + compression_suffix), options)
            for suffix in COMPANION_SUFFIXES
        )
        for file in (self._terms, self._taxo):
            if not file.source.exists():
                raise InputError(f"{file.source} does not exist. A .terms file requires its .taxo file.")
        self._labels = _read_pairs(self._terms, "an id and a name")
        self._edges = _read_pairs(self._taxo, "a parent's id and a child's id")
        self._definitions = _read_pairs(self._desc, None) if self._desc.source.exists() else {}

    def build_records(self) -> TaxonomyRecords:
        line_numbers: list[int] = []
        records = TaxonomyRecords(
            ".terms and .taxo",
            format_source_position=lambda index: f"{self._terms.source}, line {line_numbers[index]}",
            serialize_patched=self._serialize_patched,
            list_values=self._iter_values,
            warnings=self._terms.warnings,
            is_copyable=False,
            reserved_ids={concept_id for edge in self._edges.values() for concept_id in edge},
        )
        parent_ids = self._collect_parent_ids(records.row_errors)
        for (line_number, (concept_id, label)), description in zip(
            self._labels.items(), self._iter_descriptions()
        ):
            name = label.partition(ID_MARKER)[0].replace("_", " ").strip()
            records.add_concept(concept_id, parent_ids[concept_id], name, description, [])
            line_numbers += [line_number] * (len(records.ids) - len(line_numbers))
        return records

    def _collect_parent_ids(self, row_errors: list[str]) -> dict[str, list[str]]:
        parent_ids: dict[str, list[str]] = {concept_id: [] for concept_id, _ in self._labels.values()}
        for line_number, (parent_id, child_id) in self._edges.items():
            if parent_id in parent_ids and child_id in parent_ids:
                parent_ids[child_id].append(parent_id)
            else:
                missing_id = child_id if parent_id in parent_ids else parent_id
                row_errors.append(
                    f"{self._taxo.source}, line {line_number}: {format_for_message(missing_id)} is not in "
                    f"{self._terms.source}. Add it there."
                )
        return parent_ids

    def _iter_descriptions(self) -> Iterator[str]:
        """Yield the description of each label."""
        definitions = list(self._definitions.values())
        definition_by_key = dict(definitions)
        is_parallel = len(definitions) == len(self._labels)
        for index, (concept_id, label) in enumerate(self._labels.values()):
            name = label.partition(ID_MARKER)[0]
            # Names repeat, so the definition at the same index takes precedence over a lookup by name.
            if is_parallel and definitions[index][0] in (label, name, name.replace("_", " ")):
                yield definitions[index][1]
            else:
                yield next(filter(None, map(definition_by_key.get, (concept_id, label, name))), "")

    def _iter_values(self) -> Iterator[FileValue]:
        for concept_id, label in self._labels.values():
            yield FileValue(concept_id, ".terms", label)
        for parent_id, child_id in self._edges.values():
            yield FileValue(child_id, ".taxo", parent_id, "hierarchy")
        for (concept_id, _), description in zip(self._labels.values(), self._iter_descriptions()):
            yield FileValue(concept_id, ".desc", description)

    def _serialize_patched(self, patch: TaxonomyPatch) -> dict[str, bytes]:
        has_id_markers = any(ID_MARKER in label for _, label in self._labels.values())
        new_labels = {
            addition.id: " ".join(addition.name.split()) + (ID_MARKER + addition.id if has_id_markers else "")
            for addition in patch.additions.values()
        }
        replaced_edges = {(move.old_parent_id, move.child_id) for move in patch.iter_moves()}
        retained_edge_lines = [
            line
            for line_number, line in enumerate(self._taxo.iter_lines(), 1)
            if self._edges.get(line_number) not in replaced_edges
        ]
        files = [
            (self._terms, [*self._terms.iter_lines(), *map("\t".join, new_labels.items())]),
            (self._taxo, [*retained_edge_lines, *map("\t".join, patch.list_new_edges())]),
        ]
        if self._definitions:
            first_key, _ = next(iter(self._definitions.values()))
            is_keyed_by_id = first_key in patch.taxonomy.node_by_id
            new_lines = []
            for addition in patch.additions.values():
                key = addition.id if is_keyed_by_id else new_labels[addition.id]
                new_lines.append(f"{key}\t{' '.join(addition.description.split())}")
            files.append((self._desc, [*self._desc.iter_lines(), *new_lines]))
        return {file.source.name.removeprefix(self._stem): file.encode_lines(lines) for file, lines in files}


def _read_pairs(file: TextFile, required_fields: str | None) -> dict[int, tuple[str, str]]:
    """Return the two tab-separated fields of each line. `required_fields` describes them if both must exist."""
    pairs = {}
    for line_number, line in enumerate(file.iter_lines(), 1):
        first, _, second = map(str.strip, line.strip().partition("\t"))
        if not first:
            continue
        if required_fields and (not second or "\t" in second):
            raise InputError(
                f"{file.source}, line {line_number}: expected {required_fields}, with one tab between them."
            )
        pairs[line_number] = first, second
    return pairs

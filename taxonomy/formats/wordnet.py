"""WordNet's database directory: nouns and verbs under their hypernyms."""

import csv
import io
import re
from collections.abc import Iterator

from ...core.errors import InputError
from ...core.storage_path import StoragePath
from ...core.text import format_for_message
from ..patch import TaxonomyPatch
from .records import TaxonomyRecords
from .sources.delimited_writer import FORMULA
from .text_file import LIST_SEPARATOR

HYPERNYM_POINTERS = ("@", "@i")
FIELDS_PER_POINTER = 4
GLOSS_EXAMPLES = re.compile(r'[;:,]\s*(?:e\.g\.,?\s*)?".*')


def parse_wordnet(directory: StoragePath) -> TaxonomyRecords:
    """Return the synsets in `directory`. Their ids are the usual synset names, such as dog.n.01."""
    parts_of_speech = [part for part in ("noun", "verb") if (directory / f"data.{part}").exists()]
    if not parts_of_speech or not all((directory / f"index.{part}").exists() for part in parts_of_speech):
        raise InputError(
            f"{directory} is a directory, and not WordNet's (data.noun, index.noun). Pass the taxonomy's file."
        )
    records: TaxonomyRecords = TaxonomyRecords(
        f"WordNet database ({' and '.join(part + 's' for part in parts_of_speech)})",
        format_source_position=lambda index: f"{directory}, synset {records.ids[index]}",
        serialize_patched=lambda patch: {".csv": _serialize_as_csv(records, patch)},
        is_copyable=False,
    )
    for part in parts_of_speech:
        try:
            _add_synsets(records, directory, part)
        except LookupError, ValueError:
            raise InputError(
                f"{directory}: data.{part} or index.{part} is damaged. Install WordNet again."
            ) from None
    return records


def _iter_data_lines(path: StoragePath) -> Iterator[str]:
    # The license at the top of each file is indented.
    return (line for line in path.read_bytes().decode().splitlines() if line and not line.startswith(" "))


def _add_synsets(records: TaxonomyRecords, directory: StoragePath, part_of_speech: str) -> None:
    offsets_by_lemma = {}
    for line in _iter_data_lines(directory / f"index.{part_of_speech}"):
        lemma, _, synset_count, *fields = line.split()
        offsets_by_lemma[lemma] = fields[-int(synset_count) :]

    id_by_offset, synsets = {}, []
    for line in _iter_data_lines(directory / f"data.{part_of_speech}"):
        head, _, gloss = line.partition("|")
        offset, _, synset_type, hexadecimal_word_count, *fields = head.split()
        word_field_count = 2 * int(hexadecimal_word_count, 16)
        words = fields[:word_field_count:2]
        pointer_count, *pointers = fields[word_field_count:]
        hypernym_offsets = [
            pointers[index + 1]
            for index in range(0, FIELDS_PER_POINTER * int(pointer_count), FIELDS_PER_POINTER)
            if pointers[index] in HYPERNYM_POINTERS
        ]
        lemma = words[0].lower()
        id_by_offset[offset] = f"{lemma}.{synset_type}.{offsets_by_lemma[lemma].index(offset) + 1:02}"
        synsets.append((offset, hypernym_offsets, [word.replace("_", " ") for word in words], gloss))

    for offset, hypernym_offsets, (name, *synonyms), gloss in synsets:
        parent_ids = [id_by_offset[hypernym_offset] for hypernym_offset in hypernym_offsets]
        definition = GLOSS_EXAMPLES.sub("", gloss).strip(" ;")
        records.add_concept(id_by_offset[offset], parent_ids, name, definition, synonyms)


def _serialize_as_csv(records: TaxonomyRecords, patch: TaxonomyPatch) -> bytes:
    """Return a table: the database addresses its records by byte offset, so it cannot take new ones."""
    new_texts = [
        text
        for new in patch.additions.values()
        for text in (new.id, new.name, new.description, *new.synonyms)
    ]
    new_texts += [synonym for synonyms in patch.new_synonyms.values() for synonym in synonyms]
    for text in filter(FORMULA.match, new_texts):
        raise InputError(
            f"The table would get the cell {format_for_message(text)}, which a spreadsheet runs as a formula. "
            "Nothing was written. Change this text in the decisions."
        )
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["id", "parent_id", "name", "description", "synonyms"])
    for concept_id, parent_id, name, description, synonyms in records.apply_patch(patch).iter_records():
        writer.writerow([concept_id, parent_id, name, description, LIST_SEPARATOR.join(synonyms)])
    return stream.getvalue().encode()

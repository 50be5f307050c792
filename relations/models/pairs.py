"""Reads files of word pairs: two terms on each row, optionally with their relation."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...core.errors import InputError
from ...core.storage_path import PathLike, StoragePath
from ...core.text import format_for_message, normalize_text
from ...taxonomy.concepts import MAX_NAME_LENGTH
from ...taxonomy.formats.csv_export import unescape_formula
from ...taxonomy.formats.options import FixedReadOptions
from ...taxonomy.formats.sources.base import RowSource
from ...taxonomy.formats.sources.delimited import DelimitedSource
from ...taxonomy.formats.sources.factory import open_row_source, require_existing_path
from ...taxonomy.formats.tabular.aliases import normalize_header
from ...taxonomy.formats.tabular.header import MAX_TITLE_ROWS
from ..extraction.path_store import WordPair

MAX_RELATION_COUNT = 200
_WORD_HEADER_PATTERN = re.compile("(?:word|term|concept|w)[12abxy]|(?:first|second)(?:word|term)|word")
_RELATION_HEADER_PATTERN = re.compile("relation(?:ship|type)?|rel|label|class|type")
_DEFAULT_COLUMNS = (0, 1, 2)
_NO_HEADER = -1


@dataclass(frozen=True)
class LabeledPairs:
    """The rows of one file. The three lists are parallel."""

    file: StoragePath
    pairs: list[WordPair]
    relations: list[str]
    source_positions: list[str]
    """The file and line of each row, for error messages."""

    def get_relation_names(self) -> list[str]:
        """Return the sorted unique relations, ignoring letter case, each in its most frequent spelling."""
        name_by_key: dict[str, str] = {}
        for name, _ in Counter(self.relations).most_common():
            name_by_key.setdefault(normalize_text(name), name)
        if not 2 <= len(name_by_key) <= MAX_RELATION_COUNT:
            noun = "relations" if len(name_by_key) > 1 else "relation"
            raise InputError(
                f"{self.file} has {len(name_by_key):,} different {noun} in its third column. "
                f"Training needs 2 to {MAX_RELATION_COUNT}."
            )
        return [name_by_key[key] for key in sorted(name_by_key)]

    def encode_labels(self, relation_names: list[str]) -> np.ndarray:
        """Return the index of each row's relation in `relation_names`, [pair_count], or raise `InputError`."""
        index_by_key = {normalize_text(name): index for index, name in enumerate(relation_names)}
        labels = []
        for relation, source_position in zip(self.relations, self.source_positions):
            if (label := index_by_key.get(normalize_text(relation))) is None:
                raise InputError(
                    f"{source_position}: the relation {format_for_message(relation)} is not in the training set, "
                    f"which has {', '.join(map(format_for_message, relation_names))}. "
                    "Correct the row, or remove it."
                )
            labels.append(label)
        return np.array(labels)


def read_split(dataset: PathLike, *file_stems: str) -> LabeledPairs:
    """Read the file in the directory `dataset` that has one of `file_stems` and any suffix.

    Among several such files, the first stem with the suffix `.tsv` has priority.
    """
    directory = require_existing_path(dataset)
    if not directory.is_directory():
        raise InputError(f"{directory} is a file. A dataset is a directory with train.tsv and val.tsv.")
    preferred_name = f"{file_stems[0]}.tsv"
    files = [file for file in directory.list_directory() if file.name.lower().partition(".")[0] in file_stems]
    files = [file for file in files if file.name == preferred_name] or files
    if len(files) != 1:
        cause = f"both {files[0].name} and {files[1].name}" if files else f"no {preferred_name}"
        raise InputError(f"{directory} has {cause}. A dataset needs one train.tsv and one val.tsv.")
    return read_labeled_pairs(files[0])


def read_labeled_pairs(file: PathLike | StoragePath) -> LabeledPairs:
    """Read rows of two terms and a relation. A malformed row raises `InputError`."""
    source_positions, rows = zip(*_iter_rows(file, column_count=3))
    return LabeledPairs(
        file=StoragePath.from_uri(file),
        pairs=[(first_word, second_word) for first_word, second_word, _ in rows],
        relations=[relation for _, _, relation in rows],
        source_positions=list(source_positions),
    )


def iter_pairs(file: PathLike | StoragePath) -> Iterator[WordPair]:
    """Yield the two terms of each row, ignoring other columns. A malformed row raises `InputError`."""
    for _, (first_word, second_word) in _iter_rows(file, column_count=2):
        yield first_word, second_word


def _iter_rows(file: PathLike | StoragePath, column_count: int) -> Iterator[tuple[str, list[str]]]:
    """Yield each row's source position, and its `column_count` values in the order word, word, relation."""
    path = require_existing_path(file)
    if path.is_directory():
        raise InputError(f"{path} is a directory. Pass one file of pairs.")
    row_source = open_row_source(path, FixedReadOptions())
    if isinstance(row_source, DelimitedSource):
        row_source.select_delimiter_by_width(column_count)
    header_row_number, columns = _detect_header(row_source)
    is_empty = True
    for row_number, cells in row_source.iter_rows():
        if row_number <= header_row_number:
            continue
        source_position = row_source.format_source_position(row_number)
        values = [unescape_formula(cells[column]) for column in columns[:column_count] if column < len(cells)]
        if len(values) < column_count or not all(values):
            expected = "two terms and a relation" if column_count > 2 else "two terms"
            raise InputError(
                f"{source_position}: expected {expected}, separated by tabs, "
                f"but found {', '.join(map(format_for_message, cells[:4]))}. Correct the row, or remove it."
            )
        if any(len(value) > MAX_NAME_LENGTH or "\t" in value or "\n" in value for value in values):
            raise InputError(
                f"{source_position}: a term has a tab, a line break or over {MAX_NAME_LENGTH:,} characters. "
                "Correct the row, or remove it."
            )
        is_empty = False
        yield source_position, values
    if is_empty:
        raise InputError(f"{path} has no pairs. Write two terms on each line, separated by a tab.")


def _detect_header(row_source: RowSource) -> tuple[int, tuple[int, ...]]:
    """Return the header's row number or `_NO_HEADER`, and the columns of the two terms and the relation.

    Only title rows, which have one non-empty cell, may precede the header.
    """
    for row_number, cells in islice(row_source.iter_rows(), MAX_TITLE_ROWS):
        word_columns = _find_columns(cells, _WORD_HEADER_PATTERN)
        relation_columns = _find_columns(cells, _RELATION_HEADER_PATTERN)
        if len(word_columns) == 2 and (relation_columns or not any(cells[2:])):
            other_columns = [column for column in _DEFAULT_COLUMNS if column not in word_columns]
            return row_number, (*word_columns, *relation_columns, *other_columns)
        has_relation_header = 2 in relation_columns and not _is_repeated_relation(row_source, cells[2])
        if has_relation_header or row_source.has_header:
            return row_number, _DEFAULT_COLUMNS
        if sum(map(bool, cells)) > 1:
            break
    return _NO_HEADER, _DEFAULT_COLUMNS


def _find_columns(cells: list[str], header_pattern: re.Pattern[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if header_pattern.fullmatch(normalize_header(cell))]


def _is_repeated_relation(row_source: RowSource, value: str) -> bool:
    """A value such as "type" is a relation, not a header, if the third column has it more than once."""
    return sum(cells[2:3] == [value] for _, cells in row_source.iter_rows()) > 1

"""The output of `relations extract`: counted (word, word, path) triples."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.artifact_store import open_publication
from ...core.errors import InputError
from ...core.parquet_io import read_parquet
from ...core.ragged import find_sorted_indices
from ...core.storage_path import PathLike, StoragePath
from ...core.text import normalize_term
from .dependency_paths import swap_placeholders

FORMAT_VERSION = 1
MANIFEST_FILE = "paths.json"
TRIPLES_DIRECTORY = "triples.parquet"
FORMS_FILE = "forms.parquet"
_MAX_IN_MEMORY_FILE_BYTES = 200_000_000

type WordPair = tuple[str, str]


class PathCount(NamedTuple):
    """A path between two words, its human-readable phrase, and the number of its occurrences between them."""

    path: str
    phrase: str
    frequency: int


@dataclass(frozen=True)
class PathStore:
    """A directory of triples, split into `part_count` files. All the triples of one path are in the same file."""

    directory: StoragePath
    id: str
    """A fingerprint of the corpus and the extraction settings."""
    part_count: int

    @classmethod
    def from_directory(cls, path: PathLike | StoragePath) -> PathStore:
        """Open a published store, or raise `InputError` if it is absent, incomplete or in a newer format."""
        directory = StoragePath.from_uri(path)
        try:
            manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
            version = manifest["format_version"]
            store = cls(directory, manifest["id"], manifest["parts"])
        except OSError, ValueError, KeyError, TypeError:
            raise InputError(
                f"{directory} contains no paths: it has no readable {MANIFEST_FILE}. "
                "Create them with taxograft relations extract."
            ) from None
        if version != FORMAT_VERSION:
            raise InputError(f"{directory} has paths in format {version}, which is newer. Upgrade Taxograft.")
        if not all(file.exists() for file in store._data_files):
            raise InputError(f"{directory}: the paths were not copied completely. Copy the directory again.")
        return store

    @property
    def part_files(self) -> list[StoragePath]:
        """The Parquet files of triples."""
        triples_directory = self.directory / TRIPLES_DIRECTORY
        return [triples_directory / f"part-{index:02}.parquet" for index in range(self.part_count)]

    @property
    def _data_files(self) -> list[StoragePath]:
        return [*self.part_files, self.directory / FORMS_FILE]

    def publish_from(self, staged_store: PathStore, metadata: Mapping[str, int]) -> None:
        """Replace this store's files by moving those of `staged_store`, and write `metadata` to the manifest."""
        with open_publication(self.directory / MANIFEST_FILE) as manifest:
            (self.directory / TRIPLES_DIRECTORY).remove()
            for staged_file, file in zip(staged_store._data_files, self._data_files):
                staged_file.move_to(file)
            manifest |= {
                "format_version": FORMAT_VERSION,
                "id": self.id,
                "parts": self.part_count,
                **metadata,
            }

    def copy_to(self, target: StoragePath) -> PathStore:
        """Copy the store to the directory `target`, and return the copy."""
        for name in (TRIPLES_DIRECTORY, FORMS_FILE, MANIFEST_FILE):
            (self.directory / name).copy_to(target / name)
        return PathStore(target, self.id, self.part_count)

    def read_forms(self) -> pa.Table:
        """Return the columns `form`, `term` and `count`, the most frequent first."""
        return _read_table(self.directory / FORMS_FILE)

    def iter_triples(self) -> Iterator[pa.Table]:
        """Yield each part as a table of one chunk, with dictionary-encoded text columns."""
        for file in self.part_files:
            table = _read_table(file, dictionary_columns=["word1", "word2", "path", "phrase"])
            yield table.unify_dictionaries().combine_chunks()

    def with_memory_cache(self) -> PathStore:
        """Return a store for many small lookups, which reads its files once unless they are too large to cache."""
        file_infos = self.directory.filesystem.get_file_info([file.path for file in self.part_files])
        if sum(info.size for info in file_infos) > _MAX_IN_MEMORY_FILE_BYTES:
            return self
        return InMemoryPathStore(self.directory, self.id, self.part_count)

    def lemmatize_words(self, words: Sequence[str]) -> pa.Array:
        """Return each word's most frequent lemma in the corpus, so that "Beans" finds the paths of "bean"."""
        forms = self.read_forms()
        normalized_words = pa.array(map(normalize_term, words), pa.string())
        lemmas = forms["term"].take(pc.index_in(normalized_words, forms["form"]))
        return pc.coalesce(lemmas, normalized_words).combine_chunks()

    def find_paths(self, pairs: Sequence[WordPair]) -> list[list[PathCount]]:
        """Return each pair's paths, the most frequent first.

        X is the pair's first word, whichever of the two came first in the sentence.
        """
        terms = self.lemmatize_words([word for pair in pairs for word in pair]).dictionary_encode()
        term_ids = terms.indices.to_numpy().astype(np.int64).reshape(-1, 2)
        pair_keys, key_indices = np.unique(
            pack_pair_keys(term_ids[:, 0], term_ids[:, 1]), return_inverse=True
        )
        paths_by_key: list[list[PathCount]] = [[] for _ in pair_keys]
        for triples in self.iter_triples():
            for key_index, path_count in _match_triples(triples, terms.dictionary, pair_keys):
                paths_by_key[key_index].append(path_count)
        for paths in paths_by_key:
            paths.sort(key=lambda path_count: (-path_count.frequency, path_count.path))
        return [paths_by_key[key_index] for key_index in key_indices]


class InMemoryPathStore(PathStore):
    """A path store that caches its files in memory after the first lookup."""

    def read_forms(self) -> pa.Table:
        """Return the cached forms."""
        return self._forms

    def iter_triples(self) -> Iterator[pa.Table]:
        """Yield the cached parts."""
        return iter(self._parts)

    @cached_property
    def _forms(self) -> pa.Table:
        return super().read_forms()

    @cached_property
    def _parts(self) -> list[pa.Table]:
        return list(super().iter_triples())


def get_indices_in(column: pa.ChunkedArray, values: pa.Array) -> np.ndarray:
    """Return the index in `values`, or -1, of each entry of a dictionary-encoded `column`; [row_count]."""
    encoded_column = column.combine_chunks()
    index_by_code: np.ndarray = pc.index_in(encoded_column.dictionary, values).fill_null(-1).to_numpy()
    return index_by_code.astype(np.int64)[encoded_column.indices.to_numpy()]


def pack_pair_keys(first_term_ids: np.ndarray, second_term_ids: np.ndarray) -> np.ndarray:
    """Return one int64 key for each ordered pair of term ids; all three are [pair_count]."""
    return first_term_ids << 32 | second_term_ids


def sum_counts(table: pa.Table, key_columns: list[str]) -> pa.Table:
    """Return the unique values of `key_columns` with the sum of their `count`."""
    return table.group_by(key_columns).aggregate([("count", "sum")]).rename_columns({"count_sum": "count"})


def _match_triples(
    triples: pa.Table, terms: pa.Array, pair_keys: np.ndarray
) -> Iterator[tuple[int, PathCount]]:
    """Yield each triple that joins a pair, in either order, with that pair's index in the sorted `pair_keys`."""
    first_terms = get_indices_in(triples["word1"], terms)
    second_terms = get_indices_in(triples["word2"], terms)
    rows = np.flatnonzero((first_terms >= 0) & (second_terms >= 0))
    forward_keys = pack_pair_keys(first_terms[rows], second_terms[rows])
    reversed_keys = pack_pair_keys(second_terms[rows], first_terms[rows])
    for triple_keys, orient in ((forward_keys, str), (reversed_keys, swap_placeholders)):
        key_indices = find_sorted_indices(pair_keys, triple_keys)
        is_match = key_indices >= 0
        columns = triples.take(rows[is_match]).select(["path", "phrase", "count"]).to_pydict().values()
        for key_index, path, phrase, frequency in zip(key_indices[is_match], *columns):
            yield key_index, PathCount(orient(path), orient(phrase), frequency)


def _read_table(file: StoragePath, dictionary_columns: list[str] | None = None) -> pa.Table:
    try:
        return read_parquet(file, read_dictionary=dictionary_columns)
    except pa.ArrowInvalid:
        raise InputError(
            f"{file} is damaged or was not copied completely. Copy or extract the paths again."
        ) from None

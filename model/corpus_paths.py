"""The dependency paths of a corpus that end at a taxonomy's concepts, as a completion model stores them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.hashing import hash_texts
from ..core.ragged import RaggedArray, find_sorted_indices
from ..core.storage_path import StoragePath
from ..core.tensor_io import read_arrays, write_arrays
from ..core.text import normalize_term

_STORED_ARRAY_NAMES = {
    "spelling_keys": "spellings",
    "term_ids": "terms",
    "pair_keys": "pairs",
    "pair_offsets": "starts",
    "path_ids": "paths",
    "phrase_bytes": "phrases",
    "phrase_offsets": "phrase_starts",
}
"""The name of each field of `CorpusPathIndex` in a model's file."""


@dataclass(frozen=True)
class CorpusPathIndex:
    """The paths of the term pairs (X, Y) in which Y names a concept of the training taxonomy."""

    spelling_keys: np.ndarray
    """[spelling_count]: sorted hashes of normalized names."""
    term_ids: np.ndarray
    """[spelling_count]: the term of each spelling."""
    pair_keys: np.ndarray
    """[pair_count]: sorted values of `x_term_id << 32 | y_term_id`."""
    pair_offsets: np.ndarray
    """[pair_count + 1]: the range of each pair in `path_ids`."""
    path_ids: np.ndarray
    phrase_bytes: np.ndarray
    """The concatenated UTF-8 text of each path's phrase."""
    phrase_offsets: np.ndarray
    """[path_count + 1]: the range of each path in `phrase_bytes`."""

    @property
    def path_count(self) -> int:
        """The number of distinct paths."""
        return len(self.phrase_offsets) - 1

    @property
    def paths_by_pair(self) -> RaggedArray:
        """The path ids of each entry of `pair_keys`."""
        return RaggedArray(self.pair_offsets, self.path_ids)

    def get_term_ids(self, names: list[str]) -> np.ndarray:
        """Return the term id of each name, [name_count]; -1 for a name that is not in the corpus."""
        keys = hash_texts([normalize_term(name) for name in names])
        return np.append(self.term_ids, -1)[find_sorted_indices(self.spelling_keys, keys)]

    def format_phrase(self, path_id: int, x_name: str, y_name: str) -> str:
        """Return the phrase of `path_id`, with the names in place of its placeholders X and Y."""
        phrase = RaggedArray(self.phrase_offsets, self.phrase_bytes)[path_id].tobytes().decode()
        replacements = {"X": x_name, "Y": y_name}
        return " ".join(replacements.get(word, word) for word in phrase.split(" "))


@dataclass(frozen=True)
class CorpusPathFile:
    """A `CorpusPathIndex` on storage, which is read on first use."""

    path: StoragePath

    @classmethod
    def from_existing_path(cls, path: StoragePath) -> CorpusPathFile:
        """Return the file after reading its header, so that a missing or truncated file raises now."""
        read_arrays(path, lambda _: False)
        return cls(path)

    def write_index(self, index: CorpusPathIndex) -> None:
        """Write `index` to `path`."""
        write_arrays(
            {stored: getattr(index, name) for name, stored in _STORED_ARRAY_NAMES.items()}, self.path
        )

    @cached_property
    def index(self) -> CorpusPathIndex:
        """The file's contents. They are cached, so that a model in use no longer needs its directory."""
        arrays = read_arrays(self.path)
        return CorpusPathIndex(**{name: arrays[stored] for name, stored in _STORED_ARRAY_NAMES.items()})

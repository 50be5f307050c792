"""The path model's training data and its negative sampling loss. They need a corpus, and no labels."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ...core.hashing import hash_with_seed
from ..config import PathModelSettings
from ..extraction.path_store import PathStore, get_indices_in, sum_counts
from .path_model import PathNetwork, concatenate_word_vectors

_MAX_VALIDATION_TRIPLES = 8192
_NOISE_EXPONENT = 0.75
_NOISE_TABLE_SIZE = 2**21


@dataclass(frozen=True)
class PathVocabulary:
    """The most frequent words and paths of a corpus, in descending order. `phrases` is parallel to `paths`."""

    words: list[str]
    paths: list[str]
    phrases: list[str]

    @classmethod
    def from_store(cls, store: PathStore, settings: PathModelSettings) -> PathVocabulary:
        """Return at most `settings.words` words and `settings.paths` paths."""
        path_columns = ["path", "phrase"]
        per_part_paths = [
            _select_most_frequent(triples, path_columns, settings.paths) for triples in store.iter_triples()
        ]
        paths = _select_most_frequent(pa.concat_tables(per_part_paths), path_columns, settings.paths)
        words = _select_most_frequent(store.read_forms(), ["term"], settings.words)
        return cls(words["term"].to_pylist(), paths["path"].to_pylist(), paths["phrase"].to_pylist())


@dataclass(frozen=True)
class PathTripleBatch:
    """Word pairs, each with an observed path and sampled negative paths."""

    pair_vectors: Tensor
    """[row_count, 2 * embedding_size]"""
    path_ids: Tensor
    """[row_count, 1 + negative_count]. The first column has the observed path."""


@dataclass(frozen=True)
class PathTripleDataset:
    """Occurrences of (word, word, path) triples."""

    word_vectors: np.ndarray
    """[word_count, embedding_size]"""
    triples: np.ndarray
    """[occurrence_count, 3]: two word indices and a path id."""
    noise_table: np.ndarray
    """Path ids, each repeated in proportion to its probability as a negative."""
    negative_count: int
    seed: int

    def __len__(self) -> int:
        return len(self.triples)

    def get_batch(self, rows: np.ndarray, epoch: int) -> PathTripleBatch:
        """Return the occurrences at `rows`, [row_count], with negatives that depend on the row and `epoch`."""
        first_words, second_words, observed_paths = self.triples[rows].T
        hashes = hash_with_seed(rows[:, None], self.seed, epoch, np.arange(self.negative_count))
        negative_paths = self.noise_table[hashes % len(self.noise_table)]
        return PathTripleBatch(
            pair_vectors=concatenate_word_vectors(
                self.word_vectors[first_words], self.word_vectors[second_words]
            ),
            path_ids=torch.from_numpy(np.column_stack([observed_paths, negative_paths])).long(),
        )

    def get_validation_split(self) -> PathTripleDataset:
        """Return the first tenth of the occurrences, up to a maximum."""
        return replace(self, triples=self.triples[: self._validation_size])

    def get_training_split(self) -> PathTripleDataset:
        """Return the occurrences that are not in the validation split."""
        return replace(self, triples=self.triples[self._validation_size :])

    @property
    def _validation_size(self) -> int:
        return min(_MAX_VALIDATION_TRIPLES, math.ceil(len(self) / 10))


def compute_negative_sampling_loss(network: PathNetwork, batch: PathTripleBatch) -> Tensor:
    """Return the logistic loss of each row's observed path and negatives, summed; [row_count]."""
    path_embeddings = network.path_embeddings.index_select(0, batch.path_ids.flatten())
    path_embeddings = path_embeddings.view(*batch.path_ids.shape, -1)
    scores = (path_embeddings * network(batch.pair_vectors)[:, None]).sum(2).float()
    return softplus(-scores[:, 0]) + softplus(scores[:, 1:]).sum(1)


def build_path_dataset(
    store: PathStore,
    vocabulary: PathVocabulary,
    word_vectors: np.ndarray,
    settings: PathModelSettings,
    seed: int,
) -> PathTripleDataset:
    """Return the shuffled occurrences within `vocabulary`, sampled uniformly down to about `settings.max_triples`.

    `word_vectors` is [word_count, embedding_size], for `vocabulary.words`. Words with a zero vector are skipped.
    """
    words = pc.if_else(word_vectors.any(1), pa.array(vocabulary.words, pa.string()), None)
    counted_triples = _encode_triples(store, words, pa.array(vocabulary.paths))
    triples, counts = counted_triples[:, :3], counted_triples[:, 3]

    generator = np.random.default_rng(seed)
    sampled_counts = generator.binomial(counts, min(1, settings.max_triples / max(1, counts.sum())))
    occurrences = np.repeat(triples, sampled_counts, 0)
    occurrences = occurrences[generator.permutation(len(occurrences))]

    noise_weights = np.bincount(triples[:, 2], counts) ** _NOISE_EXPONENT
    repeat_counts = np.ceil(noise_weights / noise_weights.sum() * _NOISE_TABLE_SIZE).astype(int)
    noise_table = np.repeat(np.arange(len(noise_weights), dtype=np.int32), repeat_counts)
    return PathTripleDataset(word_vectors, occurrences, noise_table, settings.negatives, seed)


def _encode_triples(store: PathStore, words: pa.Array, paths: pa.Array) -> np.ndarray:
    """Return [triple_count, 4]: two indices into `words`, one into `paths`, and the count. Others are skipped."""
    per_part_rows = []
    for triples in store.iter_triples():
        rows = np.column_stack(
            [
                get_indices_in(triples["word1"], words),
                get_indices_in(triples["word2"], words),
                get_indices_in(triples["path"], paths),
                triples["count"],
            ]
        )
        per_part_rows.append(rows[(rows >= 0).all(1)].astype(np.int32))
    return np.concatenate(per_part_rows)


def _select_most_frequent(table: pa.Table, key_columns: list[str], max_count: int) -> pa.Table:
    # Arrow cannot sort dictionary-encoded columns.
    decoded_schema = pa.schema({**dict.fromkeys(key_columns, pa.string()), "count": pa.int64()})
    totals = sum_counts(table, key_columns).cast(decoded_schema)
    return totals.sort_by([("count", "descending"), (key_columns[0], "ascending")])[:max_count]

"""Aggregates the path occurrences of each corpus shard into counts over the whole corpus.

A shard's occurrences file has one row group for each hash bucket of paths. A path is therefore counted by one
task, which reads only the row groups of its own buckets.
"""

from collections.abc import Iterator
from itertools import batched, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...core.parquet_io import read_parquet, write_parquet
from ...core.ragged import find_sorted_indices
from ...core.storage_path import StoragePath
from .dependency_paths import ParsedTokens, extract_occurrences
from .path_store import sum_counts

BUCKET_COUNT = 64
_OCCURRENCES_FILE = "occurrences.parquet"
_FORMS_FILE = "forms.parquet"
_ROWS_PER_GROUP = 1 << 20
_SHARDS_PER_MERGE = 64


def write_parsed_shard(tokens: ParsedTokens, shard_directory: StoragePath) -> None:
    """Write the noun forms and the path occurrences of one shard into `shard_directory`."""
    nouns = tokens.find_nouns()
    forms = pa.table({"form": tokens.words.take(nouns), "term": tokens.lemmas.take(nouns)})
    write_parquet([_count_rows(forms, ["form", "term"])], shard_directory / _FORMS_FILE)

    occurrences = extract_occurrences(tokens)
    buckets = occurrences["base_key"].to_numpy() % BUCKET_COUNT
    order = np.argsort(buckets.astype(np.uint8), kind="stable")
    occurrences = occurrences.drop_columns("base_key").take(order)
    bucket_offsets = np.searchsorted(buckets[order], range(BUCKET_COUNT + 1))
    row_groups = (occurrences[start:stop] for start, stop in pairwise(bucket_offsets))
    write_parquet(
        row_groups, shard_directory / _OCCURRENCES_FILE, use_dictionary=False, write_statistics=False
    )


def count_paths(
    shard_directories: list[StoragePath], buckets: range, min_count: int, target: StoragePath
) -> tuple[int, int]:
    """Write the triples in `buckets` whose path occurs at least `min_count` times.

    Returns:
        The number of triples and the number of paths.
    """
    path_keys = _find_frequent_path_keys(shard_directories, buckets, min_count)
    occurrences = pa.concat_tables(
        table.filter(find_sorted_indices(path_keys, table["key"].to_numpy()) >= 0)
        for table in _iter_occurrences(shard_directories, buckets)
    )
    paths = _select_shortest_phrases(occurrences)
    counts = _count_rows(occurrences, ["key", "word1", "word2"])
    path_indices = pa.array(find_sorted_indices(path_keys, counts["key"].to_numpy()), pa.int32())
    triples = pa.table(
        {
            "word1": counts["word1"],
            "word2": counts["word2"],
            "path": pa.DictionaryArray.from_arrays(path_indices, paths["path"].combine_chunks()),
            "count": counts["count"],
            "phrase": pa.DictionaryArray.from_arrays(path_indices, paths["phrase"].combine_chunks()),
        }
    )
    # An empty table is written too, for its schema.
    group_starts = range(0, max(len(triples), 1), _ROWS_PER_GROUP)
    write_parquet(
        (triples.slice(start, _ROWS_PER_GROUP) for start in group_starts), target, store_schema=False
    )
    return len(triples), len(path_keys)


def count_forms(shard_directories: list[StoragePath], target: StoragePath) -> None:
    """Write how often each form was lemmatized to each term, the most frequent first."""
    tables: list[pa.Table] = []
    for directories in batched(shard_directories, _SHARDS_PER_MERGE, strict=False):
        tables += [read_parquet(directory / _FORMS_FILE) for directory in directories]
        tables = [sum_counts(pa.concat_tables(tables), ["form", "term"])]
    [totals] = tables
    write_parquet(
        [totals.sort_by([("count", "descending"), ("form", "ascending"), ("term", "ascending")])], target
    )


def _find_frequent_path_keys(
    shard_directories: list[StoragePath], buckets: range, min_count: int
) -> np.ndarray:
    """Return the sorted keys of the paths that occur at least `min_count` times."""
    tables = _iter_occurrences(shard_directories, buckets, ["key"])
    keys, counts = np.unique(
        np.concatenate([table["key"].to_numpy() for table in tables]), return_counts=True
    )
    return keys[counts >= min_count]


def _select_shortest_phrases(occurrences: pa.Table) -> pa.Table:
    """Return one occurrence of each path, in key order.

    It is the one with the shortest phrase, which has the fewest words that are not on the path.
    """
    phrase_lengths = pc.binary_length(occurrences["phrase"]).to_numpy().astype(np.uint16)
    length_order = np.argsort(phrase_lengths, kind="stable")
    _, first_indices = np.unique(occurrences["key"].to_numpy()[length_order], return_index=True)
    return occurrences.take(length_order[first_indices])


def _count_rows(table: pa.Table, columns: list[str]) -> pa.Table:
    """Return the unique values of `columns` with their `count`, in the order of first occurrence."""
    counts = table.group_by(columns, use_threads=False).aggregate([([], "count_all")])
    return counts.rename_columns({"count_all": "count"})


def _iter_occurrences(
    shard_directories: list[StoragePath], buckets: range, columns: list[str] | None = None
) -> Iterator[pa.Table]:
    for directory in shard_directories:
        with (directory / _OCCURRENCES_FILE).open_reader() as stream:
            yield pq.ParquetFile(stream).read_row_groups(buckets, columns, use_threads=False)

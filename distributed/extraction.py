"""Path extraction: a corpus is split into shards, a pool of workers parses them, and tasks count the paths."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ..core.artifact_store import Artifact, ArtifactStore
from ..core.executor import Executor, ProgressCallback
from ..core.parquet_io import read_parquet, write_parquet
from ..core.storage_path import StoragePath
from ..relations.extraction.counting import BUCKET_COUNT, count_forms, count_paths, write_parsed_shard
from ..relations.extraction.parser import DependencyParser
from ..relations.extraction.path_store import FORMS_FILE, PathStore
from .shard_map import split_into_shards

CHARACTERS_PER_SHARD = 400_000
_SHARDS_PER_PART = 16
_MAX_VOCABULARY_GROWTH = 1_000_000
"""spaCy retains every word that it has seen, so a worker reloads its parser after this many."""


@dataclass(frozen=True)
class CorpusShard:
    """Consecutive paragraphs of a corpus."""

    key: str
    """The fingerprint of the paragraphs, by which a later run finds their parse."""
    text_file: StoragePath
    parse_artifact: Artifact
    word_count: int


def stage_corpus_shards(paragraphs: Iterable[str], directory: StoragePath) -> Iterator[CorpusShard]:
    """Write `paragraphs` as shards. `directory` must be specific to the parser and its terms."""
    artifact_store = ArtifactStore(directory)
    for texts in split_into_shards(paragraphs, len, CHARACTERS_PER_SHARD):
        text_artifact = artifact_store.get_artifact("text", texts)
        yield CorpusShard(
            key=text_artifact.key,
            text_file=text_artifact.get_or_create(partial(_write_paragraphs, texts)),
            parse_artifact=artifact_store.get_artifact("parse", text_artifact.key),
            word_count=sum(text.count(" ") + 1 for text in texts),
        )


def parse_shards(
    executor: Executor,
    shards: list[CorpusShard],
    parser_name: str,
    terms: list[str],
    report_progress: ProgressCallback,
) -> int:
    """Parse the shards whose parse is absent or damaged, and return the number of words in them."""
    shards_by_artifact_key = {shard.parse_artifact.key: shard for shard in shards}
    missing_artifacts = ArtifactStore.list_missing(
        shard.parse_artifact for shard in shards_by_artifact_key.values()
    )
    pending_shards = [shards_by_artifact_key[artifact.key] for artifact in missing_artifacts]
    total_word_count = sum(shard.word_count for shard in pending_shards)
    parsed_word_count = 0
    for shard, _ in executor.map_shards(
        lambda _: _ShardParser(parser_name, terms), pending_shards, "parsing"
    ):
        parsed_word_count += shard.word_count
        report_progress(parsed_word_count, total_word_count, "")
    return parsed_word_count


def count_parsed_shards(
    executor: Executor,
    shards: list[CorpusShard],
    min_count: int,
    directory: StoragePath,
    report_progress: ProgressCallback,
) -> tuple[PathStore, dict[str, int]]:
    """Write the data files of a path store to `directory`, without the paths seen fewer than `min_count` times.

    Returns:
        The unpublished store, and its numbers of "triples" and "paths".
    """
    part_count = min(BUCKET_COUNT, math.ceil(len(shards) / _SHARDS_PER_PART))
    staged_store = PathStore(directory, "", part_count)
    parse_directories = executor.put_object([shard.parse_artifact.get_path() for shard in shards])
    forms_future = executor.submit_task(count_forms, parse_directories, directory / FORMS_FILE)
    part_futures = (
        executor.submit_task(
            count_paths, parse_directories, range(part_index, BUCKET_COUNT, part_count), min_count, part_file
        )
        for part_index, part_file in enumerate(staged_store.part_files)
    )
    totals = {"triples": 0, "paths": 0}
    for completed_count, (triple_count, path_count) in enumerate(executor.iter_results(part_futures), 1):
        totals["triples"] += triple_count
        totals["paths"] += path_count
        report_progress(completed_count, part_count, "")
    forms_future.get_result()
    return staged_store, totals


def _write_paragraphs(paragraphs: list[str], file: StoragePath) -> None:
    write_parquet([pa.table({"text": paragraphs})], file)


class _ShardParser:
    def __init__(self, parser_name: str, terms: list[str]) -> None:
        self._parser_name = parser_name
        self._terms = terms
        self._parser = DependencyParser(parser_name, terms)

    def __call__(self, shard: CorpusShard) -> None:
        if len(self._parser.pipeline.vocab) > len(self._terms) + _MAX_VOCABULARY_GROWTH:
            self._parser = DependencyParser(self._parser_name, self._terms)
        tokens = self._parser.parse_paragraphs(read_parquet(shard.text_file)["text"].to_pylist())
        with shard.parse_artifact.open_writer() as parse_directory:
            write_parsed_shard(tokens, parse_directory)

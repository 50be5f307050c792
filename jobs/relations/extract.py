"""`taxograft relations extract`"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain

import pyarrow as pa

from ...core.errors import InputError
from ...core.hashing import compute_fingerprint
from ...core.storage_path import PathLike, StoragePath
from ...distributed.extraction import (
    CHARACTERS_PER_SHARD,
    count_parsed_shards,
    parse_shards,
    stage_corpus_shards,
)
from ...relations.extraction.documents import Document, iter_corpus_files, read_documents
from ...relations.extraction.parser import DEFAULT_PARSER, compute_parser_fingerprint
from ...relations.extraction.path_store import PathStore
from ...relations.extraction.terms import read_terms
from ...taxonomy.formats.csv_export import write_csv
from ...taxonomy.formats.sources.factory import require_existing_path
from ..context import start_job
from ..options import RunOptions
from ..output_directory import validate_output_directory
from ..progress import ProgressReporter

UNREADABLE_FILE = "unreadable.csv"
_MAX_REPORTED_DOCUMENTS = 10_000


@dataclass
class DocumentStats:
    """Counts documents as their paragraphs are consumed."""

    readable_count: int = 0
    unreadable_count: int = 0
    reported_documents: list[Document] = field(default_factory=list)
    """The first unreadable documents."""

    def iter_paragraphs(self, documents: Iterable[Document]) -> Iterator[str]:
        """Yield the non-blank paragraphs of the readable `documents`."""
        for document in documents:
            if document.error:
                self.unreadable_count += 1
                if len(self.reported_documents) < _MAX_REPORTED_DOCUMENTS:
                    self.reported_documents.append(document)
            else:
                self.readable_count += 1
                yield from filter(str.strip, document.text.splitlines())

    def format_first_error(self) -> str:
        """Return a sentence about the first unreadable document, or "" if there is none."""
        if not self.reported_documents:
            return ""
        return f"{self.reported_documents[0].source_position}: {self.reported_documents[0].error}."

    def write_errors(self, file: StoragePath) -> None:
        """Write the position and the error of each reported document as CSV."""
        columns = {
            "document": [document.source_position for document in self.reported_documents],
            "reason": [document.error for document in self.reported_documents],
        }
        write_csv([pa.table(columns)], file)


def extract_paths(
    corpus: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    terms: Sequence[PathLike] = (),
    parser: str = DEFAULT_PARSER,
    min_count: int = 5,
    text_column: str | None = None,
    options: RunOptions = RunOptions(),
) -> dict[str, int]:
    """Parse `corpus` into a path store in `out`.

    Returns:
        The counts "documents", "unreadable", "words", "triples" and "paths".
    """
    progress = ProgressReporter(options.quiet)
    corpus_paths = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    sources = [require_existing_path(path) for path in corpus_paths]
    output_directory = validate_output_directory(out, "relations extract")
    parser_fingerprint = compute_parser_fingerprint(parser)
    unique_terms = sorted({term for file in terms for term in read_terms(file)})
    settings_fingerprint = compute_fingerprint(version("taxograft"), parser_fingerprint, unique_terms)

    stats = DocumentStats()
    files = _list_corpus_files(sources, excluded_directory=output_directory.path)
    paragraphs = stats.iter_paragraphs(
        chain.from_iterable(read_documents(file, text_column) for file in files)
    )
    first_paragraphs, fits_one_shard = _read_first_shard(paragraphs)
    if not first_paragraphs:
        source_names = ", ".join(map(str, sources))
        raise InputError(f"{source_names}: there is no text to parse. {stats.format_first_error()}".strip())

    with start_job(output_directory, options, progress, is_small=fits_one_shard, uses_gpus=False) as context:
        work_directory = output_directory.work_directory
        with context.run_stage("Reading", "words") as stage:
            shard_directory = work_directory / settings_fingerprint
            shards = list(stage_corpus_shards(chain(first_paragraphs, paragraphs), shard_directory))
            stage.item_count = word_count = sum(shard.word_count for shard in shards)
        with context.run_stage("Parsing", "words") as stage:
            stage.item_count = parse_shards(
                context.executor, shards, parser, unique_terms, stage.report_progress
            )
        with context.run_stage("Counting", "triples") as stage:
            staged_store, store_counts = count_parsed_shards(
                context.executor, shards, min_count, work_directory / "counted", stage.report_progress
            )
            stage.item_count = store_counts["triples"]

        counts = {
            "documents": stats.readable_count,
            "unreadable": stats.unreadable_count,
            "words": word_count,
            **store_counts,
        }
        store_id = compute_fingerprint(settings_fingerprint, min_count, [shard.key for shard in shards])
        with context.publish_results(
            corpus=[str(source) for source in sources],
            settings={"parser": parser, "min_count": min_count, "terms": len(unique_terms)},
            fingerprints={"paths": store_id},
        ):
            stats.write_errors(output_directory / UNREADABLE_FILE)
            PathStore(output_directory.path, store_id, staged_store.part_count).publish_from(
                staged_store, counts
            )
    _print_summary(progress, counts, stats, output_directory.path, min_count)
    return counts


def _list_corpus_files(sources: list[StoragePath], excluded_directory: StoragePath) -> list[StoragePath]:
    """Return each file once. The output directory is excluded, because it may be inside the corpus."""
    file_by_path = {file.path: file for source in sources for file in iter_corpus_files(source)}
    return [file for path, file in file_by_path.items() if not path.startswith(f"{excluded_directory.path}/")]


def _read_first_shard(paragraphs: Iterator[str]) -> tuple[list[str], bool]:
    """Consume paragraphs until they exceed one shard. Return them, and whether the corpus ended first."""
    first_paragraphs = []
    character_count = 0
    for paragraph in paragraphs:
        first_paragraphs.append(paragraph)
        character_count += len(paragraph)
        if character_count > CHARACTERS_PER_SHARD:
            return first_paragraphs, False
    return first_paragraphs, True


def _print_summary(
    progress: ProgressReporter,
    counts: dict[str, int],
    stats: DocumentStats,
    directory: StoragePath,
    min_count: int,
) -> None:
    if stats.unreadable_count:
        progress.log_warning(
            f"Unreadable documents: {stats.unreadable_count:,}, listed in {directory / UNREADABLE_FILE}. "
            f"{stats.format_first_error()}"
        )
    if not counts["paths"]:
        progress.log_warning(f"No path occurs {min_count} times. Pass more text, or a lower --min-count.")
    progress.print_result(
        f"Extracted {counts['triples']:,} triples of {counts['paths']:,} paths from {counts['documents']:,} "
        f"documents and {counts['words']:,} words, to {directory}"
    )

"""Validates the queries and writes them to storage in blocks, so that no process holds them all in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pyarrow as pa

from ...core.errors import InputError
from ...core.hashing import compute_fingerprint
from ...core.parquet_io import read_parquet, write_parquet
from ...core.storage_path import StoragePath
from ...distributed.embedding import EmbeddingRequest
from ...distributed.ranking import get_block_size_multiplier
from ...model.completion_model import build_model_spec
from ...model.config import Config
from ...model.ranking.query_block import QueryBlock
from ...model.spec import ModelSpec
from ...model.text.embedding_cache import EmbeddingCache
from ...model.text.encoder_source import EncoderSource
from ...model.text.projection import EmbeddingProjection
from ...model.text.sentences import hash_sentences
from ...model.text.token_coverage import MULTILINGUAL_ENCODER_HINT, TokenCoverageChecker
from ...taxonomy.concepts import CONCEPT_SCHEMA, Concepts
from ...taxonomy.formats.extra_columns import format_extra_columns
from ...taxonomy.formats.queries import REJECT_SCHEMA, ParsedQueryBlock
from ...taxonomy.source_paths import list_concepts_to_embed
from ..context import JobContext


@dataclass(frozen=True)
class StagedQueryBlock:
    """One block of queries on storage, with the cache that receives their embeddings."""

    file: StoragePath
    embedding_cache: EmbeddingCache
    query_count: int

    def read_table(self) -> pa.Table:
        """Return the queries in `CONCEPT_SCHEMA`, followed by the user's other columns."""
        return read_parquet(self.file)


@dataclass(frozen=True)
class StagedQueries:
    """All of a job's queries, in the order of the input."""

    source_name: str
    """The path of the input, for messages."""
    blocks: list[StagedQueryBlock]
    reject_files: list[StoragePath]
    """Parquet files in `REJECT_SCHEMA`."""
    fingerprint: str
    """Part of the run id, under which the review page saves decisions."""

    def __len__(self) -> int:
        return sum(block.query_count for block in self.blocks)

    def iter_embedding_requests(self, config: Config) -> Iterator[EmbeddingRequest]:
        """Yield each block's cache and the sentences to embed into it."""
        spec = build_model_spec(config)
        for block in self.blocks:
            yield (
                block.embedding_cache,
                spec.build_query_sentences(list_concepts_to_embed(block.read_table())),
            )


def stage_queries(
    context: JobContext,
    source_name: str,
    parsed_blocks: Iterable[ParsedQueryBlock],
    config: Config,
    encoder: EncoderSource,
) -> StagedQueries:
    """Write the queries and the rejected rows to the work directory.

    A query whose text the encoder's tokenizer cannot represent is rejected. If all are, `InputError` is raised.
    """
    coverage_checker = TokenCoverageChecker(encoder)
    work_directory = context.output_directory.work_directory
    staged_blocks, reject_files, block_fingerprints = [], [], []
    block_groups = batched(parsed_blocks, get_block_size_multiplier(context.executor), strict=False)
    for block_index, block in enumerate(map(_concatenate_blocks, block_groups)):
        for warning in block.warnings:
            context.progress.log_warning(warning)
        query_table, unsupported_table = _split_by_token_coverage(block.table, coverage_checker)

        reason = f"text that the encoder cannot read. {MULTILINGUAL_ENCODER_HINT}"
        rejects = pa.concat_tables(
            [block.rejects, build_reject_table(source_name, unsupported_table, reason)]
        )
        if len(rejects):
            reject_file = work_directory / "rejects" / f"{block_index}.parquet"
            write_parquet([rejects], reject_file)
            reject_files.append(reject_file)

        if len(query_table):
            block_fingerprint = compute_fingerprint(
                format_extra_columns(query_table, CONCEPT_SCHEMA).to_pydict()
            )
            block_directory = work_directory / "concepts" / block_fingerprint
            block_file = block_directory / "concepts.parquet"
            write_parquet([query_table], block_file)
            embedding_cache = EmbeddingCache(block_directory, encoder, config.max_tokens)
            staged_blocks.append(StagedQueryBlock(block_file, embedding_cache, len(query_table)))
            block_fingerprints.append(block_fingerprint)

    if not staged_blocks:
        raise InputError(
            f"{source_name}: the encoder {encoder.name} cannot read any of these concepts. "
            f"{MULTILINGUAL_ENCODER_HINT}"
        )
    return StagedQueries(source_name, staged_blocks, reject_files, compute_fingerprint(block_fingerprints))


def load_query_block(block: StagedQueryBlock, spec: ModelSpec, projection: EmbeddingProjection) -> QueryBlock:
    """Read a block's queries and their projected embeddings. It runs as a task, after the embedding stage."""
    table = block.read_table()
    sentence_keys = hash_sentences(spec.build_query_sentences(list_concepts_to_embed(table)))
    return QueryBlock(
        Concepts.from_table(table), block.embedding_cache.load_embeddings(sentence_keys, projection)
    )


def build_reject_table(source_name: str, query_table: pa.Table, reason: str) -> pa.Table:
    """Return one row in `REJECT_SCHEMA` for each query, with no row number."""
    row_count = len(query_table)
    columns = [
        [source_name] * row_count,
        pa.nulls(row_count),
        query_table["id"],
        query_table["name"],
        [reason] * row_count,
    ]
    return pa.table(columns, schema=REJECT_SCHEMA)


def _concatenate_blocks(blocks: tuple[ParsedQueryBlock, ...]) -> ParsedQueryBlock:
    return ParsedQueryBlock(
        pa.concat_tables(block.table for block in blocks),
        pa.concat_tables(block.rejects for block in blocks),
        [warning for block in blocks for warning in block.warnings],
    )


def _split_by_token_coverage(
    query_table: pa.Table, coverage_checker: TokenCoverageChecker
) -> tuple[pa.Table, pa.Table]:
    """Return the queries that the tokenizer can represent, and the others."""
    is_unsupported = np.zeros(len(query_table), bool)
    is_unsupported[coverage_checker.find_unsupported_concepts(Concepts.from_table(query_table))] = True
    return query_table.filter(~is_unsupported), query_table.filter(is_unsupported)

"""The stages of `match`: embedding, fitting the matcher to the batch, and matching each block."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...core.artifact_store import Artifact
from ...core.executor import CompletedFuture, Future
from ...core.hashing import compute_fingerprint
from ...core.storage_path import StoragePath
from ...core.tensor_io import read_arrays, write_arrays
from ...distributed.embedding import EmbeddingRequest
from ...model.completion_model import CompletionModel
from ...model.matching.candidates import CandidateFinder
from ...model.matching.concept_index import ConceptIndex
from ...model.matching.examples import Examples, LearnedExamples
from ...model.matching.items import EmbeddedItems, Items, Vocabulary
from ...model.matching.match_table import build_match_table
from ...model.matching.matcher import Matcher, MatchResult
from ...model.placement import Placement
from ...model.text.embedding_cache import EmbeddingCache
from ...model.text.embedding_table import EmbeddingTable
from ...model.text.projection import EmbeddingProjection
from ...model.text.sentences import Sentence, hash_sentences
from ...taxonomy.taxonomy import Taxonomy
from ..context import JobContext
from .embedding import run_embedding_stage
from .query_staging import StagedQueries, StagedQueryBlock


@dataclass(frozen=True)
class MatchInputs:
    """What a matcher is fitted on, apart from the items."""

    model: CompletionModel
    taxonomy: Taxonomy
    """The model's taxonomy, or a newer one."""
    missing_sentences: list[Sentence]
    """The sentences of `taxonomy` whose vectors the model does not store."""
    examples: Examples | None
    placement: Placement
    is_allowed: np.ndarray
    """[concept_count]: the concepts that `placement` allows."""


class MatchingJob:
    """Matches staged items. Each matched block is an artifact, so an interrupted run resumes."""

    def __init__(self, context: JobContext, inputs: MatchInputs, queries: StagedQueries) -> None:
        self._context, self._inputs, self._queries = context, inputs, queries
        model = inputs.model
        self._cache = EmbeddingCache(
            context.output_directory.cache_directory, model.encoder, model.config.max_tokens
        )
        self._sample = Items.create_empty()
        self._example_items = (
            inputs.examples.select_training_items() if inputs.examples else Items.create_empty()
        )
        self.fingerprint = compute_fingerprint(
            model.id,
            inputs.taxonomy.fingerprint,
            queries.fingerprint,
            inputs.examples and inputs.examples.compute_fingerprint(),
        )

    def run_embedding(self) -> None:
        """Embed the items into their blocks' caches, and the concepts, examples and words into the shared cache."""
        model = self._inputs.model
        run_embedding_stage(
            self._context, model.encoder, model.config.max_tokens, self._iter_embedding_requests()
        )

    def iter_match_tables(self) -> Iterator[pa.Table]:
        """Yield the rows of each block, in order. `run_embedding` must have run."""
        context, inputs, blocks = self._context, self._inputs, self._queries.blocks
        artifacts = [
            context.artifact_store.get_artifact(
                "matched", self.fingerprint, asdict(inputs.placement), block_index
            )
            for block_index in range(len(blocks))
        ]
        missing_keys = {artifact.key for artifact in context.artifact_store.list_missing(artifacts)}
        matcher = self._submit_matcher() if missing_keys else None
        futures = (
            context.executor.submit_task(_match_block, matcher, block, inputs.placement.top_k, artifact)
            if artifact.key in missing_keys
            else CompletedFuture(artifact.get_path())
            for block, artifact in zip(blocks, artifacts)
        )
        with context.run_stage("Matching", "items") as stage:
            for block, result_file in zip(blocks, context.executor.iter_results(futures)):
                result = MatchResult(**read_arrays(result_file))
                yield build_match_table(inputs.taxonomy, block.read_table(), result, inputs.placement)
                stage.item_count += block.query_count
                stage.report_progress(stage.item_count, len(self._queries), "")

    @cached_property
    def _words(self) -> list[Sentence]:
        return (self._sample + self._example_items).build_word_sentences()

    def _iter_embedding_requests(self) -> Iterator[EmbeddingRequest]:
        """Yield the requests, and draw the sample while the blocks are read."""
        for block in self._queries.blocks:
            items = Items.from_table(block.read_table())
            self._sample = (self._sample + items).select_sample()
            yield block.embedding_cache, items.build_sentences()
        yield (
            self._cache,
            self._inputs.missing_sentences + self._example_items.build_sentences() + self._words,
        )

    def _submit_matcher(self) -> Future[Matcher]:
        executor, inputs, cache = self._context.executor, self._inputs, self._cache
        projection = inputs.model.projection
        with self._context.run_stage("Fitting the matcher", "examples") as stage:
            stage.item_count = len(self._example_items)
            examples = inputs.examples and executor.submit_task(_learn_examples, inputs.examples, cache)
            index = executor.submit_task(
                _build_index,
                inputs.taxonomy,
                inputs.model.load_embeddings(),
                inputs.missing_sentences,
                cache,
                projection,
            )
            sample_keys = executor.put_object(np.unique(hash_sentences(self._sample.build_sentences())))
            tables = list(
                executor.iter_results(
                    executor.submit_task(_load_sampled_embeddings, block, sample_keys)
                    for block in self._queries.blocks
                )
            )
            keys, vectors = zip(*((table.keys, table.vectors) for table in tables if len(table.keys)))
            sample = EmbeddedItems(
                self._sample, EmbeddingTable.from_unsorted(np.concatenate(keys), np.concatenate(vectors))
            )
            matcher = executor.submit_task(
                _fit_matcher, index, inputs.is_allowed, projection, self._words, cache, sample, examples
            )
            executor.run_task(type, matcher)  # Waits for the fit without fetching the matcher.
        return matcher


def _load_block(block: StagedQueryBlock) -> EmbeddedItems:
    items = Items.from_table(block.read_table())
    return EmbeddedItems(
        items, block.embedding_cache.load_embeddings(hash_sentences(items.build_sentences()))
    )


def _load_sampled_embeddings(block: StagedQueryBlock, sample_keys: np.ndarray) -> EmbeddingTable:
    cache = block.embedding_cache
    return cache.load_embeddings(np.intersect1d(cache.get_verified_keys(sample_keys), sample_keys))


def _learn_examples(examples: Examples, cache: EmbeddingCache) -> LearnedExamples:
    sentences = examples.select_training_items().build_sentences()
    return LearnedExamples.fit(examples, cache.load_embeddings(hash_sentences(sentences)))


def _build_index(
    taxonomy: Taxonomy,
    stored_embeddings: EmbeddingTable,
    missing_sentences: list[Sentence],
    cache: EmbeddingCache,
    projection: EmbeddingProjection,
) -> ConceptIndex:
    embeddings = stored_embeddings
    if missing_sentences:
        embeddings |= cache.load_embeddings(hash_sentences(missing_sentences), projection)
    return ConceptIndex(taxonomy, embeddings)


def _fit_matcher(
    index: ConceptIndex,
    is_allowed: np.ndarray,
    projection: EmbeddingProjection,
    words: list[Sentence],
    cache: EmbeddingCache,
    sample: EmbeddedItems,
    examples: LearnedExamples | None,
) -> Matcher:
    vocabulary = Vocabulary.from_words(words, cache.load_embeddings(hash_sentences(words)), projection)
    return Matcher.fit(CandidateFinder(index, is_allowed, projection, vocabulary), sample, examples)


def _match_block(matcher: Matcher, block: StagedQueryBlock, top_k: int, artifact: Artifact) -> StoragePath:
    return artifact.get_or_create(
        lambda file: write_arrays(vars(matcher.match_items(_load_block(block), top_k)), file)
    )

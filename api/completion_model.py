"""Suggestions from a saved model in the calling process, without Ray and without writing files."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Self, overload

import pyarrow as pa

from ..core.errors import InputError
from ..core.executor import CompletedFuture, LocalExecutor
from ..core.storage_path import PathLike, StoragePath
from ..distributed.ranking import QueryBlockRef
from ..distributed.suggestion import SuggestionPipeline
from ..jobs.options import RunOptions, validate_device_name
from ..jobs.progress import ProgressReporter
from ..jobs.stages.feedback import FeedbackFiles, FeedbackInputs, attach_feedback, read_feedback
from ..jobs.stages.inputs import load_input_taxonomy
from ..jobs.stages.match_examples import ExampleInputs, read_examples
from ..jobs.stages.other_taxonomy import validate_other_taxonomy
from ..model.completion_model import CompletionModel
from ..model.device import get_default_device, use_device
from ..model.placement import MATCH_PLACEMENT, Placement
from ..model.postprocessing.suggestion_table import filter_by_confidence
from ..model.ranking.query_block import QueryBlock
from ..model.serialization import load_model
from ..model.text.embedding_table import EmbeddingTable
from ..model.text.encoder import TextEncoder
from ..model.text.sentences import Sentence, get_missing_sentences
from ..model.text.token_coverage import MULTILINGUAL_ENCODER_HINT, TokenCoverageChecker
from ..taxonomy.concepts import Concepts
from ..taxonomy.formats.options import ReadOptions
from ..taxonomy.formats.table_input import Table, TableInput, is_table, resolve_table_input
from ..taxonomy.mapping.match_schema import MATCH_SCHEMA
from ..taxonomy.source_paths import list_concepts_to_embed
from ..taxonomy.taxonomy import Taxonomy
from .matching import InProcessMatcher, Match
from .queries import Concept, read_query_list, read_query_table


@dataclass(frozen=True)
class Suggestion:
    """A row of `suggestions.parquet`. `query_id` is the concept's one-based index in the input list, as a string."""

    query_id: str
    query_name: str
    rank: int
    parent_id: str | None
    parent_path: str
    child_id: str | None
    child_name: str | None
    score: float
    confidence: float
    parent_confidence: float
    siblings: list[str]
    duplicate_of: str | None
    duplicate_path: str | None
    new_parent_id: str | None
    new_parent_name: str | None
    takes_over: list[str]
    query_description: str
    supporting_path: str | None
    query_synonyms: list[str] = field(default_factory=list)
    nearest_ids: list[str] = field(default_factory=list)


class Model:
    """A trained model and its taxonomy, held in memory. Create it with `Model.load`."""

    def __init__(
        self, model: CompletionModel, device: str = "auto", taxonomy: Taxonomy | None = None
    ) -> None:
        validate_device_name(device)
        self._device_name = device
        self._coverage_checker = TokenCoverageChecker(model.encoder)
        # All files are read now and cached, so that the model directory may later change or be deleted.
        self._model = replace(model, load_embeddings=cache(model.load_embeddings))
        with use_device(device):
            self._encoder = TextEncoder(model.encoder, model.config.max_tokens)
            self._executor = LocalExecutor(gpu_count=int(get_default_device().type == "cuda"))
            if model.reranker:
                model.reranker.load_network()
            if taxonomy:
                self._replace_taxonomy(taxonomy)
            self._pipeline = SuggestionPipeline(self._executor, self._model, Placement())

    @classmethod
    def load(
        cls,
        model_directory: PathLike | StoragePath,
        *,
        taxonomy: TableInput | None = None,
        options: ReadOptions = ReadOptions(),
        device: str = "auto",
    ) -> Self:
        """Load a model from the output directory of `train` or `complete`.

        Args:
            model_directory: That directory.
            taxonomy: A newer taxonomy, to use instead of the one that the model was trained on.
            options: How to read `taxonomy`.
            device: "auto", "cpu" or "cuda".
        """
        model = load_model(StoragePath.from_uri(model_directory))
        if taxonomy is None:
            return cls(model, device)
        path, reporter = resolve_table_input(taxonomy, "taxonomy"), _WarningCollector()
        newer_taxonomy = load_input_taxonomy(path, RunOptions(taxonomy_file=options), reporter)
        validate_other_taxonomy(model, newer_taxonomy, str(path), reporter)
        for message in reporter.messages:
            warnings.warn(message, stacklevel=2)
        return cls(model, device, newer_taxonomy)

    def add_feedback(
        self,
        feedback: FeedbackFiles = (),
        *,
        previous: TableInput | None = None,
        options: ReadOptions = ReadOptions(),
    ) -> None:
        """Let later suggestions learn from files of decisions, and from the additions since an earlier release.

        `options` is for reading `previous`. The saved model does not change. Ignored decisions cause a warning.
        """
        model = self._model
        inputs = read_feedback(model.taxonomy, model.spec, feedback, previous, options, model)
        for message in inputs.warnings:
            warnings.warn(message, stacklevel=2)
        with use_device(self._device_name):
            self._attach_feedback(inputs)
            self._pipeline = SuggestionPipeline(self._executor, self._model, self._pipeline.placement)

    @overload
    def suggest(
        self, concepts: Table, placement: Placement = ..., *, options: ReadOptions = ...
    ) -> pa.Table: ...

    @overload
    def suggest(
        self, concepts: Iterable[str | Concept], placement: Placement = ...
    ) -> list[list[Suggestion]]: ...

    def suggest(
        self,
        concepts: Table | Iterable[str | Concept],
        placement: Placement = Placement(),
        *,
        options: ReadOptions = ReadOptions(),
    ) -> pa.Table | list[list[Suggestion]]:
        """Return each concept's suggestions, in rank order.

        For a table, whose columns `options` may select, the result is a table like `suggestions.parquet`.
        """
        queries = self._read_queries(concepts, "concepts", options, add_ancestors=True)
        with use_device(self._device_name):
            if _get_filter_options(placement) != _get_filter_options(self._pipeline.placement):
                self._pipeline = SuggestionPipeline(self._executor, self._model, placement)
            results = self._pipeline.iter_suggestions(
                self._iter_embedded_blocks(queries), len(queries), placement.top_k
            )
            tables = [filter_by_confidence(table, placement.min_confidence) for _, table in results]
        if is_table(concepts):
            return pa.concat_tables(tables)
        suggestions_by_query: list[list[Suggestion]] = [[] for _ in range(len(queries))]
        for table in tables:
            for row in table.to_pylist():
                suggestions_by_query[int(row["query_id"]) - 1].append(Suggestion(**row))
        return suggestions_by_query

    @overload
    def match(
        self,
        items: Table,
        placement: Placement = ...,
        *,
        examples: ExampleInputs | None = ...,
        options: ReadOptions = ...,
    ) -> pa.Table: ...

    @overload
    def match(
        self,
        items: Iterable[str | Concept],
        placement: Placement = ...,
        *,
        examples: ExampleInputs | None = ...,
    ) -> list[list[Match]]: ...

    def match(
        self,
        items: Table | Iterable[str | Concept],
        placement: Placement = MATCH_PLACEMENT,
        *,
        examples: ExampleInputs | None = None,
        options: ReadOptions = ReadOptions(),
    ) -> pa.Table | list[list[Match]]:
        """Return the existing concepts that each item matches, in rank order.

        For a table, whose columns `options` may select, the result is a table like `matches.parquet`. `examples` are
        labeled items or reviewed matches. Their classifier is kept until a call has other examples.
        """
        queries, reporter = self._read_queries(items, "items", options), _WarningCollector()
        resolved_examples = read_examples(examples, self._model.taxonomy, reporter.log_warning)
        for message in reporter.messages:
            warnings.warn(message, stacklevel=2)
        with use_device(self._device_name):
            table = self._matcher.match_items(queries, placement, resolved_examples)
        if is_table(items):
            return table
        matches_by_item: list[list[Match]] = [[] for _ in range(len(queries))]
        for row in table.select(MATCH_SCHEMA.names).to_pylist():
            matches_by_item[int(row["query_id"]) - 1].append(Match(**row))
        return matches_by_item

    @cached_property
    def _matcher(self) -> InProcessMatcher:
        return InProcessMatcher(self._model, self._encoder.embed_sentences)

    def _read_queries(
        self, source: object, argument_name: str, options: ReadOptions, add_ancestors: bool = False
    ) -> pa.Table:
        """Return a list or a table in `CONCEPT_SCHEMA`, followed by the table's extra columns."""
        if is_table(source):
            table = read_query_table(source, argument_name, options, add_ancestors)
        else:
            table = read_query_list(source, argument_name)
        if unsupported_indices := self._coverage_checker.find_unsupported_concepts(
            Concepts.from_table(table)
        ):
            name = table["name"][unsupported_indices[0]].as_py()
            raise InputError(f"The model's encoder cannot read {name!r}. {MULTILINGUAL_ENCODER_HINT}")
        return table

    def _replace_taxonomy(self, taxonomy: Taxonomy) -> None:
        model = self._model
        feedback_inputs = read_feedback(taxonomy, model.spec, (), None, ReadOptions(), model)
        sentences = get_missing_sentences(
            model.spec.build_node_sentences(taxonomy), model.load_embeddings().keys
        )
        new_embeddings = self._embed_sentences(sentences)
        self._model = model.with_taxonomy(taxonomy, lambda: new_embeddings)
        self._attach_feedback(feedback_inputs)

    def _attach_feedback(self, inputs: FeedbackInputs) -> None:
        self._model = attach_feedback(
            self._model, inputs, lambda: self._embed_sentences(inputs.new_sentences), self._executor
        )

    def _iter_embedded_blocks(self, queries: pa.Table) -> Iterator[QueryBlockRef]:
        spec = self._model.spec
        for start in range(0, len(queries), spec.block_size):
            table = queries.slice(start, spec.block_size)
            embeddings = self._embed_sentences(spec.build_query_sentences(list_concepts_to_embed(table)))
            block = QueryBlock(Concepts.from_table(table), embeddings)
            yield QueryBlockRef(table, CompletedFuture(block))

    def _embed_sentences(self, sentences: list[Sentence]) -> EmbeddingTable:
        return self._model.projection.project_embeddings(self._encoder.embed_sentences(sentences))


class _WarningCollector(ProgressReporter):
    """Prints nothing, and keeps the warnings."""

    def __init__(self) -> None:
        super().__init__(quiet=True)
        self.messages: list[str] = []

    def log_warning(self, message: str) -> None:
        self.messages.append(message)


def _get_filter_options(placement: Placement) -> tuple[object, ...]:
    """Return the fields of `placement` that the taxonomy's index depends on."""
    return placement.leaves_only, placement.within, placement.exclude

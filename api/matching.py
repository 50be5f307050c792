"""Matches items in the calling process, for `Model.match`."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from ..model.completion_model import CompletionModel
from ..model.matching.candidates import CandidateFinder
from ..model.matching.concept_index import ConceptIndex, build_concept_sentences, compute_allowed_mask
from ..model.matching.examples import Examples, LearnedExamples
from ..model.matching.items import SAMPLE_SIZE, EmbeddedItems, Items, Vocabulary
from ..model.matching.match_table import build_match_table
from ..model.matching.matcher import Matcher
from ..model.placement import Placement
from ..model.text.embedding_table import EmbeddingTable
from ..model.text.sentences import Sentence, get_missing_sentences
from ..taxonomy.mapping.match_schema import MATCH_SCHEMA


@dataclass(frozen=True)
class Match:
    """A row of `matches.parquet`. `query_id` is the item's one-based index in the input list, as a string."""

    query_id: str
    query_name: str
    rank: int
    concept_id: str | None
    """None if no concept fits."""
    concept_path: str | None
    confidence: float
    query_description: str


@dataclass(frozen=True)
class _FittedExamples:
    fingerprint: str
    items: Items
    learned: LearnedExamples
    word_embeddings: EmbeddingTable


class InProcessMatcher:
    """Keeps the index of the taxonomy, and the classifier of the latest examples, between calls."""

    def __init__(
        self, model: CompletionModel, embed_sentences: Callable[[list[Sentence]], EmbeddingTable]
    ) -> None:
        """`embed_sentences` returns unprojected vectors."""
        self._model, self._embed_sentences = model, embed_sentences
        embeddings = model.load_embeddings()
        if sentences := get_missing_sentences(build_concept_sentences(model.taxonomy), embeddings.keys):
            embeddings |= model.projection.project_embeddings(embed_sentences(sentences))
        self._index = ConceptIndex(model.taxonomy, embeddings)
        self._fitted_examples: _FittedExamples | None = None

    def match_items(self, query_table: pa.Table, placement: Placement, examples: Examples | None) -> pa.Table:
        """Return the rows that the command would write for `query_table`."""
        taxonomy, projection = self._model.taxonomy, self._model.projection
        is_allowed = compute_allowed_mask(taxonomy, placement)
        if not len(query_table):
            return MATCH_SCHEMA.empty_table()
        fitted = self._fit_examples(examples) if examples else None
        sample_items = Items.from_table(query_table).select_sample()
        words = (sample_items + fitted.items if fitted else sample_items).build_word_sentences()
        embeddings = self._add_sentences(
            sample_items.build_sentences() + words, fitted.word_embeddings if fitted else None
        )
        vocabulary = Vocabulary.from_words(words, embeddings.select_sentences(words), projection)
        finder = CandidateFinder(self._index, is_allowed, projection, vocabulary)
        matcher = Matcher.fit(
            finder, EmbeddedItems(sample_items, embeddings), fitted.learned if fitted else None
        )

        tables = []
        for start in range(0, len(query_table), SAMPLE_SIZE):
            block = query_table.slice(start, SAMPLE_SIZE)
            items = Items.from_table(block)
            embedded = EmbeddedItems(items, self._add_sentences(items.build_sentences(), embeddings))
            tables.append(
                build_match_table(taxonomy, block, matcher.match_items(embedded, placement.top_k), placement)
            )
        return pa.concat_tables(tables)

    def _fit_examples(self, examples: Examples) -> _FittedExamples:
        fingerprint = examples.compute_fingerprint()
        if not self._fitted_examples or self._fitted_examples.fingerprint != fingerprint:
            items = examples.select_training_items()
            learned = LearnedExamples.fit(examples, self._embed_sentences(items.build_sentences()))
            word_embeddings = self._embed_sentences(items.build_word_sentences())
            self._fitted_examples = _FittedExamples(fingerprint, items, learned, word_embeddings)
        return self._fitted_examples

    def _add_sentences(self, sentences: list[Sentence], embeddings: EmbeddingTable | None) -> EmbeddingTable:
        if embeddings is None:
            return self._embed_sentences(sentences)
        return embeddings | self._embed_sentences(get_missing_sentences(sentences, embeddings.keys))

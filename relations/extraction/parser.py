"""Parses paragraphs with spaCy into arrays, with each multi-word term merged into one token."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pyarrow as pa

from ...core.errors import InputError
from ...core.hashing import compute_fingerprint
from ...core.text import normalize_term
from .dependency_paths import NOUN_TAGS, ParsedTokens

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.pipeline import Lemmatizer
    from spacy.tokens import Doc

DEFAULT_PARSER = "en_core_web_sm"
_MAX_PARAGRAPH_LENGTH = 10_000
_PARAGRAPHS_PER_BATCH = 64


def compute_parser_fingerprint(model_name: str) -> str:
    """Return a fingerprint of spaCy's version and the model's metadata, without importing either.

    Raises:
        InputError: spaCy or the model is not installed.
    """
    if not find_spec("spacy"):
        raise InputError("Parsing needs spaCy. Install it with: pip install 'taxograft[relations]'")
    package = find_spec(model_name) if model_name.isidentifier() else None
    model_directory = Path(package.origin).parent if package and package.origin else Path(model_name)
    metadata_file = model_directory / "meta.json"
    if not metadata_file.exists():
        raise InputError(
            f"spaCy's model {model_name} is not installed. Install it with: python -m spacy download {model_name} "
            f"(or, from conda-forge, the package spacy-model-{model_name}). --parser also takes a model directory."
        )
    return compute_fingerprint(version("spacy"), metadata_file.read_bytes())


class DependencyParser:
    """A spaCy pipeline that treats each of `terms` as one token."""

    def __init__(self, model_name: str, terms: Iterable[str] = ()) -> None:
        self.pipeline = _load_pipeline(model_name)
        self._term_by_word_hashes: dict[tuple[int, ...], str] = {}
        self._term_lengths_by_last_word: dict[int, set[int]] = defaultdict(set)
        lemmatizer = cast("Lemmatizer", self.pipeline.get_pipe("lemmatizer"))
        for term in sorted({normalize_term(text) for text in terms if not text.isalpha()}):
            self._register_term(term, lemmatizer)

    def parse_paragraphs(self, paragraphs: Iterable[str]) -> ParsedTokens:
        """Return the tokens of all `paragraphs`, concatenated."""
        attributes: list[int | str] = ["HEAD", "ORTH", "LEMMA", "POS", "DEP", "IS_STOP", "IS_PUNCT"]
        documents = map(self._merge_terms, self.pipeline.pipe(_split_long_paragraphs(paragraphs)))
        columns = np.concatenate([document.to_array(attributes) for document in documents]).T
        head_offsets, words, lemmas, pos_tags, dependency_labels, is_stop, is_punctuation = columns
        return ParsedTokens(
            heads=np.arange(len(head_offsets)) + head_offsets.astype(np.int64),
            words=self._decode_hashes(words, normalize_term),
            lemmas=self._decode_hashes(lemmas, normalize_term),
            pos_tags=self._decode_hashes(pos_tags, str),
            dependency_labels=self._decode_hashes(dependency_labels, str),
            is_stop_or_punctuation=np.logical_or(is_stop, is_punctuation),
        )

    def _register_term(self, term: str, lemmatizer: Lemmatizer) -> None:
        """Index a term of several tokens under its last word, both as written and lemmatized as a noun."""
        tokens = self.pipeline.make_doc(term)
        if len(tokens) < 2:
            return
        tokens[-1].pos_ = "NOUN"
        *leading_hashes, last_word_hash = tokens.to_array("LOWER").tolist()
        last_lemma_hash = self.pipeline.vocab.strings[lemmatizer.lemmatize(tokens[-1])[0]]
        for last_hash in (last_word_hash, last_lemma_hash):
            self._term_by_word_hashes.setdefault((*leading_hashes, last_hash), term)
            self._term_lengths_by_last_word[last_hash].add(len(tokens))

    def _merge_terms(self, document: Doc) -> Doc:
        """Merge each term whose syntactic root is a noun. Among overlapping terms, the longest is merged."""
        from spacy.util import filter_spans

        term_by_range = self._find_terms(document)
        spans = [document[start:end] for start, end in term_by_range]
        if noun_spans := [span for span in spans if span.root.pos_ in NOUN_TAGS]:
            document.tensor = document.tensor[:0]  # Each merge would copy it.
            with document.retokenize() as retokenizer:
                for span in filter_spans(noun_spans):
                    retokenizer.merge(
                        span, {"LEMMA": term_by_range[span.start, span.end], "POS": span.root.pos}
                    )
        return document

    def _find_terms(self, document: Doc) -> dict[tuple[int, int], str]:
        """Return the term at each matching (start, end) token range. Its last word may be inflected."""
        word_hashes, lemma_hashes = document.to_array(["LOWER", "LEMMA"]).T.tolist()
        term_by_range = {}
        for last_hashes in (lemma_hashes, word_hashes):
            for end, last_hash in enumerate(last_hashes, 1):
                for length in self._term_lengths_by_last_word.get(last_hash, ()):
                    start = end - length
                    key = (*word_hashes[start : end - 1], last_hash)
                    if start >= 0 and key in self._term_by_word_hashes:
                        term_by_range[start, end] = self._term_by_word_hashes[key]
        return term_by_range

    def _decode_hashes(self, hashes: np.ndarray, normalize: Callable[[str], str]) -> pa.Array:
        unique_hashes, indices = np.unique(hashes, return_inverse=True)
        strings = self.pipeline.vocab.strings
        return pa.array([normalize(strings[key]) for key in unique_hashes.tolist()]).take(indices)


def _load_pipeline(model_name: str) -> Language:
    compute_parser_fingerprint(model_name)  # Raises `InputError` on a worker that lacks spaCy or the model.
    import spacy
    from thinc.api import NumpyOps

    pipeline = spacy.load(model_name, exclude=["ner"])
    pipeline.batch_size = _PARAGRAPHS_PER_BATCH
    if missing_components := {"parser", "lemmatizer"} - set(pipeline.pipe_names):
        raise InputError(
            f"spaCy's model {model_name} has no {min(missing_components)}. Pass another to --parser."
        )
    # Parsing is a third faster with NumPy's matrix product than with BLIS, spaCy's default.
    numpy_operations = NumpyOps(use_blis=False)
    for _, component in pipeline.pipeline:
        if isinstance(component, spacy.pipeline.TrainablePipe):
            for layer in component.model.walk():
                layer.ops = numpy_operations
    return pipeline


def _split_long_paragraphs(paragraphs: Iterable[str]) -> Iterator[str]:
    """Whitespace is collapsed too, because spaCy makes a token of anything other than a single space."""
    for paragraph in paragraphs:
        text = " ".join(paragraph.split())
        yield from textwrap.wrap(text, _MAX_PARAGRAPH_LENGTH) if len(text) > _MAX_PARAGRAPH_LENGTH else [text]

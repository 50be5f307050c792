"""The part of the index that is computed from text in Python. It is slow to build, so a model stores it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
import pyarrow as pa

from ...core.executor import Executor, Future
from ...core.hashing import compute_fingerprint
from ...core.parquet_io import read_parquet, write_parquet
from ...core.storage_path import StoragePath
from ...core.tensor_io import read_arrays, write_arrays
from ...taxonomy.concepts import Concepts
from ...taxonomy.taxonomy import Taxonomy
from ..config import FeatureRankerSettings
from ..ranking.postings import Postings
from ..text.pseudo_sentences import build_context_sentences, compute_node_keys, sample_one_neighbor
from ..text.sentences import Sentence, build_description_sentences, build_name_sentences, hash_sentences
from .term_vectors import TermVectors

TEXT_FEATURE_COUNT = 3
WORD_COUNT_COLUMN, DESCRIPTION_LENGTH_COLUMN, CONJUNCTION_COUNT_COLUMN = range(TEXT_FEATURE_COUNT)
_CONCEPTS_PER_SHARD = 8192
_CONCEPTS_FILE = "concepts.safetensors"
_TERMS_FILE = "terms.parquet"


@dataclass(frozen=True)
class ConceptIndex:
    """What the text of a taxonomy's concepts determines, without the embeddings."""

    sampled_parents: np.ndarray
    """[node_count]: the next node on the ancestor path, or -1."""
    sentence_keys: np.ndarray
    """[3, concept_count]: the keys of `build_sentences_by_kind`."""
    text_features: np.ndarray
    """[concept_count, TEXT_FEATURE_COUNT]"""
    terms: Postings
    """The terms of `TermVectors`, with one column for each concept."""


@dataclass(frozen=True)
class StoredConceptIndex:
    """A `ConceptIndex` on storage, which is read on first use. Its file and array names are a stored format."""

    directory: StoragePath
    key: str
    """The result of `compute_index_key` for the taxonomy that was indexed."""

    def write_index(self, index: ConceptIndex) -> None:
        """Write `index` to `directory`. The terms are sorted, so their differences take about a byte each."""
        concept_arrays = {
            "sampled_parents": index.sampled_parents.astype(np.int32),
            "sentence_keys": index.sentence_keys,
            "text_features": index.text_features,
        }
        write_arrays(concept_arrays, self.directory / _CONCEPTS_FILE)
        weights = index.terms.weights
        write_parquet(
            [pa.table({"term": index.terms.entry_terms, "node": weights.indices, "weight": weights.data})],
            self.directory / _TERMS_FILE,
            compression="zstd",
            use_dictionary=["weight"],
            column_encoding={"term": "DELTA_BINARY_PACKED", "node": "BYTE_STREAM_SPLIT"},
        )

    @cached_property
    def index(self) -> ConceptIndex:
        """The files' contents. They are cached, so that a model in use no longer needs its directory."""
        arrays, table = (
            read_arrays(self.directory / _CONCEPTS_FILE),
            read_parquet(self.directory / _TERMS_FILE),
        )
        terms, nodes, weights = (table[name].to_numpy() for name in ("term", "node", "weight"))
        return ConceptIndex(
            arrays["sampled_parents"].astype(np.int64),
            arrays["sentence_keys"],
            arrays["text_features"],
            Postings.from_sorted_entries(terms, nodes, weights, len(arrays["text_features"])),
        )


def compute_index_key(taxonomy: Taxonomy, settings: FeatureRankerSettings, seed: int) -> str:
    """Return a fingerprint of everything that the `ConceptIndex` of `taxonomy` depends on."""
    return compute_fingerprint(taxonomy.fingerprint, settings.language, settings.context_ancestors, seed)


def submit_concept_index(
    executor: Executor,
    taxonomy: Taxonomy,
    settings: FeatureRankerSettings,
    seed: int,
    stored_index: StoredConceptIndex | None = None,
) -> Future[ConceptIndex]:
    """Read `stored_index` if it is that of `taxonomy`. Otherwise extract the terms in one task for each shard."""
    if stored_index and stored_index.key == compute_index_key(taxonomy, settings, seed):
        return executor.submit_task(_read_concept_index, stored_index)
    shards = [
        executor.submit_task(TermVectors.from_concepts, taxonomy.concepts.take_rows(rows), settings.language)
        for rows in batched(range(len(taxonomy)), _CONCEPTS_PER_SHARD, strict=False)
    ]
    return executor.submit_task(_build_concept_index, taxonomy, settings, seed, *shards)


def build_sentences_by_kind(
    taxonomy: Taxonomy, settings: FeatureRankerSettings, sampled_parents: np.ndarray
) -> list[list[Sentence]]:
    """Return the TEXT, NAME and CONTEXT sentence of each concept, as three lists.

    A description already disambiguates its concept, so the text serves as the context.
    """
    concepts = taxonomy.concepts
    text_sentences = build_description_sentences(concepts)
    undescribed_nodes = [node for node, description in enumerate(concepts.descriptions) if not description]
    context_sentences = list(text_sentences)
    replacements = build_context_sentences(
        taxonomy, undescribed_nodes, sampled_parents, settings.context_ancestors
    )
    for node, sentence in zip(undescribed_nodes, replacements):
        context_sentences[node] = sentence
    return [text_sentences, build_name_sentences(concepts), context_sentences]


def sample_parents(taxonomy: Taxonomy, seed: int) -> np.ndarray:
    """Return one parent of each node, [node_count]. They define each node's ancestor path."""
    return sample_one_neighbor(taxonomy.graph.parents, compute_node_keys(taxonomy, seed))


def compute_text_features(concepts: Concepts) -> np.ndarray:
    """Return the log of the name's word count, the description's length and the name's conjunction count.

    The result is [concept_count, TEXT_FEATURE_COUNT].
    """
    counts = [
        (name.count(" ") + 1, len(description) / 40, name.count("&") + name.count(",") + name.count(" and "))
        for name, description in zip(concepts.names, concepts.descriptions)
    ]
    return np.log1p(np.array(counts, np.float32).clip(max=8))


def _read_concept_index(stored_index: StoredConceptIndex) -> ConceptIndex:
    return stored_index.index


def _build_concept_index(
    taxonomy: Taxonomy, settings: FeatureRankerSettings, seed: int, *shards: TermVectors
) -> ConceptIndex:
    sampled_parents = sample_parents(taxonomy, seed)
    sentences_by_kind = build_sentences_by_kind(taxonomy, settings, sampled_parents)
    return ConceptIndex(
        sampled_parents,
        np.stack(list(map(hash_sentences, sentences_by_kind))),
        compute_text_features(taxonomy.concepts),
        TermVectors.concatenate(shards).to_postings(),
    )

"""Retrieves each item's candidate concepts, and computes the features of each (item, candidate) pair."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..batch_ranker.regression import MASKED_LOGIT, Features, Weights, compute_logits
from ..text.embedding_table import EmbeddingTable
from ..text.projection import EmbeddingProjection, l2_normalize
from ..text.sentences import Sentence, build_description_sentences, build_name_sentences, hash_sentences
from .concept_index import NAME_NGRAM_LENGTHS, PATH_DECAY, ConceptIndex
from .items import EmbeddedItems, Vocabulary, get_unit_vectors
from .terms import hash_character_ngrams, hash_words

RETRIEVED_COUNT = 32
_RETRIEVED_PARENT_COUNT = 8
_MAX_CHUNK_SCORES = 1 << 22
_MAX_CHUNK_CANDIDATES = 1 << 13
_COSINE_SCALE = 5
"""Gives cosines about the range of the other features, so that one penalty suits all weights."""
_WORD_SHARPNESS = 20
_MIN_ANCHOR_COSINE = 0.7
_ANCHOR_DISTANCE_DECAY = 0.8


@dataclass(frozen=True)
class Candidates:
    """The candidate concepts of some items."""

    nodes: np.ndarray
    """[item_count, candidate_count]"""
    offsets: np.ndarray
    """[item_count, candidate_count]: `MASKED_LOGIT` for a repeated or excluded node, otherwise 0."""
    features: Features
    """Each is [item_count, candidate_count]."""
    item_features: Features
    """Each is [item_count, 1]."""

    @classmethod
    def concatenate(cls, chunks: list[Candidates]) -> Candidates:
        """Return the items of all `chunks`, in order."""

        def stack_features(parts: list[Features]) -> Features:
            return {name: np.vstack([part[name] for part in parts]) for name in parts[0]}

        return cls(
            np.vstack([chunk.nodes for chunk in chunks]),
            np.vstack([chunk.offsets for chunk in chunks]),
            stack_features([chunk.features for chunk in chunks]),
            stack_features([chunk.item_features for chunk in chunks]),
        )

    def with_features(self, features: Features) -> Candidates:
        """Return the same candidates with additional `features`."""
        return replace(self, features=self.features | features)

    def compute_logits(self, weights: Weights) -> np.ndarray:
        """Return the logit of each candidate: [item_count, candidate_count]."""
        return self.offsets + compute_logits(self.features, weights)


@dataclass(frozen=True)
class _SourcePaths:
    """What each item's source path says. Vectors are [item_count, dimension], and zero without a path."""

    parent_names: np.ndarray
    path_sums: np.ndarray
    anchors: np.ndarray
    """[item_count]: the concept that corresponds to the item's nearest source ancestor that has one."""
    anchor_strengths: np.ndarray
    """[item_count]: from 0, if no ancestor corresponds to a concept, to 1, if the parent has a concept's name."""


@dataclass(frozen=True)
class CandidateFinder:
    """Finds candidates in one taxonomy, for the items of one batch."""

    index: ConceptIndex
    is_allowed: np.ndarray
    """[concept_count]: whether the concept may be a match."""
    projection: EmbeddingProjection
    vocabulary: Vocabulary

    def iter_chunks(
        self, embedded: EmbeddedItems, retrieved_count: int = RETRIEVED_COUNT
    ) -> Iterator[EmbeddedItems]:
        """Yield consecutive items, few enough at a time that their scores and candidates take bounded memory."""
        chunk_size = max(
            1, min(_MAX_CHUNK_SCORES // len(self.index), _MAX_CHUNK_CANDIDATES // retrieved_count)
        )
        for start in range(0, len(embedded.items), chunk_size):
            yield embedded.take_rows(np.arange(start, min(start + chunk_size, len(embedded.items))))

    def find_candidates(self, embedded: EmbeddedItems, extra_nodes: np.ndarray | None = None) -> Candidates:
        """Return `find_chunk_candidates` for any number of items."""
        chunks, start = [], 0
        for chunk in self.iter_chunks(embedded):
            stop = start + len(chunk.items)
            chunks.append(
                self.find_chunk_candidates(chunk, None if extra_nodes is None else extra_nodes[start:stop])
            )
            start = stop
        return Candidates.concatenate(chunks)

    def find_chunk_candidates(
        self, embedded: EmbeddedItems, extra_nodes: np.ndarray | None, retrieved_count: int = RETRIEVED_COUNT
    ) -> Candidates:
        """Return the nearest concepts, the parents of a few, the anchor, and `extra_nodes`, [item_count, any]."""
        index, projection, vocabulary = self.index, self.projection, self.vocabulary
        concepts, embeddings = embedded.items.concepts, projection.project_embeddings(embedded.embeddings)
        names = get_unit_vectors(embeddings, build_name_sentences(concepts))
        raw_texts = embeddings[hash_sentences(build_description_sentences(concepts))].astype(np.float32)
        texts = l2_normalize(raw_texts)
        source = _resolve_source_paths(index, embedded.items.source_paths, embeddings)
        contexts = get_unit_vectors(embeddings, embedded.items.build_context_sentences())
        paths = l2_normalize(names + PATH_DECAY * source.path_sums)
        words, word_weights = vocabulary.get_weighted_vectors(concepts.names)
        heads = l2_normalize((word_weights[:, None] @ words)[:, 0])
        word_terms = hash_words(concepts.names)

        dense_features = {
            "text": texts @ index.text_vectors.T,
            "word_overlap": index.word_index.compute_cosines(word_terms),
            "ngram_overlap": index.ngram_index.compute_cosines(
                hash_character_ngrams(concepts.names, NAME_NGRAM_LENGTHS)
            ),
            "equal_label": index.find_equal_labels(concepts.names),
        }
        retrieval_scores = (paths + contexts + heads) / 2 @ index.path_vectors.T + dense_features["text"]
        retrieval_scores += 0.5 * dense_features["ngram_overlap"] + dense_features["equal_label"]
        retrieval_scores[:, ~self.is_allowed] = -np.inf
        nearest = select_top_columns(retrieval_scores, retrieved_count)
        parents = index.parents[nearest[:, :_RETRIEVED_PARENT_COUNT]]
        extra_columns = [] if extra_nodes is None else [extra_nodes]
        nodes = np.hstack([nearest, parents, source.anchors[:, None], *extra_columns])
        nodes = np.sort(np.where(nodes == len(index), nearest[:, :1], nodes))  # The root is no candidate.
        is_masked = (np.diff(nodes, prepend=-1) == 0) | ~self.is_allowed[nodes]

        features = {name: np.take_along_axis(values, nodes, 1) for name, values in dense_features.items()}
        features["word_coverage"] = np.take_along_axis(
            index.word_index.compute_coverage(word_terms), nodes, 1
        )
        name_vectors, path_vectors = index.name_vectors[nodes], index.path_vectors[nodes]
        word_cosines = words @ path_vectors.transpose(0, 2, 1)
        word_sums = (word_weights[:, None] @ np.exp(_WORD_SHARPNESS * word_cosines))[:, 0]
        cosines = {
            "text": features["text"],
            "name": _compute_cosines(names, name_vectors),
            "path": _compute_cosines(paths, path_vectors),
            "name_to_path": _compute_cosines(names, path_vectors),
            "context": _compute_cosines(contexts, path_vectors),
            "context_to_name": _compute_cosines(contexts, name_vectors),
            "source_parent": _compute_cosines(source.parent_names, name_vectors),
            "source_path": _compute_cosines(l2_normalize(source.path_sums), path_vectors),
            "children": _compute_cosines(texts, index.child_vectors[nodes]),
            "siblings": _compute_cosines(texts, index.child_vectors[index.parents[nodes]]),
            "head": _compute_cosines(heads, path_vectors),
            "head_to_name": _compute_cosines(heads, name_vectors),
            "all_words": _compute_cosines(l2_normalize(words.sum(1)), path_vectors),
            "word_hubness": path_vectors @ vocabulary.mean,
            "nearest_word": np.log1p(word_sums) / _WORD_SHARPNESS,
        }
        has_description = np.array(list(map(bool, concepts.descriptions)))[:, None]
        cosines["described_text"] = cosines["text"] * (has_description & index.has_description[nodes])
        cosines["near_name"] = (cosines["name"] - 0.7).clip(0)
        features |= {name: _COSINE_SCALE * values for name, values in cosines.items()}
        features |= _compute_structure_features(index, nodes, source)

        features["equal_label_elsewhere"] = features["equal_label"] * (
            source.anchor_strengths[:, None] - features["is_below_anchor"]
        )

        item_features = {
            f"max_{name}": np.where(is_masked, 0, features[name]).max(1, keepdims=True)
            for name in ("text", "word_coverage", "equal_label")
        }
        # The projection shortens a text that is unlike the taxonomy's, and normalizing it inflates its cosines.
        text_lengths = np.linalg.norm(raw_texts, axis=1, keepdims=True)
        item_features["max_text"] *= text_lengths
        item_features["anchor_strength"] = source.anchor_strengths[:, None]
        item_features["concept_count"] = np.full_like(
            text_lengths, np.log10(np.clip(len(index), 100, 10_000))
        )
        item_features["bias"] = np.ones_like(text_lengths)
        return Candidates(
            nodes,
            np.where(is_masked, MASKED_LOGIT, 0).astype(np.float32),
            {name: values.astype(np.float32) for name, values in features.items()},
            item_features,
        )


def select_top_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the columns of the `count` highest of each row of `scores`, best first: [row_count, at most count]."""
    count = min(count, scores.shape[1])
    columns = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    return np.take_along_axis(columns, np.lexsort((columns, -np.take_along_axis(scores, columns, 1))), 1)


def gather_entries(matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `matrix[rows, columns]` as a dense array in the shape that the indices broadcast to."""
    rows, columns = np.broadcast_arrays(rows, columns)
    return matrix[rows.flatten(), columns.flatten()].reshape(rows.shape)


def _compute_cosines(item_vectors: np.ndarray, candidate_vectors: np.ndarray) -> np.ndarray:
    return (candidate_vectors @ item_vectors[:, :, None])[:, :, 0]


def _compute_structure_features(index: ConceptIndex, nodes: np.ndarray, source: _SourcePaths) -> Features:
    anchors, strengths = source.anchors[:, None], source.anchor_strengths[:, None]
    is_leaf = index.child_counts[nodes] == 0
    return {
        "is_leaf": is_leaf,
        "is_top_level": index.parents[nodes] == len(index),
        "child_count": np.log1p(index.child_counts[nodes]),
        "is_anchor": strengths * (nodes == anchors),
        "is_leaf_anchor": strengths * (nodes == anchors) * is_leaf,
        "is_below_anchor": strengths * gather_entries(index.subtree_matrix, nodes, anchors),
    }


def _resolve_source_paths(
    index: ConceptIndex, source_paths: list[tuple[str, ...]], embeddings: EmbeddingTable
) -> _SourcePaths:
    prefixes = sorted({(), *(path[: end + 1] for path in source_paths for end in range(len(path)))})
    row_by_prefix = {prefix: row for row, prefix in enumerate(prefixes)}
    names = np.pad(
        get_unit_vectors(embeddings, [Sentence(path[-1]) for path in prefixes[1:]]), ((1, 0), (0, 0))
    )
    parent_rows = [row_by_prefix[prefix[:-1]] for prefix in prefixes]

    path_sums = names.copy()
    for row in range(1, len(prefixes)):  # In sorted order, a prefix follows its parent.
        path_sums[row] += PATH_DECAY * path_sums[parent_rows[row]]
    cosines = (names @ index.name_vectors.T + l2_normalize(path_sums) @ index.path_vectors.T) / 2
    anchors = cosines.argmax(1)
    strengths = ((cosines.max(1) - _MIN_ANCHOR_COSINE) / (1 - _MIN_ANCHOR_COSINE)).clip(0)
    for row in range(1, len(prefixes)):
        inherited_strength = _ANCHOR_DISTANCE_DECAY * strengths[parent_rows[row]]
        if inherited_strength > strengths[row]:
            anchors[row], strengths[row] = anchors[parent_rows[row]], inherited_strength

    rows = [row_by_prefix[path] for path in source_paths]
    return _SourcePaths(names[rows], path_sums[rows], anchors[rows], strengths[rows])

"""What matching needs to know about each concept. None of it depends on the items."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from ...core.errors import InputError
from ...core.hashing import hash_texts
from ...core.ragged import find_sorted_indices
from ...taxonomy.taxonomy import Taxonomy
from ..placement import Placement
from ..ranking.partitioning import PositionFilter
from ..text.embedding_table import EmbeddingTable
from ..text.projection import l2_normalize
from ..text.sentences import Sentence, build_description_sentences, build_name_sentences
from .items import get_unit_vectors
from .terms import TermIndex, compute_mean_word_count, hash_character_ngrams, hash_words, list_stems

PATH_DECAY = 0.6
"""A path's vector is the sum of its names' vectors, each weighted by this to the power of its distance from the end."""
NAME_NGRAM_LENGTHS = range(3, 5)


def build_concept_sentences(taxonomy: Taxonomy) -> list[Sentence]:
    """Return the name and the text of each concept. A model of the default preset has their vectors."""
    return build_name_sentences(taxonomy.concepts) + build_description_sentences(taxonomy.concepts)


def compute_allowed_mask(taxonomy: Taxonomy, placement: Placement) -> np.ndarray:
    """Return which concepts `placement` allows as a match, [concept_count]. Raise `InputError` if there is none."""
    allowed_nodes = PositionFilter.from_placement(taxonomy, placement).allowed_nodes
    assert allowed_nodes is not None
    if placement.leaves_only:
        allowed_nodes = allowed_nodes & (taxonomy.graph.children.lengths == 0)
    if not allowed_nodes[:-1].any():
        raise InputError("--within and --exclude leave no leaf, and --leaves-only allows no other concept.")
    return allowed_nodes[:-1]


class ConceptIndex:
    """The vectors and terms of a taxonomy's concepts.

    Attributes:
        name_vectors, text_vectors, path_vectors: [concept_count, dimension], of unit length.
        child_vectors: [concept_count + 1, dimension]: the direction of the children's texts; zero for a leaf.
        subtree_matrix: [concept_count, concept_count + 1]: 1 where the column is the row's node or an ancestor.
    """

    def __init__(self, taxonomy: Taxonomy, embeddings: EmbeddingTable) -> None:
        """`embeddings` has the projected vectors of `build_concept_sentences`."""
        concepts, graph = taxonomy.concepts, taxonomy.graph
        self.parents = graph.first_parents[:-1]
        self.child_counts = graph.children.lengths[:-1]
        self.mean_word_count = compute_mean_word_count(concepts.names)
        self.has_description = np.array(list(map(bool, concepts.descriptions)))

        self.name_vectors = get_unit_vectors(embeddings, build_name_sentences(concepts))
        self.text_vectors = get_unit_vectors(embeddings, build_description_sentences(concepts))
        path_sums = np.pad(self.name_vectors, ((0, 1), (0, 0)))
        for nodes in graph.levels[1:]:
            path_sums[nodes] += PATH_DECAY * path_sums[self.parents[nodes]]
        self.path_vectors = l2_normalize(path_sums[:-1])
        edges = np.ones(len(graph.edge_parents), np.float32), (graph.edge_parents, graph.edge_children)
        child_matrix = sparse.csr_array(edges, (graph.node_count, len(concepts)))
        self.child_vectors = l2_normalize(child_matrix @ self.text_vectors)

        ancestors, shape = graph.ancestors, (len(concepts), graph.node_count)
        pairs = np.ones(len(ancestors.values), np.float32), (ancestors.row_indices, ancestors.values)
        self.subtree_matrix = sparse.csr_array(pairs, shape) + sparse.eye_array(*shape, dtype=np.float32)

        labels = [[name, *synonyms] for name, synonyms in zip(concepts.names, concepts.synonyms)]
        self.word_index = TermIndex(hash_words(map(" ".join, labels)))
        self.ngram_index = TermIndex(hash_character_ngrams(concepts.names, NAME_NGRAM_LENGTHS))
        label_keys = _hash_labels(label for node_labels in labels for label in node_labels)
        self._label_keys, label_indices = np.unique(label_keys, return_inverse=True)
        label_nodes = np.repeat(np.arange(len(concepts)), list(map(len, labels)))
        # The last row, which is empty, stands for any other label.
        self._nodes_by_label = sparse.csr_array(
            (np.ones(len(label_nodes), bool), (label_indices, label_nodes)),
            (len(self._label_keys) + 1, len(concepts)),
        )

    def __len__(self) -> int:
        return len(self.parents)

    def find_equal_labels(self, names: list[str]) -> np.ndarray:
        """Return whether each name has the stems of a concept's name or synonym: [name_count, concept_count]."""
        return self._nodes_by_label[find_sorted_indices(self._label_keys, _hash_labels(names))].toarray()


def _hash_labels(labels: Iterable[str]) -> np.ndarray:
    return hash_texts(["".join(list_stems(label)) or label for label in labels])

"""The taxonomy-contextualized embedding of each node (section 3.1 of the paper), and its sampled neighborhood."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from torch import Tensor

from ...core.ragged import RaggedArray, compute_offsets
from ...taxonomy.concepts import Concepts
from ...taxonomy.graph import Graph
from ...taxonomy.taxonomy import Taxonomy
from ..config import TaxoEnrichSettings
from ..ranking.retrieval import RetrievalFeatures
from ..text.embedding_table import EmbeddingTable
from ..text.projection import l2_normalize
from ..text.pseudo_sentences import (
    build_pseudo_sentences,
    build_sibling_sentences,
    compute_node_keys,
    sample_neighbors,
    sample_one_neighbor,
)
from ..text.sentences import Sentence, build_description_sentences, build_name_sentences, hash_sentences

_NODE_CHUNK_SIZE = 8192
_GRAPH_FEATURE_COUNT = 5


@dataclass(frozen=True)
class VectorLayout:
    """The parts of the input vectors. A view is the embedding of one kind of text.

    A query has the views of its own text. A node has its pseudo-sentences' view, after those of its own text if the
    settings read descriptions, and then any graph features.
    """

    dimension: int
    query_view_count: int
    node_view_count: int
    graph_feature_count: int

    @classmethod
    def from_settings(cls, settings: TaxoEnrichSettings, dimension: int) -> VectorLayout:
        """Return the layout for embeddings of size `dimension`."""
        query_view_count, node_view_count = (2, 3) if settings.descriptions else (1, 1)
        return cls(
            dimension, query_view_count, node_view_count, _GRAPH_FEATURE_COUNT * settings.graph_features
        )

    @property
    def query_size(self) -> int:
        """The size of a query's vector."""
        return self.query_view_count * self.dimension

    @property
    def node_text_size(self) -> int:
        """The size of a node's vector without its graph features."""
        return self.node_view_count * self.dimension

    @property
    def node_size(self) -> int:
        """The size of a node's vector."""
        return self.node_text_size + self.graph_feature_count

    @property
    def view_pair_count(self) -> int:
        """The number of cosines between a query and a node."""
        return self.query_view_count * self.node_view_count

    def get_query_views(self, query_vectors: Tensor) -> Tensor:
        """Reshape [query_count, query_size] to [query_view_count, query_count, dimension]."""
        return query_vectors.unflatten(1, (-1, self.dimension)).transpose(0, 1)

    def get_node_views(self, node_vectors: Tensor) -> Tensor:
        """Reshape [node_count, node_size] to [node_count, node_view_count, dimension], without graph features."""
        return node_vectors[:, : self.node_text_size].unflatten(1, (-1, self.dimension))


def build_name_spans(concepts: Concepts) -> list[Sentence]:
    """Return each concept's name as a sentence that is pooled over the name's tokens alone."""
    return [Sentence(name, 0) for name in concepts.names]


def build_own_sentences(concepts: Concepts, settings: TaxoEnrichSettings) -> list[list[Sentence]]:
    """Return, for each view of a concept's own text, one sentence per concept. The last view is the name."""
    if settings.descriptions:
        return [build_description_sentences(concepts), build_name_sentences(concepts)]
    return [build_name_spans(concepts)]


def get_retrieval_features(
    concepts: Concepts, embeddings: EmbeddingTable, settings: TaxoEnrichSettings
) -> RetrievalFeatures:
    """Return the embeddings of `build_own_sentences`. Without descriptions, the text is the name."""
    views = [embeddings[hash_sentences(sentences)] for sentences in build_own_sentences(concepts, settings)]
    return RetrievalFeatures(views[0], views[-1])


def stack_own_views(features: RetrievalFeatures, settings: TaxoEnrichSettings) -> np.ndarray:
    """Return the vector of each concept's own text, [concept_count, query_size], float16."""
    if not settings.descriptions:
        return features.name
    # The projection onto the principal components shortens some vectors more than others.
    views = [l2_normalize(view.astype(np.float32)) for view in (features.text, features.name)]
    return np.hstack(views, dtype=np.float16)


def build_sentences_by_node(
    taxonomy: Taxonomy, settings: TaxoEnrichSettings, seed: int
) -> list[list[Sentence]]:
    """Return, for each concept, the sentences whose embeddings are averaged into its vector."""
    if settings.sentences == "names":
        return [[name_span] for name_span in build_name_spans(taxonomy.concepts)]
    path_sentences = build_pseudo_sentences(
        taxonomy, settings.ancestral_sentences, settings.descendant_sentences, seed, settings.max_path_length
    )
    if settings.sentences == "lineage":
        return path_sentences
    sibling_sentences = build_sibling_sentences(taxonomy, settings.training_siblings, seed)
    return [
        from_paths + from_siblings for from_paths, from_siblings in zip(path_sentences, sibling_sentences)
    ]


@dataclass(frozen=True)
class SampledNeighborhood:
    """One ancestral path, one descendant path and some children of each node."""

    sampled_parent: np.ndarray
    """[node_count]: the next node of the ancestral path, or -1."""
    sampled_child: np.ndarray
    """[node_count]: the next node of the descendant path, or -1."""
    siblings: RaggedArray
    """Some children of each node: the siblings of a query that is placed under it."""


@dataclass(frozen=True)
class NodeEmbeddings:
    """The graph, with the paper's vector x of each node."""

    graph: Graph
    keys: np.ndarray
    """[node_count]: seeded hashes, from which neighborhoods are sampled."""
    vectors: np.ndarray
    """[node_count, node_size], float16, in the `VectorLayout`. The root's vector is the mean of the top level."""

    @classmethod
    def from_taxonomy(
        cls, taxonomy: Taxonomy, embeddings: EmbeddingTable, settings: TaxoEnrichSettings, seed: int
    ) -> NodeEmbeddings:
        """Return the vectors of the nodes of `taxonomy`, from the `embeddings` of their sentences."""
        graph = taxonomy.graph
        concept_vectors = _average_sentences(build_sentences_by_node(taxonomy, settings, seed), embeddings)
        if settings.descriptions:
            features = get_retrieval_features(taxonomy.concepts, embeddings, settings)
            concept_vectors = np.hstack([stack_own_views(features, settings), concept_vectors])
        root_vector = concept_vectors[graph.children[graph.root]].mean(0, dtype=np.float32)
        vectors = np.vstack([concept_vectors, root_vector], dtype=np.float16)
        if settings.graph_features:
            vectors = np.hstack([vectors, _compute_graph_features(graph)], dtype=np.float16)
        return cls(graph, compute_node_keys(taxonomy, seed), vectors)

    def sample_neighborhood(self, sibling_count: int, epoch: int) -> SampledNeighborhood:
        """Return the sample of `epoch`, with at most `sibling_count` children of each node. Ranking uses epoch 0."""
        return SampledNeighborhood(
            sample_one_neighbor(self.graph.parents, self.keys, epoch),
            sample_one_neighbor(self.graph.children, self.keys, epoch),
            sample_neighbors(self.graph.children, self.keys, sibling_count, epoch),
        )


def _average_sentences(sentences_by_node: list[list[Sentence]], embeddings: EmbeddingTable) -> np.ndarray:
    """Return the normalized sum of the embeddings of each concept's sentences, [concept_count, dimension]."""
    vectors = np.empty((len(sentences_by_node), embeddings.vectors.shape[1]), np.float16)
    for start in range(0, len(vectors), _NODE_CHUNK_SIZE):
        groups = sentences_by_node[start : start + _NODE_CHUNK_SIZE]
        sentence_vectors = embeddings[hash_sentences([sentence for group in groups for sentence in group])]
        sentence_count = len(sentence_vectors)
        group_offsets = compute_offsets(np.array([len(group) for group in groups]))
        membership = sparse.csr_array(
            (np.ones(sentence_count, np.float32), np.arange(sentence_count), group_offsets)
        )
        vectors[start : start + len(groups)] = l2_normalize(membership @ sentence_vectors.astype(np.float32))
    return vectors


def _compute_graph_features(graph: Graph) -> np.ndarray:
    """Return [node_count, _GRAPH_FEATURE_COUNT]. Neither attention nor a sampled path can count these."""
    descendant_counts = np.bincount(graph.ancestors.values, minlength=graph.node_count)
    counts = [graph.children.lengths, descendant_counts, graph.parents.lengths, graph.ancestors.lengths]
    return np.column_stack([np.log1p(counts).T / 2, descendant_counts == 0])

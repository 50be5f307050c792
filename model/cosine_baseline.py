"""The baseline of an evaluation: a plain nearest-neighbor search over a model's embeddings."""

from collections.abc import Callable

import numpy as np

from ..taxonomy.concepts import Concepts
from .ranking.query_block import QueryBlock
from .ranking.retrieval import NeighborIndex, RetrievalFeatures
from .ranking.score_keys import unpack_keys
from .spec import ModelSpec
from .text.embedding_table import EmbeddingTable
from .text.sentences import hash_sentences


def find_nearest_nodes(
    spec: ModelSpec,
    node_concepts: Concepts,
    load_node_embeddings: Callable[[], EmbeddingTable],
    block: QueryBlock,
    neighbor_count: int,
) -> np.ndarray:
    """Return each query's nodes by descending cosine, [query_count, neighbor_count], padded with -1."""

    def get_features(concepts: Concepts, embeddings: EmbeddingTable) -> RetrievalFeatures:
        # The sentences of every architecture start with the text of each concept.
        vectors = embeddings[hash_sentences(spec.build_query_sentences(concepts)[: len(concepts)])]
        return RetrievalFeatures(text=vectors, name=vectors)

    index = NeighborIndex(np.arange(len(node_concepts)), get_features(node_concepts, load_node_embeddings()))
    neighbors = index.find_neighbors(get_features(block.concepts, block.embeddings), neighbor_count)
    _, nodes = unpack_keys(neighbors.by_retrieval_score)
    return nodes

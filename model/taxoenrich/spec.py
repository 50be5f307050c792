"""The `ModelSpec` of TaxoEnrich, its ablations and its baselines, with their validation metric."""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ...core.ragged import RaggedArray
from ...taxonomy.concepts import Concepts
from ...taxonomy.holdout import HoldoutSplit
from ...taxonomy.metrics import compute_mean_ranks
from ...taxonomy.taxonomy import Taxonomy
from ..config import TaxoEnrichSettings
from ..ranking.exact_ranks import compute_exact_ranks
from ..ranking.partitioned_index import PartitionedIndex
from ..ranking.partitioning import PositionFilter
from ..ranking.query_block import QueryBlock
from ..ranking.retrieval import COSINE_NEIGHBOR_COUNT, RetrievalFeatures
from ..text.embedding_table import EmbeddingTable
from ..text.sentences import Sentence
from ..training.spec import TrainingObjective
from .baselines import BilinearNetwork
from .dataset import TaxoEnrichBatch, TaxoEnrichDataset
from .index import TaxoEnrichIndex
from .losses import compute_loss
from .matching_network import MatchingNetwork
from .network import TaxoEnrichNetwork
from .node_embeddings import (
    NodeEmbeddings,
    build_own_sentences,
    build_sentences_by_node,
    get_retrieval_features,
)

_BLOCK_SIZE = 256
_PARTITION_SIZE = 2048


@dataclass
class TaxoEnrichSpec:
    """A matching network that scores every position of the taxonomy."""

    settings: TaxoEnrichSettings
    seed: int
    block_size: int = _BLOCK_SIZE
    partition_size: int = _PARTITION_SIZE

    supports_untrained_ranking = False
    supports_corpus_features = False
    supports_reranking = False
    supports_intra_batch_search = False
    preprocessor_requires_gpu = True

    @property
    def objective(self) -> TrainingObjective[MatchingNetwork, TaxoEnrichBatch]:
        """The loss of the settings, with the paper's validation metric unless that loss covers all positions."""
        if self.settings.loss == "softmax":
            return TrainingObjective(compute_loss)
        return TrainingObjective(compute_loss, "mean rank", compute_validation_mean_ranks)

    def get_neighbor_count(self, top_k: int) -> int:
        """Return how many nearest nodes to retrieve. They explain the suggestions, and do not affect the scores."""
        return 3 * COSINE_NEIGHBOR_COUNT

    def build_query_sentences(self, concepts: Concepts) -> list[Sentence]:
        """Return the sentences to embed for queries: their own text."""
        return list(chain.from_iterable(build_own_sentences(concepts, self.settings)))

    def build_node_sentences(self, taxonomy: Taxonomy) -> list[Sentence]:
        """Return the sentences to embed for a taxonomy: its concepts' own text and its pseudo-sentences."""
        groups = build_sentences_by_node(taxonomy, self.settings, self.seed)
        return self.build_query_sentences(taxonomy.concepts) + list(chain.from_iterable(groups))

    def build_network(self, dimension: int) -> MatchingNetwork:
        """Return an untrained network."""
        network_class = BilinearNetwork if self.settings.scorer == "bilinear" else TaxoEnrichNetwork
        return network_class(dimension, self.settings)

    def build_dataset(self, split: HoldoutSplit, embeddings: EmbeddingTable) -> TaxoEnrichDataset:
        """Return the training examples of `split`."""
        return TaxoEnrichDataset(split, embeddings, self.settings, self.seed)

    def build_index(
        self,
        network: MatchingNetwork,
        taxonomy: Taxonomy,
        embeddings: EmbeddingTable,
        position_filter: PositionFilter,
    ) -> TaxoEnrichIndex:
        """Return the index that ranks the positions of `taxonomy` with `network`."""
        node_embeddings = NodeEmbeddings.from_taxonomy(taxonomy, embeddings, self.settings, self.seed)
        features = get_retrieval_features(taxonomy.concepts, embeddings, self.settings)
        return TaxoEnrichIndex(network, node_embeddings, features, position_filter)


def compute_validation_mean_ranks(
    network: MatchingNetwork, dataset: TaxoEnrichDataset, rows: np.ndarray
) -> np.ndarray:
    """Return the mean rank of each query's true positions among all positions, [row_count]."""
    # Neighbors do not affect this model's ranks, so any vectors can serve to retrieve them.
    first_views = dataset.node_embeddings.vectors[:, : network.layout.dimension]
    index = TaxoEnrichIndex(
        network, dataset.node_embeddings, RetrievalFeatures(first_views, first_views), PositionFilter()
    )
    partitioned_index = PartitionedIndex.from_index(
        index, dataset.positions, PositionFilter(), _PARTITION_SIZE
    )
    mean_ranks = []
    for block_rows in np.array_split(rows, math.ceil(len(rows) / _BLOCK_SIZE)):
        block = QueryBlock(dataset.queries.take_rows(block_rows), dataset.query_embeddings)
        true_positions = dataset.true_positions.take_rows(block_rows)
        ranks = compute_exact_ranks(partitioned_index, block, 1, true_positions)
        mean_ranks.append(compute_mean_ranks(RaggedArray(true_positions.starts, ranks)))
    return np.concatenate(mean_ranks)

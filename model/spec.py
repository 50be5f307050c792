"""The interface between an architecture and the embedding, training and ranking stages."""

from collections.abc import Iterator, Sized
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..taxonomy.concepts import Concepts
from ..taxonomy.holdout import HoldoutSplit
from ..taxonomy.taxonomy import Taxonomy
from .ranking.partitioning import PositionFilter, PositionPartition
from .ranking.retrieval import NearestNeighbors, NeighborIndex, RetrievalFeatures
from .text.embedding_table import EmbeddingTable
from .text.sentences import Sentence
from .training.dataset import TrainingDataset
from .training.spec import TrainingObjective


class ScoreTile(NamedTuple):
    """The scores of a subset of a block's queries against the positions of one partition."""

    query_indices: np.ndarray
    """[query_count]: row indices in the block."""
    scores: Tensor
    """[query_count, position_count], fp32, padded with minus infinity."""
    position_ids: Tensor
    """[position_count] if all queries have the same positions, otherwise [query_count, position_count]."""


class PartitionScorer[QueriesT: Sized = Any](Protocol):
    """The weights and node data that both ranking passes need for one partition."""

    @property
    def neighbor_index(self) -> NeighborIndex:
        """The partition's own nodes, for the first pass."""

    @property
    def partition(self) -> PositionPartition:
        """The positions that the second pass scores."""

    def to(self, device: torch.device) -> Self:
        """Return a copy on `device`. A scorer is built on the CPU, and both passes run where its tensors are."""

    def score_queries(self, queries: QueriesT, query_indices: np.ndarray) -> Iterator[ScoreTile]:
        """Yield the scores of the queries at `query_indices`, in tiles of bounded size. Each is in one tile."""


class QueryPreprocessor[QueriesT: Sized = Any](Protocol):
    """The work on a block of queries that is done once for all partitions."""

    def build_retrieval_features(self, concepts: Concepts, embeddings: EmbeddingTable) -> RetrievalFeatures:
        """Return the input of the first pass."""

    def prepare_queries(
        self,
        concepts: Concepts,
        retrieval_features: RetrievalFeatures,
        neighbors: NearestNeighbors,
        exhaustive: bool,
    ) -> QueriesT:
        """Return the input of the second pass. With `exhaustive`, no position may be pruned."""


class CorpusQueryPreprocessor[QueriesT: Sized = Any](QueryPreprocessor[QueriesT], Protocol):
    """The preprocessor of a spec that has `supports_corpus_features`."""

    def find_supporting_paths(
        self, names: list[str], query_indices: np.ndarray, parents: np.ndarray, children: np.ndarray
    ) -> list[str | None]:
        """Return the corpus phrase that best supports each position, or None. The arrays are [position_count]."""


class TaxonomyIndex[QueriesT: Sized = Any](Protocol):
    """A network with its data for every node of a taxonomy, in arrays that workers share."""

    @property
    def preprocessor(self) -> QueryPreprocessor[QueriesT]:
        """The per-block work for this taxonomy."""

    def build_scorer(self, owned_nodes: np.ndarray) -> PartitionScorer[QueriesT]:
        """Return the scorer of the positions whose anchor node is in `owned_nodes`."""


class ModelSpec[NetworkT: nn.Module = Any, QueriesT: Sized = Any](Protocol):
    """An architecture with its settings: its factories, its task sizes and its declared capabilities."""

    @property
    def block_size(self) -> int:
        """The number of queries in a ranking task."""

    @property
    def partition_size(self) -> int:
        """The maximum number of anchor nodes in a partition."""

    @property
    def preprocessor_requires_gpu(self) -> bool:
        """Whether `QueryPreprocessor.prepare_queries` computes on the device."""

    @property
    def objective(self) -> TrainingObjective[NetworkT, Any]:
        """The loss and the validation metric, for the batches of `build_dataset`."""

    @property
    def supports_untrained_ranking(self) -> bool:
        """Whether the untrained network ranks by cosine, and so is usable without training examples."""

    @property
    def supports_corpus_features(self) -> bool:
        """Whether the network can learn from the dependency paths of a corpus."""

    @property
    def supports_reranking(self) -> bool:
        """Whether a reranker can be trained on top of the network."""

    @property
    def supports_intra_batch_search(self) -> bool:
        """Whether the index has the features with which the queries of a batch are compared."""

    def get_neighbor_count(self, top_k: int) -> int:
        """Return how many neighbors the first pass must retrieve to rank `top_k` positions."""

    def build_query_sentences(self, concepts: Concepts) -> list[Sentence]:
        """Return the sentences to embed in order to rank `concepts`."""

    def build_node_sentences(self, taxonomy: Taxonomy) -> list[Sentence]:
        """Return the sentences to embed in order to index `taxonomy`."""

    def build_network(self, dimension: int) -> NetworkT:
        """Return an untrained network for embeddings of size `dimension`."""

    def build_dataset(self, split: HoldoutSplit, embeddings: EmbeddingTable) -> TrainingDataset[Any]:
        """Return the training examples of `split`."""

    def build_index(
        self,
        network: NetworkT,
        taxonomy: Taxonomy,
        embeddings: EmbeddingTable,
        position_filter: PositionFilter,
    ) -> TaxonomyIndex[QueriesT]:
        """Return the index of `taxonomy`, restricted to the positions that `position_filter` allows."""

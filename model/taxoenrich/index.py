"""TaxoEnrich, or a baseline, over a complete taxonomy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...taxonomy.concepts import Concepts
from ...taxonomy.positions import PositionIndex
from ..config import TaxoEnrichSettings
from ..device import get_default_device, to_tensor
from ..ranking.partitioning import PositionFilter, PositionPartition
from ..ranking.retrieval import NearestNeighbors, NeighborIndex, RetrievalFeatures
from ..spec import PartitionScorer
from ..text.embedding_table import EmbeddingTable
from .baselines import BilinearNetwork, BilinearScorer
from .inputs import InputBuilder
from .matching_network import MatchingNetwork
from .network import TaxoEnrichNetwork, compute_query_projections
from .node_embeddings import NodeEmbeddings, get_retrieval_features, stack_own_views
from .scorer import TaxoEnrichQueries, TaxoEnrichScorer


@dataclass(frozen=True)
class TaxoEnrichPreprocessor:
    """Computes the projections of a block of queries once, for all partitions."""

    settings: TaxoEnrichSettings
    weights: dict[str, np.ndarray]
    """The `state_dict` of a `TaxoEnrichNetwork`. It is empty for the bilinear scorer, which needs no projection."""

    def build_retrieval_features(self, concepts: Concepts, embeddings: EmbeddingTable) -> RetrievalFeatures:
        """Return the embeddings of the own text of `concepts`."""
        return get_retrieval_features(concepts, embeddings, self.settings)

    def prepare_queries(
        self,
        concepts: Concepts,
        retrieval_features: RetrievalFeatures,
        neighbors: NearestNeighbors,
        exhaustive: bool,
    ) -> TaxoEnrichQueries | np.ndarray:
        """Return the scorer's input. Every position is scored, so `neighbors` and `exhaustive` have no effect."""
        query_vectors = stack_own_views(retrieval_features, self.settings)
        if not self.weights:
            return query_vectors
        device = get_default_device()
        weights = {name: to_tensor(array, device) for name, array in self.weights.items()}
        vectors = to_tensor(query_vectors, device, torch.float32)
        return TaxoEnrichQueries(vectors, *compute_query_projections(weights, vectors))


class TaxoEnrichIndex:
    """A network with the node embeddings of one taxonomy, from which the partitions' scorers are built."""

    def __init__(
        self,
        network: MatchingNetwork,
        node_embeddings: NodeEmbeddings,
        node_features: RetrievalFeatures,
        position_filter: PositionFilter,
    ) -> None:
        """`node_features` has a row for each concept, and is used only to find the queries' nearest nodes."""
        self.network, self.node_features, self.position_filter = network, node_features, position_filter
        self.graph, self.positions = node_embeddings.graph, PositionIndex(node_embeddings.graph)
        neighborhood = node_embeddings.sample_neighborhood(network.settings.ranking_siblings, epoch=0)
        self.input_builder = InputBuilder(node_embeddings, neighborhood, network.settings)
        weights = network.state_dict() if isinstance(network, TaxoEnrichNetwork) else {}
        self.preprocessor = TaxoEnrichPreprocessor(
            network.settings, {name: weight.cpu().numpy() for name, weight in weights.items()}
        )

    def build_scorer(self, owned_nodes: np.ndarray) -> PartitionScorer[Any]:
        """Return the scorer of the positions that are anchored at `owned_nodes`."""
        partition = PositionPartition.from_owned_nodes(
            self.graph, self.positions, owned_nodes, self.position_filter
        )
        concept_nodes = owned_nodes[owned_nodes != self.graph.root]
        features = RetrievalFeatures(
            self.node_features.text[concept_nodes], self.node_features.name[concept_nodes]
        )
        neighbor_index = NeighborIndex(concept_nodes, features)
        if isinstance(self.network, BilinearNetwork):
            return BilinearScorer(self.network, self.input_builder, partition, neighbor_index)
        assert isinstance(self.network, TaxoEnrichNetwork)
        return TaxoEnrichScorer(self.network, self.input_builder, partition, neighbor_index)

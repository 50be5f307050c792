"""The feature ranker's index of a taxonomy, from which the scorers of its partitions are built."""

from dataclasses import dataclass

import numpy as np

from ...taxonomy.graph import Graph
from ...taxonomy.positions import PositionIndex
from ...taxonomy.taxonomy import Taxonomy
from ..corpus_paths import CorpusPathFile
from ..ranking.partitioning import PositionFilter, PositionPartition
from ..text.embedding_table import EmbeddingTable
from .candidates import CandidateGraph
from .concept_index import ConceptIndex
from .corpus_features import CorpusPathFeatures
from .network import FeatureRankerNetwork
from .node_features import NodeFeatures, build_node_features
from .queries import FeatureRankerPreprocessor
from .scorer import FeatureRankerScorer
from .term_overlaps import IdfTable


@dataclass(frozen=True)
class FeatureRankerIndex:
    """The network with the features of every node."""

    network: FeatureRankerNetwork
    node_features: NodeFeatures
    graph: Graph
    positions: PositionIndex
    position_filter: PositionFilter
    preprocessor: FeatureRankerPreprocessor

    @classmethod
    def from_taxonomy(
        cls,
        network: FeatureRankerNetwork,
        taxonomy: Taxonomy,
        concept_index: ConceptIndex,
        embeddings: EmbeddingTable,
        position_filter: PositionFilter,
        corpus: CorpusPathFile | None,
    ) -> FeatureRankerIndex:
        """Compute the features of every node of `taxonomy`."""
        graph, idf_table = taxonomy.graph, IdfTable.from_postings(concept_index.terms)
        node_features = build_node_features(graph, concept_index, embeddings, idf_table)
        corpus_features = CorpusPathFeatures.from_taxonomy(corpus.index, taxonomy) if corpus else None
        preprocessor = FeatureRankerPreprocessor(
            idf_table, network.settings.neighbours, corpus_features, network.settings.language
        )
        return cls(network, node_features, graph, PositionIndex(graph), position_filter, preprocessor)

    def build_scorer(self, owned_nodes: np.ndarray) -> FeatureRankerScorer:
        """Return the scorer of the positions whose anchor node is in `owned_nodes`."""
        partition = PositionPartition.from_owned_nodes(
            self.graph, self.positions, owned_nodes, self.position_filter, include_children=True
        )
        graph = CandidateGraph.from_graph(self.graph, partition.nodes)
        return FeatureRankerScorer(self.network, self.node_features, partition, graph)

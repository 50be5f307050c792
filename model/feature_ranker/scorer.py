"""The second ranking pass: scores the positions of one partition that are anchored at each query's candidates."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from ..device import to_tensor
from ..ranking.partitioning import PositionPartition
from ..ranking.ragged_tensor import compute_starts
from ..ranking.retrieval import NeighborIndex, RetrievalFeatures
from ..ranking.tensor_container import TensorContainer
from ..spec import ScoreTile
from .candidates import CandidateGraph
from .network import FeatureRankerNetwork
from .node_features import NAME, TEXT, NodeFeatures
from .pair_features import PairFeatureBuilder, QueryNodeFeatures
from .queries import FeatureRankerQueries
from .scoring_batch import ScoringBatchBuilder
from .term_overlaps import build_retrieval_postings

# Candidates are listed for a group of queries, features are computed for a tile, and the network scores a batch.
# A larger tile reads each node's vectors for more queries. On a CPU, a batch's activations stay in the cache.
_QUERIES_PER_GROUP = {"cpu": 128, "cuda": 4096}
_PAIRS_PER_TILE = {"cpu": 1 << 17, "cuda": 1 << 23}
_PAIRS_PER_BATCH = {"cpu": 3 << 13, "cuda": 1 << 21}
_POSITIONS_PER_BATCH = {"cpu": 1 << 20, "cuda": 1 << 26}
_MAX_LOOKUP_TABLE_SIZE = 1 << 29


class FeatureRankerScorer(TensorContainer):
    """The network with the node features of one partition."""

    def __init__(
        self,
        network: FeatureRankerNetwork,
        node_features: NodeFeatures,
        partition: PositionPartition,
        graph: CandidateGraph,
    ) -> None:
        """`node_features` covers the taxonomy."""
        self.network, self.partition, settings = network, partition, network.settings
        node_features = node_features.take_rows(partition.nodes)
        self.feature_builder = PairFeatureBuilder(graph, node_features, settings.words)
        self.batch_builder = ScoringBatchBuilder(partition, node_features.scalar_features, settings)

        # The root, which is the last node, has no text to retrieve.
        rows = np.sort(partition.owned_nodes[partition.owned_nodes < len(partition.nodes) - 1])
        vectors, vector_indices = node_features.vectors, node_features.vector_indices
        self.neighbor_index = NeighborIndex(
            partition.nodes[rows],
            RetrievalFeatures(*(vectors.take(vector_indices[kind, rows], 0) for kind in (TEXT, NAME))),
            build_retrieval_postings(node_features.terms).take_nodes(rows) if settings.words else None,
        )

    def score_queries(self, queries: FeatureRankerQueries, query_indices: np.ndarray) -> Iterator[ScoreTile]:
        """Yield the scores of the candidate positions of the queries at `query_indices`."""
        for tile_indices, features in self.iter_pair_features(queries, query_indices):
            nodes, device = features.nodes, features.features.device
            position_counts = self.batch_builder.parents_by_child.get_lengths(nodes.values).long() + 1
            max_position_count = int(compute_starts(position_counts)[nodes.starts].diff().max())
            batch_count = max(
                len(nodes.values) / _PAIRS_PER_BATCH[device.type],
                len(nodes) * max_position_count / _POSITIONS_PER_BATCH[device.type],
            )
            for rows in _split_rows(len(nodes), batch_count):
                batch = self.batch_builder.build_batch(features.take_rows(to_tensor(rows, device)))
                scores = batch.pad_by_query(self.network(batch), -torch.inf)
                yield ScoreTile(tile_indices[rows], scores, batch.pad_by_query(batch.position_ids, 0))

    def iter_pair_features(
        self, queries: FeatureRankerQueries, query_indices: np.ndarray
    ) -> Iterator[tuple[np.ndarray, QueryNodeFeatures]]:
        """Yield `query_indices` in tiles, each with the features of its pairs."""
        graph, device = self.feature_builder.graph, self.feature_builder.vectors.device
        node_count, queries = graph.partition_node_count, queries.to(device)
        group_size = min(_QUERIES_PER_GROUP[device.type], _MAX_LOOKUP_TABLE_SIZE // node_count)
        for start in range(0, len(query_indices), group_size):
            group_indices = query_indices[start : start + group_size]
            group_rows = to_tensor(group_indices, device)
            candidates = graph.list_candidates(queries.retrieved_nodes.index_select(0, group_rows))
            pair_count = len(candidates) * node_count if queries.exhaustive else len(candidates.values)
            for rows in _split_rows(len(candidates), pair_count / _PAIRS_PER_TILE[device.type]):
                tile_rows = to_tensor(rows, device)
                features = self.feature_builder.build_features(
                    queries.take_rows(group_rows[tile_rows]), candidates.take_rows(tile_rows)
                )
                yield group_indices[rows], features


def _split_rows(row_count: int, part_count: float) -> list[np.ndarray]:
    """Return the row indices in about `part_count` equal parts, none of which is empty."""
    return np.array_split(np.arange(row_count), min(max(1, math.ceil(part_count)), row_count))

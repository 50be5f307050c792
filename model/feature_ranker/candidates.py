"""From each query's retrieved nodes to its candidate nodes in one partition, and their kNN features."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core.ragged import RaggedArray, compute_offsets
from ...taxonomy.graph import Graph
from ..ranking.pair_index import PairIndex
from ..ranking.ragged_tensor import RaggedTensor, compute_starts, select_rows
from ..ranking.tensor_container import TensorContainer, to_cpu_tensor
from .queries import FeatureRankerQueries

KNN_FEATURE_COUNT = 7
_KNN_TEMPERATURES = (0.04, 0.15)


@dataclass(frozen=True)
class CandidateGraph(TensorContainer):
    """Each node of the taxonomy with its relatives in one partition, as indices into the partition's nodes.

    A retrieved node of another partition votes for its ancestors in this one, so the rows cover all nodes.
    """

    own_nodes: RaggedTensor
    """The node itself, if it is in the partition."""
    parents: RaggedTensor
    ancestors: RaggedTensor
    partition_node_count: int

    @classmethod
    def from_graph(cls, graph: Graph, partition_nodes: np.ndarray) -> CandidateGraph:
        """Restrict the relatives in `graph` to the sorted `partition_nodes`."""
        local_nodes = np.full(graph.node_count, -1, np.int32)
        local_nodes[partition_nodes] = np.arange(len(partition_nodes))

        def restrict_rows(relatives: RaggedArray) -> RaggedTensor:
            values = local_nodes[relatives.values]
            starts = compute_offsets(values >= 0)[relatives.starts]
            return RaggedTensor(to_cpu_tensor(starts, torch.int32), to_cpu_tensor(values[values >= 0]))

        return cls(
            restrict_rows(RaggedArray(np.arange(graph.node_count + 1), np.arange(graph.node_count))),
            restrict_rows(graph.parents),
            restrict_rows(graph.ancestors),
            len(partition_nodes),
        )

    def list_candidates(self, retrieved_nodes: Tensor) -> RaggedTensor:
        """Return each query's sorted candidates: its row of `retrieved_nodes`, and all their ancestors.

        `query_count * partition_node_count` must fit in int32, whose sort is twice as fast as that of int64.
        """
        query_indices, _, nodes = _flatten_nodes(retrieved_nodes)
        first_keys = (query_indices * self.partition_node_count).int()
        keys = []
        for relatives in (self.own_nodes, self.ancestors):
            neighbor_indices, relative_nodes = relatives.expand_rows(nodes)
            keys.append(relative_nodes.add_(first_keys.index_select(0, neighbor_indices)))
        unique_keys = torch.cat(keys).sort().values.unique_consecutive()
        candidate_queries = unique_keys // self.partition_node_count
        candidate_nodes = unique_keys - candidate_queries * self.partition_node_count
        return RaggedTensor.from_sorted_rows(candidate_queries, candidate_nodes, len(retrieved_nodes))

    def compute_knn_features(self, queries: FeatureRankerQueries, pairs: PairIndex) -> Tensor:
        """Return [pair_count, KNN_FEATURE_COUNT]. `pairs` must include the candidates of `queries`.

        The first column is a node's reciprocal rank as a neighbor, or 0. Then, at each temperature, every neighbor
        adds its softmax weight to itself, to its parents and to its ancestors: one column for each.
        """
        scores = queries.retrieval_scores
        query_indices, ranks, nodes = _flatten_nodes(queries.retrieved_nodes[:, : scores.shape[1]])
        margins = scores - scores[:, :1]
        weights = torch.stack([(margins / temperature).softmax(1) for temperature in _KNN_TEMPERATURES], 2)
        votes = torch.cat([1 / (1 + ranks[:, None]), weights[query_indices, ranks]], 1).double()

        sums = []
        for relatives in (self.own_nodes, self.parents, self.ancestors):
            neighbor_indices, relative_nodes = relatives.expand_rows(nodes)
            pair_indices = pairs.find_pairs(query_indices.index_select(0, neighbor_indices), relative_nodes)
            sums.append(
                votes.new_zeros(votes.shape[1], len(pairs)).scatter_add_(
                    1,
                    pair_indices.long().expand(votes.shape[1], -1),
                    votes.index_select(0, neighbor_indices).T,
                )
            )
        vote_columns = torch.stack([relative_sums[1:].float() for relative_sums in sums], 1).sqrt_()
        return torch.cat([sums[0][:1].float(), vote_columns.flatten(0, 1)]).T

    def list_siblings(self, queries: FeatureRankerQueries, pairs: PairIndex) -> RaggedTensor:
        """Return, for each pair, the offsets to the pairs of its node's children that are neighbors of the query."""
        query_indices, _, nodes = _flatten_nodes(
            queries.retrieved_nodes[:, : queries.retrieval_scores.shape[1]]
        )
        neighbor_indices, children = self.own_nodes.expand_rows(nodes)
        query_indices, nodes = select_rows(neighbor_indices, query_indices, nodes)
        child_indices, parents = self.parents.expand_rows(nodes)
        query_indices, children = select_rows(child_indices, query_indices, children)
        parent_pairs, order = pairs.find_pairs(query_indices, parents).sort(stable=True)
        offsets = pairs.find_pairs(query_indices, children).index_select(0, order) - parent_pairs
        starts = compute_starts(torch.bincount(parent_pairs, minlength=len(pairs)))
        return RaggedTensor(starts, offsets)


def _flatten_nodes(nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the row, the column and the value of each entry of `nodes` that is not padding."""
    rows, columns = (nodes >= 0).nonzero(as_tuple=True)
    return rows, columns, nodes[rows, columns]

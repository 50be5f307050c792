"""Ranks with the paper's primal scorer at the speed of a matrix product.

h1 and h3 depend on the parent alone, h2 on the child alone, and h4 = A[parent] + B[child]. The matrix products
therefore run over nodes, and a position costs one addition and one tanh for each slice, and a dot product.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...taxonomy.graph import LEAF
from ..device import to_tensor
from ..nn.onednn import matmul_transposed
from ..nn.segment_ops import compute_segment_attention
from ..ranking.partitioning import PositionPartition
from ..ranking.retrieval import NeighborIndex
from ..ranking.tensor_container import TensorContainer, to_cpu_tensor
from ..spec import ScoreTile
from ..training.dataset import get_network_device, move_batch
from .inputs import InputBuilder
from .low_rank import compute_similarities
from .network import (
    CHILD_SCORER,
    PARENT_SCORER,
    POSITION_SCORER,
    SIBLING_SCORER,
    TaxoEnrichNetwork,
    split_gains,
)

_QUERIES_PER_TILE = {"cpu": 64, "cuda": 1024}
_VALUES_PER_CHUNK = {"cpu": 1 << 18, "cuda": 1 << 28}


@dataclass(frozen=True)
class TaxoEnrichQueries(TensorContainer):
    """The vectors of a block of queries, [query_count, query_size], and the fields of their `QueryProjections`."""

    vectors: Tensor
    parent: Tensor
    child: Tensor
    offsets: Tensor
    sibling: Tensor | None

    def __len__(self) -> int:
        return len(self.vectors)


class _NodeOperands(NamedTuple):
    """The nodes' side of the matrix products, in the dtype of those products."""

    parents: Tensor
    """[node_count, representation_size]"""
    children: Tensor
    """[1 + node_count, representation_size]. The virtual leaf is first."""
    siblings: Tensor
    """[sibling_count, input_size]"""
    views: Tensor
    """[node_count + sibling_count, node_view_count, dimension]. It has no rows unless the tensors have a low rank."""


class _NodeOutputs(NamedTuple):
    """The projections of a tile of queries applied to the nodes: [node_count, row_count, query_count] each."""

    parents: Tensor
    children: Tensor
    siblings: Tensor | None


class TaxoEnrichScorer(TensorContainer):
    """Scores the positions of one partition from the precomputed representations of its nodes."""

    def __init__(
        self,
        network: TaxoEnrichNetwork,
        input_builder: InputBuilder,
        partition: PositionPartition,
        neighbor_index: NeighborIndex,
    ) -> None:
        settings, device = network.settings, get_network_device(network)

        def compute_encoder_states(as_parent: bool) -> Tensor:
            """Return g without the node's input, which is stored once for both roles."""
            vectors, batch = move_batch(
                input_builder.build_node_batch(partition.nodes, as_parent=as_parent), device
            )
            representations = network.encode_nodes(network.reduce_nodes(vectors), batch, as_parent=as_parent)
            return representations[:, network.input_size :].to("cpu", copy=True)

        self.partition, self.neighbor_index, self._layout = partition, neighbor_index, network.layout
        # The dtype of the matrix products over nodes. Everything after them is in fp32.
        self._matmul_dtype = torch.bfloat16 if settings.ranking_precision == "bf16" else torch.float32
        self._primal_weights = network.primal_weights.detach().cpu()
        self._parent_states = compute_encoder_states(as_parent=True)
        self._child_states = compute_encoder_states(as_parent=False)
        self._position_ids = to_cpu_tensor(partition.position_ids)
        self._parent_rows = to_cpu_tensor(partition.parent)
        self._child_rows = to_cpu_tensor(partition.child - LEAF)
        self._edge_scores = None
        if settings.graph_features:
            self._edge_scores = network.edge_bonus.item() * to_cpu_tensor(partition.distance[:, None] == 1)

        attended_nodes = partition.nodes if settings.siblings else partition.nodes[:0]
        parent_rows, sibling_nodes = input_builder.neighborhood.siblings.expand_rows(attended_nodes)
        # The rows of the nodes that have children, and each sibling's index among those rows.
        self._non_leaf_rows, self._sibling_segments = map(
            to_cpu_tensor, np.unique(parent_rows, return_inverse=True)
        )
        vectors = to_cpu_tensor(
            input_builder.node_embeddings.vectors[np.append(partition.nodes, sibling_nodes)]
        )
        self._inputs, self._views, self._similarity_gains = vectors, vectors[:0], None
        if settings.remainder_rank:
            self._inputs = network.reduce_nodes(vectors.to(device)).cpu()
            self._views, self._similarity_gains = vectors, network.similarity_gains.detach().cpu()

    def score_queries(self, queries: TaxoEnrichQueries, query_indices: np.ndarray) -> Iterator[ScoreTile]:
        """Yield the scores of the queries at `query_indices` against every position, in tiles of queries."""
        device = self._position_ids.device
        queries, operands = queries.to(device), self._build_operands()
        tile_size = _QUERIES_PER_TILE[device.type]
        for start in range(0, len(query_indices), tile_size):
            tile_indices = query_indices[start : start + tile_size]
            rows = to_tensor(tile_indices, device)
            offsets = queries.offsets[rows].permute(1, 2, 0).contiguous()
            scores = self._score_positions(self._project_nodes(operands, queries, rows), offsets)
            yield ScoreTile(tile_indices, scores.T.contiguous(), self._position_ids)

    def _build_operands(self) -> _NodeOperands:
        """Expand the stored tensors, which take less than half the memory of the result."""
        dtype = self._matmul_dtype
        node_inputs, sibling_inputs = self._inputs.to(dtype).tensor_split([len(self._parent_states)])
        return _NodeOperands(
            torch.cat([node_inputs, self._parent_states.to(dtype)], 1),
            pad(torch.cat([node_inputs, self._child_states.to(dtype)], 1), (0, 0, 1, 0)),
            sibling_inputs,
            self._layout.get_node_views(self._views).to(dtype),
        )

    def _project_nodes(
        self, operands: _NodeOperands, queries: TaxoEnrichQueries, rows: Tensor
    ) -> _NodeOutputs:
        """Apply the projections of the queries at `rows`, and add the identity terms of low-rank tensors."""
        outputs = _NodeOutputs(
            _apply_projection(queries.parent, rows, operands.parents),
            _apply_projection(queries.child, rows, operands.children),
            None if queries.sibling is None else _apply_projection(queries.sibling, rows, operands.siblings),
        )
        if self._similarity_gains is not None:
            query_views = self._layout.get_query_views(queries.vectors[rows].to(self._matmul_dtype))
            similarities = compute_similarities(operands.views, query_views).float()
            node_similarities, sibling_similarities = similarities.tensor_split([len(operands.parents)])
            for role_outputs, gains, role_similarities in zip(
                [outputs.parents, outputs.children[1:], outputs.siblings],
                split_gains(self._similarity_gains, self._primal_weights.shape[1]),
                [node_similarities, node_similarities, sibling_similarities],
            ):
                if role_outputs is not None:
                    role_outputs.baddbmm_(gains.expand(len(role_outputs), -1, -1), role_similarities)
        return outputs

    def _score_positions(self, outputs: _NodeOutputs, offsets: Tensor) -> Tensor:
        """Return the primal scores, [position_count, query_count].

        `offsets` is [scorer_count, slice_count, query_count].
        """
        weights = self._primal_weights
        _, slice_count, query_count = offsets.shape
        parent_hidden, position_parent_term = outputs.parents.split(slice_count, 1)
        child_hidden, position_child_term = outputs.children.split(slice_count, 1)
        parent_scores = _score_in_place(parent_hidden + offsets[PARENT_SCORER], weights[PARENT_SCORER])
        child_scores = _score_in_place(child_hidden + offsets[CHILD_SCORER], weights[CHILD_SCORER])
        position_parent_term = position_parent_term + offsets[POSITION_SCORER]

        if outputs.siblings is not None:
            sibling_hidden, position_sibling_term = compute_segment_attention(
                outputs.siblings[:, -1:],
                outputs.siblings[:, :-1],
                self._sibling_segments,
                len(self._non_leaf_rows),
            ).split(slice_count, 1)
            # For a parent with no child, a(p) is zero and h3 is the offset alone.
            childless_scores = _score_in_place(offsets[SIBLING_SCORER, None].clone(), weights[SIBLING_SCORER])
            sibling_scores = _score_in_place(
                sibling_hidden + offsets[SIBLING_SCORER], weights[SIBLING_SCORER]
            )
            parent_scores.add_(childless_scores)
            parent_scores.index_add_(0, self._non_leaf_rows, sibling_scores - childless_scores)
            position_parent_term.index_add_(0, self._non_leaf_rows, position_sibling_term)

        scores = parent_scores.index_select(0, self._parent_rows)
        scores.add_(child_scores.index_select(0, self._child_rows))
        if self._edge_scores is not None:
            scores.add_(self._edge_scores)
        chunk_size = max(1, _VALUES_PER_CHUNK[scores.device.type] // (slice_count * query_count))
        for chunk_scores, parent_rows, child_rows in zip(
            scores.split(chunk_size), self._parent_rows.split(chunk_size), self._child_rows.split(chunk_size)
        ):
            position_hidden = position_parent_term.index_select(0, parent_rows)
            position_hidden.add_(position_child_term.index_select(0, child_rows))
            chunk_scores.add_(_score_in_place(position_hidden, weights[POSITION_SCORER]))
        return scores


def _apply_projection(projection: Tensor, rows: Tensor, vectors: Tensor) -> Tensor:
    """Multiply the `rows` of `projection`, [query_count, row_count, size], with `vectors`, [node_count, size].

    The result is [node_count, row_count, len(rows)], so that the query varies fastest in every later operation.
    """
    tile_projection = projection.transpose(0, 1).index_select(1, rows)
    outputs = matmul_transposed(vectors, tile_projection.flatten(0, 1).to(vectors.dtype))
    return outputs.float().view(len(vectors), *tile_projection.shape[:2])


def _score_in_place(hidden: Tensor, weights: Tensor) -> Tensor:
    """Return weights · tanh(hidden) over the slices of [row_count, slice_count, query_count]. Overwrites `hidden`.

    tanh(x) is computed as 2 sigmoid(2x) - 1, which is faster on CPUs.
    """
    return hidden.mul_(2).sigmoid_().mul_(2 * weights[:, None]).sum(1).sub_(weights.sum())

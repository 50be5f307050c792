"""TaxoEnrich's matching model (equations 1 to 13), with each query contracted into the tensors once.

A neural tensor network is h(e, v) = e·W·v + V·[e; v] + b. For one query e, that is a linear map of v plus an
offset. A linear layer of the query computes the map, called its projection here: the layer's weight is W, and its
bias is the part of V that multiplies v.
"""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from ..config import TaxoEnrichSettings
from ..nn.onednn import OneDnnLinear, compute_tanh, matmul_transposed
from ..nn.segment_ops import compute_segment_attention
from .inputs import PositionBatch, SiblingBatch
from .low_rank import SIMILARITY_SCALE, InputReduction, compute_similarities, reduce_vectors
from .matching_network import MatchingNetwork

PARENT_SCORER, CHILD_SCORER, POSITION_SCORER, SIBLING_SCORER = range(4)
"""The indices of the paper's scorers S1, S2, S4 and S3. The model without siblings has the first three."""

# The initial network scores a position by its cosines with the query. Each slice saturates at another cosine.
_INITIAL_GAIN_RANGE = (0.5, 3.2)
_INITIAL_POSITION_GAIN_FACTOR = 0.4
"""The position scorer adds three cosines."""
_INITIAL_ATTENTION_GAIN = 10.0
_INITIAL_OFFSET = -0.8
_INITIAL_OUTPUT_WEIGHT = 0.5
_INITIAL_EDGE_BONUS = 1.0
_INITIAL_NOISE = 0.3
"""The standard deviation of the gains and offsets, which makes the slices learn different functions."""


class QueryProjections(NamedTuple):
    """The linear maps that each query applies to node representations."""

    parent: Tensor
    """[query_count, 2 * slice_count, representation_size]: h1, then the term of h4 in g(p)."""
    child: Tensor
    """[query_count, 2 * slice_count, representation_size]: h2, then the term of h4 in g(c)."""
    offsets: Tensor
    """[query_count, scorer_count, slice_count]"""
    sibling: Tensor | None = None
    """[query_count, 2 * slice_count + 1, input_size]: h3, the term of h4 in a(p), and equation 3's logit."""


def compute_query_projections(weights: Mapping[str, Tensor], query_vectors: Tensor) -> QueryProjections:
    """Contract `query_vectors`, [query_count, query_size], with the tensors of a `TaxoEnrichNetwork`.

    It takes the network's weights by name, so that ranking can use them in Ray's object store without a copy.
    """
    scorer_count, slice_count = weights["primal_weights"].shape
    if "query_reduction.weight" in weights:
        query_vectors = reduce_vectors(query_vectors, weights["query_reduction.weight"])

    def apply_layer(layer_name: str, row_count: int) -> Tensor:
        outputs = matmul_transposed(query_vectors, weights[f"{layer_name}.weight"], shapes_recur=True)
        return (outputs + weights.get(f"{layer_name}.bias", 0)).view(len(query_vectors), row_count, -1)

    parent = apply_layer("parent_projection", 2 * slice_count)
    child = apply_layer("child_projection", 2 * slice_count)
    offsets = apply_layer("offset_projection", scorer_count)
    if "channel_gates.weight" in weights:
        # TMN gates a node's channels, which is the same as gating the columns of the projection.
        parent_gates, child_gates = apply_layer("channel_gates", 2).sigmoid().chunk(2, 1)
        parent, child = parent * parent_gates, child * child_gates
    if "sibling_attention.weight" not in weights:
        return QueryProjections(parent, child, offsets)
    sibling_rows = [apply_layer("sibling_projection", 2 * slice_count), apply_layer("sibling_attention", 1)]
    return QueryProjections(parent, child, offsets, torch.cat(sibling_rows, 1))


class TaxoEnrichNetwork(MatchingNetwork):
    """The paper's network. Without siblings and with gates, it is TMN."""

    stored_names: ClassVar[dict[str, str]] = MatchingNetwork.stored_names | {
        "channel_gates": "gates",
        "parent_projection": "parent_form",
        "child_projection": "child_form",
        "offset_projection": "offsets",
        "sibling_projection": "sibling_form",
        "sibling_attention": "relatedness",
        "auxiliary_weights": "auxiliary",
        "primal_weights": "primal",
    }

    def __init__(self, dimension: int, settings: TaxoEnrichSettings) -> None:
        super().__init__(dimension, settings)
        slice_count, scorer_count = settings.slices, 4 if settings.siblings else 3
        query_size = settings.remainder_rank or self.layout.query_size
        if settings.scorer == "gated tensor":
            self.channel_gates = OneDnnLinear(query_size, 2 * self.representation_size)
        self.parent_projection = OneDnnLinear(query_size, 2 * slice_count * self.representation_size)
        self.child_projection = OneDnnLinear(query_size, 2 * slice_count * self.representation_size)
        self.offset_projection = OneDnnLinear(query_size, scorer_count * slice_count)
        if settings.siblings:
            self.sibling_projection = OneDnnLinear(query_size, 2 * slice_count * self.input_size)
            # Equation 3's terms in g(p) and g(c) are the same for every sibling, and cancel in the softmax.
            self.sibling_attention = OneDnnLinear(query_size, self.input_size, bias=False)
        bound = slice_count**-0.5
        self.auxiliary_weights = nn.Parameter(torch.empty(scorer_count, slice_count).uniform_(-bound, bound))
        self.primal_weights = nn.Parameter(torch.empty(scorer_count, slice_count).uniform_(-bound, bound))
        if settings.remainder_rank:
            self.query_reduction = InputReduction(self.layout.query_size, settings.remainder_rank)
            # One row for each row of the parent, child and sibling projections, in that order.
            row_count = 4 * slice_count + (2 * slice_count + 1) * settings.siblings
            gains = _INITIAL_NOISE / SIMILARITY_SCALE * torch.randn(row_count, self.layout.view_pair_count)
            self.similarity_gains = nn.Parameter(gains)
        if settings.graph_features:
            # Neither node's representation tells whether the two are adjacent, as nearly all true ones are.
            self.edge_bonus = nn.Parameter(torch.tensor([_INITIAL_EDGE_BONUS]))
        if settings.initialization == "identity":
            self._initialize_at_identity()

    @torch.no_grad()
    def _initialize_at_identity(self) -> None:
        """Make each slice a multiple of the cosine between the first views of the query and the node."""
        slice_gains = torch.linspace(*_INITIAL_GAIN_RANGE, self.settings.slices)
        gains = torch.cat([slice_gains, _INITIAL_POSITION_GAIN_FACTOR * slice_gains])
        layer_gains = {self.parent_projection: gains, self.child_projection: gains}
        if self.settings.siblings:
            layer_gains[self.sibling_projection] = gains
            layer_gains[self.sibling_attention] = torch.tensor([_INITIAL_ATTENTION_GAIN])
        for layer in [*layer_gains, self.offset_projection]:
            for parameter in layer.parameters():
                parameter.zero_()
        if self.settings.remainder_rank:
            self.similarity_gains[:, 0] += torch.cat(list(layer_gains.values())) / SIMILARITY_SCALE
        else:
            dimension = self.layout.dimension
            for layer, row_gains in layer_gains.items():
                tensor = layer.weight.view(len(row_gains), -1, layer.in_features)
                tensor[:, :dimension, :dimension].diagonal(dim1=1, dim2=2).copy_(row_gains[:, None])
        self.offset_projection.bias.normal_(_INITIAL_OFFSET, _INITIAL_NOISE)
        self.auxiliary_weights.fill_(_INITIAL_OUTPUT_WEIGHT)
        self.primal_weights.fill_(_INITIAL_OUTPUT_WEIGHT)

    def forward(self, batch: PositionBatch) -> Tensor:
        """Return [query_count, position_count, 1 + scorer_count]: the primal logit, then the auxiliary ones."""
        slice_count = self.settings.slices
        query_vectors, node_vectors = (
            self._cast_input(batch.query_vectors),
            self._cast_input(batch.node_vectors),
        )
        projections = compute_query_projections(dict(self.named_parameters()), query_vectors)
        node_inputs = self.reduce_nodes(node_vectors)
        parents = self.encode_nodes(node_inputs, batch.parents, as_parent=True)
        children = self.encode_nodes(node_inputs, batch.children, as_parent=False)
        siblings = node_inputs.index_select(0, batch.siblings.vector_rows) if batch.siblings else None
        if self.settings.remainder_rank:
            # The cosines become further columns of each representation, and their gains of each projection.
            similarities = compute_similarities(
                self.layout.get_node_views(node_vectors), self.layout.get_query_views(query_vectors)
            )
            query_indices = torch.arange(len(query_vectors), device=query_vectors.device)[:, None]
            parents = torch.cat([parents, similarities[batch.parents.vector_rows, :, query_indices]], 2)
            children = torch.cat([children, similarities[batch.children.vector_rows, :, query_indices]], 2)
            if batch.siblings and siblings is not None:
                sibling_similarities = similarities[
                    batch.siblings.vector_rows, :, batch.siblings.query_indices
                ]
                siblings = torch.cat([siblings, sibling_similarities], 1)
            projections = _append_gains(projections, self.similarity_gains)

        parent_hidden, position_parent_term = (parents @ projections.parent.mT).split(slice_count, 2)
        child_hidden, position_child_term = (children @ projections.child.mT).split(slice_count, 2)
        position_hidden = position_parent_term + position_child_term
        hidden_states = [parent_hidden, child_hidden, position_hidden]
        if batch.siblings and siblings is not None and projections.sibling is not None:
            sibling_summaries = _attend_to_siblings(batch.siblings, siblings, projections.sibling[:, -1])
            sibling_outputs = sibling_summaries @ projections.sibling[:, :-1].mT
            sibling_hidden, position_sibling_term = sibling_outputs.split(slice_count, 2)
            hidden_states = [
                parent_hidden,
                child_hidden,
                position_hidden + position_sibling_term,
                sibling_hidden,
            ]
        activations = compute_tanh(torch.stack(hidden_states, 2) + projections.offsets[:, None])
        # One product applies the primal weights to all scorers, and each scorer's auxiliary weights to itself.
        output_weights = torch.cat(
            [self.primal_weights.view(1, -1), torch.block_diag(*self.auxiliary_weights)]
        )
        logits = activations.flatten(2) @ output_weights.T
        if self.settings.graph_features:
            logits[:, :, 0] += self.edge_bonus * batch.is_edge
        return logits


def split_gains(similarity_gains: Tensor, slice_count: int) -> list[Tensor]:
    """Return the rows of `similarity_gains` that belong to the parent, child and sibling projections."""
    return list(similarity_gains.tensor_split([2 * slice_count, 4 * slice_count]))


def _append_gains(projections: QueryProjections, similarity_gains: Tensor) -> QueryProjections:
    query_count, _, slice_count = projections.offsets.shape
    parent_gains, child_gains, sibling_gains = (
        gains.expand(query_count, -1, -1) for gains in split_gains(similarity_gains, slice_count)
    )
    return QueryProjections(
        torch.cat([projections.parent, parent_gains], 2),
        torch.cat([projections.child, child_gains], 2),
        projections.offsets,
        None if projections.sibling is None else torch.cat([projections.sibling, sibling_gains], 2),
    )


def _attend_to_siblings(batch: SiblingBatch, siblings: Tensor, attention_queries: Tensor) -> Tensor:
    """Return a(p) of equations 3 to 5, [query_count, position_count, size], from `siblings`, [sibling_count, size]."""
    logits = (attention_queries.index_select(0, batch.query_indices) * siblings).sum(1, keepdim=True)
    summaries = compute_segment_attention(logits, siblings, batch.pair_indices, batch.pair_count)
    return embedding(batch.position_pairs, summaries)

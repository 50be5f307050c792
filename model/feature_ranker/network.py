"""Scores positions from the features of (query, node) pairs.

The components are TaxoEnrich's: sibling attention, an LSTM along the ancestor path, and scorers of the parent, the
child and the position. Their input is each node's similarity to the query rather than its raw embedding, so there
are few weights to learn, and they generalize across the taxonomy.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu

from ..config import FeatureRankerSettings
from ..nn.onednn import OneDnnLinear, pad_rows
from ..nn.path_lstm import PathLSTM
from ..nn.segment_ops import compute_segment_attention, compute_segment_max
from .node_features import NODE_FEATURE_COUNT
from .pair_features import PAIR_FEATURE_COUNT, TEXT_COSINE_COLUMN
from .queries import QUERY_FEATURE_COUNT
from .scoring_batch import DISTANCE_BUCKET_COUNT, AncestorPaths, ScoringBatch, SiblingGroups

_COSINE_PRIOR_WEIGHT = 12.0
_NON_LEAF_PRIOR = -4.0
_PAIR_FEATURE_SCALE = 3.0
_POSITIONS_PER_CHUNK = {"cpu": 1 << 16, "cuda": 1 << 24}
"""A deep or dense taxonomy has a hundred positions per node, and their hidden states should fit in the cache."""


class FeatureRankerNetwork(nn.Module):
    """The default network. Untrained, it ranks by cosine: its best position is a leaf under the nearest node."""

    stored_names: ClassVar[dict[str, str]] = {
        "input_projection": "evidence",
        "hidden_projection": "combine",
        "sibling_projection": "as_sibling",
        "sibling_summary_projection": "from_siblings",
        "ancestor_lstm": "ancestral",
        "path_projection": "with_path",
        "role_projection": "roles",
        "distance_embedding": "distance",
    }

    def __init__(self, settings: FeatureRankerSettings, corpus_feature_count: int) -> None:
        super().__init__()
        self.settings = settings
        hidden_size, slice_count = settings.hidden_size, settings.slices
        input_size = PAIR_FEATURE_COUNT + corpus_feature_count + NODE_FEATURE_COUNT + QUERY_FEATURE_COUNT
        self.input_projection = OneDnnLinear(input_size, hidden_size)
        self.hidden_projection = OneDnnLinear(hidden_size, hidden_size)
        if settings.siblings:
            self.sibling_projection = OneDnnLinear(hidden_size, hidden_size + 1)
            self.sibling_summary_projection = OneDnnLinear(2 * hidden_size, hidden_size, bias=False)
        if settings.lstm_size:
            self.ancestor_lstm = PathLSTM(hidden_size, settings.lstm_size)
        self.path_projection = OneDnnLinear(hidden_size + settings.lstm_size, hidden_size)
        self.role_projection = OneDnnLinear(hidden_size, 2 * slice_count)
        self.distance_embedding = nn.Embedding(DISTANCE_BUCKET_COUNT, slice_count)
        self.node_scorers = OneDnnLinear(hidden_size, 3)
        self.position_scorer = nn.Parameter(torch.zeros(slice_count))
        for parameter in (*self.node_scorers.parameters(), self.distance_embedding.weight):
            nn.init.zeros_(parameter)

    def forward(self, batch: ScoringBatch) -> Tensor:
        """Return the score of each candidate position, [candidate_count], in fp32."""
        states = self._encode_pairs(batch)
        text_cosines = batch.pair_features[:, TEXT_COSINE_COLUMN].to(self.position_scorer.dtype).float()
        prior = _COSINE_PRIOR_WEIGHT * text_cosines
        leaf_scores, parent_scores, child_scores = (
            self.node_scorers(states)[: len(prior)].float().T.contiguous()
        )
        non_leaf_scores = (
            self._score_interactions(states, batch).float()
            + (parent_scores + prior / 2).index_select(0, batch.parent_pairs)
            + (child_scores + prior / 2 + _NON_LEAF_PRIOR).index_select(0, batch.child_pairs)
        )
        return torch.cat([(leaf_scores + prior).index_select(0, batch.leaf_pairs), non_leaf_scores])

    def _encode_pairs(self, batch: ScoringBatch) -> Tensor:
        """Return the state of each pair, [pair_count, hidden_size], followed by the rows of `pad_rows`."""
        dtype = self.position_scorer.dtype
        features = [
            batch.pair_features.to(dtype) * _PAIR_FEATURE_SCALE,
            batch.node_features.to(dtype),
            batch.query_features.to(dtype).index_select(0, batch.query_indices),
        ]
        input_states = self.input_projection(pad_rows(torch.cat(features, 1)), apply_relu=True)
        updates = self.hidden_projection(input_states)
        if batch.siblings:
            sibling_summaries = self._summarize_siblings(input_states, batch.siblings)
            updates.index_add_(0, batch.siblings.parent_pairs, sibling_summaries)
        states = input_states + updates.relu_()
        path_inputs = states
        if batch.ancestor_paths:
            path_inputs = torch.cat([states, self._encode_ancestor_paths(states, batch.ancestor_paths)], 1)
        return states + self.path_projection(path_inputs, apply_relu=True)

    def _summarize_siblings(self, states: Tensor, siblings: SiblingGroups) -> Tensor:
        """Pool each group by attention and by maximum. Return [group_count, hidden_size]."""
        projected = self.sibling_projection(states.index_select(0, siblings.sibling_pairs))
        logits, values = projected[:, :1], relu(projected[:, 1:])
        group_count = len(siblings.parent_pairs)
        pooled = [
            compute_segment_attention(logits, values, siblings.group_indices, group_count),
            compute_segment_max(values, siblings.group_indices, group_count),
        ]
        return self.sibling_summary_projection(torch.cat(pooled, 1))

    def _encode_ancestor_paths(self, states: Tensor, paths: AncestorPaths) -> Tensor:
        """Return the LSTM's state at each pair's parent, [pair_count, lstm_size]; zero if it has no parent."""
        step_states = self.ancestor_lstm(states.index_select(0, paths.step_pairs), paths.schedule)
        return pad(step_states, (0, 0, 1, 0)).index_select(0, pad_rows(paths.parent_steps))

    def _score_interactions(self, states: Tensor, batch: ScoringBatch) -> Tensor:
        """Return the joint score of the parent, the child and their distance, [non_leaf_count]."""
        parent_states, child_states = (role.contiguous() for role in self.role_projection(states).chunk(2, 1))
        chunk_size = _POSITIONS_PER_CHUNK[states.device.type]
        chunk_scores = []
        for parent_pairs, child_pairs, distance_buckets in zip(
            batch.parent_pairs.split(chunk_size),
            batch.child_pairs.split(chunk_size),
            batch.distance_buckets.split(chunk_size),
        ):
            hidden = parent_states.index_select(0, parent_pairs).add_(
                child_states.index_select(0, child_pairs)
            )
            hidden.add_(self.distance_embedding.weight.index_select(0, distance_buckets))
            chunk_scores.append(hidden.relu_() @ self.position_scorer)
        return torch.cat(chunk_scores)

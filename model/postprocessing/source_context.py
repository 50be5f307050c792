"""Uses each query's source path as evidence for its parent.

The names on the path are ranked like queries, which gives their nearest nodes. A parent is supported as far as those
nodes are on its own path. That support is a likelihood ratio, which updates the calibrated confidences by Bayes' rule.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from ...core.ragged import RaggedArray, find_sorted_indices
from ...taxonomy.positions import PositionIndex
from ...taxonomy.source_paths import list_source_ancestors, list_source_paths
from ...taxonomy.taxonomy import Taxonomy
from ..batch_ranker.regression import Features, compute_logits
from ..ranking.retrieval import NearestNeighbors
from ..ranking.score_keys import pack_keys, unpack_keys
from ..ranking.top_k import TopKResult
from .calibration import Confidences

_LEVEL_COUNT = 4
"""The number of a query's nearest source ancestors that are used."""
_PROPOSAL_COUNTS = (32, 8)
"""How many nearest nodes of the source parent, and of the source grandparent, become candidate parents."""
_SIMILARITY_TEMPERATURE = 0.3
_SUPPORT_WEIGHTS = {"is_source_parent": 0.3, "has_source_parent": 5.5, "has_source_ancestors": 2.5}
_UNLISTED_SUPPORT_FRACTION = 0.3
"""The support for the true parent being none of the candidates, as a fraction of the best candidate's."""
_MIN_PRIOR = 2e-3
_MIN_UNLISTED_PRIOR = 0.02
_SUPPLIED_PARENT_SUPPORT = 30.0
_MAX_DUPLICATE_SUPPORT_GAP = 2.5
"""A concept whose position has this much less support than the best one is a homonym, and not a duplicate."""


class SourceContext:
    """The source paths of one block of queries, compared with a taxonomy."""

    def __init__(self, taxonomy: Taxonomy, query_table: pa.Table, neighbors: NearestNeighbors) -> None:
        """`neighbors` are those of `list_source_ancestors(query_table)`."""
        self._taxonomy, self._graph = taxonomy, taxonomy.graph
        names = list_source_ancestors(query_table).names
        row_by_name = {name: row for row, name in enumerate(names)}
        # [query_count, level_count]: the row of each source ancestor in `names`, nearest first, padded with -1.
        self._ancestor_rows = np.full((len(query_table), _LEVEL_COUNT), -1)
        paths = list_source_paths(query_table)
        for query_index, path in enumerate(paths):
            rows = [row_by_name[name] for name in reversed(path[-_LEVEL_COUNT:])]
            self._ancestor_rows[query_index, : len(rows)] = rows

        scores, nodes = unpack_keys(neighbors.by_retrieval_score)
        nearest_cosines = unpack_keys(neighbors.by_cosine)[0][:, :1].clip(0, 1)
        similarities = nearest_cosines * np.exp((scores - scores[:, :1]) / _SIMILARITY_TEMPERATURE)
        # A parent cell that names no row of the input starts the path, and may be the id of an existing concept.
        top_names = {path[0] for path in paths if path}
        self._supplied_nodes = np.array(
            [_find_supplied_node(taxonomy, name) if name in top_names else -1 for name in names]
        )
        is_supplied = self._supplied_nodes >= 0
        nodes[is_supplied] = -1
        nodes[is_supplied, 0], similarities[is_supplied, 0] = self._supplied_nodes[is_supplied], 1
        self._nearest_nodes = nodes
        keys = (np.arange(len(names))[:, None] << 32 | nodes)[nodes >= 0]
        order = np.argsort(keys)
        self._similarity_keys = keys[order]
        self._similarities = np.pad(similarities[nodes >= 0][order], (0, 1))  # The index -1 gives 0.

    def rerank_positions(
        self,
        result: TopKResult,
        confidences: Confidences,
        positions: PositionIndex,
        allowed_nodes: np.ndarray | None,
        rejected_positions: RaggedArray,
    ) -> tuple[TopKResult, Confidences]:
        """Return `result` and its `confidences`, given the source paths. A query that has none is unchanged.

        The leaf positions of the nodes nearest to a query's source parent are added, since a name such as
        "Accessories" does not retrieve them. `allowed_nodes` and `rejected_positions` restrict those.
        """
        _, position_ids = unpack_keys(result.keys)
        proposed_ids = self._propose_positions(position_ids, positions, allowed_nodes)
        proposed_ids[rejected_positions.contains_values(proposed_ids)] = -1
        position_ids = np.hstack([position_ids, proposed_ids])
        is_valid = position_ids >= 0
        parents, _ = positions.get_node_pairs(position_ids.clip(0))
        prior, parent_prior = (
            (np.pad(values, ((0, 0), (0, proposed_ids.shape[1]))) + _MIN_PRIOR) * is_valid
            for values in confidences
        )
        parent_prior, is_first_of_parent = _share_first_values(parents, parent_prior)
        likelihoods = np.exp(self._compute_support(parents)) * is_valid
        parent_masses = parent_prior * is_first_of_parent
        unlisted_mass = (1 - parent_masses.sum(1, keepdims=True)).clip(_MIN_UNLISTED_PRIOR)
        totals = (parent_masses * likelihoods).sum(1, keepdims=True) + unlisted_mass * likelihoods.max(
            1, keepdims=True, initial=1
        ) ** _UNLISTED_SUPPORT_FRACTION
        parent_confidence = parent_prior * likelihoods / totals
        confidence = np.minimum(prior, parent_prior) * likelihoods / totals

        rows = np.arange(len(confidence))[:, None]
        order = np.argsort(-confidence, axis=1, kind="stable")[:, : result.keys.shape[1]]
        scores = torch.from_numpy(confidence[rows, order]).log().float()
        keys = pack_keys(scores, torch.from_numpy(position_ids[rows, order])).numpy()
        has_path = self._ancestor_rows[:, :1] >= 0
        return replace(result, keys=np.where(has_path, keys, result.keys)), Confidences(
            np.where(has_path, confidence[rows, order], confidences.position).astype(np.float32),
            np.where(has_path, parent_confidence[rows, order], confidences.parent).astype(np.float32),
        )

    def select_duplicates(self, duplicates: np.ndarray, best_parents: np.ndarray) -> np.ndarray:
        """Return, for each of `duplicates`, the concept of that name whose path fits the source path, or -1.

        Both arguments and the result are [query_count]. `best_parents` are those of the top positions.
        """
        names, first_parents = self._taxonomy.concepts.names, self._graph.first_parents
        query_indices = np.flatnonzero((duplicates >= 0) & (self._ancestor_rows[:, 0] >= 0))
        homonyms = _list_homonyms(names, duplicates[query_indices])
        row_indices, nodes = homonyms.row_indices, homonyms.values
        support = self._compute_path_support(query_indices[row_indices], first_parents[nodes])
        support_gaps = (
            self._compute_path_support(query_indices, best_parents[query_indices])[row_indices] - support
        )
        best_indices = np.lexsort([support_gaps, row_indices])[homonyms.starts[:-1]]
        selected = duplicates.copy()
        selected[query_indices] = np.where(
            support_gaps[best_indices] <= _MAX_DUPLICATE_SUPPORT_GAP, nodes[best_indices], -1
        )
        return selected

    def _compute_features(self, query_indices: np.ndarray, parents: np.ndarray) -> Features:
        """Return how well each parent fits the source path of its query. All arrays are [pair_count]."""
        pair_indices, ancestors = self._graph.ancestors.expand_rows(parents)
        ancestor_rows = self._ancestor_rows[query_indices]
        parent_similarities = self._get_similarities(ancestor_rows, parents[:, None])
        path_similarities = parent_similarities.copy()
        ancestor_similarities = self._get_similarities(ancestor_rows[pair_indices], ancestors[:, None])
        np.maximum.at(path_similarities, pair_indices, ancestor_similarities)
        return {
            "is_source_parent": parent_similarities[:, 0],
            "has_source_parent": path_similarities[:, 0],
            "has_source_ancestors": path_similarities[:, 1:].sum(1),
        }

    def _compute_support(self, parents: np.ndarray) -> np.ndarray:
        """Return the log of the likelihood ratio of each of `parents`, [query_count, candidate_count]."""
        query_indices = np.repeat(np.arange(len(parents)), parents.shape[1])
        support = compute_logits(self._compute_features(query_indices, parents.ravel()), _SUPPORT_WEIGHTS)
        is_supplied = parents == self._supplied_nodes[self._ancestor_rows[:, :1]]
        return support.reshape(parents.shape) + _SUPPLIED_PARENT_SUPPORT * is_supplied

    def _compute_path_support(self, query_indices: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Return the support, [pair_count], that does not depend on how many levels either tree has."""
        features = self._compute_features(query_indices, parents)
        return compute_logits(features, _SUPPORT_WEIGHTS | {"is_source_parent": 0})

    def _get_similarities(self, ancestor_rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Return values from 0 to 1, in the broadcast shape of the arguments. A row of -1 gives 0."""
        return self._similarities[find_sorted_indices(self._similarity_keys, ancestor_rows << 32 | nodes)]

    def _propose_positions(
        self, ranked_ids: np.ndarray, positions: PositionIndex, allowed_nodes: np.ndarray | None
    ) -> np.ndarray:
        """Return leaf positions that are not in `ranked_ids`: [query_count, proposal_count], padded with -1."""
        nodes = np.hstack(
            [
                np.where(rows[:, None] >= 0, self._nearest_nodes[rows, :count], -1)
                for rows, count in zip(self._ancestor_rows.T, _PROPOSAL_COUNTS)
            ]
        )
        is_allowed = (nodes >= 0) if allowed_nodes is None else (nodes >= 0) & allowed_nodes[nodes]
        position_ids = np.hstack([ranked_ids, np.where(is_allowed, positions.first_position_ids[nodes], -1)])
        _, is_first = _share_first_values(position_ids, position_ids)
        return np.where(is_first, position_ids, -1)[:, ranked_ids.shape[1] :]


def _find_supplied_node(taxonomy: Taxonomy, label: str) -> int:
    """Return the node whose id is `label`, or -1. Where names serve as ids, a label is only a name."""
    node = taxonomy.node_by_id.get(label, -1)
    return node if node >= 0 and label != taxonomy.concepts.names[node] else -1


def _share_first_values(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the value at the first occurrence of each key in its row, and a mask of those occurrences.

    All arrays are [row_count, column_count].
    """
    row_keys = (np.arange(len(keys))[:, None] << 33) + keys
    _, first_indices, group_indices = np.unique(row_keys, return_index=True, return_inverse=True)
    first_indices = first_indices[group_indices].reshape(keys.shape)
    return values.take(first_indices), first_indices == np.arange(keys.size).reshape(keys.shape)


def _list_homonyms(names: list[str], nodes: np.ndarray) -> RaggedArray:
    """Return, for each of `nodes`, that node and then the others that have its name."""
    requested_names = {names[node] for node in nodes}
    nodes_by_name = defaultdict(list)
    for node, name in enumerate(names):
        if name in requested_names:
            nodes_by_name[name].append(node)
    pairs = [(row, other) for row, node in enumerate(nodes) for other in [node, *nodes_by_name[names[node]]]]
    row_indices, homonyms = np.array(pairs, np.int64).reshape(-1, 2).T
    return RaggedArray.from_row_indices(row_indices, homonyms, len(nodes))

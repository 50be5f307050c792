"""Holdout splits: concepts are removed from a taxonomy, and their former positions become labels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..core.ragged import RaggedArray, get_sorted_unique
from .concepts import Concepts
from .graph import LEAF, Graph
from .positions import PositionIndex
from .taxonomy import Taxonomy

Task = Literal["completion", "expansion"]
MAX_HELD_OUT = 1000


@dataclass(frozen=True)
class HoldoutSplit:
    """A reduced taxonomy, with held-out queries and their labels."""

    taxonomy: Taxonomy
    queries: Concepts
    parents: RaggedArray
    """Each query's nearest retained ancestors, as nodes of `taxonomy`."""
    children: RaggedArray
    """Each query's nearest retained descendants, or only `LEAF` if it has none."""

    def get_true_positions(self, positions: PositionIndex) -> RaggedArray:
        """Return each query's true position ids: every one of its parents with every one of its children."""
        query_indices = self.parents.row_indices
        parent_indices, children = self.children.expand_rows(query_indices)
        position_ids = positions.get_position_ids(self.parents.values[parent_indices], children)
        return RaggedArray.from_row_indices(query_indices[parent_indices], position_ids, len(self.queries))

    @property
    def is_leaf(self) -> np.ndarray:
        """Whether each query has no retained descendant: [query_count]."""
        return self.children.values[self.children.starts[:-1]] == LEAF


def build_holdout_split(
    taxonomy: Taxonomy, held_out_nodes: np.ndarray, query_nodes: np.ndarray | None = None
) -> HoldoutSplit:
    """Remove `held_out_nodes` from `taxonomy`, and connect their ancestors to their descendants.

    `query_nodes` are the held-out nodes that become queries: by default, all of them.
    """
    graph = taxonomy.graph
    if query_nodes is None:
        query_nodes = held_out_nodes
    query_count = len(query_nodes)
    is_retained = np.ones(graph.node_count, bool)
    is_retained[held_out_nodes] = False
    retained_concepts = np.flatnonzero(is_retained)[:-1]
    reduced_nodes = np.cumsum(is_retained) - 1

    edge_children, edge_parents = _find_nearest_retained(graph.parents, retained_concepts, is_retained)
    reduced_graph = Graph(len(retained_concepts), reduced_nodes[edge_parents], edge_children)
    reduced_taxonomy = Taxonomy(
        taxonomy.concepts.take_rows(retained_concepts), reduced_graph.compute_transitive_reduction()
    )

    query_indices, ancestors = _find_nearest_retained(graph.parents, query_nodes, is_retained)
    parents = RaggedArray.from_row_indices(query_indices, reduced_nodes[ancestors], query_count)

    query_indices, descendants = _find_nearest_retained(graph.children, query_nodes, is_retained)
    leaf_queries = np.setdiff1d(np.arange(query_count), query_indices)
    children = RaggedArray.from_row_indices(
        np.concatenate([query_indices, leaf_queries]),
        np.concatenate([reduced_nodes[descendants], np.full(len(leaf_queries), LEAF)]),
        query_count,
    )
    return HoldoutSplit(reduced_taxonomy, taxonomy.concepts.take_rows(query_nodes), parents, children)


def _find_nearest_retained(
    adjacency: RaggedArray, nodes: np.ndarray, is_retained: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Follow `adjacency` through held-out nodes, and return (index in `nodes`, first retained node) pairs."""
    node_count = len(adjacency)
    result_keys = [np.empty(0, np.int64)]
    source_indices, frontier = np.arange(len(nodes)), nodes
    while len(frontier):
        frontier_indices, neighbors = adjacency.expand_rows(frontier)
        keys = get_sorted_unique(source_indices[frontier_indices] * node_count + neighbors)
        is_result = is_retained[keys % node_count]
        result_keys.append(keys[is_result])
        source_indices, frontier = np.divmod(keys[~is_result], node_count)
    return np.divmod(get_sorted_unique(np.concatenate(result_keys)), node_count)


def sample_held_out_nodes(taxonomy: Taxonomy, task: Task, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted validation nodes and test nodes: each a tenth of the eligible, and at most `MAX_HELD_OUT`.

    Only leaves are eligible for the task "expansion". The taxonomy's roots, the top-level concepts that have
    children, are never eligible.
    """
    graph = taxonomy.graph
    is_leaf = graph.children.lengths[:-1] == 0
    is_eligible = is_leaf.copy() if task == "expansion" else np.ones(graph.concept_count, bool)
    top_level_nodes = graph.children[graph.root]
    is_eligible[top_level_nodes[~is_leaf[top_level_nodes]]] = False
    shuffled_nodes = np.random.default_rng(seed).permutation(np.flatnonzero(is_eligible))
    split_size = min(max(len(shuffled_nodes) // 10, 1), MAX_HELD_OUT)
    return np.sort(shuffled_nodes[:split_size]), np.sort(shuffled_nodes[split_size : 2 * split_size])

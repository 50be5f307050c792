"""Simulates a release: hides a random mix of scattered concepts, new levels and new subtrees of a taxonomy."""

import numpy as np

from taxograft.taxonomy.graph import Graph
from taxograft.taxonomy.taxonomy import Taxonomy

_MIX_CONCENTRATIONS = (0.3, 0.1, 0.7, 0.4)
"""Of leaves, arbitrary concepts, new levels and new subtrees. Values below 1 let one kind dominate an episode."""


def sample_log_uniform(generator: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(generator.uniform(np.log(low), np.log(high))))


def sample_branches(taxonomy: Taxonomy, max_size: float, generator: np.random.Generator) -> Taxonomy:
    """Return adjacent whole branches of `taxonomy` with about `max_size` concepts, and their ancestors."""
    if len(taxonomy) <= max_size:
        return taxonomy
    graph = taxonomy.graph
    sizes = np.bincount(graph.ancestors.values, minlength=graph.node_count) + 1
    is_large = sizes > max_size / 2
    branches = np.unique(graph.edge_children[is_large[graph.edge_parents] & ~is_large[graph.edge_children]])
    depth_first_ranks = np.argsort(graph.compute_depth_first_order())[branches]
    branches = branches[np.argsort((depth_first_ranks + generator.integers(len(taxonomy))) % len(taxonomy))]
    branches = branches[np.cumsum(sizes[branches]) <= max_size]
    nodes = np.union1d(branches, np.flatnonzero(graph.compute_descendant_mask(branches)))
    return taxonomy.get_ancestor_subgraph(nodes)[0]


def sample_hidden_nodes(graph: Graph, generator: np.random.Generator) -> np.ndarray:
    """Return the nodes that the simulated release adds."""
    descendant_counts = np.bincount(graph.ancestors.values, minlength=graph.node_count)[:-1]
    total_count = graph.concept_count * sample_log_uniform(generator, 0.08, 0.45)
    leaf_count, scattered_count, level_count, subtree_count = total_count * generator.dirichlet(
        _MIX_CONCENTRATIONS
    )

    def sample_nodes(is_eligible: np.ndarray, costs: np.ndarray, budget: float) -> np.ndarray:
        nodes = generator.permutation(np.flatnonzero(is_eligible))
        return nodes[np.cumsum(costs[nodes]) - costs[nodes] / 2 <= budget]

    unit_costs = np.ones(graph.concept_count)
    has_small_subtree = (descendant_counts > 0) & (descendant_counts <= generator.choice([8, 15, 40]))
    subtree_roots = sample_nodes(has_small_subtree, descendant_counts + 1, subtree_count)
    level_parents = sample_nodes(has_small_subtree, descendant_counts, level_count)
    hidden_nodes = [
        sample_nodes(descendant_counts == 0, unit_costs, leaf_count),
        sample_nodes(graph.depths[:-1] > 1, unit_costs, min(scattered_count, 0.15 * graph.concept_count)),
        subtree_roots,
        np.flatnonzero(graph.compute_descendant_mask(np.append(subtree_roots, level_parents))),
    ]
    return np.unique(np.concatenate(hidden_nodes))

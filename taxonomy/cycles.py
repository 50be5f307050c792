"""Deterministic cycle breaking, which does not depend on the order of the input rows."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

MAX_REPORTED_MEMBERS = 12


@dataclass(frozen=True)
class Cycle:
    """A cycle of `length` nodes, which the back edge from `parent` to `child` closes."""

    parent: int
    child: int
    members: list[int]
    """The first `MAX_REPORTED_MEMBERS` nodes, from `child` downward."""
    length: int


def find_cycles(ids: list[str], edge_parents: np.ndarray, edge_children: np.ndarray) -> list[Cycle]:
    """Return the back edges of a depth-first search in order of id. Removing them makes the graph acyclic.

    A search starts, if possible, at a node with a parent outside its cycle, so that the cycle stays attached.

    Args:
        ids: The concept id of each node.
        edge_parents: [edge_count], node indices.
        edge_children: [edge_count], node indices.
    """
    from scipy.sparse import coo_array, csgraph

    adjacency = coo_array(
        (np.ones(len(edge_parents), bool), (edge_parents, edge_children)), shape=(len(ids), len(ids))
    )
    components = csgraph.connected_components(adjacency, connection="strong")[1]
    is_cyclic_edge = components[edge_parents] == components[edge_children]
    entry_nodes = set(edge_children[~is_cyclic_edge].tolist())
    cyclic_edges = zip(edge_parents[is_cyclic_edge].tolist(), edge_children[is_cyclic_edge].tolist())
    children = defaultdict(list)
    for parent, child in sorted(cyclic_edges, key=lambda edge: ids[edge[1]]):
        children[parent].append(child)

    cycles = []
    visited = set()
    for start_node in sorted(children, key=lambda node: (node not in entry_nodes, ids[node])):
        if start_node in visited:
            continue
        visited.add(start_node)
        path = [start_node]
        path_indices = {start_node: 0}
        child_iterators = [iter(children[start_node])]
        while path:
            node = next(child_iterators[-1], None)
            if node is None:
                del path_indices[path.pop()]
                child_iterators.pop()
            elif node in path_indices:
                cycle_start = path_indices[node]
                members = path[cycle_start : cycle_start + MAX_REPORTED_MEMBERS]
                cycles.append(Cycle(path[-1], node, members, len(path) - cycle_start))
            elif node not in visited:
                visited.add(node)
                path_indices[node] = len(path)
                path.append(node)
                child_iterators.append(iter(children[node]))
    return cycles

import networkx as nx
import numpy as np
import pytest
from factories import make_random_taxonomy
from hypothesis import given
from hypothesis import strategies as st

from taxograft.core.errors import InputError
from taxograft.taxonomy.graph import LEAF, MAX_DEPTH, Graph
from taxograft.taxonomy.positions import PositionIndex

CONCEPT_COUNT = 12
node_indices = st.integers(0, CONCEPT_COUNT - 1)
edge_lists = st.lists(
    st.tuples(node_indices, node_indices).filter(lambda edge: edge[0] < edge[1]), min_size=1
)


def make_graph_and_reference(edges):
    graph = Graph(CONCEPT_COUNT, *np.array(edges).T)
    reference = nx.DiGraph(edges)
    reference.add_nodes_from(range(CONCEPT_COUNT))
    reference.add_edges_from([(graph.root, node) for node in reference if not reference.in_degree(node)])
    return graph, reference


@given(edge_lists)
def test_ancestors_and_distances_agree_with_networkx(edges):
    graph, reference = make_graph_and_reference(edges)
    ancestors = graph.ancestors
    actual = zip(
        ancestors.values.tolist(), ancestors.row_indices.tolist(), graph.closure.min_distances.tolist()
    )
    expected = {
        (ancestor, descendant, distance)
        for ancestor, distances in nx.all_pairs_shortest_path_length(reference)
        for descendant, distance in distances.items()
        if distance
    }
    assert set(actual) == expected


@given(edge_lists, node_indices, node_indices)
def test_pair_distance_is_the_shortest_path_through_a_common_ancestor(edges, left, right):
    graph, reference = make_graph_and_reference(edges)
    expected = min(
        distances[left] + distances[right]
        for _, distances in nx.all_pairs_shortest_path_length(reference)
        if left in distances and right in distances
    )
    assert (
        graph.compute_distances(np.array([left, right]), np.array([right, left])).tolist() == [expected] * 2
    )


@given(edge_lists)
def test_transitive_reduction_agrees_with_networkx(edges):
    graph, reference = make_graph_and_reference(edges)
    reduction = graph.compute_transitive_reduction()
    actual_edges = zip(reduction.edge_parents.tolist(), reduction.edge_children.tolist())
    assert set(actual_edges) == set(nx.transitive_reduction(reference).edges)


@given(edge_lists)
def test_positions_are_all_ancestor_pairs_and_one_leaf_position_per_node(edges):
    graph, reference = make_graph_and_reference(edges)
    positions = PositionIndex(graph)
    position_ids = np.arange(len(positions))
    parents, children = positions.get_node_pairs(position_ids)
    expected = [*nx.transitive_closure(reference).edges, *((node, LEAF) for node in reference)]
    assert sorted(zip(parents.tolist(), children.tolist())) == sorted(expected)
    assert positions.get_position_ids(parents, children).tolist() == position_ids.tolist()


def test_subtrees_are_contiguous_in_depth_first_order():
    graph = make_random_taxonomy(80, 0, second_parent_probability=0).graph
    order = graph.compute_depth_first_order()
    for index, node in enumerate(order):
        descendants = np.flatnonzero(graph.compute_descendant_mask(np.array([node])))
        assert set(order[index + 1 : index + 1 + len(descendants)]) == set(descendants)


def test_depth_beyond_the_limit_raises_input_error():
    assert Graph(MAX_DEPTH, np.arange(MAX_DEPTH - 1), np.arange(1, MAX_DEPTH)).depths.max() == MAX_DEPTH
    with pytest.raises(InputError, match="levels deep"):
        Graph(100_000, np.arange(99_999), np.arange(1, 100_000))

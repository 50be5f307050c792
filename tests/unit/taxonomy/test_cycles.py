import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from taxograft.taxonomy.cycles import find_cycles


def find_back_edges(ids, edges):
    parents, children = np.array([[ids.index(concept_id) for concept_id in edge] for edge in edges]).T
    return {(ids[cycle.parent], ids[cycle.child]) for cycle in find_cycles(ids, parents, children)}


def test_cycle_stays_attached_at_its_entry_node():
    assert find_back_edges(list("abcr"), ["rb", "bc", "ca", "ab"]) == {("a", "b")}


@settings(max_examples=60)
@given(st.sets(st.tuples(*[st.sampled_from("abcdef")] * 2), min_size=1), st.permutations("abcdef"))
def test_removing_back_edges_gives_the_same_dag_for_any_input_order(edges, shuffled_ids):
    back_edges = find_back_edges(list("abcdef"), sorted(edges))
    remaining_graph = nx.DiGraph(edges - back_edges)
    assert nx.is_directed_acyclic_graph(remaining_graph)
    assert all(parent == child or nx.has_path(remaining_graph, child, parent) for parent, child in back_edges)
    assert find_back_edges(shuffled_ids, sorted(edges, reverse=True)) == back_edges


def test_long_cycle_has_one_back_edge():
    nodes = np.arange(50_000)
    (cycle,) = find_cycles(list(map(str, nodes)), nodes, np.roll(nodes, -1))
    assert (cycle.parent, cycle.child, cycle.length) == (49_999, 0, 50_000)

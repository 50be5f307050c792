import networkx as nx
import numpy as np
from factories import make_random_taxonomy, make_taxonomy_from_edges
from hypothesis import given
from hypothesis import strategies as st

from taxograft.taxonomy.holdout import build_holdout_split, sample_held_out_nodes
from taxograft.taxonomy.positions import PositionIndex


def test_true_positions_pair_nearest_retained_ancestors_with_nearest_retained_descendants():
    taxonomy = make_taxonomy_from_edges(list("abcdefx"), ["ab", "bc", "xc", "cd", "ce", "ef"])
    split = build_holdout_split(taxonomy, np.array([1, 2, 5]))
    positions = PositionIndex(split.taxonomy.graph)
    true_positions = split.get_true_positions(positions)
    labels = [*split.taxonomy.concepts.ids, "^", "."]  # Then the virtual root and the virtual leaf.
    actual = [
        {
            labels[parent] + labels[child]
            for parent, child in zip(*positions.get_node_pairs(true_positions[query]))
        }
        for query in range(3)
    ]
    assert actual == [{"ad", "ae"}, {"ad", "ae", "xd", "xe"}, {"e."}]
    assert split.is_leaf.tolist() == [False, False, True]


def test_held_out_top_level_concept_has_the_root_as_parent():
    split = build_holdout_split(make_taxonomy_from_edges(list("abc"), ["ab"]), np.array([0]))
    assert split.parents[0].tolist() == [split.taxonomy.graph.root]
    assert split.taxonomy.graph.depths.tolist() == [1, 1, 0]


@given(st.integers(0, 1000))
def test_reduced_taxonomy_is_the_transitive_reduction_of_the_retained_closure(seed):
    taxonomy = make_random_taxonomy(30, seed, second_parent_probability=0.5)
    held_out_nodes = np.random.default_rng(seed).permutation(30)[:10]
    reduced_taxonomy = build_holdout_split(taxonomy, held_out_nodes).taxonomy
    closure = nx.transitive_closure(taxonomy.to_networkx()).subgraph(reduced_taxonomy.concepts.ids)
    assert set(reduced_taxonomy.to_networkx().edges) == set(nx.transitive_reduction(closure).edges)


def test_validation_and_test_nodes_are_disjoint_and_seeded():
    taxonomy = make_random_taxonomy(203, 0)
    validation_nodes, test_nodes = sample_held_out_nodes(taxonomy, "completion", 1)
    assert len(validation_nodes) == len(test_nodes) == 20
    assert not set(validation_nodes) & set(test_nodes)
    assert test_nodes.tolist() == sample_held_out_nodes(taxonomy, "completion", 1)[1].tolist()
    assert test_nodes.tolist() != sample_held_out_nodes(taxonomy, "completion", 2)[1].tolist()


def test_only_expansion_restricts_held_out_nodes_to_leaves():
    taxonomy = make_random_taxonomy(203, 0)
    child_counts = taxonomy.graph.children.lengths
    assert child_counts[sample_held_out_nodes(taxonomy, "completion", 1)[1]].any()
    assert not child_counts[np.concatenate(sample_held_out_nodes(taxonomy, "expansion", 1))].any()

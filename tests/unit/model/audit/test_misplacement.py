import numpy as np
import pytest
from factories import make_random_taxonomy, make_taxonomy_from_edges
from scipy.special import softmax

from taxograft.model.audit.duplicate_pairs import select_duplicate_pairs
from taxograft.model.audit.folds import build_audit_folds
from taxograft.model.audit.misplacement import estimate_misplacements, sample_cousin_parents
from taxograft.model.audit.parent_fit import HeldOutRanking
from taxograft.model.text.projection import l2_normalize
from taxograft.taxonomy.graph import Graph

GROUP_COUNT, LEAF_COUNT = 30, 600


def audit_clusters(moved_count):
    """Audit leaves that lie around their group's vector, after moving the first `moved_count` to another group."""
    generator = np.random.default_rng(0)
    groups, leaves = np.arange(LEAF_COUNT) % GROUP_COUNT, GROUP_COUNT + np.arange(LEAF_COUNT)
    centers = generator.normal(size=(GROUP_COUNT, 32))
    vectors = l2_normalize(np.vstack([centers, centers[groups] + generator.normal(size=(LEAF_COUNT, 32))]))
    cosines = vectors[leaves] @ vectors[:GROUP_COUNT].T
    sorted_cosines = np.sort(cosines)[:, ::-1]
    ranking = HeldOutRanking(
        leaves, np.argsort(-cosines), softmax(15 * sorted_cosines, axis=1), sorted_cosines[:, 0]
    )
    offsets = generator.integers(1, GROUP_COUNT, LEAF_COUNT) * (np.arange(LEAF_COUNT) < moved_count)
    parents = (groups + offsets) % GROUP_COUNT
    graph = Graph(GROUP_COUNT + LEAF_COUNT, parents, leaves)
    return estimate_misplacements(graph, ranking, {"text": vectors}, seed=0)


@pytest.mark.parametrize("moved_count", [0, 12, 60])
def test_moved_leaves_come_first_and_confidences_sum_to_their_count(moved_count):
    result = audit_clusters(moved_count)
    first_rows = np.argsort(-result.confidence)[:moved_count]
    assert np.count_nonzero(first_rows < moved_count) >= 0.9 * moved_count
    assert result.confidence.sum() == pytest.approx(moved_count, abs=2 + 0.4 * moved_count)
    is_restored = result.suggested_parents[:moved_count, 0] == np.arange(moved_count) % GROUP_COUNT
    assert is_restored.sum() >= 0.9 * moved_count


def test_taxonomy_with_one_parent_has_no_misplacement():
    leaves = np.arange(1, 21)
    ranking = HeldOutRanking(leaves, np.tile(np.arange(16), (20, 1)), np.full((20, 16), 1 / 16), np.ones(20))
    result = estimate_misplacements(Graph(21, 0 * leaves, leaves), ranking, {"text": np.eye(21)}, seed=0)
    assert not result.confidence.any()


@pytest.mark.parametrize("seed", range(3))
def test_fold_removes_each_query_with_its_subtree_and_keeps_its_parents(seed):
    graph = make_random_taxonomy(80, seed).graph
    folds = build_audit_folds(graph, seed)
    query_nodes = np.concatenate([fold.query_nodes for fold in folds]).tolist()
    nested_leaves = np.flatnonzero((graph.children.lengths == 0) & (graph.depths > 1))
    assert len(query_nodes) == len(set(query_nodes)) > len(nested_leaves)
    assert set(nested_leaves) < set(query_nodes)
    for held_out_nodes, nodes in folds:
        assert {*nodes, *graph.children.expand_rows(held_out_nodes)[1]} == set(held_out_nodes)
        assert not set(graph.parents.expand_rows(nodes)[1]) & set(held_out_nodes)


def test_cousin_parent_is_another_child_of_the_grandparent():
    names = ["top", "a", "b", "c", "a1", "b1", "c1", "other", "d", "d1"]
    edges = [("top", name) for name in "abc"] + [(name, f"{name}1") for name in "abcd"] + [("other", "d")]
    graph, generator = make_taxonomy_from_edges(names, edges).graph, np.random.default_rng(0)
    assert set(sample_cousin_parents(graph, np.full(40, names.index("a1")), generator)) == {2, 3}
    assert set(sample_cousin_parents(graph, np.full(5, names.index("d1")), generator)) == {-1}


def test_names_repeated_in_parallel_branches_are_no_duplicates():
    names = ["men", "women", "home", "tops", "Tops", "jeans", "Jeans", "pans", "Pans", "belts", "Belts"]
    parents = ["men", "women", "men", "women", "home", "home", "men", "home"]
    graph = make_taxonomy_from_edges(names, list(zip(parents, names[3:]))).graph
    duplicates = np.array([-1, -1, -1, 4, 3, 6, 5, 8, 7, 10, -1])
    assert [names[node] for node in np.flatnonzero(select_duplicate_pairs(graph, duplicates))] == [
        "Pans",
        "belts",
    ]

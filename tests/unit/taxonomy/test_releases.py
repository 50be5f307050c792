"""The comparison of two releases, and the metrics of its additions."""

import math
from dataclasses import replace

import numpy as np
import pytest
from decisions import save_text
from factories import make_random_taxonomy

from taxograft import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.graph import LEAF
from taxograft.taxonomy.holdout import build_holdout_split
from taxograft.taxonomy.release_metrics import ScoredRanking
from taxograft.taxonomy.releases import are_releases_of_one_taxonomy, compare_releases

OLDER_PATHS = """Men > Tops > Shirts
Men > Tops > Sweaters
Men > Shoes > Sneakers
Men > Shoes > Boots
Women > Tops > Shirts
Women > Tops > Blouses
Women > Bags > Hand Bags
Women > Bags > Backpacks
Home > Lamps"""


def load_paths(directory, text, first_id=None):
    """Return the taxonomy of the paths in `text`. With `first_id`, its concepts are numbered in order."""
    taxonomy = load_taxonomy(save_text(directory, "paths.txt", text)).taxonomy
    if first_id is None:
        return taxonomy
    ids = [str(first_id + node) for node in range(len(taxonomy))]
    return replace(taxonomy, concepts=replace(taxonomy.concepts, ids=ids))


def describe_additions(older, newer):
    """Return each addition's true positions as (parent path, child name or None), by name."""
    comparison, names = compare_releases(older, newer), [*older.concepts.names, None]
    return {
        newer.concepts.names[node]: {(older.format_path(parent), names[child]) for parent, child in positions}
        for node, positions in zip(comparison.added_nodes, comparison.list_true_positions())
    }


@pytest.mark.parametrize(("older_first_id", "newer_first_id"), [(None, None), (1, 1), (1, 500)])
def test_additions_exclude_renamed_and_moved_concepts(tmp_path, older_first_id, newer_first_id):
    newer_paths = """Garden > Hoses
Men > Apparel > Tops > Shirts
Men > Apparel > Tops > Sweaters
Men > Footwear > Sneakers
Men > Footwear > Boots
Men > Footwear > Sandals
Women > Tops > Shirts
Women > Tops > Blouses
Women > Tops > Sweaters
Women > Bags > Handbags
Women > Bags > Totes
Home > Lamps
Home > Backpacks"""
    older = load_paths(tmp_path, OLDER_PATHS, older_first_id)
    assert describe_additions(older, load_paths(tmp_path, newer_paths, newer_first_id)) == {
        "Garden": {("", None)},
        "Hoses": {("", None)},
        "Apparel": {("Men", None), ("Men", "Tops")},
        "Sandals": {("Men > Shoes", None)},
        "Sweaters": {("Women > Tops", None)},
        "Totes": {("Women > Bags", None)},
    }


def test_stable_id_identifies_a_concept_with_an_unrelated_name(tmp_path):
    rows = "id,parent_id,name\n1,,Shoes\n2,1,Boots\n4,1,Clogs\n"
    older = load_taxonomy(save_text(tmp_path, "older.csv", rows + "3,1,Sneakers\n")).taxonomy
    newer = load_taxonomy(save_text(tmp_path, "newer.csv", rows + "3,1,Trainers\n5,1,Mules\n")).taxonomy
    assert describe_additions(older, newer) == {"Mules": {("Shoes", None)}}


def test_child_from_another_subtree_is_no_answer(tmp_path):
    newer = load_paths(tmp_path, OLDER_PATHS.replace("Women > Bags > Backpacks", "Home > Travel > Backpacks"))
    assert describe_additions(load_paths(tmp_path, OLDER_PATHS), newer) == {"Travel": {("Home", None)}}


@pytest.mark.parametrize("seed", range(3))
def test_held_out_nodes_are_the_additions_of_the_full_taxonomy(seed):
    newer = make_random_taxonomy(80, seed)
    held_out_nodes = np.sort(np.random.default_rng(seed).choice(80, 15, replace=False))
    split = build_holdout_split(newer, held_out_nodes)
    comparison = compare_releases(split.taxonomy, newer)
    assert comparison.added_nodes.tolist() == held_out_nodes.tolist()
    for index, positions in enumerate(comparison.list_true_positions()):
        children = {LEAF, *split.children[index]}
        assert positions == {(parent, child) for parent in split.parents[index] for child in children}


def test_unrelated_taxonomies_are_recognized(tmp_path):
    older = load_paths(tmp_path, OLDER_PATHS)
    assert are_releases_of_one_taxonomy(older, load_paths(tmp_path, OLDER_PATHS + "\nHome > Rugs"))
    unrelated = make_random_taxonomy(30, 0)
    assert not are_releases_of_one_taxonomy(older, unrelated)
    with pytest.raises(InputError, match="Only 0 of the 16 concepts of older are in newer"):
        compare_releases(older, unrelated).raise_if_unrelated("older", "newer")


def test_metrics_count_any_true_position():
    true_positions = [{(0, LEAF), (0, 5)}, {(1, LEAF)}, {(2, LEAF)}, {(3, LEAF)}]
    rankings = [[(0, 5), (0, LEAF)], [(1, 7), (1, LEAF)], [(9, LEAF)], [(3, LEAF)]]
    scored = ScoredRanking.from_rankings(rankings, true_positions)
    assert scored.best_ranks.tolist() == [1, 2, math.inf, 1]
    metrics = scored.compute_metrics()
    assert (metrics["query_mrr"], metrics["hit@1"], metrics["hit@5"]) == (0.625, 0.5, 0.75)
    assert metrics["parent_hit@1"] == 0.75
    assert scored.compute_confidence_metrics(np.array([1.0, 0.9, 0.1, 0.6])) == pytest.approx(
        {"calibration_error": (2 * 0.45 + 0.1 + 0.4) / 4, "coverage_at_0.8": 0.5, "precision_at_0.8": 0.5}
    )
    assert "precision_at_0.8" not in scored.compute_confidence_metrics(np.full(4, 0.5))

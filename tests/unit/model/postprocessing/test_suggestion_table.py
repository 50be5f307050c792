import numpy as np
import torch
from factories import make_taxonomy_from_edges

from taxograft.model.postprocessing.calibration import Calibration
from taxograft.model.postprocessing.suggestion_table import SuggestionTableBuilder
from taxograft.model.ranking.retrieval import NearestNeighbors
from taxograft.model.ranking.score_keys import select_top_k_keys
from taxograft.model.ranking.top_k import TopKResult
from taxograft.taxonomy.concepts import Concepts
from taxograft.taxonomy.graph import LEAF
from taxograft.taxonomy.positions import PositionIndex

TAXONOMY = make_taxonomy_from_edges(
    ["shoes", "sandals", "rain boots", "ski boots", "race ski boots", "slippers"],
    [
        ("shoes", "sandals"),
        ("shoes", "rain boots"),
        ("shoes", "ski boots"),
        ("shoes", "slippers"),
        ("ski boots", "race ski boots"),
    ],
)
NODE_COSINES = [0.5, 0.1, 0.6, 0.55, 0.4, 0.3]


def build_rows(*scored_positions):
    """Return the suggestions for the query "boots", from (parent, child, score) triples."""
    positions = PositionIndex(TAXONOMY.graph)
    parents, children, scores = map(np.array, zip(*scored_positions))
    position_ids = torch.tensor(positions.get_position_ids(parents, children))
    position_keys = select_top_k_keys(torch.tensor(scores).float()[None], position_ids, 64)
    neighbor_keys = select_top_k_keys(torch.tensor([NODE_COSINES]), torch.arange(6), 10)
    result = TopKResult(position_keys, NearestNeighbors(neighbor_keys, neighbor_keys))
    high_confidence_calibration = Calibration(position_weights=(2.0, 1, 0, 0, 0, 0, 0))
    builder = SuggestionTableBuilder(TAXONOMY, positions, high_confidence_calibration)
    queries = Concepts(["1"], ["boots"], [""], [["wellies", "gumboots"]])
    return builder.build_table(queries.to_table(), result, top_k=10).to_pylist()


def test_takes_over_lists_high_scoring_children_without_their_descendants():
    rows = build_rows((0, 2, 5.0), (0, 3, 4.8), (0, 4, 4.6), (0, 1, 1.0))
    assert len(rows) == 4
    assert rows[0]["takes_over"] == ["rain boots", "ski boots"]


def test_takes_over_is_empty_for_a_single_high_scoring_child():
    assert build_rows((0, 2, 5.0), (0, 3, 1.0))[0]["takes_over"] == []


def test_siblings_are_ordered_by_cosine_and_exclude_the_child():
    [row] = build_rows((0, 2, 5.0))
    assert row["siblings"] == ["ski boots", "slippers", "sandals"]


def test_first_row_lists_the_nearest_concepts_in_order():
    first_row, second_row = build_rows((0, 2, 5.0), (0, 3, 1.0))
    assert first_row["nearest_ids"] == [
        "rain boots",
        "ski boots",
        "shoes",
        "race ski boots",
        "slippers",
        "sandals",
    ]
    assert second_row["nearest_ids"] == []


def test_top_level_leaf_position_has_null_parent_and_child():
    [row] = build_rows((TAXONOMY.graph.root, LEAF, 1.0))
    assert (row["parent_id"], row["parent_path"], row["child_id"]) == (None, "", None)
    assert row["siblings"] == ["shoes"]


def test_each_row_has_the_query_synonyms():
    rows = build_rows((0, 2, 5.0), (0, 3, 1.0))
    assert [row["query_synonyms"] for row in rows] == [["wellies", "gumboots"]] * 2

"""The suggestion pipeline with the batch ranker and with feedback, on a small random model."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from ranking_jobs import BLOCK, EMBEDDINGS, FULL_TAXONOMY, SPLIT
from ranking_jobs import MODEL as FIRST_STAGE_MODEL

from taxograft.core.executor import CompletedFuture, LocalExecutor
from taxograft.distributed import suggestion
from taxograft.distributed.ranking import QueryBlockRef
from taxograft.model.batch_ranker import position_ranking, query_set
from taxograft.model.batch_ranker.position_ranking import MIN_REPARENTING_CONFIDENCE
from taxograft.model.batch_ranker.ranker import BatchRanker
from taxograft.model.batch_ranker.weights import load_pretrained_weights
from taxograft.model.feedback import DecidedPosition, Feedback, QueryDecision
from taxograft.model.placement import Placement
from taxograft.model.postprocessing import intra_batch
from taxograft.model.postprocessing.calibration import Calibration
from taxograft.model.ranking.query_block import QueryBlock

MODEL = replace(FIRST_STAGE_MODEL, batch_weights=load_pretrained_weights())
QUERY_COUNT = len(BLOCK.concepts)
IDS = SPLIT.taxonomy.concepts.ids


def make_pipeline(model=MODEL, **placement_options):
    return suggestion.SuggestionPipeline(LocalExecutor(), model, Placement(**placement_options))


def suggest_by_query_id(model=MODEL, rows=range(QUERY_COUNT), block_count=1, top_k=10, **placement_options):
    """Return the suggestions of the queries at `rows`, by query id."""
    parts = [BLOCK.concepts.take_rows(part) for part in np.array_split(rows, block_count)]
    blocks = [QueryBlockRef(part.to_table(), CompletedFuture(QueryBlock(part, EMBEDDINGS))) for part in parts]
    results = make_pipeline(model, **placement_options).iter_suggestions(iter(blocks), len(rows), top_k)
    rows_by_id = {}
    for row in pa.concat_tables(table for _, table in results).to_pylist():
        rows_by_id.setdefault(row["query_id"], []).append(row)
    return rows_by_id


def get_positions(rows):
    return [DecidedPosition(row["parent_id"], row["child_id"]) for row in rows]


def get_new_parent_ids(rows_by_id):
    return {query_id: rows[0]["new_parent_id"] for query_id, rows in rows_by_id.items()}


def add_feedback(decision_by_row, model=MODEL):
    concepts = BLOCK.concepts.take_rows(decision_by_row)
    return replace(model, feedback=Feedback(concepts, list(decision_by_row.values()), EMBEDDINGS))


def assert_same_ranking(left, right):
    assert left.keys() == right.keys()
    for query_id, rows in left.items():
        assert get_positions(rows) == get_positions(right[query_id])
        expected = [row["confidence"] for row in right[query_id]]
        assert [row["confidence"] for row in rows] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("max_set_size", [query_set.MAX_QUERY_SET_SIZE, 16], ids=["whole", "sampled"])
def test_ranking_is_independent_of_query_order_and_block_size(monkeypatch, max_set_size):
    for module in (suggestion, query_set):
        monkeypatch.setattr(module, "MAX_QUERY_SET_SIZE", max_set_size)
    monkeypatch.setattr(intra_batch, "MIN_LINK_PROBABILITY", 0.001)
    expected = suggest_by_query_id()
    shuffled = suggest_by_query_id(rows=np.random.default_rng(0).permutation(QUERY_COUNT), block_count=5)
    assert_same_ranking(expected, shuffled)
    assert sum(map(bool, get_new_parent_ids(expected).values())) > QUERY_COUNT / 2
    assert get_new_parent_ids(shuffled) == get_new_parent_ids(expected)


def test_top_suggestions_are_independent_of_top_k():
    assert_same_ranking(
        suggest_by_query_id(),
        {query_id: rows[:10] for query_id, rows in suggest_by_query_id(top_k=300).items()},
    )


@pytest.mark.parametrize(
    "model",
    [
        MODEL,
        replace(
            FIRST_STAGE_MODEL, calibration=Calibration((0, 1, 0, 0, 1, 0, 0), (0, 1, 1, 1, 1, 1, 0), 0, True)
        ),
    ],
    ids=["batch ranker", "first stage"],
)
def test_confidences_are_ordered_and_equal_for_one_parent(model):
    for rows in suggest_by_query_id(model, top_k=200).values():
        assert len(set(get_positions(rows))) == len(rows) == 200
        for column in ("score", "confidence"):
            assert [row[column] for row in rows] == sorted((row[column] for row in rows), reverse=True)
        assert all(0 <= row["confidence"] <= row["parent_confidence"] <= 1 for row in rows)
        assert len({(row["parent_id"], row["parent_confidence"]) for row in rows}) == len(
            {row["parent_id"] for row in rows}
        )


def make_model_that_prefers_moves(model):
    network = deepcopy(model.network)
    network.node_scorers.bias.data[2] += 8  # The score of a node as the query's child.
    return replace(model, network=network)


@pytest.mark.parametrize("holdout_likeness", [0, 1])
def test_move_is_first_only_on_strong_evidence(monkeypatch, holdout_likeness):
    def count_first_moves(model):
        first_rows = [rows[0] for rows in suggest_by_query_id(make_model_that_prefers_moves(model)).values()]
        return sum(bool(row["child_id"]) and row["confidence"] < threshold for row in first_rows)

    threshold = MIN_REPARENTING_CONFIDENCE / (1 + holdout_likeness)
    monkeypatch.setattr(BatchRanker, "holdout_likeness", holdout_likeness)
    monkeypatch.setattr(position_ranking, "_MIN_HOLDOUT_LIKENESS", 2)
    assert count_first_moves(FIRST_STAGE_MODEL) > 0
    assert count_first_moves(MODEL) == 0


def test_batch_of_held_out_concepts_gets_the_calibration_of_the_model(monkeypatch):
    def get_first_confidences():
        return [rows[0]["confidence"] for rows in suggest_by_query_id(model).values()]

    constant_weights = (0, 0, 0, 0, 0, 0, 0)
    model = replace(MODEL, calibration=Calibration(constant_weights, constant_weights, -1, True))
    monkeypatch.setattr(BatchRanker, "holdout_likeness", 0)
    assert np.std(get_first_confidences()) > 0.01
    monkeypatch.setattr(BatchRanker, "holdout_likeness", 1)
    assert get_first_confidences() == pytest.approx([0.5] * QUERY_COUNT)


def test_single_query_keeps_the_order_of_the_first_stage():
    for row in range(3):
        (first_stage_rows,) = suggest_by_query_id(
            FIRST_STAGE_MODEL, [row], top_k=3, leaves_only=True
        ).values()
        (rows,) = suggest_by_query_id(MODEL, [row], top_k=3, leaves_only=True).values()
        assert get_positions(rows) == get_positions(first_stage_rows)


def test_batch_ranker_adds_no_position_that_the_placement_excludes():
    graph = SPLIT.taxonomy.graph
    subtree_root = graph.children.lengths[:-1].argmax()
    allowed_ids = {
        IDS[node]
        for node in [subtree_root, *np.flatnonzero(graph.compute_descendant_mask(np.array([subtree_root])))]
    }
    for rows in suggest_by_query_id(top_k=200, within=(IDS[subtree_root],), leaves_only=True).values():
        assert sorted(get_positions(rows)) == sorted(map(DecidedPosition, allowed_ids))


@pytest.mark.parametrize("model", [MODEL, FIRST_STAGE_MODEL], ids=["batch ranker", "first stage"])
def test_rejected_positions_are_not_suggested_again(model):
    rejected = {row: get_positions(rows[:4]) for row, rows in enumerate(suggest_by_query_id(model).values())}
    model = add_feedback(
        {row: QueryDecision(rejected=tuple(positions)) for row, positions in rejected.items()}, model
    )
    for row, rows in enumerate(suggest_by_query_id(model).values()):
        assert len(rows) == 10
        assert not set(get_positions(rows)) & set(rejected[row])


def test_accepted_parent_is_first_for_the_same_query_and_unknown_ids_are_skipped():
    decision = QueryDecision(accepted=(DecidedPosition(IDS[7]), DecidedPosition("no such id")))
    first_row = suggest_by_query_id(add_feedback({0: decision}))[BLOCK.concepts.ids[0]][0]
    assert (first_row["parent_id"], first_row["parent_confidence"]) == (IDS[7], 1)


def test_accepted_decisions_are_examples_for_other_queries():
    def count_first_suggestions(model):
        return sum(
            rows[0]["parent_id"] == IDS[7] for rows in suggest_by_query_id(model, range(30, 40)).values()
        )

    model = add_feedback(dict.fromkeys(range(30), QueryDecision(accepted=(DecidedPosition(IDS[7]),))))
    assert count_first_suggestions(MODEL) <= 1
    assert count_first_suggestions(model) >= 5


def test_rejections_lower_the_confidence_and_give_a_precision_estimate():
    def compute_mean_confidence(model):
        return np.mean(
            [rows[0]["parent_confidence"] for rows in suggest_by_query_id(model, range(30, 40)).values()]
        )

    first_rows = [rows[0] for rows in suggest_by_query_id(rows=range(30)).values()]
    model = add_feedback(
        {
            row: QueryDecision(rejected=(DecidedPosition(first_row["parent_id"]),))
            for row, first_row in enumerate(first_rows)
        }
    )
    assert compute_mean_confidence(model) < compute_mean_confidence(MODEL)
    assert make_pipeline().precision_estimates == []
    estimate = make_pipeline(model).precision_estimates[-1]
    assert (estimate.threshold, estimate.precision, estimate.lower_bound) == (0, 0, 0)
    assert 0.1 < estimate.upper_bound < 0.2


@pytest.mark.parametrize("model", [MODEL, FIRST_STAGE_MODEL], ids=["batch ranker", "first stage"])
def test_applied_decisions_are_ranked_on_the_taxonomy_without_them(model):
    leaf_rows = np.flatnonzero(FULL_TAXONOMY.graph.children.lengths[:QUERY_COUNT] == 0).tolist()
    decisions = {row: QueryDecision(applied_id=BLOCK.concepts.ids[row]) for row in leaf_rows}
    model = add_feedback(decisions, replace(model, taxonomy=FULL_TAXONOMY))
    assert make_pipeline(model).precision_estimates[-1].decision_count == len(leaf_rows)
    assert len(suggest_by_query_id(model)) == QUERY_COUNT


def test_query_with_every_position_rejected_gets_no_suggestion():
    leaf_id = IDS[SPLIT.taxonomy.graph.children.lengths.argmin()]
    model = add_feedback({0: QueryDecision(rejected=(DecidedPosition(leaf_id),))})
    assert list(suggest_by_query_id(model, range(3), within=(leaf_id,))) == BLOCK.concepts.ids[1:3]


def test_model_without_batch_ranker_gives_a_precision_estimate():
    first_rows = [rows[0] for rows in suggest_by_query_id(FIRST_STAGE_MODEL).values()]
    positions = [(DecidedPosition(first_row["parent_id"]),) for first_row in first_rows]
    decisions = {row: QueryDecision(accepted=positions[row]) for row in range(15)}
    decisions |= {row: QueryDecision(rejected=positions[row]) for row in range(15, 20)}
    estimate = make_pipeline(add_feedback(decisions, FIRST_STAGE_MODEL)).precision_estimates[-1]
    assert (estimate.decision_count, estimate.precision) == (20, 0.75)


def test_model_without_link_weights_uses_those_of_the_package(monkeypatch):
    monkeypatch.setattr(intra_batch, "MIN_LINK_PROBABILITY", 0.001)
    expected = get_new_parent_ids(suggest_by_query_id())
    assert any(expected.values())
    for weights in (None, replace(MODEL.batch_weights, link={})):
        assert get_new_parent_ids(suggest_by_query_id(replace(MODEL, batch_weights=weights))) == expected


def test_large_batch_of_one_text_is_ranked_if_it_misses_the_sample(monkeypatch):
    monkeypatch.setattr(suggestion, "MAX_QUERY_SET_SIZE", 2)
    monkeypatch.setattr(query_set, "MAX_QUERY_SET_SIZE", 0)
    assert list(get_new_parent_ids(suggest_by_query_id(rows=[3, 3, 3])).values()) == [None]

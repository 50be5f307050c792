"""The sampled softmax against the softmax over all positions."""

import numpy as np
import pytest
import torch
from factories import make_random_taxonomy

from taxograft.model.nn.losses import MASKED_SCORE
from taxograft.model.taxoenrich.losses import compute_sampled_softmax_loss
from taxograft.model.taxoenrich.stratified_sampling import POSITIVE_COUNT, StratifiedSampler
from taxograft.model.text.pseudo_sentences import compute_node_keys
from taxograft.taxonomy.holdout import build_holdout_split
from taxograft.taxonomy.positions import PositionIndex


def make_case(seed, negative_count):
    """Return a sampler, and the nearest nodes and the true positions of six queries."""
    split = build_holdout_split(make_random_taxonomy(90, seed), np.arange(6))
    graph, positions = split.taxonomy.graph, PositionIndex(split.taxonomy.graph)
    sampler = StratifiedSampler(graph, positions, compute_node_keys(split.taxonomy, seed), negative_count)
    nearest_nodes = np.random.default_rng(seed).integers(
        graph.concept_count, size=(6, sampler.neighbor_count)
    )
    return sampler, nearest_nodes, split.get_true_positions(positions)


@pytest.mark.parametrize("seed", range(3))
def test_expected_weight_is_one_for_each_negative_and_zero_for_each_true_position(seed):
    sampler, nearest_nodes, true_positions = make_case(seed, 32)
    repeat_count = 20_000
    rows = np.full(repeat_count, seed)
    candidates = sampler.sample_candidates(
        nearest_nodes[rows], true_positions.take_rows(rows), np.arange(repeat_count)
    )
    position_ids, log_weights = (array[:, POSITIVE_COUNT:].ravel() for array in candidates)
    mean_weights = np.bincount(position_ids, np.exp(log_weights), len(sampler.positions)) / repeat_count
    assert not mean_weights[true_positions[seed]].any()
    np.testing.assert_allclose(np.delete(mean_weights, true_positions[seed]), 1, atol=0.25)
    assert mean_weights.sum() == pytest.approx(len(mean_weights) - len(true_positions[seed]), rel=0.01)


def test_leading_candidates_are_distinct_true_positions():
    sampler, nearest_nodes, true_positions = make_case(0, 32)
    candidates = sampler.sample_candidates(nearest_nodes, true_positions, np.arange(6))
    for row, (position_ids, log_weights) in enumerate(zip(*candidates)):
        sampled_ids = set(position_ids[:POSITIVE_COUNT][log_weights[:POSITIVE_COUNT] > MASKED_SCORE])
        assert position_ids[0] in sampled_ids <= set(true_positions[row])
        assert len(sampled_ids) == min(POSITIVE_COUNT, len(true_positions[row]))


def test_sample_of_a_row_does_not_depend_on_the_other_rows():
    sampler, nearest_nodes, true_positions = make_case(0, 32)
    rows = np.array([4, 1])
    expected = sampler.sample_candidates(nearest_nodes, true_positions, np.arange(6))
    actual = sampler.sample_candidates(nearest_nodes[rows], true_positions.take_rows(rows), rows)
    np.testing.assert_equal(list(actual), [array[rows] for array in expected])


def test_loss_with_many_negatives_approaches_the_softmax_over_all_positions():
    sampler, nearest_nodes, true_positions = make_case(1, 4000)
    scores = torch.randn(6, len(sampler.positions), generator=torch.Generator().manual_seed(0))
    for row in range(6):
        scores[row, true_positions[row]] = 2
    candidates = sampler.sample_candidates(nearest_nodes[:, :5], true_positions, np.arange(6))
    position_ids, log_weights = map(torch.from_numpy, candidates)
    actual = compute_sampled_softmax_loss(scores.gather(1, position_ids), log_weights)
    for row in range(6):
        negative_scores = np.delete(scores[row].numpy(), true_positions[row])
        expected = -torch.tensor([2, *negative_scores]).log_softmax(0)[0]
        assert actual[row].item() == pytest.approx(expected.item(), abs=0.15)

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from taxograft.model.ranking.score_keys import PADDING_KEY, select_top_k_keys, unpack_keys
from taxograft.model.reranker.ensemble import (
    POSITION_KIND_COMPONENTS,
    apply_ensemble_weights,
    fit_ensemble_weights,
)


@given(st.integers(1, 12), st.integers(1, 9), st.integers(0, 99))
def test_apply_ensemble_weights_permutes_only_the_reranked_positions(position_count, reranked_count, seed):
    generator = np.random.default_rng(seed)
    ranker_scores = torch.tensor(generator.normal(size=(3, position_count)), dtype=torch.float32)
    keys = select_top_k_keys(ranker_scores, torch.arange(position_count), 9)
    component_scores = generator.normal(size=(3, reranked_count, 2)).astype(np.float32) * 5
    _, original_ids = unpack_keys(keys)
    scores, reranked_ids = unpack_keys(apply_ensemble_weights(keys, component_scores, (1, -1)))
    np.testing.assert_array_equal(
        np.sort(original_ids[:, :reranked_count]), np.sort(reranked_ids[:, :reranked_count])
    )
    np.testing.assert_array_equal(original_ids[:, reranked_count:], reranked_ids[:, reranked_count:])
    assert np.isfinite(scores[reranked_ids >= 0]).all()


def make_component_scores(generator, kinds):
    """Return random scores. `kinds` is 1 for a non-leaf position, and 2 for one under an existing leaf."""
    component_scores = generator.normal(size=(*kinds.shape, 7)).astype(np.float32)
    component_scores[:, :, POSITION_KIND_COMPONENTS] = kinds[:, :, None] == [1, 2]
    return component_scores


def test_fit_ensemble_weights_favors_informative_scores():
    generator = np.random.default_rng(0)
    is_positive = np.arange(20) == generator.integers(20, size=(500, 1))
    keys = np.zeros((500, 20), np.int64)
    component_scores = make_component_scores(generator, kinds=np.zeros_like(keys))
    component_scores[:, :, 2] += 2 * is_positive
    weights = fit_ensemble_weights(keys, component_scores, is_positive)
    assert weights[2] > 1.3
    assert np.abs(np.delete(weights, 2)).max() < 0.25
    single_query_weights = fit_ensemble_weights(keys[:1], component_scores[:1], is_positive[:1])
    np.testing.assert_allclose(single_query_weights, np.eye(7)[0], atol=0.4)


def test_ensemble_keeps_the_prior_of_the_feature_ranker_over_kinds_of_position():
    generator = np.random.default_rng(0)
    kinds = generator.integers(3, size=(500, 20))
    is_positive = np.arange(20) == np.argmax(kinds == 1, axis=1, keepdims=True)
    component_scores = make_component_scores(generator, kinds)
    component_scores[:, :, 5] += 2 * is_positive - (kinds == 2)
    keys = np.zeros(kinds.shape, np.int64)
    keys[:, -2:] = PADDING_KEY
    weights = fit_ensemble_weights(keys, component_scores, is_positive & (keys != PADDING_KEY))
    expected, kind_probabilities = (
        np.bincount(kinds[:, :-2].ravel(), softmax(scores[:, :-2], axis=1).ravel()) / 500
        for scores in (component_scores[:, :, 0], component_scores @ np.array(weights))
    )
    np.testing.assert_allclose(kind_probabilities, expected, atol=1e-3)
    assert weights[5] > 1

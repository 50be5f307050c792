from dataclasses import fields, is_dataclass

import numpy as np
import pytest
import torch
from factories import TINY_FEATURE_RANKER_CONFIG, make_embedding_table, make_random_network
from ranking_cases import FULL_TAXONOMY, SPLIT

from taxograft.model.completion_model import build_model_spec
from taxograft.model.feature_ranker.dataset import compute_loss

SPEC = build_model_spec(TINY_FEATURE_RANKER_CONFIG)


@pytest.fixture(scope="module")
def dataset():
    return SPEC.build_dataset(SPLIT, make_embedding_table(SPEC, FULL_TAXONOMY, SPLIT.taxonomy))


def iter_leaf_values(value):
    if is_dataclass(value):
        for field in fields(value):
            yield from iter_leaf_values(getattr(value, field.name))
    elif isinstance(value, list | tuple):
        yield from value
    else:
        yield value


def test_batch_holds_only_tensors_and_integers(dataset):
    value_types = {type(value) for value in iter_leaf_values(dataset.get_batch(np.arange(4), epoch=0))}
    assert value_types == {torch.Tensor, int}


@torch.no_grad()
def test_loss_of_a_row_does_not_depend_on_other_rows(dataset):
    network, rows = make_random_network(SPEC), np.random.default_rng(0).permutation(len(dataset))
    losses = compute_loss(network, dataset.get_batch(rows, epoch=0))
    single_row_losses = [compute_loss(network, dataset.get_batch(np.array([row]), epoch=0)) for row in rows]
    assert losses.count_nonzero() > 1
    torch.testing.assert_close(losses, torch.cat(single_row_losses), atol=1e-4, rtol=1e-4)

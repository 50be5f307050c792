from dataclasses import is_dataclass

import numpy as np
import pytest
import torch
from factories import (
    TINY_FEATURE_RANKER_CONFIG,
    TINY_TAXOENRICH_CONFIG,
    make_embedding_table,
    make_random_taxonomy,
)

from taxograft.model.completion_model import build_model_spec
from taxograft.model.training.dataset import move_batch
from taxograft.taxonomy.holdout import build_holdout_split


@pytest.mark.parametrize(
    "config", [TINY_FEATURE_RANKER_CONFIG, TINY_TAXOENRICH_CONFIG], ids=["default", "paper"]
)
def test_batch_has_no_array_and_move_batch_moves_every_tensor_without_casting(config):
    spec, taxonomy = build_model_spec(config), make_random_taxonomy(40, 0)
    split = build_holdout_split(taxonomy, np.arange(6))
    dataset = spec.build_dataset(split, make_embedding_table(spec, taxonomy, split.taxonomy))
    batch = dataset.get_batch(np.arange(4), epoch=0)
    assert not [value for value in iter_values(batch) if isinstance(value, np.ndarray)]

    original_tensors, moved_tensors = (
        [value for value in iter_values(root) if torch.is_tensor(value)]
        for root in (batch, move_batch(batch, torch.device("meta")))
    )
    assert len(moved_tensors) > 5
    assert all(tensor.is_meta for tensor in moved_tensors)
    assert [tensor.dtype for tensor in moved_tensors] == [tensor.dtype for tensor in original_tensors]


def iter_values(value):
    if is_dataclass(value):
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from iter_values(item)
    else:
        yield value

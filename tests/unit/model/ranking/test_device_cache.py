"""The meta device stands in for a GPU: a copy to it is a real transfer, which needs no hardware."""

import gc
import pickle
import weakref

import pytest
import torch
from factories import TINY_FEATURE_RANKER_CONFIG
from ranking_cases import build_index_and_block
from torch import Tensor, nn

from taxograft.model.ranking import device_cache
from taxograft.model.ranking.tensor_container import TensorContainer


@pytest.fixture(autouse=True)
def use_meta_device(monkeypatch):
    monkeypatch.setattr(device_cache, "get_default_device", lambda: torch.device("meta"))
    monkeypatch.setattr(device_cache, "_has_spare_memory", lambda _: True)


def build_index():
    return build_index_and_block(TINY_FEATURE_RANKER_CONFIG, 60)[0]


def get_task_scorers(index):
    return [future.get_result() for future in index.submit_to_partitions(lambda scorer: scorer)]


def get_device_types(value):
    if isinstance(value, TensorContainer):
        return set().union(*map(get_device_types, vars(value).values()))
    if isinstance(value, nn.Module):
        return {parameter.device.type for parameter in value.parameters()}
    return {value.device.type} if isinstance(value, Tensor) else set()


def test_each_partition_is_uploaded_once_and_its_original_stays_on_the_cpu():
    index = build_index()
    scorers = get_task_scorers(index)
    assert len(set(map(id, scorers))) == 2
    assert get_task_scorers(index) == scorers
    assert get_device_types(scorers[0]) == {"meta"}
    assert get_device_types(index.scorers[0].get_result()) == {"cpu"}


def test_partitions_are_not_kept_without_spare_memory(monkeypatch):
    monkeypatch.setattr(device_cache, "_has_spare_memory", lambda _: False)
    index = build_index()
    assert get_task_scorers(index) != get_task_scorers(index)


def test_copies_are_released_with_their_index_or_after_two_later_indexes():
    indexes = [build_index() for _ in range(3)]
    references = [weakref.ref(get_task_scorers(index)[0]) for index in indexes]
    indexes.pop()
    gc.collect()
    assert [reference() is not None for reference in references] == [False, True, False]


def test_scorer_is_pickled_with_its_tensors_out_of_band():
    scorer, buffers = build_index().scorers[0].get_result(), []
    pickled = pickle.dumps(scorer.feature_builder, protocol=5, buffer_callback=buffers.append)
    unpickled = pickle.loads(pickled, buffers=[buffer.raw().toreadonly() for buffer in buffers])
    assert unpickled.vectors.data_ptr() == scorer.feature_builder.vectors.data_ptr()

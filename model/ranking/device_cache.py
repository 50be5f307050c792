"""The partitions that this process keeps on its GPU between tasks.

Every task still receives its partition, so a task that is retried on another node needs no state from the lost one.
"""

from collections import OrderedDict
from uuid import UUID

import torch

from ..device import get_current_gpu, get_default_device
from ..spec import PartitionScorer

_MAX_INDEX_COUNT = 2
"""A job with feedback also ranks on the taxonomy as it was before the decisions."""
_MAX_MEMORY_FRACTION = 0.5

_scorers_by_index: OrderedDict[UUID, dict[tuple[int, int | None], PartitionScorer]] = OrderedDict()
"""From the least to the most recently used index. The inner key is the partition's index and the GPU's."""


def get_device_scorer(scorer: PartitionScorer, index_id: UUID, partition_index: int) -> PartitionScorer:
    """Return `scorer` on the default device. It is uploaded once, unless partitions fill half of the GPU."""
    device = get_default_device()
    if device.type == "cpu":
        return scorer
    cached_scorers = _scorers_by_index.setdefault(index_id, {})
    _scorers_by_index.move_to_end(index_id)
    if len(_scorers_by_index) > _MAX_INDEX_COUNT:
        _scorers_by_index.popitem(last=False)
    key = partition_index, get_current_gpu()
    if key in cached_scorers:
        return cached_scorers[key]
    device_scorer = scorer.to(device)
    if _has_spare_memory(device):
        cached_scorers[key] = device_scorer
    return device_scorer


def release_device_scorers(index_id: UUID) -> None:
    """Release this process's copies of the partitions of one index."""
    _scorers_by_index.pop(index_id, None)


def _has_spare_memory(device: torch.device) -> bool:
    total_bytes = torch.cuda.get_device_properties(device).total_memory
    return torch.cuda.memory_allocated(device) < _MAX_MEMORY_FRACTION * total_bytes

import math
from types import SimpleNamespace

import numpy as np
import pytest
from ranking_cases import SPLIT, build_index_and_block, parametrize_architectures, rank_positions

from taxograft import InputError
from taxograft.model.placement import Placement
from taxograft.model.ranking.partitioning import PositionFilter, compute_partition_size
from taxograft.taxonomy.graph import LEAF

TAXONOMY, GRAPH = SPLIT.taxonomy, SPLIT.taxonomy.graph


def get_subtree_nodes(node):
    return {node, *np.flatnonzero(GRAPH.compute_descendant_mask(np.array([node])))}


@parametrize_architectures
@pytest.mark.parametrize("leaves_only", [False, True])
def test_position_filter_restricts_parents_and_children(config, leaves_only):
    included_root = np.bincount(GRAPH.ancestors.values)[:-1].argmax()
    excluded_root = GRAPH.children[included_root][0]
    ids = TAXONOMY.concepts.ids
    placement = Placement(
        leaves_only=leaves_only, within=(ids[included_root],), exclude=(ids[excluded_root],)
    )
    index, block = build_index_and_block(config, 10, PositionFilter.from_placement(TAXONOMY, placement))
    parents, children = index.positions.get_node_pairs(rank_positions(index, block, 10)[1])
    allowed_nodes = get_subtree_nodes(included_root) - get_subtree_nodes(excluded_root)
    assert {*parents.ravel(), *children.ravel()} - {LEAF} <= allowed_nodes
    assert (children == LEAF).all() == leaves_only


def test_position_filter_that_allows_no_concept_raises_input_error():
    subtree = (TAXONOMY.concepts.ids[0],)
    with pytest.raises(InputError, match="--within and --exclude leave no concept"):
        PositionFilter.from_placement(TAXONOMY, Placement(within=subtree, exclude=subtree))


@pytest.mark.parametrize(
    ("node_count", "query_count", "worker_count", "memory_bytes", "expected_count"),
    [
        (80_000, 10, 1, 8e9, 1),
        (80_000, 10, 8, 8e9, 8),
        (80_000, 500, 8, 8e9, 2),
        (80_000, 10_000, 8, 8e9, 1),
        (80_000, None, 8, 8e9, 1),
        (2_000, 10, 8, 8e9, 1),
        (1_000_000, 10_000, 1, 8e9, 10),
        (1_000_000, 10_000, 1, 1e9, 20),
    ],
)
def test_partition_count_follows_idle_workers_and_memory(
    node_count, query_count, worker_count, memory_bytes, expected_count
):
    executor = SimpleNamespace(worker_count=worker_count, worker_memory_bytes=memory_bytes)
    partition_size = compute_partition_size(executor, node_count, 100_000, query_count)
    assert math.ceil(node_count / partition_size) == expected_count

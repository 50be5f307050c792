"""A seeded hold-out split, indexed for the ranking tests of both architectures."""

import numpy as np
import pytest
from factories import (
    TINY_FEATURE_RANKER_CONFIG,
    TINY_TAXOENRICH_CONFIG,
    make_embedding_table,
    make_partitioned_index,
    make_random_network,
    make_random_taxonomy,
)

from taxograft.model.completion_model import build_model_spec
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.ranking.top_k import rank_top_k
from taxograft.taxonomy.holdout import build_holdout_split

FULL_TAXONOMY = make_random_taxonomy(120, 3)
SPLIT = build_holdout_split(FULL_TAXONOMY, np.arange(15))
NEIGHBOR_COUNT = 12
parametrize_architectures = pytest.mark.parametrize(
    "config", [TINY_TAXOENRICH_CONFIG, TINY_FEATURE_RANKER_CONFIG], ids=["taxoenrich", "feature_ranker"]
)


def build_index_and_block(config, partition_size, position_filter=None, network=None):
    """Return the partitioned index of `SPLIT.taxonomy`, and the block of `SPLIT.queries`."""
    spec = build_model_spec(config)
    embeddings = make_embedding_table(spec, FULL_TAXONOMY, SPLIT.taxonomy)
    network = network or make_random_network(spec)
    index = make_partitioned_index(spec, network, SPLIT.taxonomy, embeddings, partition_size, position_filter)
    return index, QueryBlock(SPLIT.queries, embeddings)


def rank_positions(index, block, top_k, exhaustive=False):
    """Return the scores and the position ids, each [query_count, top_k]."""
    return unpack_keys(rank_top_k(index, block, NEIGHBOR_COUNT, top_k, exhaustive).keys)

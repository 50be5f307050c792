"""TaxoEnrich's ranking kernel alone, on seeded embeddings and weights. It needs no Ray."""

import numpy as np
import torch
from synthetic_inputs import generate_embeddings

from taxograft.model.config import TaxoEnrichSettings
from taxograft.model.ranking.partitioning import PositionFilter, split_nodes_depth_first
from taxograft.model.ranking.score_keys import merge_top_k_keys, unpack_keys
from taxograft.model.ranking.top_k import compute_partition_top_k
from taxograft.model.taxoenrich.spec import TaxoEnrichSpec
from taxograft.taxonomy.taxonomy import Taxonomy

DIMENSION = 768
_TOP_K = 10


class TaxoEnrichKernel:
    """Ranks the first `query_count` concepts of a taxonomy against all of its positions."""

    @torch.inference_mode()
    def __init__(self, taxonomy: Taxonomy, precision: str, query_count: int = 256) -> None:
        torch.manual_seed(0)
        spec = TaxoEnrichSpec(TaxoEnrichSettings(ranking_precision=precision), seed=0)
        embeddings = generate_embeddings(spec.build_node_sentences(taxonomy), DIMENSION)
        index = spec.build_index(spec.build_network(DIMENSION), taxonomy, embeddings, PositionFilter())
        node_ranges = split_nodes_depth_first(index.positions, PositionFilter(), spec.partition_size)
        self.scorers = list(map(index.build_scorer, node_ranges))
        self.preprocessor = index.preprocessor
        self.queries = taxonomy.concepts.take_rows(range(query_count))
        self.retrieval_features = self.preprocessor.build_retrieval_features(self.queries, embeddings)
        self.position_count = len(index.positions)
        self.pair_count = query_count * self.position_count

    @torch.inference_mode()
    def rank_queries(self) -> np.ndarray:
        """Return the top position ids [query_count, 10]."""
        queries = self.preprocessor.prepare_queries(self.queries, self.retrieval_features, None, True)
        partition_keys = [compute_partition_top_k(scorer, queries, _TOP_K) for scorer in self.scorers]
        return unpack_keys(merge_top_k_keys(partition_keys, _TOP_K))[1]


def compute_top_k_overlap(left: np.ndarray, right: np.ndarray) -> float:
    """Return the fraction of the position ids in `left` [query_count, top_k] that `right` has in the same row."""
    return float((left[:, :, None] == right[:, None]).any(2).mean())

"""TaxoEnrich's training examples: for each query, true positions and sampled negatives."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ...core.hashing import hash_texts, hash_with_seed
from ...taxonomy.holdout import HoldoutSplit
from ...taxonomy.positions import PositionIndex
from ..config import TaxoEnrichSettings
from ..ranking.retrieval import NeighborIndex
from ..ranking.score_keys import unpack_keys
from ..text.embedding_table import EmbeddingTable
from .inputs import InputBuilder, PositionBatch
from .node_embeddings import NodeEmbeddings, build_own_sentences, get_retrieval_features, stack_own_views
from .stratified_sampling import StratifiedSampler, WeightedCandidates


@dataclass(frozen=True)
class TaxoEnrichBatch:
    """Candidate positions and their labels, [query_count, position_count]. Each query's first candidate is true."""

    positions: PositionBatch
    is_true_parent: Tensor
    is_true_child: Tensor
    log_weights: Tensor
    """The log of the number of positions that each candidate represents. Only the softmax loss reads them."""
    parent_distances: Tensor | None
    """The edge count between each candidate's parent and the first candidate's. Only the hinge loss has them."""


class TaxoEnrichDataset:
    """One example for each query of a split. Candidates and neighborhoods are sampled anew in each epoch."""

    def __init__(
        self, split: HoldoutSplit, embeddings: EmbeddingTable, settings: TaxoEnrichSettings, seed: int
    ) -> None:
        self.settings = settings
        self.queries, self.true_parents, self.true_children = split.queries, split.parents, split.children
        self.node_embeddings = NodeEmbeddings.from_taxonomy(split.taxonomy, embeddings, settings, seed)
        self.positions = PositionIndex(split.taxonomy.graph)
        self.true_positions = split.get_true_positions(self.positions)
        query_sentences = chain.from_iterable(build_own_sentences(split.queries, settings))
        self.query_embeddings = embeddings.select_sentences(list(query_sentences))
        query_features = get_retrieval_features(split.queries, embeddings, settings)
        self.query_vectors = stack_own_views(query_features, settings)
        self._sampling_keys = hash_with_seed(hash_texts(split.queries.ids), seed)
        self._cached_input_builder: tuple[int, InputBuilder] | None = None
        if settings.loss == "softmax":
            graph = split.taxonomy.graph
            self._sampler = StratifiedSampler(
                graph, self.positions, self.node_embeddings.keys, settings.negatives
            )
            node_features = get_retrieval_features(split.taxonomy.concepts, embeddings, settings)
            neighbors = NeighborIndex(np.arange(graph.concept_count), node_features).find_neighbors(
                query_features, min(self._sampler.neighbor_count, graph.concept_count)
            )
            _, self._nearest_nodes = unpack_keys(neighbors.by_retrieval_score)

    def __len__(self) -> int:
        return len(self.queries)

    def get_batch(self, rows: np.ndarray, epoch: int) -> TaxoEnrichBatch:
        """Return the examples at `rows`, with the candidates and the neighborhood of `epoch`."""
        candidates = self.sample_candidates(rows, epoch)
        parents, children = self.positions.get_node_pairs(candidates.position_ids)
        parent_distances = None
        if self.settings.loss == "hinge":
            true_parents = parents[:, 0].repeat(parents.shape[1])
            distances = self.node_embeddings.graph.compute_distances(parents.ravel(), true_parents)
            parent_distances = torch.from_numpy(distances.reshape(parents.shape))
        return TaxoEnrichBatch(
            self.get_input_builder(epoch).build_position_batch(self.query_vectors[rows], parents, children),
            torch.from_numpy(self.true_parents.take_rows(rows).contains_values(parents)),
            torch.from_numpy(self.true_children.take_rows(rows).contains_values(children)),
            torch.from_numpy(candidates.log_weights),
            parent_distances,
        )

    def sample_candidates(self, rows: np.ndarray, epoch: int) -> WeightedCandidates:
        """Return a stratified sample for the softmax loss, and otherwise one true position and uniform ones."""
        true_positions = self.true_positions.take_rows(rows)
        if self.settings.loss == "softmax":
            row_seeds = hash_with_seed(self._sampling_keys[rows], epoch)
            return self._sampler.sample_candidates(self._nearest_nodes[rows], true_positions, row_seeds)
        candidate_indices = np.arange(1 + self.settings.negatives)
        random_values = hash_with_seed(self._sampling_keys[rows, None], epoch, candidate_indices)
        position_ids = random_values % len(self.positions)
        true_offsets = random_values[:, 0] % true_positions.lengths
        position_ids[:, 0] = true_positions.values[true_positions.starts[:-1] + true_offsets]
        return WeightedCandidates(position_ids, np.zeros(position_ids.shape, np.float32))

    def get_input_builder(self, epoch: int) -> InputBuilder:
        """Return the builder on the neighborhood of `epoch`. The last one is cached."""
        if self._cached_input_builder is None or self._cached_input_builder[0] != epoch:
            neighborhood = self.node_embeddings.sample_neighborhood(self.settings.training_siblings, epoch)
            self._cached_input_builder = (
                epoch,
                InputBuilder(self.node_embeddings, neighborhood, self.settings),
            )
        return self._cached_input_builder[1]

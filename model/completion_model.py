"""A trained completion model, and its composition of an architecture with an optional reranker."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from torch import nn

from ..core.executor import Executor, Future, LocalExecutor
from ..core.ragged import RaggedArray
from ..taxonomy.positions import PositionIndex
from ..taxonomy.taxonomy import Taxonomy
from .batch_ranker.weights import BatchRankerWeights
from .config import Config, TaxoEnrichSettings
from .corpus_paths import CorpusPathFile
from .feature_ranker.concept_index import ConceptIndex, StoredConceptIndex, submit_concept_index
from .feature_ranker.spec import FeatureRankerSpec
from .feedback import Feedback
from .postprocessing.calibration import Calibration
from .postprocessing.intra_batch import MAX_INTRA_BATCH_TAXONOMY_SIZE
from .postprocessing.validation_report import ValidationReport
from .ranking.exact_ranks import submit_exact_ranks
from .ranking.partitioned_index import PartitionedIndex
from .ranking.partitioning import PositionFilter, compute_partition_size
from .ranking.query_block import QueryBlock
from .ranking.top_k import TopKResult, submit_top_k
from .reranker.ensemble import rerank_result, update_true_ranks
from .reranker.inputs import NodeTable, build_node_table
from .reranker.reranker import Reranker, compute_component_scores
from .spec import CorpusQueryPreprocessor, ModelSpec, TaxonomyIndex
from .taxoenrich.spec import TaxoEnrichSpec
from .text.embedding_table import EmbeddingTable
from .text.encoder_source import EncoderSource
from .text.projection import EmbeddingProjection


def build_model_spec(config: Config, corpus: CorpusPathFile | None = None) -> ModelSpec:
    """Return the spec of the architecture that `config` selects."""
    if isinstance(config.network, TaxoEnrichSettings):
        return TaxoEnrichSpec(config.network, config.seed)
    return FeatureRankerSpec(config.network, config.seed, corpus)


@dataclass(frozen=True)
class CompletionModel:
    """The weights, the taxonomy and the calibration that are needed to rank new concepts."""

    id: str
    """A fingerprint of the taxonomy, the settings and the encoder."""
    config: Config
    encoder: EncoderSource
    projection: EmbeddingProjection
    network: nn.Module
    taxonomy: Taxonomy
    load_embeddings: Callable[[], EmbeddingTable]
    """Loads the projected embeddings of the taxonomy's sentences. A cluster job calls it on a worker."""
    calibration: Calibration = field(default_factory=Calibration)
    validation_report: ValidationReport = field(default_factory=ValidationReport)
    validation_metrics: list[float] = field(default_factory=list)
    """The validation metric after each epoch."""
    reranker: Reranker | None = None
    corpus: CorpusPathFile | None = None
    batch_weights: BatchRankerWeights | None = None
    """None for a model that ranks each query alone, as all models of formats 1 to 3 do."""
    feedback: Feedback | None = None
    stored_index: StoredConceptIndex | None = None
    """None before format 5. It is used only while `taxonomy` is the one that it was built from."""

    @property
    def spec(self) -> ModelSpec:
        """The spec of the model's architecture."""
        return build_model_spec(self.config, self.corpus)

    @property
    def supports_intra_batch_search(self) -> bool:
        """Whether the architecture and the size of the taxonomy allow a search for parents among the queries."""
        return self.spec.supports_intra_batch_search and len(self.taxonomy) <= MAX_INTRA_BATCH_TAXONOMY_SIZE

    @property
    def has_batch_ranker(self) -> bool:
        """Whether the parents of each query are ranked again, given its batch and the feedback."""
        return self.batch_weights is not None and self.supports_intra_batch_search

    def with_taxonomy(
        self, taxonomy: Taxonomy, load_new_embeddings: Callable[[], EmbeddingTable]
    ) -> CompletionModel:
        """Return the same weights over `taxonomy`. `load_new_embeddings` loads the sentences that are new in it."""
        load_embeddings = partial(_load_merged_embeddings, self.load_embeddings, load_new_embeddings)
        return replace(self, taxonomy=taxonomy, load_embeddings=load_embeddings)

    def submit_concept_index(self, executor: Executor) -> Future[ConceptIndex] | None:
        """Read or build the part of the index that a model stores. Return None if the architecture has none."""
        if isinstance(self.config.network, TaxoEnrichSettings):
            return None
        return submit_concept_index(
            executor, self.taxonomy, self.config.network, self.config.seed, self.stored_index
        )

    def build_index(
        self,
        position_filter: PositionFilter,
        executor: Executor | None = None,
        query_count: int | None = None,
    ) -> IndexedModel:
        """Submit the tasks that index and partition the taxonomy. By default they run in this process."""
        executor = executor or LocalExecutor()
        spec, positions = self.spec, PositionIndex(self.taxonomy.graph)
        concept_index = self.submit_concept_index(executor)
        taxonomy_index = executor.submit_task(
            spec.build_index,
            self.network,
            self.taxonomy,
            executor.submit_task(self.load_embeddings),
            position_filter,
            *([concept_index] if concept_index else []),
        )
        partition_size = compute_partition_size(
            executor, self.taxonomy.graph.node_count, spec.partition_size, query_count
        )
        index = PartitionedIndex.from_future(
            executor,
            taxonomy_index,
            positions,
            position_filter,
            partition_size,
            spec.preprocessor_requires_gpu,
        )
        return IndexedModel(
            spec,
            index,
            self.reranker,
            executor.submit_task(build_node_table, taxonomy_index, self.taxonomy) if self.reranker else None,
            taxonomy_index if self.supports_intra_batch_search else None,
        )


@dataclass(frozen=True)
class IndexedModel:
    """A model whose taxonomy is indexed on an executor. Its methods submit the tasks for one block of queries."""

    spec: ModelSpec
    index: PartitionedIndex
    reranker: Reranker | None = None
    rerank_nodes: Future[NodeTable] | None = None
    unpartitioned_index: Future[TaxonomyIndex] | None = None
    """It is retained only to compare the queries of a batch, because it doubles the memory."""

    @property
    def positions(self) -> PositionIndex:
        """The positions that the results refer to."""
        return self.index.positions

    def submit_top_k(
        self, block: Future[QueryBlock], top_k: int, exhaustive: bool = False
    ) -> Future[TopKResult]:
        """Return the `top_k` best positions of each query, after reranking if the model has a reranker."""
        neighbor_count = self.spec.get_neighbor_count(top_k)
        if not self.reranker:
            return submit_top_k(self.index, block, neighbor_count, top_k, exhaustive)
        executor, candidate_count = self.index.executor, max(top_k, self.reranker.position_count)
        candidates = submit_top_k(self.index, block, neighbor_count, candidate_count, exhaustive)
        component_scores = executor.submit_task(
            compute_component_scores, self.reranker, self.rerank_nodes, block, candidates, requires_gpu=True
        )
        return executor.submit_task(
            rerank_result, self.reranker.ensemble_weights, candidates, component_scores, top_k
        )

    def submit_exact_ranks(
        self, block: Future[QueryBlock], true_positions: RaggedArray
    ) -> Future[np.ndarray]:
        """Return the rank of each of `true_positions.values` among all positions, [true_position_count]."""
        ranks = submit_exact_ranks(self.index, block, self.spec.get_neighbor_count(1), true_positions)
        if not self.reranker:
            return ranks
        reranked = self.submit_top_k(block, self.reranker.position_count, exhaustive=True)
        return self.index.executor.submit_task(update_true_ranks, true_positions, ranks, reranked)

    def submit_component_scores(self, block: Future[QueryBlock]) -> Future[tuple[TopKResult, np.ndarray]]:
        """Return the reranker's candidates and their scores, [query_count, position_count, component_count].

        The ensemble weights are not applied: they are fitted on this result.
        """
        assert self.reranker, "component scores require a reranker"
        candidates = submit_top_k(
            self.index, block, self.spec.get_neighbor_count(1), self.reranker.position_count
        )
        return self.index.executor.submit_task(
            _attach_component_scores, self.reranker, self.rerank_nodes, block, candidates, requires_gpu=True
        )

    def find_supporting_paths(
        self, names: list[str], query_indices: np.ndarray, parents: np.ndarray, children: np.ndarray
    ) -> list[str | None]:
        """Return the corpus phrase that best supports each position, or None. The model must have a corpus."""
        return self.index.executor.run_task(
            _find_supporting_paths, self.index.preprocessor, names, query_indices, parents, children
        )


def _attach_component_scores(
    reranker: Reranker, nodes: NodeTable, block: QueryBlock, candidates: TopKResult
) -> tuple[TopKResult, np.ndarray]:
    return candidates, compute_component_scores(reranker, nodes, block, candidates)


def _find_supporting_paths(
    preprocessor: CorpusQueryPreprocessor,
    names: list[str],
    query_indices: np.ndarray,
    parents: np.ndarray,
    children: np.ndarray,
) -> list[str | None]:
    return preprocessor.find_supporting_paths(names, query_indices, parents, children)


def _load_merged_embeddings(
    load_existing: Callable[[], EmbeddingTable], load_new: Callable[[], EmbeddingTable]
) -> EmbeddingTable:
    new_embeddings = load_new()
    return load_existing() | new_embeddings if len(new_embeddings.keys) else load_existing()

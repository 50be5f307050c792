"""The stages that rank a taxonomy's own concepts: held out to find misplaced ones, and in place for duplicates."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import batched

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from ...distributed.ranking import QueryBlockRef, RankingJob
from ...model.audit.audit_table import ConceptNeighbors, build_audit_table
from ...model.audit.duplicate_pairs import MIN_DUPLICATE_CONFIDENCE, adjust_to_taxonomy_prior
from ...model.audit.folds import build_audit_folds
from ...model.audit.misplacement import Misplacements, estimate_misplacements
from ...model.audit.parent_fit import HeldOutRanking
from ...model.completion_model import CompletionModel
from ...model.postprocessing.calibration import CALIBRATION_TOP_K, TopPositions
from ...model.postprocessing.duplicates import DuplicateFinder
from ...model.ranking.partitioning import PositionFilter
from ...model.ranking.query_block import QueryBlock
from ...model.ranking.score_keys import unpack_keys
from ...model.ranking.top_k import TopKResult
from ...model.spec import ModelSpec
from ...model.text.embedding_table import EmbeddingTable
from ...model.text.sentences import build_description_sentences, build_name_sentences, hash_sentences
from ...taxonomy.concepts import Concepts
from ...taxonomy.holdout import build_holdout_split
from ...taxonomy.taxonomy import Taxonomy
from ..context import JobContext

_NEAREST_COUNT = 10


def run_audit_stages(context: JobContext, model: CompletionModel) -> pa.Table:
    """Return the audit of `model.taxonomy`, in `AUDIT_SCHEMA`. An interrupted run resumes from its ranked blocks."""
    audit = _Audit(context, model)
    ranking, neighbors = audit.rank_held_out_concepts(), audit.find_neighbors()
    with context.run_stage("Scoring parents", "concepts") as stage:
        misplacements = context.executor.run_task(
            _estimate_misplacements, model.taxonomy, audit.embeddings, ranking, model.config.seed
        )
        stage.item_count = len(ranking.nodes)
        return build_audit_table(model.taxonomy, misplacements, neighbors)


class _Audit:
    """One model's rankings of its own concepts. Their embeddings stay on the executor."""

    def __init__(self, context: JobContext, model: CompletionModel) -> None:
        self.context, self.model = context, model
        self.embeddings = context.executor.submit_task(model.load_embeddings)

    def rank_held_out_concepts(self) -> HeldOutRanking:
        """Rank the parents of each fold's concepts on the taxonomy without that fold."""
        taxonomy, parts = self.model.taxonomy, []
        folds = build_audit_folds(taxonomy.graph, self.model.config.seed)
        total_count = sum(len(fold.query_nodes) for fold in folds)
        with self.context.run_stage("Ranking", "concepts") as stage:
            for fold in folds:
                job = self._create_job(build_holdout_split(taxonomy, *fold).taxonomy)
                retained_nodes = np.delete(np.arange(taxonomy.graph.node_count), fold.held_out_nodes)
                for nodes, _, result in self._iter_results(job, fold.query_nodes, CALIBRATION_TOP_K):
                    top = TopPositions.from_top_k(result, job.positions)
                    probabilities = softmax(top.scores, axis=1)
                    parts.append(
                        HeldOutRanking(nodes, retained_nodes[top.parents], probabilities, top.nearest_cosine)
                    )
                    stage.item_count += len(nodes)
                    stage.report_progress(stage.item_count, total_count, "")
        return HeldOutRanking.concatenate(parts)

    def find_neighbors(self) -> ConceptNeighbors:
        """Return each concept's nearest other concepts, and its probable duplicate."""
        taxonomy, parts = self.model.taxonomy, []
        with self.context.run_stage("Finding duplicates", "concepts") as stage:
            job, finder = self._create_job(taxonomy), DuplicateFinder(taxonomy.concepts)
            for nodes, concepts, result in self._iter_results(job, np.arange(len(taxonomy)), 1):
                duplicates, probabilities = finder.score_duplicates(concepts, result.neighbors, nodes)
                confidence = adjust_to_taxonomy_prior(probabilities)
                _, nearest_nodes = unpack_keys(result.neighbors.by_retrieval_score[:, : _NEAREST_COUNT + 1])
                parts.append(
                    ConceptNeighbors(
                        np.where(nearest_nodes == nodes[:, None], -1, nearest_nodes),
                        np.where(confidence >= MIN_DUPLICATE_CONFIDENCE, duplicates, -1),
                        confidence,
                    )
                )
                stage.item_count += len(nodes)
                stage.report_progress(stage.item_count, len(taxonomy), "")
        return ConceptNeighbors(*map(np.concatenate, zip(*parts)))

    def _create_job(self, taxonomy: Taxonomy) -> RankingJob:
        model = replace(self.model, taxonomy=taxonomy)
        return RankingJob(
            self.context.executor, model, PositionFilter(leaves_only=True), self.context.artifact_store
        )

    def _iter_results(
        self, job: RankingJob, nodes: np.ndarray, top_k: int
    ) -> Iterator[tuple[np.ndarray, Concepts, TopKResult]]:
        """Yield `nodes` of the full taxonomy in blocks, each with its concepts and their ranking by `job`."""
        spec, submit_task = self.model.spec, self.context.executor.submit_task
        node_blocks = list(map(np.array, batched(nodes, job.queries_per_task, strict=False)))
        concept_blocks = list(map(self.model.taxonomy.concepts.take_rows, node_blocks))
        blocks = (
            QueryBlockRef(
                concepts.to_table(), submit_task(_build_query_block, spec, concepts, self.embeddings)
            )
            for concepts in concept_blocks
        )
        return zip(node_blocks, concept_blocks, job.iter_top_k(blocks, len(nodes), top_k))


def _build_query_block(spec: ModelSpec, concepts: Concepts, embeddings: EmbeddingTable) -> QueryBlock:
    return QueryBlock(concepts, embeddings.select_sentences(spec.build_query_sentences(concepts)))


def _estimate_misplacements(
    taxonomy: Taxonomy, embeddings: EmbeddingTable, ranking: HeldOutRanking, seed: int
) -> Misplacements:
    vectors_by_kind = {
        "text": embeddings[hash_sentences(build_description_sentences(taxonomy.concepts))],
        "name": embeddings[hash_sentences(build_name_sentences(taxonomy.concepts))],
    }
    return estimate_misplacements(taxonomy.graph, ranking, vectors_by_kind, seed)

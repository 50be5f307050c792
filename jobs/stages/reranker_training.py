"""The stages that the `best` preset adds after the feature ranker is trained."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.executor import Executor
from ...distributed.ranking import RankingJob
from ...model.completion_model import CompletionModel
from ...model.config import RerankerSettings
from ...model.feature_ranker.network import FeatureRankerNetwork
from ...model.feature_ranker.spec import FeatureRankerSpec
from ...model.postprocessing.calibration import CALIBRATION_TOP_K
from ...model.ranking.query_block import QueryBlock
from ...model.ranking.score_keys import unpack_keys
from ...model.ranking.top_k import TopKResult
from ...model.reranker.budget import apply_device_budget
from ...model.reranker.dataset import RerankerBatch, RerankerDataset, compute_loss
from ...model.reranker.ensemble import fit_ensemble_weights, rerank_result
from ...model.reranker.reranker import Reranker, build_reranker_network
from ...model.text.embedding_table import EmbeddingTable
from ...model.text.encoder_source import EncoderSource
from ...model.training.folds import FoldIndices, truncate_folds
from ...model.training.spec import DatasetFutures, TrainingObjective, TrainingSpec
from ...taxonomy.holdout import HoldoutSplit, build_holdout_split
from ...taxonomy.taxonomy import Taxonomy
from ..context import JobContext
from .training import run_fine_tuning_stage
from .training_inputs import TrainingInputs

_MAX_VALIDATION_QUERIES = 200
"""They only select the best epoch."""


def select_reranker_budget(inputs: TrainingInputs, executor: Executor) -> TrainingInputs:
    """Return `inputs` with the reranker's settings for the devices of `executor`. They are part of the model's id."""
    if not inputs.config.tuning:
        return inputs
    config = apply_device_budget(inputs.config, has_gpu=executor.gpu_count > 0)
    assert config.tuning
    cross_encoder = inputs.cross_encoder or EncoderSource.from_name(config.tuning.cross_encoder)
    return replace(inputs, config=config, cross_encoder=cross_encoder)


def fine_tune_reranker(
    inputs: TrainingInputs,
    context: JobContext,
    model: CompletionModel,
    training_taxonomy: Taxonomy,
    folds: list[FoldIndices],
    load_embeddings: Callable[[], EmbeddingTable],
) -> Reranker:
    """Fine-tune the retriever and the cross-encoder on the rankings of `model`, and export them.

    `training_taxonomy` lacks the validation concepts. `load_embeddings` covers it and its `folds`.
    """
    config, settings, executor = inputs.config, inputs.config.tuning, context.executor
    assert settings and settings.max_queries and inputs.cross_encoder, "select_reranker_budget sets these"
    folds = truncate_folds(folds, settings.max_queries)
    sources = [context.stage_encoder(inputs.encoder), context.stage_encoder(inputs.cross_encoder)]

    def submit_datasets() -> DatasetFutures[RerankerBatch]:
        embeddings = executor.submit_task(load_embeddings)
        shared_taxonomy = executor.put_object(training_taxonomy)
        submit_dataset = partial(
            executor.submit_task,
            _build_fold_dataset,
            model.spec,
            model.network,
            settings,
            embeddings,
            requires_gpu=True,
        )
        shuffled_nodes = np.random.default_rng(config.seed).permutation(inputs.validation_nodes)
        validation_fold = FoldIndices(inputs.validation_nodes, shuffled_nodes[:_MAX_VALIDATION_QUERIES])
        return DatasetFutures(
            validation=submit_dataset(inputs.taxonomy, validation_fold),
            training=[submit_dataset(shared_taxonomy, fold) for fold in folds],
        )

    spec = TrainingSpec(
        name=f"tuning-{inputs.id}",
        build_network=partial(build_reranker_network, sources, config, model.projection, trainable=True),
        objective=TrainingObjective(compute_loss),
        settings=settings.training,
        seed=config.seed,
        one_worker_per_device=True,
    )
    network = run_fine_tuning_stage(context, spec, submit_datasets, preparation_title="Listing positions")
    export_directory = context.output_directory.work_directory / f"tuned-{inputs.id}"
    return Reranker.export_network(network, sources, config, model.projection, export_directory)


def calibrate_ensemble(
    reranker: Reranker, job: RankingJob, validation_split: HoldoutSplit, block: QueryBlock
) -> tuple[Reranker, TopKResult]:
    """Fit the ensemble weights on the validation queries in `block`, which no component was trained on.

    Returns:
        `reranker` with those weights, and the queries' top positions as it ranks them.
    """
    result, component_scores = job.compute_component_scores(block)
    _, position_ids = unpack_keys(result.keys)
    is_positive = validation_split.get_true_positions(job.positions).contains_values(position_ids)
    weights = fit_ensemble_weights(result.keys, component_scores, is_positive)
    reranked_result = rerank_result(weights, result, component_scores, CALIBRATION_TOP_K)
    return replace(reranker, ensemble_weights=weights), reranked_result


def _build_fold_dataset(
    ranker_spec: FeatureRankerSpec,
    ranker_network: FeatureRankerNetwork,
    settings: RerankerSettings,
    embeddings: EmbeddingTable,
    taxonomy: Taxonomy,
    fold: FoldIndices,
) -> RerankerDataset:
    split = build_holdout_split(taxonomy, *fold)
    return RerankerDataset(ranker_spec, ranker_network, split, embeddings, settings)

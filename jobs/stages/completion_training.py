"""From validated inputs to a saved completion model: the stages that `train`, `complete` and `evaluate` share."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from ...core.executor import Future
from ...core.ragged import get_sorted_unique
from ...core.storage_path import StoragePath
from ...distributed.embedding import EmbeddingRequest
from ...distributed.ranking import RankingJob
from ...model.batch_ranker.weights import load_pretrained_weights
from ...model.completion_model import CompletionModel, build_model_spec
from ...model.config import FeatureRankerSettings
from ...model.corpus_paths import CorpusPathFile
from ...model.manifest import has_matching_model
from ...model.postprocessing.calibration import CALIBRATION_TOP_K
from ...model.postprocessing.validation_report import calibrate_on_validation_split
from ...model.ranking.partitioning import PositionFilter
from ...model.ranking.query_block import QueryBlock
from ...model.serialization import load_model, save_model
from ...model.spec import ModelSpec
from ...model.text.embedding_cache import EmbeddingCache
from ...model.text.embedding_table import EmbeddingTable
from ...model.text.projection import PCA_SAMPLE_SIZE, EmbeddingProjection
from ...model.text.sentences import Sentence, hash_sentences
from ...model.training.dataset import TrainingDataset
from ...model.training.folds import FoldIndices, sample_folds
from ...model.training.spec import DatasetFutures, TrainingSpec
from ...relations.extraction.corpus_index import write_corpus_index
from ...relations.extraction.path_store import PathStore
from ...taxonomy.holdout import build_holdout_split
from ...taxonomy.taxonomy import Taxonomy
from ..context import JobContext
from .embedding import run_embedding_stage
from .feedback import FeedbackInputs, attach_cached_feedback, compute_feedback_fingerprint
from .reranker_training import calibrate_ensemble, fine_tune_reranker, select_reranker_budget
from .training import run_training_stage
from .training_inputs import TrainingInputs


def train_and_save_model(
    inputs: TrainingInputs,
    context: JobContext,
    model_directory: StoragePath,
    extra_requests: Iterable[EmbeddingRequest] = (),
    feedback: FeedbackInputs = FeedbackInputs(),
) -> CompletionModel:
    """Train a model and save it, or reuse the one in `model_directory` if it was trained on the same inputs.

    `extra_requests` are embedded together with the taxonomy, so that the encoders start only once. `feedback` is
    saved with the model. Training does not read it, so other feedback saves the same weights again.
    """
    inputs = select_reranker_budget(inputs, context.executor)
    config, executor = inputs.config, context.executor
    cache = EmbeddingCache(context.output_directory.cache_directory, inputs.encoder, config.max_tokens)
    extra_requests = chain(
        [(cache, feedback.new_sentences)] if feedback.new_sentences else [], extra_requests
    )
    if has_matching_model(model_directory, "completion", inputs.id):
        context.progress.log_info(
            f"Reusing the model in {model_directory}: it was trained on this taxonomy with these settings."
        )
        model = load_model(model_directory)
        run_embedding_stage(context, model.encoder, config.max_tokens, extra_requests)
        if compute_feedback_fingerprint(model.feedback) == compute_feedback_fingerprint(feedback):
            return model
    else:
        model = _CompletionTraining(inputs, context).run_stages(extra_requests)
    model = attach_cached_feedback(model, feedback, cache, executor)
    context.output_directory.remove_completion_marker()
    save_model(model, model_directory, executor)
    return load_model(model_directory)  # This job then ranks with exactly what later jobs will load.


def get_model_metadata(model: CompletionModel, concepts_fingerprint: str | None = None) -> dict[str, Any]:
    """Return the entries of `run.json` that identify the model and the inputs."""
    fingerprints = {
        "taxonomy": model.taxonomy.fingerprint,
        "concepts": concepts_fingerprint,
        "encoder": model.encoder.revision,
    }
    if model.feedback:
        fingerprints["feedback"] = compute_feedback_fingerprint(model.feedback)
    return {"model": model.id, "settings": model.config.model_dump(), "fingerprints": fingerprints}


class _CompletionTraining:
    """The stages of training. The taxonomy's embeddings go from storage to the workers, not through the driver."""

    _embeddings: Future[EmbeddingTable]
    """The projected embeddings of the taxonomy and of all its folds. `_embed_taxonomy` sets it."""

    def __init__(self, inputs: TrainingInputs, context: JobContext) -> None:
        self.inputs, self.context, self.config = inputs, context, inputs.config
        self.corpus = self._index_corpus(inputs.path_store) if inputs.path_store else None
        self.spec = build_model_spec(self.config, self.corpus)
        self.cache = EmbeddingCache(
            context.output_directory.cache_directory, inputs.encoder, self.config.max_tokens
        )
        self.validation_split = build_holdout_split(inputs.taxonomy, inputs.validation_nodes)
        self.training_taxonomy = self.validation_split.taxonomy
        self.folds: list[FoldIndices] = []
        if inputs.is_trainable and not self.config.is_cosine:
            self.folds = sample_folds(self.training_taxonomy.graph, self.config.episodes, self.config.seed)

    def run_stages(self, extra_requests: Iterable[EmbeddingRequest]) -> CompletionModel:
        """Embed, train, fine-tune and calibrate, as far as the inputs and the settings call for."""
        model = self._embed_taxonomy(extra_requests)
        if not self.inputs.is_trainable:
            self.context.progress.log_warning(
                "Too few concepts have a parent to train on. Positions are ranked by cosine similarity alone."
            )
            return model
        if self.folds:
            model = self._train_network(model)
            if isinstance(self.config.network, FeatureRankerSettings) and self.config.network.batch_ranking:
                model = replace(model, batch_weights=load_pretrained_weights())
        if self.config.tuning:
            reranker = fine_tune_reranker(
                self.inputs,
                self.context,
                model,
                self.training_taxonomy,
                self.folds,
                self._embeddings.get_result,
            )
            model = replace(model, reranker=reranker)
        return self._calibrate_model(model)

    def _index_corpus(self, path_store: PathStore) -> CorpusPathFile:
        context = self.context
        corpus = CorpusPathFile(context.output_directory.work_directory / "corpus.safetensors")
        with context.run_stage("Reading paths", "pairs") as stage:
            stage.item_count = context.executor.run_task(
                write_corpus_index,
                context.stage_path_store(path_store),
                self.inputs.taxonomy.concepts.names,
                corpus,
            )
        if not stage.item_count:
            context.progress.log_warning(
                f"No path in {path_store.directory} leads to a concept of the taxonomy, so the paths have no effect."
            )
        return corpus

    def _embed_taxonomy(self, extra_requests: Iterable[EmbeddingRequest]) -> CompletionModel:
        """Embed the sentences of the taxonomy and of all its folds, and return an untrained model."""
        inputs, config, executor = self.inputs, self.config, self.context.executor
        taxonomy_sentences = self.spec.build_node_sentences(inputs.taxonomy)
        fold_taxonomies = (build_holdout_split(self.training_taxonomy, *fold).taxonomy for fold in self.folds)
        fold_sentences = map(self.spec.build_node_sentences, chain([self.training_taxonomy], fold_taxonomies))
        all_sentences = list(dict.fromkeys(chain(taxonomy_sentences, chain.from_iterable(fold_sentences))))
        requests = chain([(self.cache, all_sentences)], extra_requests)
        run_embedding_stage(self.context, inputs.encoder, config.max_tokens, requests)

        taxonomy_keys = get_sorted_unique(hash_sentences(taxonomy_sentences))
        # The keys are hashes, so the smallest ones are a random sample.
        sample = executor.submit_task(self.cache.load_embeddings, taxonomy_keys[:PCA_SAMPLE_SIZE])
        projection = executor.run_task(EmbeddingProjection.fit, sample, config.dimensions)
        # All later stages select from this table, so the cache is read and projected only here.
        self._embeddings = executor.submit_task(
            self.cache.load_embeddings, hash_sentences(all_sentences), projection
        )
        torch.manual_seed(config.seed)
        return CompletionModel(
            inputs.id,
            config,
            inputs.encoder,
            projection,
            self.spec.build_network(len(projection.basis)).eval(),
            inputs.taxonomy,
            partial(_select_embeddings, self._embeddings, taxonomy_keys),
            corpus=self.corpus,
        )

    def _train_network(self, model: CompletionModel) -> CompletionModel:
        inputs, executor = self.inputs, self.context.executor

        def submit_datasets() -> DatasetFutures[Any]:
            training_taxonomy = executor.put_object(self.training_taxonomy)
            submit_dataset = partial(executor.submit_task, _build_fold_dataset, self.spec, self._embeddings)
            validation_fold = FoldIndices(inputs.validation_nodes, inputs.validation_nodes)
            return DatasetFutures(
                validation=submit_dataset(inputs.taxonomy, validation_fold),
                training=[submit_dataset(training_taxonomy, fold) for fold in self.folds],
            )

        training_spec = TrainingSpec(
            name=f"training-{inputs.id}",
            build_network=partial(self.spec.build_network, len(model.projection.basis)),
            objective=self.spec.objective,
            settings=self.config.training,
            seed=self.config.seed,
            one_worker_per_device=not self.config.uses_feature_ranker,
        )
        result = run_training_stage(
            self.context,
            training_spec,
            submit_datasets,
            preparation_title="Preparing examples",
            training_title="Training",
        )
        model.network.load_state_dict(result.weights, assign=True)
        return replace(model, validation_metrics=result.validation_errors)

    def _calibrate_model(self, model: CompletionModel) -> CompletionModel:
        """Rank the validation queries, and fit the ensemble weights and the confidences on the result."""
        executor, queries = self.context.executor, self.validation_split.queries
        with self.context.run_stage("Calibrating", "concepts") as stage:
            node_sentences = self.spec.build_node_sentences(self.training_taxonomy)
            load_node_embeddings = self._make_embedding_loader(node_sentences)
            job = RankingJob(
                executor,
                replace(model, taxonomy=self.training_taxonomy, load_embeddings=load_node_embeddings),
                PositionFilter(),
            )
            query_sentences = self.spec.build_query_sentences(queries)
            load_query_embeddings = self._make_embedding_loader(query_sentences)
            block = QueryBlock(queries, executor.run_task(load_query_embeddings))
            if model.reranker:
                reranker, result = calibrate_ensemble(model.reranker, job, self.validation_split, block)
            else:
                reranker, result = None, job.rank_block(block, CALIBRATION_TOP_K)
            calibration, report = calibrate_on_validation_split(self.validation_split, job.positions, result)
            stage.item_count = len(queries)
        return replace(model, calibration=calibration, validation_report=report, reranker=reranker)

    def _make_embedding_loader(self, sentences: list[Sentence]) -> Callable[[], EmbeddingTable]:
        return partial(_select_embeddings, self._embeddings, get_sorted_unique(hash_sentences(sentences)))


def _select_embeddings(embeddings: Future[EmbeddingTable], sorted_keys: np.ndarray) -> EmbeddingTable:
    return EmbeddingTable(sorted_keys, embeddings.get_result()[sorted_keys])


def _build_fold_dataset(
    spec: ModelSpec, embeddings: EmbeddingTable, taxonomy: Taxonomy, fold: FoldIndices
) -> TrainingDataset[Any]:
    return spec.build_dataset(build_holdout_split(taxonomy, *fold), embeddings)

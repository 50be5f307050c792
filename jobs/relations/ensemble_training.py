"""Trains a relation model: its features, the classifier, the optional pair encoder and the ensemble weights."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.hashing import compute_fingerprint
from ...model.training.spec import DatasetFutures, TrainingSpec
from ...relations.config import RelationConfig
from ...relations.extraction.path_store import PathCount, WordPair
from ...relations.models.classifier import RelationClassifier
from ...relations.models.dataset import (
    RELATION_OBJECTIVE,
    RelationBatch,
    RelationDataset,
    compute_logits,
    compute_weighted_f1,
)
from ...relations.models.pair_features import (
    ClassifierVocabulary,
    PairBatch,
    PairFeatures,
    build_pair_features,
    list_unique_terms,
)
from ...relations.models.path_model import PathModel
from ...relations.predictor import RelationEnsemble, fit_ensemble_weights
from ..context import JobContext
from ..stages.training import run_training_stage
from .feature_stages import (
    CorpusPaths,
    WordEmbeddings,
    build_classifier_vocabulary,
    embed_words,
    get_or_train_path_model,
    read_corpus_paths,
)
from .pair_encoder_training import train_pair_encoder
from .training_inputs import RelationTrainingInputs


class SearchTrial(NamedTuple):
    """The classifier trained with one combination of the `search` settings."""

    config: RelationConfig
    classifier: RelationClassifier
    validation_error: float
    validation_logits: np.ndarray
    """[validation_pair_count, relation_count]"""


@dataclass(frozen=True)
class _FeatureSources:
    """What all search trials compute their features from."""

    corpus: CorpusPaths
    vocabulary: ClassifierVocabulary
    embeddings: WordEmbeddings
    path_model: PathModel | None

    def build_features(
        self, pairs: list[WordPair], paths_by_pair: list[list[PathCount]], config: RelationConfig
    ) -> PairFeatures:
        word_vectors = self.embeddings.compute_vectors(list_unique_terms(pairs))
        return build_pair_features(
            pairs, word_vectors, paths_by_pair, self.vocabulary, config, self.path_model
        )


def train_ensemble(inputs: RelationTrainingInputs, context: JobContext) -> RelationEnsemble:
    """Run all training stages, and return the model. It refers to files in the job's work directory."""
    sources = _prepare_feature_sources(inputs, context)
    best_trial = _search_classifiers(inputs, context, sources)
    component_logits = [best_trial.validation_logits]
    pair_encoder = None
    if inputs.config.pair_encoder:
        pair_encoder, pair_encoder_logits = train_pair_encoder(inputs, context)
        component_logits.append(pair_encoder_logits)

    stacked_logits = np.stack(component_logits, 2)
    ensemble_weights = fit_ensemble_weights(stacked_logits, inputs.validation_labels)
    predictions = (stacked_logits @ ensemble_weights).argmax(1)
    return RelationEnsemble(
        id=inputs.id,
        config=best_trial.config,
        relations=inputs.relations,
        word_vector_source=sources.embeddings.source,
        projection=sources.embeddings.projection,
        vocabulary=sources.vocabulary,
        classifier=best_trial.classifier,
        path_store=sources.corpus.store,
        path_model=sources.path_model,
        pair_encoder=pair_encoder,
        ensemble_weights=ensemble_weights,
        validation_f1=compute_weighted_f1(inputs.validation_labels, predictions, len(inputs.relations)),
    )


def _prepare_feature_sources(inputs: RelationTrainingInputs, context: JobContext) -> _FeatureSources:
    corpus = read_corpus_paths(inputs, context)
    vocabulary = build_classifier_vocabulary(inputs, corpus)
    embeddings = embed_words(inputs, context, corpus, vocabulary)
    path_model = None
    if inputs.config.has_path_model:
        path_model = get_or_train_path_model(inputs, context, corpus, embeddings)
    return _FeatureSources(corpus, vocabulary, embeddings, path_model)


def _search_classifiers(
    inputs: RelationTrainingInputs, context: JobContext, sources: _FeatureSources
) -> SearchTrial:
    """Return the trial with the lowest validation error."""
    configs = inputs.config.expand_search_grid()
    trials = (
        _train_classifier(inputs, context, sources, config, f" {trial_number}" if len(configs) > 1 else "")
        for trial_number, config in enumerate(configs, 1)
    )
    return min(trials, key=lambda trial: trial.validation_error)


def _train_classifier(
    inputs: RelationTrainingInputs,
    context: JobContext,
    sources: _FeatureSources,
    config: RelationConfig,
    title_suffix: str,
) -> SearchTrial:
    """`title_suffix` distinguishes this trial's stages from those of other trials."""
    corpus, vocabulary, embeddings = sources.corpus, sources.vocabulary, sources.embeddings
    validation_features = sources.build_features(inputs.validation.pairs, corpus.validation_paths, config)

    def submit_datasets() -> DatasetFutures[RelationBatch[PairBatch]]:
        training_features = sources.build_features(inputs.training.pairs, corpus.training_paths, config)
        return DatasetFutures(
            validation=context.executor.put_object(
                RelationDataset(validation_features, inputs.validation_labels)
            ),
            training=[
                context.executor.put_object(RelationDataset(training_features, inputs.training_labels))
            ],
        )

    lemma_vectors = embeddings.compute_vectors(vocabulary.lemmas)
    spec = TrainingSpec(
        name=f"classifier-{compute_fingerprint(inputs.id, config.model_dump())}",
        build_network=partial(
            RelationClassifier,
            config,
            vocabulary,
            embeddings.embedding_size,
            len(inputs.relations),
            lemma_vectors,
        ),
        objective=RELATION_OBJECTIVE,
        settings=config.training,
        seed=config.seed,
        one_worker_per_device=True,
    )
    result = run_training_stage(
        context,
        spec,
        submit_datasets,
        preparation_title=f"Preparing examples{title_suffix}",
        training_title=f"Training{title_suffix}",
    )
    classifier = spec.build_network().eval()
    classifier.load_state_dict(result.weights)
    validation_logits = compute_logits(classifier, validation_features)
    return SearchTrial(config, classifier, min(result.validation_errors), validation_logits)

"""The stages of `relations train` that produce the classifier's inputs: paths, word vectors and the path model."""

from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import numpy as np

from ...core.artifact_store import ArtifactStore
from ...core.errors import InputError
from ...core.storage_path import StoragePath
from ...core.tensor_io import write_arrays
from ...model.text.embedding_cache import EmbeddingCache
from ...model.text.embedding_table import EmbeddingTable
from ...model.text.encoder_source import EncoderSource
from ...model.text.projection import PCA_SAMPLE_SIZE, EmbeddingProjection
from ...model.text.sentences import hash_sentences
from ...model.training.spec import DatasetFutures, TrainingObjective, TrainingSpec
from ...relations.config import RelationConfig
from ...relations.extraction.path_store import PathCount, PathStore
from ...relations.models.pair_features import ClassifierVocabulary, list_unique_terms
from ...relations.models.path_dataset import (
    PathTripleBatch,
    PathTripleDataset,
    PathVocabulary,
    build_path_dataset,
    compute_negative_sampling_loss,
)
from ...relations.models.path_model import PathModel, PathNetwork
from ...relations.models.word_vectors import MAX_TOKENS, build_word_sentences, compute_word_vectors
from ...relations.serialization import load_path_model, save_path_model
from ..context import JobContext
from ..stages.embedding import run_embedding_stage
from ..stages.training import run_training_stage
from .training_inputs import RelationTrainingInputs

_MIN_TRIPLE_COUNT = 10


@dataclass(frozen=True)
class CorpusPaths:
    """What training reads from the path store. Without a store, no pair has a path."""

    store: PathStore | None
    """At a location that every worker can read."""
    training_paths: list[list[PathCount]]
    validation_paths: list[list[PathCount]]
    vocabulary: PathVocabulary | None
    """Present if the preset requires paths."""


@dataclass(frozen=True)
class WordEmbeddings:
    """The vectors of all words that training uses."""

    source: EncoderSource | StoragePath
    """Where the trained model gets the vectors of other words."""
    table: EmbeddingTable
    projection: EmbeddingProjection

    @property
    def embedding_size(self) -> int:
        """The size of a projected vector."""
        return len(self.projection.basis)

    def compute_vectors(self, words: list[str]) -> np.ndarray:
        """Return [word_count, embedding_size]."""
        return compute_word_vectors(self.table, self.projection, words)


def read_corpus_paths(inputs: RelationTrainingInputs, context: JobContext) -> CorpusPaths:
    """Look up the paths of the training and validation pairs, and the corpus's most frequent words and paths."""
    config, executor = inputs.config, context.executor
    training_pairs, validation_pairs = inputs.training.pairs, inputs.validation.pairs
    if not inputs.path_store:
        return CorpusPaths(None, [[] for _ in training_pairs], [[] for _ in validation_pairs], None)
    store = context.stage_path_store(inputs.path_store)
    with context.run_stage("Reading paths", "pairs") as stage:
        paths_future = executor.submit_task(PathStore.find_paths, store, training_pairs + validation_pairs)
        vocabulary = None
        if config.requires_paths:
            vocabulary = executor.run_task(PathVocabulary.from_store, store, config.path_model)
        [paths_by_pair] = executor.iter_results([paths_future])
        stage.item_count = len(paths_by_pair)
    training_paths, validation_paths = (
        paths_by_pair[: len(training_pairs)],
        paths_by_pair[len(training_pairs) :],
    )
    context.progress.log_info(
        f"{sum(map(bool, training_paths)):,} of the {len(training_pairs):,} training pairs have a path."
    )
    if vocabulary and not vocabulary.paths:
        raise InputError(
            f"{inputs.path_store.directory} has no path, and the preset '{config.preset}' needs some. "
            "Extract from more text, or with a lower --min-count."
        )
    return CorpusPaths(store, training_paths, validation_paths, vocabulary)


def build_classifier_vocabulary(inputs: RelationTrainingInputs, corpus: CorpusPaths) -> ClassifierVocabulary:
    """Return the vocabulary of the training pairs, their paths, and every path that +Aug can add."""
    paths = [path_count.path for path_counts in corpus.training_paths for path_count in path_counts]
    if corpus.vocabulary and inputs.config.classifier.added_paths:
        paths += corpus.vocabulary.paths
    return ClassifierVocabulary.from_training_data(inputs.training.pairs, paths)


def embed_words(
    inputs: RelationTrainingInputs, context: JobContext, corpus: CorpusPaths, vocabulary: ClassifierVocabulary
) -> WordEmbeddings:
    """Embed the words of the pairs, of their paths and of the corpus vocabulary, and fit the projection."""
    # A projection that is fitted on the corpus alone lets all datasets share one path model.
    projection_words = corpus.vocabulary.words if corpus.vocabulary else vocabulary.words
    source: EncoderSource | StoragePath
    if isinstance(inputs.word_vector_source, EmbeddingTable):
        table = inputs.word_vector_source
        source = context.output_directory.work_directory / "words.safetensors"
        write_arrays(table.to_arrays(), source)
    else:
        source = inputs.word_vector_source
        pair_words = list_unique_terms(inputs.training.pairs + inputs.validation.pairs)
        table = _encode_words(context, source, [*projection_words, *pair_words, *vocabulary.lemmas])
    return WordEmbeddings(source, table, _fit_projection(table, projection_words, inputs.config.dimensions))


def get_or_train_path_model(
    inputs: RelationTrainingInputs,
    context: JobContext,
    corpus: CorpusPaths,
    embeddings: WordEmbeddings,
) -> PathModel:
    """Return the path model from the cache directory, where other presets and datasets find it too."""
    config = inputs.config
    artifact = ArtifactStore(context.output_directory.cache_directory).get_artifact(
        "path-models",
        version("taxograft"),
        inputs.fingerprints["paths"],
        inputs.fingerprints["words"],
        config.dimensions,
        config.seed,
        config.path_model.model_dump(),
    )

    def train_and_save(directory: StoragePath) -> None:
        path_model = _train_path_model(f"path-model-{artifact.key}", config, context, corpus, embeddings)
        save_path_model(path_model, directory)

    return load_path_model(
        artifact.get_or_create(train_and_save), config.path_model, embeddings.embedding_size
    )


def _encode_words(context: JobContext, source: EncoderSource, words: list[str]) -> EmbeddingTable:
    cache = EmbeddingCache(context.output_directory.cache_directory, source, MAX_TOKENS)
    sentences = build_word_sentences(words)
    run_embedding_stage(context, source, MAX_TOKENS, [(cache, sentences)])
    return cache.load_embeddings(hash_sentences(sentences))


def _fit_projection(table: EmbeddingTable, words: list[str], dimensions: int) -> EmbeddingProjection:
    keys = np.intersect1d(hash_sentences(build_word_sentences(words[:PCA_SAMPLE_SIZE])), table.keys)
    if not len(keys):
        raise InputError(
            f"--vectors has none of the words, such as {words[0]!r}. Pass vectors of their language."
        )
    return EmbeddingProjection.fit(EmbeddingTable(keys, table[keys]), dimensions)


def _train_path_model(
    run_name: str,
    config: RelationConfig,
    context: JobContext,
    corpus: CorpusPaths,
    embeddings: WordEmbeddings,
) -> PathModel:
    store, vocabulary, settings, executor = (
        corpus.store,
        corpus.vocabulary,
        config.path_model,
        context.executor,
    )
    assert store and vocabulary, "a preset with a path model requires paths"

    def submit_datasets() -> DatasetFutures[PathTripleBatch]:
        word_vectors = embeddings.compute_vectors(vocabulary.words)
        dataset = executor.submit_task(
            build_path_dataset, store, vocabulary, word_vectors, settings, config.seed
        )
        if executor.run_task(len, dataset) < _MIN_TRIPLE_COUNT:
            raise InputError(
                f"{store.directory} has too few paths between known words to learn from. Extract from more text."
            )
        return DatasetFutures(
            validation=executor.submit_task(PathTripleDataset.get_validation_split, dataset),
            training=[executor.submit_task(PathTripleDataset.get_training_split, dataset)],
        )

    spec = TrainingSpec(
        name=run_name,
        build_network=partial(PathNetwork, embeddings.embedding_size, settings.size, len(vocabulary.paths)),
        objective=TrainingObjective(compute_negative_sampling_loss),
        settings=settings.training,
        seed=config.seed,
        one_worker_per_device=True,
    )
    result = run_training_stage(
        context, spec, submit_datasets, preparation_title="Sampling triples", training_title="Learning paths"
    )
    network = spec.build_network()
    network.load_state_dict(result.weights)
    return PathModel(network, vocabulary.paths, vocabulary.phrases)

"""Saves and loads a relation model. Loading unpickles nothing.

The file names and manifest keys in this module are a stored format, and are independent of attribute names.
"""

import json

import pyarrow as pa

from ..core.parquet_io import read_parquet, write_parquet
from ..core.storage_path import StoragePath
from ..core.tensor_io import read_arrays, read_weights, write_arrays, write_weights
from ..model.manifest import Manifest, open_model_reader, open_model_writer, read_encoder, write_encoder
from ..model.text.encoder_source import EncoderSource
from ..model.text.projection import read_projection
from ..model.verified_path import VerifiedPath
from .config import PathModelSettings, RelationConfig
from .extraction.path_store import PathStore
from .models.classifier import RelationClassifier
from .models.pair_features import ClassifierVocabulary
from .models.path_model import PathModel, PathNetwork
from .predictor import PairEncoderWeights, RelationEnsemble

_NETWORK_FILE = "network.safetensors"
_PROJECTION_FILE = "space.safetensors"
_WORD_VECTORS_FILE = "words.safetensors"
_HEAD_FILE = "head.safetensors"
_VOCABULARY_FILE = "vocabulary.json"
_PATH_VOCABULARY_FILE = "paths.parquet"
_ENCODER_DIRECTORY = "encoder"
_PAIR_ENCODER_DIRECTORY = "pair_encoder"
_PATH_MODEL_DIRECTORY = "path_model"
_PATH_STORE_DIRECTORY = "paths"


def save_relation_model(ensemble: RelationEnsemble, model_directory: StoragePath) -> None:
    """Save `ensemble` in the current format, with a copy of its path store, in which new pairs are looked up."""
    with open_model_writer(model_directory, "relations") as (data_directory, manifest):
        write_weights(ensemble.classifier, data_directory / _NETWORK_FILE)
        write_arrays(ensemble.projection.to_arrays(), data_directory / _PROJECTION_FILE)
        _write_vocabulary(ensemble.vocabulary, data_directory / _VOCABULARY_FILE)
        if isinstance(ensemble.word_vector_source, StoragePath):
            ensemble.word_vector_source.copy_to(data_directory / _WORD_VECTORS_FILE)
        else:
            manifest["encoder"] = write_encoder(
                ensemble.word_vector_source, data_directory / _ENCODER_DIRECTORY
            )
        if ensemble.path_store:
            ensemble.path_store.copy_to(data_directory / _PATH_STORE_DIRECTORY)
            manifest["paths"] = ensemble.path_store.id
        if ensemble.path_model:
            save_path_model(ensemble.path_model, data_directory / _PATH_MODEL_DIRECTORY)
        if ensemble.pair_encoder:
            manifest["pair_encoder"] = _write_pair_encoder(ensemble.pair_encoder, data_directory)
        manifest |= {
            "id": ensemble.id,
            "config": ensemble.config.model_dump(),
            "relations": ensemble.relations,
            "blend": ensemble.ensemble_weights,
            "validation_f1": ensemble.validation_f1,
        }


def load_relation_model(model_directory: StoragePath) -> RelationEnsemble:
    """Load a model of any format. Its word vectors and path store are read, and verified, when first needed."""
    with open_model_reader(model_directory, "relations") as (data_directory, manifest):
        config = RelationConfig.model_validate(manifest["config"])
        projection = read_projection(data_directory / _PROJECTION_FILE)
        embedding_size = len(projection.basis)
        vocabulary = _read_vocabulary(data_directory / _VOCABULARY_FILE)
        classifier = RelationClassifier(config, vocabulary, embedding_size, len(manifest["relations"]))
        path_store = path_model = pair_encoder = None
        if "paths" in manifest:
            path_store = PathStore.from_directory(data_directory / _PATH_STORE_DIRECTORY)
        if config.has_path_model:
            path_model = load_path_model(
                data_directory / _PATH_MODEL_DIRECTORY, config.path_model, embedding_size
            )
        if "pair_encoder" in manifest:
            pair_encoder = _read_pair_encoder(manifest["pair_encoder"], data_directory)
        return RelationEnsemble(
            id=manifest["id"],
            config=config,
            relations=manifest["relations"],
            word_vector_source=_read_word_vector_source(manifest, data_directory),
            projection=projection,
            vocabulary=vocabulary,
            classifier=read_weights(classifier, data_directory / _NETWORK_FILE),
            path_store=path_store,
            path_model=path_model,
            pair_encoder=pair_encoder,
            ensemble_weights=tuple(manifest["blend"]),
            validation_f1=manifest["validation_f1"],
        )


def save_path_model(path_model: PathModel, directory: StoragePath) -> None:
    """Write the path vocabulary and the weights to `directory`."""
    vocabulary = pa.table({"path": path_model.paths, "phrase": path_model.phrases})
    write_parquet([vocabulary], directory / _PATH_VOCABULARY_FILE)
    write_weights(path_model.network, directory / _NETWORK_FILE)


def load_path_model(directory: StoragePath, settings: PathModelSettings, embedding_size: int) -> PathModel:
    """Read what `save_path_model` wrote. `embedding_size` is the size of the projected word vectors."""
    vocabulary = read_parquet(directory / _PATH_VOCABULARY_FILE)
    network = read_weights(
        PathNetwork(embedding_size, settings.size, len(vocabulary)), directory / _NETWORK_FILE
    )
    return PathModel(network, vocabulary["path"].to_pylist(), vocabulary["phrase"].to_pylist())


def _write_vocabulary(vocabulary: ClassifierVocabulary, file: StoragePath) -> None:
    file.write_bytes(json.dumps({"words": vocabulary.words, "parts": vocabulary.step_components}).encode())


def _read_vocabulary(file: StoragePath) -> ClassifierVocabulary:
    content = json.loads(file.read_bytes())
    return ClassifierVocabulary(words=content["words"], step_components=content["parts"])


def _read_word_vector_source(manifest: Manifest, data_directory: VerifiedPath) -> EncoderSource | StoragePath:
    if "encoder" in manifest:
        return read_encoder(manifest["encoder"], data_directory / _ENCODER_DIRECTORY)
    file = data_directory / _WORD_VECTORS_FILE
    read_arrays(file.without_verification(), lambda _: False)  # Detects truncation from the header alone.
    return file


def _write_pair_encoder(pair_encoder: PairEncoderWeights, data_directory: StoragePath) -> Manifest:
    """Write the pair encoder's files, and return its manifest entry."""
    write_arrays(pair_encoder.head_weights, data_directory / _HEAD_FILE)
    return write_encoder(pair_encoder.source, data_directory / _PAIR_ENCODER_DIRECTORY)


def _read_pair_encoder(entry: Manifest, data_directory: VerifiedPath) -> PairEncoderWeights:
    source = read_encoder(entry, data_directory / _PAIR_ENCODER_DIRECTORY)
    return PairEncoderWeights(source, read_arrays(data_directory / _HEAD_FILE))

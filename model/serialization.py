"""Saves and loads a completion model. Loading unpickles nothing.

The file names and manifest keys in this module are a stored format, and are independent of attribute names.
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np
import pyarrow as pa

from ..core.executor import Executor, LocalExecutor
from ..core.parquet_io import read_parquet, write_parquet
from ..core.ragged import RaggedArray
from ..core.storage_path import StoragePath
from ..core.tensor_io import read_arrays, read_weights, write_arrays, write_weights
from ..taxonomy.concepts import Concepts
from ..taxonomy.graph import Graph
from ..taxonomy.taxonomy import Taxonomy
from .batch_ranker.weights import BatchRankerWeights
from .completion_model import CompletionModel, build_model_spec
from .config import Config, FeatureRankerSettings
from .corpus_paths import CorpusPathFile
from .feature_ranker.concept_index import StoredConceptIndex, compute_index_key
from .feedback import DecidedPosition, Feedback, QueryDecision
from .manifest import Manifest, open_model_reader, open_model_writer, read_encoder, write_encoder
from .postprocessing.calibration import Calibration
from .postprocessing.validation_report import ValidationReport
from .reranker.reranker import ENCODER_NAMES, Reranker
from .text.embedding_table import EmbeddingTable, read_embedding_table
from .text.projection import EmbeddingProjection, read_projection
from .verified_path import VerifiedPath

_TAXONOMY_FILE = "taxonomy.parquet"
_NETWORK_FILE = "network.safetensors"
_VECTORS_FILE = "vectors.safetensors"
_HEADS_FILE = "heads.safetensors"
_CORPUS_FILE = "corpus.safetensors"
_FEEDBACK_FILE = "feedback.parquet"
_FEEDBACK_VECTORS_FILE = "feedback.safetensors"
_ENCODER_DIRECTORY = "encoder"
_INDEX_DIRECTORY = "index"
_POSITIONS_TYPE = pa.list_(pa.struct({"parent_id": pa.string(), "child_id": pa.string()}))
_DECISION_TYPE = pa.struct(
    {"accepted": _POSITIONS_TYPE, "rejected": _POSITIONS_TYPE, "applied_id": pa.string()}
)


def save_model(
    model: CompletionModel, model_directory: StoragePath, executor: Executor = LocalExecutor()
) -> None:
    """Save `model` in the current format. A task on `executor` writes the vectors, which can be large."""
    with open_model_writer(model_directory, "completion") as (data_directory, manifest):
        _write_taxonomy(model.taxonomy, data_directory / _TAXONOMY_FILE)
        write_weights(model.network, data_directory / _NETWORK_FILE)
        executor.run_task(
            _write_vectors, model.load_embeddings, model.projection, data_directory / _VECTORS_FILE
        )
        if model.corpus:
            model.corpus.path.copy_to(data_directory / _CORPUS_FILE)
        if model.feedback:
            _write_feedback(model.feedback, data_directory)
        manifest |= {
            "id": model.id,
            "config": model.config.model_dump(),
            "encoder": write_encoder(model.encoder, data_directory / _ENCODER_DIRECTORY),
            "calibration": _serialize_calibration(model.calibration),
            "forecast": _serialize_validation_report(model.validation_report),
            "validation_errors": model.validation_metrics,
            "reranker": _write_reranker(model.reranker, data_directory) if model.reranker else None,
            "corpus": bool(model.corpus),
            "batch_ranker": model.batch_weights and asdict(model.batch_weights),
            "feedback": bool(model.feedback),
            "index": _write_index(model, data_directory / _INDEX_DIRECTORY, executor),
        }


def load_model(model_directory: StoragePath) -> CompletionModel:
    """Load a model of any format. Its vectors and corpus paths are read, and verified, when first needed."""
    with open_model_reader(model_directory, "completion") as (data_directory, manifest):
        config = Config.model_validate(manifest["config"])
        vectors_file = data_directory / _VECTORS_FILE
        # The projection shares a file with the vectors, which are verified before anything is ranked.
        projection = read_projection(vectors_file.without_verification())
        corpus = _open_corpus(data_directory / _CORPUS_FILE) if manifest.get("corpus") else None
        network = build_model_spec(config, corpus).build_network(len(projection.basis))
        reranker_entry, batch_entry = manifest.get("reranker"), manifest.get("batch_ranker")
        return CompletionModel(
            id=manifest["id"],
            config=config,
            encoder=read_encoder(manifest["encoder"], data_directory / _ENCODER_DIRECTORY),
            projection=projection,
            network=read_weights(network, data_directory / _NETWORK_FILE),
            taxonomy=_read_taxonomy(data_directory / _TAXONOMY_FILE),
            load_embeddings=partial(read_embedding_table, vectors_file),
            calibration=_parse_calibration(manifest["calibration"]),
            validation_report=_parse_validation_report(manifest["forecast"]),
            validation_metrics=manifest["validation_errors"],
            reranker=_read_reranker(reranker_entry, config, projection, data_directory)
            if reranker_entry
            else None,
            corpus=corpus,
            batch_weights=BatchRankerWeights(**batch_entry) if batch_entry else None,
            feedback=_read_feedback(data_directory) if manifest.get("feedback") else None,
            stored_index=StoredConceptIndex(data_directory / _INDEX_DIRECTORY, manifest["index"])
            if manifest.get("index")
            else None,
        )


def load_sentence_keys(model_directory: StoragePath) -> np.ndarray:
    """Return the sorted keys, [sentence_count], of the sentences whose vectors the model stores."""
    with open_model_reader(model_directory, "completion") as (data_directory, _):
        vectors_file = (data_directory / _VECTORS_FILE).without_verification()
        return read_arrays(vectors_file, lambda name: name == "keys")["keys"]


def _write_taxonomy(taxonomy: Taxonomy, file: StoragePath) -> None:
    parents = taxonomy.graph.parents
    # The last row belongs to the virtual root, which is not a concept.
    parent_column = pa.LargeListArray.from_arrays(parents.starts[:-1], parents.values)
    write_parquet([taxonomy.concepts.to_table().append_column("parents", parent_column)], file)


def _read_taxonomy(file: StoragePath) -> Taxonomy:
    table = read_parquet(file)
    parent_column = table["parents"].combine_chunks()
    parents = RaggedArray(parent_column.offsets.to_numpy(), parent_column.values.to_numpy())
    return Taxonomy(Concepts.from_table(table), Graph(len(table), parents.values, parents.row_indices))


def _write_vectors(
    load_embeddings: Callable[[], EmbeddingTable], projection: EmbeddingProjection, file: StoragePath
) -> None:
    write_arrays(load_embeddings().to_arrays() | projection.to_arrays(), file)


def _write_index(model: CompletionModel, directory: StoragePath, executor: Executor) -> str | None:
    """Write the concept index if the architecture has one, and return its key."""
    settings = model.config.network
    if not isinstance(settings, FeatureRankerSettings):
        return None
    stored_index = StoredConceptIndex(
        directory, compute_index_key(model.taxonomy, settings, model.config.seed)
    )
    executor.run_task(stored_index.write_index, model.submit_concept_index(executor))
    return stored_index.key


def _write_feedback(feedback: Feedback, data_directory: StoragePath) -> None:
    decision_column = pa.array(feedback.decisions, _DECISION_TYPE)
    table = feedback.concepts.to_table().append_column("decision", decision_column)
    write_parquet([table], data_directory / _FEEDBACK_FILE)
    write_arrays(feedback.embeddings.to_arrays(), data_directory / _FEEDBACK_VECTORS_FILE)


def _read_feedback(data_directory: StoragePath) -> Feedback:
    table = read_parquet(data_directory / _FEEDBACK_FILE)
    decisions = [
        QueryDecision(
            tuple(DecidedPosition(**position) for position in entry["accepted"]),
            tuple(DecidedPosition(**position) for position in entry["rejected"]),
            entry["applied_id"],
        )
        for entry in table["decision"].to_pylist()
    ]
    embeddings = read_embedding_table(data_directory / _FEEDBACK_VECTORS_FILE)
    return Feedback(Concepts.from_table(table), decisions, embeddings)


def _open_corpus(file: VerifiedPath) -> CorpusPathFile:
    # Detects truncation from the header alone.
    CorpusPathFile.from_existing_path(file.without_verification())
    return CorpusPathFile(file)


def _serialize_calibration(calibration: Calibration) -> Manifest:
    return {
        "position": calibration.position_weights,
        "parent": calibration.parent_weights,
        "familiar_cosine": calibration.in_distribution_cosine,
        "consistent": calibration.is_consistent,
    }


def _parse_calibration(entry: Manifest) -> Calibration:
    return Calibration(
        position_weights=entry["position"],
        parent_weights=entry["parent"],
        in_distribution_cosine=entry["familiar_cosine"],
        is_consistent=entry.get("consistent", False),
    )


def _serialize_validation_report(report: ValidationReport) -> Manifest:
    return {
        "concepts": report.concept_count,
        "figures": report.metrics,
    }


def _parse_validation_report(entry: Manifest) -> ValidationReport:
    return ValidationReport(concept_count=entry["concepts"], metrics=entry["figures"])


def _write_reranker(reranker: Reranker, data_directory: StoragePath) -> Manifest:
    """Write the reranker's files, and return its manifest entry."""
    write_arrays(reranker.head_weights, data_directory / _HEADS_FILE)
    encoder_entries = {
        name: write_encoder(source, data_directory / name)
        for name, source in zip(ENCODER_NAMES, reranker.sources)
    }
    return {
        "blend": reranker.ensemble_weights,
        "pseudo_sentences": reranker.uses_pseudo_sentences,
        **encoder_entries,
    }


def _read_reranker(
    entry: Manifest, config: Config, projection: EmbeddingProjection, data_directory: VerifiedPath
) -> Reranker:
    sources = [read_encoder(entry[name], data_directory / name) for name in ENCODER_NAMES]
    head_weights = read_arrays(data_directory / _HEADS_FILE)
    return Reranker(
        config, projection, sources, head_weights, tuple(entry["blend"]), entry.get("pseudo_sentences", False)
    )

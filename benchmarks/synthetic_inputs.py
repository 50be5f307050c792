"""Seeded inputs for measurements whose cost does not depend on the meaning of the text."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.csv
from transformers import AutoConfig

from taxograft.core.ragged import get_sorted_unique
from taxograft.core.storage_path import StoragePath
from taxograft.model.batch_ranker.weights import load_pretrained_weights
from taxograft.model.completion_model import CompletionModel, build_model_spec
from taxograft.model.config import Config, FeatureRankerSettings
from taxograft.model.serialization import save_model
from taxograft.model.text.embedding_table import EmbeddingTable
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.projection import EmbeddingProjection
from taxograft.model.text.sentences import Sentence, hash_sentences
from taxograft.taxonomy.concepts import Concepts
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.taxonomy import Taxonomy

SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def generate_names(taxonomy_file: Path, name_count: int) -> list[str]:
    """Return distinct names, each the first word of one of the taxonomy's names followed by another name."""
    names = load_taxonomy(taxonomy_file).taxonomy.concepts.names
    index_pairs = np.random.default_rng(0).integers(len(names), size=(2 * name_count, 2)).tolist()
    generated_names = (f"{names[left].split()[0]} {names[right]}" for left, right in index_pairs)
    return list(dict.fromkeys(generated_names))[:name_count]


def generate_embeddings(sentences: list[Sentence], dimension: int) -> EmbeddingTable:
    """Return a random vector [dimension] of about unit length for each sentence."""
    keys = get_sorted_unique(hash_sentences(sentences))
    vectors = np.random.default_rng(0).standard_normal((len(keys), dimension), np.float32)
    vectors /= dimension**0.5
    return EmbeddingTable(keys, vectors.astype(np.float16))


def save_untrained_model(taxonomy: Taxonomy, config: Config, model_directory: Path) -> None:
    """Save a model with random node embeddings. Queries still go through the real encoder."""
    encoder, spec = EncoderSource.from_name(config.encoder), build_model_spec(config)
    encoder_dimension = AutoConfig.from_pretrained(encoder.get_local_directory()).hidden_size
    dimension = config.dimensions or encoder_dimension
    embeddings = generate_embeddings(spec.build_node_sentences(taxonomy), dimension)
    projection = EmbeddingProjection(
        np.zeros(encoder_dimension, np.float32), np.eye(dimension, encoder_dimension, dtype=np.float32)
    )
    network = spec.build_network(dimension)
    model = CompletionModel("synthetic", config, encoder, projection, network, taxonomy, lambda: embeddings)
    if isinstance(config.network, FeatureRankerSettings) and config.network.batch_ranking:
        model = replace(model, batch_weights=load_pretrained_weights())
    save_model(model, StoragePath.from_uri(model_directory))


def write_sampled_queries(taxonomy: Taxonomy, query_count: int, file: Path) -> Concepts:
    """Write a sample of the taxonomy's own concepts as a concepts file, and return it."""
    queries = taxonomy.concepts.take_rows(np.random.default_rng(0).permutation(len(taxonomy))[:query_count])
    pyarrow.csv.write_csv(queries.to_table().select(["name", "description"]), file)
    return queries

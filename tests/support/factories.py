"""Seeded test data: taxonomies, networks, and embeddings for tests in which the text does not matter."""

import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from taxograft.core.parquet_io import write_parquet
from taxograft.model.config import (
    PRESETS,
    Config,
    FeatureRankerSettings,
    TaxoEnrichSettings,
    TrainingSettings,
)
from taxograft.model.text.embedding_table import EmbeddingTable
from taxograft.model.text.projection import l2_normalize
from taxograft.model.text.sentences import hash_sentences
from taxograft.taxonomy.concepts import Concepts
from taxograft.taxonomy.graph import Graph
from taxograft.taxonomy.positions import PositionIndex
from taxograft.taxonomy.taxonomy import Taxonomy

REPOSITORY_ROOT = Path(__file__).parents[2]
EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
TAXOGRAFT_COMMAND = str(Path(sys.executable).with_name("taxograft"))
CATALOG = EXAMPLES_DIRECTORY / "catalog" / "categories.txt"
NEW_CATEGORIES = EXAMPLES_DIRECTORY / "catalog" / "new-categories.csv"
SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TINY_ENCODER_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/completion_models/2-best/data-142a6a78/encoder"
DIMENSION = 12
WORDS = ["red", "oak", "pad", "lamp", "rope", "knee", "desk", "salt", "wire", "drum", "fern", "clay"]

QUICK_CONFIG = Config(encoder=SMALL_ENCODER, training=TrainingSettings(epochs=2))
TINY_TAXOENRICH_CONFIG = PRESETS["paper"].model_copy(
    update={"network": TaxoEnrichSettings(lstm_size=6, slices=3, ranking_siblings=4)}
)
TINY_FEATURE_RANKER_CONFIG = Config(
    network=FeatureRankerSettings(neighbours=6, short_list=12, hidden_size=16, lstm_size=8)
)


def get_environment_without_ray():
    """Return the environment for a subprocess that must not connect to the tests' Ray instance."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "GLOO_"))}


def make_random_taxonomy(concept_count, seed, second_parent_probability=0.2):
    """Return a DAG with three top-level concepts and shuffled node indices. Every second concept has a description."""
    generator = np.random.default_rng(seed)
    has_second_parent = generator.random(concept_count - 3) < second_parent_probability
    children = np.concatenate([np.arange(3, concept_count), np.flatnonzero(has_second_parent) + 3])
    permutation = generator.permutation(concept_count)
    parents = generator.integers(children)
    graph = Graph(concept_count, permutation[parents], permutation[children]).compute_transitive_reduction()
    nodes = range(concept_count)
    names = [f"{' '.join(generator.choice(WORDS, 2))} {node}" for node in nodes]
    descriptions = [" ".join(generator.choice(WORDS, 4)) * (node % 2) for node in nodes]
    return Taxonomy(
        Concepts([f"c{node}" for node in nodes], names, descriptions, [[]] * concept_count), graph
    )


def make_taxonomy_from_edges(names, edges):
    """Return a taxonomy whose ids are `names`, from (parent name, child name) edges."""
    node_pairs = np.array([[names.index(name) for name in edge] for edge in edges], np.int64)
    parents, children = node_pairs.reshape(-1, 2).T
    graph = Graph(len(names), parents, children).compute_transitive_reduction()
    return Taxonomy(Concepts.from_names(names, names), graph)


def make_embedding_table(spec, *taxonomies):
    """Return a random unit vector for each node sentence, seeded by the sentence alone."""
    sentences = [sentence for taxonomy in taxonomies for sentence in spec.build_node_sentences(taxonomy)]
    keys = np.unique(hash_sentences(sentences))
    vectors = np.array([np.random.default_rng(abs(int(key))).standard_normal(DIMENSION) for key in keys])
    return EmbeddingTable(keys, l2_normalize(vectors).astype(np.float16))


def make_partitioned_index(spec, network, taxonomy, embeddings, partition_size, position_filter=None):
    """Return an index of `taxonomy` that ranks in this process."""
    from taxograft.model.ranking.partitioned_index import PartitionedIndex
    from taxograft.model.ranking.partitioning import PositionFilter

    position_filter = position_filter or PositionFilter()
    index = spec.build_index(network, taxonomy, embeddings, position_filter)
    return PartitionedIndex.from_index(index, PositionIndex(taxonomy.graph), position_filter, partition_size)


def make_random_network(spec, seed=0):
    """Return a network with no zero weights, so that every layer affects the scores."""
    import torch

    torch.manual_seed(seed)
    network = spec.build_network(DIMENSION)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return network.eval()


def make_path_store(triples, directory):
    """Write a path store, as `relations extract` does, from (word, word, phrase). Each phrase is also its path."""
    from taxograft.relations.extraction.path_store import FORMS_FILE, PathStore

    first_words, second_words, phrases = zip(*triples)
    words = sorted({*first_words, *second_words})
    staged_store = PathStore(directory / "staged", "", 1)
    triple_table = pa.table(
        {
            "word1": first_words,
            "word2": second_words,
            "path": phrases,
            "count": [5] * len(phrases),
            "phrase": phrases,
        }
    )
    write_parquet([triple_table], staged_store.part_files[0])
    form_table = pa.table({"form": words, "term": words, "count": [1] * len(words)})
    write_parquet([form_table], staged_store.directory / FORMS_FILE)
    store = PathStore(directory, "made-up", 1)
    store.publish_from(staged_store, {})
    return store

"""Loads the benchmarks of real additions, with a trained model for each, for experiments in one process."""

import argparse
import csv
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from measurement import run_command

from taxograft.core.storage_path import StoragePath
from taxograft.model.completion_model import CompletionModel
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.serialization import load_model
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.sentences import get_missing_sentences, hash_sentences
from taxograft.taxonomy.concepts import Concepts

RELEASE_PAIR_NAMES = ["shopify", "shopify-2022", "open-food-facts", "physh", "cell-ontology", "schema-org"]


@dataclass(frozen=True)
class Benchmark:
    """One directory of the benchmark data, and a default model of its taxonomy."""

    directory: Path
    model: CompletionModel
    cache: EmbeddingCache

    @property
    def splits(self) -> list[str]:
        """The names of the splits that the directory has."""
        return [split for split in ("dev", "test") if (self.directory / f"{split}.csv").exists()]

    def read_rows(self, file_name: str) -> list[dict[str, str]]:
        """Return the rows of one of the benchmark's CSV files."""
        with (self.directory / file_name).open(encoding="utf-8", newline="") as stream:
            return list(csv.DictReader(stream))

    def load_queries(self, splits: list[str]) -> QueryBlock:
        """Return the queries of `splits`. Sentences that the cache lacks are embedded and added to it."""
        rows = [row for split in splits for row in self.read_rows(f"{split}.csv")]
        concepts = Concepts.from_names([row["name"] for row in rows], [row["id"] for row in rows])
        concepts = replace(concepts, descriptions=[row["description"] for row in rows])
        model, sentences = self.model, self.model.spec.build_query_sentences(concepts)
        if missing_sentences := get_missing_sentences(sentences, self.cache.get_verified_keys()):
            encoder = TextEncoder(model.encoder, model.config.max_tokens)
            self.cache.add_embeddings(encoder.embed_sentences(missing_sentences))
        return QueryBlock(concepts, self.cache.load_embeddings(hash_sentences(sentences), model.projection))

    def compute_family_labels(self, query_ids: list[str]) -> np.ndarray:
        """Return a label for each query, [query_count], that is equal for queries of one new subtree."""
        parent_by_id = {}
        if (self.directory / "families.csv").exists():
            parent_by_id = {row["query_id"]: row["parent_query_id"] for row in self.read_rows("families.csv")}
        root_ids = []
        for query_id in query_ids:
            while query_id in parent_by_id:
                query_id = parent_by_id[query_id]
            root_ids.append(query_id)
        return np.unique(root_ids, return_inverse=True)[1]


def add_directory_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `load_benchmark` reads."""
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("output_directory", type=Path, help="models and embeddings in it are reused")
    parser.add_argument("--seed", type=int, default=0, help="of the first stage's training")


def load_benchmark(arguments: argparse.Namespace, name: str) -> Benchmark:
    """Return the benchmark `name`. Its model is trained by `taxograft train`, unless an earlier run did."""
    directory, cache_directory = arguments.data_directory / name, arguments.output_directory / "cache"
    run_directory = arguments.output_directory / f"{name}-{arguments.seed}"
    if not (run_directory / "model").exists():
        options = "--seed", arguments.seed, "--cache", cache_directory, "--out", run_directory
        run_command("train", directory / "taxonomy.csv", *options)
    model = load_model(StoragePath.from_uri(run_directory / "model"))
    embedding_cache = EmbeddingCache(
        StoragePath.from_uri(cache_directory), model.encoder, model.config.max_tokens
    )
    return Benchmark(directory, replace(model, load_embeddings=cache(model.load_embeddings)), embedding_cache)

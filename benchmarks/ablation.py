"""The default preset without one component at a time, and without its candidate set, on each test set.

usage: ablation.py DATA_DIRECTORY OUTPUT_DIRECTORY [BENCHMARK ...]

Each model trains for a quarter of the default's steps and returns 256 positions per query, so the metrics are
slightly below those of accuracy.py.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from accuracy import score_suggestions

import taxograft
from taxograft.core.executor import Executor
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.connection import open_ray_executor
from taxograft.distributed.embedding import embed_sentences
from taxograft.distributed.ranking import RankingJob
from taxograft.model.config import Config, FeatureRankerSettings, FoldSettings, TrainingSettings
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.ranking.top_k import TopKResult
from taxograft.model.serialization import load_model
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.sentences import hash_sentences
from taxograft.taxonomy.concepts import Concepts
from taxograft.taxonomy.formats.queries import iter_query_blocks

BASE_CONFIG = Config(episodes=FoldSettings(rounds=1), training=TrainingSettings(epochs=2))
VARIANTS = {
    "default": BASE_CONFIG,
    "no-words": BASE_CONFIG.model_copy(update={"network": FeatureRankerSettings(words=False)}),
    "no-siblings-or-lstm": BASE_CONFIG.model_copy(
        update={"network": FeatureRankerSettings(siblings=False, lstm_size=0)}
    ),
    "no-growth": BASE_CONFIG.model_copy(update={"episodes": FoldSettings(rounds=1, growth=0)}),
}
_TOP_K = 256


def rank_queries(
    executor: Executor, model_directory: Path, queries: Concepts, cache_directory: Path, exhaustive: bool
) -> pa.Table:
    """Return the columns of the suggestions that the scorer reads. With `exhaustive`, all positions are scored."""
    model, cache_root = (
        load_model(StoragePath.from_uri(model_directory)),
        StoragePath.from_uri(cache_directory),
    )
    max_tokens, sentences = model.config.max_tokens, model.spec.build_query_sentences(queries)
    cache = EmbeddingCache(cache_root, model.encoder, max_tokens)
    embed_sentences(executor, model.encoder, max_tokens, [(cache, sentences)], lambda *_: None)
    block = QueryBlock(queries, cache.load_embeddings(hash_sentences(sentences), model.projection))

    job = RankingJob(executor, model, PositionFilter())
    futures = (
        job.indexed_model.submit_top_k(part.block, _TOP_K, exhaustive) for part in job.split_block(block)
    )
    position_ids = unpack_keys(TopKResult.concatenate(*executor.iter_results(futures)).keys)[1]
    query_indices, ranks = np.nonzero(position_ids >= 0)
    ids = pa.array([*model.taxonomy.concepts.ids, None])
    parents, children = job.positions.get_node_pairs(position_ids[query_indices, ranks])
    columns = {
        "query_id": pa.array(queries.ids).take(query_indices),
        "rank": ranks + 1,
        "parent_id": ids.take(parents),
        "child_id": ids.take(children % len(ids)),
    }
    return pa.table(columns)


def main(data_directory: Path, output_directory: Path, benchmark_names: list[str]) -> None:
    cache_directory, suggestions_file = output_directory / "cache", output_directory / "suggestions.parquet"
    options = taxograft.RunOptions(cache=cache_directory, quiet=True)
    with open_ray_executor() as executor:
        for name in benchmark_names or ["wordnet-verb", "shopify"]:
            directory = data_directory / name
            tables = (block.table for block in iter_query_blocks(directory / "test.csv"))
            queries = Concepts.from_table(pa.concat_tables(tables))
            for variant, exhaustive in [*((variant, False) for variant in VARIANTS), ("default", True)]:
                model_directory = output_directory / name / variant
                taxograft.train(
                    directory / "taxonomy.csv", model_directory, config=VARIANTS[variant], options=options
                )
                suggestions = rank_queries(executor, model_directory, queries, cache_directory, exhaustive)
                pq.write_table(suggestions, suggestions_file)
                metrics = score_suggestions(data_directory, directory / "test-answers.csv", suggestions_file)
                values = (metrics[metric] for metric in ("mrr", "hit@1", "recall@10"))
                print(name, "all-positions" if exhaustive else variant, *values, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

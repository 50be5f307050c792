"""The embedding stage: a pool of workers encodes shards of sentences into embedding caches."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress

import pyarrow as pa

from ..core.executor import Executor, ProgressCallback
from ..core.ragged import find_sorted_indices
from ..model.text.embedding_cache import EmbeddingCache
from ..model.text.encoder_source import EncoderSource
from ..model.text.sentences import Sentence, hash_sentences
from .shard_map import split_into_shards

_CHARACTERS_PER_CPU_SHARD = 25_000
_CHARACTERS_PER_GPU_SHARD = 2_000_000
_OVERHEAD_CHARACTERS_PER_SENTENCE = 10

type EmbeddingRequest = tuple[EmbeddingCache, list[Sentence]]
"""Sentences, and the cache that must hold their vectors."""


@dataclass(frozen=True)
class _SentenceShard:
    sentences: pa.Table
    """The columns `text` and `start`. A table is far faster to serialize than a list of tuples."""
    cache: EmbeddingCache
    cost: int


def embed_sentences(
    executor: Executor,
    encoder_source: EncoderSource,
    max_tokens: int,
    requests: Iterable[EmbeddingRequest],
    report_progress: ProgressCallback,
) -> int:
    """Add the sentences that each request's cache lacks, and return their count.

    On Ray, the workers embed the first shards while later requests are still read and split. Each shard is
    published to its cache when it is complete, so a resumed run repeats no finished shard.
    """
    shard_size = _CHARACTERS_PER_GPU_SHARD if executor.gpu_count else _CHARACTERS_PER_CPU_SHARD
    staged_cost = completed_cost = sentence_count = 0

    def iter_shards() -> Iterator[_SentenceShard]:
        nonlocal staged_cost
        for cache, sentences in requests:
            for shard_sentences in _split_missing_sentences(sentences, cache, shard_size):
                texts, starts = zip(*shard_sentences)
                cost = sum(map(_estimate_cost, shard_sentences))
                staged_cost += cost
                yield _SentenceShard(pa.table({"text": texts, "start": starts}), cache, cost)

    create_embedder = partial(_create_shard_embedder, encoder_source, max_tokens)
    for shard, _ in executor.map_shards(create_embedder, iter_shards(), "embedding"):
        completed_cost += shard.cost
        sentence_count += len(shard.sentences)
        report_progress(completed_cost, staged_cost, "")
    return sentence_count


def _create_shard_embedder(
    encoder_source: EncoderSource, max_tokens: int, thread_count: int | None
) -> Callable[[_SentenceShard], None]:
    import torch

    from ..model.text.encoder import TextEncoder

    if thread_count:
        torch.set_num_threads(thread_count)
    encoder = TextEncoder(encoder_source, max_tokens)
    if thread_count and encoder.device.type == "cuda":
        # One core tokenizes more slowly than a GPU encodes, and the node's other cores are idle in this stage.
        os.environ["TOKENIZERS_PARALLELISM"] = "true"

    def embed_shard(shard: _SentenceShard) -> None:
        columns = shard.sentences.to_pydict()
        sentences = list(map(Sentence, columns["text"], columns["start"], strict=True))
        shard.cache.add_embeddings(encoder.embed_sentences(sentences))

    return embed_shard


def _split_missing_sentences(
    sentences: list[Sentence], cache: EmbeddingCache, shard_size: int
) -> Iterator[list[Sentence]]:
    """Yield shards of the distinct `sentences` that `cache` lacks.

    A vector's rounding depends on its batch. The boundaries are therefore computed before cached sentences are
    removed, so that a resumed run has the same shards as the first.
    """
    # Sorting by length minimizes the padding in each batch.
    sorted_sentences = sorted(dict.fromkeys(sentences), key=_estimate_cost, reverse=True)
    keys = hash_sentences(sorted_sentences)
    is_missing = find_sorted_indices(cache.get_verified_keys(keys), keys) < 0
    remainder: list[Sentence] = []  # From shards that are partly cached.
    offset = 0
    for shard_sentences in split_into_shards(sorted_sentences, _estimate_cost, shard_size):
        is_missing_in_shard = is_missing[offset : offset + len(shard_sentences)]
        offset += len(shard_sentences)
        if is_missing_in_shard.all():
            yield shard_sentences
        else:
            remainder += compress(shard_sentences, is_missing_in_shard)
    yield from split_into_shards(remainder, _estimate_cost, shard_size)


def _estimate_cost(sentence: Sentence) -> int:
    """Return the cost of encoding `sentence`, in characters."""
    return len(sentence.text) + _OVERHEAD_CHARACTERS_PER_SENTENCE

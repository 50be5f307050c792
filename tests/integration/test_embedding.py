import time
from dataclasses import replace

import numpy as np
import pytest
from factories import TINY_ENCODER_DIRECTORY

from taxograft import JobError
from taxograft.core.storage_path import StoragePath
from taxograft.distributed.embedding import embed_sentences
from taxograft.distributed.ray_executor import RayExecutor
from taxograft.model.text.embedding_cache import EmbeddingCache
from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.sentences import Sentence, hash_sentences

MAX_TOKENS = 32


@pytest.fixture(scope="module")
def tiny_encoder():
    return EncoderSource.from_name(str(TINY_ENCODER_DIRECTORY))


@pytest.fixture
def root(tmp_path):
    return StoragePath.from_uri(tmp_path)


def embed_into_cache(executor, source, cache, sentences, report_progress=lambda *_: None):
    return embed_sentences(executor, source, MAX_TOKENS, [(cache, sentences)], report_progress)


def test_actors_embed_each_distinct_sentence_once_while_requests_are_read(ray_executor, tiny_encoder, root):
    ray_executor = RayExecutor(replace(ray_executor.resources, requested_worker_count=1))
    cache = EmbeddingCache(root, tiny_encoder, MAX_TOKENS)
    sentences = [
        Sentence(f"spare part number {index} for a {'very ' * (index % 9)}big pump") for index in range(900)
    ]
    reports = []

    def record_report(*report):
        reports.append(report)

    def iter_requests():
        yield cache, sentences[:-1] * 2
        deadline = time.monotonic() + 120
        while not reports:
            assert time.monotonic() < deadline, "the first shard is embedded before the last request is read"
            time.sleep(0.1)
        yield cache, sentences[-1:]

    assert embed_sentences(ray_executor, tiny_encoder, MAX_TOKENS, iter_requests(), record_report) == 900
    assert len(reports) > 1, "there are several shards"
    assert len(cache.get_verified_keys()) == 900

    keys = hash_sentences(sentences[:50])
    expected = TextEncoder(tiny_encoder, MAX_TOKENS).embed_sentences(sentences[:50])
    np.testing.assert_allclose(cache.load_embeddings(keys)[keys], expected[keys], atol=0.03)

    reports.clear()
    assert embed_into_cache(ray_executor, tiny_encoder, cache, sentences, record_report) == 0
    assert not reports
    assert not len(EmbeddingCache(root, tiny_encoder, 2 * MAX_TOKENS).get_verified_keys())


@pytest.mark.extended
def test_storage_error_while_reading_requests_fails_instead_of_dropping_sentences(ray_executor):
    def iter_shards():
        yield from range(ray_executor.worker_count)
        raise ConnectionError("reset")

    with pytest.raises(JobError, match="Cannot send the input to the workers: reset"):
        list(ray_executor.map_shards(lambda _: str, iter_shards(), "testing"))


def test_full_disk_fails_the_job_without_a_retry(ray_executor, tiny_encoder, root):
    class FullDiskCache(EmbeddingCache):
        def add_embeddings(self, table):
            with open("/dev/full", "wb", buffering=0) as device:  # noqa: PTH123
                device.write(b"x")

    cache = FullDiskCache(root, tiny_encoder, MAX_TOKENS)
    with pytest.raises(JobError, match=r"failed in embedding with .*No space left on device"):
        embed_into_cache(ray_executor, tiny_encoder, cache, [Sentence("pump")])

"""The stage that embeds sentences into their caches."""

from collections.abc import Iterable

from ...distributed.embedding import EmbeddingRequest, embed_sentences
from ...model.text.encoder_source import EncoderSource
from ..context import JobContext


def run_embedding_stage(
    context: JobContext, encoder: EncoderSource, max_tokens: int, requests: Iterable[EmbeddingRequest]
) -> None:
    """Embed the sentences of each request that its cache does not contain yet."""
    with context.run_stage("Embedding", "sentences") as stage:
        stage.item_count = embed_sentences(
            context.executor, context.stage_encoder(encoder), max_tokens, requests, stage.report_progress
        )

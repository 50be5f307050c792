"""The fine-tuned language models as a model stores them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from ...core.hashing import compute_fingerprint
from ...core.storage_path import StoragePath
from ..config import Config
from ..ranking.query_block import QueryBlock
from ..ranking.top_k import TopKResult
from ..single_entry_cache import SingleEntryCache
from ..text.encoder_source import EncoderSource
from ..text.projection import EmbeddingProjection
from .ensemble import RANKER_ONLY_WEIGHTS
from .inputs import NodeTable, RerankInput

if TYPE_CHECKING:  # Importing transformers takes seconds, and most models have no reranker.
    from .network import RerankerNetwork

ENCODER_NAMES = ("retriever", "cross_encoder")
"""Attributes of `RerankerNetwork`. Stored models use them as directory names and as prefixes of the heads' keys."""

_QUERY_CHUNK_SIZE = 128
_network_cache: SingleEntryCache[RerankerNetwork] = SingleEntryCache()


@dataclass(frozen=True)
class Reranker:
    """References to the exported encoders, with their heads and the ensemble weights. It is cheap to pickle."""

    config: Config
    projection: EmbeddingProjection
    sources: list[EncoderSource]
    """One for each of `ENCODER_NAMES`."""
    head_weights: dict[str, np.ndarray]
    """Keyed as in the network's `state_dict`, such as "retriever.head.weight"."""
    ensemble_weights: tuple[float, ...] = RANKER_ONLY_WEIGHTS
    uses_pseudo_sentences: bool = True
    """False in models of formats 2 to 4, whose cross-encoder reads a node without its children."""

    @classmethod
    def export_network(
        cls,
        network: RerankerNetwork,
        pretrained_sources: list[EncoderSource],
        config: Config,
        projection: EmbeddingProjection,
        directory: StoragePath,
    ) -> Reranker:
        """Write each language model of `network` as an encoder directory. This casts their weights to bf16."""
        sources, head_weights = [], {}
        for name, pretrained_source in zip(ENCODER_NAMES, pretrained_sources):
            encoder = getattr(network, name)
            sources.append(encoder.export_encoder(pretrained_source, directory / name))
            for key, weight in encoder.head.state_dict().items():
                head_weights[f"{name}.head.{key}"] = weight.cpu().numpy()
        return cls(config, projection, sources, head_weights)

    @property
    def position_count(self) -> int:
        """How many of each query's top positions are reranked."""
        assert self.config.tuning
        return self.config.tuning.positions

    def load_network(self) -> RerankerNetwork:
        """Return the network for inference. Each process caches the last one that it loaded."""
        key = compute_fingerprint(
            [source.to_manifest() for source in self.sources], *self.head_weights.values()
        )
        return _network_cache.get_or_load(key, self._build_network)

    def _build_network(self) -> RerankerNetwork:
        network = build_reranker_network(
            self.sources,
            self.config,
            self.projection,
            trainable=False,
            uses_pseudo_sentences=self.uses_pseudo_sentences,
        )
        head_tensors = {key: torch.tensor(weight) for key, weight in self.head_weights.items()}
        network.load_state_dict(head_tensors, strict=False)
        return network


def build_reranker_network(
    sources: list[EncoderSource],
    config: Config,
    projection: EmbeddingProjection,
    *,
    trainable: bool,
    uses_pseudo_sentences: bool = True,
) -> RerankerNetwork:
    """Load the encoders of `sources`, with heads of zeros. Only this function imports transformers."""
    from .network import RerankerNetwork

    return RerankerNetwork(sources, config, projection, trainable, uses_pseudo_sentences)


def compute_component_scores(
    reranker: Reranker, table: NodeTable, block: QueryBlock, result: TopKResult
) -> np.ndarray:
    """Return the components of the top positions of `result`, [query_count, position_count, component_count]."""
    top_keys, network = result.keys[:, : reranker.position_count], reranker.load_network()
    rerank_input = RerankInput.from_top_k_keys(block, top_keys, table.positions)
    chunks = (slice(start, start + _QUERY_CHUNK_SIZE) for start in range(0, len(top_keys), _QUERY_CHUNK_SIZE))
    return np.concatenate(
        [network.score_components(rerank_input.select_rows(rows), table) for rows in chunks]
    )

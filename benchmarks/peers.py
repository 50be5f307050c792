"""The default preset's speed against sentence-transformers, with the same model, texts and device.

usage: peers.py TAXONOMY OUTPUT_DIRECTORY [embedding] [ranking]

The peer runs at its defaults, and at the fastest of the precisions and batch sizes that its documentation advises.
Embedding: both are loaded and warmed up. They are timed alternately, and each keeps its best of three.
Ranking: the whole of `suggest` is timed, from the shell. The peer is loaded and warmed up, encodes the queries, and
searches the nodes by cosine. Both have random node embeddings.
"""

import json
import shutil
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measurement import run_command
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import semantic_search
from synthetic_inputs import save_untrained_model, write_sampled_queries

from taxograft.model.config import PRESETS
from taxograft.model.device import get_default_device, supports_bf16
from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.projection import l2_normalize
from taxograft.model.text.sentences import (
    Sentence,
    build_description_sentences,
    build_name_sentences,
    hash_sentences,
)
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.taxonomy import Taxonomy

CONFIG, DEVICE = PRESETS["default"], get_default_device()
_EMBEDDED_CONCEPT_COUNT = {"cpu": 320, "cuda": 20_000}[DEVICE.type]
_PEER_BATCH_SIZES = {"cpu": (8, 16, 32, 64), "cuda": (128, 512, 2048)}[DEVICE.type]
_QUERY_COUNT, _REPEAT_COUNT = 10_000, 3

type Peer = Callable[[list[str]], torch.Tensor]
"""Returns the vectors of the texts, [text_count, dimension]."""


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the time of one call, with the work that it has queued on a GPU."""
    return timeit.timeit(lambda: (function(), DEVICE.type == "cuda" and torch.cuda.synchronize()), number=1)


def load_peers(texts: list[str]) -> dict[str, Peer]:
    """Return sentence-transformers at its defaults, and at the settings that encode `texts` fastest."""
    dtypes = [torch.float32]
    dtypes += [torch.bfloat16] * supports_bf16(DEVICE) + [torch.float16] * (DEVICE.type == "cuda")
    models = {dtype: SentenceTransformer(CONFIG.encoder, model_kwargs={"dtype": dtype}) for dtype in dtypes}
    for model in models.values():
        model.encode(texts[:32])
    candidates = {
        (str(dtype), batch_size): partial(model.encode, batch_size=batch_size, convert_to_tensor=True)
        for dtype, model in models.items()
        for batch_size in _PEER_BATCH_SIZES
    }
    best_settings = min(
        candidates, key=lambda settings: measure_seconds(partial(candidates[settings], texts))
    )
    print("best peer settings", json.dumps(best_settings), flush=True)
    default_peer = partial(models[torch.float32].encode, convert_to_tensor=True)
    return {"default": default_peer, "best": candidates[best_settings]}


def compare_embedding(
    encoder: TextEncoder, peers: dict[str, Peer], sentences: list[Sentence]
) -> dict[str, float]:
    texts = [sentence.text for sentence in sentences]
    vectors = encoder.embed_sentences(sentences)[hash_sentences(sentences)].astype(np.float32)
    cosines = (l2_normalize(vectors) * l2_normalize(peers["default"](texts).cpu().numpy())).sum(1)
    functions = [
        partial(encoder.embed_sentences, sentences),
        *(partial(peer, texts) for peer in peers.values()),
    ]
    seconds, *peer_seconds = np.min(
        [list(map(measure_seconds, functions)) for _ in range(_REPEAT_COUNT)], axis=0
    )
    ratios = {f"ratio_to_{name}": value / seconds for name, value in zip(peers, peer_seconds)}
    return {
        "per_s": len(texts) / seconds,
        **ratios,
        "mean_cosine": cosines.mean(),
        "min_cosine": cosines.min(),
    }


def compare_ranking(taxonomy: Taxonomy, peers: dict[str, Peer], output_directory: Path) -> dict[str, float]:
    shutil.rmtree(output_directory, ignore_errors=True)
    save_untrained_model(taxonomy, CONFIG, output_directory / "model")
    queries_file = output_directory / "queries.csv"
    queries = write_sampled_queries(taxonomy, _QUERY_COUNT, queries_file)
    results = run_command(
        "suggest", output_directory / "model", queries_file, "--out", output_directory / "many"
    )
    texts = [sentence.text for sentence in build_description_sentences(queries)]
    for name, peer in peers.items():
        example = peer(texts[:1])
        node_vectors = torch.randn(len(taxonomy), example.shape[1]).to(example)
        seconds = measure_seconds(lambda: semantic_search(peer(texts), node_vectors, top_k=10))  # noqa: B023
        results |= {f"{name}_seconds": seconds, f"ratio_to_{name}": seconds / results["seconds"]}
    return results


def print_results(title: str, results: dict[str, float]) -> None:
    print(title, json.dumps({name: round(float(value), 4) for name, value in results.items()}), flush=True)


def main(taxonomy_file: Path, output_directory: Path, selected_parts: list[str]) -> None:
    parts = set(selected_parts) or {"embedding", "ranking"}
    taxonomy = load_taxonomy(taxonomy_file).taxonomy
    sample = taxonomy.concepts.take_rows(
        np.random.default_rng(0).permutation(len(taxonomy))[:_EMBEDDED_CONCEPT_COUNT]
    )
    descriptions = build_description_sentences(sample)
    peers = load_peers([sentence.text for sentence in descriptions])
    if "embedding" in parts:
        encoder = TextEncoder(EncoderSource.from_name(CONFIG.encoder), CONFIG.max_tokens)
        for title, sentences in (
            ("names", build_name_sentences(sample)),
            ("with descriptions", descriptions),
        ):
            print_results(title, compare_embedding(encoder, peers, list(dict.fromkeys(sentences))))
    if "ranking" in parts:
        print_results("ranking", compare_ranking(taxonomy, peers, output_directory))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

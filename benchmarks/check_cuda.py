"""Checks and times the CUDA code paths against the CPU's. It needs neither Ray nor DeepSpeed.

usage: check_cuda.py [TAXONOMY] [ENCODER]

The same seeded computations run in two processes, one of which sees no GPU. Networks have random weights.
"""

import json
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from measurement import measure_throughput
from synthetic_inputs import generate_embeddings
from taxoenrich_kernel import TaxoEnrichKernel, compute_top_k_overlap

from taxograft.core.environment import override_environment
from taxograft.model.batch_ranker.summaries import POSITION_COUNT
from taxograft.model.completion_model import build_model_spec
from taxograft.model.config import PRESETS
from taxograft.model.device import get_default_device
from taxograft.model.ranking.partitioned_index import PartitionedIndex
from taxograft.model.ranking.partitioning import PositionFilter
from taxograft.model.ranking.query_block import QueryBlock
from taxograft.model.ranking.score_keys import unpack_keys
from taxograft.model.ranking.top_k import compute_partition_top_k, rank_top_k
from taxograft.model.spec import ModelSpec
from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.projection import l2_normalize
from taxograft.model.text.sentences import build_description_sentences
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.holdout import build_holdout_split
from taxograft.taxonomy.taxonomy import Taxonomy

EXAMPLE_TAXONOMY = Path(__file__).parents[1] / "examples" / "food" / "taxonomy.csv"
_PRESET_NAMES = ("default", "paper", "tmn", "taxoexpan", "arborist")
_QUERY_COUNT, _DIMENSION, _TOP_K = 64, 256, 10
_GPU_BLOCK_SIZE = 4096
_MIN_COSINE, _MIN_TOP_K_OVERLAP = 0.99, 0.97

type ResultKind = Literal["vectors", "position_ids"]


class Measurement(NamedTuple):
    kind: ResultKind
    result: np.ndarray
    items_per_second: float


def measure_function(kind: ResultKind, function: Callable[[], np.ndarray], item_count: int) -> Measurement:
    """Return the result of a first call, and the throughput of later ones."""
    return Measurement(kind, function(), measure_throughput(function, item_count, 0.5, warm_up=False))


def measure_embedding(taxonomy: Taxonomy, encoder_name: str) -> Measurement:
    encoder = TextEncoder(EncoderSource.from_name(encoder_name), max_tokens=128)
    sentences = build_description_sentences(taxonomy.concepts)[:1024]
    return measure_function(
        "vectors", lambda: encoder.embed_sentences(sentences).vectors.astype(np.float32), len(sentences)
    )


def build_random_network(spec: ModelSpec) -> torch.nn.Module:
    network = spec.build_network(_DIMENSION)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return network


def measure_preset(taxonomy: Taxonomy, preset: str) -> dict[str, Measurement]:
    torch.manual_seed(0)
    spec, position_filter = build_model_spec(PRESETS[preset]), PositionFilter()
    split = build_holdout_split(taxonomy, np.random.default_rng(0).permutation(len(taxonomy))[:_QUERY_COUNT])
    sentences = spec.build_node_sentences(split.taxonomy) + spec.build_query_sentences(split.queries)
    network, embeddings = build_random_network(spec), generate_embeddings(sentences, _DIMENSION)
    index = spec.build_index(network, split.taxonomy, embeddings, position_filter)
    partitioned_index = PartitionedIndex.from_index(
        index, index.positions, position_filter, spec.partition_size
    )
    block, dataset = QueryBlock(split.queries, embeddings), spec.build_dataset(split, embeddings)

    def rank_queries() -> np.ndarray:
        return unpack_keys(
            rank_top_k(partitioned_index, block, spec.get_neighbor_count(_TOP_K), _TOP_K).keys
        )[1]

    def compute_gradient() -> np.ndarray:
        parameters = list(network.to(get_default_device()).parameters())
        loss = spec.objective.compute_row_losses(network, dataset, np.arange(_QUERY_COUNT), epoch=0).sum()
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        return torch.cat([gradient.flatten() for gradient in gradients])[None].cpu().numpy()

    return {
        f"{preset} ranking, queries": measure_function("position_ids", rank_queries, _QUERY_COUNT),
        f"{preset} training, queries": measure_function("vectors", compute_gradient, _QUERY_COUNT),
    }


def measure_default_passes(taxonomy: Taxonomy) -> Measurement:
    """Time retrieval, features and scoring on a full block. Other tasks extract the queries' terms, on CPUs."""
    torch.manual_seed(0)
    spec = build_model_spec(PRESETS["default"])
    embeddings = generate_embeddings(spec.build_node_sentences(taxonomy), _DIMENSION)
    index = spec.build_index(build_random_network(spec), taxonomy, embeddings, PositionFilter())
    scorer = index.build_scorer(index.positions.anchor_order).to(get_default_device())
    query_count = _GPU_BLOCK_SIZE if torch.cuda.is_available() else _QUERY_COUNT
    queries = taxonomy.concepts.take_rows(np.random.default_rng(0).permutation(len(taxonomy))[:query_count])
    features = index.preprocessor.build_retrieval_features(queries, embeddings)

    def rank_queries() -> np.ndarray:
        neighbors = scorer.neighbor_index.find_neighbors(features, spec.get_neighbor_count(POSITION_COUNT))
        prepared_queries = index.preprocessor.prepare_queries(queries, features, neighbors, exhaustive=False)
        keys = compute_partition_top_k(scorer, prepared_queries, POSITION_COUNT)
        return unpack_keys(keys[:_QUERY_COUNT, :_TOP_K])[1]

    return measure_function("position_ids", rank_queries, len(queries))


def measure_all(
    taxonomy_file: str | Path = EXAMPLE_TAXONOMY, encoder_name: str = PRESETS["default"].encoder
) -> dict[str, Measurement]:
    taxonomy = load_taxonomy(taxonomy_file).taxonomy
    measurements = {"embedding, sentences": measure_embedding(taxonomy, encoder_name)}
    measurements["default's ranking passes, queries"] = measure_default_passes(taxonomy)
    for precision in ("fp32", "bf16"):
        device_precision = precision if torch.cuda.is_available() else "fp32"
        kernel = TaxoEnrichKernel(taxonomy, device_precision, min(1024, len(taxonomy)))
        measurements[f"TaxoEnrich kernel in {precision}, pairs"] = measure_function(
            "position_ids", kernel.rank_queries, kernel.pair_count
        )
    for preset in _PRESET_NAMES:
        measurements |= measure_preset(taxonomy, preset)
    return measurements


def compare_measurements(name: str, cpu: Measurement, gpu: Measurement) -> bool:
    """Print one row, and return whether the results agree."""
    if cpu.kind == "position_ids":
        agreement, threshold = compute_top_k_overlap(cpu.result, gpu.result), _MIN_TOP_K_OVERLAP
    else:
        cosines = (l2_normalize(cpu.result) * l2_normalize(gpu.result)).sum(1)
        agreement, threshold = float(cosines.min()), _MIN_COSINE
    rates = {"cpu_per_s": round(cpu.items_per_second), "gpu_per_s": round(gpu.items_per_second)}
    has_passed = agreement >= threshold
    print(json.dumps({"name": name, **rates, "agreement": round(agreement, 4), "passed": has_passed}))
    return has_passed


def main(arguments: list[str]) -> None:
    if not torch.cuda.is_available():
        sys.exit("torch.cuda.is_available() is false, so nothing was checked.")
    with (
        override_environment({"CUDA_VISIBLE_DEVICES": ""}),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        cpu_measurements = pool.submit(measure_all, *arguments).result()
    print(torch.cuda.get_device_name())
    outcomes = [
        compare_measurements(name, cpu_measurements[name], gpu_measurement)
        for name, gpu_measurement in measure_all(*arguments).items()
    ]
    if not all(outcomes):
        sys.exit("The GPU's results differ from the CPU's.")


if __name__ == "__main__":
    main(sys.argv[1:])

"""TaxoEnrich against its reference implementations and the machine's roofline, all in one run.

usage: speed.py DATA_DIRECTORY OUTPUT.json

Ranking and training use random embeddings and weights at the paper's sizes. Their values do not change the cost.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from measurement import measure_throughput, run_command
from reference_model import ReferenceModel
from synthetic_inputs import generate_embeddings, save_untrained_model, write_sampled_queries
from taxoenrich_kernel import DIMENSION, TaxoEnrichKernel, compute_top_k_overlap
from transformers import AutoModel, AutoTokenizer

from taxograft.model.completion_model import build_model_spec
from taxograft.model.config import PRESETS
from taxograft.model.device import supports_bf16
from taxograft.model.nn.onednn import matmul_transposed
from taxograft.model.taxoenrich.dataset import TaxoEnrichDataset
from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.training.folds import sample_folds
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.holdout import build_holdout_split
from taxograft.taxonomy.taxonomy import Taxonomy

CONFIG = PRESETS["paper"]
SPEC = build_model_spec(CONFIG)
CPU = torch.device("cpu")
_JOB_QUERY_COUNT = 8192
_REFERENCE_PAIR_COUNT = 1024


@torch.inference_mode()
def compare_with_roofline(taxonomy: Taxonomy, precision: str) -> tuple[dict[str, float], np.ndarray]:
    """Return the kernel's rates, and its top position ids [query_count, 10]."""
    kernel = TaxoEnrichKernel(taxonomy, precision)
    slice_count, representation_size = CONFIG.network.slices, DIMENSION + CONFIG.network.lstm_size
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    left, right = torch.randn(2, 2048, representation_size, dtype=dtype)
    matmul_functions = (lambda: left @ right.T), (lambda: matmul_transposed(left, right))
    # The machine's speed drifts, so the two are timed alternately, and each keeps its best.
    pair_rate = flop_rate = 0.0
    for _ in range(5):
        pair_rate = max(
            pair_rate, measure_throughput(kernel.rank_queries, kernel.pair_count, 1, warm_up=False)
        )
        for function in matmul_functions:
            flop_rate = max(flop_rate, measure_throughput(function, 2 * left.numel() * len(right), 0.5))
    flops_per_node = 2 * (4 * slice_count * representation_size + (2 * slice_count + 1) * DIMENSION)
    roofline_pair_rate = flop_rate / (flops_per_node * taxonomy.graph.node_count) * kernel.position_count
    results = {
        f"{precision}_pairs_per_s": pair_rate,
        f"{precision}_matmul_gflops": flop_rate / 1e9,
        f"{precision}_roofline_fraction": pair_rate / roofline_pair_rate,
    }
    return results, kernel.rank_queries()


@torch.inference_mode()
def measure_ranking(taxonomy: Taxonomy, dataset: TaxoEnrichDataset) -> dict[str, float]:
    results, fp32_position_ids = compare_with_roofline(taxonomy, "fp32")
    if supports_bf16(CPU):
        bf16_results, bf16_position_ids = compare_with_roofline(taxonomy, "bf16")
        results |= bf16_results
        results["bf16_top_10_overlap"] = compute_top_k_overlap(fp32_position_ids, bf16_position_ids)

    reference_model = ReferenceModel(SPEC.build_network(DIMENSION))
    node_vectors = torch.tensor(dataset.node_embeddings.vectors).float()
    query_vectors = node_vectors[:1].expand(_REFERENCE_PAIR_COUNT, -1)
    neighborhood = dataset.node_embeddings.sample_neighborhood(CONFIG.network.ranking_siblings, 0)
    position_ids = np.random.default_rng(0).integers(len(dataset.positions), size=_REFERENCE_PAIR_COUNT)
    parents, children = dataset.positions.get_node_pairs(position_ids)
    reference_rate = measure_throughput(
        partial(reference_model, query_vectors, node_vectors, neighborhood, parents, children),
        _REFERENCE_PAIR_COUNT,
    )
    return results | {
        "reference_pairs_per_s": reference_rate,
        "ranking_vs_reference": results["fp32_pairs_per_s"] / reference_rate,
    }


def measure_ranking_job(taxonomy: Taxonomy) -> dict[str, float]:
    """Compare the ranking stage of `suggest`, from the workers' start to the written files, with the kernel."""
    kernel = TaxoEnrichKernel(taxonomy, "fp32")
    rate_before = measure_throughput(kernel.rank_queries, kernel.pair_count, 6)
    with tempfile.TemporaryDirectory() as directory:
        model_directory, queries_file = Path(directory, "model"), Path(directory, "queries.csv")
        save_untrained_model(taxonomy, CONFIG, model_directory)
        query_count = len(write_sampled_queries(taxonomy, _JOB_QUERY_COUNT, queries_file))
        run_command("suggest", model_directory, queries_file, "--out", Path(directory, "out"))
        seconds = json.loads(Path(directory, "out", "run.json").read_text())["seconds"]["Ranking"]
    rate_after = measure_throughput(kernel.rank_queries, kernel.pair_count, 6, warm_up=False)
    job_rate = query_count * kernel.position_count / seconds
    return {
        "job_seconds": seconds,
        "job_pairs_per_s": job_rate,
        "job_fraction_of_kernel": job_rate / ((rate_before + rate_after) / 2),
    }


def measure_training(dataset: TaxoEnrichDataset) -> dict[str, float]:
    """Time whole steps of 16 queries: both LSTMs, the scorers, their gradients and Adam."""
    network, batch_size = SPEC.build_network(DIMENSION), CONFIG.training.batch_size
    node_vectors = torch.tensor(dataset.node_embeddings.vectors).float()
    neighborhood = dataset.node_embeddings.sample_neighborhood(CONFIG.network.training_siblings, 0)
    rng = np.random.default_rng(0)

    def compute_loss(rows: np.ndarray) -> torch.Tensor:
        return SPEC.objective.compute_row_losses(network, dataset, rows, epoch=0).sum()

    def compute_reference_loss(model: ReferenceModel, rows: np.ndarray) -> torch.Tensor:
        parents, children = dataset.sample_candidates(rows, 0)
        query_vectors = torch.tensor(dataset.query_embeddings[dataset.query_keys[rows]]).float()
        query_vectors = query_vectors.repeat_interleave(parents.shape[1], 0)
        logits = model(query_vectors, node_vectors, neighborhood, parents.ravel(), children.ravel())
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits))

    def build_step(model: torch.nn.Module, loss_function: Callable) -> Callable[[], None]:
        optimizer = torch.optim.Adam(model.parameters(), fused=True)

        def run_step() -> None:
            loss_function(rng.choice(len(dataset), batch_size, replace=False)).backward()
            optimizer.step()
            optimizer.zero_grad()

        return run_step

    rate = measure_throughput(build_step(network, compute_loss), batch_size)
    results = {"training_queries_per_s": rate}
    for name, mode in ("reference", "query first"), ("position_first", "position first"):
        reference_model = ReferenceModel(network, mode)
        run_step = build_step(reference_model, partial(compute_reference_loss, reference_model))
        reference_rate = measure_throughput(run_step, batch_size, warm_up=False)
        results |= {f"{name}_queries_per_s": reference_rate, f"training_vs_{name}": rate / reference_rate}
    return results


@torch.inference_mode()
def measure_embedding(taxonomy: Taxonomy) -> dict[str, float]:
    """Time pseudo-sentences through BERT-base, batched and one at a time."""
    source = EncoderSource.from_name(CONFIG.encoder)
    pseudo_sentences = [
        sentence for sentence in dict.fromkeys(SPEC.build_node_sentences(taxonomy)) if sentence.start
    ]
    sampled_rows = np.random.default_rng(0).permutation(len(pseudo_sentences))[:2000]
    sentences = [pseudo_sentences[row] for row in sampled_rows]
    encoder = TextEncoder(source, CONFIG.max_tokens, CPU)
    encoder.embed_sentences(sentences[:100])
    rate = measure_throughput(partial(encoder.embed_sentences, sentences), len(sentences), warm_up=False)

    tokenizer = AutoTokenizer.from_pretrained(source.get_local_directory())
    model = AutoModel.from_pretrained(source.get_local_directory()).eval()
    texts = (sentence.text for sentence in sentences)
    unbatched_rate = measure_throughput(lambda: model(**tokenizer(next(texts), return_tensors="pt")), 1, 8)
    return {
        "embedding_per_s": rate,
        "unbatched_per_s": unbatched_rate,
        "embedding_vs_unbatched": rate / unbatched_rate,
    }


def main(data_directory: Path, output_file: Path) -> None:
    taxonomy = load_taxonomy(data_directory / "wordnet-verb" / "taxonomy.csv").taxonomy
    split = build_holdout_split(taxonomy, *sample_folds(taxonomy.graph, CONFIG.episodes, 0)[0])
    sentences = SPEC.build_node_sentences(split.taxonomy) + SPEC.build_query_sentences(split.queries)
    dataset = SPEC.build_dataset(split, generate_embeddings(sentences, DIMENSION))
    results = measure_ranking(taxonomy, dataset) | measure_ranking_job(taxonomy)
    results |= measure_training(dataset) | measure_embedding(taxonomy)
    machine = {
        "threads": torch.get_num_threads(),
        "cpu": torch.cpu.get_capabilities().get("cpu_name"),
        "bf16": supports_bf16(CPU),
    }
    report = json.dumps({name: round(value, 3) for name, value in results.items()} | machine, indent=1)
    output_file.parent.mkdir(parents=True, exist_ok=True)
    output_file.write_text(report)
    print(report)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

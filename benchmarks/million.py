"""Synthetic taxonomies of 100,000 and a million concepts: read, indexed, and ranked for 1,000 queries.

usage: million.py BASELINE_DIRECTORY OUTPUT_DIRECTORY [CONCEPT_COUNT ...]

The node embeddings are random and the weights are untrained, which does not change the cost. The queries go
through a real encoder, and the whole of `suggest` is timed, with one worker, against release 0.3.0. That release
indexes the taxonomy in every job. The current one stores the index, so the time of saving the model is reported too.
"""

import json
import multiprocessing
import resource
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from baseline import compare_suggest
from synthetic_taxonomies import generate_balanced_edges, write_taxonomy_and_queries

from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.positions import PositionIndex


def measure_reading_and_save_model(directory: Path) -> dict[str, float]:
    """Return the cost of reading the taxonomy. It must run in a new process, for its peak memory."""
    start_time = time.perf_counter()
    taxonomy = load_taxonomy(directory / "taxonomy.csv").taxonomy
    usage = {
        "positions": len(PositionIndex(taxonomy.graph)),
        "seconds": round(time.perf_counter() - start_time, 1),
        "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2),
    }

    # These import torch, whose memory must not count.
    from synthetic_inputs import SMALL_ENCODER, save_untrained_model

    from taxograft.model.config import Config

    start_time = time.perf_counter()
    save_untrained_model(taxonomy, Config(encoder=SMALL_ENCODER), directory / "model")
    return usage | {"saving_seconds": round(time.perf_counter() - start_time, 1)}


def measure_size(concept_count: int, directory: Path, baseline_directory: Path) -> dict[str, dict]:
    shutil.rmtree(directory, ignore_errors=True)
    write_taxonomy_and_queries(generate_balanced_edges, concept_count, directory)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        reading_usage = pool.submit(measure_reading_and_save_model, directory).result()
    return {"read": reading_usage} | compare_suggest(directory, baseline_directory, worker_count=1)


def main(baseline_directory: Path, output_directory: Path, concept_counts: list[int]) -> None:
    results = {}
    for concept_count in concept_counts or [100_000, 1_000_000]:
        results[concept_count] = measure_size(
            concept_count, output_directory / str(concept_count), baseline_directory
        )
        print(concept_count, json.dumps(results[concept_count]), flush=True)
    (output_directory / "million.json").write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), list(map(int, sys.argv[3:])))

"""The default's ranking stage against release 0.3.0: indexing, both passes, families and the result files.

usage: ranking_stage.py TAXONOMY BASELINE_DIRECTORY OUTPUT_DIRECTORY [QUERY_COUNT] [WORKER_COUNT]

The node embeddings are random and the weights are untrained. The encoder is a small one: its vectors are projected
to the default's size, so it changes only the embedding stage. Only the current release runs the batch ranker.
"""

import json
import shutil
import sys
from pathlib import Path

from baseline import compare_suggest
from synthetic_inputs import SMALL_ENCODER, save_untrained_model, write_sampled_queries

import taxograft


def main(
    taxonomy_file: Path,
    baseline_directory: Path,
    output_directory: Path,
    query_count: int = 10_000,
    worker_count: int | None = None,
) -> None:
    shutil.rmtree(output_directory, ignore_errors=True)
    taxonomy = taxograft.read_taxonomy(taxonomy_file)
    save_untrained_model(taxonomy, taxograft.make_config(encoder=SMALL_ENCODER), output_directory / "model")
    write_sampled_queries(taxonomy, query_count, output_directory / "queries.csv")
    report = json.dumps(compare_suggest(output_directory, baseline_directory, worker_count), indent=1)
    (output_directory / "ranking.json").write_text(report)
    print(report)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), *map(int, sys.argv[4:]))

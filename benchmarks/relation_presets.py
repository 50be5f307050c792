"""Weighted F1 of relation presets on each data set's test.tsv.

With no --presets it runs the paper's seven. All runs share one Ray, whose start-up the times exclude.
"""

import argparse
import json
import time
from pathlib import Path

import taxograft
from taxograft.distributed.connection import open_ray_executor
from taxograft.relations.config import PRESETS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--sets", type=Path, nargs="+", required=True)
    parser.add_argument("--presets", nargs="+", default=[name for name in PRESETS if name != "default"])
    parser.add_argument("--paths")
    parser.add_argument("--cache")
    arguments = parser.parse_args()
    options = taxograft.RunOptions(cache=arguments.cache)
    with open_ray_executor():
        for dataset in arguments.sets:
            for preset in arguments.presets:
                model_directory = (
                    arguments.output_directory / f"{dataset.parent.name}-{dataset.name}-{preset}"
                )
                config, start_time = taxograft.make_relation_config(preset), time.perf_counter()
                validation_f1 = taxograft.train_relations(
                    dataset, model_directory, config=config, paths=arguments.paths, options=options
                )
                metadata = {
                    "run": model_directory.name,
                    "seconds": round(time.perf_counter() - start_time),
                    "validation_f1": validation_f1,
                }
                metrics = taxograft.evaluate_relations(model_directory, dataset / "test.tsv")
                line = json.dumps(metadata | metrics)
                model_directory.with_suffix(".json").write_text(line)
                print(line, flush=True)


if __name__ == "__main__":
    main()

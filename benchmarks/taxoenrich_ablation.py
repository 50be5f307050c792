"""From the paper's model to the preset `taxoenrich`, one change at a time, on one benchmark's test set.

usage: taxoenrich_ablation.py DATA_DIRECTORY OUTPUT_DIRECTORY BENCHMARK

A finished row is reused, so an interrupted run resumes.
"""

import sys
from pathlib import Path

from accuracy import score_suggestions

import taxograft
from taxograft.model.config import PRESETS, Config

_START = PRESETS["paper"].model_dump()
_END = PRESETS["taxoenrich"].model_dump()
CHANGES = {
    "Tensors start at the identity": ["network.initialization"],
    "The default's encoder": ["encoder"],
    "Smaller: 256 components, LSTMs of 32, 16 slices": ["dimensions", "network.lstm_size", "network.slices"],
    "Two short pseudo-sentences, and ten folds": [
        "network.ancestral_sentences",
        "network.descendant_sentences",
        "network.max_path_length",
        "episodes",
    ],
    "Descriptions": ["network.descriptions"],
    "Low-rank remainders, with their optimizer settings": ["network.remainder_rank", "training"],
    "A softmax over all positions": ["network.loss", "network.negatives"],
    "Graph features": ["network.graph_features"],
    "All siblings": ["network.training_siblings", "network.ranking_siblings"],
}
"""The settings that each row takes from `taxoenrich`."""
_METRICS = ["mrr", "hit@1", "recall@10", "query_mrr"]


def build_configs() -> dict[str, Config]:
    """Return each row's settings. All rows train for as many epochs as `taxoenrich`."""
    values = _START | {
        "preset": "taxoenrich",
        "network": _START["network"] | {"initialization": "random"},
        "training": _START["training"] | {"epochs": _END["training"]["epochs"]},
    }
    configs = {"The paper's model, randomly initialized": Config.model_validate(values)}
    for title, setting_names in CHANGES.items():
        for setting_name in setting_names:
            table_name, _, key = setting_name.partition(".")
            values[table_name] = (
                values[table_name] | {key: _END[table_name][key]} if key else _END[table_name]
            )
        configs[title] = Config.model_validate(values)
    if values != _END | {"preset": "taxoenrich"}:
        raise ValueError("CHANGES does not list every difference between the presets paper and taxoenrich")
    return configs


def main(data_directory: Path, output_directory: Path, benchmark_name: str) -> None:
    directory = data_directory / benchmark_name
    options = taxograft.RunOptions(cache=output_directory / "cache", quiet=True)
    print("| Change |", " | ".join(_METRICS), "|\n|" + "---|" * (len(_METRICS) + 1), flush=True)
    for row_index, (title, config) in enumerate(build_configs().items()):
        run_directory = output_directory / f"{benchmark_name}-{row_index}"
        taxograft.complete(
            directory / "taxonomy.csv",
            directory / "test.csv",
            run_directory,
            config=config,
            placement=taxograft.Placement(top_k=1000),
            options=options,
        )
        suggestions_file = run_directory / "suggestions.parquet"
        metrics = score_suggestions(data_directory, directory / "test-answers.csv", suggestions_file)
        print(f"| {title} |", " | ".join(str(metrics[name]) for name in _METRICS), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])

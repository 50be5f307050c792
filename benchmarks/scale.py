"""Time and memory on large inputs.

usage: scale.py DATA_DIRECTORY OUTPUT_DIRECTORY [paper] [bulk]

paper: the paper's sizes on wordnet-noun. Only the tensor shapes matter, so the encoder is BERT-base's embedding
layer alone, which returns vectors of the real size in a fraction of the time, and training is one short epoch.
bulk: 10,000 and 100,000 synthetic category names against Shopify's taxonomy, compared with the encoder alone.
"""

import json
import shutil
import sys
import time
from pathlib import Path

from measurement import run_command
from synthetic_inputs import generate_names
from transformers import AutoModel, AutoTokenizer

from taxograft.model.config import PRESETS
from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.sentences import Sentence

_TRAINING_STEP_COUNT = 300


def measure_paper_preset(data_directory: Path, output_directory: Path) -> dict[str, object]:
    bert_directory = EncoderSource.from_name(PRESETS["paper"].encoder).get_local_directory()
    encoder_directory, config_file = output_directory / "embedding-layer", output_directory / "short.toml"
    AutoModel.from_pretrained(bert_directory, num_hidden_layers=0).save_pretrained(encoder_directory)
    AutoTokenizer.from_pretrained(bert_directory).save_pretrained(encoder_directory)
    config_file.write_text(f"[training]\nepochs = 1\nsteps_per_epoch = {_TRAINING_STEP_COUNT}")
    options = "--preset", "paper", "--config", config_file, "--encoder", encoder_directory
    nouns_directory, model_directory = data_directory / "wordnet-noun", output_directory / "model"
    inputs = model_directory, nouns_directory / "test.csv"
    return {
        "train": run_command("train", nouns_directory / "taxonomy.csv", "--out", model_directory, *options),
        "rank_1000": run_command(
            "suggest", *inputs, "--out", output_directory / "suggestions", "--workers", 2
        ),
    }


def measure_encoder_throughput(names: list[str]) -> float:
    """Return the names per second of the default encoder alone."""
    config, sentences = PRESETS["default"], list(map(Sentence, names))
    encoder = TextEncoder(EncoderSource.from_name(config.encoder), config.max_tokens)
    encoder.embed_sentences(sentences[-500:])
    start_time = time.perf_counter()
    encoder.embed_sentences(sentences[:10_000])
    return 10_000 / (time.perf_counter() - start_time)


def measure_bulk_suggestions(data_directory: Path, output_directory: Path) -> dict[str, object]:
    taxonomy_file, model_directory = data_directory / "shopify" / "taxonomy.csv", output_directory / "model"
    run_command("train", taxonomy_file, "--out", model_directory, "--epochs", 1)
    names = generate_names(taxonomy_file, 100_000)
    encoder_rate = measure_encoder_throughput(names)
    results: dict[str, object] = {"encoder_per_s": round(encoder_rate)}
    for query_count in (10_000, 100_000):
        queries_file = output_directory / f"names-{query_count}.txt"
        queries_file.write_text("\n".join(names[:query_count]), encoding="utf-8")
        run_directory = output_directory / f"suggestions-{query_count}"
        usage = run_command("suggest", model_directory, queries_file, "--out", run_directory)
        rate_fraction = round(query_count / usage["seconds"] / encoder_rate, 2)
        results[str(query_count)] = usage | {"fraction_of_encoder_rate": rate_fraction}
    return results


def main(data_directory: Path, output_directory: Path, selected_names: list[str]) -> None:
    measurements = {"paper": measure_paper_preset, "bulk": measure_bulk_suggestions}
    for name in selected_names or measurements:
        shutil.rmtree(output_directory / name, ignore_errors=True)
        (output_directory / name).mkdir(parents=True)
        report = json.dumps(measurements[name](data_directory, output_directory / name), indent=1)
        (output_directory / f"{name}.json").write_text(report)
        print(report)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])

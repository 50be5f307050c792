"""The rate and the peak memory of `match` on many product titles, against the bare encoder's rate.

usage: matching_rate.py DATA_DIRECTORY OUTPUT_DIRECTORY [TITLE_COUNT [ENCODER]]

The titles are mwpd's, each made distinct by a number. The whole command is timed, with its start-up.
"""

import csv
import json
import shutil
import sys
from itertools import cycle
from pathlib import Path

from matching_tasks import CONFIG, read_rows
from measurement import measure_throughput, run_command

from taxograft.model.text.encoder import TextEncoder
from taxograft.model.text.encoder_source import EncoderSource
from taxograft.model.text.sentences import Sentence

BARE_TITLE_COUNT = 4096


def main(
    data_directory: str,
    output_directory: str,
    title_count: str = "1000000",
    encoder_name: str = CONFIG.encoder,
) -> None:
    benchmark_directory, directory = Path(data_directory, "mwpd"), Path(output_directory)
    shutil.rmtree(directory / "matches", ignore_errors=True)
    taxonomy_file, model_directory = benchmark_directory / "taxonomy.csv", directory / "model"
    run_command(
        "train", taxonomy_file, "--preset", "cosine", "--encoder", encoder_name, "--out", model_directory
    )
    names = [row["name"] for row in read_rows(benchmark_directory / "train.csv")]
    titles = [f"{name} {index // len(names)}" for index, name in zip(range(int(title_count)), cycle(names))]
    with (directory / "titles.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([title] for title in ["name", *titles])

    usage = run_command("match", model_directory, directory / "titles.csv", "--out", directory / "matches")
    encoder = TextEncoder(EncoderSource.from_name(encoder_name), CONFIG.max_tokens)
    sentences = list(map(Sentence, titles[:BARE_TITLE_COUNT]))
    bare_rate = measure_throughput(lambda: encoder.embed_sentences(sentences), len(sentences), warm_up=False)
    rate = len(titles) / usage["seconds"]
    rates = {
        "titles_per_second": round(rate),
        "bare_encoder": round(bare_rate),
        "ratio": round(rate / bare_rate, 2),
    }
    print(json.dumps(usage | rates, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`relations extract` on a corpus, against spaCy alone on the same cores.

usage: extraction.py CORPUS_DIRECTORY OUTPUT_DIRECTORY [TERMS_FILE ...]

The whole command is timed. spaCy runs the same components with its defaults, in one process per core, on every
25th document. Its time excludes its start-up and the reading of the files.
"""

import json
import multiprocessing
import os
import sys
import time
from itertools import chain, islice
from pathlib import Path

import spacy
from measurement import run_command

from taxograft.core.storage_path import StoragePath
from taxograft.relations.extraction.documents import iter_corpus_files, read_documents
from taxograft.relations.extraction.parser import DEFAULT_PARSER

_DOCUMENT_STRIDE = 25


def measure_spacy_words_per_second(paragraphs: list[str]) -> float:
    pipeline, start_time = spacy.load(DEFAULT_PARSER, exclude=["ner"]), time.perf_counter()
    for _ in pipeline.pipe(paragraphs):
        pass
    return sum(text.count(" ") + 1 for text in paragraphs) / (time.perf_counter() - start_time)


def main(corpus: str, output_directory: Path, terms_files: list[str]) -> None:
    documents = chain.from_iterable(map(read_documents, iter_corpus_files(StoragePath.from_uri(corpus))))
    sampled_documents = islice(documents, 0, None, _DOCUMENT_STRIDE)
    paragraphs = [line for document in sampled_documents for line in document.text.splitlines() if line]
    core_count = os.process_cpu_count()
    with multiprocessing.get_context("spawn").Pool(core_count) as pool:
        shards = [paragraphs[core::core_count] for core in range(core_count)]
        spacy_rate = sum(pool.map(measure_spacy_words_per_second, shards))

    terms_options = (f"--terms={file}" for file in terms_files)
    usage = run_command("relations", "extract", corpus, "--out", output_directory, *terms_options)
    metadata = json.loads((output_directory / "paths.json").read_text())
    rate = metadata["words"] / usage["seconds"]
    rates = {
        "words_per_s": round(rate),
        "spacy_words_per_s": round(spacy_rate),
        "ratio": round(rate / spacy_rate, 2),
    }
    print(json.dumps(metadata | usage | rates, indent=1))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])

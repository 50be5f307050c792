import json
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from factories import make_taxonomy_from_edges
from word_pairs import IS_A_PATH, SENTENCES, requires_parser

import taxograft
from taxograft import InputError, RunOptions
from taxograft.cli.app import app
from taxograft.core.storage_path import StoragePath
from taxograft.distributed import extraction
from taxograft.jobs.relations import extract
from taxograft.model.corpus_paths import CorpusPathFile
from taxograft.model.feature_ranker.corpus_features import CorpusPathFeatures
from taxograft.relations.config import PathModelSettings
from taxograft.relations.extraction.corpus_index import write_corpus_index
from taxograft.relations.extraction.path_store import PathStore
from taxograft.relations.models.path_dataset import PathVocabulary

pytestmark = requires_parser


def read_triple_counts(directory):
    rows = pq.read_table(directory / "triples.parquet").to_pylist()
    return {(row["word1"], row["word2"], row["path"]): row["count"] for row in rows}


def test_triples_are_counted_by_lemma_and_rare_paths_are_dropped(path_store_directory):
    triple_counts = read_triple_counts(path_store_directory)
    assert triple_counts["dog", "animal", IS_A_PATH] == 2
    assert triple_counts["cat", "animal", IS_A_PATH] == 1
    path_counts = Counter()
    for (_, _, path), count in triple_counts.items():
        path_counts[path] += count
    assert min(path_counts.values()) >= 5


def test_lookup_accepts_either_word_order_and_inflected_forms(path_store_directory, capsys):
    pairs = [("Dogs", "animal"), ("animal", "dog"), ("dog", "moon")]
    forward_paths, reversed_paths, unseen_paths = PathStore.from_directory(path_store_directory).find_paths(
        pairs
    )
    assert (forward_paths[0].path, forward_paths[0].frequency) == (IS_A_PATH, 2)
    assert reversed_paths[0].path == "Y/NOUN/nsubj/> be/AUX/ROOT/- X/NOUN/attr/<"
    assert len(reversed_paths) == len(forward_paths)
    assert not unseen_paths
    app(["relations", "paths", str(path_store_directory), "animal", "dog"], standalone_mode=False)
    assert "Y are X" in capsys.readouterr().out


def test_resumed_run_on_ray_parses_only_damaged_shards_and_skips_invalid_document(
    ray_executor, path_store_directory, tmp_path, monkeypatch, capsys
):
    corpus_file, output_directory = tmp_path / "corpus.jsonl", tmp_path / "out"
    records = [json.dumps({"text": text}) for text in [*SENTENCES, "Dogs are animals."]]
    corpus_file.write_text("\n".join([records[0], "{oops", *records[1:]]))
    monkeypatch.setattr(extraction, "CHARACTERS_PER_SHARD", 150)
    with monkeypatch.context() as failing_patch, pytest.raises(ZeroDivisionError):
        failing_patch.setattr(extract, "count_parsed_shards", lambda *_: 1 / 0)
        taxograft.extract_paths(corpus_file, output_directory)
    with pytest.raises(InputError, match="contains no paths"):
        PathStore.from_directory(output_directory)
    missing_file, truncated_file, zeroed_file, *_ = sorted(output_directory.rglob("occurrences.parquet"))
    missing_file.unlink()
    truncated_file.write_bytes(truncated_file.read_bytes()[:-9])
    zeroed_file.write_bytes(bytes(zeroed_file.stat().st_size))

    counts = taxograft.extract_paths(corpus_file, output_directory, options=RunOptions(workers=1))
    assert read_triple_counts(output_directory) == read_triple_counts(path_store_directory)
    assert PathStore.from_directory(output_directory).part_count > 1
    parsed_word_count = json.loads((output_directory / "run.json").read_text())["throughput"]["Parsing"][
        "count"
    ]
    assert 0 < parsed_word_count < counts["words"] / 4
    assert (counts["documents"], counts["unreadable"]) == (len(records), 1)
    assert "corpus.jsonl, line 2" in capsys.readouterr().err
    assert "corpus.jsonl, line 2" in (output_directory / "unreadable.csv").read_text()


@pytest.mark.parametrize("text", ["Hello!", "A dog is an animal."])
def test_corpus_without_frequent_path_yields_usable_empty_store(tmp_path, text, capsys):
    (tmp_path / "corpus.txt").write_text(text)
    for _ in range(2):  # The second run must not read the first one's output.
        assert taxograft.extract_paths(tmp_path, tmp_path / "out")["documents"] == 1
    assert "--min-count" in capsys.readouterr().err
    store = PathStore.from_directory(tmp_path / "out")
    assert store.find_paths([("dog", "animal")]) == [[]]
    assert not PathVocabulary.from_store(store, PathModelSettings()).paths
    index_file = CorpusPathFile(StoragePath.from_uri(tmp_path / "index"))
    assert write_corpus_index(store, ["dog"], index_file) == 0
    taxonomy = make_taxonomy_from_edges(["animal", "dog"], [("animal", "dog")])
    features = CorpusPathFeatures.from_taxonomy(index_file.index, taxonomy)
    assert not features.compute_pair_features(["dog"], np.array([0]), np.array([0])).any()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"Text.", {"parser": "en_core_web_none"}, "python -m spacy download en_core_web_none"),
        ("Text.".encode("utf-16"), {}, "no text to parse.*line 1: it is not UTF-8"),
        (b"Text.", {"terms": ["missing.csv"]}, "missing.csv does not exist"),
    ],
)
def test_invalid_input_raises_before_output_is_created(tmp_path, content, options, message):
    (tmp_path / "corpus.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        taxograft.extract_paths(tmp_path / "corpus.txt", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()

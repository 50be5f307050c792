from word_pairs import requires_parser

from taxograft.core.executor import LocalExecutor
from taxograft.core.storage_path import StoragePath
from taxograft.distributed import extraction
from taxograft.relations.extraction.parser import DEFAULT_PARSER

PARAGRAPHS = [
    "Cats such as tabbies purr.",
    "Tools such as hammers and saws rust.",
    "Cats such as tabbies purr.",
]


def ignore_progress(*_):
    pass


@requires_parser
def test_resumed_extraction_parses_only_damaged_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "CHARACTERS_PER_SHARD", 10)
    root, executor = StoragePath.from_uri(tmp_path), LocalExecutor()

    def run_extraction():
        shards = list(extraction.stage_corpus_shards(PARAGRAPHS, root / "shards"))
        word_count = extraction.parse_shards(executor, shards, DEFAULT_PARSER, [], ignore_progress)
        _, totals = extraction.count_parsed_shards(executor, shards, 1, root / "counts", ignore_progress)
        return shards, word_count, totals

    shards, word_count, expected_totals = run_extraction()
    assert word_count == 5 + 7, "the repeated shard is parsed once"
    assert expected_totals["triples"] > 0
    assert run_extraction()[1:] == (0, expected_totals)

    shards[1].text_file.write_bytes(b"truncated")
    shards[1].parse_artifact.get_path().list_directory()[0].write_bytes(b"truncated")
    assert run_extraction()[1:] == (7, expected_totals)

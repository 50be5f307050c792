import bz2
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from taxograft.core.storage_path import StoragePath
from taxograft.relations.extraction.documents import iter_corpus_files, read_documents

PARAGRAPHS = [
    "Salt & pepper",
    "A crêpe is a thin pancake that is made from wheat flour, milk and a few eggs.",
]
TEXT = "\n".join(PARAGRAPHS)
RECORDS = "".join(json.dumps({"id": 1, "Text": text}) + "\n\n" for text in PARAGRAPHS)
CONTENT_BY_FILE_NAME = {
    "a.txt": TEXT.encode(),
    "wrapped.txt": ("\n" + TEXT.replace("flour, ", "flour,\n")).replace("\n", "\r\n").encode("utf-8-sig"),
    "a.txt.gz": gzip.compress(TEXT.encode()),
    "wiki_00.bz2": bz2.compress(f'<doc id="1" title="T">\n{TEXT.replace("&", "&amp;")}\n\n</doc>\n'.encode()),
    "a.jsonl.gz": gzip.compress(RECORDS.encode()),
    "wiki_01": RECORDS.encode(),
}


def read_paragraphs_and_errors(file, **options):
    documents = list(read_documents(StoragePath.from_uri(file), **options))
    paragraphs = [line for document in documents for line in document.text.splitlines() if line]
    return paragraphs, [
        f"{document.source_position.rpartition('/')[2]}: {document.error}"
        for document in documents
        if document.error
    ]


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_every_format_yields_the_same_paragraphs(tmp_path, name):
    (tmp_path / name).write_bytes(CONTENT_BY_FILE_NAME[name])
    assert read_paragraphs_and_errors(tmp_path / name) == (PARAGRAPHS, [])


def test_parquet_text_comes_from_default_or_named_column(tmp_path):
    pq.write_table(pa.table({"text": [TEXT, None], "Summary": PARAGRAPHS}), tmp_path / "a.parquet")
    paragraphs, [error] = read_paragraphs_and_errors(tmp_path / "a.parquet")
    assert paragraphs == PARAGRAPHS and error.startswith("a.parquet, row 2: it has no text")
    assert read_paragraphs_and_errors(tmp_path / "a.parquet", text_column="summary") == (PARAGRAPHS, [])
    assert "--text-column" in read_paragraphs_and_errors(tmp_path / "a.parquet", text_column="other")[1][0]


@pytest.mark.parametrize(
    ("name", "content", "expected_paragraphs", "expected_error"),
    [
        ("a.txt", b"One.\ncaf\xe9.\nTwo.", ["One.", "Two."], "a.txt, line 2: it is not UTF-8"),
        (
            "a.jsonl",
            b'{"text": "One."}\n{"text": \n{"text": "Two."}',
            ["One.", "Two."],
            "a.jsonl, line 2: the line is not",
        ),
        ("a.jsonl", b'[1]\n{"text": "Two."}', ["Two."], "a.jsonl, line 1: it has no text"),
        ("wiki", b"<doc >\n\xff\n</doc>\n<doc >\nTwo.\n</doc>", ["Two."], "wiki, line 1: it is not UTF-8"),
        ("a.gz", gzip.compress(b"One.\n", mtime=0)[:-9], [], "a.gz: the file is damaged"),
        ("a.parquet", b"PAR1", [], "a.parquet: the file is damaged"),
    ],
)
def test_unreadable_document_is_reported_and_others_are_read(
    tmp_path, name, content, expected_paragraphs, expected_error
):
    (tmp_path / name).write_bytes(content)
    paragraphs, [error] = read_paragraphs_and_errors(tmp_path / name)
    assert paragraphs == expected_paragraphs and error.startswith(expected_error)


def test_directory_is_listed_recursively_in_order_without_hidden_files(tmp_path):
    for name in ("b", "AA/wiki_00", ".git/config", "_SUCCESS"):
        StoragePath.from_uri(tmp_path / name).write_bytes(b"")
    assert [file.name for file in iter_corpus_files(StoragePath.from_uri(tmp_path))] == ["wiki_00", "b"]

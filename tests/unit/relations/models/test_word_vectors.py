import gzip

import numpy as np
import pytest

from taxograft import InputError
from taxograft.core.storage_path import StoragePath
from taxograft.model.text.projection import EmbeddingProjection
from taxograft.relations.models.word_vectors import compute_word_vectors, read_word_vectors

GLOVE = "olive 1 0 0\noil 0 2 0\nOil 5 5 5\nhot_dog 0 0 3\n. . . 1 1 1\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        # The bytes are part of the test id, so they must not contain a timestamp.
        ("word2vec.txt.gz", gzip.compress(f"5 3\n{GLOVE}".replace("\n", " \r\n").encode(), mtime=0)),
    ],
)
def test_missing_term_falls_back_to_sum_of_words_then_zero(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    table = read_word_vectors(StoragePath.from_uri(tmp_path / name))
    vectors = compute_word_vectors(
        table, EmbeddingProjection(np.zeros(3), np.eye(3)), ["OIL", "Hot dog", "olive oil", "pear"]
    )
    expected = [[0, 1, 0], [0, 0, 1], [0.707, 0.707, 0], [0, 0, 0]]
    np.testing.assert_allclose(vectors / vectors[0, 1], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2\nb 1\n", "line 2"),
        (b"a 1 2\nb 1 nan\n", "line 2"),
        (b"a\n", "line 1"),
        (b"2 2\na \xff\x80", "binary"),
    ],
)
def test_invalid_line_raises_input_error(tmp_path, content, message):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_word_vectors(StoragePath.from_uri(tmp_path / "v.txt"))

import pytest
from decisions import save_text
from factories import make_taxonomy_from_edges

from taxograft import InputError
from taxograft.core.storage_path import StoragePath
from taxograft.taxonomy.saved_split import read_split

TAXONOMY = make_taxonomy_from_edges(["a", "b", "c", "d"], [("a", "b"), ("b", "c"), ("a", "d")])


def read_split_text(directory, text, task="expansion"):
    return read_split(StoragePath.from_uri(save_text(directory, "split.json", text)), TAXONOMY, task)


def test_split_returns_sorted_nodes(tmp_path):
    split = read_split_text(tmp_path, '{"validation": ["c"], "test": ["d", "b"]}', "completion")
    assert [nodes.tolist() for nodes in split] == [[2], [1, 3]]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("id,name", "cannot read this split"),
        ('["a"]', "no list of ids under 'validation'"),
        ('{"validation": ["c"], "test": []}', "no list of ids under 'test'"),
        ('{"validation": ["c"], "test": ["x"]}', "not in the taxonomy, such as 'x'"),
        ('{"validation": ["c"], "test": ["c"]}', "'c' is in both"),
        ('{"validation": ["a", "b"], "test": ["c", "d"]}', "holds out every concept"),
        ('{"validation": ["c"], "test": ["b"]}', "concepts that have children"),
    ],
)
def test_invalid_split_raises_input_error(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_split_text(tmp_path, text)

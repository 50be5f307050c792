import pytest

from taxograft import InputError
from taxograft.relations.models.pairs import iter_pairs, read_labeled_pairs, read_split

ROWS = [("label", "name", "type"), ("crème fraîche", "cream, sour", "type"), ("left", "right", "Antonym")]
TSV = "".join("\t".join(row) + "\n" for row in ROWS)
CONTENT_BY_FILE_NAME = {
    "clean.tsv": TSV,
    "loose.txt": "\ufeff\n" + TSV.replace("\t", " \t ").replace("\n", "\r\n\r\n"),
    "headed.tsv": "Pairs of May\t\t\n\nWord 1\tWord 2\tRelation\n" + TSV,
    "other-header.tsv": "head\ttail\tlabel\n" + TSV,
    "semicolons.csv": TSV.replace("\t", ";"),
    "commas.tsv": TSV.replace("cream, sour", '"cream, sour"').replace("\t", ","),
    "reordered.tsv": "relation\tterm_a\tterm_b\n"
    + "".join(f"{relation}\t{first}\t{second}\n" for first, second, relation in ROWS),
}


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_headers_delimiters_and_whitespace_do_not_change_the_pairs(tmp_path, name):
    (tmp_path / name).write_text(CONTENT_BY_FILE_NAME[name], encoding="utf-8", newline="")
    labeled_pairs = read_labeled_pairs(tmp_path / name)
    assert [(*pair, relation) for pair, relation in zip(labeled_pairs.pairs, labeled_pairs.relations)] == ROWS
    assert list(iter_pairs(tmp_path / name)) == labeled_pairs.pairs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TSV + "\ndog\tcat\n", "train.tsv, line 5: expected two terms and a relation"),
        (TSV + "\tcat\ttype\n", "train.tsv, line 4"),
        ("dog\n" + TSV, "train.tsv, line 1"),
        (TSV + "a" * 1001 + "\tb\ttype\n", "line 4: a term has"),
        ("\n", "has no pairs"),
        ("a\tb\tsame\nc\td\tSAME\n", "1 different relation "),
    ],
)
def test_malformed_row_error_names_file_and_line(tmp_path, text, message):
    (tmp_path / "train.tsv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        read_split(tmp_path, "train").get_relation_names()


def test_first_row_with_header_like_words_and_a_relation_is_data(tmp_path):
    (tmp_path / "a.tsv").write_text("w1\tw2\thyper\nw3\tw4\tpart\n")
    assert list(iter_pairs(tmp_path / "a.tsv")) == [("w1", "w2"), ("w3", "w4")]


def test_relations_ignore_letter_case_and_unknown_relation_raises_input_error(tmp_path):
    (tmp_path / "a.tsv").write_text("a\tb\tisa\nc\td\tIsA\ne\tf\tIsA\ng\th\tpart\n")
    labeled_pairs = read_labeled_pairs(tmp_path / "a.tsv")
    assert labeled_pairs.get_relation_names() == ["IsA", "part"] and labeled_pairs.encode_labels(
        ["part", "ISA"]
    ).tolist() == [1, 1, 1, 0]
    with pytest.raises(InputError, match="line 4: the relation 'part' is not in the training set"):
        labeled_pairs.encode_labels(["IsA", "other"])
    with pytest.raises(InputError, match=r"no val\.tsv"):
        read_split(tmp_path, "val")

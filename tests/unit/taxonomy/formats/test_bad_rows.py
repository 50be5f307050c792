import json

import pytest

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.options import ReadOptions

VALID_CSV = "id,parent_id,name\n1,,A\n2,1,B\n"
SKIP = ReadOptions(skip_bad_rows=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_CSV + "3,9,Lost\n4,3,Below\n", "line 4: the parent '9' of 'Lost' has no row"),
        (VALID_CSV + "3,1,\n4,3,Below\n", "line 4: this concept has no name"),
        (VALID_CSV + ",1,C\n", "line 4: this row has no id"),
        (VALID_CSV + "3,1,C,D\n4,3,Below\n", "line 4: more cells than the header"),
        (VALID_CSV + "2,1,C\n", "line 4: the id '2' is named 'C' here"),
        (VALID_CSV + "2,9,B\n", "line 4: the parent '9' of 'B' has no row"),
        ("id,path\n1,A\n2,A > B\n3,\n", "line 4: this row has no path"),
        ("code,name\n71,A\n711,B\nSource: a survey,\n", "line 4: this row does not have a code"),
        ("L1,L2,L3\nA,B,\nA,,C\n", "line 3: level 2 is empty"),
        ("name,parent,note\nA,,\nB,A,\n,A,x\n", "line 4: this concept has no name"),
    ],
)
def test_bad_row_is_named_in_error_or_skipped_with_warning(write_file, text, message):
    path = write_file("t.csv", text)
    with pytest.raises(InputError, match=f"(?s){message}.*--skip-bad-rows"):
        load_taxonomy(path)
    loaded = load_taxonomy(path, SKIP)
    assert list(map(loaded.taxonomy.format_path, range(len(loaded.taxonomy)))) == ["A", "A > B"]
    assert message in loaded.warnings[-1]
    assert (
        "1 invalid row(s) are skipped" + (", with 1 below them" if "Below" in text else ":")
        in loaded.warnings[-2]
    )


def test_error_lists_twenty_rows_and_counts_others(write_file):
    with pytest.raises(InputError) as raised:
        load_taxonomy(write_file("t.csv", VALID_CSV + "".join(f"x{number},9,Lost\n" for number in range(25))))
    assert str(raised.value).count("has no row") == 20
    assert "5 more rows" in str(raised.value)


def test_concept_with_another_parent_is_retained(write_file, load_paths):
    path = write_file("t.csv", VALID_CSV + "3,9,Lost\n4,3,C\n4,2,C\n")
    assert load_paths(path, skip_bad_rows=True) == {"1": "A", "2": "A > B", "4": "A > B > C"}


def test_null_name_in_nested_json_is_skipped(write_file, load_paths):
    tree = {"id": 1, "name": "A", "children": [{"id": 2, "name": None}, {"id": 3, "name": "B"}]}
    assert load_paths(write_file("t.json", json.dumps(tree)), skip_bad_rows=True) == {"1": "A", "3": "A > B"}

import re

import pytest
from decisions import (
    apply_rows,
    make_decision,
    save_text,
)

from taxograft.taxonomy.formats.loader import load_taxonomy


def test_new_uuid_has_no_dashes_if_existing_ones_have_none(tmp_path):
    output_path = apply_rows(
        save_text(tmp_path, "t.csv", f"id,parent_id,name\n{'a' * 32},,A\n"),
        [make_decision("N", query_id="1")],
    )
    assert re.fullmatch("[0-9a-f]{32}", load_taxonomy(output_path).taxonomy.concepts.ids[1])


@pytest.mark.parametrize(
    ("ids", "query_id", "expected"),
    [
        (["10", "20"], "15", "15"),
        (["10", "20"], "20", "21"),
        (["10", "20"], "3", "21"),
        (["10", "20"], "new-1", "21"),
        (["n1", "n2"], "mine", "mine"),
        (["n1", "n2"], "3", "n3"),
        (["GO:0009", "GO:0099"], "mine", "GO:0100"),
        (["http://x.org/a", "http://x.org/b"], "mine", "http://x.org/big-hats"),
        (["men", "big-hats"], "1", "big-hats-2"),
        (["men_s_wear", "rain_boots"], "1", "big_hats"),
        (["MEN", "RAIN_BOOTS"], "1", "BIG_HATS"),
        (["shop:Clothing", "shop:RainBoots"], "mine", "shop:BigHats"),
        (["clothing", "rainBoots"], "1", "bigHats"),
        (["ap", "ap-01"], "1", "ap-02"),
        (["11", "111"], "1", "112"),
    ],
)
def test_new_id_follows_file_style(tmp_path, ids, query_id, expected):
    source = save_text(tmp_path, "t.csv", f"id,parent_id,name\n{ids[0]},,A\n{ids[1]},{ids[0]},B\n")
    output_path = apply_rows(source, [make_decision("Big Hats", ids[0], query_id=query_id)])
    assert load_taxonomy(output_path).taxonomy.concepts.ids == [*ids, expected]


def test_ids_are_allocated_around_those_that_the_file_only_mentions(tmp_path):
    text = "[Term]\nid: X:1\nname: A\nalt_id: X:2\nxref: X:3\n\n[Term]\nid: X:4\nname: B\nis_obsolete: true\n"
    output_path = apply_rows(save_text(tmp_path, "t.obo", text), [make_decision("N", "X:1", query_id="X:3")])
    assert load_taxonomy(output_path).taxonomy.concepts.ids == ["X:1", "X:5"]


def test_code_under_parent_takes_precedence_over_query_id(tmp_path):
    codes = ["11", "111", "1111", "1112", "112", "21", "211"]
    source = save_text(
        tmp_path, "t.csv", "code,title\n" + "".join(f"{code},Sector {code}\n" for code in codes)
    )
    rows = [make_decision("Bees", "11", query_id="500"), make_decision("Fish", "11", query_id="501")]
    assert load_taxonomy(apply_rows(source, rows)).taxonomy.concepts.ids[5:7] == ["113", "114"]

import re

import pytest
from decisions import (
    DAG_CSV,
    SHOP_CSV,
    apply_rows,
    list_paths,
    make_decision,
    make_merge,
    make_move,
    save_table,
    save_text,
    write_decisions,
)

from taxograft.core.errors import InputError
from taxograft.jobs.apply import apply
from taxograft.taxonomy.editing.decisions import read_decisions
from taxograft.taxonomy.formats.loader import load_taxonomy


@pytest.mark.parametrize("name", ["d.xlsx", "d.csv"])
def test_decisions_saved_by_spreadsheet_are_resolved(tmp_path, name):
    rows = [["Query_ID", "query_name", "parent_id", "parent_path", "child_id", "child_name", "Decision"]]
    rows.append([1, "''Café", 8, "Men > Tops", 9, "Tees", 1])
    if name == "d.xlsx":
        save_table(rows, tmp_path / name)
    else:
        (tmp_path / name).write_text("\r\n".join(";".join(map(str, cells)) for cells in rows), "cp1252")
    apply(save_text(tmp_path, "t.csv", SHOP_CSV), tmp_path / name, tmp_path / "out.csv")
    assert "Men > Tops > 'Café > Tees" in list_paths(tmp_path / "out.csv")


@pytest.mark.parametrize("text", ["A\nA > B\n", "1 - A\n2 - A > B\n", "A\n  B\n"])
def test_merge_into_file_without_synonyms_warns_and_keeps_the_family(tmp_path, capsys, text):
    rows = [
        make_merge("N", "1" if "1" in text else "A"),
        make_decision("C", decision="family", new_parent_id="N"),
    ]
    assert list_paths(apply_rows(save_text(tmp_path, "t.txt", text), rows)) == ["A", "A > B", "A > C"]
    assert "no field for it: the merged name of 1 new concept(s)" in capsys.readouterr().out


def test_dag_preserves_ancestors_and_ignored_edges(tmp_path):
    text = DAG_CSV + "c,a,C\nx,y,X\ny,x,Y\n"
    rows = [
        make_decision("n", "a", "A", "c", "C"),
        make_decision("n", "d", "D"),
        make_decision("m", "a", "A", "b", "B"),
    ]
    lines = apply_rows(save_text(tmp_path, "t.csv", text), rows).read_text().split()
    assert set(lines) == set(text.split()) - {"b,a,B"} | {"n,a,n", "n,d,n", "c,n,C", "m,a,m", "b,m,B"}


def test_same_name_sibling_is_added_only_if_description_differs(tmp_path):
    source = save_text(tmp_path, "t.csv", "id,parent_id,name,description\na,,A,\nb,a,bank,of a river\n")
    rows = [
        make_decision("Bank", "a", query_id="c"),
        make_decision("bank", "a", query_id="d", query_description="for money"),
    ]
    assert apply_rows(source, rows).read_text() == source.read_text() + "d,a,bank,for money\n"


def test_additional_decisions_apply_to_earlier_result(tmp_path):
    first = [make_decision("Wear", "Men", "Men", "Men > Tops", "Tops")]
    output_path = apply_rows(save_text(tmp_path, "t.txt", "Men\nMen > Tops\n"), first).rename(
        tmp_path / "grown.txt"
    )
    (tmp_path / "again.txt").unlink()
    assert (
        list_paths(apply_rows(output_path, [*first, make_decision("Tees", "Men > Tops", "Men > Tops")]))[-1]
        == "Men > Wear > Tops > Tees"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "id,parent_id,name\na,,A\nb,a,B\nd,,D\nc,b|d,C\n"),
        ("t.txt", "a1 - A\nb1 - A > B\nc1 - A > B > C\nd1 - D\nc1 - D > C\n"),
        (
            "t.json",
            '[{"id": "a", "name": "A", "children": [{"id": "b", "name": "B", "children": [C]}]},'
            '{"id": "d", "name": "D", "children": [C]}]'.replace("[C]", '[{"id": "c", "name": "C"}]'),
        ),
    ],
)
def test_several_parents_are_written_in_each_notation(tmp_path, name, text):
    source = save_text(tmp_path, name, text)
    concepts = load_taxonomy(source).taxonomy.concepts
    ids = dict(zip(concepts.names, concepts.ids))
    rows = [
        make_decision("N", ids["A"], child_id=ids["C"], query_id="1"),
        make_decision("N", ids["D"], child_id=ids["C"], query_id="1"),
    ]
    graph = load_taxonomy(apply_rows(source, rows)).taxonomy.to_networkx()
    edges = {graph.nodes[parent]["name"] + graph.nodes[child]["name"] for parent, child in graph.edges}
    assert edges == {"AB", "BC", "AN", "DN", "NC"}


@pytest.mark.parametrize(
    ("text", "rows", "message"),
    [
        (SHOP_CSV, [make_decision("N", "007", decision="maybe")], "line 2: 'maybe' is not a decision"),
        (
            SHOP_CSV,
            [make_decision("N", "007"), make_decision("N", "008")],
            "line 3: 'N' is accepted under another parent",
        ),
        (
            SHOP_CSV,
            [make_decision("N", "007"), make_decision("N", "007", decision="no")],
            "both accepted and rejected",
        ),
        (SHOP_CSV, [make_decision("N", "007"), make_decision("M", "007", query_id="N")], "is named 'M' here"),
        (
            SHOP_CSV,
            [make_decision("N", "008", child_id="009"), make_decision("M", "007", child_id="009")],
            "another decision moves 'Tees' under 'N'",
        ),
        (
            SHOP_CSV,
            [make_decision("N", "099", "Men > Hats")],
            "the parent '099' ('Men > Hats') is not in the taxonomy",
        ),
        (SHOP_CSV, [make_decision("N", "008", "Women > Tops")], "is now at 'Men > Tops'"),
        (SHOP_CSV, [make_decision("N", "", "Men")], "a parent_path but no parent_id"),
        (
            SHOP_CSV,
            [make_decision("N", "008", child_id="009", child_name="Vests")],
            "the child '009' ('Vests') is now at",
        ),
        (SHOP_CSV, [make_decision("N", "009", child_id="007")], "'Men' is not below 'Tees'"),
        (SHOP_CSV, [make_decision("Tees", "007", query_id="009")], "already in the taxonomy"),
        (SHOP_CSV, [make_decision("N", "008", decision="all")], "'all' needs ids"),
        (SHOP_CSV, [make_decision("N", decision="family", new_parent_id="M")], "'M', which is not accepted"),
        (
            SHOP_CSV,
            [make_decision(a, decision="family", new_parent_id=b) for a, b in ("NM", "MN")],
            "is a cycle",
        ),
        (SHOP_CSV, [make_move("007", "009")], "would make a cycle"),
        (SHOP_CSV, [make_move("009", "007"), make_move("009")], "another decision moves 'Tees' under 'Men'"),
        (SHOP_CSV, [make_move("099", "007")], "the concept '099' is not in the taxonomy"),
        (SHOP_CSV, [make_move("009", "010", old_parent_id="007")], "'Tees' is not under 'Men'"),
        (DAG_CSV, [make_move("c", "a")], "Put the one to replace in old_parent_id: 'b', 'd'"),
        (SHOP_CSV, [make_merge("N", "")], "'merge' needs an existing concept's id"),
        (SHOP_CSV, [make_merge("N", "009", duplicate_path="Men > Hats")], "is now at 'Men > Tops > Tees'"),
        (SHOP_CSV, [make_merge("N", "009"), make_decision("N", "007")], "is merged here, but accepted at"),
        (DAG_CSV, [make_decision("N", "a", child_id="b"), make_decision("N", "c")], "would make a cycle"),
        ("path\nA > B\n", [make_decision("C > D", "A")], "'C > D' would read back differently"),
        ("path\nA/B\n", [make_decision("Men/Women", "A")], "'Men/Women' would read back differently"),
        ("name,parent\nA,\nB,A\nC,\n", [make_decision("B", "C")], "cannot hold"),
    ],
)
def test_invalid_decisions_raise_and_write_nothing(tmp_path, text, rows, message):
    with pytest.raises(InputError, match=re.escape(message)):
        apply_rows(save_text(tmp_path, "t.csv", text), rows)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["decisions.csv", "t.csv"]


def test_missing_decision_column_raises(tmp_path):
    suggestions = save_text(tmp_path, "s.csv", "query_id,query_name,parent_id\n1,N,007\n")
    with pytest.raises(InputError, match="no column 'decision'"):
        apply(save_text(tmp_path, "t.csv", SHOP_CSV), suggestions, tmp_path / "out.csv")


def test_accepted_duplicate_moves_nothing(tmp_path, capsys):
    source = save_text(tmp_path, "t.csv", SHOP_CSV)
    output_path = apply_rows(source, [make_decision("tees", "008", child_id="010", query_id="1")])
    assert output_path.read_bytes() == source.read_bytes()
    assert "'Tees' is already in the taxonomy, so this row moved nothing" in capsys.readouterr().out


def test_move_reads_audit_columns(tmp_path):
    decisions = save_text(
        tmp_path, "audit.csv", "concept_id,rank,suggested_parent_id,decision\n010,1,007,move\n"
    )
    apply(save_text(tmp_path, "t.csv", SHOP_CSV), decisions, tmp_path / "out.csv")
    assert list_paths(tmp_path / "out.csv") == ["Men", "Men > Polos", "Men > Tops", "Men > Tops > Tees"]


def test_moves_can_swap_parent_and_child(tmp_path):
    rows = [make_move("008", "009"), make_move("009", "007")]
    assert (
        list_paths(apply_rows(save_text(tmp_path, "t.csv", SHOP_CSV), rows))[-1]
        == "Men > Tees > Tops > Polos"
    )


def test_move_in_dag_replaces_only_old_parent(tmp_path):
    output_path = apply_rows(
        save_text(tmp_path, "t.csv", DAG_CSV + "e,,E\n"), [make_move("c", "e", old_parent_id="d")]
    )
    assert set(load_taxonomy(output_path).taxonomy.to_networkx().predecessors("c")) == {"b", "e"}


def test_child_of_merged_query_is_added_under_merge_target(tmp_path, capsys):
    source = save_text(
        tmp_path, "t.json", '[{"id": 1, "name": "Tees", "children": [{"id": 2, "name": "Plain"}]}]'
    )
    rows = [
        make_merge("T-Shirts", "1", query_synonyms="tees | Tee Shirts"),
        make_decision("V-Necks", decision="family", new_parent_id="T-Shirts"),
    ]
    taxonomy = load_taxonomy(apply_rows(source, rows)).taxonomy
    assert (taxonomy.concepts.synonyms[0], taxonomy.format_path(2)) == (
        ["T-Shirts", "Tee Shirts"],
        "Tees > V-Necks",
    )
    assert "1 added, 0 moved, 1 merged, 0 present" in capsys.readouterr().out


def test_synonyms_and_extra_columns_fill_columns_of_same_name(tmp_path):
    text = "id,parent_id,name,synonyms,rank,owner\n10,,Food,fare | grub,1,Kim\n"
    row = make_decision(
        "Spam", "10", query_id="1", query_synonyms="tinned meat | ham", input_rank="7", owner="Lee"
    )
    output_path = apply_rows(
        save_text(tmp_path, "t.csv", text), [row | {"rank": "1", "input_parent_id": "99"}]
    )
    assert output_path.read_text() == text + "11,10,Spam,tinned meat | ham,7,Lee\n"


def test_stored_decision_with_html_entities_in_its_path_resolves(tmp_path):
    source = save_text(tmp_path, "t.json", '[{"name": "Cups &amp; Mugs", "children": [{"name": "Mugs"}]}]')
    row = make_decision("Tea &amp; Coffee", "Cups &amp; Mugs > Mugs", "Cups &amp; Mugs > Mugs")
    assert list_paths(apply_rows(source, [row]))[-1] == "Cups & Mugs > Mugs > Tea & Coffee"


def test_only_named_rows_without_decision_count_as_undecided(tmp_path, capsys):
    rows = [make_decision(name, "007", decision="") for name in ("Hats", "Hats", "Socks")]
    rows += [make_decision("Socks", "008"), make_decision("", "22", decision="", query_id="Total")]
    apply(save_text(tmp_path, "t.csv", SHOP_CSV), write_decisions(tmp_path, rows), tmp_path / "out.csv")
    assert "1 added, 0 moved, 0 present, 0 rejected, 1 undecided" in capsys.readouterr().out


def test_rejection_has_position_only_if_row_names_one(tmp_path):
    rows = [make_decision("A", "007", decision="no"), make_decision("B", decision="no", rank="1")]
    rows.append(make_decision("C", decision="no"))
    positions = [
        rejection.position for rejection in read_decisions(write_decisions(tmp_path, rows)).rejections
    ]
    assert [position and position.parent_id for position in positions] == ["007", "", None]


def test_code_page_of_decisions_is_reported_and_no_break_spaces_are_replaced(tmp_path, capsys):
    decisions_path = tmp_path / "d.csv"
    decisions_path.write_text(
        "query_id,query_name,parent_id,decision\n1,Crème\xa0Brûlée,007,accept\n", "cp1252"
    )
    apply(save_text(tmp_path, "t.csv", SHOP_CSV), decisions_path, tmp_path / "out.csv")
    assert "Men > Crème Brûlée" in list_paths(tmp_path / "out.csv")
    assert "d.csv is not UTF-8" in capsys.readouterr().out

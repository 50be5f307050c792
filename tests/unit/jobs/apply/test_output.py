import pytest
from decisions import (
    SHOP_CSV,
    apply_rows,
    list_paths,
    make_decision,
    save_table,
    save_text,
    write_decisions,
)

from taxograft.core.errors import InputError
from taxograft.jobs.apply import apply


def test_apply_preserves_unchanged_rows_and_prints_changes(tmp_path, capsys):
    rows = [
        make_decision(
            "Shirts", "008", "Men > Tops", decision="ALL", takes_over="009 | 010", query_id="1", slug="shirts"
        ),
        make_decision("Hats", "007", "Men", decision="no"),
        make_decision("Socks", "007", "Men", decision=""),
    ]
    output_path = apply_rows(save_text(tmp_path, "t.csv", SHOP_CSV), rows)
    assert (
        output_path.read_bytes().decode() == SHOP_CSV.replace(",008,", ",011,") + "011,008,Shirts,shirts\r\n"
    )
    output = capsys.readouterr().out
    assert "Added    Men > Tops > Shirts  [011]" in output
    assert "1 added, 2 moved, 0 present, 1 rejected, 1 undecided" in output


def test_wordnet_is_written_as_csv(tmp_path):
    save_text(tmp_path, "index.noun", "city n 1 0 1 0 00000001\n")
    save_text(tmp_path, "data.noun", "00000001 15 n 01 city 0 000 | a town\n")
    decisions = save_text(tmp_path, "d.csv", "query_id,query_name,parent_id,decision\nq,port,city.n.01,x\n")
    apply(tmp_path, decisions, tmp_path / "out.csv")
    assert list_paths(tmp_path / "out.csv") == ["city", "city > port"]
    with pytest.raises(InputError, match="runs as a formula"):
        apply(
            tmp_path, write_decisions(tmp_path, [make_decision("=1+1", "city.n.01")]), tmp_path / "other.csv"
        )


@pytest.mark.parametrize(
    ("output_name", "message"),
    [("t.csv", "overwrite the input"), ("mine.csv", "other content"), ("o.json", "'.csv'")],
)
def test_existing_file_is_never_overwritten(tmp_path, output_name, message):
    source, user_file = save_text(tmp_path, "t.csv", SHOP_CSV), save_text(tmp_path, "mine.csv", "precious")
    with pytest.raises(InputError, match=message):
        apply_rows(source, [make_decision("N", "007")], tmp_path / output_name)
    assert (source.read_bytes(), user_file.read_text()) == (SHOP_CSV.encode(), "precious")


@pytest.mark.parametrize("name", ["t.xlsx", "t.csv", "t.json"])
def test_second_run_into_same_output_accepts_only_identical_result(tmp_path, name):
    source, output_path = tmp_path / name, tmp_path / f"out-{name}"
    # Both parents have the same name, so the two results have the same pairs of names.
    save_table(
        [["id", "parent_id", "name"], [1, 0, "Men"], [2, 1, "Tops"], [3, 0, "Women"], [4, 3, "Tops"]], source
    )
    for _ in range(2):
        apply(source, write_decisions(tmp_path, [make_decision("Blouses", "2")]), output_path)
    with pytest.raises(InputError, match="exists and has other content"):
        apply(source, write_decisions(tmp_path, [make_decision("Blouses", "4")]), output_path)
    assert "Men > Tops > Blouses" in list_paths(output_path)


def test_fields_that_the_format_cannot_store_are_reported(tmp_path, capsys):
    source = save_text(tmp_path, "t.json", '{"Food": ["Tea"]}')
    row = make_decision("Spam", "Food", query_description="Meat", query_synonyms="tinned meat", owner="Kim")
    apply(source, write_decisions(tmp_path, [row]), tmp_path / "out.json")
    output = capsys.readouterr().out
    for field in ("description", "synonyms", "column 'owner'"):
        assert f"no field for it: the {field} of 1 new concept(s)" in output

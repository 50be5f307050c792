import gzip
import shutil
from datetime import date
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from decisions import (
    apply_rows,
    list_paths,
    make_decision,
    make_merge,
    make_move,
    save_text,
)

from taxograft.core.errors import InputError


def test_path_list_preserves_order_comments_and_id_style(tmp_path):
    text = "# Shop\n\nap     : Men\nap-1   : Men > Tops\nap-1-1 : Men > Tops > Tees\nap-2   : Men > Hats\n"
    output_path = apply_rows(
        save_text(tmp_path, "t.txt", text), [make_decision("Warm Wear", "ap", "Men", "ap-1", "Tops")]
    )
    assert output_path.read_text() == (
        "# Shop\n\nap     : Men\nap-3   : Men > Warm Wear\nap-1   : Men > Warm Wear > Tops\n"
        "ap-1-1 : Men > Warm Wear > Tops > Tees\nap-2   : Men > Hats\n"
    )


def test_level_columns_beside_parent_column_are_updated_by_move(tmp_path):
    source = save_text(tmp_path, "t.csv", "ID,Parent,Name,Tier 1,Tier 2,Note\n1,1,A,A,,x\n2,1,B,A,B,y\n")
    assert apply_rows(source, [make_decision("N", child_id="1")]).read_text() == (
        "ID,Parent,Name,Tier 1,Tier 2,Tier 3,Note\n1,3,A,N,A,,x\n2,1,B,N,A,B,y\n3,,N,N,,,\n"
    )


def test_level_column_is_appended_to_explicit_level_columns(tmp_path):
    source = save_text(tmp_path, "t.csv", "Gruppe,Art\nA,B\n")
    output_path = apply_rows(source, [make_decision("N", "A > B", "A > B")], level_columns="Gruppe,Art")
    assert output_path.read_text() == "Gruppe,Art,Sub-Art\nA,B,\nA,B,N\n"


def test_markup_and_formula_names_are_written_to_example_path_list(tmp_path):
    source = Path(shutil.copy(Path(__file__).parents[4] / "examples/catalog/categories.txt", tmp_path))
    output_path = apply_rows(
        source, [make_decision("<script>", "1002", child_id="1003"), make_decision("=1+1", "1003")]
    )
    assert "Clothing > Men > <script> > Tops > =1+1" in list_paths(output_path)


def test_title_row_remains_first(tmp_path):
    output_path = apply_rows(
        save_text(tmp_path, "t.txt", "Shop\n\nA\nA > B\n"), [make_decision("N", child_id="A")]
    )
    assert output_path.read_text() == "Shop\n\nN\nN > A\nN > A > B\n"


def test_path_column_of_urls_is_not_updated(tmp_path):
    text = "id,parent_id,name,path\n1,,Men,/men\n2,1,Tops,/men/tops\n"
    output_path = apply_rows(save_text(tmp_path, "t.csv", text), [make_decision("N", "1", child_id="2")])
    assert output_path.read_text() == text.replace("2,1", "2,3") + "3,1,N,\n"


@pytest.mark.parametrize(
    ("name", "text", "row", "expected_suffix"),
    [
        ("t.csv", '"id";"parent";"name"\n"1";"";"A"\n"2";"1";"B"\n', make_decision("N"), '"3";"";"N"\n'),
        ("t.csv", '"id","parent","name"\n1,,"A"\n2,1,"B"\n', make_decision("N", "2"), '3,2,"N"\n'),
        ("t.csv", 'id,parent,name\n1,,"A a"\n2,1,B\n', make_decision("N n", "2"), '3,2,"N n"\n'),
        ("t.csv", "id, parent, name\r1, 0, A\r2, 1, B\r", make_decision("N, n", "2"), '3, 2, "N, n"\r'),
        ("t.tsv", "id\tparent\tname\n1\t\tA\n", make_decision('12" N', "1"), '2\t1\t12" N\n'),
        ("t.csv", "Category,Subcategory,Name,price\nA,B,C,3\n", make_decision("N", "A > B"), "A,B,N,\n"),
        ("t.csv", "path\nA\nA/B \\/ C\n", make_decision("N/M", "A > B / C"), "A/B \\/ C/N\\/M\n"),
        ("t.csv", "id,parent,name\n1,,A &amp; B\n", make_decision("N & M", "1"), "2,1,N &amp; M\n"),
        ("t.csv", "name,parent\nA\xa0B,\n", make_decision("N & M", "A B"), "N & M,A\xa0B\n"),
        ("t.csv", "id,parent,Tier 1,Tier 2\n1,,A,\n2,1,A,B\n", make_decision("N", "1"), "3,1,A,N\n"),
        ("t.csv", "id,parent,name,Division,Group\n1,,A,x,y\n", make_decision("N", "1"), "2,1,N,,\n"),
        ("t.csv", "Level 1 Code,Level 2 Code,Name\n1,,A\n,2,B\n", make_decision("N", "1"), ",3,N\n"),
        ("t.txt", "A:\n  -B\n  -C\n", make_decision("N", "A > C"), "    -N\n"),
        ("t.txt", "A\n  1. B\n  2. C\n", make_decision("N", "A"), "  3. N\n"),
        ("t.md", "# A\n- B\n# C\n", make_decision("N", "C"), "- N\n"),
        ("t.txt", "I. A\n  a. B\nII. C\n", make_decision("N"), "III. N\n"),
        ("t.md", "# A\n- B\n# C\n", make_decision("N"), "# N\n"),
    ],
)
def test_new_row_follows_conventions_of_file(tmp_path, name, text, row, expected_suffix):
    assert apply_rows(save_text(tmp_path, name, text), [row]).read_bytes().decode() == text + expected_suffix


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_byte_order_mark_and_compression_are_preserved(tmp_path, encoding):
    text = "\ufeffid,parent_id,name\r\n1,,Küche\r\n"
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text.encode(encoding)))
    output_path = apply_rows(tmp_path / "t.csv.gz", [make_decision("Töpfe", "1")])
    assert gzip.decompress(output_path.read_bytes()) == (text + "2,1,Töpfe\r\n").encode(encoding)


def test_ascii_file_is_written_as_utf8(tmp_path):
    source = save_text(tmp_path, "t.csv", "id,parent_id,name\n1,,Home\n")
    assert apply_rows(source, [make_decision("Töpfe", "1")]).read_bytes().endswith("Töpfe\n".encode())


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", "+cmd", "-2+3"])
def test_new_formula_cell_is_refused(tmp_path, name):
    source = save_text(tmp_path, "t.csv", "id,parent_id,name\n1,-1,A\n")
    with pytest.raises(InputError, match=r"decisions.csv, line 2: .* which a spreadsheet runs as a formula"):
        apply_rows(source, [make_decision(name, "1")])
    assert not (tmp_path / "out.csv").exists()
    assert apply_rows(source, [make_decision("-5")]).read_text().endswith("2,-1,-5\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,parent,name\n1,,A\n", "id,parent,name,synonyms\n1,,A,Z\n2,1,N,x | y\n"),
        (
            'id,parent,name,altLabels\n1,,A,"p\nq"\n',
            'id,parent,name,altLabels\n1,,A,"p\nq\nZ"\n2,1,N,"x\ny"\n',
        ),
        ("id,parent,name,aliases\n1,,A,p;q\n", "id,parent,name,aliases\n1,,A,p;q;Z\n2,1,N,x;y\n"),
    ],
)
def test_synonyms_are_written(tmp_path, text, expected):
    rows = [make_decision("N", "1", query_synonyms="x | y"), make_merge("Z", "1")]
    assert apply_rows(save_text(tmp_path, "t.csv", text), rows).read_text() == expected


def test_move_rewrites_one_of_several_paths_in_cell(tmp_path):
    source = save_text(tmp_path, "t.csv", 'Categories\n"A > B, C > D"\nC\n"A > E\\, F"\n')
    output_path = apply_rows(source, [make_decision("N, M", "C", child_id="C > D")])
    assert output_path.read_text() == 'Categories\n"A > B, C > N\\, M > D"\nC\n"A > E\\, F"\n"C > N\\, M"\n'


def test_move_preserves_parent_in_other_vocabulary(tmp_path):
    text = 'id,label,subTypeOf\nurn:x:a,A,\nurn:x:b,B,"urn:x:a, urn:y:z"\nurn:x:c,C,\n'
    output_path = apply_rows(save_text(tmp_path, "t.csv", text), [make_move("urn:x:b", "urn:x:c")])
    assert output_path.read_text() == text.replace('"urn:x:a,', '"urn:x:c,')


def test_skipped_rows_are_preserved_and_their_ids_are_not_reused(tmp_path):
    text = "id,parent,name\n1,,A\n2,4,Orphan\n3,1,\n"
    output_path = apply_rows(
        save_text(tmp_path, "t.csv", text), [make_decision("N", "1")], skip_bad_rows=True
    )
    assert output_path.read_text() == text.replace("A\n", "A\n5,1,N\n")


def test_product_export_is_not_edited(tmp_path):
    source = save_text(tmp_path, "t.csv", "SKU,Name,Categories\ns1,Wok,A > B\n")
    with pytest.raises(InputError, match="lists products"):
        apply_rows(source, [make_decision("N", "A")])


def test_parquet_schema_is_preserved(tmp_path):
    columns = {
        "id": pa.array([1, 2], pa.int32()),
        "parent_id": pa.array([None, 1], pa.int16()),
        "name": pa.array(["A", "B"]).dictionary_encode(),
        "aliases": [["a"], []],
        "since": [date(2020, 1, 1), None],
        "price": pa.array([1.5, 2.5], pa.float32()),
        "active": [False, False],
    }
    table = pa.table(columns, metadata={"owner": "shop"})
    pq.write_table(table, tmp_path / "t.parquet", compression="zstd")
    row = make_decision(
        "N", "1", child_id="2", query_synonyms="x | y", since="2024-02-03", price="9.5", active="true"
    )
    output_path = apply_rows(tmp_path / "t.parquet", [row])
    result = pq.read_table(output_path)
    assert result.schema.equals(pq.read_schema(tmp_path / "t.parquet"), check_metadata=True)
    assert pq.read_metadata(output_path).row_group(0).column(0).compression == "ZSTD"
    assert result["parent_id"].to_pylist() == [None, 3, 1]
    assert list(result.to_pylist()[2].values()) == [3, 1, "N", ["x", "y"], date(2024, 2, 3), 9.5, True]

    with pytest.raises(InputError, match="'price' has the type float, which cannot store 'free'"):
        apply_rows(tmp_path / "t.parquet", [row | {"price": "free"}])

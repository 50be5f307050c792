import json
import re
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats import records
from taxograft.taxonomy.formats.loader import load_taxonomy

CLEAN_CSV = "id,parent_id,name\n007,,Food\nNA,007,Café\n1.10,NA,Crème\n"
SHOP_PATHS = ["Men", "Men > Tops", "Men > Tops > Tees", "Women", "Women > Tops"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN_CSV, "utf-8"),
        (CLEAN_CSV.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN_CSV.replace("\n", "\r"), "utf-8"),
        (CLEAN_CSV.replace(",", ";"), "cp1252"),
        (CLEAN_CSV.replace(",", "\t"), "utf-16"),
        (CLEAN_CSV.replace(",", " | "), "utf-8"),
        ("sep=;\n" + CLEAN_CSV.replace(",", ";"), "utf-8"),
        ("Our categories,,\n\n" + CLEAN_CSV.replace("\n", "\n,,\n"), "utf-8"),
        (CLEAN_CSV.replace("id,parent_id,name", "Category ID, PARENT ,Label"), "utf-8"),
        (CLEAN_CSV.replace("007,,", "007,NULL,") + "id,parent_id,name\n# the end\n", "utf-8"),
        ("name,parent,id\nCrème,CAFÉ,1.10\nCafé,food,NA\nFood,,007", "utf-8"),
    ],
)
def test_table_is_independent_of_delimiter_encoding_and_titles(write_file, load_paths, text, encoding):
    expected = {"007": "Food", "NA": "Food > Café", "1.10": "Food > Café > Crème"}
    assert load_paths(write_file("t.csv", text, encoding)) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", "\n".join(SHOP_PATHS)),
        ("t.txt", "Spring 2024\n\n" + "\n".join(SHOP_PATHS)),
        ("t.txt", "Our categories\nExported 01/02/2024\n" + "\n".join(SHOP_PATHS)),
        ("t.txt", "Shop\n====\n" + "\n".join(SHOP_PATHS)),
        ("t.txt", "Men\n\n" + "\n".join(SHOP_PATHS[1:])),
        ("t.txt", "Men > Tops\nMen > Tops > Tees\nMen > Tops>Tees\nWomen > Tops"),
        ("t.txt", "Our categories\nMen\n  Tops\n    Tees\n\nWomen\n  Tops"),
        ("t.md", "# Shop\n\n- Men\n    - Tops\n        * Tees\n- Women\n    1. Tops"),
        ("t.txt", "# leaves only\nMen>Tops>Tees\nWomen>Tops"),
        ("t.txt", "Men/Tops\nmen/tops/Tees\n/Women/Tops/"),
        ("t.txt", "Men\n\tTops\n\t\tTees\nWomen\n\tTops"),
        ("t.csv", "Category\n" + "\n".join(SHOP_PATHS)),
        ("t.csv", "Level 1,Level 2,Level 3\nMen,Tops,Tees\nWomen,Tops,"),
        ("t.csv", "Department;Category;Subcategory\nMen;Tops;\n;;Tees\nWomen;Tops;"),
        ("t.csv", "Men,,\nMen,Tops,\nMen,Tops,Tees\nWomen,,\nWomen,Tops,"),
        ("t.csv", "name,path\nMen,\nTops,Men\nTees,Men/Tops\nWomen,\nTops,Women"),
        ("t.csv", "name,path\nMen,Shop\nTops,Shop/Men\nTees,Shop/Men/Tops\nWomen,Shop\nTops,Shop/Women"),
        ("t.csv", "name,path\nTees,Men/Tops/Tees\nTops,Women/Tops"),
        ("t.json", json.dumps(SHOP_PATHS)),
        ("t.json", json.dumps({"Men": {"Tops": ["Tees"]}, "Women": {"Tops": {}}})),
    ],
)
def test_path_is_id_in_file_without_ids(write_file, load_paths, name, text):
    assert load_paths(write_file(name, text)) == dict(zip(SHOP_PATHS, SHOP_PATHS))


@pytest.mark.parametrize("id_separator", [" - ", "   : ", "\t", ", ", " "])
def test_path_list_with_id_prefixes(write_file, load_paths, id_separator):
    expected = {"a:1": "Food, Drink", "a:2": "Food, Drink > Ready - Made", "a:3": "Food, Drink > A/B >5"}
    text = "# Version: 1\n\n" + "".join(
        f"{concept}{id_separator}{path}\n" for concept, path in expected.items()
    )
    assert load_paths(write_file("t.txt", text)) == expected


def test_parents_by_name_and_edge_lists(write_file, load_paths):
    expected = {"Food": "Food", "Tea": "Food > Tea"}
    assert load_paths(write_file("t.csv", "name,parent\nFood,Home\nTea,Food\n")) == expected
    assert load_paths(write_file("t.csv", "parent,child\nFood,Tea\n")) == expected


@pytest.mark.parametrize(
    "rows", ["3,1,Ale,beer,\n3,2,Ale,,a | b", "3,1;2,Ale,beer,a;b", "3,1.0,Ale,beer,\n3,2.0,ale,,a|b"]
)
def test_multiple_parents_by_repeated_row_or_list(write_file, rows):
    taxonomy = load_taxonomy(
        write_file("t.csv", f"id,parent_id,name,definition,aliases\n1,,A\n2,,B\n{rows}")
    ).taxonomy
    assert taxonomy.graph.parents[2].tolist() == [0, 1]
    assert (taxonomy.concepts.descriptions[2], taxonomy.concepts.synonyms[2]) == ("beer", ["a", "b"])


def test_self_parent_is_top_level_with_warning(write_file):
    loaded = load_taxonomy(write_file("t.tsv", 'id\tparent\tname\n1\t1\t"Big" things\n2\t1\tB\n'))
    assert loaded.taxonomy.format_path(1) == '"Big" things > B'
    assert "themselves as parent" in loaded.warnings[0]


def test_possible_title_without_header_gets_warning(write_file):
    loaded = load_taxonomy(write_file("t.csv", "sep=,\nOur shop,\nMen,\nMen,Tops\nMen,Hats\n"))
    assert loaded.taxonomy.concepts.names == ["Our shop", "Men", "Tops", "Hats"]
    assert "'Our shop' is read as a concept" in loaded.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        "Our shop,\n\n1,Men\n2,Men > Hats/Caps",
        "Segment,Segment Title,Family,Family Title\n1,Men,2,Hats/Caps",
        "Level 1 ID,Level 1,Level 2 ID,Level 2\n1,Men,,\n,,2,Hats/Caps",
        "ClassCode,ClassDescription,BrickCode,BrickDescription\n1,Men,2,Hats/Caps",
        ",id,parent_id,name\n0,1.0,0.0,Men\n1,2.0,1.0,Hats/Caps",
        "id,name,path\n1,Men,Men\n2,Hats/Caps,Men/Hats/Caps",
        "Node ID,Node Path,Query\n1,Men,\n2,Men > Hats/Caps,keyword:hats",
        "External ID,name,parent_id/id\n1,Men,\n2,Hats/Caps,1",
        "name,slug,parent\nMen,1,\nHats/Caps,2,1",
    ],
)
def test_id_column_layouts(write_file, load_paths, text):
    assert load_paths(write_file("t.csv", text)) == {"1": "Men", "2": "Men > Hats/Caps"}


def test_full_row_is_not_comment(write_file, load_paths):
    paths = load_paths(write_file("t.csv", "name,parent\nPencils,\n# 2,Pencils\n# the end\n"))
    assert list(paths.values()) == ["Pencils", "Pencils > # 2"]


def test_options_select_columns(write_file, load_paths):
    unknown_headers = write_file("t.csv", "Nr,Ober,Wort\n1,,A\n2,1,B\n")
    expected = {"1": "A", "2": "A > B"}
    assert load_paths(unknown_headers, id_column="nr", parent_column="Ober", name_column="Wort") == expected
    assert (
        load_paths(write_file("t.csv", "1,,A\n2,1,B\n"), id_column="1", parent_column="2", name_column="3")
        == expected
    )
    assert list(load_paths(write_file("t.csv", "Gruppe,Art\nA,B\n"), level_columns="Gruppe,Art")) == [
        "A",
        "A > B",
    ]
    assert load_paths(write_file("t.csv", "id,parent,name_en,name_de\n1,,Food,Essen\n"), language="de") == {
        "1": "Essen"
    }


def test_parquet_and_json_records(write_file, load_paths, tmp_path):
    records = [{"id": 1, "parent_id": None, "label": "A"}, {"id": 2, "parent_id": 1.0, "label": "B"}]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "t.parquet")
    for path in (
        tmp_path / "t.parquet",
        write_file("list.json", json.dumps(records)),
        write_file(
            "wrapped.json", json.dumps({"version": "1", "tags": ["x"], "data": {"categories": records}})
        ),
        write_file(
            "keyed.json",
            json.dumps({"1": {"name": "A"}, "2": {"name": {"en": "B"}, "parents": ["1"], "code": 5}}),
        ),
        write_file("t.jsonl", "\n\n".join(map(json.dumps, records))),
        write_file("nested.json", json.dumps({"id": 1, "title": "A", "children": [{"id": 2, "title": "B"}]})),
    ):
        assert load_paths(path) == {"1": "A", "2": "A > B"}, path.name


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "contains no concepts"),
        ("t.csv", "id,parent_id,name\n", "contains no concepts"),
        ("t.csv", CLEAN_CSV + "5,99,Lost\n", "line 5: the parent '99' of 'Lost' has no row"),
        ("t.csv", CLEAN_CSV + "NA,007,Tea\n", "line 5: the id 'NA' is named 'Tea' here, but 'Café' at"),
        ("t.csv", CLEAN_CSV + "5,007,\n", "line 5: this concept has no name"),
        ("t.csv", CLEAN_CSV + ",007,Tea\n", "line 5: this row has no id"),
        ("t.csv", CLEAN_CSV + "5,007,Nuts, Seeds\n", "line 5: more cells than the header"),
        ("t.csv", CLEAN_CSV + '5,007,"Tea\n6,007,Milk\n', "line 5: a cell opens with a quote"),
        ("t.csv", CLEAN_CSV + f"5,007,{'a' * 1001}\n", "line 5: this concept has a name longer than 1,000"),
        ("t.csv", "id,name,parent\n1,A,\n2,A,\n3,B,A\n", "line 4: the parent 'A' could be any of several"),
        ("t.csv", "id,parent,name,Name\n1,,A,B\n", "Pass --name-column"),
        ("t.csv", "id,parent,wort\n1,,A\n", "Pass --name-column"),
        ("t.csv", "id,name\n1,A\n", "--parent-column"),
        ("t.csv", "1,,A\n2,1,B\n3,1,C\n", "cannot tell how"),
        ("t.tsv", "A\tB\nA\tC\nB\tD\n", "cannot tell how"),
        ("t.csv", "Gruppe,Art\nA,B\nA,C\n", "--level-columns"),
        ("t.csv", "L1,L2,L3\nA,,C\n", "line 2: level 2 is empty"),
        ("t.csv", "code,name\n1,Hats/Caps\n2,Wool\n", "--parent-column"),
        ("t.csv", "Nr,Weg\n1,A\n2,A > B\n", "looks like a header"),
        ("t.csv", "L1 ID,L1,L2 ID,L2\n1,A,2,B\n3,A,4,C\n", "line 3: 'A' has the id '3' here, but '1' above"),
        ("t.txt", "A\n    B\n  C\n", "line 3: this line's indent"),
        ("t.csv", "<!DOCTYPE html>\n<html><body>Sign in</body></html>", "a web page"),
        ("t.txt", '[\n {"name": "A > B"}\n]', "must end in .json"),
        ("t.json", '{"id": {"0": 1}, "name": {"0": "A"}}', "column by column"),
        ("t.csv.bz2", CLEAN_CSV, "Unpack it"),
        ("t.xlsx.gz", CLEAN_CSV, "Unpack it"),
        ("t.csv.gz", CLEAN_CSV, "cannot be read as gzip"),
        ("t.txt", "Woks\nBoots\n", "cannot tell how"),
        ("t.txt", "1 - A\n2 - A > B\nA > C\n", "line 3: this line has no id"),
        ("t.json", '[\n{"id": 1,}]', "line 2: not valid JSON"),
        ("t.xlsx", CLEAN_CSV, "cannot be read as a workbook"),
        ("t.parquet", CLEAN_CSV, "cannot be read as Parquet"),
        ("t.csv", b"PK\x03\x04\0\0", "not text"),
    ],
)
def test_invalid_file_raises_input_error_with_cause(write_file, name, text, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        load_taxonomy(write_file(name, text))
    assert name in str(raised.value)


def test_missing_file_and_directory_raise_input_error(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load_taxonomy(tmp_path / "none.csv")
    with pytest.raises(InputError, match="is a directory"):
        load_taxonomy(tmp_path)


def test_concept_count_is_limited(write_file, monkeypatch):
    monkeypatch.setattr(records, "MAX_CONCEPTS", 2)
    with pytest.raises(InputError, match="more than 2 concepts"):
        load_taxonomy(write_file("t.csv", CLEAN_CSV))


@pytest.mark.parametrize(
    ("name", "format_chain"),
    [
        ("t.csv", lambda n: "id,parent_id,name\n" + "".join(f"{i + 1},{i},a\n" for i in range(n))),
        ("t.txt", lambda n: " > ".join(["a"] * n)),
        ("t.json", lambda n: '{"name": "a", "children": [' * n + "]}" * n),
    ],
)
def test_depth_is_limited(write_file, name, format_chain):
    assert len(load_taxonomy(write_file(name, format_chain(200))).taxonomy) == 200
    start_time = time.process_time()
    for depth in (201, 100_000):
        with pytest.raises(InputError, match="more than 200 levels deep"):
            load_taxonomy(write_file(name, format_chain(depth)))
    assert time.process_time() - start_time < 5


def test_possible_level_column_requires_option(write_file, load_paths):
    file = write_file("t.csv", "Category,Subcategory,Kind\nMen,Tops,Tees\nMen,Tops,Polos\nTotal: 2,,\n")
    with pytest.raises(InputError, match=r"'Kind'.*--level-columns"):
        load_paths(file)
    assert list(load_paths(file, level_columns="Category,Subcategory,Kind")) == [
        "Men",
        "Men > Tops",
        "Men > Tops > Tees",
        "Men > Tops > Polos",
    ]

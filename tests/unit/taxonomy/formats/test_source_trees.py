import pyarrow as pa
import pytest

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.options import ReadOptions
from taxograft.taxonomy.formats.queries import iter_query_blocks

SKOS = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix : <http://example.org/> .
:a a skos:Concept; skos:prefLabel "Men" .
:b a skos:Concept; skos:prefLabel "Tops"; skos:broader :a .
:c a skos:Concept; skos:prefLabel "Tees"; skos:broader :b .
"""
OBO = "[Term]\nid: a\nname: Men\n\n[Term]\nid: b\nname: Tops\nis_a: a\n\n[Term]\nid: c\nname: Tees\nis_a: b\n"


def read_table(path, add_ancestors=False, **options):
    blocks = iter_query_blocks(path, ReadOptions(**options), 2, add_ancestors)
    return pa.concat_tables(block.table for block in blocks).to_pydict()


def read_source_paths(path, **options):
    table = read_table(path, **options)
    return list(zip(table["name"], table["source_path"]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "Men\nMen > Tops\nMen > Tops > Tees\n"),
        ("c.txt", "Men\nMen/Tops\nMen/Tops/Tees\n"),
        ("c.txt", "7 - Men\n8 - Men > Tops\n9 - Men > Tops > Tees\n"),
        ("c.txt", "- Men\n  - Tops\n    - Tees\n"),
        ("c.txt", "1 Men\n1.1 Tops\n1.1.1 Tees\n"),
        ("c.csv", "id,path\n1,Men\n2,Men | Tops\n3,Men | Tops | Tees\n"),
        ("c.csv", "name,path\nMen,Men\nTops,Men > Tops\nTees,Men > Tops > Tees\n"),
        ("c.csv", "name,parent_path\nMen,\nTops,Men\nTees,Men > Tops\n"),
        ("c.csv", "id,parent_id,name\n3,2.0,Tees\n2,1,Tops\n1,0,Men\n"),
        ("c.csv", "id,parent_id,name\n1,1,Men\n2,1,Tops\n3,2|1,Tees\n"),
        ("c.csv", "name,parent\nMen,\nTops,men\nTees,Tops\n"),
        ("c.csv", "Level 1,Level 2,Level 3\nMen,,\n,Tops,\n,,Tees\n"),
        ("c.csv", "Segment,Family,Class\nMen,,\nMen,Tops,\nMen,Tops,Tees\n"),
        ("c.csv", "id,parent_id,L1,L2,L3\n1,,Men,,\n2,1,Men,Tops,\n3,2,Men,Tops,Tees\n"),
        ("c.csv", "Men,,\nMen,Tops,\nMen,Tops,Tees\n"),
        ("c.csv", "code,title\n1,Men\n1.1,Tops\n1.1.1,Tees\n"),
        ("c.csv", "title,category\nMen,\nTops,Men\nTees,Men > Tops\n"),
        ("c.csv", "name,source_path\nMen,\nTops,Men\nTees,Men > Tops\n"),
        ("c.json", '[{"name": "Men", "children": [{"name": "Tops", "children": [{"name": "Tees"}]}]}]'),
        ("c.yaml", "Men:\n  Tops:\n    - Tees\n"),
        ("c.ttl", SKOS),
        ("c.obo", OBO),
    ],
)
def test_every_layout_gives_names_and_source_paths(write_file, name, text):
    expected = [("Men", ""), ("Tees", "Men > Tops"), ("Tops", "Men")]
    assert sorted(read_source_paths(write_file(name, text))) == expected


@pytest.mark.parametrize(
    "names",
    [
        ["AC/DC"],
        ["Hats/Caps", "Hats/Scarves"],
        ["Nike | Air Max", "Nike | Pegasus"],
        ["Screens >55 inch", "Woks"],
        ["=1+1", "<script>", "Kettlebells"],
        ["Weight > 2 kg", "Weight > 5 kg", "Woks"],
        ["Cable USB > HDMI", "Woks", "Pans"],
        ["A->B converter"],
        ["Cable USB > HDMI", *(f"Adapter {number}" for number in range(30))],
        ["12 Volt Drills", "18 Volt Saws", "24 Inch Monitors"],
    ],
)
def test_mark_in_name_is_not_a_path(write_file, names):
    table = read_table(write_file("c.txt", "\n".join(names)))
    assert table["name"] == names
    assert "source_path" not in table


def test_column_of_links_is_not_a_path(write_file):
    assert "source_path" not in read_table(write_file("c.csv", "name,path\nWoks,img/a.jpg\nPans,img/b.jpg\n"))


def test_parent_without_row_and_cycle_end_the_path(write_file):
    path = write_file("c.csv", "id,parent_id,name\n1,Kitchen,Woks\n2,1,Lids\n3,4,Left\n4,3,Right\n")
    woks, lids, left, _ = read_source_paths(path)
    assert (woks, lids, left) == (("Woks", "Kitchen"), ("Lids", "Kitchen > Woks"), ("Left", "Left > Right"))


def test_ancestors_without_row_are_added_on_request(write_file):
    path = write_file("c.txt", "Men > Tops > Tees\nmen > Tops > Vests\nMen\n")
    assert read_table(path)["name"] == ["Tees", "Vests", "Men"]
    table = read_table(path, add_ancestors=True)
    assert [table[column][3:] for column in ("id", "name", "source_path")] == [
        ["Men > Tops"],
        ["Tops"],
        ["Men"],
    ]


def test_path_past_the_limits_is_rejected(write_file):
    lines = ["name,path", "Woks,Kitchen", f"Deep,{'a > ' * 200}", f"Long,{'a' * 1001} > b"]
    (block,) = iter_query_blocks(write_file("c.csv", "\n".join(lines)))
    assert block.rejects["name"].to_pylist() == ["Deep", "Long"]


def test_invalid_nested_record_raises_input_error(write_file):
    with pytest.raises(InputError, match="no name"):
        read_table(write_file("c.json", '[{"name": "A", "children": [{"name": ""}, {"name": "B"}]}]'))


def test_options_select_hierarchy_column(write_file):
    path = write_file("c.csv", "name,aisle,path\nWoks,Kitchen,Shop > Woks\n")
    assert read_source_paths(path, path_column="aisle") == read_source_paths(path, parent_column="aisle")
    assert read_source_paths(path, path_column="aisle") == [("Woks", "Kitchen")]
    assert read_table(path)["path"] == ["Shop > Woks"]

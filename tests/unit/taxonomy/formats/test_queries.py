import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.options import ReadOptions
from taxograft.taxonomy.formats.queries import iter_query_blocks


def read_queries(path, **options):
    blocks = list(iter_query_blocks(path, ReadOptions(**options), rows_per_block=2))
    return [
        pa.concat_tables(getattr(block, part) for block in blocks).to_pydict()
        for part in ("table", "rejects")
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "Family\r\nLabel, Sticky\r\n\r\n Nuts, Seeds, Fruit "),
        ("c.txt", "- Family\n- Label, Sticky\n3. Nuts, Seeds, Fruit\n"),
        ("c.txt", "Family\n\nLabel, Sticky\n\nNuts, Seeds, Fruit\n"),
        ("c.txt", "name\nFamily\nLabel, Sticky\nNuts, Seeds, Fruit\n"),
        ("c.csv", "Family\nLabel, Sticky\nNuts, Seeds, Fruit\n"),
        ("c.csv", 'New categories\nFamily\n"Label, Sticky"\n"Nuts, Seeds, Fruit"\n'),
        ("c.csv", "Spring range;\n\nName;\nFamily;\nLabel, Sticky;\nNuts, Seeds, Fruit;\n"),
        ("c.json", '{"concepts": ["Family", "Label, Sticky", "Nuts, Seeds, Fruit"]}'),
        ("c.jsonl", '{"name": "Family"}\n{"name": "Label, Sticky"}\n{"name": "Nuts, Seeds, Fruit"}'),
    ],
)
def test_list_of_names(write_file, name, text):
    assert read_queries(write_file(name, text))[0] == {
        "id": ["1", "2", "3"],
        "name": ["Family", "Label, Sticky", "Nuts, Seeds, Fruit"],
        "description": [""] * 3,
        "synonyms": [[]] * 3,
    }


def test_every_row_is_accepted_or_rejected(write_file):
    rows = f'007,Woks,"Two\nlines",a|b,Home\n\n8,,x\n007,Pans\n9,{"a" * 1001}\n10,A,b,c,d,e\n,Pots\n'
    table, rejects = read_queries(write_file("c.csv", "ID,Name,Definition,Synonyms,Team\n" + rows))
    assert table == {
        "id": ["007", "row-6"],
        "name": ["Woks", "Pots"],
        "description": ["Two\nlines", ""],
        "synonyms": [["a", "b"], []],
        "Team": ["Home", ""],
    }
    assert dict(zip(rejects["line"], rejects["reason"])) == {
        5: "no name",
        6: "an id used before",
        7: "a name longer than 1,000 characters",
        8: "more cells than the header",
    }


def test_comment_in_list_is_rejected(write_file):
    table, rejects = read_queries(write_file("c.txt", "# Spring range\n#1 Sellers\n"))
    assert (table["name"], rejects["name"]) == (["#1 Sellers"], ["# Spring range"])


@pytest.mark.parametrize("title", ["Spring range\n", "To add:", "Proposed category"])
def test_title_above_list_is_rejected(write_file, title):
    table, rejects = read_queries(write_file("c.txt", f"{title}\nWoks\nPans\n"))
    assert (table["name"], rejects["name"]) == (["Woks", "Pans"], [title.strip()])


def test_archive_in_directory_raises_input_error(write_file, tmp_path):
    write_file("parts/a.csv", "Woks")
    write_file("parts/b.csv.zip", "")
    with pytest.raises(InputError, match=r"b\.csv\.zip is compressed"):
        read_queries(tmp_path / "parts")


def test_directory_has_one_schema_and_numbering(write_file, tmp_path):
    write_file("parts/a.csv", "name,team\nWoks,Home\nPans,Home\nPots,Home\n")
    write_file("parts/_SUCCESS", "")
    pq.write_table(pa.table({"price": [1.5], "name": ["Boots"]}), tmp_path / "parts/b.parquet")
    table, _ = read_queries(tmp_path / "parts")
    assert (table["id"], table["price"]) == (["1", "2", "3", "4"], [None, None, None, 1.5])
    assert table["team"] == ["Home", "Home", "Home", ""]


def test_column_filled_after_head_rows_is_retained(write_file):
    *_, last = iter_query_blocks(write_file("c.csv", "name,note\n" + "a,\n" * 5000 + "b,late\n"))
    assert last.table["note"][-1].as_py() == "late"


def test_blocks_are_streamed(write_file):
    blocks = iter_query_blocks(
        write_file("c.csv", "id,name\n" + "".join(f"{n},a\n" for n in range(900)) + '0,"open'),
        rows_per_block=10,
    )
    assert len(next(blocks).table) == 10
    with pytest.raises(InputError, match="line 902"):
        list(blocks)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no usable concept"),
        ("name\n", "no usable concept"),
        ("id,name\n1,\n", "Line 2 has no name"),
        ("sku,article\n1,Woks\n", "--concept-name-column"),
        ("title,label\nSteel woks,Cookware\n", "'title' and 'label' could be the name"),
        ("term,concept\na,b\n", "--concept-name-column"),
    ],
)
def test_unusable_file_raises_before_first_block(write_file, text, message):
    with pytest.raises(InputError, match=message):
        next(iter_query_blocks(write_file("c.csv", text)))


def test_options_select_columns(write_file):
    table, _ = read_queries(
        write_file("c.csv", "sku,article,id\n1a,Woks,x\n"), id_column="SKU", name_column="article"
    )
    assert (table["id"], table["name"], table["id_"]) == (["1a"], ["Woks"], ["x"])


def test_lines_above_header_and_totals_are_rejected(write_file):
    concepts, rejects = read_queries(write_file("c.txt", "Address\nName\nTotal 90\nTotal: 3\n"))
    assert (concepts["name"], rejects["name"]) == (["Total 90"], ["Address", "Total: 3"])


@pytest.mark.parametrize(
    ("text", "extra_columns"),
    [
        ("Product\nWoks\nPans\n", []),
        ("Product Name,Category\nWoks,Kitchen\nPans,Cookware\n", ["Category"]),
        ("Category;Item\nKitchen;Woks\nKitchen;Pans\n", ["Category"]),
        ("Category Name,Title\nKitchen,Woks\nKitchen,Pans\n", ["Category Name"]),
        ("category,subcategory\nKitchen,Woks\nPans,\n", ["category", "subcategory"]),
        ("Level 1,Level 2\nKitchen,Woks\nKitchen,Pans\n", ["Level 1", "Level 2"]),
        ("Department,Category\nKitchen,Woks\nKitchen,Pans\n", ["Department"]),
        ("name,category_id\nWoks,12\nPans,12\n", ["category_id"]),
        ("name_fr,name_en\nWok,Woks\nPoêles,Pans\n", ["name_fr"]),
    ],
)
def test_source_category_is_extra_column(write_file, text, extra_columns):
    table, rejects = read_queries(write_file("c.csv", text))
    assert (table["id"], table["name"], rejects["name"]) == (["1", "2"], ["Woks", "Pans"], [])
    assert [name for name in list(table)[4:] if name != "source_path"] == extra_columns


def test_category_id_beside_category_name_is_id(write_file):
    table, _ = read_queries(write_file("c.csv", "category_id,category_name\n12,Pots &amp; Pans\n7,Boots\n"))
    assert (table["id"], table["name"]) == (["12", "7"], ["Pots & Pans", "Boots"])


def test_category_beside_unknown_text_column_is_reported(write_file):
    with pytest.raises(InputError, match=r"'Widget' and 'Category'.*--concept-name-column"):
        read_queries(write_file("c.csv", "Widget,Category\nWoks,Kitchen\nPans,Kitchen\n"))
    (block,) = iter_query_blocks(write_file("c.csv", "Widget,Category\nWoks,Kitchen\nBoots,Shoes\n"))
    assert "If they are in 'Widget', pass --concept-name-column" in block.warnings[0]


def test_unread_rows_and_files_are_reported(write_file, tmp_path):
    write_file("parts/a.csv.gz", gzip.compress(b"Spring range,\nid,name\n1,Woks\n"))
    write_file("parts/b.docx", "")
    (block,) = iter_query_blocks(tmp_path / "parts")
    assert block.table["name"].to_pylist() == ["Woks"]
    assert "line 1, 'Spring range'" in block.warnings[0]
    assert "b.docx" in block.warnings[1]

import re

import pytest

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy

EXPECTED_PATHS = {"a1": "Food", "a2": "Food > Tea", "a3": "Food > Tea > Green"}


@pytest.mark.parametrize(
    "text",
    [
        "code;parent;label-de_DE;label-en_US\na1;;Essen;Food\na2;a1;Tee;Tea\na3;a2;Grün;Green",
        "id,parent,Name (fr),Name (en-GB),Name (en-US)\na1,,x,Food,y\na2,a1,x,Tea,y\na3,a2,x,Green,y",
        "id,parent,Title (French),Title (English)\na1,,x,Food\na2,a1,x,Tea\na3,a2,x,Green",
        "id,parent,name_de,name_en\na1,,Food,\na2,a1,Tee,Tea\na3,a2,Grün,Green",
        "id,parent,name@sv\na1,,Food\na2,a1,Tea\na3,a2,Green",
        "CODE,parent,DE,EN\na1,,Essen,Food\na2,a1,Tee,Tea\na3,a2,Grün,Green",
        "ID;Übergeordnete Kategorie;Titel\na1;;Food\na2;a1;Tea\na3;a2;Green",
        "section,tariffcode,description,parent,level\nI,a1,Food,,2\nI,a2,Tea,a1,4\nI,a3,Green,a2,6",
        "Code,Key,Parent key,Title\n10,a1,,Food\n11,a2,a1,Tea\n12,a3,a2,Green",
        "id,code,parent_code,name\n1,a1,,Food\n2,a2,a1,Tea\n3,a3,a2,Green",
        "id,parent,Tier 1,Tier 2,Tier 3\na1,,Food,,\na2,a1,Food,Tea,\na3,a2,Food,Tea,Green",
        "id,parent,path\na1,,Food\na2,a1,Food > Tea\na3,a2,Food > Tea > Green",
        "Level 0 URI,Level 0 preferred term,Level 1 URI,Level 1 preferred term,Level 2 URI,"
        "Level 2 preferred term\na1,Food,a2,Tea,a3,Green",
        "major,major_label,sub_major,sub_major_label,minor,minor_label\na1,Food,a2,Tea,a3,Green",
        "id,Level 1 (de),Level 1 (en),Level 2 (de),Level 2 (en),Level 3 (de),Level 3 (en)\n"
        "a1,x,Food,,,,\na2,x,Food,y,Tea,,\na3,x,Food,y,Tea,z,Green",
        "URI,Level1/TopicCode,Level2/TopicCode,Level3/TopicCode,Name\nu1,a1,,,Food\nu2,,a2,,Tea\nu3,,,a3,Green",
        "id,Level 1,Level 2,Level 3,name\na1,a1,,,Food\na2,a1,a2,,Tea\na3,a1,a2,a3,Green",
        "CategoryID,CategoryNamePath\na1,Food\na2,Food:Tea\na3,Food:Tea:Green",
        "id,path\na1,Food\na2,Food.Tea\na3,Food.Tea.Green",
        "id,Hauptkategorie,Kategorie,Unterkategorie\na1,Food,,\na2,Food,Tea,\na3,Food,Tea,Green",
        "id,path\na1,Food\na2,Food &gt; Tea\na3,Food &gt; Tea &gt; Green",
        "a1,,Food\na2,a1,Tea\na3,a2,Green",
        "a1,Food,0\na2,Tea,a1\na3,Green,a2",
    ],
)
def test_layout_is_detected(write_file, load_paths, text):
    assert load_paths(write_file("t.csv", text)) == EXPECTED_PATHS


def test_language_option_selects_name_and_description(write_file, load_paths):
    path = write_file(
        "t.csv", "id,parent,Name (de-AT),Definition (de-AT),Name (fr),Definition (fr)\n1,,Tee,x,Thé,y\n"
    )
    assert load_paths(path, language="de") == {"1": "Tee"}
    for options in ({}, {"language": "es"}):
        with pytest.raises(InputError, match=r"names are in de-AT, fr.*--language"):
            load_paths(path, **options)
    path = write_file("t.csv", "id,parent,description_de,description_en,name_de\n1,,Getränk,drink,Tee\n")
    assert load_taxonomy(path).taxonomy.concepts.descriptions == ["Getränk"]


def test_parents_in_other_vocabularies_are_counted(write_file):
    text = 'id,label,comment,subTypeOf\nurn:x:a,A,First,rdfs:Class\nurn:x:b,B,Second,"urn:y:z, urn:x:a"\n'
    loaded = load_taxonomy(write_file("t.csv", text))
    assert (loaded.taxonomy.format_path(1), loaded.taxonomy.concepts.descriptions) == (
        "A > B",
        ["First", "Second"],
    )
    assert "2 parent(s) in other vocabularies" in loaded.warnings[0]


def test_product_export_gives_its_categories(write_file, load_paths):
    text = 'ID,SKU,Name,Categories,Parent\n1,s1,Wok,"Home > Pans, Sale",\n2,s2,Red wok,,s1\n3,s3,Hat,Sale,\n'
    text += '4,s4,Pot,"Sale, Home > Pots",\n'
    assert set(load_paths(write_file("t.csv", text))) == {"Home", "Home > Pans", "Home > Pots", "Sale"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id,parent,Short Title,Long Title\n1,,Tea,Hot tea\n",
            "'Short Title' and 'Long Title' could be the name",
        ),
        ("key,code,parent,name\n1,2,,A\n2,1,1,B\n", "'key' and 'code' could be the id"),
        ("id,parent,wort,description\n1,,Tea,A drink\n", "Pass --name-column"),
        ("1,0,Food\n2,1,Tea\n3,2,Green\n4,1,Milk\n", "cannot tell how"),
    ],
)
def test_ambiguous_columns_raise_input_error(write_file, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_taxonomy(write_file("t.csv", text))


def test_skipped_rows_are_reported(write_file):
    (warning,) = load_taxonomy(
        write_file("t.csv", "Shop,,\nid,parent,name\n1,,A\n# old\nTotal: 1\n")
    ).warnings
    assert "line 1, 'Shop'; line 4, '# old'; line 5, 'Total: 1'" in warning


def test_name_under_two_parents_is_reported_as_merged(write_file):
    loaded = load_taxonomy(write_file("t.csv", "name,parent\nA,\nB,\nHats,A\nHats,B\nCaps,Hats\nCaps,Hats\n"))
    assert loaded.taxonomy.concepts.names == ["A", "B", "Hats", "Caps"]
    assert re.match(r"1 name\(s\) .* merged .*: 'Hats'\.", loaded.warnings[0])


def test_literal_quote_after_sample_of_tab_separated_file(write_file, load_paths):
    rows = "".join(f"{number}\t\tPlain\n" for number in range(1, 600))
    assert (
        load_paths(write_file("t.tsv", f'id\tparent\tname\n{rows}x\t\t"Big" pans\ny\tx\t12"\n'))["y"]
        == '"Big" pans > 12"'
    )


def test_second_column_of_names_is_reported(write_file):
    loaded = load_taxonomy(write_file("t.csv", "id,parent,title,label\n1,,All teas,Tea\n"))
    assert loaded.warnings == ["The names are read from 'label'. If they are in 'title', pass --name-column."]

import gzip

import pytest

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy

GERMAN_NAMES = ["Gürtel", "Mäntel", "Röcke", "Bücher", "Süßwaren", "Zubehör"]


def format_table(names, newline="\n"):
    rows = ["id,parent_id,name", *(f"{number},,{name}" for number, name in enumerate(names, 1))]
    return newline.join(rows) + newline


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        *(
            ([name], "cp1252")
            for name in ["Crème", "Piñatas", "Men’s", "Größen", "Tøj", "Under £10", "½ inch"]
        ),
        (GERMAN_NAMES, "cp1252"),
        (GERMAN_NAMES, "mac-roman"),
        (["Одежда", "Мужская обувь", "Женская одежда", "Товары для дома", "Книги"], "cp1251"),
        (["Ayakkabı", "Çocuk Eşyası", "Kadın Giyim"], "cp1254"),
        (["食品", "メンズ"], "cp932"),
    ],
)
def test_code_page_is_detected_and_reported(write_file, names, encoding):
    loaded = load_taxonomy(write_file("t.csv", format_table(["Plain"] * 20 + names), encoding))
    assert loaded.taxonomy.concepts.names[20:] == names
    assert "--encoding" in loaded.warnings[0]


@pytest.mark.parametrize(("encoding", "newline"), [("cp1252", "\r\n"), ("mac-roman", "\r")])
@pytest.mark.parametrize("name", ["Café", "Décor", "Rosé wine", "Pâté"])
def test_line_ending_breaks_tie_between_code_pages(write_file, name, encoding, newline):
    names = ["Food", "Drinks", "Bread and bakery", "Tea", "Fruit", name]
    loaded = load_taxonomy(write_file("t.csv", format_table(names, newline), encoding))
    assert loaded.taxonomy.concepts.names == names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["Plain", "Café", "隔脊尺奉" * 6])
def test_unicode_is_detected_without_warning(write_file, name, encoding):
    loaded = load_taxonomy(write_file("t.csv", format_table(["Food"] * 9 + [name]), encoding))
    assert (loaded.taxonomy.concepts.names[-1], loaded.warnings) == (name, [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_is_detected_after_megabyte_of_ascii(write_file, encoding):
    path = write_file("t.csv", format_table(["a" * 900] * 1300 + GERMAN_NAMES), encoding)
    assert load_taxonomy(path).taxonomy.concepts.names[1300:] == GERMAN_NAMES


def test_encoding_option_overrides_detection(write_file, load_paths):
    path = write_file("t.csv", format_table(["Książki"]), "cp1250")
    assert load_paths(path, encoding="cp1250") == {"1": "Książki"}
    for encoding in ("utf-8", "no-such-encoding"):
        with pytest.raises(InputError, match=f"is not text in {encoding}"):
            load_paths(path, encoding=encoding)


@pytest.mark.parametrize("line_format", ["Kleidung > {name}", "{number},1,{name}"])
def test_old_mac_export_without_header(write_file, load_paths, line_format):
    lines = [line_format.format(number=number, name=name) for number, name in enumerate(GERMAN_NAMES, 2)]
    text = "\r".join(["1,,Kleidung" if "," in line_format else "Kleidung", *lines])
    assert "Kleidung > Bücher" in load_paths(write_file("t.csv", text, "mac-roman")).values()


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.csv.gz", "name,parent\nA,\nB,A\n"), ("t.txt.GZ", "A\n  B\n"), ("t.json.gz", '{"A": ["B"]}')],
)
def test_gzipped_text_is_read(write_file, load_paths, name, text):
    assert list(load_paths(write_file(name, gzip.compress(text.encode()))).values()) == ["A", "A > B"]


def test_truncated_gzip_raises_input_error(write_file):
    with pytest.raises(InputError, match="cannot be read as gzip"):
        load_taxonomy(write_file("t.csv.gz", gzip.compress(format_table(GERMAN_NAMES).encode())[:-20]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "name,parent,description,synonyms\nHot_tea,,A_drink,Black_tea\nChai,Hot_tea,,\n"),
        ("t.csv", "Level 1,Level 2\nHot_tea,Chai\n"),
        ("t.txt", "Hot_tea\n  Chai\n"),
        ("t.json", '{"Hot_tea": {"Chai": "A_drink"}}'),
        ("t.obo", '[Term]\nid: X:1\nname: Hot_tea\ndef: "A_drink" []\n'),
    ],
)
def test_no_break_space_is_read_as_space(write_file, name, text):
    plain, no_break = (
        load_taxonomy(write_file(name, text.replace("_", space))).taxonomy for space in " \xa0"
    )
    assert plain.concepts == no_break.concepts

import random

import pytest
from decisions import apply_rows, make_decision

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.tabular.code_hierarchy import detect_code_hierarchy

# Each classification in file order, as "code<parent".
CLASSIFICATIONS = {
    "naics": "11 111<11 1111<111 112<11 31-33 311<31-33 3111<311 331<31-33",
    "isco": "1 11<1 111<11 1111<111 12<1 2 21<2 0 01<0 011<01",
    "isco padded": "1000 1100<1000 1110<1100 1111<1110 1200<1000 2000 2100<2000",
    "cpv": "30000000-9 30100000-0<30000000-9 30110000-3<30100000-0 31000000-6 31100000-7<31000000-6",
    "unspsc": "10000000 10100000<10000000 10101500<10100000 10101501<10101500 10101510<10101500 "
    "10101511<10101500 10110000<10000000",
    "soc": "11-0000 11-1000<11-0000 11-1010<11-1000 11-1011<11-1010 13-0000 13-1000<13-0000",
    "icd": "A00-B99 A00-A09<A00-B99 A00<A00-A09 A00.0<A00 A00.1<A00 A01<A00-A09 A01.0<A01 A01.01<A01.0 "
    "B15-B19<A00-B99 B15<B15-B19",
    "icd without dots": "A00 A001<A00 A002<A00 A01 A011<A01",
    "nace": "A 01<A 01.1<01 01.11<01.1 01.12<01.1 01.2<01 B 05<B 05.1<05 05.10<05.1",
    "hs": "01 0101<01 010121<0101 0102<01 02 0201<02",
    "outline": "1 1.1<1 1.1.1<1.1 1.2<1 1.10<1 1.11<1 2 2.1<2",
    "outline with zeros": "1.0 1.1<1.0 1.2<1.0 2.0 2.1<2.0",
    "outline with dots": "1. 1.1.<1. 1.2.<1. 2. 2.1.<2.",
    "letters": "A A1<A A11<A1 A2<A B B1<B",
    "dashes": "ap ap-1<ap ap-1-1<ap-1 ap-10<ap hg hg-1<hg",
}


def get_parents(classification):
    return {code: parent for code, _, parent in (item.partition("<") for item in classification.split())}


def load_parents(path):
    records = load_taxonomy(path).records
    return dict(zip(records.ids, records.parents))


def format_rows(codes, delimiter):
    return "".join(f"{code}{delimiter}Name {chr(97 + index)}\n" for index, code in enumerate(codes))


@pytest.mark.parametrize("name", CLASSIFICATIONS)
@pytest.mark.parametrize(
    "header", ["Code,Title\n", "2024 Trade Code,2024 Trade Title\n", "code,description\n"]
)
def test_codes_give_parents(write_file, name, header):
    expected = get_parents(CLASSIFICATIONS[name])
    path = write_file("t.csv", header + format_rows(expected, ","))
    assert load_parents(path) == expected
    assert "derived from" in load_taxonomy(path).warnings[0]


@pytest.mark.parametrize("name", CLASSIFICATIONS)
def test_new_code_is_read_under_its_parent(write_file, tmp_path, name):
    parents = get_parents(CLASSIFICATIONS[name])
    source = write_file("t.csv", "Code,Title\n" + format_rows(parents, ","))
    non_leaves = sorted(set(parents.values()))
    rows = [make_decision(f"New {parent} {copy}", parent) for parent in non_leaves for copy in "xy"]
    records = load_taxonomy(apply_rows(source, rows)).records
    parent_by_name = dict(zip(records.names, records.parents))
    assert [parent_by_name[row["query_name"]] for row in rows] == [row["parent_id"] for row in rows]
    assert parents.items() <= dict(zip(records.ids, records.parents)).items()


@pytest.mark.parametrize(
    ("name", "parent", "expected"),
    [
        ("naics", "11", "113"),
        ("naics", "31-33", "332"),
        ("naics", "1111", "11111"),
        ("cpv", "30000000-9", "30200000-1"),
        ("unspsc", "10101500", "10101512"),
        ("icd", "A00", "A00.2"),
        ("icd", "A00-A09", "A02"),
        ("nace", "A", "02"),
        ("nace", "", "C"),
        ("outline", "1", "1.12"),
        ("outline with zeros", "", "3.0"),
    ],
)
def test_new_code_follows_its_siblings(name, parent, expected):
    hierarchy = detect_code_hierarchy(list(get_parents(CLASSIFICATIONS[name])), is_code_column=True)
    assert hierarchy.allocate_code(parent, set()) == expected


def test_numbered_outline_keeps_indentation(write_file):
    source = write_file("t.txt", "1 Food\n  1.1 Tea\n2 Toys\n  2.1 Balls\n")
    output_path = apply_rows(source, [make_decision("Green", "1.1"), make_decision("Milk", "1")])
    assert output_path.read_text() == "1 Food\n  1.1 Tea\n    1.1.1 Green\n  1.2 Milk\n2 Toys\n  2.1 Balls\n"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (make_decision("N", "1000", child_id="1100"), "cannot get another parent and keep its code"),
        (make_decision("N", "1111"), "no code is free below '1111'"),
    ],
)
def test_decision_that_codes_cannot_express_is_refused(write_file, row, message):
    source = write_file(
        "t.csv", "code,name\n" + format_rows(get_parents(CLASSIFICATIONS["isco padded"]), ",")
    )
    with pytest.raises(InputError, match=message):
        apply_rows(source, [row])


@pytest.mark.parametrize("seed", range(20))
def test_serial_numbers_give_no_hierarchy(seed):
    generator = random.Random(seed)
    max_number = generator.choice([12, 150, 3000])
    numbers = generator.sample(range(1, max_number), int(max_number * generator.choice([0.1, 0.3, 0.9])))
    id_format = generator.choice(["{}", "c{}", "{:04}"])
    assert detect_code_hierarchy(list(map(id_format.format, sorted(numbers))), is_code_column=False) is None


@pytest.mark.parametrize("header", ["", "code,name\n"])
def test_separator_in_one_name_does_not_make_names_paths(write_file, header):
    path = write_file(
        "t.csv", header + "P07,Low weight\nP070,Weight > normal\nP071,Other weight\nP072,Early birth\n"
    )
    assert load_parents(path) == get_parents("P07 P070<P07 P071<P07 P072<P07")


def test_new_code_does_not_fill_skipped_level():
    codes = ["7000", "7100", "7200", "7300", "7400", "7500", "7600", "7700", "7900", "7810"]
    codes += [f"7{digit}10" for digit in "1234"]
    with pytest.raises(InputError, match="no code is free"):
        detect_code_hierarchy(codes, is_code_column=True).allocate_code("7000", set())

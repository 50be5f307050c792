import pytest

from taxograft.taxonomy.formats.loader import load_taxonomy


@pytest.mark.parametrize(
    ("lines", "expected_leaves"),
    [
        (["A/B \\/ C/D", "A/E"], ["A > B / C > D", "A > E"]),
        (["A > B\\, C", "A > D"], ["A > B, C", "A > D"]),
        (["A > B, C > D", "C, A"], ["A > B", "C > D"]),
        (["A > B|C > D"], ["A > B", "C > D"]),
        (["A > B; A > C", "A > D, E"], ["A > B", "A > C", "A > D, E"]),
        (["A > Bed, Bath > Towels", "A > Pots, Pans"], ["A > Bed, Bath > Towels", "A > Pots, Pans"]),
        (["Bath", "A > Bed, Bath", "A > Bed, Bath > Towels"], ["Bath", "A > Bed, Bath > Towels"]),
        (["A > Size", "A > Size >55 cm"], ["A > Size", "A > Size >55 cm"]),
        (["A > R&D &amp; Q&A;", "A > Men&#039;s"], ["A > R&D & Q&A;", "A > Men's"]),
    ],
)
def test_marks_in_paths(write_file, load_paths, lines, expected_leaves):
    paths = load_paths(write_file("t.csv", "path\n" + "".join(f'"{line}"\n' for line in lines))).values()
    assert [
        path for path in paths if not any(other.startswith(f"{path} > ") for other in paths)
    ] == expected_leaves


def test_escaped_separator_in_parent_path(write_file, load_paths):
    path = write_file("t.csv", "name,path\nA,\nB/C,A\nD,A/B\\/C\n")
    assert list(load_paths(path)) == ["A", "A > B/C", "A > B/C > D"]


def test_merged_and_similar_spellings_are_reported(write_file):
    warnings = load_taxonomy(
        write_file("t.txt", "```text\nFood > Tea\nFOOD > Milk\nFood. > Rice\n```\n")
    ).warnings
    assert "line 5, '```'" in warnings[0]
    assert "'FOOD' with 'Food'" in warnings[1]
    assert "'Food.' and 'Food' are read as two concepts" in warnings[2]


def test_plural_header_makes_comma_between_paths_a_separator(write_file, load_paths):
    assert list(load_paths(write_file("t.csv", 'Categories\n"A > B, C > D"\n'))) == [
        "A",
        "A > B",
        "C",
        "C > D",
    ]

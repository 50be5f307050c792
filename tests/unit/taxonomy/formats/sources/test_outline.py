import pytest

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy

EXPECTED_PATHS = ["Food", "Food > Tea", "Food > Tea > Green", "Toys"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.md", "# Food\nWhat we eat.\n- Tea\n  - Green\n# Toys\n"),
        ("t.md", "# Shop\n\n## Food\n### Tea\n* Green\n## Toys\n"),
        ("t.txt", "Food:\n    -Tea:\n        -Green\nToys\n"),
        ("t.txt", "1. Food\n   1. Tea\n      1. Green\n2. Toys\n"),
        ("t.txt", "I. Food\n  A. Tea\n    1. Green\nII. Toys\n"),
        ("t.txt", "1\tFood\n\t1.1\tTea\n\t\t1.1.1\tGreen\n2\tToys\n"),
        ("t.txt", "1. Food\n1.1. Tea\n1.1.1. Green\n2. Toys\n"),
        ("t.txt", "Food\n  # drinks\n  Tea\n    Green\nToys\n"),
    ],
)
def test_outline_forms(write_file, load_paths, name, text):
    assert list(load_paths(write_file(name, text)).values()) == EXPECTED_PATHS


def test_indented_number_sign_is_name_and_comment_is_reported(write_file):
    loaded = load_taxonomy(write_file("t.txt", "Nails\n  # 4 Nails\n  # to do\n"))
    assert loaded.taxonomy.concepts.names == ["Nails", "# 4 Nails"]
    assert "line 3, '# to do'" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Food\n├── Tea\n│   └── Green\n└── Milk\n", "drawing of a tree"),
        ("Food\n|-- Tea\n`-- Milk\n", "drawing of a tree"),
        ("Food\n\tTea\n\t\t{Chai}\n", "keyword list"),
        ("items:\n  - name: Food\n    size: 3\n", "YAML"),
        ("shop {\n  food {\n    tea\n  }\n}\n", "code or markup"),
        ("Tea\n  A drink that is made from leaves.\nMilk\n  A drink that comes from cows.\n", "descriptions"),
    ],
)
def test_text_that_only_resembles_outline_is_refused(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_taxonomy(write_file("t.txt", text))


def test_numbers_on_indented_lines_alone_are_part_of_names(write_file, load_paths):
    assert "Power > 12 Volt" in load_paths(write_file("t.txt", "Power\n  12 Volt\n  24 Volt\n  48 Volt\n"))

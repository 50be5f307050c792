import pytest

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy


def test_terms_taxo_and_desc_are_read_together(write_file, load_paths):
    terms_path = write_file("t.terms", "a\thot_drink||a\t\nb\tmix||b\nc\tmix||c\n")
    with pytest.raises(InputError, match=r"t\.taxo does not exist"):
        load_taxonomy(terms_path)
    taxo_path = write_file("t.taxo", "a\tb\t\nb\tc\n")
    write_file("t.desc", "hot drink\tone\nmix\ttwo\nmix\tthree\n")
    expected = {"a": "hot drink", "b": "hot drink > mix", "c": "hot drink > mix > mix"}
    assert load_paths(terms_path) == load_paths(taxo_path) == expected
    assert load_taxonomy(terms_path).taxonomy.concepts.descriptions == ["one", "two", "three"]
    with pytest.raises(InputError, match="line 2: 'z' is not in"):
        load_taxonomy(write_file("t.taxo", "a\tb\nz\tc\n"))

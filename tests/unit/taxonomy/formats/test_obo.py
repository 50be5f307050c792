from decisions import apply_rows, list_paths, make_decision, make_merge

from taxograft.taxonomy.formats.loader import load_taxonomy

OBO = r"""format-version: 1.2

[Term]
id: X:1
name: food
namespace: pantry
is_a: Y:1 ! a stub

[Term]
id: X:2
name: tea\! ! a comment
def: "A \"hot\" drink." [X:me]
synonym: "cha" EXACT []
is_a: X:1 {source="me"} ! food
relationship: part_of X:1

[Term]
id: X:3
name: old
is_obsolete: true

[Term]
id: Y:1

[Typedef]
id: part_of
name: part of
"""


def test_named_current_terms_are_read_and_others_counted(write_file):
    loaded = load_taxonomy(write_file("t.obo", OBO))
    concepts = loaded.taxonomy.concepts
    assert (concepts.ids, loaded.taxonomy.format_path(1)) == (["X:1", "X:2"], "food > tea!")
    assert (concepts.descriptions[1], concepts.synonyms[1]) == ('A "hot" drink.', ["cha"])
    assert "1 term(s) without a name, 1 obsolete, and 1 is_a" in loaded.warnings[0]
    assert loaded.warnings[1] == "1 link(s) of other kinds were left out (part_of 1)."


def test_comments_merged_stanzas_and_alternative_ids(write_file):
    text = """[Term]\nid: X:1\nname: Jam! {source="a}b"} ! comment\nalt_id: X:9\n! is_a: X:3
[Term]\nid: X:2\nname: B\n[Term]\nid: X:3\nname: C\nis_a: X:2!B\n[Term]\nid: X:2\nis_a: X:9{a="b"}\n"""
    source = write_file("t.obo", text)
    assert list_paths(source) == ["Jam!", "Jam! > B", "Jam! > B > C"]
    output_path = apply_rows(source, [make_decision("N", "X:1", child_id="X:2")])
    assert list_paths(output_path)[-1] == "Jam! > N > B > C"


def test_apply_changes_only_decided_lines(write_file):
    rows = [
        make_decision("drinks", "X:1", child_id="X:2", query_synonyms="beverages", comment="new"),
        make_merge("chai", "X:2"),
    ]
    assert apply_rows(write_file("t.obo", OBO), rows).read_text() == OBO.replace(
        'is_a: X:1 {source="me"} ! food', 'synonym: "chai" EXACT []\nis_a: X:4 ! drinks'
    ).replace(
        "[Typedef]",
        '[Term]\nid: X:4\nname: drinks\nnamespace: pantry\ncomment: new\nsynonym: "beverages" EXACT []\n'
        "is_a: X:1 ! food\n\n[Typedef]",
    )

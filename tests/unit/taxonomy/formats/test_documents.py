import gzip
import json

import pytest
from decisions import apply_rows, list_paths, make_decision, make_merge, make_move

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.options import ReadOptions

BIRDS = ["Birds", "Birds > Owls", "Birds > Owls > Barn Owls"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yml", "Birds:\n  Owls:\n    - Barn Owls\n"),
        ("t.yaml", "- Birds:\n  - Owls: [Barn Owls]\n"),
        ("t.yml", "name: Birds\nchildren:\n- name: Owls\n  children:\n  - Barn Owls\n"),
        (
            "t.yml",
            "id: 1\nname: Birds\n---\nid: 2\nname: Owls\nparent: 1\n---\nid: 3\nname: Barn Owls\nparent: 2\n",
        ),
        ("t.yml", "b: {name: Birds, children: [o]}\no: {name: Owls, children: [x]}\nx: {name: Barn Owls}\n"),
        (
            "t.jsonl",
            '{"id": 3, "name": "Barn Owls"}\n{"id": 1, "name": "Birds", "childIds": [2]}\n'
            '{"id": 2, "name": "Owls", "childIds": [3]}\n',
        ),
        (
            "t.json",
            '{"verticals": [{"name": "Group", "categories": ['
            '{"id": "b", "name": "Birds", "children": [{"id": "o", "name": "Owls"}]},'
            '{"id": "o", "name": "Owls", "children": [{"id": "x", "name": "Barn Owls"}]},'
            '{"id": "x", "name": "Barn Owls", "children": []}]}]}',
        ),
        (
            "t.json",
            '{"rootNode": {"node": {"id": 1, "name": "Birds"}, "childNodes": [{"node": {"id": 2, "name": "Owls"},'
            '"childNodes": [{"node": {"id": 3, "name": "Barn Owls"}}]}]}}',
        ),
        (
            "t.json",
            '[{"name": {"de": "Vögel", "en-GB": "Birds"}, "children": [{"name": {"en_US": "Owls"},'
            '"children": [{"name": {"en": "Barn&#32;Owls"}}]}]}]',
        ),
    ],
)
def test_layout_is_read_and_takes_new_concept(write_file, name, text):
    source = write_file(name, text)
    assert list_paths(source) == BIRDS
    concepts = load_taxonomy(source).taxonomy.concepts
    ids = dict(zip(concepts.names, concepts.ids))
    output_path = apply_rows(source, [make_decision("Tyto", ids["Owls"], child_id=ids["Barn Owls"])])
    assert list_paths(output_path) == [*BIRDS[:2], "Birds > Owls > Tyto", "Birds > Owls > Tyto > Barn Owls"]


def test_scalars_are_read_as_written(write_file):
    text = "- {id: 007, name: No}\n- {id: 1.10, name: 2024-01-01, parent: 007}\n- {id: 1.1, name: on, parent: 1.10}\n"
    taxonomy = load_taxonomy(write_file("t.yml", text)).taxonomy
    assert (taxonomy.concepts.ids, taxonomy.format_path(2)) == (
        ["007", "1.10", "1.1"],
        "No > 2024-01-01 > on",
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.json", '{"A": ["B"], "A": ["C"]}', "the key 'A' twice"),
        ("t.yml", "A: [B]\nA: [C]\n", "the key 'A' twice"),
        ("t.yml", "A: [B\nC: D\n", "cannot be read as YAML: .*line 2"),
        ("t.yml", "- &a {name: A}\n- {<<: *a}\n", "merge keys"),
        ("t.yml", "&a [*a]", "no complete anchor"),
        (
            "t.json",
            '{"nodes": [{"id": 1, "name": "A"}], "edges": [{"source": 1, "target": 1}]}',
            "list of edges",
        ),
        (
            "t.json",
            '[{"name": "A", "children": [{"name": "B", "children": {"2": {"name": "C"}}}]}]',
            "holds an object",
        ),
        ("t.json", '[{"name": "A", "children": ["B"]}, {"name": "B"}]', "list the children by id"),
        (
            "t.json",
            '[{"node": {"id": 1, "name": "A"}}, {"node": {"id": 2, "name": "B", "parent": 1}}]',
            "not nested",
        ),
        ("t.json", '[{"id": 1, "parent": 0, "name": {"de": "Tee", "fr": "Thé"}}]', "Pass --language"),
    ],
)
def test_ambiguous_document_raises(write_file, name, text, message):
    with pytest.raises(InputError, match=message):
        load_taxonomy(write_file(name, text))


def test_alias_expansion_is_limited(write_file, monkeypatch):
    monkeypatch.setattr("taxograft.taxonomy.formats.documents.yaml_syntax.MAX_ALIASED_VALUES", 1000)
    lines = [
        "k0: &a0 [x]",
        *(f"k{level}: &a{level} [*a{level - 1}, *a{level - 1}]" for level in range(1, 40)),
    ]
    with pytest.raises(InputError, match="aliases expand to more than 1,000"):
        load_taxonomy(write_file("t.yml", "\n".join(lines)))


def test_unread_records_are_reported(write_file):
    document = {
        "categories": [{"name": "A", "children": ["D"], "groups": [{"name": "B"}]}],
        "tags": [{"name": "C"}],
    }
    warnings = " ".join(load_taxonomy(write_file("t.json", json.dumps(document))).warnings)
    assert "those under 'tags' are not" in warnings
    assert "1 record(s) under the key 'groups'" in warnings


def test_child_without_record_is_named_and_can_be_skipped(write_file):
    text = "- {id: a, name: A, children: [b, c, z]}\n- {id: b, name: B}\n- {id: c, name: C}\n"
    source = write_file("t.yml", text)
    with pytest.raises(InputError, match=r"(?s)record 1: the child 'z' has no record.*--skip-bad-rows"):
        load_taxonomy(source)
    loaded = load_taxonomy(source, ReadOptions(skip_bad_rows=True))
    assert len(loaded.taxonomy) == 3
    assert "'z' has no record" in loaded.warnings[-1]


def test_numbers_escapes_and_layout_are_preserved(write_file):
    text = (
        '{"v": 2.50, "huge": 1e999, "items": [\r\n  {"id": 1, "parent": null, "name": "Caf\\u00e9", "w": 0.10},\r\n'
        '  {"id": 2, "parent": 1, "name": "Tea"}\r\n]}'
    )
    output_path = apply_rows(write_file("t.json", text), [make_decision("Thé", "1", child_id="2")])
    assert output_path.read_bytes().decode() == text.replace(
        '"parent": 1, "name": "Tea"}',
        '"parent": 3, "name": "Tea"},\r\n  {"id": 3, "parent": 1, "name": "Th\\u00e9"}',
    )


def test_new_record_has_shape_of_existing_records(write_file):
    records = [
        {
            "id": 1,
            "type": "aisle",
            "slug": "hot_drinks",
            "name": {"en": "Hot Drinks"},
            "parent": None,
            "tags": ["x"],
        },
        {
            "id": 2,
            "type": "aisle",
            "slug": "tea",
            "name": {"en": "Tea"},
            "parent": {"id": 1, "slug": "hot_drinks"},
            "tags": [],
        },
    ]
    rows = [make_decision("Loose Leaf", "1", child_id="2")]
    *_, moved, added = json.loads(apply_rows(write_file("t.json", json.dumps(records)), rows).read_text())
    assert moved == records[1] | {"parent": {"id": 3, "slug": "loose_leaf"}}
    assert added == records[1] | {"id": 3, "slug": "loose_leaf", "name": {"en": "Loose Leaf"}}


def test_nested_record_gets_own_identifier_parent_and_path(write_file):
    tea = {"ref": "A12", "name": "Tea", "parent": "Drinks", "path": "Drinks/Tea", "children": None}
    drinks = {"ref": "A11", "name": "Drinks", "parent": "", "path": "Drinks", "children": [tea]}
    rows = [make_decision("Hot", "Drinks", child_id="Drinks > Tea")]
    result = json.loads(apply_rows(write_file("t.json", json.dumps([drinks])), rows).read_text())
    moved_tea = tea | {"parent": "Hot", "path": "Drinks/Hot/Tea"}
    hot = {"ref": "A13", "name": "Hot", "parent": "Drinks", "path": "Drinks/Hot", "children": [moved_tea]}
    assert result == [drinks | {"children": [hot]}]


@pytest.mark.parametrize("value", ['"a hot drink"', "17"])
def test_value_of_name_is_not_replaced_by_children(write_file, value):
    source = write_file("t.json", f'{{"Drinks": {{"Tea": {value}}}}}')
    with pytest.raises(InputError, match=f"'Tea' has the value {value} where its children would go"):
        apply_rows(source, [make_decision("Chai", "Drinks > Tea")])


def test_yaml_preserves_comments_quotes_anchors_and_indentation(write_file):
    text = """# Shop
- id: a  # the root
  name: 'Drinks'
  tags: &tags [x, y]
  children:
    - a-1  # hot
    # cold
    - a-2

- id: a-1
  name: Tea
  tags: *tags
  note: |
    Two
    lines
  children: []

- id: a-2
  name: "Juice"
  tags: []
  children: []
"""
    rows = [make_decision("No", "a-1", query_id="1"), make_move("a-2"), make_merge("Cha", "a-1")]
    assert apply_rows(write_file("t.yml", text), rows).read_text() == (
        text.replace("    - a-2\n", "").replace(
            "lines\n  children: []", "lines\n  children:\n    - a-1-1\n  synonyms:\n    - Cha"
        )
        + "\n- id: a-1-1\n  name: 'No'\n  tags: []\n  children: []\n"
    )


def test_moved_yaml_subtree_is_reindented_with_its_comments(write_file):
    text = "Drinks:\n  Tea:  # hot\n    - Green # new\n  Juice:\n"
    output_path = apply_rows(
        write_file("t.yml", text), [make_decision("Hot", "Drinks", child_id="Drinks > Tea")]
    )
    assert output_path.read_text() == "Drinks:\n  Juice:\n  Hot:\n    Tea:\n      - Green # new\n  # hot\n"


def test_gzipped_document_is_written_gzipped(write_file):
    output_path = apply_rows(
        write_file("t.json.gz", gzip.compress(b'{"A": ["B"]}')), [make_decision("C", "A")]
    )
    assert gzip.decompress(output_path.read_bytes()) == b'{"A": ["B", "C"]}'


def test_nameless_nested_record_is_named_skipped_and_preserved(write_file):
    nameless = {"id": 2, "name": None, "children": [{"id": 3, "name": "C"}]}
    source = write_file("t.json", json.dumps([{"id": 1, "name": "A", "children": [nameless]}]))
    with pytest.raises(InputError, match="under 'A', id '2': this concept has no name"):
        load_taxonomy(source)
    output_path = apply_rows(source, [make_decision("N", "1", query_id="1")], skip_bad_rows=True)
    assert json.loads(output_path.read_text())[0]["children"] == [nameless, {"id": 4, "name": "N"}]


def test_move_that_would_drop_yaml_comment_is_refused(write_file):
    source = write_file("t.yml", "Drinks: [Tea,  # hot\n  Juice]\n")
    with pytest.raises(InputError, match="'# hot' in 'a comment' would be changed or lost"):
        apply_rows(source, [make_move("Drinks > Juice")])

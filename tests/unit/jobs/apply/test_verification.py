"""Each test damages a correct result, as a defective writer would, and expects the verification to notice."""

import pytest
from decisions import make_decision, save_text, write_decisions

from taxograft.taxonomy.editing.decisions import read_decisions
from taxograft.taxonomy.editing.patch_builder import PatchBuilder
from taxograft.taxonomy.editing.verification import VerificationError, verify_result
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.records import MAIN_FILE

INPUTS = {
    "t.json": '{"v": 1.10, "items": [{"id": 1, "name": "A", "w": 7, "children": [{"id": 2, "name": "B"}]}]}',
    "flat.json": '{"v": 1.10, "items": [{"id": 1, "name": "A", "w": 7}, {"id": 2, "name": "B", "parent": 1}]}',
    "t.csv": "id,parent_id,name,note\n1,,A,keep\n2,1,B,\n",
    "t.obo": "! header\n[Term]\nid: 1\nname: A\nxref: W:7\n\n[Term]\nid: 2\nname: B\nis_a: 1\n",
    "t.ttl": """@prefix : <http://www.w3.org/2004/02/skos/core#> .
<1> :prefLabel "A"; :notation "007"^^<http://www.w3.org/2001/XMLSchema#integer>; :closeMatch <docs/a> .
<2> :prefLabel "B"; :broader <1> .""",
}


@pytest.mark.parametrize(
    ("name", "old_text", "new_text", "message"),
    [
        ("t.json", "1.10", "1.1", "'1.10' in .* would be changed or lost"),
        ("t.json", '"w": 7', '"w": "7"', "'7' in 'w' of 'A' would be changed or lost"),
        ("t.json", '"w": 7', '"w": 7, "x": 1', "'1' in 'x' of 'A' would be added"),
        ("t.json", '"name": "N"', '"name": "M"', "'N' would read back differently"),
        ("t.json", '"w": 7', '"w": 7, "synonyms": ["Z"]', "'A' would gain the synonym 'z'"),
        ("flat.json", "1.10", "1.1", "would be changed or lost"),
        ("flat.json", '"w": 7', '"w": "7"', "of 'A' would be changed or lost"),
        ("t.csv", "keep", "", "of 'A' would be changed or lost"),
        ("t.obo", "! header\n", "", "'! header' in 'line' would be changed or lost"),
        ("t.obo", "W:7", "W:8", "'xref: W:7' in 'xref' of 'A' would be changed or lost"),
        ("t.ttl", '"007"', '"7"', "would be changed or lost"),
        ("t.ttl", "<docs/a>", "<docs/b>", "would be changed or lost"),
    ],
)
def test_undecided_change_is_detected(tmp_path, name, old_text, new_text, message):
    loaded = load_taxonomy(save_text(tmp_path, name, INPUTS[name]))
    parent_id = loaded.taxonomy.concepts.ids[loaded.taxonomy.find_node("A")]
    decisions = read_decisions(write_decisions(tmp_path, [make_decision("N", parent_id, query_id="1")]))
    patch = PatchBuilder(loaded, decisions).build_patch()
    result_text = loaded.records.serialize_patched(patch)[MAIN_FILE].decode()

    def verify_text(text):
        return verify_result(
            loaded.records, patch, load_taxonomy(save_text(tmp_path, f"out-{name}", text)).records
        )

    assert verify_text(result_text) == []
    with pytest.raises(VerificationError, match=message):
        verify_text(result_text.replace(old_text, new_text))

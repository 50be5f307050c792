"""`match` with a real encoder, on Ray and in this process."""

import pyarrow as pa
import pytest

import taxograft
from taxograft import Placement, RunOptions

EXPECTED_ID_BY_NAME = {
    "Couches": "1109",
    "Computer Monitors": "1074",
    "Makita 18V Cordless Drill - Blue": "1175",
    "Mortgage Refinancing": None,
}
PLACEMENT = Placement(min_confidence=0.08)
EXAMPLES = pa.table({"name": ["Earl Grey, 50 bags", "Makita Driver 12V"], "concept_id": ["1246", "1175"]})


def test_match_on_ray_equals_the_match_in_process(completed_output, ray_executor, tmp_path):
    items = pa.table({"name": list(EXPECTED_ID_BY_NAME)})
    options = RunOptions(workers=1, quiet=True)
    summary = taxograft.match(
        completed_output, items, tmp_path, examples=EXAMPLES, placement=PLACEMENT, options=options
    )
    assert summary.preview["concept_id"].to_pylist() == list(EXPECTED_ID_BY_NAME.values())
    assert (summary.matched_count, summary.unmatched_count) == (3, 1)

    actual, expected = (
        summary.read_table(),
        taxograft.Model.load(completed_output).match(items, PLACEMENT, examples=EXAMPLES),
    )
    assert actual["confidence"].to_pylist() == pytest.approx(expected["confidence"].to_pylist(), abs=0.05)

"""`audit` with a real encoder, on Ray."""

import pytest
from factories import CATALOG, SMALL_ENCODER

import taxograft


@pytest.mark.extended
def test_audit_finds_moved_category_and_duplicate(ray_executor, tmp_path):
    text = CATALOG.read_text(encoding="utf-8").replace(
        "Garden & Tools > Hand Tools > Hammers", "Groceries > Snacks > Hammers"
    )
    (tmp_path / "categories.txt").write_text(text.replace("Bath Mats", "Towel"), encoding="utf-8")
    rows = (
        taxograft.audit(
            tmp_path / "categories.txt",
            tmp_path / "out",
            config=taxograft.make_config("cosine", encoder=SMALL_ENCODER),
            options=taxograft.RunOptions(workers=1, quiet=True),
        )
        .read_table()
        .to_pylist()
    )
    (moved_row,) = [row for row in rows if row["concept_name"] == "Hammers"]
    assert moved_row["rank"] <= 10  # Of 256. The untrained preset saves time, and has more false alarms.
    assert moved_row["suggested_parent_path"].startswith("Garden & Tools")
    duplicate_names = {row["concept_name"] for row in rows if row["duplicate_of"]}
    assert "Towel" in duplicate_names
    assert not duplicate_names & {"Tops", "Jeans", "Sweaters"}

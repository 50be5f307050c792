import json
import subprocess
import sys
from pathlib import Path

import pytest

from taxograft.core.errors import InputError
from taxograft.jobs.inspect import inspect_taxonomy
from taxograft.taxonomy.formats.options import ReadOptions

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples"
DEFECTIVE_CSV = "id,parent_id,name\n1,,[bold]A\x1b[2J\n2,1,B\n3,2,C\n3,1,C\n4,1,b\n5,6,E\n6,5,F\n"


def test_json_report_has_statistics_and_defects(tmp_path, capsys):
    (tmp_path / "t.csv").write_text(DEFECTIVE_CSV)
    inspect_taxonomy(tmp_path / "t.csv", ReadOptions(), as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("concepts", "edges", "positions", "depth")] == [6, 5, 18, 3]
    assert report["cycles"] == [{"members": ["5", "6"], "set_aside": {"parent_id": "6", "child_id": "5"}}]
    assert report["duplicate_siblings"] == [{"parent_id": "1", "name": "B", "ids": ["2", "4"]}]
    assert report["redundant_edges"] == [{"parent_id": "1", "child_id": "3"}]


def test_report_escapes_names_and_lists_orphans_before_raising(tmp_path, capsys):
    (tmp_path / "t.csv").write_text(DEFECTIVE_CSV + "7,98,G\n8,99,H\n")
    with pytest.raises(InputError, match="line 9"):
        inspect_taxonomy(tmp_path / "t.csv", ReadOptions(), as_json=False)
    output = capsys.readouterr().out
    assert r"[bold]A\x1b[2J" in output
    assert "\x1b[2J" not in output
    assert "Orphans: 2" in output


@pytest.mark.parametrize(
    ("name", "concept_count"), [("food/taxonomy.csv", 1497), ("catalog/categories.txt", 256)]
)
def test_inspecting_examples_imports_no_heavy_library(name, concept_count):
    script = (
        "import sys; from taxograft.jobs.inspect import ReadOptions, inspect_taxonomy;"
        "inspect_taxonomy(sys.argv[1], ReadOptions(), True);"
        "assert not {'pandas', 'scipy', 'networkx', 'rdflib', 'openpyxl', 'yaml', 'torch', 'ray'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, EXAMPLES_DIRECTORY / name])
    assert json.loads(output)["concepts"] == concept_count

import time
import zipfile

import openpyxl
import pytest
from decisions import apply_rows, list_paths, make_decision, make_move, save_text
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from taxograft.core.errors import InputError
from taxograft.jobs.apply import apply
from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.queries import iter_query_blocks
from taxograft.taxonomy.formats.sources.xlsx_sheet import format_number

TABLE = [["Title"], [], [None, "ID", "Parent ID", "Name"], [None, 1, None, "A"], [None, "007", 1, 2024]]
ID_ROWS = [["id", "parent_id", "name"], [1, None, "A"], [11, 1, "B"]]


def build_workbook(**rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for cells in rows:
            sheet.append(cells)
    return workbook


@pytest.fixture
def save_workbook(tmp_path):
    def save_workbook(workbook):
        workbook.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save_workbook


def read_parts(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_only_data_sheet_is_read_and_others_are_reported(save_workbook, load_paths):
    workbook = build_workbook(First=[["Exported on Monday"], ["by Jo"]], One=TABLE, Old=TABLE, Empty=[])
    workbook["Old"].sheet_state = "hidden"
    path = save_workbook(workbook)
    assert load_paths(path) == {"1": "A", "007": "A > 2024"}
    assert "only the sheet 'One' is read, not 'First', 'Old' (hidden)." in load_taxonomy(path).warnings[0]


@pytest.mark.parametrize("other_rows", [TABLE, [["X"], ["X > Y"]], [[5, None, "X"], [6, 5, "Y"]]])
def test_second_data_sheet_requires_option(save_workbook, load_paths, other_rows):
    path = save_workbook(build_workbook(One=TABLE[:4], Two=other_rows))
    with pytest.raises(InputError, match=r"'One', 'Two'.*--sheet"):
        load_paths(path)
    assert load_paths(path, sheet="one") == {"1": "A"}


def test_sheets_of_new_concepts(save_workbook):
    names, labels = [["Woks"], ["Pans"]], [["Title", "Requests"], ["Owner", "Jo"]]
    (block,) = iter_query_blocks(save_workbook(build_workbook(New=names, About=labels)))
    assert block.table["name"].to_pylist() == ["Woks", "Pans"]
    assert "not 'About'" in block.warnings[0]
    for other_rows in (labels, [["name"], ["Boots"]]):
        with pytest.raises(InputError, match=r"'New', 'Other'.*--concept-sheet"):
            next(iter_query_blocks(save_workbook(build_workbook(New=names, Other=other_rows))))


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (7, "000", "007"),
        (1234, "000", "1234"),
        (1.1, "0.00", "1.10"),
        (111, r"00\.00", "01.11"),
        (5, '"C"00', "C05"),
        (1.25, "0.0", None),
    ],
)
def test_format_number(value, number_format, expected):
    assert format_number(value, number_format) == expected


def test_ids_are_read_and_written_as_displayed(save_workbook, load_paths):
    workbook = build_workbook(S=ID_ROWS)
    for cell in ("A2", "A3"):
        workbook["S"][cell].number_format = "000"
    output_path = apply_rows(save_workbook(workbook), [make_decision("N", "011")])
    assert load_paths(output_path) == {"001": "A", "011": "A > B", "012": "A > B > N"}
    new_cell = openpyxl.load_workbook(output_path)["S"]["A4"]
    assert (new_cell.value, new_cell.number_format) == (12, "000")


def test_apply_moves_no_cell_and_preserves_other_parts(save_workbook):
    rows = [
        ["path", "sales", "share"],
        ["A", 1, "=B2/$B$5"],
        ["A > B", 2, "=B3/$B$5"],
        ["C", 3],
        ["# Total", "=SUM(B2:B4)"],
    ]
    workbook, chart = build_workbook(Tax=rows, Report=[["=Tax!B4"]]), BarChart()
    chart.add_data(Reference(workbook["Tax"], 2, 2, 2, 4))
    workbook["Report"].add_chart(chart)
    workbook["Tax"].row_dimensions[4].hidden = workbook["Tax"].row_dimensions[6].hidden = True
    source = save_workbook(workbook)
    output_path = apply_rows(source, [make_decision("=1+1", child_id="A", sales="2.5")])

    sheet = openpyxl.load_workbook(output_path)["Tax"]
    assert list(sheet.values)[1:] == [
        ("=1+1 > A", 1, "=B2/$B$5"),
        ("=1+1 > A > B", 2, "=B3/$B$5"),
        ("C", 3, None),
        ("# Total", "=SUM(B2:B4)", None),
        ("=1+1", 2.5, None),
    ]
    assert (sheet["A6"].data_type, sheet.row_dimensions[4].hidden, sheet.row_dimensions[6].hidden) == (
        "s",
        True,
        False,
    )
    old_parts, new_parts = read_parts(source), read_parts(output_path)
    assert {name for name in old_parts if old_parts[name] != new_parts[name]} <= {
        "xl/worksheets/sheet1.xml",
        "xl/workbook.xml",
    }


def test_table_is_extended_and_merged_range_is_split_only_if_edited(save_workbook, tmp_path):
    workbook = build_workbook(S=[["parent", "name"], [None, "A"], ["A", "B"], [None, "C"]])
    workbook["S"].merge_cells("A3:A4")
    workbook["S"].add_table(Table(displayName="T", ref="A1:B4"))
    source = save_workbook(workbook)
    sheet = openpyxl.load_workbook(apply_rows(source, [make_decision("N", "C")]))["S"]
    assert (sheet.tables["T"].ref, str(sheet.merged_cells)) == ("A1:B5", "A3:A4")

    (tmp_path / "again.xlsx").unlink()
    sheet = openpyxl.load_workbook(apply_rows(source, [make_move("B")], tmp_path / "moved.xlsx"))["S"]
    assert (list(sheet.values)[2:], str(sheet.merged_cells)) == ([(None, "B"), ("A", "C")], "")


def test_move_that_would_overwrite_formula_is_refused(save_workbook, tmp_path):
    parts = read_parts(save_workbook(build_workbook(S=ID_ROWS)))
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(b'<c r="B3" t="n">', b'<c r="B3" t="n"><f>A2</f>'))
    with pytest.raises(InputError, match="cell B3, which has a formula"):
        apply_rows(tmp_path / "t.xlsx", [make_move("11")])
    assert list_paths(apply_rows(tmp_path / "t.xlsx", [make_decision("N", "11")]))[-1] == "A > B > N"


def test_formula_without_stored_result_is_reported(save_workbook):
    path = save_workbook(build_workbook(S=[*ID_ROWS, [12, "=A2", "C"]]))
    assert "1 formula(s) have no stored result" in load_taxonomy(path).warnings[0]


def test_cost_is_independent_of_last_formatted_row(save_workbook):
    workbook = build_workbook(S=ID_ROWS)
    workbook["S"]["A1048576"].font = Font(bold=True)
    source, start_time = save_workbook(workbook), time.process_time()
    output_path = apply_rows(source, [make_decision(f"N{number}", "1") for number in range(200)])
    assert time.process_time() - start_time < 5
    assert load_taxonomy(output_path).records.format_source_position(-1).endswith("row 203")


def test_opendocument_workbook_is_written_as_xlsx(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in ("path", "=A > B"))
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as workbook:
        workbook.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        workbook.writestr("META-INF/manifest.xml", "<manifest/>")
        workbook.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    decisions = save_text(tmp_path, "d.csv", "query_id,query_name,parent_id,decision\nq,N,'=A,x\n")
    apply(tmp_path / "t.ods", decisions, tmp_path / "out.xlsx")
    assert list_paths(tmp_path / "out.xlsx") == ["=A", "=A > B", "=A > N"]

"""Excel workbooks: sheets, formulas and merged cells."""

import zipfile

import openpyxl
import pytest

from polyland import SourceError
from tests.readers.tables.helpers import TWO_FACTORS, get_fitness_by_policy, load_problem

FORMULA_ROWS = [["policy", "fitness"], ["AA", 1], ["AC", "=B2*2"], ["CA", 3]]
FIRST_SHEET_MEMBER = "xl/worksheets/sheet1.xml"


def write_workbook(path, rows, merged_ranges=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell_range in merged_ranges:
        workbook.active.merge_cells(cell_range)
    workbook.save(path)


def replace_sheet_xml(path, old, new):
    """Edit the first sheet's XML, to imitate a writer other than openpyxl."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members[FIRST_SHEET_MEMBER]
    members[FIRST_SHEET_MEMBER] = members[FIRST_SHEET_MEMBER].replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture
def formula_path(tmp_path):
    path = tmp_path / "formula.xlsx"
    write_workbook(path, FORMULA_ROWS)
    return path


@pytest.fixture
def sample_path(tmp_path):
    """Return a workbook with a sheet of notes, and then ``sample_frame`` below a title in the sheet ``data``."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("data")
    for row in (["Run 7"], [], ["policy", "fitness"], ["00", 1], ["01", 2.5], ["10"], ["11", 1 / 3]):
        sheet.append(row)
    path = tmp_path / "sample.xlsx"
    workbook.save(path)
    return path


@pytest.fixture
def two_tables_path(sample_path):
    workbook = openpyxl.load_workbook(sample_path)
    workbook.copy_worksheet(workbook["data"])
    workbook.save(sample_path)
    return sample_path


def test_ingest_finds_the_sheet_with_a_header(cli, warehouse, sample_path, sample_frame):
    assert cli("ingest", sample_path.name).code == 0
    assert warehouse["sample"].problem.digest == load_problem(sample_frame).digest


def test_ingest_rejects_two_sheets_with_headers(cli, two_tables_path):
    assert "--set sheet=" in cli("ingest", two_tables_path.name).err


def test_sheet_setting_selects_a_sheet(cli, two_tables_path):
    assert cli("ingest", two_tables_path.name, "--set", "sheet=data").code == 0


def test_ingest_rejects_truncated_workbook(cli, sample_path):
    sample_path.write_bytes(sample_path.read_bytes()[:-20])
    assert "not a readable" in cli("ingest", sample_path.name).err


def test_read_rejects_formula_without_result(formula_path):
    with pytest.raises(SourceError, match="Cell B3 holds a formula whose result is not stored"):
        load_problem(formula_path)


def test_read_rejects_formula_with_placeholder_result(formula_path):
    replace_sheet_xml(formula_path, b"<v />", b"<v>0</v>")
    with pytest.raises(SourceError, match="Cell B3 holds a formula whose result is not stored"):
        load_problem(formula_path)


def test_read_treats_empty_text_result_as_unmeasured(formula_path):
    replace_sheet_xml(formula_path, b'<c r="B3">', b'<c r="B3" t="str">')
    assert get_fitness_by_policy(load_problem(formula_path)) == {"AA": 1, "CA": 3}


def test_read_fills_merged_cells(tmp_path):
    path = tmp_path / "merged.xlsx"
    rows = [["Screen"], ["a", "b", "fitness"], ["p", "x", 1], [None, "y", 2], ["q", "x", 3], [None, "y", None]]
    write_workbook(path, rows, merged_ranges=["A1:C1", "A3:A4", "A5:A6", "C5:C6"])
    assert get_fitness_by_policy(load_problem(path, **TWO_FACTORS)) == {"px": 1, "py": 2, "qx": 3, "qy": 3}

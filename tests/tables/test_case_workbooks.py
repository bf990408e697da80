import datetime
import re
import zipfile

import openpyxl
import pandas as pd
import pytest

from mncbn import MncbnError, read_cases
from mncbn.cli import workbooks
from mncbn.cli.tables import write_table
from mncbn.tables.reading import read_chunks


def saved(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / "cases.xlsx")
    return folder / "cases.xlsx"


def test_cells_of_every_type_become_text(tmp_path):
    cells = ["007", 1, 2.0, 0.1 + 0.2, True, datetime.date(2020, 1, 2), " None ", None]
    path = saved(tmp_path, cases=[["n", "a"], *enumerate(cells)])
    expected = ["007", "1", "2", "0.3", "True", "2020-01-02", "None", ""]
    assert read_cases(path)["a"].tolist() == expected


def test_the_names_show_the_sheet_and_the_header(tmp_path):
    rows = [["Ward 3"], [], ["id", "Rash"], [7, "red"], [8]]
    path = saved(tmp_path, notes=[["Read", "me"], ["a", "b"]], cases=rows)
    (chunk,) = read_chunks(path, names=["rash"])
    assert chunk.to_dict() == {"id": {4: "7", 5: "8"}, "Rash": {4: "red", 5: ""}}


def test_a_second_sheet_of_cases_is_not_dropped_in_silence(tmp_path):
    path = saved(tmp_path, May=[["a"], ["x"]], June=[["a"], ["y"]])
    with pytest.raises(MncbnError, match="'May', 'June' have the same columns"):
        read_cases(path)
    path = saved(tmp_path, May=[["a"], ["x"]], June=[["a", "note"], ["y"]])
    with pytest.warns(UserWarning, match="Only the sheet 'May' is read, and not 'June'"):
        assert read_cases(path, names=["a"])["a"].tolist() == ["x"]


def test_a_cell_that_is_merged_over_rows_holds_in_each(tmp_path):
    path = saved(tmp_path, cases=[["id", "a"], [1, "x"], [2], [3], [4, "y"], [5]])
    book = openpyxl.load_workbook(path)
    for cells in ("B2:B3", "B5:B6"):
        book.active.merge_cells(cells)
    book.save(path)
    assert read_cases(path)["a"].tolist() == ["x", "x", "", "y", "y"]


def test_a_formula_gives_its_saved_result_and_never_a_blank(tmp_path):
    path = saved(tmp_path, cases=[["a"], ["x"], ["=1+1"], ["=2+2"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "done.xlsx", "w") as new:
        for name in old.namelist():
            xml = re.sub(rb"(1\+1</f>)<v( ?/>|></v>)", rb"\1<v>2</v>", old.read(name))
            new.writestr(name, xml)
    assert read_cases(tmp_path / "done.xlsx")["a"].tolist() == ["x", "2", "=2+2"]


def test_written_text_stays_text_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "#N/A", "007", "@SUM(A1)"]
    frame = pd.DataFrame({"=id": texts, "p": [0.25, None, float("-inf"), 1], "n": 2**60 + 1})
    write_table([frame[:1], frame[1:]], tmp_path / "out.xlsx")
    ids, numbers, longs = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in ids] == [(t, "s") for t in ["=id", *texts]]
    assert [cell.value for cell in numbers] == ["p", 0.25, None, "-inf", 1]
    assert longs[1].value == str(2**60 + 1)


def test_more_rows_than_a_sheet_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "_MOST_ROWS", 3)
    with pytest.raises(MncbnError, match=r"at most 3 rows.*\.parquet"):
        write_table([pd.DataFrame({"p": [1.0, 2.0]})] * 2, tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())

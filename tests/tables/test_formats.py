from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayesel import read_table
from bayesel.tables.columns import refuse_numbers_as_text

TABLE = pd.DataFrame({"g": ["None", "b", "b"], "x": [1.234, 0.1 + 0.7, np.nan], "n": [10, 20, 40]})
WRITERS = {
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "dta": lambda table, path: table.to_stata(path, write_index=False),
}


def workbook(folder, merge=None, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_table_back(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    WRITERS[suffix](TABLE, path)
    pd.testing.assert_frame_equal(read_table(path), TABLE, check_exact=True)
    assert read_table(path, missing=20)["n"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize("suffix", WRITERS)
def test_damaged_and_absent_files(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    with pytest.raises(FileNotFoundError, match="data"):
        read_table(path)
    WRITERS[suffix](TABLE, path)
    whole = path.read_bytes()
    for content in (b"", b"x,y\n1,2\n", whole[: len(whole) // 2], whole[:-20]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            read_table(path)


def test_an_unsupported_format_is_named():
    with pytest.raises(ValueError, match=r"\.sav files cannot be read"):
        read_table("survey.sav")


def test_a_sheet_laid_out_for_people(tmp_path):
    rows = [["Trial"], [], [None, "g", "dose\n(mg)"], [None, "a", 1], [None, None, "2"], [None, "Total", 3]]
    table = read_table(workbook(tmp_path, merge="B4:B5", notes=[["Read me"]], data=rows))
    assert table.to_dict("list") == {"g": ["a", "a"], "dose (mg)": [1, 2]}


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    path = workbook(tmp_path, first=[["x"], [1]], second=[["x"], [2]])
    with pytest.raises(ValueError, match=r"'first', 'second'.*--sheet"):
        read_table(path)
    assert [read_table(path, sheet=sheet)["x"].item() for sheet in ("second", 2, "3")] == [2, 1, 2]
    with pytest.raises(ValueError, match="Did you mean 'second'"):
        read_table(path, sheet="secnd")


def test_error_cells_are_not_taken_for_gaps(tmp_path):
    path = workbook(tmp_path, data=[["x", "y"], [1, 1], ["#DIV/0!", "#N/A"], [3, 3]])
    table = read_table(path)
    assert table["y"].isna().tolist() == [False, True, False]
    with pytest.raises(ValueError, match="'#DIV/0!' in row 1"):
        refuse_numbers_as_text("x", table["x"])


def test_typed_decimal_commas_leave_true_numbers_alone(tmp_path):
    path = workbook(tmp_path, data=[["x", "y", "z"], [1.234, "1,5", 1.234], [2.345, "2,5", "2,5"]])
    assert read_table(path)[["x", "y"]].to_dict("list") == {"x": [1.234, 2.345], "y": [1.5, 2.5]}
    assert read_table(path, decimal=",")["z"].tolist() == [1.234, 2.5]


def test_stata_value_labels(tmp_path):
    path = tmp_path / "survey.dta"
    codes = {"race": [2, 1, 9], "scale": [1, 5, 10], "age": [30, 99, 40], "twins": [1, 2, 1]}
    labels = {
        "race": {1: "white", 2: "black", 3: "unused", 9: "refused"},
        "scale": {1: "low", 10: "high"},
        "age": {99: "refused"},
        "twins": {1: "same", 2: "same"},
    }
    pd.DataFrame(codes, dtype="int8").to_stata(path, write_index=False, value_labels=labels)
    table = read_table(path)
    assert table["race"].cat.categories.tolist() == ["white", "black", "refused"]
    assert (table["scale"] ** 3).tolist() == [1, 125, 1000]
    assert table["twins"].tolist() == [1, 2, 1]
    with pytest.raises(ValueError, match="--missing refused"):
        refuse_numbers_as_text("age", table["age"])
    table = read_table(path, missing="refused")
    assert table["race"].cat.categories.tolist() == ["white", "black"]
    np.testing.assert_array_equal(table["age"], [30, np.nan, 40])


def test_parquet_types(tmp_path):
    path = tmp_path / "data.parquet"
    columns = {
        "id": [7, 8],
        "price": [Decimal("1.25"), None],
        "count": pd.array([1, None], dtype="Int8"),
        "flag": pd.array([True, None], dtype="boolean"),
        "code": ["01", "02"],
        "junk": [[1], [2, 3]],
    }
    pd.DataFrame(columns).set_index("id").to_parquet(path)
    table = read_table(path)
    np.testing.assert_array_equal(
        table[["id", "price", "count", "flag"]], [[7, 1.25, 1, 1], [8, *[np.nan] * 3]]
    )
    assert table["code"].tolist() == ["01", "02"]
    assert read_table(path, decimal=".")["code"].tolist() == [1, 2]

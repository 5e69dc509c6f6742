from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from bayesel import read_table
from bayesel.tables.columns import refuse_numbers_as_text

FILES = Path(__file__).with_name("files")
TABLE = pd.DataFrame({"g": ["None", "b", "b"], "x": [1.234, 0.1 + 0.7, np.nan], "n": [10, 20, 40]})
WRITERS = {
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "dta": lambda table, path: table.to_stata(path, write_index=False),
    "sav": lambda table, path: pyreadstat.write_sav(table, str(path)),
    "xpt": lambda table, path: pyreadstat.write_xport(table, str(path)),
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
    has_integers = suffix not in ("sav", "xpt")
    pd.testing.assert_frame_equal(read_table(path), TABLE, check_exact=True, check_dtype=has_integers)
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


def test_an_unsupported_format_is_named(tmp_path):
    (tmp_path / "survey.json").write_text("{}")
    with pytest.raises(ValueError, match=r"\.json files cannot be read"):
        read_table(tmp_path / "survey.json")


def test_a_transport_file_of_two_tables_is_refused(tmp_path):
    path = tmp_path / "data.xpt"
    WRITERS["xpt"](TABLE, path)
    library_header = 240
    path.write_bytes(path.read_bytes() + path.read_bytes()[library_header:])
    with pytest.raises(ValueError, match="several tables"):
        read_table(path)


@pytest.mark.parametrize("name", ["survey.sas7bdat", "survey.sav", "survey.rds", "workspace.RData"])
def test_files_that_r_wrote(name, tmp_path):
    table = read_table(FILES / name, sheet="survey" if name == "workspace.RData" else None)
    np.testing.assert_array_equal(table["x"], [1.5, np.nan, 3, 4.25])
    assert table["town"].dropna().tolist() == ["Orléans", "Bath", "Bath"]
    assert table["day"].dt.day.dropna().tolist() == [1, 2, 4]
    (tmp_path / name).write_bytes((FILES / name).read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        read_table(tmp_path / name)


@pytest.mark.parametrize("name", ["survey.sav", "survey.rds"])
def test_labels_and_declared_missing_values(name):
    table = read_table(FILES / name)
    assert table["g"].cat.categories.tolist() == ["low", "high"]
    assert table["sex"].cat.categories.tolist() == ["man", "woman"]
    assert table["sex"].cat.codes.tolist() == [0, 1, -1, 0]
    np.testing.assert_array_equal(table["age"], [30, np.nan, 41, 52])


def test_r_types():
    table = read_table(FILES / "survey.rds")
    np.testing.assert_array_equal(table[["n", "z"]].T, [[1, 2, np.nan, 4], [-1, -1, 1, 1]])
    assert table["id"].dropna().tolist() == [1234567890123456789, 1234567890123456788, 5]


def test_one_data_frame_of_a_workspace_must_be_chosen():
    with pytest.raises(ValueError, match=r"'survey', 'other'.*--sheet"):
        read_table(FILES / "workspace.RData")
    assert read_table(FILES / "workspace.RData", sheet=2)["y"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("suffix", ["dta", "parquet"])
@pytest.mark.parametrize("marker", [-99.9, "-99.9", "-99,9"])
def test_a_missing_code_in_single_precision(tmp_path, suffix, marker):
    path = tmp_path / f"data.{suffix}"
    WRITERS[suffix](pd.DataFrame({"x": [20.5, -99.9, 19.5]}, dtype="float32"), path)
    np.testing.assert_array_equal(read_table(path, missing=marker)["x"], [20.5, np.nan, 19.5])


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Decimal(19, 0)])
def test_long_identifiers_with_a_gap_stay_distinct(tmp_path, dtype):
    identifiers = [10**18 + k for k in range(60)]
    pl.DataFrame({"id": [*identifiers, None]}).cast(dtype).write_parquet(tmp_path / "data.parquet")
    assert read_table(tmp_path / "data.parquet")["id"].dropna().tolist() == identifiers


def test_a_stata_year_is_a_number(tmp_path):
    path = tmp_path / "panel.dta"
    years = pd.DataFrame({"year": pd.to_datetime(["2019", "2020"])})
    years.to_stata(path, write_index=False, convert_dates={"year": "ty"})
    assert read_table(path)["year"].tolist() == [2019, 2020]


def test_partly_labelled_codes(tmp_path):
    path = tmp_path / "survey.dta"
    codes = pd.DataFrame({"race": [1, 2, 3, 4, 1], "scale": [1, 3, 5, 7, 10]}, dtype="int8")
    labels = {"race": {1: "white", 2: "black", 4: "asian"}, "scale": {1: "low", 10: "high"}}
    codes.to_stata(path, write_index=False, value_labels=labels)
    with pytest.warns(UserWarning, match="'scale' is read as numbers"):
        table = read_table(path)
    assert table["race"].cat.categories.tolist() == ["white", "black", "3", "asian"]
    assert (table["scale"] ** 3).tolist() == [1, 27, 125, 343, 1000]


@pytest.mark.parametrize("gap", [[], [[]]])
@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize(
    "notes",
    [
        [["Source:", "Our survey"], ["Figures are provisional"]],
        [["Figures are provisional"], ["Source", "Our survey"]],
        [["Notes"], ["a", "Estimated"], ["Updated:", 2020]],
    ],
)
def test_notes_below_a_sheet(tmp_path, gap, columns, notes):
    rows = [row[:columns] for row in (["x", "y", "z"], [1, 2.5, 3], [4, 5.5, 7])]
    with pytest.warns(UserWarning, match=f"Left out .*{notes[0][0]}"):
        table = read_table(workbook(tmp_path, data=rows + gap + notes))
    assert table.to_numpy().tolist() == rows[1:]


def test_a_sheet_laid_out_for_people(tmp_path):
    rows = [["Trial"], [], [None, "g", "dose\n(mg)"], [None, "a", 1], [None, None, "2"], [None, "Total", 3]]
    with pytest.warns(UserWarning, match=r"line 6 \('Total', '3'\)"):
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
    codes = {"race": [2, 1, 9], "age": [30, 99, 40], "twins": [1, 2, 1]}
    labels = {
        "race": {1: "white", 2: "black", 3: "unused", 9: "refused"},
        "age": {99: "refused"},
        "twins": {1: "same", 2: "same"},
    }
    pd.DataFrame(codes, dtype="int8").to_stata(path, write_index=False, value_labels=labels)
    table = read_table(path)
    assert table["race"].cat.categories.tolist() == ["white", "black", "refused"]
    assert table["twins"].tolist() == ["same"] * 3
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
        "truth": [True, False],
        "level": pd.Categorical(["b", "a"], ["b", "a"]),
        "code": ["01", "02"],
        "junk": [[1], [2, 3]],
    }
    pd.DataFrame(columns).set_index("id").to_parquet(path)
    table = read_table(path)
    np.testing.assert_array_equal(
        table[["id", "price", "count", "flag"]], [[7, 1.25, 1, 1], [8, *[np.nan] * 3]]
    )
    assert table["truth"].dtype == bool
    assert table["level"].cat.categories.tolist() == ["b", "a"]
    assert table["code"].tolist() == ["01", "02"]
    assert read_table(path, decimal=".")["code"].tolist() == [1, 2]

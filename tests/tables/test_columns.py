import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bayesel import glm
from bayesel.tables.columns import as_pandas, refuse_doubtful_factor, refuse_numbers_as_text, require_column

COLUMNS = {"x": [1.5, 2.5], "g": ["a", "b"]}


def test_a_pandas_frame_is_not_copied():
    frame = pd.DataFrame(COLUMNS)
    assert as_pandas(frame) is frame


@pytest.mark.parametrize("make", [dict, pl.DataFrame, pl.LazyFrame])
def test_other_tables_are_converted(make):
    assert as_pandas(make(COLUMNS)).to_dict("list") == COLUMNS


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        (np.ones((2, 2)), TypeError, "data frame or a dict of columns, not ndarray"),
        ("cars.csv", TypeError, "read_table reads a file"),
        ({"x": [1], "y": [1, 2]}, ValueError, "equally long"),
        ({"x": np.ones((2, 2))}, ValueError, "one-dimensional .*'x': .2, 2"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), ValueError, "more than one column named 'x'"),
    ],
)
def test_what_is_no_table_is_refused(table, error, message):
    with pytest.raises(error, match=message):
        as_pandas(table)


@pytest.mark.parametrize("make", [dict, pl.DataFrame, lambda columns: pl.DataFrame(columns).to_dict()])
def test_long_identifiers_with_a_gap_give_all_their_clusters(make):
    y = np.random.default_rng(0).normal(size=121)
    long, short = ([start + k // 2 for k in range(120)] + [None] for start in (10**18, 0))
    assert as_pandas(make({"id": long}))["id"].nunique() == 60
    first, second = (glm("y ~ 1", make({"y": y, "id": ids}), clusters="id") for ids in (long, short))
    assert first.log_likelihood([0.1]) == second.log_likelihood([0.1])


def test_two_kinds_of_apostrophe_are_one_label():
    with pytest.raises(ValueError, match="Spell them alike"):
        refuse_doubtful_factor("name", pd.Series(["O'Neil", "Lee", "O\u2019Neil"]))


def test_a_misspelt_column_gets_a_suggestion():
    frame = pd.DataFrame({"Speed": [4]})
    assert require_column(frame, "Speed").tolist() == [4]
    with pytest.raises(ValueError, match=r"no column 'sped'\. Did you mean 'Speed'"):
        require_column(frame, "sped")


@pytest.mark.parametrize("dtype", [object, "string"])
@pytest.mark.parametrize("stray", ["n/a?", "1,5", "1 234", "$5", "<0.1", "12%", "1O", "#DIV/0!", ""])
def test_a_stray_entry_is_named(stray, dtype):
    with pytest.raises(ValueError, match=rf"'dose' .*{re.escape(repr(stray))} in row 2.*C\(dose\)"):
        refuse_numbers_as_text("dose", pd.Series(["12", "13", stray, None], dtype=dtype))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2"], "numbers as text"),
        ([Decimal("1.5"), Decimal("2.5")], "numbers as text"),
        (["1,5", "2,5"], "--decimal ,"),
        (["1,5", "2,5", "lost"], "--missing lost"),
        (["$5", "$6"], "plain number"),
        ([f"{weight} kg" for weight in range(50, 80)], "'50 kg'"),
        (["0", "1"] * 50 + ["yes", "no", "?"], "'yes' in row 100"),
        (["unknown"] * 90 + ["3", "4", "5"], "'unknown' in row 0"),
        (["0", "1"] * 50_000 + ["x"], "'x' in row 100000"),
    ],
)
def test_numbers_in_disguise_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        refuse_numbers_as_text("x", pd.Series(values))


@pytest.mark.parametrize(
    "values",
    [
        ["None", "Spray", None],
        ["18-24", "25-34", "65+"],
        ["<50", ">=50"],
        ["1st", "2nd", "3rd"],
        ["2020-01-02", "01.02.2020", "1/2/2020"],
        ["AA", "Aa", "aa"],
        [f"S{number}" for number in range(100)],
        [True, False, None],
        [None, None],
        [1.5, 2.5],
        pd.Categorical(["1", "2"]),
    ],
)
def test_real_factors_and_real_numbers_pass(values):
    assert refuse_doubtful_factor("x", pd.Series(values), allow_dates=True) is None


@pytest.mark.parametrize("other", ["male", "Male ", "Male.", "\uff2dale"])
def test_two_spellings_of_a_label_are_refused(other):
    with pytest.raises(ValueError, match=rf"both 'Male' and '{other}'.*C\(`the sex`\)"):
        refuse_doubtful_factor("the sex", pd.Series(["Male", "Female", other]))

import io
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesel as bel

AWKWARD = ["=1+1", "[a_b] 5% & $x$", "<b>\\input{x}</b>", "#N/A"]


@pytest.fixture
def fit():
    draws = np.random.default_rng(1).normal([2, 0], [0.5, 100], size=(4, 5000, 2))
    description = {
        "Model": "log(y) ~ a + b | firm + state:year",
        "Rows": "4,360, in 545 clusters, with survey weights",
        "Absorbed effects": "firm (1,545 levels), state:year (8 levels)",
    }
    return bel.Fit(draws=draws, names=["a", "b"], description=description)


@pytest.fixture
def awkward(fit):
    return bel.table({name: replace(fit, names=AWKWARD[:2]) for name in AWKWARD})


def test_results_stand_side_by_side_with_their_counts(fit):
    other = replace(fit, names=["c", "a"], description={"Rows": "50"}, problems=["Stuck."])
    table = bel.table({"one": fit, "two": other}, decimals=1)
    assert table.index.tolist() == ["a", "b", "c", "Absorbed effects", "Rows", "Clusters", "Problems"]
    assert table.loc["a", "one"] == table.loc["c", "two"] == "2.0 [1.0, 3.0]"
    assert table["one"].tolist()[2:] == ["", "firm, state:year", "4,360", "545", ""]
    assert table["two"].tolist()[3:] == ["", "50", "", "1"]
    assert (
        bel.table({"": fit}, parameters={"a": "A"}, uncertainty="error").loc["A", ""]
        == f"{np.median(fit['a']):.2f} ({fit['a'].std():.2f})"
    )
    assert bel.table({"": fit}, exponentiate=True, decimals=0).loc["a", ""] == "7 [3, 20]"


def test_names_stay_text_in_latex_and_html(awkward):
    latex = awkward.iloc[:2].to_latex()
    assert "\n{}[a\\_b] 5\\% \\& \\$x\\$ & " in latex
    assert r"\textless{}b\textgreater{}\textbackslash{}input\{x\}" in latex
    assert "$x$" in awkward.to_latex(escape=False)
    assert "<b>" not in awkward.to_html() + awkward._repr_html_()


def test_names_stay_text_in_csv_and_numbers_stay_as_they_are(fit):
    negative = replace(fit, draws=fit.draws - 500, names=["-a", "@b"])
    for uncertainty in ("interval", "error"):
        table = bel.table({"=1+1": negative, "+x": negative}, uncertainty=uncertainty)
        read = pd.read_csv(io.StringIO(table.to_csv(columns=["=1+1"])), index_col=0)
        assert [*read.columns, *read.index[:2]] == ["'=1+1", "'-a", "'@b"]
        assert read.iloc[:, 0].tolist() == table.iloc[:, 0].tolist()
    assert "\n0,'-a,-498" in table.reset_index().to_csv()


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_names_stay_text_in_excel(awkward, engine, tmp_path):
    pytest.importorskip(engine)
    awkward.to_excel(tmp_path / "alone.xlsx", engine=engine)
    with pd.ExcelWriter(tmp_path / "shared.xlsx", engine=engine) as writer:
        pd.DataFrame(["=2+2"]).to_excel(writer, startrow=20)
        awkward.to_excel(writer)
    for name in ("alone.xlsx", "shared.xlsx"):
        sheet = openpyxl.load_workbook(tmp_path / name).active
        cells = [*sheet[1][1:], sheet["A2"]]
        assert [(cell.value, cell.data_type) for cell in cells] == [
            (text, "s") for text in [*AWKWARD, "=1+1"]
        ]
    assert sheet["B22"].data_type == "f"


@pytest.mark.filterwarnings("ignore")
def test_maketables_reads_a_fit(fit):
    table = pytest.importorskip("maketables").ETable([fit], coef_fmt="b:.1f* [ci95l:.1f, ci95u:.1f]").df
    cells = dict(zip(table.index.get_level_values(-1), table.iloc[:, 0], strict=True))
    assert cells["a"] == "2.0*** [1.0, 3.0]"
    assert "*" not in cells["b"]
    assert (cells["Observations"], cells["Clusters"], cells["firm"]) == ("4,360", "545", "x")
    assert "log(y)" in table.columns[0]


def test_bad_input_is_named(fit):
    for results, options, message in [
        ([fit], {}, "dict from headings"),
        ({}, {}, "at least one"),
        ({"a": fit.summary()}, {}, "'a' must be a Fit or an Estimate"),
        ({"a": fit}, {"parameters": ["A"]}, "Did you mean 'a'"),
        ({"a": fit}, {"uncertainty": "error", "exponentiate": True}, "skewed"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            bel.table(results, **options)

import base64
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from bayesel.results import report
from bayesel.results.fit import Fit
from bayesel.results.interval_rows import interval_rows

MARKUP = '<script>"$x$" & {{ 7 }}</script>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def written(fit, folder):
    return Page(fit.report(folder / "report.html").read_text(encoding="utf-8"))


@pytest.fixture
def fit():
    return Fit(
        draws=np.random.default_rng(1).normal(size=(4, 500, 2)),
        names=[MARKUP, "größe"],
        statistics={"acceptance": np.full((4, 500), 0.8)},
        seed=20240229,
        description={"Model": MARKUP, "Rows": "50, in 5 clusters"},
        priors={"größe": "normal(0, 10)"},
        notes=[MARKUP],
    )


def test_a_report_is_complete_ordered_and_self_contained(fit, tmp_path):
    page = written(fit, tmp_path)
    parts = [MARKUP, "50, in 5 clusters", "No problems were found.", "Estimates", "normal(0, 10)"]
    parts += ["Diagnostics", "Densities and traces", "Run"]
    places = [page.texts.index(part) for part in [*parts, np.__version__]]
    assert places == sorted(places)
    assert "seed 20240229" in page.texts[page.texts.index("Draws") + 1]
    assert page.texts.count(MARKUP) == 5
    assert f"Note: {MARKUP}" in page.texts
    assert not page.tags & {"script", "link"}
    assert len(page.links) == 5
    for link in page.links:
        png = base64.b64decode(link.removeprefix("data:image/png;base64,"), validate=True)
        assert pyplot.imread(io.BytesIO(png)).std() > 0.01
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize("exponentiate", [False, True])
def test_only_the_levels_of_a_term_share_a_scale(exponentiate):
    draws = np.linspace([100, 1, -4, -1], [200, 2, -2, 1], 1001)[None]
    fit = Fit(draws=draws, names=["Intercept", "g[T.b]", "g[T.c]", "x"])
    rows = interval_rows(fit.summary(0.999999, exponentiate=exponentiate))
    assert [row.places for row in rows] == [[74, 86, 98], [62, 68, 74], [2, 14, 26], [2, 50, 98]]
    assert [row.excludes_zero for row in rows] == [True, True, True, False]


def test_an_event_that_every_draw_meets_is_no_problem(fit):
    assert "No problems" in fit.derive({"sure": "größe < 100"})._repr_html_()


def test_the_interval_plot_draws_the_summarys_intervals(fit):
    lines = fit.plot("intervals", level=0.8).axes[0].collections[0].get_segments()
    np.testing.assert_allclose(np.array(lines)[..., 0], fit.summary(0.8)[["lower", "upper"]])


def test_the_notebook_fragment_is_light_and_gives_problems_first(fit):
    page = Page(replace(fit, problems=["<i>Stuck</i>"])._repr_html_())
    assert page.texts.index("<i>Stuck</i>") < page.texts.index(MARKUP)
    assert not page.tags & {"script", "style", "img", "i"}


def test_draws_that_were_never_checked_do_not_pass(fit):
    html = replace(fit, draws=fit.draws + np.arange(4)[:, None, None])._repr_html_()
    assert "No problems" not in html
    assert "R-hat" in html


@pytest.mark.parametrize("length", [0, 1])
def test_a_run_interrupted_at_its_start_has_a_report(length, tmp_path):
    page = written(Fit(draws=np.zeros((2, length, 1)), names=["x"], interrupted=True), tmp_path)
    assert any("Do not rely" in text and "interrupted" in text for text in page.texts)


def test_of_many_parameters_the_worst_mixing_are_plotted(monkeypatch, tmp_path):
    draws = np.random.default_rng(1).normal(size=(2, 100, 50))
    draws[0, :, 49] += 5
    contents = {}
    monkeypatch.setattr(report.Report, "write", lambda self, *_, **__: contents.update(vars(self)))
    Fit(draws=draws, names=[f"p{i}" for i in range(50)]).report(tmp_path / "report.html")
    figure = contents["figures"]["Densities and traces: the 12 parameters with the least ESS"]
    assert "p49" in [axes.get_title() for axes in figure.axes]


def test_a_table_is_text_and_its_row_numbers_are_left_out(tmp_path):
    tables = {"Study": pd.DataFrame({"length": [200], MARKUP: [MARKUP]})}
    path = report.Report(title="", verdict="", problems=[], tables=tables, notes=[]).write(tmp_path / "study")
    page = Page(path.read_text(encoding="utf-8"))
    cells = list(filter(None, page.texts[page.texts.index("Study") + 1 :]))
    assert cells == ["length", MARKUP, "200", MARKUP]


def test_a_failure_leaves_the_old_report(fit, monkeypatch, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    monkeypatch.delattr(pyplot.Figure, "savefig")
    with pytest.raises(AttributeError, match="savefig"):
        replace(fit, draws=fit.draws[:, :30, :1], names=["x"], statistics={}).report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]

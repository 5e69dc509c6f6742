"""Runs the Python examples of the README and of each page of the manual, and checks their output."""

import re
import warnings
from unittest import mock

import pytest
from run_examples import DOCS, EXAMPLE, PAGES, run_example, run_page

import bayesel
from bayesel.likelihood.registry import LIKELIHOODS

NUMBER = re.compile(r"-?\d+\.?\d*(?:e[+-]?\d+)?")
pytestmark = pytest.mark.filterwarnings("ignore")


def text_of(page):
    return page.read_text(encoding="utf-8")


def is_same_line(shown, printed):
    """Seeded draws differ between processors, so a number may be off by a tenth of its line's largest."""
    before, now = ([float(number) for number in NUMBER.findall(line)] for line in (shown, printed))
    slack = 0.1 * max(map(abs, before), default=0) + 0.01
    has_same_words = NUMBER.sub(" # ", shown).split() == NUMBER.sub(" # ", printed).split()
    return has_same_words and now == pytest.approx(before, abs=slack)


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [("x  -0.95 [-1.5, -0.4]", True), ("x -0.5 [-1.5, -0.4]", False), ("z -0.9 [-1.5, -0.4]", False)],
)
def test_output_may_differ_only_by_monte_carlo_error(printed, is_same):
    assert is_same_line("x -0.9 [-1.5, -0.4]", printed) == is_same


@pytest.mark.parametrize(
    ("example", "message"),
    [("warn('stuck', FitWarning)", "warns: stuck"), ("# Warns: stuck", "does not warn")],
)
def test_an_example_fails_unless_its_warnings_are_those_declared(example, message):
    with pytest.raises(AssertionError, match=message):
        run_example(example, "it", {"warn": warnings.warn, "FitWarning": bayesel.FitWarning})


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(text_of(p))], ids=lambda page: page.name)
@mock.patch.dict(LIKELIHOODS)  # An example may register one.
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    if needs := re.match(r"<!-- needs: (.*) -->", text_of(page)):
        for package in needs[1].split(", "):
            pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    for example, printed in run_page(page):
        if example["output"] is not None:
            shown, now = example["output"].splitlines(), printed.splitlines()
            assert len(shown) == len(now), printed
            assert all(map(is_same_line, shown, now)), printed


@pytest.mark.parametrize("page", sorted(DOCS.parent.glob("*.md")), ids=lambda page: page.name)
def test_links_into_the_manual_lead_somewhere(page):
    """The site's build checks the links within it."""
    for target, anchor in re.findall(r"\]\((?!https?:|#)([^)#\s]+)#?([^)]*)\)", text_of(page)):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(page.parent / target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_api_reference_has_every_public_name():
    documented = re.findall(
        r"^\.\. auto\w+:: bayesel\.(\w+)", text_of(DOCS / "reference" / "api.md"), re.MULTILINE
    )
    assert set(documented) >= set(bayesel.__all__)

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
pytest.importorskip("ipykernel")

CELLS = [
    "%matplotlib inline\nfrom matplotlib import pyplot\nfrom bayesel import plots\nplots.trace([1, 3, 2])",
    "figure = plots.trace([1, 3, 2])",
    "figure",
    "plots.trace([1, 3, 2])\npyplot.show()",
    "live = plots.LivePlot(['a'], 0)\nfor n in (2, 3, 4):\n    live.update([[0.0]] * n, [False] * (n - 1))",
]


def test_a_notebook_shows_each_figure_once():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    nbclient.execute(notebook, timeout=120)
    images = [
        sum("image/png" in output.get("data", ()) for output in cell.outputs) for cell in notebook.cells
    ]
    assert images == [1] * len(CELLS)

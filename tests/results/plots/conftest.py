import matplotlib
import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def headless():
    matplotlib.use("agg")
    yield
    pyplot.close("all")

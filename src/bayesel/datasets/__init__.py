"""Small public data sets for examples and tests.

``cars``
    Speed and stopping distance of 50 cars. Ezekiel (1930), through R.
``precip``
    Yearly precipitation in 70 cities. Statistical Abstracts of the United States (1975), through R.
``faithful``
    272 eruptions of the Old Faithful geyser. Azzalini and Bowman (1990), through R.
``fertility``
    11,640 women in 4 cells, with a ``count`` column. ``child``: had a child a year earlier; ``birth``:
    gave birth since. British Household Panel Survey counts as printed in The R Journal, RJ-2025-041.
    ``FERTILITY_RATE`` is the known general fertility rate (England and Wales, 1992-96).
"""

from pathlib import Path
from typing import TYPE_CHECKING

from bayesel.arguments import one_of

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FERTILITY_RATE", "NAMES", "load", "path"]

NAMES = ("cars", "precip", "faithful", "fertility")
FERTILITY_RATE = 0.06179


def path(name: str) -> Path:
    """Return where a data set's CSV file is installed.

    Parameters
    ----------
    name : {"cars", "precip", "faithful", "fertility"}
        The data set.

    Returns
    -------
    pathlib.Path
    """
    return Path(__file__).with_name(f"{one_of('name', name, NAMES)}.csv")


def load(name: str) -> "pd.DataFrame":
    """Return a fresh copy of a data set.

    Parameters
    ----------
    name : {"cars", "precip", "faithful", "fertility"}
        The data set.

    Returns
    -------
    pandas.DataFrame
    """
    import pandas as pd

    return pd.read_csv(path(name))

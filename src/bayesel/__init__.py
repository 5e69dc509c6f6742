"""Bayesian inference from estimating equations.

The public names are listed in ``__init__.pyi``. Each loads on first use, so that importing the
package does not import Numba, SciPy or pandas.
"""

import lazy_loader

from bayesel.signals import relayed_signals as _relayed_signals

__version__ = "0.2.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # An import that is cut short can leave a library unusable.
    with _relayed_signals():
        globals()[name] = _load(name)
    return globals()[name]

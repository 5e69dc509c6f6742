"""Diagnostics for anyone's draws."""

from bayesel.results.diagnostics import *  # noqa: F403
from bayesel.results.diagnostics import __all__ as __all__

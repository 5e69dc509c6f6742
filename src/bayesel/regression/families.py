"""The families and links of `glm`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesel.arguments import Array, one_of, suggestion


@dataclass(frozen=True)
class Link:
    """From mean to index and back. A unitless index does not change scale with the response."""

    index: Callable[[Any], Any]
    mean: Callable[[Any], Any]
    is_unitless: bool = True


def _special(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        from scipy import special

        return getattr(special, name)(x)

    return function


LINKS = {
    "identity": Link(np.positive, np.positive, is_unitless=False),
    "inverse": Link(np.reciprocal, np.reciprocal, is_unitless=False),
    "sqrt": Link(np.sqrt, lambda x: np.where(x > 0, x * x, np.nan), is_unitless=False),
    "log": Link(np.log, np.exp),
    "logit": Link(lambda p: np.log(p / (1 - p)), lambda x: 1 / (1 + np.exp(-x))),
    "probit": Link(_special("ndtri"), _special("ndtr")),
    "cloglog": Link(lambda p: np.log(-np.log1p(-p)), lambda x: -np.expm1(-np.exp(x))),
    "loglog": Link(lambda p: -np.log(-np.log(p)), lambda x: np.exp(-np.exp(-x))),
    "cauchit": Link(lambda p: np.tan(np.pi * (p - 0.5)), lambda x: np.arctan2(1, -x) / np.pi),
}

# Each family's links, the default first, and the range of its mean.
_FAMILIES = {
    "gaussian": (("identity", "log", "inverse"), (-math.inf, math.inf)),
    "binomial": (("logit", "probit", "cloglog", "loglog", "cauchit", "log", "identity"), (0.0, 1.0)),
    "poisson": (("log", "identity", "sqrt"), (0.0, math.inf)),
    "gamma": (("inverse", "log", "identity"), (0.0, math.inf)),
}
_NOT_CONCAVE = {"gaussian_log", "gaussian_inverse", "binomial_cauchit", "gamma_identity"}


@dataclass(frozen=True)
class Family:
    """A variance function and a link, by name."""

    name: str = "gaussian"
    link: str = "identity"

    @staticmethod
    def checked(name: Any, link: Any) -> "Family":
        """Return the family that a user asked for. Case does not matter."""
        if not isinstance(name, str) or not isinstance(link, str | None):
            raise TypeError("family and link must be names, such as family='binomial', link='probit'")
        links = _FAMILIES[one_of("family", name.lower(), _FAMILIES)][0]
        if link is not None and link.lower() not in links:
            hint = f"Its links are {', '.join(links)}." if link.lower() in LINKS else suggestion(link, links)
            raise ValueError(f"link cannot be {link!r} in the {name} family. {hint}")
        return Family(name.lower(), (link or links[0]).lower())

    @property
    def residual(self) -> str:
        return f"{self.name}_{self.link}"

    @property
    def is_linear(self) -> bool:
        return self == Family()

    @property
    def is_concave(self) -> bool:
        """Whether the residual falls with the index, so that the equations have at most one root."""
        return self.residual not in _NOT_CONCAVE

    @property
    def bounds(self) -> tuple[float, float]:
        """The ends of the open range of the mean."""
        return (0.0, math.inf) if self.residual == "gaussian_log" else _FAMILIES[self.name][1]

    def mean(self, index: Array) -> Array:
        with np.errstate(all="ignore"):
            return LINKS[self.link].mean(index)

    def check_response(self, name: str, response: Array, positions: Any) -> None:
        """Refuse values that the family's mean could not average."""
        lower, upper = _FAMILIES[self.name][1]
        if response.min() >= lower and response.max() <= upper:
            return
        row = np.argmax((response < lower) | (response > upper))
        rule = "lie from 0 to 1, or have two levels" if self.name == "binomial" else "not be negative"
        raise ValueError(
            f"a {self.name} response must {rule}, but {name!r} is {response[row]:g} at row {positions[row]}"
        )

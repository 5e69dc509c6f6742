"""The families and links of `glm`."""

import math
import re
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
    "ordinal": (("logit", "probit", "cloglog", "loglog"), (0.0, 1.0)),
    "multinomial": (("logit",), (0.0, 1.0)),
}
_NEGATIVE_BINOMIAL = re.compile(r"neg.*bin|n[\W_]?binom|nb\d?$|quasi[\W_]?poisson")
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
        if _NEGATIVE_BINOMIAL.match(name.lower()):
            raise ValueError(
                f"there is no family {name!r}, and none is needed: 'poisson' already allows for "
                "overdispersion, since it assumes only that the mean is right"
            )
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

    def fits_exactly(self, response: Array, index: Array, shares: Array) -> Any:
        """Return the rows whose residual is no more than the rounding error of a fit."""
        rounding = 1e-10 * np.abs(response)
        if self.is_linear:
            # Least squares is accurate relative to the response's spread, however large its level.
            spread = np.sqrt(shares @ (response - shares @ response) ** 2)
            rounding = 1e-14 * np.abs(response) + 1e-11 * spread
        return np.abs(response - self.mean(index)) <= rounding

"""Distributions from text. Where SciPy, R and Stan read the same numbers differently, names are required."""

import math
from collections.abc import Callable
from typing import Any

from scipy import stats

from bayesel.arguments import suggestion
from bayesel.cli.calls import WrittenCall, parse_call
from bayesel.posterior.marginals import marginals_of

_ALIASES = {
    "normal": "norm",
    "gaussian": "norm",
    "student_t": "t",
    "studentt": "t",
    "student": "t",
    "half_normal": "halfnorm",
    "halfnormal": "halfnorm",
    "half_cauchy": "halfcauchy",
    "exponential": "expon",
    "inv_gamma": "invgamma",
    "inverse_gamma": "invgamma",
    "chi_square": "chi2",
    "chisq": "chi2",
    "double_exponential": "laplace",
    "weibull": "weibull_min",
    "log_normal": "lognormal",
    "unif": "uniform",
}
_SYNONYMS = {
    "norm": {"mean": "loc", "mu": "loc", "sd": "scale", "sigma": "scale"},
    "t": {"nu": "df", "mu": "loc", "sigma": "scale"},
    "halfnorm": {"sigma": "scale"},
    "gamma": {"shape": "a"},
    "invgamma": {"shape": "a"},
    "weibull_min": {"shape": "c"},
    "lognormal": {"mu": "meanlog", "sigma": "sdlog"},
}
_WITH_RATE = ("expon", "gamma")
_HALVES = ("halfnorm", "halfcauchy")
_EXAMPLE = "normal(0, 1)"


def distribution(text: str, *, bare: str = "refuse") -> Any:
    """Return the frozen SciPy distribution that ``text`` names.

    ``bare`` says what a name without brackets means: its "standard" form, the "family", or "refuse".
    """
    call = parse_call(text, _EXAMPLE)
    name = _family_name(call.name)
    try:
        if not call.has_brackets and bare == "refuse":
            raise ValueError(f"give its parameters, as in {_EXAMPLE}")
        call = _with_usual_keywords(name, call)
        frozen = _OWN_FORMS.get(name, _scipy_form)(name, call)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{text.strip()}: {error}") from None
    marginals_of(frozen, "the distribution")  # This refuses invalid parameters.
    return frozen.dist if bare == "family" and not call.has_brackets else frozen


def _family_name(given: str) -> str:
    name = _ALIASES.get(given, given)
    families = [key for key, value in vars(stats).items() if isinstance(value, stats.rv_continuous)]
    if name in families or name in _OWN_FORMS:
        return name
    if name == "flat":
        raise ValueError("a flat prior can give an improper posterior; use a wide one such as normal(0, 100)")
    if isinstance(getattr(stats, name, None), stats.rv_discrete):
        raise ValueError(f"{given} is discrete, but a continuous distribution is needed")
    usual = ["normal", "t", "cauchy", "uniform", "lognormal", "gamma", "beta", "exponential", "half_normal"]
    raise ValueError(f"there is no distribution {given!r}. {suggestion(given, [*usual, *families])}")


def _with_usual_keywords(name: str, call: WrittenCall) -> WrittenCall:
    keywords: dict[str, float] = {}
    for key, value in call.keywords.items():
        if key == "rate" and name in _WITH_RATE:
            key, value = "scale", 1 / value if value else math.nan
        key = _SYNONYMS.get(name, {}).get(key, key)
        if key in keywords:
            raise ValueError(f"{key} is given twice")
        keywords[key] = value
    return call._replace(keywords=keywords)


def _bound(call: WrittenCall, order: list[str], defaults: dict[str, float]) -> dict[str, float]:
    """Match the arguments to their names, as Python would."""
    named = dict(zip(order, call.values, strict=False))
    arguments = defaults | named | call.keywords
    if (
        len(call.values) > len(order)
        or named.keys() & call.keywords
        or arguments.keys() != {*order, *defaults}
    ):
        raise ValueError(
            f"its parameters are {', '.join(dict.fromkeys([*order, *defaults]))}, each given once"
        )
    return arguments


def _scipy_form(name: str, call: WrittenCall) -> Any:
    family = getattr(stats, name)
    shapes = (family.shapes or "").replace(",", " ").split()
    order = [*shapes, "loc", "scale"]
    if len(call.values) == len(shapes) + 1 and "scale" not in call.keywords:
        if name not in _HALVES:
            choices = "scale= or rate=" if name in _WITH_RATE else "loc= or scale="
            raise ValueError(f"the last number is ambiguous; name it with {choices}")
        order = ["scale"]
    return family(**_bound(call, order, {"loc": 0, "scale": 1}))


def _normal(name: str, call: WrittenCall) -> Any:
    limits = {"lower": -math.inf, "upper": math.inf}
    whole = _scipy_form(
        name, call._replace(keywords={k: v for k, v in call.keywords.items() if k not in limits})
    )
    if not limits.keys() & call.keywords or not whole.kwds["scale"] > 0:
        return whole
    ends = [
        (call.keywords.get(key, end) - whole.kwds["loc"]) / whole.kwds["scale"] for key, end in limits.items()
    ]
    return stats.truncnorm(*ends, **whole.kwds)


def _truncated_normal(name: str, call: WrittenCall) -> Any:
    if call.values:
        raise ValueError("its bounds are ambiguous; write normal(mean, sd, lower=..., upper=...)")
    return _scipy_form(name, call)


def _uniform(name: str, call: WrittenCall) -> Any:
    if not call.values and call.keywords.keys() <= {"loc", "scale"}:
        return _scipy_form(name, call)
    ends = _bound(call, ["lower", "upper"], {})
    if not -math.inf < ends["lower"] < ends["upper"] < math.inf:
        raise ValueError("in uniform(lower, upper) both must be finite, and lower must be below upper")
    return stats.uniform(ends["lower"], ends["upper"] - ends["lower"])


def _lognormal(name: str, call: WrittenCall) -> Any:
    logarithm = _bound(call, ["meanlog", "sdlog"], {} if call.has_brackets else {"meanlog": 0, "sdlog": 1})
    return stats.lognorm(logarithm["sdlog"], scale=math.exp(logarithm["meanlog"]))


_OWN_FORMS: dict[str, Callable[[str, WrittenCall], Any]] = {
    "norm": _normal,
    "truncnorm": _truncated_normal,
    "uniform": _uniform,
    "lognormal": _lognormal,
}

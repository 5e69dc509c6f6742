"""New quantities from a fit's draws: functions of the parameters, and average effects."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from bayesel.arguments import Array, real_array, suggestion
from bayesel.results.arithmetic import Arithmetic
from bayesel.results.record import FitRecord
from bayesel.wording import listed

AnyFit = TypeVar("AnyFit", bound=FitRecord)
QUANTITIES = "Quantities"  # the fact that marks a fit as derived from another


class _Parameters(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise KeyError(f"There is no parameter {name!r}. {suggestion(name, self)}")


def derived_fit(fit: AnyFit, quantities: Mapping[str, str | Callable[..., Any]]) -> AnyFit:
    """Return a fit of these functions of the parameters. Each may use those before it."""
    if not isinstance(quantities, Mapping):
        raise TypeError(
            "quantities must be a dict from new names to expressions or functions, such as "
            f"{{'twice': '2 * {fit.names[0]}'}}, not {quantities!r}"
        )
    if not quantities:
        raise ValueError("quantities must name at least one")
    known, derived, texts = {name: fit[name] for name in fit.names}, {}, []
    for name, rule in quantities.items():
        if not isinstance(name, str):
            raise TypeError(f"each quantity's name must be text, not {name!r}")
        derived[name] = _checked(name, _values(name, rule, known), fit.draws.shape[:2])
        # A parameter keeps its meaning, even if a quantity is given its name.
        known.setdefault(name, derived[name])
        texts.append(f"{name} = {rule}" if isinstance(rule, str) else f"{name}, from a function")
    return _with_quantities(fit, derived, listed(texts, most=10))


def _values(name: str, rule: Any, known: dict[str, Array]) -> Any:
    if isinstance(rule, str):
        return Arithmetic(rule, list(known)).values(np.stack(list(known.values()), axis=-1))
    if not callable(rule):
        raise TypeError(f"{name!r} must be an expression as text, or a function, not {rule!r}")
    # A function that works in place must not change the fit.
    parameters = _Parameters({key: values.copy() for key, values in known.items()})
    try:
        inspect.signature(rule).bind(parameters)
    except TypeError:
        raise TypeError(
            f"the function for {name!r} must take one argument, a dict from the parameters' names to draws"
        ) from None
    with np.errstate(all="ignore"):
        return rule(parameters)


def _checked(name: str, result: Any, shape: tuple[int, ...]) -> Array:
    values = real_array(f"the quantity {name!r}", result)
    if values.shape != shape:
        raise ValueError(
            f"the quantity {name!r} must have one value for each draw, shaped {shape}, not {values.shape}"
        )
    if undefined := np.count_nonzero(~np.isfinite(values)):
        raise ValueError(
            f"the quantity {name!r} is infinite or undefined in {undefined:,} of {values.size:,} draws, as "
            "when the logarithm or root of a negative number is taken"
        )
    return values


def effects_fit(fit: AnyFit, predictors: str | Sequence[str] | None, table: Any, scale: str) -> AnyFit:
    """Return a fit of these predictors' average effects."""
    averages = averages_of(fit, table, scale)
    if not isinstance(predictors, str | list | tuple | None):
        raise TypeError(f"predictors must be a column's name or a list of them, not {predictors!r}")
    chosen = averages.predictors if predictors is None else predictors
    if not chosen and not isinstance(chosen, str):
        raise ValueError("there are no predictors to take effects of")
    derived = {
        label + outcome: values.reshape(fit.draws.shape[:2])
        for label, draws in averages.effects([chosen] if isinstance(chosen, str) else chosen).items()
        for outcome, values in zip(averages.outcomes, draws.T, strict=True)
    }
    return _with_quantities(fit, derived, f"average effects {averaging_text(table, scale)}")


def averages_of(fit: FitRecord, table: Any, scale: str) -> Any:
    """Return the model's `Averages` at the fit's draws."""
    model = formula_model_of(fit, "average", "give effects or contrasts")
    if not fit.draws.size:
        raise ValueError("this fit has no draws")
    draws = np.column_stack([fit[name].ravel() for name in model.names])
    return model.averages(draws, table, scale)


def averaging_text(table: Any, scale: str) -> str:
    rows = "the population of the fitted rows" if table is None else "the rows of a given table"
    return f"on the {'linear predictor' if scale == 'link' else 'response'}, over {rows}"


def formula_model_of(fit: FitRecord, use: str, ability: str) -> Any:
    """Return the fit's model, or say why it has none that was built from a formula."""
    if QUANTITIES in fit.description:
        raise ValueError(f"Derived quantities cannot {ability}. Use the fit that they came from.")
    if fit.model is None:
        raise ValueError(
            f"This fit has no model to {use} with, as a model is code and is never saved. "
            "Build it again and use bayesel.load(path, model=model)."
        )
    if not hasattr(fit.model, "predict"):
        raise TypeError(
            f"A {type(fit.model).__name__} cannot {ability}: only models built from a formula can. "
            "Compute what you need with fit.derive, or from fit.draws."
        )
    return fit.model


def _with_quantities(fit: AnyFit, quantities: dict[str, Array], text: str) -> AnyFit:
    """The run's problems and notes stay, since they bear on whatever is made of its draws."""
    earlier = fit.description.get(QUANTITIES)
    return replace(
        fit,
        draws=np.stack(list(quantities.values()), axis=-1),
        names=list(quantities),
        description=fit.description | {QUANTITIES: f"{text}; from {earlier}" if earlier else text},
        priors={},
        notes=list(fit.notes),
        problems=list(fit.problems),
        tail_indices=None,
        model=None,
        fingerprint="",
    )

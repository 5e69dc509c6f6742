"""Checks of arguments that more than one public function takes."""

import difflib
import numbers
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
_FLOAT64 = np.dtype(np.float64)


def whole_number(name: str, value: Any, minimum: int = 1) -> int:
    """Return ``value`` as an int. A float such as ``1e4`` counts when it is whole."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not float(value).is_integer() or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    return int(value)  # type: ignore[call-overload]


def real_array(name: str, value: Any) -> Array:
    """Return ``value`` as a float64 array, without a copy where it already is one."""
    if type(value) is np.ndarray and value.dtype is _FLOAT64:
        return value
    if np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; drop or fill them first")
    try:
        array = np.asarray(value)
        if value is None or array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {type(value).__name__ if array.ndim == 0 else array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None


def finite_array(name: str, value: Any) -> Array:
    """Return ``value`` as a float64 array, or say where it is NaN or infinite."""
    array = real_array(name, value)
    finite = np.isfinite(array)
    if not finite.all():
        index = np.unravel_index(np.argmin(finite), array.shape)
        place = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column", "layer"), index, strict=False))
        raise ValueError(f"{name} must be finite, but is {array[index]}" + (f" at {place}" if place else ""))
    return array


def suggestion(given: Any, choices: Collection[Any]) -> str:
    """Return a sentence naming the choice that ``given`` most resembles, or else the choices."""
    by_folded = {str(choice).casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(given).casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    shown = ", ".join(repr(choice) for choice in list(choices)[:20])
    return f"The choices are {shown}{', ...' if len(choices) > 20 else '.'}"


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Return ``value`` if it is among ``choices``."""
    if not any(value == choice for choice in choices):
        raise ValueError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")
    return value


def dropped(burn_in: float, length: int) -> int:
    """Return how many of each chain's draws a burn-in, given as a count or a fraction, drops."""
    is_fraction = isinstance(burn_in, numbers.Real) and 0 < burn_in < 1
    count = round(burn_in * length) if is_fraction else whole_number("burn_in", burn_in, minimum=0)
    if count >= length:
        raise ValueError(f"burn_in={burn_in} leaves none of each chain's {length} draws")
    return count


def probability(name: str, value: Any) -> float:
    """Return ``value`` if it lies strictly between 0 and 1."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number between 0 and 1, not {value!r}")
    if not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}")
    return float(value)


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame | pandas.Series)

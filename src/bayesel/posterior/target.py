"""What `Model` and `Density` share."""

import hashlib
import math
import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesel import costs
from bayesel.arguments import Array, finite_array, is_pandas, real_array
from bayesel.likelihood.matrix import EXACT_TOLERANCE
from bayesel.posterior.calibrated_term import Calibration, Stretch
from bayesel.posterior.evaluator import Evaluator
from bayesel.posterior.prior import Prior
from bayesel.posterior.widths import difference_steps_at

# Beyond this, the square matrices that every sampler keeps take gigabytes.
MAX_PARAMETERS = 5000


class Target(ABC):
    """An immutable log density on named parameters."""

    initial: Array
    prior: Prior
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()  # that are known before any fit
    calibration: Calibration | None = None  # set, on a copy, by `calibrated`; without it nothing is corrected

    def _set(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a {type(self).__name__} is immutable; build another to change {name}")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_workspaces", "_calibrated")
        }

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin._set(**self.__getstate__())
        return twin

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not self.calls_python:
            return super().__reduce_ex__(protocol)
        import cloudpickle

        # Plain pickle refuses lambdas and closures.
        return _unpickled, (type(self), cloudpickle.dumps(self.__getstate__()))

    @property
    def names(self) -> list[str]:
        """The parameters' names."""
        return list(vars(self)["names"])

    def __repr__(self) -> str:
        priors = [f"  {name} ~ {text}" for name, text in self.priors.items()]
        facts = [f"{name}: {text}" for name, text in self.description.items()]
        return "\n".join([*facts, *(["Priors:", *priors] if priors else []), *self.notes])

    @property
    @abstractmethod
    def description(self) -> dict[str, str]:
        """Facts about the target, for a reader."""

    @property
    def priors(self) -> dict[str, str]:
        """Each parameter's prior, as text."""
        return {}

    @property
    def stretch(self) -> Stretch | None:
        return self.calibration.stretch if self.calibration else None

    @property
    def calls_python(self) -> bool:
        return self.prior.joint is not None and self.prior.joint.calls_python

    @property
    def releases_gil(self) -> bool:
        """Whether most of the work is done in large arrays, where even Python code lets other threads run."""
        return False

    @property
    def has_gradient(self) -> bool:
        """Whether the gradient is computed without differences."""
        return self.prior.joint is None or self.prior.joint.has_gradient

    @property
    def work(self) -> int:
        """The rough cost of one evaluation, in matrix entries."""
        return len(self.names)

    @abstractmethod
    def evaluator(self, unconstrained: bool = False) -> Evaluator:
        """Return a new `Evaluator`, which only one thread may use at a time."""

    def _posterior_evaluator(self) -> Evaluator:
        return self.evaluator()

    def for_run(self, evaluations: int, theta: Array) -> "Target":
        """Return the same density, with the user's functions compiled at ``theta`` if the run repays that."""
        return self

    def reported(self, draws: Array) -> tuple[list[str], Array]:
        """Return the names and draws that a fit holds, which may add quantities defined by the parameters."""
        return self.names, draws

    def check(self, theta: Array) -> None:
        """Raise if a function that the user gave is found to be wrong at ``theta``."""
        if self.prior.joint:
            self.prior.joint.check(theta)

    def log_posterior(self, theta: ArrayLike) -> float:
        """Return the log density, up to its constant: minus infinity outside the support."""
        return self._value(self._workspace("posterior", self._posterior_evaluator), theta)

    def gradient(self, theta: ArrayLike) -> Array:
        """Return the gradient of `log_posterior`, which is NaN outside the support."""
        point, evaluator = self._point(theta), self._workspace("posterior", self._posterior_evaluator)
        with np.errstate(all="ignore"):
            if not self.has_gradient and (value := evaluator.value(point)) > -math.inf:
                evaluator.difference_steps[:] = difference_steps_at(evaluator.value, point, value)
            value, gradient = evaluator.value_and_gradient(point)
        return gradient if value > -math.inf else np.full(point.size, np.nan)

    def _value(self, evaluator: Evaluator, theta: ArrayLike) -> float:
        with np.errstate(all="ignore"):
            value = evaluator.value(self._point(theta))
        return math.nan if value == -math.inf and evaluator.outcome == "not_converged" else value

    def _point(self, theta: ArrayLike) -> Array:
        point = real_array(
            "theta", theta if type(theta) is np.ndarray else _in_order("theta", theta, self.names)
        )
        if point.ndim > 1 or point.size != len(self.names):
            raise ValueError(f"theta must have shape ({len(self.names)},), not {point.shape}")
        if math.isnan(point.sum()):
            finite_array("theta", point)
        return point.reshape(-1)

    @cached_property
    def _workspaces(self) -> threading.local:
        return threading.local()

    def _workspace(self, purpose: str, build: Any) -> Evaluator:
        """Return this thread's evaluator for a user's own calls. A run builds others."""
        evaluators = vars(self._workspaces)
        if purpose not in evaluators or evaluators[purpose].is_in_use:
            if self.work > costs.LARGE_WORK:
                evaluators.clear()  # Each can be as large as the data.
            evaluator = evaluators[purpose] = build()
            evaluator.callbacks.call.central = True
            evaluator.set_tolerance(EXACT_TOLERANCE)
        return evaluators[purpose]

    @abstractmethod
    def _identity(self) -> Iterable[Any]: ...

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the data, the names, the priors and the options."""
        return digest([self.names, self.prior.texts, *self._identity()])


def _unpickled(kind: type[Target], state: bytes) -> Target:
    target = object.__new__(kind)
    target._set(**pickle.loads(state))
    return target


def _in_order(what: str, values: Any, names: Sequence[str]) -> Any:
    """Put a dict, or a series that is labelled with the parameters' names, in their order."""
    if (isinstance(values, Mapping) or (is_pandas(values) and values.ndim == 1)) and set(
        values.keys()
    ) == set(names):
        return [values[name] for name in names]
    if isinstance(values, Mapping):
        raise ValueError(f"{what} has the names {list(values)}, but names is {list(names)}")
    return values


def digest(parts: Iterable[Any]) -> str:
    """Return a hash of arrays and plain values. Other objects count by their type alone."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and not part.dtype.hasobject:
            hashed.update(f"{part.shape}{part.dtype}".encode())
            hashed.update(np.ravel(part, order="K").view(np.uint8).data)
        else:
            part = part.tolist() if isinstance(part, np.ndarray) else part
            is_plain = isinstance(part, str | int | float | list | tuple | None)
            hashed.update(repr(part if is_plain else type(part).__name__).encode())
    return hashed.hexdigest()[:32]


def checked_start(initial: Any, names: Sequence[str] | None) -> tuple[Array, list[str]]:
    """Return the start as a read-only vector, and the parameters' names. A dict gives both."""
    if isinstance(names, set | frozenset):
        raise TypeError("names must be in the parameters' order, and a set has none")
    names = initial if names is None and isinstance(initial, Mapping) else names  # type: ignore[assignment]
    if names is not None:
        names = [names] if isinstance(names, str) else list(names)
        initial = _in_order("initial", initial, names)
    start = np.array(finite_array("initial", initial), ndmin=1)
    if start.ndim != 1 or start.size == 0:
        raise ValueError(
            f"initial must be a vector with one value for each parameter, not of shape {start.shape}"
        )
    if start.size > MAX_PARAMETERS:
        raise ValueError(f"there are {start.size:,} parameters, and the limit is {MAX_PARAMETERS:,}")
    start.flags.writeable = False
    if names is None:
        return start, [f"theta[{j}]" for j in range(start.size)] if start.size > 1 else ["theta"]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"names must be strings, not {names}")
    if len(names) != start.size:
        raise ValueError(f"there are {len(names)} names, but initial has {start.size} values")
    if len(set(names)) < len(names):
        raise ValueError(f"names must all differ, but {max(names, key=names.count)!r} repeats")
    return start, [str(name) for name in names]


def require_function(name: str, function: Any, optional: bool = False) -> None:
    if not callable(function) and not (optional and function is None):
        raise TypeError(f"{name} must be a function, not {type(function).__name__}")

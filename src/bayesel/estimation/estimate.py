"""`estimate`: the maximum empirical likelihood estimate, with its intervals, tests and regions."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from bayesel.arguments import Array, probability, suggestion
from bayesel.calibration.overidentification import ALARM_LEVEL, contradiction
from bayesel.errors import EstimationError, FitWarning
from bayesel.estimation.correction import Corrector, RatioTest
from bayesel.estimation.findings import problems_of, split_set_problem
from bayesel.estimation.hypotheses import Hypothesis, profile_value
from bayesel.estimation.region import Region, trace_region
from bayesel.estimation.sets import merged, pieces_of
from bayesel.estimation.weights import implied_weights
from bayesel.models.model import Model
from bayesel.profiles.corners import has_few_corners
from bayesel.profiles.maxima import find_maxima
from bayesel.profiles.profiler import HigherPoint
from bayesel.results.tabulated import Tabulated
from bayesel.signals import relayed_signals

if TYPE_CHECKING:
    import pandas as pd

    from bayesel.results.summary import Summary

Result = TypeVar("Result")
_MOST_REVISIONS = 10  # each finds a higher maximum, and this many suggest that there is no highest


def estimate(model: Model) -> "Estimate":
    """Return the maximum empirical likelihood estimate (Qin and Lawless 1994).

    Parameters
    ----------
    model : Model
        Its prior's density is ignored. The bounds of the prior's distributions are kept, as the
        limits of the parameters.

    Returns
    -------
    Estimate

    Raises
    ------
    EstimationError
        If a parameter is not identified, or no maximum could be verified.
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must be a Model, such as glm(...) returns, not {type(model).__name__}")
    result = Estimate(model)
    for problem in result.problems:
        warnings.warn(problem, FitWarning, stacklevel=2)
    return result


class Estimate(Tabulated):
    """The maximum of a model's likelihood. `estimate` makes it, and ``result["name"]`` is one parameter.

    Attributes
    ----------
    names : list of str
    problems : list of str
        What is unusual about the maximum or the confidence sets found so far, and whether the data
        reject the moments at the 0.001 level. Each was also a warning.
    """

    @relayed_signals()
    def __init__(self, model: Model) -> None:
        self.model, self.names = model, list(model.names)
        self._search(())

    def _search(self, hints: tuple[Array, ...]) -> None:
        with np.errstate(all="ignore"):
            model = self.model.to_calibrate() if self.model.calibrate else self.model
            self._maxima = find_maxima(model, hints)
            self._corrector = Corrector(self._maxima)
        self._sets: dict[tuple[int, float], Array] = {}
        self._zero_p_values: Array | None = None
        self.problems = [*self.model.problems, *problems_of(self._maxima), *self._corrector.problems]
        if (test := self.overidentification).p_value < ALARM_LEVEL:
            self.problems.append(contradiction(test.statistic, test.df, test.p_value))

    @property
    def theta(self) -> Array:
        """The parameters at the maximum."""
        return self._maxima.top.point.copy()

    @property
    def log_likelihood(self) -> float:
        """The sum of ``log(n * w)`` at the maximum."""
        return float(self._maxima.top.value)

    @property
    def covariance(self) -> Array:
        """The jackknife covariance or, for a model that is not calibrated, the plain sandwich."""
        return self._corrector.covariance.copy()

    @property
    def standard_errors(self) -> Array:
        """The roots of the diagonal of `covariance`."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def weights(self) -> Array:
        """The implied weight of each row, each cluster in order of appearance, or each block.

        A row or cluster that a formula model dropped keeps its place, with a weight of zero. A design
        that the textbook likelihood cannot take, such as strata, has a weight for each row.
        """
        model = self._maxima.model
        if not self.model.beyond_textbook:
            model = model.replacing(observations=self.model.observations)
        with np.errstate(all="ignore"):
            return implied_weights(model, self.theta)

    @property
    def overidentification(self) -> RatioTest:
        """The test that some value of the parameters meets all the moments."""
        return RatioTest(self._corrector.misfit, self._maxima.sandwich.rank - len(self.names))

    @property
    def description(self) -> dict[str, str]:  # type: ignore[override]
        """Facts about the model and its calibration."""
        return self.model.description | self._corrector.description

    def __getitem__(self, name: str) -> float:
        if name not in self.names:
            raise KeyError(f"{name!r} is not a parameter. {suggestion(name, self.names)}")
        return float(self.theta[self.names.index(name)])

    def confint(self, level: float = 0.95, names: str | Sequence[str] | None = None) -> Array:
        """Return profile likelihood intervals.

        Parameters
        ----------
        level : float
            The confidence level.
        names : str or sequence of str, optional
            The parameters wanted; by default all.

        Returns
        -------
        ndarray
            A row for each parameter, with its lower and upper end. An unbounded end is infinite. A
            set in several pieces gives the interval that spans them, and a warning.
        """
        level = probability("level", level)
        chosen = self.names if names is None else [names] if isinstance(names, str) else names
        indices = [self._index(name) for name in chosen]
        sets = self._revising(lambda: [self._set(index, level) for index in indices])
        for index, intervals in zip(indices, sets, strict=True):
            if len(intervals) > 1:
                self._report(split_set_problem(self.names[index], level, intervals), 3)
        return np.array([(intervals.min(), intervals.max()) for intervals in sets]).reshape(-1, 2)

    def confidence_set(self, name: str, level: float = 0.95) -> Array:
        """Return the separate intervals that make up one parameter's confidence set, shaped (pieces, 2)."""
        index, level = self._index(name), probability("level", level)
        return np.array(self._revising(lambda: self._set(index, level)))

    def test(self, null: Mapping[str, float]) -> RatioTest:
        """Test that some parameters, or linear contrasts, have the given values. The rest is profiled out.

        Parameters
        ----------
        null : dict
            From names, or linear expressions such as ``"a - b"``, to values.

        Returns
        -------
        RatioTest
            With ``statistic``, ``df`` and ``p_value``. The statistic is infinite if the likelihood
            is zero whatever the other parameters are.
        """
        hypothesis = Hypothesis.of(null, self._maxima)
        return self._revising(lambda: self._test(hypothesis))

    def region(self, first: str, second: str, level: float = 0.95) -> Region:
        """Return the confidence region of two parameters, with the others profiled out.

        Returns
        -------
        Region
            With its ``boundary``, and ``plot()``.
        """
        pair, level = (self._index(first), self._index(second)), probability("level", level)
        if first == second:
            raise ValueError(f"a region needs two different parameters, but both are {first!r}")
        if not self._maxima.is_smooth and len(self.names) > 2:
            raise EstimationError(
                "the likelihood is a step function, so a region cannot be verified when there are other "
                "parameters to profile out. Use `test` on single points, or `sample`"
            )
        return self._revising(
            lambda: trace_region(self._maxima.profiler(), pair, level, self._corrector.correction([*pair]))
        )

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> "pd.DataFrame":
        """Return a data frame of the estimates or their exponentials, with standard errors and intervals."""
        from bayesel.results.summary import exponentiated

        intervals = self.confint(level)
        remark = f"lower and upper bound the {100 * level:.10g}% profile likelihood interval."
        maxima, dimension = self._maxima, len(self.names)
        if not (maxima.is_smooth or dimension == 1 or has_few_corners(maxima.jumps, dimension)):
            remark += " Not every step of the likelihood was visited, so an end may fall a little short."
        table = self._table([remark], lower=intervals[:, 0], upper=intervals[:, 1])
        return exponentiated(table) if exponentiate else table

    def __repr__(self) -> str:
        return repr(self._table([]))

    def _table(self, remarks: list[str], **columns: Array) -> "Summary":
        import pandas as pd

        from bayesel.results.summary import Summary

        columns = {"estimate": self.theta, "standard_error": self.standard_errors, **columns}
        table = Summary(columns, index=pd.Index(self.names, name="parameter"))
        table.heading = tuple(f"{label}: {text}" for label, text in self.description.items())
        table.findings = (
            *remarks,
            f"Over-identification: {self.overidentification}.",
            *(f"Note: {note}" for note in (*self._maxima.model.notes, *self._corrector.notes)),
            *(f"Problem: {problem}" for problem in self.problems),
        )
        return table

    def _centres_and_errors(self) -> tuple[Array, Array]:
        return self.theta, self.standard_errors

    def _intervals(self, level: float, names: list[str]) -> Array:
        return self.confint(level, names)

    def _p_values(self) -> Array:
        if self._zero_p_values is None:
            self._zero_p_values = np.array([self.test({name: 0}).p_value for name in self.names])
        return self._zero_p_values

    def _index(self, name: Any) -> int:
        if not isinstance(name, str) or name not in self.names:
            raise ValueError(f"{name!r} is not a parameter. {suggestion(name, self.names)}")
        return self.names.index(name)

    def _set(self, index: int, level: float) -> Array:
        if (index, level) not in self._sets:
            correction = self._corrector.correction([index])
            floor = self.log_likelihood - correction.critical_drop(level)
            intervals = merged(pieces_of(self._maxima.profiler(), index, floor))
            ends = correction.shrunk(intervals.reshape(-1, 1), is_reversed=True)
            self._sets[index, level] = np.clip(ends, *self.model.prior.bounds[:, index]).reshape(-1, 2)
        return self._sets[index, level]

    def _test(self, hypothesis: Hypothesis) -> RatioTest:
        correction = self._corrector.of_functions(hypothesis.functions)
        moved = replace(hypothesis, values=correction.shrunk(hypothesis.values))
        return correction.test(2 * (self.log_likelihood - profile_value(self._maxima, moved)))

    def _revising(self, compute: Callable[[], Result]) -> Result:
        """Run a profile. If it rises above the estimate, move the estimate there and begin again."""
        for _ in range(_MOST_REVISIONS):
            try:
                with relayed_signals(), np.errstate(all="ignore"):
                    return compute()
            except HigherPoint as higher:
                earlier = self._maxima.peaks
                self._search((higher.point, *(peak.point for peak in earlier)))
                self._report(
                    f"A profile found a higher likelihood, so the estimate has moved from "
                    f"{earlier[0].point.tolist()} to {self.theta.tolist()}. Earlier results are out of date.",
                    4,
                )
        raise EstimationError("the maximum could not be verified, as profiles kept finding higher ones")

    def _report(self, problem: str, stacklevel: int) -> None:
        if problem not in self.problems:
            self.problems.append(problem)
        warnings.warn(problem, FitWarning, stacklevel=stacklevel)

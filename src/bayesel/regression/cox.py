"""`cox`: proportional hazards, from the score of the partial likelihood."""

import re
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesel.arguments import Array, one_of
from bayesel.models.observations import ModelKeywords
from bayesel.posterior.rows import Integers, Mask
from bayesel.regression.concave_scores import NoRoot, require_intercept, score_root
from bayesel.regression.cox_source import CoxSource, RiskSets
from bayesel.regression.formula_model import Equations, FormulaModel, refuse_row_options
from bayesel.regression.priors import normal_priors
from bayesel.regression.random_terms import has_random_terms
from bayesel.regression.regression_data import RegressionData
from bayesel.regression.responses import plain_numbers
from bayesel.regression.separation import refuse_separation
from bayesel.regression.table import with_text_names
from bayesel.tables.columns import as_pandas
from bayesel.wording import counted

# In a stratum of m rows, the squares of Lin and Wei's residuals miss about log(m) / m of the variance: half
# of it in a pair, and a twentieth at this size. Schoenfeld's residuals miss none.
_ROWS_FOR_ROBUST_RESIDUALS = 50
_NOTABLE_WIDENING = 1.1  # A greater one gets a note.
_OF_THE_SURVEY = "The strata are those of the survey's design, and do not stratify the baseline hazard."
_ONE_ROW_EACH = (
    "each row must be a subject who is followed from time 0. For delayed entry or start-stop rows, split "
    "the rows into periods of time and fit glm('event ~ x + C(period)', table, 'poisson', "
    "offset='log(stop - start)'), with the subjects as clusters"
)
# The usual names of an interval's end, each with those of its start.
_STARTS = {
    "stop": ("start",),
    "end": ("start", "begin"),
    "exit": ("entry", "enter"),
    "time2": ("time1",),
}
_REFUSED = {
    "blocks": "its rows are subjects and not a time series. Give dependent subjects as clusters",
    "known_means": "they would not reweight the risk sets. Give survey weights that are calibrated to them",
    "offset": "its linear predictor has none. Give that variable as a predictor",
} | dict.fromkeys(("entry", "start"), _ONE_ROW_EACH)


def cox(
    formula: str,
    table: Any,
    event: Any = None,
    ties: str = "efron",
    baseline_strata: Any = None,
    **options: Unpack[ModelKeywords],
) -> FormulaModel:
    """Return Cox's proportional hazards model, whose coefficients are log hazard ratios.

    Parameters
    ----------
    formula : str
        Such as ``"time ~ age + sex"``, where the time is that of the event or of censoring. Each row
        is a subject who is followed from time 0.
    table : data frame or dict
        Incomplete rows are dropped, and ``notes`` says how many.
    event : str or array_like
        A column's name, a condition such as ``"status == 2"``, or values. It is required, and must be true
        or 1 where the event was seen, and false or 0 where the row was censored.
    ties : {"efron", "breslow"}
        How to treat events at the same time.
    baseline_strata : str, list of str or array_like, optional
        Groups that each have their own baseline hazard. ``strata`` is for a survey's design instead.
    **options
        These are the options of `Model`, except ``blocks`` and ``known_means``. A dict of priors replaces
        only the defaults that it names.
    """
    refuse_row_options("cox", options, _REFUSED)
    ties = one_of("ties", ties, ("efron", "breslow"))
    table = with_text_names(as_pandas(table))
    if isinstance(formula, str):
        _refuse_other_forms(formula, table)
    if event is None:
        raise TypeError("event must say which rows had the event, as a column's name, a condition or values")
    signs_of_a_survey = baseline_strata, options.get("survey_weights"), options.get("fpc")
    if options.get("strata") is not None and all(sign is None for sign in signs_of_a_survey):
        raise ValueError(
            "strata is for a survey's design. For a baseline hazard in each group, give baseline_strata "
            "(--baseline-strata). For a survey, give its survey_weights or fpc too"
        )
    strata = _by_role(baseline_strata)
    title = f"{formula}, Cox model, {ties.title()}'s ties"
    return CoxModel.from_formula(
        title + (f", event {event}" if isinstance(event, str) else ""),
        formula,
        table,
        options,
        variables={"event": event, **strata},
        ties=ties,
        strata_roles=tuple(strata),
        may_be_labels=("event", *strata),
    )


def _refuse_other_forms(formula: str, table: pd.DataFrame) -> None:
    """Refuse R's responses and frailties, and a response that ends intervals which the table also starts."""
    response, _, predictors = (part.strip() for part in formula.partition("~"))
    if survival := re.fullmatch(r"Surv\(([^,]+),([^,]+)(,.+)?\)", response):
        time, status, third = survival.groups()
        remedy = f"write cox({f'{time} ~ {predictors}'!r}, table, event={status.strip()!r})"
        raise ValueError(f"cox cannot take {response}: {_ONE_ROW_EACH if third else remedy}")
    if has_random_terms(formula):
        raise ValueError("cox has no random effects. Give the group as clusters, or as baseline_strata")
    numbers, name = table.select_dtypes("number"), response.strip("`")
    by_lower_name = {column.lower(): column for column in numbers}
    guesses = (name.lower().replace(end, start) for end, starts in _STARTS.items() for start in starts)
    for start in (by_lower_name[guess] for guess in guesses if guess in by_lower_name):
        if start != name and name in numbers and _starts_late(numbers[start], numbers[name]):
            raise ValueError(
                f"the rows seem to run from {start!r} to {name!r}, but {_ONE_ROW_EACH}. If each row has its "
                f"own clock, write the response as I({name} - {start}). If {start!r} is unrelated, rename it"
            )


def _starts_late(start: pd.Series, end: pd.Series) -> bool:
    return bool((start > 0).any() and not (start > end).any())


def _by_role(strata: Any) -> dict[str, Any]:
    if strata is None:
        return {}
    # A list of values is as long as the table, and must repeat some.
    is_text = isinstance(strata, list | tuple) and all(isinstance(name, str) for name in strata)
    if is_text and len(set(strata)) == len(strata):
        return {f"baseline_strata[{k}]": name for k, name in enumerate(strata)}
    return {"baseline_strata": strata}


class CoxModel(FormulaModel):
    """A Cox model, which predicts the hazard relative to that at the predictors' means."""

    ties: str
    strata_roles: tuple[str, ...]
    means: Array
    events: str
    predicts_response = False

    def equations(self, data: RegressionData) -> Equations:
        require_intercept(data, "the baseline hazard")
        if not (names := data.frame.names[1:]):
            raise ValueError("a Cox model needs a predictor, since it does not estimate the baseline hazard")
        event, strata, counts = _events(data), self._strata(data), data.counts
        is_small = (np.bincount(strata, counts) < _ROWS_FOR_ROBUST_RESIDUALS) & (strata.max() > 0)
        columns = data.frame.rows.options.columns
        widening = _widening(data, strata, is_small, event) if "clusters" in columns else 1.0
        source = CoxSource(
            _centred(data.design[1:], strata, data.shares),
            event,
            data.shares,
            (~is_small[strata] | ("clusters" in columns)).astype(float),
            widening,
            RiskSets.of(_times(data), event, strata, data.shares, counts, self.ties),
        )
        axes = data.span.whitener[1:, 1:]
        estimate = _solve(data, source, axes)
        spread = max(data.span.size_of(estimate @ source.design), 1.0)
        events = f"{counts @ event:,.0f}"
        events += f", in {counted(strata.max() + 1, 'baseline hazard')}" if self.strata_roles else ""
        notes = [_OF_THE_SURVEY] if "strata" in columns and not self.strata_roles else []
        if strata.any() and widening > _NOTABLE_WIDENING:
            notes.append(
                f"Intervals are widened by {widening - 1:.0%}, since the baseline strata span few clusters. "
                "A predictor that varies within clusters may need less."
            )
        return Equations(
            source,
            estimate,
            normal_priors(np.zeros(len(names)), spread * np.linalg.norm(axes, axis=0)),
            names,
            tuple(notes),
            {"means": data.design[1:] @ data.shares, "events": events},
        )

    def _strata(self, data: RegressionData) -> Integers:
        codes = np.zeros(len(data.response), np.int64)
        for role in self.strata_roles:
            own, levels = pd.factorize(data.variables[role])
            codes = pd.factorize(codes * len(levels) + own)[0]
        return codes

    @property
    def description(self) -> dict[str, str]:
        return super().description | {"Events": self.events}

    def predicted(self, theta: Array, design: Array, offset: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(theta @ (design[1:] - self.means[:, None]))


def _times(data: RegressionData) -> Array:
    times = data.frame.variables["response"]
    if times.min() < 0:
        raise ValueError(
            f"times must not be negative, but {data.frame.response_name!r} is {times.min():g} at row "
            f"{data.frame.rows.positions[times.argmin()]}"
        )
    return data.response


def _events(data: RegressionData) -> Array:
    values, codes = np.unique(data.variables["event"], return_inverse=True)
    levels = data.frame.levels.get("event") or plain_numbers(values)
    if not set(levels) <= {0, 1}:
        raise ValueError(
            f"event must be 1 or true for an event, and 0 or false for censoring, but it holds "
            f"{', '.join(map(repr, levels[:5]))}{', ...' * (len(levels) > 5)}. Say which is the event with "
            f'a condition, such as event="status == {levels[-1]!r}"'
        )
    if not any(levels):
        raise ValueError("there are no events: every row that is used is censored")
    return np.array(levels, float)[codes]


def _centred(design: Array, strata: Integers, shares: Array) -> Array:
    """Take out each stratum's means, which change nothing but could make the hazards overflow."""
    totals = np.bincount(strata, shares)
    return np.array([column - (np.bincount(strata, shares * column) / totals)[strata] for column in design])


def _solve(data: RegressionData, source: CoxSource, axes: Array) -> Array:
    try:
        return score_root(source, data.shares, np.zeros(len(axes)), axes, data.frame.names[1:])
    except NoRoot as fault:
        # A level with no events has a hazard of zero, as it has a rate of zero in a Poisson model.
        refuse_separation(replace(data, variables={"response": source.event}), (0, np.inf))
        if fault.is_flat_at_start:
            raise ValueError(
                f"the data cannot determine {fault.names}, for want of variation among the rows that are at "
                "risk together, as when a predictor is constant within each baseline stratum. Remove the term"
            ) from None
        raise ValueError(
            f"the partial likelihood is monotone: {fault}, since the predictors put the events in perfect "
            "order. Remove the term, or merge its levels"
        ) from None


def _widening(data: RegressionData, strata: Integers, is_small: Mask, event: Array) -> float:
    """Return the factor on the residuals that restores what the baselines take of the clusters' variance.

    A baseline that m clusters share takes 1 / m, as an intercept would, but the jackknife cannot see it.
    """
    clusters = pd.Series(data.frame.rows.options.columns["clusters"])
    spanned = clusters.groupby(strata).nunique().to_numpy()
    events = np.bincount(strata, event * data.shares) * (np.bincount(strata, data.counts) > 1)
    taken = (spanned > 1) * np.where(is_small, np.maximum(np.log(spanned), 1.0), 1.0) / spanned
    missed = events @ taken / events.sum() if events.any() else 0.0
    # The jackknife already restores one cluster's share. With only two, nothing would be left.
    left = 1 - 1 / max(clusters.nunique(), 3)
    return float(np.sqrt(left / (left - missed)))

"""`lag` stays within the first clusters, so it is refused where those seem not to be a panel's units."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from bayesel.posterior.rows import Integers
from bayesel.regression.complete_rows import CompleteRows
from bayesel.regression.effect_levels import is_nested
from bayesel.regression.effect_terms import Absorbed
from bayesel.regression.expressions import Expression

_WORDS_FOR_TIME = {
    *("time", "t", "period", "wave", "date"),
    *("year", "yr", "quarter", "month", "week", "day", "hour"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def check_lags(
    expressions: Sequence[Expression], frame: pd.DataFrame, rows: CompleteRows, absorbed: Absorbed | None
) -> None:
    """Refuse a lag that would run from one of a panel's units into another."""
    for expression in expressions if absorbed else ():
        expression.refuse_crossing_clusters()
    if not (lagged := [expression.text for expression in expressions if "lag" in expression.functions]):
        return
    columns, names = rows.options.columns, rows.options.column_names
    clusters, factors = columns.get("clusters"), absorbed.effects.factors if absorbed else []
    if any(clusters is None or (is_nested(f, clusters) and f.max() > clusters.max()) for f in factors):
        raise ValueError(
            f"{lagged[0]} would run on from one level of the absorbed effects into the next, since lag "
            "stays only within a cluster. Give the panel's units as clusters, or compute the lag beforehand"
        )
    if clusters is None:
        return
    terms = absorbed.levels.terms if absorbed else ()
    columns_of_terms = [[name for expression in term for name in expression.columns] for term in terms]
    others = list(zip(factors, columns_of_terms, strict=True))
    if "second_clusters" in columns:
        others.append((columns["second_clusters"], [names.get("second_clusters", "")]))
    are_periods = _is_time([names.get("clusters", "")], frame)
    candidates = (codes for codes, own in others if not _is_time(own, frame))
    if any(_may_be_the_units(codes, clusters, are_periods) for codes in candidates):
        raise ValueError(
            f"{lagged[0]} would be the previous row within each of the (first) clusters, but those may be "
            "periods and not the panel's units. Give the units as the first clusters. If they already are, "
            "give the periods as a column of dates, or as one with a name such as 'year' or 'period'"
        )


def _may_be_the_units(codes: Integers, clusters: Integers, are_periods: bool) -> bool:
    """Where nothing says which is time, the grouping that has more levels is taken for the units."""
    return not is_nested(clusters, codes) and (are_periods or codes.max() > clusters.max())


def _is_time(names: Iterable[str], frame: pd.DataFrame) -> bool:
    """Units and periods cross each other alike, so only a column's type or name can tell them apart."""
    return any(
        frame[name].dtype.kind in "mM"
        or isinstance(frame[name].dtype, pd.PeriodDtype)
        or not _WORDS_FOR_TIME.isdisjoint(word.lower().removesuffix("s") for word in _WORD.findall(name))
        for name in names
        if name in frame.columns
    )

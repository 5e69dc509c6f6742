"""`table`: several fits or estimates side by side, as a paper shows them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from bayesel.arguments import one_of, probability, suggestion, whole_number
from bayesel.results.summary import to_precision
from bayesel.results.tabulated import Tabulated, absorbed_factors, unit_counts
from bayesel.results.text_frame import TextFrame

_DIGITS_OF_ERROR = 2


def table(
    results: Mapping[str, Tabulated],
    *,
    parameters: Sequence[str] | Mapping[str, str] | None = None,
    uncertainty: str = "interval",
    level: float = 0.95,
    exponentiate: bool = False,
    decimals: int | None = None,
) -> TextFrame:
    """Set fits and estimates side by side, with their numbers of rows and clusters.

    Parameters
    ----------
    results : dict
        From each column's heading to a `Fit`, which shows its medians, or an `Estimate`.
    parameters : list or dict, optional
        The parameters to show, in order. A dict gives each a label. By default all are shown.
    uncertainty : {"interval", "error"}
        Whether an interval follows in brackets, or a standard error in parentheses.
    level : float
        The probability of the intervals.
    exponentiate : bool
        Whether to show odds, rate or hazard ratios in place of their logarithms.
    decimals : int, optional
        Decimal places. By default each cell has as many as its uncertainty warrants.

    Returns
    -------
    pandas.DataFrame
        Of text. Its ``to_latex``, ``to_html``, ``to_excel`` and ``to_csv`` write every name as plain text.
    """
    _check_results(results)
    level, labels = probability("level", level), _labels(results, parameters)
    shows_errors = one_of("uncertainty", uncertainty, ("interval", "error")) == "error"
    if shows_errors and exponentiate:
        raise ValueError('a ratio is too skewed for a standard error to describe: use uncertainty="interval"')
    decimals = None if decimals is None else whole_number("decimals", decimals, minimum=0)
    columns = [
        _cells(result, list(labels), None if shows_errors else level, exponentiate, decimals)
        for result in results.values()
    ]
    # These come last, since finding an interval can reveal a problem.
    facts = [_facts(result) for result in results.values()]
    footer = [name for name in facts[0] if any(each[name] for each in facts)]
    rows = [*zip(*columns, strict=True), *([each[name] for each in facts] for name in footer)]
    return TextFrame(rows, index=[*labels.values(), *footer], columns=list(results))


def _check_results(results: Mapping[str, Tabulated]) -> None:
    if not isinstance(results, Mapping):
        raise TypeError(
            "results must be a dict from headings to fits or estimates, such as {'OLS': fit}, "
            f"not a {type(results).__name__}"
        )
    if not results:
        raise ValueError("results must hold at least one fit or estimate")
    for heading, result in results.items():
        if not isinstance(result, Tabulated):
            hint = ". Pass it to sample or estimate first" if hasattr(result, "log_posterior") else ""
            raise TypeError(f"{heading!r} must be a Fit or an Estimate, not a {type(result).__name__}{hint}")


def _labels(
    results: Mapping[str, Tabulated], parameters: Sequence[str] | Mapping[str, str] | None
) -> dict[str, str]:
    names = {name: name for result in results.values() for name in result.names}
    if parameters is None:
        return names
    chosen = [parameters] if isinstance(parameters, str) else list(parameters)
    for name in chosen:
        if name not in names:
            raise ValueError(f"no result has the parameter {name!r}. {suggestion(name, names)}")
    return dict(parameters) if isinstance(parameters, Mapping) else {name: name for name in chosen}


def _cells(
    result: Tabulated, names: list[str], level: float | None, exponentiate: bool, decimals: int | None
) -> list[str]:
    """Return each parameter's text, with an interval of this level or else a standard error."""
    own = [name for name in names if name in result.names]
    # Intervals come first, since a profile can move an estimate.
    ends = None if level is None else result._intervals(level, own)
    centres, errors = (
        values[[result.names.index(name) for name in own]] for values in result._centres_and_errors()
    )
    if ends is None:
        numbers, spreads, form = np.column_stack([centres, errors]), errors, "{} ({})"
    else:
        numbers, spreads, form = np.column_stack([centres, ends]), np.diff(ends)[:, 0] / 4, "{} [{}, {}]"
    with np.errstate(over="ignore"):
        numbers = np.exp(numbers) if exponentiate else numbers
    cells = {
        name: form.format(*(_text(number, row[0], spread, exponentiate, decimals) for number in row))
        for name, row, spread in zip(own, numbers.tolist(), spreads.tolist(), strict=True)
    }
    return [cells.get(name, "") for name in names]


def _text(number: float, centre: float, spread: float, is_ratio: bool, decimals: int | None) -> str:
    if decimals is not None:
        return f"{number:z.{decimals}f}"
    if not math.isfinite(number) or not math.isfinite(spread):
        return f"{number:.3g}"
    # A ratio's ends share its decimal places, unless they are so far off as to need more or fewer.
    scale = min(max(centre, 0.1 * number) * min(spread, 1.0), number) if is_ratio else spread
    return to_precision(number, scale, _DIGITS_OF_ERROR)


def _facts(result: Tabulated) -> dict[str, str]:
    return {
        "Absorbed effects": ", ".join(absorbed_factors(result.description)),
        **{"Rows": "", "Clusters": ""} | unit_counts(result.description),
        "Problems": str(len(result.problems) or ""),
    }

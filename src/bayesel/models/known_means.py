"""The moments for what is known of the population: columns' means, and the shares of a factor's levels."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayesel.arguments import Array, finite_array, suggestion
from bayesel.posterior.rows import Integers

# Published shares are rounded, and so may miss a total of 1 by this much.
_ROUNDING = 0.011


def indicators(name: Any, column: Any, shares: Mapping[Any, Any]) -> Iterator[tuple[str, Array, float]]:
    """Yield a name, a column and a mean for each level, but for one that the others imply."""
    import pandas as pd

    codes, found = pd.factorize(pd.Series(column))
    values = finite_array(f"the known shares of {name!r}", list(shares.values()))
    levels = {level: code for code, level in enumerate(found.tolist())}
    # The command line gives every level as text.
    levels |= {f"{level:g}" if isinstance(level, float) else str(level): levels[level] for level in levels}
    for level in shares:
        if level not in levels:
            choices = suggestion(level, found.tolist())
            raise ValueError(
                f"known_means gives a share for {level!r}, but no row of {name!r} has it. {choices}"
            )
    given = [levels[level] for level in shares]
    if values.ndim != 1 or not values.size or len(set(given)) < len(given) or values.min() <= 0:
        raise ValueError(f"known_means needs one positive share for each level of {name!r} that it names")
    is_whole = len(given) == len(found)
    if abs(values.sum() - 1) > _ROUNDING if is_whole else values.sum() >= 1:
        others = ", ".join(repr(level) for code, level in enumerate(found.tolist()) if code not in given)
        rule = "must sum to 1" if is_whole else f"leave nothing for {others}"
        raise ValueError(f"the known shares of {name!r} {rule}: their sum is {values.sum():g}")
    entries = list(zip(shares, given, values / values.sum() if is_whole else values, strict=True))
    for level, code, share in entries[:-1] if is_whole else entries:
        yield f"{name}[{level}]", np.where(codes < 0, np.nan, codes == code), float(share)


def known_moment(name: Any, column: Any, mean: Any, count: int, used: Integers | slice) -> Array:
    values = finite_array(f"column {name!r} in known_means", column)
    known = finite_array(f"the known mean of {name!r}", mean)
    if values.shape != (count,) or known.ndim:
        raise ValueError(
            f"known_means needs one number for {name!r}, and a value in each of the {count} rows"
        )
    least, most = values[used].min(), values[used].max()
    if not least < known < most:
        raise ValueError(
            f"the known mean of {name!r} is {known:g}, but no weights on its values, which run from "
            f"{least:g} to {most:g}, can give that. Check its units"
        )
    return values - known

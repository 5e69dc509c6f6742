"""Brings a fit, or anyone's array of draws, to one shape."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesel.arguments import Array, real_array
from bayesel.results.record import FitRecord


def checked_draws(draws: Any) -> tuple[Array, bool]:
    """Return draws as (chain, draw, parameter), and whether they came with a parameter axis."""
    array = draws.draws if isinstance(draws, FitRecord) else real_array("draws", draws)
    if not 1 <= array.ndim <= 3:
        raise ValueError(
            f"draws must have shape (draw,), (chain, draw) or (chain, draw, parameter), not {array.shape}"
        )
    if not array.size:
        raise ValueError(f"there are no draws: the shape is {array.shape}")
    if array.ndim == 2 and array.shape[0] > array.shape[1]:
        raise ValueError(
            f"draws of shape {array.shape} would be {array.shape[0]} chains of {array.shape[1]} draws. "
            "If the columns are parameters, pass np.asarray(draws)[None]; if they are chains, pass draws.T; "
            "if the shape is as meant, pass draws[:, :, None]."
        )
    cube = np.atleast_3d(array)
    finite = np.isfinite(cube)
    if not finite.all():
        chain, draw, parameter = np.unravel_index(np.argmin(finite), cube.shape)
        raise ValueError(
            f"draws must be finite, but draw {draw} of chain {chain} is {cube[chain, draw, parameter]}"
            + (f" for parameter {parameter}" if array.ndim == 3 else "")
        )
    return cube, array.ndim == 3


def named_draws(draws: Any, names: Sequence[str] | None) -> tuple[Array, list[str]]:
    """Return draws as (chain, draw, parameter), and the parameters' names."""
    cube, _ = checked_draws(draws)
    if names is None:
        names = draws.names if isinstance(draws, FitRecord) else [f"theta[{j}]" for j in range(cube.shape[2])]
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    if len(names) != cube.shape[2]:
        raise ValueError(
            f"there are {len(names)} names for {cube.shape[2]} parameters, "
            f"in draws of shape {cube.shape} as (chain, draw, parameter)"
        )
    return cube, names

"""Seeds, and the independent streams that each one gives."""

from typing import Any

import numpy as np
from numpy.random import Generator

from bayesel.arguments import whole_number


def checked_seed(seed: Any) -> int | None:
    if isinstance(seed, Generator | np.random.SeedSequence):
        return int(np.random.default_rng(seed).integers(2**63))
    return None if seed is None else whole_number("seed", seed, minimum=0)


def chosen_seed(seed: Any) -> int:
    """Return the seed, or a fresh one that is short enough to retype and to survive as a double in JSON."""
    checked = checked_seed(seed)
    return int(np.random.default_rng().integers(2**48)) if checked is None else checked


def stream(seed: int, index: int) -> Generator:
    """Return one of a seed's independent streams. Chain k has stream k + 1, however many chains there are."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,)))

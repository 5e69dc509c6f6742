"""Random numbers to add to a posterior's draws. They depend on those alone, so every call gives the same."""

import numpy as np

from bayesel.arguments import Array
from bayesel.posterior.target import digest


class AddedNoise:
    def __init__(self, draws: Array) -> None:
        self._seed, self._count = int(digest([np.ascontiguousarray(draws)]), 16), len(draws)

    def student(self, degrees: float, dimension: int, stream: int = 0) -> Array:
        """Return a row of a spherical Student's t for each draw. Different streams are independent."""
        rng = np.random.default_rng([self._seed, stream])
        scales = np.sqrt(degrees / rng.chisquare(degrees, self._count))
        return (scales * rng.standard_normal((dimension, self._count))).T

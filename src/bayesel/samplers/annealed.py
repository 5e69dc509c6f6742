"""The geometric path from a reference density to a target."""

import math

import numpy as np

from bayesel.compiled.routine import routine
from bayesel.compiled.struct import Struct
from bayesel.samplers.base import LogDensity, Query, evaluate
from bayesel.samplers.product import Margins, Product, log_product


class _Annealed(Struct):
    query: Query
    target: LogDensity
    reference: Margins
    exponent: float


def annealed(target: LogDensity, reference: Product, exponent: float) -> LogDensity:
    """Return the target to this positive power, times the reference to the rest. It has no gradient."""
    query = Query(position=np.zeros(len(reference.shear)), gradient=np.zeros(0))
    path = _Annealed(query=query, target=target, reference=reference.compiled(), exponent=exponent)
    return LogDensity(query=query, evaluate=_evaluate(path))


@routine
def _evaluate(path: _Annealed) -> None:
    query = path.query
    own = (1.0 - path.exponent) * log_product(path.reference, query.position)
    value = own + path.exponent * evaluate(path.target, query.position, (query.floor - own) / path.exponent)
    query.value = value if value > -math.inf else -math.inf  # never NaN
    query.failed = path.target.query.failed

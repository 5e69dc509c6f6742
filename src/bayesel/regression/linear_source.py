"""Moments that are linear in the parameters, with slopes of their own in each row."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_scaled, copy, dot, flat, row_of
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Indices, Matrix, Struct, Vector
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.rows import Integers
from bayesel.posterior.source import MomentBuffers, Source


class _Linear(Struct):
    buffers: MomentBuffers
    root: Vector
    at_root: Matrix
    slopes: Matrix
    of_moment: Indices
    in_parameter: Indices


@routine
def _fill(model: _Linear) -> None:
    buffers = model.buffers
    copy(flat(model.at_root), flat(buffers.values))
    for k in range(len(model.slopes)):
        j, moment = model.in_parameter[k], row_of(buffers.values, model.of_moment[k])
        add_scaled(buffers.call.theta[j] - model.root[j], row_of(model.slopes, k), moment)


@routine
def _pull_back(model: _Linear) -> None:
    buffers = model.buffers
    for term in range(buffers.terms):
        for k in range(len(model.slopes)):
            slope = dot(row_of(buffers.by_observation, term), row_of(model.slopes, k))
            buffers.call.gradient[model.in_parameter[k]] += (
                buffers.by_moment[term, model.of_moment[k]] * slope
            )


@dataclass(eq=False, repr=False)
class LinearSource(Source):
    """Row k of ``slopes`` is the derivative of moment ``of_moment[k]`` in parameter ``in_parameter[k]``.

    Any other derivative is zero. ``lower_ends`` is for the calibration, as in its `HasRanges`.
    """

    root: Array
    at_root: Array  # (moment, row)
    slopes: Array
    of_moment: Integers
    in_parameter: Integers
    lower_ends: Array
    has_gradient = is_smooth = has_one_root = is_defined_everywhere = True

    def __post_init__(self) -> None:
        self.moments, self.rows = self.at_root.shape

    @property
    def work_per_row(self) -> int:
        # A slope costs one multiplication, and an entry of the matrix several passes of the solver.
        return self.moments + len(self.slopes) // 4

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        model = _Linear(
            buffers=buffers,
            root=self.root,
            at_root=self.at_root,
            slopes=self.slopes,
            of_moment=self.of_moment,
            in_parameter=self.in_parameter,
        )
        return _fill(model), _pull_back(model)

    def identity(self) -> Iterable[Any]:
        return ["linear", self.root, self.at_root, self.slopes, self.of_moment, self.in_parameter]

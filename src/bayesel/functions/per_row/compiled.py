"""A function of one row, compiled by Numba for a run."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.row_reader import Branch, Leaf, addresses_in, layout_of
from bayesel.functions.derivatives import agree, attempted, nearby
from bayesel.functions.per_row.calls import on_rows
from bayesel.functions.per_row.data import take_rows
from bayesel.functions.per_row.layout import compiled_form
from bayesel.functions.per_row.loops import RowLoop, compile_loop
from bayesel.functions.per_row.translation import compiled_once
from bayesel.functions.vectorised import FunctionSource
from bayesel.posterior.callbacks import Callbacks
from bayesel.posterior.evaluator import new_callbacks
from bayesel.posterior.source import MomentBuffers, Source
from bayesel.signals import relayed_signals


@relayed_signals()
def compiled_source(plain: FunctionSource, theta: Array) -> Source:
    """Return the compiled form, or ``plain`` if Numba cannot take the function or changes what it gives."""
    source = CompiledRowSource(plain, theta)
    return source if source.is_compiled else plain


class CompiledRowSource(Source):
    """Equals ``plain``, which it turns to when a row raises.

    Differences replace a Jacobian that does not compile.
    """

    def __init__(self, plain: FunctionSource, theta: Array) -> None:
        self.plain, self.theta = plain, theta
        self.rows, self.moments, self.is_smooth = plain.rows, plain.moments, plain.is_smooth
        self._form = compiled_form(plain.data, plain.rows)
        self._fill = None if self._form is None else self._verified(plain.function, is_jacobian=False)
        self.is_compiled = self._fill is not None
        jacobian = plain.jacobian if self.is_compiled else None
        self._pull_back = self._verified(jacobian, is_jacobian=True) if jacobian else None
        self.has_gradient = self._pull_back is not None

    def __reduce__(self) -> tuple[Any, ...]:
        return compiled_source, (self.plain, self.theta)

    @property
    def work_per_row(self) -> int:
        return costs.COMPILED_ROW + self.moments

    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        assert self._fill is not None
        plain, out = self.plain, buffers.values.T

        def explain(theta: Array) -> None:
            # One undefined row settles the matter, and samplers do visit such points.
            row = on_rows(plain.function, theta, take_rows(plain.data, [fill.row]), plain.labels[0])
            if row.size == self.moments and row.dtype.kind == "f" and not np.isfinite(row).all():
                out[...] = np.nan
            else:
                out[...] = plain.matrix(theta)

        fill = self._new_loop(buffers, self._form, callbacks.wrap(explain), is_jacobian=False)
        if self._pull_back is None:
            return self._fill(fill), Routine()
        pull_back = self._new_loop(buffers, self._form, plain.bind(buffers, callbacks)[1], is_jacobian=True)
        return self._fill(fill), self._pull_back(pull_back)

    def for_run(self, evaluations: int, theta: Array) -> Source:
        again = compiled_source(self.plain, theta)
        if not isinstance(again, CompiledRowSource):
            return again
        return self if (again._fill, again._pull_back) == (self._fill, self._pull_back) else again

    def check(self, theta: Array) -> None:
        self.plain.check(theta)

    def identity(self) -> Iterable[Any]:
        return self.plain.identity()

    def _size(self, is_jacobian: bool) -> int:
        return self.moments * (self.theta.size if is_jacobian else 1)

    def _new_loop(self, buffers: MomentBuffers, form: Any, retry: Routine, is_jacobian: bool) -> RowLoop:
        loop = RowLoop(
            buffers=buffers,
            addresses=np.array([buffers.call.theta.ctypes.data, *addresses_in(form)], np.int64),
            result=np.zeros(self._size(is_jacobian)),
            sums=np.zeros(self.theta.size if is_jacobian else 0),
            retry=retry,
        )
        vars(loop)["_kept_alive"] = form
        return loop

    def _verified(self, function: Callable[..., Any], is_jacobian: bool) -> routine | None:
        """Return the loop if it compiles, and gives what Python gives on every row, here and nearby."""
        layout = Branch(tuple, (Leaf(self.theta.dtype, self.theta.shape, 0), layout_of(self._form)))
        loop = compiled_once(compile_loop, function, layout, self._size(is_jacobian), is_jacobian)
        return loop if loop and attempted(lambda: self._agrees(loop, function, is_jacobian)) else None

    def _agrees(self, loop: routine, function: Callable[..., Any], is_jacobian: bool) -> bool:
        random, callbacks = np.random.default_rng(0), new_callbacks(self.theta.size)
        buffers = MomentBuffers(
            call=callbacks.call,
            values=np.zeros((self.moments, self.rows)),
            factors=np.zeros(0),
            by_observation=random.uniform(0.5, 1, (1, self.rows)),
            by_moment=random.uniform(0.5, 1, (1, self.moments)),
            terms=1,
        )
        stops: list[Array] = []
        run = loop(self._new_loop(buffers, self._form, callbacks.wrap(stops.append), is_jacobian))
        points = self.theta, nearby(self.theta)
        for point in points:
            callbacks.call.theta[:], callbacks.call.gradient[:] = point, 0.0
            run()
            if stops and np.array_equal(stops[-1], point):
                continue
            blocks = self._in_python(function, point)
            if is_jacobian:
                sums = sum(buffers.by_observation[0, rows] @ expected for rows, expected in blocks)
                is_same = agree(
                    callbacks.call.gradient, buffers.by_moment[0] @ np.reshape(sums, (self.moments, -1))
                )
            else:
                is_same = all(agree(buffers.values.T[rows], expected) for rows, expected in blocks)
            if not is_same:
                return False
        # Python takes over where the loop stops, but one point at least must have been compared.
        return len(stops) < len(points)

    def _in_python(self, function: Callable[..., Any], theta: Array) -> Iterator[tuple[Any, Array]]:
        """Yield each block of rows, and Python's results for it."""
        for rows in np.array_split(np.arange(self.rows), 1 + self.rows // costs.ROWS_AT_ONCE):
            results = on_rows(function, theta.copy(), take_rows(self.plain.data, rows), "")
            yield rows, results.reshape(len(rows), -1).astype(float)

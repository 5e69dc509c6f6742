"""Polynomials that can stand in for the textbook log likelihood near its maximum."""

import math
from dataclasses import dataclass

import numpy as np

from bayesel.arguments import Array
from bayesel.compiled.algebra import add_product, add_scaled, clear, copy, dot, row_of, transposed_product
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, routine
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.likelihood.dual import SOLVED
from bayesel.posterior.likelihood_term import LikelihoodTerm

# This many standard deviations beyond the bulk there is no mass, and a cubic term would turn upwards.
_REACH_OF_CUBIC = 8.0


@dataclass(frozen=True)
class Polynomial:
    """A function of ``x = inverse @ (theta - centre)``, whose entries are about standard normal.

    Row i of ``cubic`` multiplies ``x[i]`` times the products ``x[j] * x[k]``, for ``k <= j <= i`` in order.
    It is empty in a quadratic.
    """

    centre: Array
    inverse: Array
    constant: float
    linear: Array
    quadratic: Array
    cubic: Array

    @property
    def text(self) -> str:
        return "a cubic" if self.cubic.size else "a quadratic"

    @property
    def work(self) -> int:
        return self.quadratic.size + self.cubic.size // 3

    def bind(self, term: LikelihoodTerm) -> Routine:
        size, pairs = self.linear.size, self.cubic.shape[1]
        state = _Polynomial(
            frame=_frame(term, self.centre, self.inverse),
            constant=self.constant,
            linear=self.linear,
            quadratic=self.quadratic,
            cubic=self.cubic,
            squared_reach=(math.sqrt(size) + _REACH_OF_CUBIC) ** 2,
            products=np.zeros(pairs),
            by_product=np.zeros(pairs),
        )
        return _polynomial(state)


@dataclass(frozen=True)
class Spline:
    """A function of one coordinate x: a cubic spline in its inverse sinh, which is level beyond its knots.

    Row k of ``pieces`` holds the coefficients after knot k, highest power first. Zero is the middle knot.
    """

    centre: Array
    inverse: Array
    constant: float
    spacing: float
    pieces: Array
    text, work = "a cubic spline", 1

    def bind(self, term: LikelihoodTerm) -> Routine:
        frame = _frame(term, self.centre, self.inverse)
        return _spline(_Spline(frame=frame, constant=self.constant, spacing=self.spacing, pieces=self.pieces))


class _Frame(Struct):
    term: LikelihoodTerm
    centre: Vector
    inverse: Matrix
    offset: Vector
    x: Vector
    slopes: Vector


class _Polynomial(Struct):
    frame: _Frame
    constant: float
    linear: Vector
    quadratic: Matrix
    cubic: Matrix
    squared_reach: float
    products: Vector
    by_product: Vector


class _Spline(Struct):
    frame: _Frame
    constant: float
    spacing: float
    pieces: Matrix


def _frame(term: LikelihoodTerm, centre: Array, inverse: Array) -> _Frame:
    x, slopes = np.zeros((2, len(inverse)))
    return _Frame(term=term, centre=centre, inverse=inverse, offset=np.zeros(centre.size), x=x, slopes=slopes)


@kernel
def _find_coordinates(frame: _Frame) -> None:
    copy(frame.term.buffers.call.theta, frame.offset)
    add_scaled(-1.0, frame.centre, frame.offset)
    clear(frame.x)
    add_product(1.0, frame.inverse, frame.offset, frame.x)


@kernel
def _store(frame: _Frame, value: float) -> None:
    """Leave the value and the gradient where `log_likelihood` would."""
    term = frame.term
    term.dual.status, term.dual.log_ratio = SOLVED, term.inverse_temperature * value
    if term.buffers.call.wants_gradient:
        transposed_product(frame.inverse, frame.slopes, frame.offset)
        add_scaled(term.inverse_temperature, frame.offset, term.buffers.call.gradient)


@routine
def _polynomial(state: _Polynomial) -> None:
    frame = state.frame
    _find_coordinates(frame)
    copy(state.linear, frame.slopes)
    add_product(2.0, state.quadratic, frame.x, frame.slopes)
    value = state.constant + 0.5 * (dot(state.linear, frame.x) + dot(frame.slopes, frame.x))
    if state.cubic.size and dot(frame.x, frame.x) < state.squared_reach:
        value += _cubic_term(state, frame.x, frame.slopes)
        if frame.term.buffers.call.wants_gradient:
            _add_slopes_of_products(state, frame.x, frame.slopes)
    _store(frame, value)


@kernel
def _cubic_term(state: _Polynomial, x: Vector, slopes: Vector) -> float:
    """Also add the slopes with the products held fixed."""
    total, count = 0.0, 0
    for i in range(x.size):
        for k in range(i + 1):
            state.products[count + k] = x[i] * x[k]
        count += i + 1
        factor = dot(row_of(state.cubic, i)[:count], state.products[:count])
        slopes[i] += factor
        total += x[i] * factor
    return total


@kernel
def _add_slopes_of_products(state: _Polynomial, x: Vector, slopes: Vector) -> None:
    clear(state.by_product)
    for i in range(x.size):
        add_scaled(x[i], row_of(state.cubic, i)[: (i + 1) * (i + 2) // 2], state.by_product)
    for j in range(x.size):
        by_product = state.by_product[j * (j + 1) // 2 : (j + 1) * (j + 2) // 2]
        slopes[j] += dot(by_product, x)
        add_scaled(x[j], by_product, slopes)


@routine
def _spline(state: _Spline) -> None:
    frame, count = state.frame, len(state.pieces)
    _find_coordinates(frame)
    free = math.asinh(frame.x[0]) / state.spacing + 0.5 * count
    place = min(free, count) if free > 0.0 else 0.0
    k = min(int(place), count - 1)
    u, piece = (place - k) * state.spacing, row_of(state.pieces, k)
    slope = (3.0 * piece[0] * u + 2.0 * piece[1]) * u + piece[2]
    frame.slopes[0] = slope / math.sqrt(1.0 + frame.x[0] ** 2) if place == free else 0.0
    _store(frame, state.constant + ((piece[0] * u + piece[1]) * u + piece[2]) * u + piece[3])

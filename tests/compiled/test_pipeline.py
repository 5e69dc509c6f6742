import math

import numba
import numpy as np
import pytest

from bayesel.compiled.jit import in_python, inlined, kernel
from bayesel.compiled.pipeline import Pipeline
from bayesel.compiled.routine import routine
from bayesel.compiled.struct import Struct, Vector


class Sums(Struct):
    values: Vector
    total: float = 0.0


@kernel
def square(x):
    return max(x, 0.0) ** 2


@kernel
def twice_square(x):
    return 2 * square(x)


@kernel
def thrice_square(x):
    return square(x) + twice_square(x)


@numba.njit
def sum_of_a_copy(values):
    return values.copy().sum()


@routine
def add_up(sums):
    sums.total = thrice_square(sum_of_a_copy(sums.values))


def test_kernels_get_machine_code_only_within_their_callers():
    sums = Sums(values=np.array([1.0, 2.0]))
    add_up(sums)()
    assert sums.total == 27
    assert numba.njit(lambda x: twice_square(x) + thrice_square(x))(2.0) == 20
    (compiled,) = square.overloads.values()
    assert compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name) == 0


def test_a_function_that_a_routine_compiled_can_still_be_called_from_python():
    add_up(Sums(values=np.ones(2)))()
    assert sum_of_a_copy(np.arange(4.0)) == 6


def test_a_copy_that_was_specialised_for_one_caller_serves_no_other():
    @inlined
    def wave(x, rate):
        return math.sin(rate * x) + math.cos(x) + math.tanh(x) + math.atan(x) + math.exp(-x * x)

    @kernel
    def waves(x, rate):  # too long to be inlined
        x = wave(wave(wave(wave(x, rate), rate), rate), rate)
        x = wave(wave(wave(wave(x, rate), rate), rate), rate)
        return wave(wave(wave(wave(x, rate), rate), rate), rate)

    numba.njit(lambda x: waves(waves(x, 2.0), 2.0), pipeline_class=Pipeline)(1.0)
    expected = 1.0
    for _ in range(24):
        expected = in_python(wave)(expected, 0.5)
    assert numba.njit(lambda x, rate: waves(waves(x, rate), rate))(1.0, 0.5) == pytest.approx(expected)

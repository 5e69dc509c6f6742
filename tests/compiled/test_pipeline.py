import numba
import numpy as np

from bayesel.compiled.jit import kernel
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

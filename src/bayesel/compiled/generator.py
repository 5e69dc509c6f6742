"""Lends a NumPy generator to compiled code as four addresses.

Numba's own conversion runs Python code, and crashes the process if a signal handler raises there.
"""

import ctypes
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, register_model, unbox
from numba.np.random.generator_core import NumPyRandomGeneratorTypeModel
from numpy.random import Generator

_FUNCTIONS = ("next_uint64", "next_uint32", "next_double")
_MEMBERS = ("state", *(f"fnptr_{name}" for name in _FUNCTIONS))


class _LentGeneratorType(types.NumPyRandomGeneratorType):
    def __init__(self) -> None:
        super().__init__("LentGenerator")
        self.name = "LentGenerator"


register_model(_LentGeneratorType)(NumPyRandomGeneratorTypeModel)


class LentGenerator:
    """Compiled code sees it as the generator itself, which must outlive the call."""

    _numba_type_ = _LentGeneratorType()

    def __init__(self, rng: Generator) -> None:
        interface = rng.bit_generator.ctypes
        functions = (ctypes.c_void_p.from_buffer(getattr(interface, name)).value for name in _FUNCTIONS)
        self.addresses = (interface.state_address, *functions)


@unbox(_LentGeneratorType)
def _unbox(kind: _LentGeneratorType, lent: Any, unboxer: Any) -> NativeValue:
    context, builder, python = unboxer.context, unboxer.builder, unboxer.pyapi
    bits = cgutils.create_struct_proxy(types.NumPyRandomBitGeneratorType("bits"))(context, builder)
    addresses = python.object_getattr_string(lent, "addresses")
    for position, member in enumerate(_MEMBERS):
        setattr(bits, member, unboxer.unbox(types.uintp, python.tuple_getitem(addresses, position)).value)
    python.decref(addresses)
    generator = cgutils.create_struct_proxy(kind)(context, builder)
    generator.bit_generator = bits._getvalue()
    return NativeValue(generator._getvalue())

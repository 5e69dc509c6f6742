"""Structs that Python and compiled code share in place.

A struct travels as one pointer, so it can pass through a C function pointer, costs no reference
counting, and lets a kernel be split into small functions for free. Python owns all the memory.
"""

import ctypes
from array import array as machine_array
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numpy.typing import NDArray

Vector = Annotated[NDArray[np.float64], types.float64[::1]]
Matrix = Annotated[NDArray[np.float64], types.float64[:, ::1]]
Indices = Annotated[NDArray[np.int64], types.int64[::1]]

_SCALARS = {int: types.int64, bool: types.boolean, float: types.float64}
_WORD = ir.IntType(64)

Setter = Callable[["Struct", Any], None]


class StructType(types.Type):
    """Numba's view of a struct: each field's type and its offset in 8-byte words."""

    def __init__(self, name: str, fields: dict[str, tuple[types.Type, int]]) -> None:
        self.fields = fields
        super().__init__(name)


@dataclass_transform(kw_only_default=True)
class Struct:
    """Base of structs. Annotate each field as a scalar, an array type of this module, or a struct.

    Scalars start at their default. An array field holds a pointer and a shape; one that is left
    out is empty, and a struct that is left out is null.
    """

    _numba_type_: ClassVar[StructType]
    _defaults: ClassVar[dict[str, Any]]
    _setters: ClassVar[dict[str, Setter]]
    _length: ClassVar[int]

    def __init_subclass__(cls) -> None:
        fields, cls._defaults, cls._setters, offset = {}, {}, {}, 0
        for name, hint in cls.__annotations__.items():
            kind = _SCALARS.get(hint) or getattr(hint, "_numba_type_", None) or get_args(hint)[1]
            fields[name] = (kind, offset)
            if hint in _SCALARS:
                if hasattr(cls, name):
                    cls._defaults[name] = getattr(cls, name)
                setattr(cls, name, _scalar_property(hint, offset))
                cls._setters[name] = getattr(cls, name).fset
            elif isinstance(kind, types.Array):
                cls._setters[name] = _array_setter(name, kind, offset)
            else:
                cls._setters[name] = _struct_setter(name, offset)
            offset += 1 + getattr(kind, "ndim", 0)
        cls._numba_type_, cls._length = StructType(f"{cls.__module__}.{cls.__name__}", fields), offset

    def __init__(self, **fields: Any) -> None:
        words = machine_array("q", bytes(8 * self._length))
        floats = memoryview(words).cast("B").cast("d")
        vars(self).update(_words=words, _floats=floats, _address=words.buffer_info()[0])
        for name, value in (self._defaults | fields).items():
            self._setters[name](self, value)

    def __setattr__(self, name: str, value: Any) -> None:
        self._setters[name](self, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # The memory holds addresses, so a copy is built again from the fields.
        fields = {name: getattr(self, name) for name in self._numba_type_.fields if hasattr(self, name)}
        return partial(type(self), **fields), ()


def address_of(struct: Struct) -> int:
    """Return the pointer that compiled code knows ``struct`` by."""
    return vars(struct)["_address"]


def snapshot(struct: Struct, prefix: str = "") -> dict[str, NDArray[Any]]:
    """Return every scalar and array in a struct and its children, by dotted name. Arrays are not copied."""
    state: dict[str, NDArray[Any]] = {}
    for name in struct._numba_type_.fields:
        value = getattr(struct, name)
        if isinstance(value, Struct):
            state |= snapshot(value, f"{prefix}{name}.")
        else:
            state[prefix + name] = np.asarray(value)
    return state


def restore(struct: Struct, state: dict[str, NDArray[Any]], prefix: str = "") -> None:
    """Copy a snapshot back into a struct of the same shapes."""
    for name in struct._numba_type_.fields:
        value = getattr(struct, name)
        if isinstance(value, Struct):
            restore(value, state, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray):
            value[...] = state[prefix + name]
        else:
            setattr(struct, name, state[prefix + name].item())


def _array_setter(name: str, kind: types.Array, offset: int) -> Setter:
    dtype = np.dtype(kind.dtype.name)

    def write(struct: Struct, array: NDArray[Any]) -> None:
        if array.dtype != dtype or array.ndim != kind.ndim or not array.flags.c_contiguous:
            raise TypeError(f"{name} must be a contiguous {kind}")
        words = struct.__dict__["_words"]
        for position, word in enumerate((_address(array), *array.shape), offset):
            words[position] = word
        struct.__dict__[name] = array

    return write


def _address(array: NDArray[Any]) -> int:
    if array.size and array.flags.writeable:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))  # in a third of the time
    return array.ctypes.data


def _struct_setter(name: str, offset: int) -> Setter:
    def write(struct: Struct, child: Struct | None) -> None:
        struct.__dict__["_words"][offset] = 0 if child is None else address_of(child)
        struct.__dict__[name] = child

    return write


def _scalar_property(kind: type, offset: int) -> property:
    view, store = ("_floats", float) if kind is float else ("_words", int)

    def write(struct: Struct, value: Any) -> None:
        struct.__dict__[view][offset] = store(value)

    return property(lambda struct: kind(struct.__dict__[view][offset]), write)


@register_model(StructType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@unbox(StructType)
def _unbox(kind: StructType, struct: Any, unboxer: Any) -> NativeValue:
    address = unboxer.pyapi.object_getattr_string(struct, "_address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(unboxer.builder.bitcast(pointer, _WORD.as_pointer()))


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> types.Type | None:
        return kind.fields[name][0] if name in kind.fields else None


def _slot(builder: Any, struct: Any, offset: int, content: Any) -> Any:
    return builder.bitcast(builder.gep(struct, [_WORD(offset)]), content.as_pointer())


def _borrowed_array(context: Any, builder: Any, kind: types.Array, data: Any, shape: list[Any]) -> Any:
    strides = [_WORD(8)]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=_WORD(8), meminfo=None)
    return array._getvalue()


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    field, offset = kind.fields[name]
    if not isinstance(field, types.Array):
        return context.unpack_value(
            builder, field, _slot(builder, struct, offset, context.get_data_type(field))
        )
    data = builder.load(_slot(builder, struct, offset, context.get_data_type(field.dtype).as_pointer()))
    shape = [builder.load(_slot(builder, struct, offset + 1 + axis, _WORD)) for axis in range(field.ndim)]
    return _borrowed_array(context, builder, field, data, shape)


@lower_setattr_generic(StructType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    """Store a scalar, or lend an array: the caller must keep it alive, and Python does not see it."""
    (struct, value), (field, offset) = arguments, signature.args[0].fields[name]
    value = context.cast(builder, value, signature.args[1], field)
    if isinstance(field, types.Array):
        array = context.make_array(field)(context, builder, value)
        words = [array.data, *cgutils.unpack_tuple(builder, array.shape)]
    else:
        words = [context.get_value_as_data(builder, field, value)]
    for position, word in enumerate(words, offset):
        builder.store(word, _slot(builder, struct, position, word.type))


@intrinsic
def segment(typing_context: Any, array: Any, row: Any, start: Any, size: Any) -> Any:
    """Return ``array[row, start:start + size]`` without the checks of a slice. A vector is row 0."""
    vector = types.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        row_length = cgutils.unpack_tuple(builder, whole.shape)[-1]
        offset = builder.add(builder.mul(arguments[1], row_length), arguments[2])
        return _borrowed_array(context, builder, vector, builder.gep(whole.data, [offset]), [arguments[3]])

    return vector(array, types.int64, types.int64, types.int64), generate

"""The user's data, in the user's container: checked, widened and copied."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesel.arguments import finite_array, is_pandas, suggestion


def parts_of(container: Any) -> dict[Any, Any]:
    """Return the parts of a mapping, tuple or list, by key or position."""
    return dict(container if isinstance(container, Mapping) else enumerate(container))


def packer(container: Any) -> Callable[[Iterable[Any]], Any]:
    """Return a function that makes a container of the same kind, and with the same keys, from new parts."""
    if isinstance(container, Mapping):
        keys = tuple(container)
        return lambda parts: dict(zip(keys, parts, strict=True))
    return getattr(container, "_make", type(container))


def map_parts(change: Callable[[Any], Any], container: Any) -> Any:
    return packer(container)(map(change, parts_of(container).values()))


def prepared(data: Any, by_row: bool, label: str = "data") -> Any:
    """Return a private copy of ``data`` with its numbers in 64 bits, refusing NaN and infinity."""
    is_list_of_arrays = isinstance(data, list) and data and hasattr(data[0], "shape") and np.ndim(data[0])
    if is_list_of_arrays and by_row:
        _require_list_of_rows(data, label)
    if is_list_of_arrays or isinstance(data, Mapping | tuple):
        parts = [prepared(part, by_row, f"{label}[{key!r}]") for key, part in parts_of(data).items()]
        return packer(data)(parts)
    if is_pandas(data):
        return _prepared_pandas(data, label)
    if hasattr(data, "schema") or type(data).__module__.startswith("polars"):
        return _prepared_frame(data, label)
    if isinstance(data, list | range) or hasattr(data, "__array__"):
        return _prepared_array(data, by_row, label)
    return data


def _require_list_of_rows(data: list[Any], label: str) -> None:
    lengths = {np.shape(part)[:1] for part in data}
    if len(lengths) == 1 and (length := len(data[0])) > len(data):
        raise ValueError(
            f"{label} is a list of {len(data)} arrays of length {length}, which could be {len(data)} rows or "
            f"{length}. Give a tuple if they are columns, or one array if they are rows"
        )


def require_aligned(name: str, values: Any, data: Any) -> None:
    """Refuse a series that pandas would match to the data's rows otherwise than by position."""
    if not is_pandas(values):
        return
    parts = parts_of(data).values() if isinstance(data, Mapping | tuple | list) else [data]
    for part in filter(is_pandas, parts):
        if (
            len(values) == len(part)
            and not values.index.equals(part.index)
            and values.index.isin(part.index).all()
        ):
            raise ValueError(
                f"{name} has the table's index in another order. Reindex it or, to go by position, "
                "pass its values"
            )


def _widened(kind: np.dtype[Any]) -> np.dtype[Any]:
    if kind.names:
        return np.dtype([(name, _widened(kind[name].base), kind[name].shape) for name in kind.names])
    return np.dtype({"f": np.float64, "i": np.int64, "u": np.int64}.get(kind.kind, kind))


def _prepared_array(data: Any, by_row: bool, label: str) -> Any:
    if np.ma.is_masked(data):
        raise ValueError(f"{label} has masked entries; drop or fill them first")
    try:
        array = np.asarray(data)
    except ValueError:
        return data
    # NumPy is several times faster on a long, thin matrix when its long axis is contiguous.
    is_tall = array.ndim == 2 and array.shape[0] > array.shape[1] and not by_row
    array = np.array(array, dtype=_widened(array.dtype), order="F" if is_tall else "C")
    for name in array.dtype.names or ():
        _require_finite(array[name], f"column {name!r} of {label}")
    _require_finite(array, label)
    array.flags.writeable = False
    return array.view(np.recarray) if isinstance(data, np.recarray) else array if array.ndim else array[()]


def _require_finite(array: NDArray[Any], label: str) -> None:
    if array.dtype.kind == "f":
        finite_array(label, array)
    elif array.dtype.kind == "O":
        finite_array(label, np.reshape([_as_float(entry) for entry in array.flat], array.shape))


def _as_float(entry: Any) -> float:
    """Return a number that is finite unless the entry, which may be a record, is missing or infinite."""
    if isinstance(entry, dict):
        return sum(value for value in entry.values() if isinstance(value, float))
    return np.nan if entry is None else entry if isinstance(entry, float) else 0.0


def _prepared_pandas(data: Any, label: str) -> Any:
    frame = data.to_frame() if data.ndim == 1 else data
    for name, column in frame.items():
        where = label if data.ndim == 1 else f"column {name!r} of {label}"
        if column.isna().any():
            raise ValueError(
                f"{where} must be complete, but is missing (NaN) at row {column.isna().argmax()}"
            )
        if column.dtype.kind == "f":
            finite_array(where, column.to_numpy(float))
    kinds = {
        name: "float64" if kind.kind == "f" else "int64"
        for name, kind in frame.dtypes.items()
        if kind.kind in "fiu"
    }
    return (
        data.astype(kinds) if data.ndim == 2 else data.astype(next(iter(kinds.values()), data.dtype))
    ).copy()


def _prepared_frame(data: Any, label: str) -> Any:
    import narwhals

    native = narwhals.from_native(data, eager_only=True, allow_series=True)
    frame = native.to_frame() if isinstance(native, narwhals.Series) else native
    columns = []
    for column in frame.iter_columns():
        where = f"column {column.name!r} of {label}"
        if column.null_count():
            raise ValueError(
                f"{where} must be complete, but is missing at row {column.is_null().arg_true()[0]}"
            )
        if column.dtype.is_float():
            finite_array(where, column.to_numpy())
        if column.dtype.is_numeric():
            columns.append(column.cast(narwhals.Int64 if column.dtype.is_integer() else narwhals.Float64))
    frame = frame.with_columns(columns)
    return (frame[:, 0] if isinstance(native, narwhals.Series) else frame).to_native()


def leaves(data: Any) -> Iterator[Any]:
    """Yield the arrays, columns and other objects that prepared data is made of."""
    if isinstance(data, Mapping | tuple | list):
        for part in parts_of(data).values():
            yield from leaves(part)
    elif (columns := named_columns(data)) is not None:
        yield from columns.values()
    else:
        yield np.asarray(data) if hasattr(data, "__array__") else data


def named_columns(data: Any) -> dict[Any, Any] | None:
    """Return the columns of a data frame of any library as arrays, or None for anything else."""
    if not hasattr(type(data), "columns"):
        return None
    names = data.schema.names if hasattr(type(data), "column_names") else data.columns
    return {name: np.asarray(data[name]) for name in names}


def row_count(data: Any) -> set[int]:
    """Return the lengths that could be the number of observations."""
    return {len(leaf) for leaf in leaves(data) if isinstance(leaf, np.ndarray) and leaf.ndim}


def column_of(data: Any, key: Any, option: str) -> Any:
    """Return the column that an option names."""
    if isinstance(data, np.ndarray) and not data.dtype.names:
        matrix = data.reshape(len(data), -1)
        names, column = range(matrix.shape[1]), lambda: matrix[:, key]
    else:
        names = data.dtype.names if isinstance(data, np.ndarray) else getattr(data, "columns", data)
        names = range(len(data)) if isinstance(data, tuple | list) else names
        column = lambda: data[key]  # noqa: E731
    if not hasattr(names, "__iter__") or key not in list(names):
        choices = suggestion(key, list(names)) if hasattr(names, "__iter__") else ""
        raise ValueError(f"{option} names the column {key!r}, which the data does not have. {choices}")
    return column()

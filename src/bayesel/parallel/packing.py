"""What crosses between processes: jobs on the way out, and failures on the way back."""

import io
import pickle
import traceback
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle

from bayesel.compiled.struct import Struct


@dataclass(frozen=True)
class Failure:
    """Why one fit gave no result.

    Attributes
    ----------
    error : Exception
        What was raised. One that cannot be pickled is replaced by a RuntimeError with its text.
    traceback : str
        The traceback, as Python prints it.
    """

    error: BaseException
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Self:
        # A copy has no frames, which would keep the failed fit's data alive.
        try:
            portable = pickle.loads(pack(error))
        except Exception:
            portable = RuntimeError(f"{type(error).__name__}: {error}")
        return cls(portable, "".join(traceback.format_exception(error)))

    def __repr__(self) -> str:
        return f"{type(self.error).__name__}: {self.error}"

    def to_raise(self) -> BaseException:
        """Return the error, with the traceback that it first had as a note."""
        self.error.add_note(f"It was first raised here:\n{self.traceback}")
        return self.error


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Struct):
            return super().reducer_override(value)
        # A struct's memory holds addresses, so it is built again from its fields.
        fields = {name: getattr(value, name) for name in value._numba_type_.fields if hasattr(value, name)}
        return _new_struct, (type(value), fields)


def _new_struct(kind: type[Struct], fields: dict[str, Any]) -> Struct:
    return kind(**fields)


def pack(value: Any) -> bytes:
    """Pickle anything that a job may hold: lambdas, closures, notebook functions and chains."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()

"""`Failure`: an exception in a form that can come back from another process."""

import pickle
import traceback
from dataclasses import dataclass
from typing import Self

import cloudpickle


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
            portable = pickle.loads(cloudpickle.dumps(error))
        except Exception:
            portable = RuntimeError(f"{type(error).__name__}: {error}")
        return cls(portable, "".join(traceback.format_exception(error)))

    def __repr__(self) -> str:
        return f"{type(self.error).__name__}: {self.error}"

    def to_raise(self) -> BaseException:
        """Return the error, with the traceback that it first had as a note."""
        self.error.add_note(f"It was first raised here:\n{self.traceback}")
        return self.error

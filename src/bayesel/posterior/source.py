"""Where moments come from. A new kind of model is a new `Source`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from bayesel.arguments import Array
from bayesel.compiled.routine import Routine
from bayesel.compiled.struct import Matrix, Struct, Vector
from bayesel.posterior.callbacks import Call, Callbacks


class MomentBuffers(Struct):
    """What a source reads and writes.

    Row i of the data has the moments ``values[:, i]``, times ``factors[i]`` if the source has
    instruments. The derivative of the log likelihood in those moments is
    ``by_observation[:terms].T @ by_moment[:terms]``.
    """

    call: Call
    values: Matrix
    factors: Vector
    by_observation: Matrix
    by_moment: Matrix
    terms: int = 0
    is_impossible: bool = False  # set by a source whose model rules these parameters out

    def share_values_with(self, readers: list[Any]) -> None:
        """Have `lend` replace the ``values`` of these structs too."""
        vars(self)["_readers"] = readers

    def lend(self, values: Array) -> None:
        """Replace ``values``, in place of filling it. Nothing writes to the new matrix."""
        for reader in (self, *vars(self).get("_readers", ())):
            reader.values = values


class Source(ABC):
    """Computes the moments of each row from the parameters.

    Attributes
    ----------
    rows, moments : int
        The shape of the matrix.
    instruments : ndarray or None
        A fixed (moments, rows) matrix, when the moments are its columns times one residual a row.
    calls_python : bool
        Whether it needs the GIL.
    has_gradient : bool
        Whether ``bind`` gives a pull-back. Otherwise differences are taken.
    is_smooth : bool or None
        Whether the moments are differentiable, or None if that must be found by trial.
    has_one_root : bool
        Whether the equations are known to have one solution, so that no search for others is needed.
    is_defined_everywhere : bool
        Whether it is safe to evaluate beyond the prior's bounds, as a user's function may not be.
    """

    rows: int
    moments: int
    instruments: Array | None = None
    calls_python = False
    has_gradient = False
    is_smooth: bool | None = None
    has_one_root = False
    is_defined_everywhere = False

    @property
    def work_per_row(self) -> int:
        """The rough cost of one row, in matrix entries."""
        return self.moments

    @property
    def may_have_limits(self) -> bool:
        """Whether the moments may rule out some parameters, as a mean that must be positive does."""
        return True

    @property
    def releases_gil(self) -> bool:
        """Whether most of the work is done in compiled code or in large arrays."""
        return True

    @abstractmethod
    def bind(self, buffers: MomentBuffers, callbacks: Callbacks) -> tuple[Routine, Routine]:
        """Return two routines on ``buffers.call.theta``.

        The first fills ``buffers.factors`` if there are instruments, and otherwise ``buffers.values``.
        The second, which may be empty, follows it and adds the gradient to ``buffers.call.gradient``.
        """

    @abstractmethod
    def identity(self) -> Iterable[Any]:
        """Return the arrays and strings that a checkpoint must find unchanged."""

    def index_slopes(self, theta: Array) -> tuple[Array, Array] | None:
        """If residuals depend on ``theta @ design`` alone, return the design and their derivatives."""
        return None

    def jumps(self) -> tuple[Array, Array] | None:
        """Return the normals and levels of the planes on which the moments jump, if those are known."""
        return None

    def instrumented(self, dimension: int) -> list[int]:
        """Return the parameters that may be identified by instruments, and so perhaps weakly."""
        return [] if self.has_one_root else list(range(dimension))

    def check(self, theta: Array) -> None:  # noqa: B027
        """Raise if what the user gave is found to be wrong at ``theta``."""

    def for_run(self, evaluations: int, theta: Array) -> "Source":
        """Return the same moments, compiled if so many evaluations repay that. No clock may decide."""
        return self

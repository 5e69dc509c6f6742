"""What a regression's equations are given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesel.arguments import Array
from bayesel.models.observations import arrange
from bayesel.posterior.observations import Observations
from bayesel.regression.cells import FactorCells
from bayesel.regression.effect_levels import FittedEffects
from bayesel.regression.index_source import aligned
from bayesel.regression.model_frame import ModelFrame
from bayesel.regression.span import Span, row_shares


@dataclass(frozen=True)
class RegressionData:
    """The arrays of a model frame, with equal rows merged. Matrices are shaped (column, row)."""

    frame: ModelFrame
    design: Array
    instruments: Array  # the design itself, if there are none
    variables: dict[str, Array]  # the response and any others, by role
    observations: Observations
    shares: Array  # each row's weight in a classical estimate, from its count and survey weight
    cells: FactorCells
    effects: FittedEffects | None = None  # if those were partialled out of the arrays
    absorbed_parameters: int = 0  # the effects that are not nested in clusters

    @staticmethod
    def of(frame: ModelFrame) -> "RegressionData":
        design, instruments, variables = frame.design, frame.instruments, frame.variables
        response, *others = variables.values()
        columns = [response, *design, *(instruments if frame.has_instruments else []), *others]
        observations = arrange(len(response), frame.rows.options, columns)
        kept = slice(None) if observations.kept is None else observations.kept
        design = aligned(design[:, kept])
        return RegressionData(
            frame,
            design,
            aligned(instruments[:, kept]) if frame.has_instruments else design,
            {role: values[kept] for role, values in variables.items()},
            observations,
            row_shares(observations.rows, design.shape[1]),
            replace(frame.cells, merged_into=observations.merged_into),
        )

    @property
    def response(self) -> Array:
        return self.variables["response"]

    @property
    def offset(self) -> Array:
        """The offset, which is empty if there is none."""
        return self.variables.get("offset", np.zeros(0))

    @property
    def offset_or_zero(self) -> Array | float:
        return self.variables.get("offset", 0.0)

    @property
    def counts(self) -> Array:
        """How often each row occurs, which its survey weight does not change."""
        counts = self.frame.rows.options.columns.get("counts", np.ones(len(self.frame.rows.positions)))
        merged_into = self.observations.merged_into
        return counts if merged_into is None else np.bincount(merged_into, counts).astype(float)

    @cached_property
    def span(self) -> Span:
        return Span(self.design, self.shares)

    @cached_property
    def moment_span(self) -> Span:
        return Span(self.instruments, self.shares) if self.frame.has_instruments else self.span

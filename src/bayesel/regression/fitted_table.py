"""What a formula model keeps of its table, in order to average predictions over it."""

from dataclasses import dataclass

import pandas as pd

from bayesel.arguments import Array
from bayesel.regression.model_frame import ModelFrame, Reader


@dataclass(frozen=True)
class FittedTable:
    frame: pd.DataFrame  # all the rows, since a lag may look at one that is not used
    offset: Array | None  # if it was given as values
    design_names: list[str]

    @staticmethod
    def of(reader: Reader, frame: ModelFrame) -> "FittedTable":
        """Copy the columns that predictions need, so that a later change to the table alters no result."""
        prediction, offset = frame.prediction, reader.given.get("offset")
        names = [name for expression in prediction.states for name in expression.columns]
        if prediction.lags_within_clusters and prediction.cluster_column is not None:
            names.append(prediction.cluster_column)
        return FittedTable(
            reader.frame[list(dict.fromkeys(names))],  # a copy, which pandas 3 puts off until it is needed
            None if offset is None else offset.copy(),
            frame.names,
        )

"""The package's own warnings and errors."""


class FitWarning(UserWarning):
    """A check on a fit failed. The same text is in ``Fit.problems``."""


class SupportError(ValueError):
    """No point with a positive posterior density was given or found."""


class ResultShapeError(ValueError):
    """A user's function changed the shape of its result. That is a slip, and not the edge of its domain."""


class EstimationError(ValueError):
    """An estimate, interval or test does not exist, or could not be verified."""

"""`Source`, which a new kind of model subclasses."""

from bayesel.posterior.source import Source as Source

"""The likelihoods that a user can name."""

from bayesel.likelihood.empirical import ADJUSTED, EMPIRICAL
from bayesel.likelihood.tilted import TILTED

LIKELIHOODS = {"el": EMPIRICAL, "etel": TILTED, "adjusted": ADJUSTED}

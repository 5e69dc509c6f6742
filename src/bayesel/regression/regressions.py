"""Regressions from a formula."""

from bayesel.regression.glm import glm as glm
from bayesel.regression.iv import iv as iv
from bayesel.regression.quantile import quantile_regression as quantile_regression

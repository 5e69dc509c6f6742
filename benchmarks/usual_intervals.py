"""The 95% intervals that a user of other tools would report: a sandwich one, and a parametric posterior's."""

import numpy as np
import statsmodels.api as sm
from linearmodels import IV2SLS

FAMILIES = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
NONE = (np.nan, np.nan)


def regression_intervals(x, y, column, family, clusters):
    """The sandwich is HC1 or CR1, with Student's t.

    The parametric model has normal errors of one variance, or is the family's own. Under the reference
    prior the first's posterior interval is the classical one, and the others are given their Laplace
    approximation. Clusters get none, since a model that ignored them would be no fair rival.
    """
    model = sm.OLS(y, x) if family == "gaussian" else sm.GLM(y, x, FAMILIES[family])
    if clusters is not None:
        return model.fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True).conf_int()[
            column
        ], NONE
    # statsmodels leaves HC1's factor out of a GLM, so it is applied here.
    robust, rows = model.fit(cov_type="HC0", use_t=True), len(y)
    centre, widening = robust.params[column], np.sqrt(rows / (rows - x.shape[1]))
    return centre + widening * (robust.conf_int()[column] - centre), model.fit().conf_int()[column]


def two_stage_intervals(y, exogenous, x, z):
    return IV2SLS(y, exogenous, x, z).fit(cov_type="robust", debiased=True).conf_int().to_numpy()[-1], NONE

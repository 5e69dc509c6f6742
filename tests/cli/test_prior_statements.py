import re

import numpy as np
import pytest
from scipy import stats

from bayesel.cli.distributions import distribution
from bayesel.cli.priors import Priors
from bayesel.posterior.marginals import Marginal, marginals_of

LEVELS = [0.01, 0.3, 0.9]
MEANINGS = {
    "normal(1, 2)": stats.norm(1, 2),
    "Normal(mu=-1, sigma=1/4)": stats.norm(-1, 0.25),
    "normal(1, 2, lower=0)": stats.truncnorm(-0.5, np.inf, 1, 2),
    "student_t(3, 0, 2.5)": stats.t(3, 0, 2.5),
    "t(4)": stats.t(4),
    "uniform(2, 3)": stats.uniform(2, 1),
    "uniform(1e6, 1000000.5)": stats.uniform(1e6, 0.5),
    "uniform(loc=2, scale=3)": stats.uniform(2, 3),
    "lognormal(1, 0.5)": stats.lognorm(0.5, scale=np.e),
    "half-normal(2)": stats.halfnorm(0, 2),
    "halfcauchy(0, 2.5)": stats.halfcauchy(0, 2.5),
    "exponential(rate=4)": stats.expon(0, 0.25),
    "gamma(2, rate=4)": stats.gamma(2, scale=0.25),
    "inv_gamma(shape=3, scale=2)": stats.invgamma(3, scale=2),
    "beta(2, 5)": stats.beta(2, 5),
    "skewnorm(4, 1, 2)": stats.skewnorm(4, 1, 2),
}


@pytest.mark.parametrize(("text", "meant"), MEANINGS.items())
def test_text_has_its_usual_meaning_and_so_has_what_a_summary_prints(text, meant):
    np.testing.assert_allclose(distribution(text).ppf(LEVELS), meant.ppf(LEVELS), rtol=1e-12)
    printed = marginals_of(meant, "prior")[0].text
    np.testing.assert_allclose(distribution(printed).ppf(LEVELS), meant.ppf(LEVELS), atol=1e-4)


@pytest.mark.parametrize("default", [Marginal.normal(-3, 2.5e7), Marginal.lognormal(2, 0.5)])
def test_a_printed_default_reads_back(default):
    np.testing.assert_allclose(
        marginals_of(distribution(default.text), "prior")[0].quantiles, default.quantiles, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x ~ gamma(2, 3)", "ambiguous; name it with scale= or rate="),
        ("x ~ exponential(2)", "ambiguous"),
        ("x ~ normal(5)", "ambiguous"),
        ("x ~ truncnorm(0, 1, 2, 3)", "lower=..."),
        ("x ~ uniform(3, 2)", "lower must be below upper"),
        ("x ~ normal(0, -1)", "invalid parameters"),
        ("x ~ normal(0, 1, lower=2, upper=1)", "invalid parameters"),
        ("x ~ normal(0, 1, sd=2)", "each given once"),
        ("x ~ normal(mu=0, tau=2)", "its parameters are loc, scale"),
        ("x ~ gamma(2, rate=1, scale=1)", "given twice"),
        ("x ~ normal", "give its parameters"),
        ("x ~ nromal(0, 1)", "Did you mean 'normal'?"),
        ("x ~ poisson(3)", "discrete"),
        ("x ~ flat()", "improper"),
        ("x ~ normal(0, len('a'))", "cannot read"),
        ("x ~ normal(0, 1)(2)", "cannot read"),
        ("x ~ normal(0, 1) + 1", "cannot read"),
        ("x = normal(0, 1)", "must look like"),
        ("", "must look like"),
        ("x ~ t(3); x ~ t(4)", "given twice"),
    ],
)
def test_doubtful_text_is_refused(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Priors([text]).by_name(lambda: ["x"])


def test_a_line_of_priors_names_several_parameters_and_the_rest():
    names = ["poly(x, 2)[1]", "weight, kg", "a", "b", "g[T.~;]"]
    priors = Priors(["poly(x, 2)[1], a, weight, kg ~ t(1); g[T.~;] ~ t(2)", "t(3)"]).by_name(lambda: names)
    assert [priors[name].kwds["df"] for name in names] == [1, 1, 1, 3, 2]

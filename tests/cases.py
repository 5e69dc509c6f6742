"""Posteriors with known answers, and the one harness that every sampler must pass."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from arviz_stats.base import array_stats
from scipy import special, stats
from support import reference, textbook

import bayesel as bel

LEVELS = np.array(reference("posteriors")["levels"])
REFERENCE = reference("posteriors")["cases"]


@dataclass(frozen=True)
class Truth:
    """Quantiles are (parameter, level). Means and sds are None where they do not exist."""

    quantiles: np.ndarray
    mean: np.ndarray | None = None
    sd: np.ndarray | None = None
    correlation: float | None = None  # of the first two parameters
    log_evidence: float | None = None


def errors(draws, truth):
    """Return how many Monte Carlo standard errors each estimate is from the truth."""
    found = {}
    for j, quantiles in enumerate(truth.quantiles):
        x = draws[:, :, j]
        for level, quantile in zip(LEVELS, quantiles, strict=True):
            # The binomial error is a floor: an estimated one is too small when few draws fall in a tail.
            below = (x < quantile).astype(float)
            size = array_stats.ess(below, method="mean") if 0 < below.mean() < 1 else below.size
            found[f"quantile {level} of {j}"] = (below.mean() - level) / np.sqrt(level * (1 - level) / size)
        if truth.mean is not None:
            found[f"mean of {j}"] = _error(x, truth.mean[j])
            found[f"variance of {j}"] = _error((x - truth.mean[j]) ** 2, truth.sd[j] ** 2)
    if truth.correlation is not None:
        standard = (draws[:, :, :2] - truth.mean[:2]) / truth.sd[:2]
        found["correlation"] = _error(standard.prod(axis=2), truth.correlation)
    return found


def _error(values, expected):
    return (values.mean() - expected) / bel.diagnostics.mcse(values)


def least_ess(draws):
    return min(np.min(bel.diagnostics.ess(draws, kind=kind)) for kind in ("bulk", "tail"))


def assert_matches(draws, truth, min_ess=400):
    """A small ESS would make any error pass, so that is checked too."""
    assert least_ess(draws) >= min_ess, f"ESS is only {least_ess(draws):.0f}"
    wrong = {name: round(float(z), 1) for name, z in errors(draws, truth).items() if not abs(z) < 4.5}
    assert not wrong, f"estimates are this many standard errors off: {wrong}"


def truth_of(*marginals, correlation=None):
    mean, sd = np.array([[marginal.mean(), marginal.std()] for marginal in marginals]).T
    moments = (mean, sd) if np.isfinite(sd).all() else (None, None)
    return Truth(np.array([marginal.ppf(LEVELS) for marginal in marginals]), *moments, correlation)


def centred(theta, x):
    return x - theta


def line(theta, x):
    e = x[:, 1] - theta[0] - theta[1] * x[:, 0]
    return np.column_stack([e, e * x[:, 0]])


def median_line(theta, x):
    e = 0.5 - (x[:, 1] < theta[0] + theta[1] * x[:, 0])
    return np.column_stack([e, e * x[:, 0]])


def fertility(theta, x):
    e = x[:, 1] - special.expit(theta[0] + theta[1] * x[:, 0])
    return np.column_stack([e, e * x[:, 0], x[:, 1] - 0.06179])


def mean_variance(theta, x):
    e = x[:, 0] - theta[0]
    return np.column_stack([e, e**2 - theta[1]])


def instrumented(theta, x):
    return (x[:, 0] - theta[0] * x[:, 1]) * x[:, 2]


def cauchy_score(theta, x):
    e = x - theta
    return e / (1 + e**2)


MOMENTS = {
    "four_points": centred,
    "precip_mean": centred,
    "cars_line": line,
    "cars_line_etel": line,
    "fertility": fertility,
    "skewed_mean_variance": mean_variance,
    "cars_median_line": median_line,
    "weak_instrument": instrumented,
    "cauchy_score_modes": cauchy_score,
}


def reference_data(name):
    """Return a case's rows, and their counts or None."""
    if "data" in REFERENCE[name]:
        return np.array(REFERENCE[name]["data"]), None
    table = bel.datasets.load(name.split("_")[0])
    if name == "fertility":
        return table[["child", "birth"]].to_numpy(), table["count"].to_numpy()
    return table.select_dtypes("number").to_numpy(), None


def reference_truth(name):
    case = REFERENCE[name]
    return Truth(*(np.array(case[key]) for key in ("quantiles", "mean", "sd")), None, case["log_evidence"])


def reference_model(name, **options):
    case, (data, counts) = REFERENCE[name], reference_data(name)
    prior = stats.norm(*np.transpose(case["normal_prior_mean_sd"]))
    given = {"initial": case["initial"], "prior": prior, "likelihood": case["likelihood"], "counts": counts}
    return textbook.Model(MOMENTS[name], data, **given | options)


def truth_of_points(points, log_weights):
    weights = np.exp(log_weights - log_weights.max())
    points, weights = points[weights > 0], weights[weights > 0] / weights.sum()
    quantiles = []
    for x in points.T:
        values, index = np.unique(x, return_inverse=True)
        masses = np.bincount(index, weights)
        quantiles.append(np.interp(LEVELS, np.cumsum(masses) - masses / 2, values))
    mean = weights @ points
    return Truth(
        np.array(quantiles),
        mean,
        np.sqrt(weights @ (points - mean) ** 2),
        None,
        special.logsumexp(log_weights),
    )


def by_quadrature(model, *ranges, size):
    """Integrate a posterior on a midpoint grid, which shares nothing with the samplers."""
    axes = [low + (np.arange(size) + 0.5) * (high - low) / size for low, high in ranges]
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(ranges))
    cell = np.prod([(high - low) / size for low, high in ranges])
    return truth_of_points(points, model.evaluator().values(points) + np.log(cell))


def _through(feature, x, inverse, prior_sd, initial, count=2_000_000):
    """A model whose one moment is x - feature(theta), and its truth by sampling the feature instead.

    ``inverse(value, rng)`` returns parameters with that feature, and their log weights.
    """
    model = textbook.Model(lambda theta, x: x - feature(theta), x, initial, prior=stats.norm(0, prior_sd))
    rng, reach = np.random.default_rng(0), 6 * x.std() / np.sqrt(len(x))
    grid = np.linspace(x.mean() - reach, x.mean() + reach, 2001)
    log_likelihood = np.array([bel.empirical_likelihood(x - value).log_ratio for value in grid])
    values = rng.uniform(grid[0], grid[-1], count)
    points, log_weights = inverse(values, rng)
    log_weights = log_weights + np.interp(values, grid, np.maximum(log_likelihood, -1e3))
    log_weights += stats.norm(0, prior_sd).logpdf(points).sum(axis=1) + np.log(2 * reach / count)
    return model, truth_of_points(points, log_weights)


def _clusters(centres, sizes, initial, prior_sd):
    rng = np.random.default_rng(3)
    x = np.concatenate([rng.normal(centre, 0.5, size) for centre, size in zip(centres, sizes, strict=True)])
    model = textbook.Model(cauchy_score, x, [initial], prior=stats.norm(0, prior_sd))
    return model, by_quadrature(model, (-3 * prior_sd, 3 * prior_sd), size=60_000)


def _mirrored(dimension, rows):
    """Independent columns would not factorise, so each moment has rows of its own."""
    rng, parts = np.random.default_rng(4), []
    x = rng.normal(4, 1, (rows, dimension))
    for column in x.T:
        single = textbook.Model(lambda theta, x: x - theta**2, column, [2.0], prior=stats.norm(0.3, 3))
        parts.append(by_quadrature(single, (-3, 3), size=30_000))
    own = np.repeat(np.eye(dimension), rows, axis=0)
    model = textbook.Model(
        lambda theta, x: (x[:, None] - theta**2) * own,
        x.T.ravel(),
        np.full(dimension, 2.0),
        prior=stats.norm(0.3, 3),
    )
    joined = (np.concatenate([getattr(part, name) for part in parts]) for name in ("quantiles", "mean", "sd"))
    return model, Truth(*joined, None, sum(part.log_evidence for part in parts))


def _periodic():
    x = np.random.default_rng(5).normal(0.3, 0.5, 60)
    model = textbook.Model(lambda theta, x: x - np.sin(theta), x, [0.3], prior=stats.norm(0, 5))
    return model, by_quadrature(model, (-30, 30), size=60_000)


def _straight_ridge(dimension):
    def inverse(total, rng):
        free = rng.normal(0, 3, (total.size, dimension - 1))
        return np.column_stack([free, total - free.sum(axis=1)]), -stats.norm(0, 3).logpdf(free).sum(axis=1)

    return _through(np.sum, np.random.default_rng(6).normal(2, 1, 200), inverse, 3, np.ones(dimension))


def _hyperbola():
    def inverse(product, rng):
        first = rng.choice([-1, 1], product.size) * np.exp(rng.uniform(-4, 4, product.size))
        return np.column_stack([first, product / first]), np.full(product.size, np.log(16))

    return _through(np.prod, np.random.default_rng(7).normal(2, 1, 100), inverse, 3, [1, 2])


def _sphere(dimension):
    def inverse(squared, rng):
        directions = stats.uniform_direction(dimension).rvs(squared.size, random_state=rng)
        area = dimension / 2 * np.log(np.pi) - special.gammaln(dimension / 2)
        return directions * np.sqrt(squared)[:, None], area + (dimension / 2 - 1) * np.log(squared)

    x = np.random.default_rng(8).normal(4, 2, 50)
    return _through(lambda theta: theta @ theta, x, inverse, 3, np.ones(dimension))


def _ten_rows(dimension):
    """The support is a small polytope, so uniform points in its box give the truth."""
    rng = np.random.default_rng(9)
    x = rng.exponential(size=(10, dimension))
    model = textbook.Model(centred, x, np.zeros(dimension), prior=stats.norm(0, 10))
    proposal = stats.multivariate_t(x.mean(axis=0), np.cov(x.T) / 10, df=4, seed=1)
    points = proposal.rvs(300_000)
    log_weights = model.evaluator().values(points) - proposal.logpdf(points) - np.log(len(points))
    return model, truth_of_points(points, log_weights)


def _ten_row_line():
    rng = np.random.default_rng(10)
    x = rng.lognormal(size=10)
    data = np.column_stack([x, 1 + x + x * rng.standard_t(3, 10)])
    model = textbook.Model(line, data, [0, 0], prior=stats.norm(0, 10))
    return model, by_quadrature(model, (-25, 25), (-25, 25), size=700)


def _two_normals():
    def log_density(x):
        return np.logaddexp(np.log(0.7) - 0.5 * x[0] ** 2, np.log(0.3 / 0.3) - 0.5 * ((x[0] - 25) / 0.3) ** 2)

    density = bel.Density(log_density, [0.0])
    return density, by_quadrature(density, (-10, 30), size=40_000)


def _oblique_modes(dimension):
    """No axis through either mode comes near the other, and the density underflows between them."""
    far = np.resize([40.0, -40.0], dimension)

    def log_density(x):
        total = 0.4 * np.exp(-0.5 * x @ x) + 0.6 * np.exp(-0.5 * (x - far) @ (x - far))
        return np.log(total) if total > 0 else -np.inf

    rng, count = np.random.default_rng(12), 1_000_000
    points = rng.normal(size=(count, dimension)) + np.outer(rng.random(count) < 0.6, far)
    log_weights = np.full(count, 0.5 * dimension * np.log(2 * np.pi) - np.log(count))
    return bel.Density(log_density, np.zeros(dimension)), truth_of_points(points, log_weights)


def _crossing_lines():
    rng = np.random.default_rng(3)
    x = rng.normal(size=100)
    y = np.where(np.arange(100) % 2, 3 + 4 * x, -3 - 2 * x) + 0.4 * rng.normal(size=100)

    def moments(theta, data):
        e = cauchy_score(theta[0] + theta[1] * data[:, 0], data[:, 1])
        return np.column_stack([e, e * data[:, 0]])

    model = textbook.Model(moments, np.column_stack([x, y]), [0, 0], prior=stats.norm(0, 10))
    return model, by_quadrature(model, (-6, 6), (-6, 7), size=300)


def _banana():
    density = bel.Density(lambda x: -0.5 * (x[0] / 2) ** 2 - 2 * (x[1] - 0.5 * x[0] ** 2) ** 2, [0.0, 0.0])
    rng = np.random.default_rng(11)
    first = rng.normal(0, 2, 2_000_000)
    points = np.column_stack([first, rng.normal(0.5 * first**2, 0.5)])
    return density, truth_of_points(points, np.full(first.size, np.log(2 * np.pi / first.size)))


def _scipy(distribution):
    return bel.Density(distribution), truth_of(distribution)


def _correlated_normal():
    sd = np.array([1.0, 20.0, 0.05])
    correlation = np.array([[1, 0.9, -0.3], [0.9, 1, -0.2], [-0.3, -0.2, 1]])
    target = bel.Density(stats.multivariate_normal([1, -50, 0], correlation * np.outer(sd, sd)))
    return target, truth_of(*map(stats.norm, [1, -50, 0], sd), correlation=0.9)


CASES = {
    **{name: lambda name=name: (reference_model(name), reference_truth(name)) for name in REFERENCE},
    "modes_from_left": lambda: (
        reference_model("cauchy_score_modes", initial=[-3.8]),
        reference_truth("cauchy_score_modes"),
    ),
    "modes_from_middle": lambda: (
        reference_model("cauchy_score_modes", initial=[0.1]),
        reference_truth("cauchy_score_modes"),
    ),
    "modes_close": lambda: _clusters([-2, 2], [20, 20], 2, 10),
    "modes_far": lambda: _clusters([-20, 20], [20, 20], 20, 30),
    "modes_very_far": lambda: _clusters([-50, 50], [25, 25], 0, 100),
    "modes_uneven": lambda: _clusters([-9, 0, 14], [30, 15, 25], 14, 10),
    "modes_periodic": _periodic,
    "mirrored_1": lambda: _mirrored(1, 500),
    "mirrored_3": lambda: _mirrored(3, 40),
    "mirrored_5": lambda: _mirrored(5, 20),
    "ridge_2": lambda: _straight_ridge(2),
    "ridge_5": lambda: _straight_ridge(5),
    "hyperbola": _hyperbola,
    "circle": lambda: _sphere(2),
    "sphere": lambda: _sphere(3),
    "ten_rows_3": lambda: _ten_rows(3),
    "ten_rows_5": lambda: _ten_rows(5),
    "ten_row_line": _ten_row_line,
    "cauchy": lambda: _scipy(stats.cauchy()),
    "lognormal": lambda: _scipy(stats.lognorm(0.7)),
    "gamma": lambda: _scipy(stats.gamma(0.5)),
    "beta": lambda: _scipy(stats.beta(0.5, 3, loc=2, scale=5)),
    "bounded": lambda: _scipy(stats.beta(1.5, 3, loc=2, scale=5)),
    "correlated_normal": _correlated_normal,
    "hidden_exponential": lambda: (
        bel.Density(lambda x: -x[0] if x[0] > 0 else -np.inf, [1.0]),
        truth_of(stats.expon()),
    ),
    "hidden_box": lambda: (
        bel.Density(lambda x: 0.0 if 0 < x[0] < 1 and 0 < x[1] < 100 else -np.inf, [0.9, 3.0]),
        truth_of(stats.uniform(), stats.uniform(0, 100), correlation=0.0),
    ),
    "two_cauchys": lambda: (
        bel.Density(lambda x: -np.log1p(x * x).sum(), [3.0, 0.0]),
        truth_of(stats.cauchy(), stats.cauchy()),
    ),
    "two_normals": _two_normals,
    "oblique_modes": lambda: _oblique_modes(2),
    "crossing_lines": _crossing_lines,
    "banana": _banana,
}


@cache
def case(name):
    """Return a target and its `Truth`."""
    return CASES[name]()

"""Posteriors whose mass a search by height would miss, each with an answer that needs no sampler."""

import itertools

import numpy as np
import pandas as pd
from cases import LEVELS, Truth, truth_of, truth_of_points
from scipy import special, stats
from support import textbook

import bayesel as bel

SPIKE, SLAB = 0.001, 10.0


def _log_normal(x, sd):
    return -0.5 * (x / sd) ** 2 - np.log(sd) - 0.5 * np.log(2 * np.pi)


def _on_grid(model, grid):
    """Integrate over one parameter, on points of any spacing."""
    grid = np.unique(grid)
    values = np.array([model.log_posterior([x]) for x in grid])
    return truth_of_points(grid[:, None], values + np.log(np.gradient(grid)))


def spike_and_slab(place=0.0, errors=3.5, initial=1.0):
    x = np.random.default_rng(0).normal(size=200)
    x += place + errors * x.std() / np.sqrt(200) - x.mean()

    def prior(theta):
        offset = theta[0] - place
        return np.logaddexp(_log_normal(offset, SPIKE), _log_normal(offset, SLAB)) - np.log(2)

    model = bel.Model(lambda theta, x: x - theta, x, [initial], prior=prior)
    return model, _on_grid(model, place + np.append(np.linspace(-1, 1, 4001), np.linspace(-0.01, 0.01, 2001)))


def selection(predictors=10, correlation=0.3):
    """The truth sums over every set of predictors, with importance sampling within each."""
    rng, slab = np.random.default_rng(1), 1.0
    x = np.sqrt(1 - correlation) * rng.normal(size=(200, predictors))
    x += np.sqrt(correlation) * rng.normal(size=(200, 1)) + 2
    y = x[:, :4] @ [1, 0.25, 0.2, 0.15] + rng.normal(size=200)

    def prior(theta):
        either = np.logaddexp(_log_normal(theta[1:], SPIKE), _log_normal(theta[1:], slab)) - np.log(2)
        return either.sum() + _log_normal(theta[0], SLAB)

    table = pd.DataFrame(x).add_prefix("x")
    model = textbook.glm("y ~ " + " + ".join(table.columns), table.assign(y=y), prior=prior)
    design, normals = np.column_stack([np.ones(200), x]), []
    for included in itertools.product([SPIKE, slab], repeat=predictors):
        sds = np.array([SLAB, *included])
        covariance = np.linalg.inv(design.T @ design + np.diag(sds**-2))
        centre = covariance @ design.T @ y
        log_mass = 0.5 * (centre @ design.T @ y + np.linalg.slogdet(covariance)[1]) - np.log(sds).sum()
        normals.append((log_mass, sds, centre, covariance))
    shares = special.softmax([0.8 * log_mass for log_mass, *_ in normals])
    points, log_weights, likelihood = [], [], model.likelihood_evaluator()
    for share, (_, sds, centre, covariance) in zip(shares, normals, strict=True):
        proposal, count = stats.multivariate_t(centre, 1.1 * covariance, 15, seed=rng), int(3e5 * share) + 2
        points.append(drawn := proposal.rvs(count))
        log_prior = _log_normal(drawn, sds).sum(axis=1) - predictors * np.log(2)
        log_weights.append(likelihood.values(drawn) + log_prior - proposal.logpdf(drawn) - np.log(count))
    return model, truth_of_points(np.vstack(points), np.concatenate(log_weights))


def mirrors(dimension, squared, build=textbook.Model):
    """The first parameters enter by their squares. The truth reflects an importance sample of one mode."""
    rng = np.random.default_rng(2)
    x, powers = rng.normal(4, 1, (400, dimension)), np.where(np.arange(dimension) < squared, 2, 1)
    model = build(lambda theta, x: x - theta**powers, x, np.ones(dimension), prior=stats.norm(0, 5))
    slopes = np.where(powers == 2, 4.0, 1.0)
    shape = 1.05 * np.cov(x.T) / 400 / np.outer(slopes, slopes)
    proposal = stats.multivariate_t(x.mean(axis=0) ** (1 / powers), shape, 50, seed=rng)
    points = proposal.rvs(60_000)
    values = np.array([model.log_posterior(point) for point in points])
    log_weights = values - proposal.logpdf(points) + squared * np.log(2) - np.log(2 * len(points))
    points[:, :squared] *= rng.choice([-1, 1], (len(points), squared))
    reflected = points * np.where(powers == 2, -1, 1)
    return model, truth_of_points(np.vstack([points, reflected]), np.tile(log_weights, 2))


def label_switching(components):
    """The moments are power sums of the parameters, which any order of them meets."""
    rng, powers = np.random.default_rng(3), np.arange(1, components + 1)
    centres = np.linspace(-1, 1, components)
    x = (centres[:, None] ** powers).sum(axis=0) + 0.05 * rng.normal(size=(100, components))
    model = textbook.Model(
        lambda theta, x: x - (theta[:, None] ** powers).sum(axis=0), x, centres, prior=stats.norm(0, 2)
    )
    inverse = np.linalg.inv(powers[:, None] * centres ** (powers[:, None] - 1))
    centre = centres + inverse @ (x.mean(axis=0) - (centres[:, None] ** powers).sum(axis=0))
    proposal = stats.multivariate_t(centre, 1.2 * inverse @ np.cov(x.T) @ inverse.T / 100, 8, seed=rng)
    points = proposal.rvs(100_000)
    points = points[(np.diff(points) > 0).all(axis=1)]
    log_weights = model.evaluator().values(points) - proposal.logpdf(points) - np.log(100_000)
    every_turn = np.vstack([np.roll(points, shift, axis=1) for shift in range(components)])
    return model, truth_of_points(every_turn, np.tile(log_weights + special.gammaln(components), components))


def tiny_scale(low=-1000, high=1000):
    x = 1e-12 * np.random.default_rng(4).normal(3, 1, 100)
    model = textbook.Model(lambda theta, x: x - theta, x, [0.0], prior=stats.uniform(low, high - low))
    return model, _on_grid(model, np.linspace(2e-12, 4e-12, 2001))


def funnel(dimension):
    """Neal's. The other parameters' tails are too long for their variances to be tested."""

    def log_density(x):
        return -(x[0] ** 2) / 18 - 0.5 * (x[1:] @ x[1:]) * np.exp(-x[0]) - 0.5 * (dimension - 1) * x[0]

    rng = np.random.default_rng(5)
    others = np.quantile(np.exp(rng.normal(0, 1.5, 2_000_000)) * rng.normal(size=2_000_000), LEVELS)
    quantiles = np.vstack([truth_of(stats.norm(0, 3)).quantiles, others])
    log_evidence = np.log(3) + 0.5 * dimension * np.log(2 * np.pi)
    return bel.Density(log_density, np.zeros(dimension)), Truth(quantiles, log_evidence=log_evidence)


def narrow_inside_wide(dimension):
    def log_density(x):
        return np.logaddexp(_log_normal(x, 1.0).sum(), _log_normal(x - 30, 100.0).sum()) - np.log(2)

    rng, count = np.random.default_rng(6), 500_000
    noise = rng.normal(size=(count, dimension))
    points = np.where(rng.random((count, 1)) < 0.5, noise, 30 + 100 * noise)
    return bel.Density(log_density, np.zeros(dimension)), truth_of_points(
        points, np.full(count, -np.log(count))
    )


def _hierarchical_prior(theta):
    """For a mean, a log scale with a half-normal prior on the scale, and then the groups."""
    scale = np.exp(theta[1])
    own = _log_normal(theta[0], 5.0) + _log_normal(scale, 2.0) + np.log(2) + theta[1]
    return own + _log_normal(theta[2:] - theta[0], scale).sum()


def _hierarchy_truth(grid, log_likelihoods):
    """Given the mean and the scale the groups are independent, and each is an integral over ``grid``."""
    means, log_scales = np.linspace(-4, 4, 641), np.linspace(-12, 2.5, 146)
    likelihoods, step, joint = np.exp(log_likelihoods), grid[1] - grid[0], []
    edges = np.add.outer(-means, np.append(grid, grid[-1] + step) - step / 2)
    for log_scale in log_scales:
        cells = np.diff(special.ndtr(edges / np.exp(log_scale)))
        groups = cells @ likelihoods.T + 1e-300
        own = _log_normal(means, 5.0) + _log_normal(np.exp(log_scale), 2.0) + np.log(2) + log_scale
        joint.append(own + np.log(groups).sum(axis=1))
    points = np.stack(np.meshgrid(means, log_scales), axis=-1).reshape(-1, 2)
    cell = (means[1] - means[0]) * (log_scales[1] - log_scales[0])
    return truth_of_points(points, np.ravel(joint) + np.log(cell))


def hierarchy(groups, spread=0.5):
    """Normal data with known errors, as a density in the centred form."""
    rng, grid = np.random.default_rng(7), np.linspace(-8, 8, 1281)
    y = rng.normal(0, np.hypot(spread, 1), groups)
    density = bel.Density(
        lambda theta: _hierarchical_prior(theta) + _log_normal(y - theta[2:], 1.0).sum(), np.zeros(groups + 2)
    )
    return density, _hierarchy_truth(grid, _log_normal(np.subtract.outer(y, grid), 1.0))


def grouped_means(groups, rows=15, spread=0.3):
    """Each group's mean has rows of its own, so the empirical likelihood is a product over the groups."""
    rng, grid = np.random.default_rng(8), np.linspace(-8, 8, 1281)
    y = rng.normal(0, spread, (groups, 1)) + 1.5 * rng.normal(size=(groups, rows))
    own = np.repeat(np.eye(groups), rows, axis=0)
    model = textbook.Model(
        lambda theta, y: own * (y[:, None] - theta[2:]),
        y.ravel(),
        np.zeros(groups + 2),
        prior=_hierarchical_prior,
    )
    singles = [textbook.mean(row).likelihood_evaluator().values(grid[:, None]) for row in y]
    return model, _hierarchy_truth(grid, np.array(singles))


CASES = {
    "spike": spike_and_slab,
    "spike_from_inside": lambda: spike_and_slab(initial=0.0),
    "spike_at_estimate": lambda: spike_and_slab(errors=0.5),
    "spike_off_zero": lambda: spike_and_slab(place=0.3137),
    "selection_5": lambda: selection(5),
    "selection_10": selection,
    **{f"one_mirror_{d}": lambda d=d: mirrors(d, 1, bel.Model) for d in (4, 8, 12, 20)},
    "all_mirrors_8": lambda: mirrors(8, 8, bel.Model),
    "all_mirrors_20": lambda: mirrors(20, 20),
    "labels_4": lambda: label_switching(4),
    "labels_5": lambda: label_switching(5),
    "tiny_scale": tiny_scale,
    "tiny_scale_lopsided": lambda: tiny_scale(-3, 1000),
    "funnel_2": lambda: funnel(2),
    "funnel_10": lambda: funnel(10),
    "narrow_inside_wide": lambda: narrow_inside_wide(8),
    **{f"hierarchy_{groups}": lambda groups=groups: hierarchy(groups) for groups in (8, 20, 50)},
    **{f"grouped_means_{groups}": lambda groups=groups: grouped_means(groups) for groups in (8, 20)},
}

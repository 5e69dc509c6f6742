"""Chains with known properties, made without the package's samplers. Each has shape (chain, draw)."""

import numpy as np
from scipy import signal, stats


def autoregressive(generator, correlation, chains=4, draws=1000):
    """Stationary N(0, 1) chains whose autocorrelation time is (1 + correlation) / (1 - correlation)."""
    noise = generator.normal(size=(chains, draws))
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1.0], [1.0, -correlation], noise)


def holding(generator, values, stay):
    """Keep the previous value with probability ``stay``, as a Metropolis chain does."""
    steps = np.where(generator.random(values.shape) < stay, 0, np.arange(values.shape[1]))
    return np.take_along_axis(values, np.maximum.accumulate(steps, axis=1), axis=1)


def with_margin(normal_chains, distribution):
    """Give N(0, 1) chains another marginal distribution."""
    return distribution.ppf(stats.norm.cdf(normal_chains))


def independence(generator, target, proposal, chains, draws):
    """Independence Metropolis-Hastings chains, each started from the proposal."""
    values = proposal.rvs(size=(draws, chains), random_state=generator)
    weights = target.logpdf(values) - proposal.logpdf(values)
    slack = generator.exponential(size=values.shape)
    for step in range(1, draws):
        stay = weights[step] + slack[step] < weights[step - 1]
        values[step, stay], weights[step, stay] = values[step - 1, stay], weights[step - 1, stay]
    return values.T


def normal_random_walk(generator, scale, chains, draws):
    """Stationary random-walk Metropolis chains on N(0, 1)."""
    values = generator.normal(size=(draws, chains))
    slack = generator.exponential(size=values.shape)
    for step in range(1, draws):
        current = values[step - 1]
        proposed = current + scale * values[step]
        values[step] = np.where((proposed**2 - current**2) / 2 < slack[step], proposed, current)
    return values.T

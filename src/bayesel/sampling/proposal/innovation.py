"""Tunes the autoregressive sampler, from a mixture that is too poor for independent proposals."""

import math
from dataclasses import replace

import numpy as np

from bayesel.arguments import Array
from bayesel.optimize.explorer import Explorer
from bayesel.samplers.autoregressive import Autoregressive
from bayesel.samplers.mixture import Mixture
from bayesel.sampling.proposal.fitting import FittedProposal
from bayesel.sampling.proposal.importance import WeightedSample
from bayesel.sampling.proposal.mixture_fit import refitted
from bayesel.sampling.proposal.population import pilot, with_enough_steps

_PILOTS = 32
# The steps to a draw in each round of tuning. Later rounds are longer, since they also refit the mixture.
_ROUNDS = (1, 1, 2, 4, 8, 16)
_STEPS_TO_REFIT = 4
# The innovation follows the acceptance rate's ratio to its goal, within these limits and to this power.
_RATIOS, _DAMPING = (0.3, 2.0), 0.7
_LARGEST = 2.0  # Even the shortest proposals are then wholly fresh.
_ACCEPTANCE, _STEPS_FOR_A_PARAMETER = 0.25, 1.6


def fit_autoregressive(
    explorer: Explorer, proposal: FittedProposal, most_steps: int
) -> tuple[Autoregressive, Array] | None:
    """Return the sampler and some points of the posterior, or None if a draw would take too many steps."""
    core, points, innovation = proposal.core, proposal.sample.shuffled(explorer.rng)[:_PILOTS], 0.5
    for steps in _ROUNDS:
        traces, acceptance = pilot(explorer, Autoregressive(core, innovation, steps), points)
        points = traces[:, -1]
        ratio = float(np.clip(acceptance / _ACCEPTANCE, *_RATIOS))
        innovation = min(innovation * ratio**_DAMPING, _LARGEST)
        if steps >= _STEPS_TO_REFIT and len(core) == 1:
            core = _refitted(core, traces.reshape(-1, points.shape[1]))
    # Short trials miss the rare points at which a chain sticks, so the steps have a floor.
    fewest = min(math.ceil(_STEPS_FOR_A_PARAMETER * points.shape[1]), most_steps)
    return with_enough_steps(explorer, Autoregressive(core, innovation, fewest), points, most_steps)


def _refitted(core: Mixture, points: Array) -> Mixture:
    """A root of step functions is off the posterior's centre by a good part of its width."""
    centred = replace(core, centres=points.mean(axis=0)[None])
    equal = np.full(len(points), 1 / len(points))
    return refitted(centred, WeightedSample(points, equal, equal), 1)

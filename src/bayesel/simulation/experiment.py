"""Runs and measures the chains of a proposal study, as independent jobs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from bayesel import costs
from bayesel.arguments import Array
from bayesel.parallel.backends import Pool
from bayesel.parallel.dispatch import run_all
from bayesel.parallel.turns import taking_turns
from bayesel.parallel.workers import Workers
from bayesel.posterior.evaluator import Tally, Tuning
from bayesel.posterior.target import Target
from bayesel.samplers.base import Chain, Walker
from bayesel.samplers.independence import ProposalChain
from bayesel.sampling.run import Run
from bayesel.sampling.seeds import stream
from bayesel.simulation.families import ProposalFamily, ScaledProposal
from bayesel.simulation.measures import Measures, Truth


@dataclass(frozen=True)
class Experiment:
    """All that a job needs. Replicate k has the same random numbers at every scale, in whatever job."""

    target: Target
    tuning: Tuning
    kind: str
    family: ProposalFamily
    origin: Array  # a random walk starts one step from here
    dropped: dict[int, int]  # burn-in by length; shorter runs are the beginnings of the longest
    replicates: int
    seed: int
    truth: Truth
    own_loss: Callable[[Array], float] | None

    def measure(self, scales: Sequence[float], names: Sequence[str]) -> tuple[Array, Tally]:
        """Return the named measures as (scale, replicate, length, name), and how evaluations ended."""
        replicates = range(self.replicates)
        jobs = [
            partial(self._job, scale, replicates[first : first + costs.REPLICATES_IN_A_JOB], names)
            for scale in scales
            for first in replicates[:: costs.REPLICATES_IN_A_JOB]
        ]
        blocks, tallies = zip(*run_all(jobs, Pool.chosen()), strict=True)
        total = Tally()
        for tally in tallies:
            total.add(tally)
        return np.concatenate(blocks).reshape(len(scales), self.replicates, len(self.dropped), -1), total

    def _job(self, scale: float, replicates: range, names: Sequence[str]) -> tuple[Array, Tally]:
        proposal, results = self.family.at(scale), []
        with taking_turns(self.target), Workers(self.target) as workers:
            workers.tune(replace(self.tuning, unconstrained=False))
            for replicate in replicates:
                chain = self._chain(workers, proposal, stream(self.seed, replicate + 1))
                run = Run(workers, [chain], max(self.dropped))
                run.complete(lambda: None)
                draws, statistics = run.results()
                for length, dropped in self.dropped.items():
                    accepted = statistics["acceptance"][0, 1:length]
                    measures = Measures(draws[0, :length], dropped, accepted, self.truth, self.own_loss)
                    results.append([getattr(measures, name)() for name in names])
        return np.array(results, dtype=float), workers.tally

    def _chain(self, workers: Workers, proposal: ScaledProposal, rng: Generator) -> Chain:
        # A stream of its own, so that a search for a start leaves the common random numbers in step.
        walker = Walker(position=self._start(workers, proposal, rng.spawn(1)[0]), warmup=0)
        return ProposalChain(walker, proposal, rng, self.kind == "random_walk", max(self.dropped))

    def _start(self, workers: Workers, proposal: ScaledProposal, rng: Generator) -> Array:
        """Return the first proposal in the support, or else the origin."""
        for count in (1, 10, 100):
            points = proposal.draw(count, rng) + (self.origin if self.kind == "random_walk" else 0.0)
            if (inside := workers.values(points) > -math.inf).any():
                return points[inside.argmax()]
        if self.kind == "independence" and not proposal.log_density(self.origin[None])[0] > -math.inf:
            raise ValueError(f"at scale {proposal.scale:g} the proposal misses the target's support")
        return self.origin.copy()

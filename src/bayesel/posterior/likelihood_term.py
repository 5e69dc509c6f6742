"""The compiled log likelihood of the parameters: moments, one solve, and the gradient."""

import math

import numpy as np

from bayesel import costs
from bayesel.arguments import Array
from bayesel.compiled.algebra import add_product, add_scaled, copy, dot, flat, rescale, row_of
from bayesel.compiled.blocks import BLOCK, combine_rows
from bayesel.compiled.jit import kernel
from bayesel.compiled.routine import Routine, routine, run
from bayesel.compiled.struct import Matrix, Struct, Vector, segment
from bayesel.likelihood.dual import (
    COTANGENT,
    OUTSIDE_HULL,
    SOLVED,
    TOTALS,
    UNDEFINED,
    VALUE,
    Dual,
    aligned_empty,
)
from bayesel.likelihood.record import Likelihood
from bayesel.likelihood.solve import new_dual, solver
from bayesel.posterior.assembly import Assembly, assemble, disassemble
from bayesel.posterior.callbacks import Call, Callbacks, attempt
from bayesel.posterior.differences import add_differences
from bayesel.posterior.rows import Rows
from bayesel.posterior.shards import sharded_sweep
from bayesel.posterior.source import MomentBuffers, Source


class LikelihoodTerm(Struct):
    """The steps from the parameters to the dual problem, and their reverses for the gradient."""

    buffers: MomentBuffers
    fill: Routine  # the source's moments
    pull_back: Routine
    assemble: Routine  # weights, clusters and blocks
    disassemble: Routine
    dual: Dual
    solve: Routine
    sweep: Routine  # keeps alive what the dual borrows
    inverse_temperature: float
    # Points with fewer independent moments are impossible: moments that vanish are met by any weights.
    least_rank: int = 0
    task: int = VALUE  # any other is `Evaluator` asking for weights, totals or a whitening
    # The multiplier's first guess is linear in the parameters. It has no memory of earlier
    # points, so the density is a function of position alone, on any thread and after any restart.
    anchor: Vector  # the parameters at a mode
    anchor_multiplier: Vector
    multiplier_slopes: Matrix
    offset: Vector


def new_likelihood_term(
    source: Source, rows: Rows, known: Array, likelihood: Likelihood, callbacks: Callbacks
) -> LikelihoodTerm:
    """Allocate a workspace. ``known`` holds the moments that do not depend on the parameters, one a row."""
    dimension, moments = callbacks.call.theta.size, source.moments + len(known)
    dual = new_dual(moments, likelihood.objective)
    dual.counts, dual.total_count = rows.counts, rows.total_count
    dual.adjustment = likelihood.adjustment(rows.total_count)
    dual.by_observation = np.empty((2, rows.observations))
    buffers = MomentBuffers(
        call=callbacks.call,
        values=aligned_empty(source.moments, source.rows)
        if source.instruments is None
        else source.instruments,
        factors=aligned_empty(1, 0 if source.instruments is None else source.rows)[0],
        by_observation=np.empty((2, source.rows)) if rows.starts.size else dual.by_observation,
        by_moment=dual.by_moment,
    )
    forward, backward = Routine(), Routine()
    dual.values, dual.factors = buffers.values, buffers.factors
    if rows.changes_moments or len(known):
        dual.values, dual.factors = aligned_empty(moments, rows.observations), np.zeros(0)
        assembly = _assembly(buffers, rows, dual.values[: source.moments], dual.by_observation)
        forward, backward = assemble(assembly), disassemble(assembly)
    if len(known):
        constants = MomentBuffers(
            call=callbacks.call,
            values=known,
            factors=np.zeros(0),
            by_observation=buffers.by_observation,
            by_moment=buffers.by_moment,
        )
        assemble(_assembly(constants, rows, dual.values[source.moments :], dual.by_observation))()
    fill, pull_back = source.bind(buffers, callbacks)
    sweep, shards = sharded_sweep(dual, likelihood.objective, callbacks)
    if dual.values is buffers.values:
        buffers.share_values_with([dual, *shards])
    dual.sweep_rows = sweep.borrowed()
    return LikelihoodTerm(
        sweep=sweep,
        buffers=buffers,
        fill=fill,
        pull_back=pull_back,
        assemble=forward,
        disassemble=backward,
        dual=dual,
        solve=solver(dual),
        inverse_temperature=likelihood.inverse_temperature,
        anchor=np.zeros(dimension),
        anchor_multiplier=np.zeros(moments),
        multiplier_slopes=np.zeros((moments, dimension)),
        offset=np.zeros(dimension),
    )


def _assembly(buffers: MomentBuffers, rows: Rows, values: Array, by_observation: Array) -> Assembly:
    return Assembly(
        buffers=buffers,
        weights=rows.weights,
        members=rows.members,
        starts=rows.starts,
        stops=rows.stops,
        weighted=np.empty(buffers.values.shape[1]),
        windows=np.empty(
            buffers.values.shape[1] if rows.block_scale < 1 / costs.OVERLAP_WORTH_RUNNING_SUMS else 0
        ),
        values=values,
        by_observation=by_observation,
    )


@routine
def log_likelihood(term: LikelihoodTerm) -> None:
    """Leave the outcome and the value in ``term.dual``, and add the gradient if that is wanted."""
    dual, call = term.dual, term.buffers.call
    term.buffers.is_impossible = False
    if not attempt(term.fill, call):
        dual.status = UNDEFINED
        return
    if term.buffers.is_impossible:
        dual.status, dual.log_ratio = OUTSIDE_HULL, -math.inf
        return
    run(term.assemble)
    copy(call.theta, term.offset)
    add_scaled(-1.0, term.anchor, term.offset)
    copy(term.anchor_multiplier, dual.multiplier)
    add_product(1.0, term.multiplier_slopes, term.offset, dual.multiplier)
    dual.task = COTANGENT if call.wants_gradient else term.task
    dual.status, dual.log_ratio, dual.floor = SOLVED, 0.0, call.floor / term.inverse_temperature
    run(term.solve)
    if dual.status == SOLVED and dual.task < TOTALS and dual.rebased and dual.rank < term.least_rank:
        dual.status, dual.log_ratio = OUTSIDE_HULL, -math.inf
    dual.log_ratio *= term.inverse_temperature
    if call.wants_gradient and dual.status == SOLVED:
        term.buffers.terms = dual.terms
        rescale(term.inverse_temperature, flat(dual.by_moment))
        run(term.disassemble)
        if term.pull_back.code:
            attempt(term.pull_back, call)
        else:
            _add_differences(term)


@kernel
def _add_differences(term: LikelihoodTerm) -> None:
    """Difference the moments against the derivative in them, held fixed. This needs no more solves."""
    centre = _contraction(term.buffers, term.dual.margins)
    add_differences(_refilled_contraction, term, term.buffers.call, centre, term.buffers.call.central)


@kernel
def _refilled_contraction(term: LikelihoodTerm, call: Call) -> float:
    return _contraction(term.buffers, term.dual.margins) if attempt(term.fill, call) else math.nan


@kernel
def _contraction(buffers: MomentBuffers, scratch: Vector) -> float:
    total = 0.0
    for term in range(buffers.terms):
        for start in range(0, buffers.values.shape[1], BLOCK):
            products = segment(scratch, 0, 0, min(BLOCK, buffers.values.shape[1] - start))
            project_moments(buffers, term, start, products)
            for i in range(products.size if buffers.factors.size else 0):
                products[i] *= buffers.factors[start + i]
            total += dot(products, segment(buffers.by_observation, term, start, products.size))
    return total


@kernel
def project_moments(buffers: MomentBuffers, term: int, start: int, out: Vector) -> None:
    """Set ``out`` to a block's products of ``values`` with one term of ``by_moment``."""
    combine_rows(row_of(buffers.by_moment, term)[: buffers.values.shape[0]], buffers.values, start, out)

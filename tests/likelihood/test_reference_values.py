import numpy as np
import pytest
from support import outside_table, reference

import bayesel as bel

PROBLEMS = {problem["id"]: problem for problem in reference("el_values")["problems"]}
SHIPPED = {"precip": "precip", "faithful": "faithful", "cars": "cars", "bhps_fertility_counts": "fertility"}


def matrices(problem):
    name = problem["data"].removesuffix(".csv")
    table = bel.datasets.load(SHIPPED[name]) if name in SHIPPED else outside_table(name)
    for point in problem["points"]:
        namespace = {"np": np, "d": table, "theta": np.array(point["theta"])}
        exec(problem["numpy"], namespace)
        yield point, namespace["g"]


@pytest.mark.parametrize("name", PROBLEMS)
def test_empirical_likelihood(name):
    for point, g in matrices(PROBLEMS[name]):
        solution = bel.empirical_likelihood(g)
        if point["minus2logR"] is None:
            assert (solution.log_ratio, solution.status) == (-np.inf, "outside_hull")
            assert bel.empirical_likelihood(g, kind="etel").status == "outside_hull"
        else:
            assert -2 * solution.log_ratio == pytest.approx(point["minus2logR"], rel=1e-9)
            np.testing.assert_allclose(solution.multiplier, point["lambda"], rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in PROBLEMS if "bhps" not in name])
@pytest.mark.parametrize(("kind", "key"), [("etel", "etel"), ("adjusted", "ael")])
def test_tilted_and_adjusted(name, kind, key):
    pairs = [
        (bel.empirical_likelihood(g, kind=kind), p[key]) for p, g in matrices(PROBLEMS[name]) if key in p
    ]
    assert pairs
    for solution, expected in pairs:
        assert -2 * solution.log_ratio == pytest.approx(expected, rel=1e-8)

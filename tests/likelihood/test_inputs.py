import numpy as np
import pytest
from scipy import optimize, special

from bayesel import empirical_likelihood


@pytest.mark.parametrize("kind", ["el", "etel"])
@pytest.mark.parametrize(
    ("x", "mean"), [([1, 2, 3], 3.0), ([1, 2, 3], 3.5), ([0, 0, 1, 1], 1.2), ([0, 0, 1, 1], 1.0), ([2, 2], 1)]
)
def test_on_or_beyond_the_hull(kind, x, mean):
    solution = empirical_likelihood(np.subtract(x, mean), kind=kind)
    assert (solution.log_ratio, solution.status) == (-np.inf, "outside_hull")
    assert np.isnan(solution.weights).all()


@pytest.mark.parametrize(("far", "mean"), [(1e4, -0.999), (1e8, -0.999999), (1e15, -0.5), (2.0, -1 + 1e-15)])
def test_close_to_the_edge_with_an_outlier(far, mean):
    g = np.array([-1, 1, far]) - mean
    top = (1 - 1e-9) / -g[0]
    multiplier = optimize.brentq(lambda t: (g / (1 + t * g)).sum(), 0, top, xtol=1e-300, maxiter=2000)
    assert empirical_likelihood(g).log_ratio == pytest.approx(-np.log1p(multiplier * g).sum(), rel=1e-9)
    tilt = optimize.brentq(lambda t: g @ special.softmax(t * g), -100, 0, xtol=1e-300, maxiter=2000)
    expected = special.log_softmax(tilt * g).sum() + 3 * np.log(3)
    assert empirical_likelihood(g, kind="etel").log_ratio == pytest.approx(expected, rel=1e-7)


def test_a_matrix_of_zeros_constrains_nothing():
    solution = empirical_likelihood(np.zeros((4, 2)))
    assert solution.log_ratio == 0
    np.testing.assert_allclose(solution.weights, 0.25)


def test_any_layout_or_type_gives_the_float64_result():
    g = np.random.default_rng(0).integers(-100, 110, (1500, 3))
    frozen = np.asfortranarray(g, dtype=float)
    frozen.flags.writeable = False
    forms = [g, g.astype(np.float32), g.tolist(), frozen, np.repeat(g, 2, axis=1).astype(float)[:, ::2]]
    assert len({empirical_likelihood(form).log_ratio for form in forms}) == 1


@pytest.mark.parametrize(
    ("g", "options", "message"),
    [
        (np.eye(3) - 0.1, {}, "more rows than independent moments"),
        (np.random.default_rng(0).normal(size=(3, 5000)), {}, "more rows than independent moments"),
        ([[1, 2], [3, np.nan], [-1, -4]], {}, "nan at row 1, column 1"),
        ([1, -np.inf, 2], {"kind": "adjusted"}, "-inf at row 1"),
        ([1, np.inf, -2], {"kind": "etel"}, "inf at row 1"),
        ([], {}, "at least one entry"),
        (np.zeros((2, 2, 2)), {}, r"shaped \(n, q\)"),
        ([1, -1], {"kind": "etl"}, "Did you mean 'etel'"),
        ([1, -1], {"counts": [1]}, "one entry for each of the 2 rows"),
        ([1, -1], {"counts": [1, 0.5]}, "whole and not negative, but is 0.5 at row 1"),
        ([1, -1], {"counts": [0, 0]}, "all zero"),
        (np.ma.array([1, -1, 5], mask=[0, 0, 1]), {}, "masked"),
    ],
)
def test_bad_input_is_named(g, options, message):
    with pytest.raises(ValueError, match=message):
        empirical_likelihood(g, **options)


@pytest.mark.parametrize("g", [["1", "-1"], [1j, -1], None])
def test_only_real_numbers_are_taken(g):
    with pytest.raises(TypeError, match="g must hold real numbers"):
        empirical_likelihood(g)


def test_one_huge_row_does_not_make_the_moments_look_dependent():
    g = np.array([[1.0, 2.0], [2.0, 5.0], [1.0, 3.0], [-1e13, -1e13]])
    assert empirical_likelihood(g).status == "outside_hull"

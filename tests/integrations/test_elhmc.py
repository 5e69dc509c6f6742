import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import MOMENTS, REFERENCE, assert_matches, case, centred, fertility, reference_data
from scipy import stats

import bayesel as bel

# Runs as short as the manual's have too few effective draws, and say so.
pytestmark = pytest.mark.filterwarnings("ignore::bayesel.FitWarning")

POINTS = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
MANUAL = {
    "initial": [0.96, 0.97],
    "data": POINTS,
    "fun": centred,
    "dfun": lambda params, x: -np.eye(2),
    "prior": lambda x: -0.5 * x @ x,
    "dprior": lambda x: -x,
    "n_samples": 50,
    "print_interval": 0,
    "seed": 1,
}
VECTORISED = {"FUN": centred, "DFUN": lambda params, x: np.repeat(-np.eye(2)[:, :, None], len(x), axis=2)}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"p_variance": 0.25},
        {"p_variance": 4, "epsilon": 0.1},
        {"p_variance": [0.5, 2]},
        {"p_variance": [[2, -1], [-1, 1]]},
        {"epsilon": [0.03, 0.08]},
        {"epsilon": [0.03, 0.06], "p_variance": [[2, -1], [-1, 1]]},
    ],
)
def test_every_setting_samples_the_same_posterior(settings):
    result = bel.elhmc(**MANUAL | VECTORISED | {"n_samples": 6000} | settings)
    assert_matches(result.samples[None, 50:], case("four_points")[1])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("precip_mean", {"epsilon": 0.5, "p_variance": 4}),
        ("precip_mean", {"epsilon": 0.1, "p_variance": 0.25}),
        ("cars_line", {"epsilon": 0.15, "p_variance": np.linalg.inv([[37, -2.45], [-2.45, 0.185]])}),
        ("skewed_mean_variance", {"epsilon": [0.05, 0.25], "lf_steps": 20}),
        ("fertility", {"epsilon": 0.001, "lf_steps": 30, "p_variance": 0.2}),
    ],
)
def test_reference_posteriors(name, settings):
    (data, counts), sd = reference_data(name), np.array(REFERENCE[name]["normal_prior_mean_sd"])[:, 1]
    function = {"FUN": MOMENTS[name]}
    if counts is not None:
        data, function = np.repeat(data, counts, axis=0), {"fun": lambda t, x: fertility(t, x[None])[0]}
    priors = {"prior": lambda x: -0.5 * np.sum((x / sd) ** 2), "dprior": lambda x: -x / sd**2}
    run = {"n_samples": 5000, "print_interval": 0, "seed": 1}
    result = bel.elhmc(REFERENCE[name]["initial"], data, **function, **priors, **run, **settings)
    assert_matches(result.samples[None, 50:], case(name)[1], min_ess=200)


@pytest.mark.parametrize(
    "change",
    [
        VECTORISED | {"fun": lambda params, x: 1 / 0, "dfun": lambda params, x: 1 / 0},
        {"dfun": None, "dprior": None},
        {"FUN": centred},
        {"DFUN": VECTORISED["DFUN"]},
        {"fun": lambda params, x: (x - params) * [1e6, 1e-6], "dfun": None},
        {"tol": 1e-14},
        {"tol": 10},
    ],
)
def test_equivalent_calls_give_the_same_chain(change):
    call = MANUAL | {"initial": [0.5, 0.2], "n_samples": 8}
    np.testing.assert_allclose(bel.elhmc(**call | change).samples, bel.elhmc(**call).samples, atol=1e-4)


def test_details_are_the_leapfrog_path():
    mass, epsilon = np.array([[2, -1], [-1, 1.0]]), np.array([0.03, 0.05])
    call = MANUAL | {"initial": [0.3, 0.1], "p_variance": mass, "epsilon": epsilon, "lf_steps": 4}
    result = bel.elhmc(**call, detailed=True)
    np.testing.assert_array_equal(result.samples, bel.elhmc(**call).samples)
    assert (result.samples.shape, result.proposed.shape, result.call["lf_steps"]) == ((50, 2), (49, 2), 4)
    assert result.acceptance_rate == result.acceptance.mean() == pytest.approx(result.fit.acceptance_rate)
    moved = np.where(result.acceptance[:, None], result.proposed, result.samples[:-1])
    np.testing.assert_array_equal(result.samples, np.vstack([call["initial"], moved]))
    q, p = result.trajectory.q[0], result.trajectory.p[0]
    kicks = epsilon * [result.fit.model.gradient(position) for position in q] * np.c_[[0.5, 1, 1, 1, 0.5]]
    np.testing.assert_allclose(np.diff(q, axis=0), epsilon * (p[1:-1] @ np.linalg.inv(mass)), atol=1e-12)
    np.testing.assert_allclose(np.diff(np.vstack([p[:-1], -p[-1]]), axis=0), kicks, atol=1e-8)


def test_an_update_that_leaves_the_support_stops_there():
    result = bel.elhmc(**MANUAL | {"epsilon": 0.5}, detailed=True)
    left = np.isnan(result.proposed).all(axis=1)
    assert left.any()
    assert not result.acceptance[left].any()
    assert [np.abs(q[-1]).max() >= 1 for q in result.trajectory.q] == left.tolist()
    assert all((np.abs(q[:-1]) < 1).all() for q in result.trajectory.q)


def test_a_start_outside_the_hull_suggests_a_valid_one():
    with pytest.raises(ValueError, match="convex hull") as caught:
        bel.elhmc(**MANUAL | {"initial": [3, 0]})
    suggested = [float(x) for x in str(caught.value).split("initial=[")[1].rstrip("]").split(",")]
    assert bel.elhmc(**MANUAL | {"initial": suggested}).acceptance_rate > 0.8


def test_a_far_but_valid_start_just_works():
    data = bel.datasets.load("faithful")
    call = {
        "initial": [4.443, 78.677],
        "data": data,
        "prior": lambda x: 0.0,
        "dprior": None,
        "n_samples": 400,
    }
    samples = bel.elhmc(**MANUAL | VECTORISED | call).samples
    np.testing.assert_allclose(samples[100:].mean(axis=0), data.mean(), rtol=0.01)


def test_printing_and_live_plots(capsys):
    plt.close("all")
    result = bel.elhmc(**MANUAL | {"print_interval": 20}, plot_interval=25, which_plot=[1])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines] == ["Sample 20", "Sample 40"]
    assert f"{result.samples[39]}, acceptance rate" in lines[1]
    assert len(plt.get_fignums()) == 1
    np.testing.assert_array_equal(result.samples, bel.elhmc(**MANUAL, plot_interval=25).samples)
    assert len(plt.get_fignums()) == 1
    plt.close("all")


def test_one_sample_is_the_start():
    assert bel.elhmc(**MANUAL | {"n_samples": 1}, detailed=True).samples.tolist() == [MANUAL["initial"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fun": None}, "needs the estimating function"),
        ({"prior": None}, "needs prior"),
        ({"dfun": lambda params, x: np.eye(2)}, "dfun is wrong for row 0, moment 0, parameter 0"),
        ({"dprior": lambda x: x}, "dprior is wrong for parameter 0"),
        ({"prior": stats.norm(0, 2)}, "dprior is wrong for parameter 0"),
        ({"DFUN": lambda params, x: np.zeros((4, 2, 2))}, r"DFUN must return shape \(q, d, n\)"),
        ({"epsilon": [0.1] * 3}, "epsilon has shape"),
        ({"p_variance": [[1, 2], [2, 1]]}, "p_variance must be positive definite"),
        ({"lf_steps": 0}, "lf_steps must be"),
        ({"tol": 0}, "tol must be positive"),
        ({"which_plot": 2, "plot_interval": 5}, "which"),
        ({"n_samples": 10**12}, "would need"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        bel.elhmc(**MANUAL | change)

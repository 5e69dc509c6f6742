import io
from itertools import pairwise
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.patches import StepPatch
from matplotlib.text import Text
from scipy import signal, stats

from bayesel.results import plots
from bayesel.results.fit import Fit

AWKWARD_NAMES = ["<b>x</b>", r"$\frac{$", "_hidden"]


def normal_chains(*shape, correlation=0.0):
    noise = np.random.default_rng(1).normal(size=shape)
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)


def cauchy_chains(*shape, correlation=0.0):
    return stats.cauchy.ppf(stats.norm.cdf(normal_chains(*shape, correlation=correlation)))


def rendered(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=40)
    return figure


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def line(axes, label):
    (found,) = [line for line in axes.lines if line.get_label() == label]
    return found


def bars(axes):
    return [patch.get_data() for patch in axes.patches if isinstance(patch, StepPatch)]


def plot(kind, draws, names):
    options = {"distribution": stats.norm()} if kind == "qq" else {}
    return Fit(draws=draws, names=names).plot(kind, **options)


@pytest.mark.parametrize("kind", sorted(set(plots.KINDS) - {"acceptance"}))
def test_names_stay_text(kind):
    figure = rendered(plot(kind, cauchy_chains(2, 200, 3), AWKWARD_NAMES))
    assert set(AWKWARD_NAMES) <= set(texts(figure))


@pytest.mark.parametrize("kind", plots.KINDS)
@pytest.mark.parametrize(
    "draws",
    [
        np.zeros((1, 1, 1)),
        np.full((2, 30, 2), 1e9),
        np.arange(2.0).reshape(1, 2, 1),
        np.append(np.ones(199), 1e12).reshape(1, 200, 1),
        1 + np.finfo(float).eps * (normal_chains(2, 50, 1) > 0),
        1e-150 * normal_chains(2, 50, 1),
        np.append(normal_chains(1, 199), 1e200).reshape(1, 200, 1),
    ],
    ids=["one draw", "constant", "two draws", "one jump", "last bit", "tiny", "vast outlier"],
)
def test_degenerate_draws_give_finite_axes(kind, draws):
    figure = rendered(plot(kind, draws, ["a", "b"][: draws.shape[2]]))
    assert np.isfinite([axes.axis() for axes in figure.axes]).all()


def test_a_long_trace_is_light_but_keeps_its_extremes():
    chain = normal_chains(1, 500_003)[0]
    chain[[123_457, -2]] = 1e6, -1e5
    (axes,) = plots.trace(chain).axes
    times, values = axes.lines[0].get_data()
    assert len(times) < 10_000
    assert {0, 123_457, 500_001, 500_002} <= set(times)
    np.testing.assert_array_equal(values, chain[times])
    assert axes.get_ylim()[0] < -1e5 < 1e6 < axes.get_ylim()[1]


@pytest.mark.parametrize("centre", [0, 5000])
def test_outliers_do_not_flatten_a_trace(centre):
    figure = rendered(plots.trace(centre + cauchy_chains(4, 5000)))
    (axes,) = figure.axes
    low, high = axes.transData.transform([(0, centre - 3), (0, centre + 3)])[:, 1]
    assert (high - low) / axes.bbox.height > 0.1
    assert any("compressed" in text for text in texts(figure))


def test_a_window_keeps_the_numbers_of_its_draws():
    chains = normal_chains(2, 100)
    (axes,) = plots.trace(chains, window=(40, 60)).axes
    np.testing.assert_array_equal(line(axes, "chain 1").get_data(), [np.arange(40, 60), chains[1, 40:60]])
    assert axes.get_yscale() == "linear"


def test_a_histogram_counts_the_draws_that_it_leaves_out():
    chains = cauchy_chains(4, 5000)
    (axes,) = plots.histogram(chains, stats.cauchy()).axes
    ((heights, edges, _),) = bars(axes)
    inside = np.mean((chains >= edges[0]) & (chains <= edges[-1]))
    assert -25 < edges[0] < edges[-1] < 25
    assert heights @ np.diff(edges) == pytest.approx(inside)
    assert f"{100 * (1 - inside):.2g}% beyond the axis" in texts(axes)


def test_density_follows_a_cauchy_and_marks_its_quantiles():
    chains = cauchy_chains(4, 25_000)
    (axes,) = plots.density(chains, stats.cauchy()).axes
    x, height = axes.collections[0].get_paths()[0].vertices.T
    # Smoothing lowers the peak by about 0.006, and the standard error there is 0.003.
    np.testing.assert_allclose(height[height > 0], stats.cauchy.pdf(x[height > 0]), atol=0.018)
    assert line(axes, "median").get_xdata()[0] == pytest.approx(np.median(chains))
    assert line(axes, "95th percentile").get_xdata()[0] == pytest.approx(np.quantile(chains, 0.95))
    assert line(axes, "true 95th percentile").get_xdata()[0] == pytest.approx(6.31375)


def test_a_true_quantile_that_the_chain_never_reached_is_in_view():
    (axes,) = plots.density(normal_chains(1, 500), stats.cauchy()).axes
    assert axes.get_xlim()[1] > 6.32


def test_density_stays_inside_a_bounded_support():
    (axes,) = plots.density(np.random.default_rng(1).exponential(size=50_000)).axes
    x, height = axes.collections[0].get_paths()[0].vertices.T
    assert x.min() > 0
    assert height.max() > 0.85


def test_a_fit_supplies_its_own_distribution():
    model = SimpleNamespace(distribution=stats.norm())
    fit = Fit(draws=normal_chains(2, 100, 1), names=["x"], model=model)
    assert "true density" in texts(fit.plot("density"))
    assert "true density" not in texts(fit.plot("density", distribution=None))


def test_distributions_go_by_name_and_a_data_frame_has_a_column_for_each_parameter():
    frame = pd.DataFrame(normal_chains(100, 2), columns=["a", "b"])
    first, second = plots.density(frame, {"a": stats.Normal()}, parameters=["b", 0]).axes
    assert (first.get_title(), second.get_title()) == ("b", "a")
    assert len(first.lines) == 2
    assert line(second, "true median").get_xdata()[0] == 0


@pytest.mark.parametrize("chains", [normal_chains, cauchy_chains])
def test_autocorrelation_is_right_even_with_outliers(chains):
    (axes,) = plots.autocorrelation(chains(4, 20_000, correlation=0.8), max_lag=5).axes
    expected = 0.8 ** np.arange(6)
    if chains is cauchy_chains:
        expected = 6 / np.pi * np.arcsin(expected / 2)
    np.testing.assert_allclose(bars(axes)[0].values, expected, atol=0.025)
    assert ("of ranks" in texts(axes)) == (chains is cauchy_chains)


@pytest.mark.parametrize("burn_in", [100, 0.05, None])
def test_qq_shows_what_burn_in_removes(burn_in):
    chain = normal_chains(1, 2000)[0]
    chain[:100] += 50
    (axes,) = plots.qq(chain, stats.norm(), burn_in=burn_in).axes
    assert line(axes, "all draws").get_ydata().max() == chain.max()
    true, found = line(axes, "after burn-in").get_data()
    np.testing.assert_allclose(found[abs(true) < 2], true[abs(true) < 2], atol=0.25)


def test_ranks_match_a_direct_count_and_share_out_ties():
    chains = normal_chains(2, 1000) + np.array([[0], [1]])
    (axes,) = plots.ranks(chains).axes
    counts = [np.histogram(r, 20, (0.5, 2000.5))[0] for r in stats.rankdata(chains).reshape(2, -1)]
    heights = np.array([bar.baseline - bar.values for bar in bars(axes)])
    np.testing.assert_allclose(1000 * heights / heights[0].sum(), counts, atol=1e-8)

    (axes,) = plots.ranks(np.tile([0.0, 1.0], (2, 50))).axes
    assert np.ptp([bar.baseline - bar.values for bar in bars(axes)]) < 1e-12


def test_running_acceptance_from_flags_moves_or_a_fit():
    flags = np.array([True, False, False, True])
    fit = Fit(draws=np.zeros((1, 4, 1)), names=["x"], statistics={"acceptance": flags[None] * 1.0})
    for source in (flags, [0, 1, 1, 1, 2], fit):
        (axes,) = plots.acceptance(source).axes
        np.testing.assert_allclose(axes.lines[0].get_ydata(), [1, 1 / 2, 1 / 3, 1 / 2])


def test_pairs_of_many_parameters_find_the_correlated_ones_and_mark_divergences():
    draws = normal_chains(2, 300, 30)
    draws[:, :, 29] -= 3 * draws[:, :, 17]
    diverged = np.zeros((2, 300), bool)
    diverged[1, 7] = True
    fit = Fit(draws=draws, names=[f"${i}$" for i in range(30)], statistics={"diverged": diverged})
    figure = rendered(fit.plot("pairs"))
    (axes,) = [axes for axes in figure.axes if axes.get_xlabel() == "$17$"]
    np.testing.assert_array_equal(line(axes, "diverged").get_xydata(), [draws[1, 7, [17, 29]]])


def test_parameters_left_out_are_owned_up_to():
    figure = plots.trace(normal_chains(1, 10, 300))
    assert len(figure.axes) == 36
    assert "The first 36 of 300 parameters" in figure.get_supxlabel()


def test_tick_labels_carry_the_whole_number():
    (axes,) = rendered(plots.trace(1e6 + 0.01 * normal_chains(1, 100))).axes
    labels = [label.get_text().replace(",", "") for label in axes.get_yticklabels()]
    np.testing.assert_allclose(np.array(labels, float), axes.get_yticks(), rtol=1e-12)


def test_long_tick_labels_do_not_collide():
    figure = plots.histogram(1e6 + 0.01 * normal_chains(1, 500, 20))
    figure.canvas.draw()
    low, high = figure.axes[0].get_xlim()
    in_view = [label for label in figure.axes[0].get_xticklabels() if low <= label.get_position()[0] <= high]
    boxes = [label.get_window_extent() for label in in_view if label.get_text()]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_pyplot_knows_a_figure_unless_it_is_detached_and_settings_are_untouched():
    before = dict(matplotlib.rcParams)
    with plots.style.detached():
        plots.trace([1, 2, 3])
    assert pyplot.get_fignums() == []
    assert plots.trace([1, 2, 3]) is pyplot.gcf()
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("kind", "options", "error", "message"),
    [
        ("traces", {}, ValueError, "Did you mean 'trace'"),
        ("trace", {"parameters": "slop"}, ValueError, "Did you mean 'slope'"),
        ("trace", {"parameters": [2]}, ValueError, "positions run from 0 to 1"),
        ("trace", {"parameters": []}, ValueError, "from 1 to 120 parameters"),
        ("trace", {"names": ["a"]}, ValueError, "there are 1 names"),
        ("trace", {"window": (50, 60)}, ValueError, "holds none of each chain's 50"),
        ("trace", {"window": 5}, TypeError, "must be a pair"),
        ("histogram", {"burn_in": 50}, ValueError, "leaves none"),
        ("histogram", {"distribution": "norm"}, TypeError, "continuous SciPy distribution"),
        ("density", {"distribution": [stats.norm()]}, ValueError, "1 distributions for 2 parameters"),
        ("density", {"quantiles": [95]}, ValueError, "between 0 and 1"),
        ("qq", {}, TypeError, "needs a distribution for 'intercept'"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_figure(kind, options, error, message):
    fit = Fit(draws=normal_chains(2, 50, 2), names=["intercept", "slope"])
    with pytest.raises(error, match=message):
        fit.plot(kind, **options)
    assert pyplot.get_fignums() == []


def disc(theta):
    return np.log(1 - theta @ theta)


PATHS = [[[0, 0], [0.5, 0], [0.5, 0.5]], [[0.5, 0.5], [-0.9, -0.9], [np.nan, np.nan], [0, 0]]]


def test_trajectories_stop_at_a_gap_and_show_the_support():
    fit = SimpleNamespace(names=["$a$", "b"], model=SimpleNamespace(log_posterior=disc))
    result = SimpleNamespace(trajectory=SimpleNamespace(q=PATHS), acceptance=[True, False], fit=fit)
    (axes,) = rendered(plots.trajectories(result, resolution=60)).axes
    drawn = {artist.get_label(): artist for artist in axes.collections}
    np.testing.assert_array_equal(drawn["accepted"].get_segments(), PATHS[:1])
    np.testing.assert_array_equal(drawn["rejected"].get_segments(), [PATHS[1][:2]])
    (support,) = axes.collections[0].get_paths()
    assert support.contains_point((-0.65, -0.65))
    assert not support.contains_point((-0.75, -0.75))
    assert axes.get_xlabel() == "$a$"


def test_a_divergent_trajectory_does_not_set_the_scale():
    (axes,) = plots.trajectories([*PATHS, [[0, 0], [1e9, 1e12]]], disc, resolution=10).axes
    assert np.abs(axes.axis()).max() < 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([np.zeros((4, 3))], disc), r"shape \(steps, 2\)"),
        (([], disc), "no finite position"),
        ((PATHS, disc, None, [True]), "one for each path"),
        ((SimpleNamespace(fit=None, trajectory=None),), "detailed=True"),
    ],
)
def test_bad_trajectories_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        plots.trajectories(*arguments)


def test_a_live_plot_redraws_one_figure_with_the_latter_half():
    samples = normal_chains(40, 3)
    live = plots.LivePlot(AWKWARD_NAMES, [1])
    for count in (1, 2, 40):
        live.update(samples[:count], np.ones(count - 1, bool))
    assert pyplot.get_fignums() == [live.figure.number]
    trace, _, rate = rendered(live.figure).axes
    np.testing.assert_array_equal(trace.lines[0].get_ydata(), samples[20:, 1])
    assert "100.0%" in rate.get_title()


def test_a_live_plot_of_nothing_opens_no_figure():
    plots.LivePlot(["a"], None).update([[0.0]], [])
    assert pyplot.get_fignums() == []

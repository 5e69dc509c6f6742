import json
import math
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import stats

import bayesel as bel
from bayesel.results.plots.style import detached

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "cauchy_study.json").read_text())
BY_SD = {row["proposal_sd"]: row for row in REFERENCE["by_sd"]}
REFERENCE_CHAINS = 400
SMALL = {"lengths": [300], "replicates": 6, "seed": 1}


@pytest.fixture(scope="module")
def published():
    beyond_ten = REFERENCE["truth"]["frac_abs_gt_10"]
    with pytest.warns(bel.FitWarning) as caught:
        study = bel.proposal_study(stats.cauchy(), scales=BY_SD, seed=1, tail_probability=beyond_ten)
    assert [str(warning.message) for warning in caught] == study.problems
    return study


@pytest.fixture(scope="module")
def small():
    return bel.proposal_study(
        stats.norm(),
        scales=[0.3, 2.4, 30],
        lengths=[400, 100],
        kind="random_walk",
        burn_in=0.1,
        replicates=30,
        seed=1,
    )


@pytest.mark.parametrize(
    ("column", "key"),
    [
        ("rejection_rate", "rejection"),
        ("lag1_autocorrelation", "lag1_autocorrelation"),
        ("ks_distance", "ks_D_vs_cauchy"),
        ("tail_mass", "frac_abs_gt_10"),
    ],
)
def test_independence_chains_match_the_reference(published, column, key):
    for row in published.table.to_dict("records"):
        expected = BY_SD[row["scale"]]["chains"][key]
        error = math.hypot(
            max(row[f"{column}_se"], expected["sd"] / 10), expected["sd"] / REFERENCE_CHAINS**0.5
        )
        assert abs(row[column] - expected["mean"]) <= 4 * error


@pytest.mark.filterwarnings("ignore:The best scale")
def test_random_walks_reject_at_the_stationary_rates():
    table = bel.proposal_study(stats.cauchy(), scales=BY_SD, kind="random_walk", replicates=30, seed=1).table
    expected = [BY_SD[scale]["random_walk_stationary_rejection"] for scale in table["scale"]]
    assert (abs(table["rejection_rate"] - expected) < 4 * table["rejection_rate_se"]).all()


def test_a_chain_that_misses_the_tails_does_not_win(published):
    assert published.table.set_index("scale")["rejection_rate"].idxmin() == 2
    assert 6 < published.best_scale <= 10
    assert "No scale that was tried is safe" in published.problems[0]
    assert "at its edge" in published.problems[1]


@pytest.mark.parametrize("loss", [None, "ess"])
def test_the_best_walk_on_a_normal_is_found_between_grid_points(loss):
    study = bel.proposal_study(
        stats.norm(), scales=[0.3, 1.2, 5, 20], lengths=[1000], kind="random_walk", seed=1, loss=loss
    )
    # The ESS peaks at 2.4, and the default loss is least near 2. Both change little over this range.
    assert 1.7 < study.best_scale < 3.3
    assert not study.problems


def test_a_users_loss_is_minimised():
    def from_half_rejected(draws):
        return abs(np.mean(np.diff(draws) == 0) - 0.5)

    study = bel.proposal_study(
        stats.norm(),
        scales=[0.5, 1.5, 9],
        lengths=[2000],
        kind="random_walk",
        replicates=20,
        seed=1,
        loss=from_half_rejected,
    )
    # The acceptance rate is (2 / pi) * atan(2 / scale).
    assert study.best_scale == pytest.approx(2, rel=0.06)


def test_a_loss_that_is_never_finite_has_no_best_scale():
    with pytest.warns(bel.FitWarning, match="NaN or infinite at every scale"):
        study = bel.proposal_study(stats.norm(), scales=[1, 2], loss=lambda draws: math.nan, **SMALL)
    assert study.record()["best_scale"] is None


def test_the_table_has_a_row_for_each_scale_and_length(small):
    assert small.table[["scale", "length"]].to_numpy().tolist() == [
        [scale, length] for scale in (0.3, 2.4, 30) for length in (100, 400)
    ]
    names = ["rejection_rate", "lag1_autocorrelation", "ess", "burn_in", "ks_distance", "tail_mass", "loss"]
    assert list(small.table)[2:] == [column for name in names for column in (name, f"{name}_se")]
    assert small.record()["dropped"] == [10, 40]


def test_a_row_does_not_depend_on_the_other_scales_or_on_the_back_end(small):
    with joblib.parallel_config("threading", n_jobs=2):
        alone = bel.proposal_study(
            stats.norm(),
            scales=2.4,
            lengths=[400, 100],
            kind="random_walk",
            burn_in=0.1,
            replicates=30,
            seed=1,
        )
    np.testing.assert_allclose(alone.table, small.table[2:4], rtol=1e-12)


def test_processes_give_the_same_table():
    def study():
        return bel.proposal_study(
            bel.Density(lambda x: -abs(x[0]), [0.0]), scales=[2], proposal=stats.t(3), **SMALL
        )

    with joblib.parallel_config("loky", n_jobs=2):
        spread = study()
    assert spread.table.equals(study().table)


def test_a_study_can_be_pickled_plotted_and_reported(small, tmp_path):
    assert pickle.loads(pickle.dumps(small)).best_scale == small.best_scale
    assert json.loads(json.dumps(small.record(), allow_nan=False))["table"][0]["length"] == 100
    with detached():
        figure = small.plot()
    assert [axes.get_xlabel() for axes in figure.axes if axes.lines] == ["scale"] * 7 + ["length"] * 7
    assert f"The best scale is about {small.best_scale:.3g}" in small.report(tmp_path / "a.html").read_text()
    assert "rejection_rate" in repr(small)


@pytest.mark.parametrize(
    ("target", "proposal", "scale"),
    [
        (stats.norm(50, 3), stats.norm, 3),
        (stats.t(4, 7, 6), stats.t(4, 7, 2), 3),
        (stats.expon(0, 4), stats.expon, 4),
        (stats.uniform(2, 6), stats.uniform(4, 2), 3),
        (stats.norm([1, 5], [2, 20]), stats.norm([1, 5], [1, 10]), 2),
        (
            stats.multivariate_normal([1, 2], [[4, 2], [2, 4]]),
            stats.multivariate_normal([1, 2], [[1, 0.5], [0.5, 1]]),
            2,
        ),
        (stats.multivariate_t([1, 2], 9, df=3), stats.multivariate_t([1, 2], df=3), 3),
    ],
)
def test_a_proposal_scaled_onto_its_target_is_never_rejected(target, proposal, scale):
    row = bel.proposal_study(target, scales=[scale], proposal=proposal, **SMALL).table.iloc[0]
    assert row["rejection_rate"] == 0
    assert row["ks_distance"] < 1.36 / math.sqrt(300)
    assert row["tail_mass"] == pytest.approx(0.05, abs=4 * math.sqrt(0.05 / 1800))


@pytest.mark.parametrize("steps", [stats.t(2), stats.skewnorm(8), stats.expon()])
def test_a_walk_is_exact_with_any_steps(steps):
    row = bel.proposal_study(
        stats.norm(), scales=[2], kind="random_walk", proposal=steps, replicates=8, burn_in=200, seed=1
    ).table.iloc[0]
    assert row["ks_distance"] < 1.36 / math.sqrt(row["ess"])
    assert abs(row["tail_mass"] - 0.05) < 5 * row["tail_mass_se"]


def test_a_model_is_judged_against_a_reference_run():
    data = np.random.default_rng(0).normal(3, 1, (50, 2))
    model = bel.Model(lambda theta, x: x - theta, data, [0, 0], prior=stats.norm(0, 100))
    study = bel.proposal_study(model, scales=[0.03, 0.15, 0.7], **SMALL)
    assert "ks_distance" not in study.table
    assert 0.11 < study.best_scale < 0.25  # the posterior's sd is about 1 / sqrt(50)
    assert any("too light at scale 0.03," in note for note in study.notes)


def test_a_function_without_a_start_takes_the_proposals_dimension():
    study = bel.proposal_study(
        bel.Density(lambda x: -0.5 * (x[0] ** 2 + x[1] ** 2)),
        scales=[1],
        proposal=stats.multivariate_normal([0, 0]),
        **SMALL,
    )
    assert study.table["rejection_rate"].item() == 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"scales": []}, ValueError, "scales is empty"),
        ({"scales": [1, -2]}, ValueError, "positive numbers"),
        ({"scales": [math.nan]}, ValueError, "scales must be finite"),
        ({"lengths": [100.5]}, ValueError, "each of lengths must be a whole number"),
        ({"lengths": [100], "burn_in": 100}, ValueError, "leaves none"),
        ({"lengths": [100], "burn_in": 0.95}, ValueError, "leaves 5 draws"),
        ({"lengths": [10**13]}, ValueError, "of memory"),
        ({"kind": "random walk"}, ValueError, "Did you mean 'random_walk'"),
        ({"loss": "ks"}, ValueError, "loss cannot be 'ks'"),
        ({"loss": lambda draws: draws}, ValueError, "loss must return one number"),
        ({"replicates": 0}, ValueError, "replicates must be"),
        ({"proposal": stats.t}, TypeError, "must be frozen"),
        ({"proposal": stats.norm([0, 0])}, ValueError, "has 2 dimensions"),
        (
            {"target": stats.expon(), "proposal": stats.uniform(-9, 1)},
            ValueError,
            "misses the target's support",
        ),
        ({"target": np.sum}, TypeError, "wrap it as Density"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        bel.proposal_study(**{"target": stats.norm(), "scales": [1], **SMALL, **options})

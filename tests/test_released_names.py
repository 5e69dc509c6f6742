"""Every name and import path that the manual of release 0.1.0 shows still works."""

from importlib import import_module
from operator import attrgetter

import pytest

import bayesel as bel

NAMES = {
    "bayesel": """
        AdaptiveMetropolis Density EstimationError Fit FitWarning HMC Independence Model NUTS RandomWalk
        RobustAdaptiveMetropolis SupportError compare coverage datasets diagnostics elhmc empirical_likelihood
        estimate evidence free_moments from_delicatessen glm iv load mean plots proposal_study
        quantile_regression read_table sample sample_many
        Density.gradient Density.log_density
        Fit.plot Fit.predict Fit.report Fit.save Fit.summary Fit.to_arviz
        Fit.acceptance_rate Fit.divergences Fit.hull_exits
        Model.gradient Model.log_likelihood Model.log_posterior Model.moment_matrix
    """,
    "bayesel.datasets": "FERTILITY_RATE load path",
    "bayesel.diagnostics": """
        KSResult autocorrelation autocorrelation_time burn_in diagnose ess ks_distance ks_test mcse r_hat
        tail_index
    """,
    "bayesel.plots": """
        LivePlot LivePlot.update acceptance autocorrelation density histogram overview pairs plot_fit qq ranks
        trace trajectories
    """,
}


@pytest.mark.parametrize("module", NAMES)
def test_released_names_exist(module):
    imported = import_module(module)
    assert imported is bel or imported is getattr(bel, module.removeprefix("bayesel."))
    for name in NAMES[module].split():
        assert attrgetter(name)(imported) is not None


def test_released_results_keep_their_members():
    model = bel.glm("dist ~ speed", bel.datasets.load("cars"))
    fits, estimate = bel.sample_many([model], seed=1), bel.estimate(model)
    members = [
        (fits, "failures problems unfinished seed with_model summary"),
        (fits[0], "draws names statistics evaluations method reason seed warmup description priors notes"),
        (fits[0], "problems rejections interrupted tail_indices versions model fingerprint"),
        (estimate, "names problems theta log_likelihood covariance standard_errors weights"),
        (estimate, "overidentification confint confidence_set test region summary"),
        (bel.empirical_likelihood([-1.0, 2.0]), "log_ratio weights multiplier status"),
    ]
    for result, names in members:
        assert set(names.split()) <= set(dir(result))


@pytest.mark.parametrize("library", ["jax", "pytensor"])
def test_released_integrations_exist(library):
    pytest.importorskip(library)
    assert callable(import_module(f"bayesel.integrations.{library}").log_ratio)

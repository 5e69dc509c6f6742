import numpy as np
import pytest

import bayesel as bel
from bayesel.regression.shared_moments import on_shared_moments


@pytest.mark.parametrize(
    "options", [{}, {"counts": "count"}, {"clusters": "cluster"}, {"known_means": {"z": 0}}]
)
@pytest.mark.parametrize(
    "build",
    [
        lambda terms, table, **options: bel.glm(
            f"binomial ~ {terms}", table, "binomial", "probit", **options
        ),
        lambda terms, table, **options: bel.quantile_regression(f"gamma ~ {terms}", table, 0.4, **options),
    ],
)
def test_omitted_coefficients_are_zero_in_the_full_model(table, build, options):
    models = [build(terms, table, **options) for terms in ("g", "x", "0 + g + center(x)")]
    by_group, by_x, _ = shared = on_shared_moments(models)
    full = build("g + x", table, **options)
    assert {model.moment_count for model in shared} == {full.moment_count}
    assert [model.priors for model in shared] == [model.priors for model in models]
    assert by_group.log_likelihood(by_group.initial) == pytest.approx(
        full.log_likelihood([*by_group.initial, 0])
    )
    intercept, slope = by_x.initial
    assert by_x.log_likelihood(by_x.initial) == pytest.approx(full.log_likelihood([intercept, 0, 0, slope]))


def test_an_omitted_control_becomes_an_instrument(table):
    first, _ = on_shared_moments(
        [bel.iv("gaussian ~ x", table, "w"), bel.iv("gaussian ~ x + z", table, "w + z")]
    )
    expected = bel.iv("gaussian ~ x", table, "w + z").log_likelihood([3, 1])
    assert first.log_likelihood([3, 1]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (
            lambda t: bel.glm("gamma ~ z", t.assign(z=t.z.where(t.index != 4))),
            r"rows \(they use 600 and 599\)",
        ),
        (lambda t: bel.glm("log(gamma) ~ x", t), "response"),
        (lambda t: bel.glm("gamma ~ x", t, link="log"), r"link \(identity and log\)"),
        (lambda t: bel.glm("gamma ~ x", t, offset="z"), "offset"),
        (lambda t: bel.glm("gamma ~ x", t, clusters="cluster"), "clusters"),
        (lambda t: bel.glm("gamma ~ x", t, blocks=3), "blocks"),
        (lambda t: bel.glm("gamma ~ x", t, known_means={"z": 0}), "known_means"),
        (lambda t: bel.glm("gamma ~ x", t, likelihood="etel"), "likelihood"),
        (lambda t: bel.quantile_regression("gamma ~ x", t), "kind"),
    ],
)
def test_incomparable_models_are_refused(table, other, difference):
    with pytest.raises(ValueError, match=f"differ in {difference}"):
        on_shared_moments([bel.glm("gamma ~ x", table), other(table)])


def test_only_formula_models_can_share_moments():
    with pytest.raises(TypeError, match="only models from glm"):
        on_shared_moments([bel.mean(np.arange(5))])

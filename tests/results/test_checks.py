import numpy as np
import pytest
from synthetic_chains import autoregressive, holding

from bayesel.results.checks import convergence_problems

FIRST_CHAIN = np.array([[1.0], [0], [0], [0]])


def problems(*columns, **statistics):
    return convergence_problems(np.dstack(columns), [f"p{j}" for j in range(len(columns))], statistics)


@pytest.fixture
def sound():
    return autoregressive(np.random.default_rng(1), 0.5)


def test_sound_runs_with_an_ess_of_1000_pass():
    generator = np.random.default_rng(2)
    for _ in range(50):
        sticky = holding(generator, generator.normal(size=(4, 1000)), 0.6)
        assert problems(sticky, *(autoregressive(generator, 0.6) for _ in range(4))) == []
    assert problems(*(autoregressive(generator, 0.6) for _ in range(100))) == []


def test_tiny_scales_and_other_numbers_of_chains_pass(sound):
    assert problems(1e-20 * sound, 1e9 + 1e-3 * sound) == []
    assert problems(autoregressive(np.random.default_rng(3), 0.5, 1, 4000)) == []
    assert problems(autoregressive(np.random.default_rng(3), 0.5, 64, 200)) == []


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x + 0.7 * FIRST_CHAIN, lambda x: x * (1 + FIRST_CHAIN), lambda x: x + np.linspace(0, 1, 1000)],
    ids=["shift", "spread", "drift"],
)
def test_disagreement_names_the_parameter(sound, spoil):
    first = problems(sound, spoil(sound))[0]
    assert "R-hat" in first
    assert "p1" in first
    assert "p0" not in first


def test_low_ess_suggests_a_length():
    last = problems(autoregressive(np.random.default_rng(4), 0.93))[-1]
    assert "(ESS) is below 400 for p0" in last
    assert "draws a chain" in last


def test_long_chains_are_judged_alike():
    generator = np.random.default_rng(5)
    assert problems(autoregressive(generator, 0.99, draws=100_000)) == []
    assert "(ESS) is below 400" in problems(autoregressive(generator, 0.999, draws=100_000))[-1]


def test_stuck_chain(sound):
    (problem,) = problems(sound, sound * (1 - FIRST_CHAIN))
    assert "Chain 0 (of 4, counting from 0) never moved in p1" in problem
    assert "The chain never moved" in problems(np.ones((1, 100)))[0]


def test_divergences_count_but_hull_exits_do_not(sound):
    some = np.arange(4000).reshape(4, 1000) < 3
    assert "3 of 4,000 trajectories diverged" in problems(sound, diverged=some)[0]
    assert problems(sound, diverged=np.zeros_like(some), left_support=some) == []


@pytest.mark.parametrize("length", [0, 1, 19])
def test_too_few_draws(sound, length):
    (problem,) = problems(sound[:, :length])
    assert problem.startswith("Too few draws")


def test_infinite_draws(sound):
    sound[1, 5] = np.inf
    assert "infinite or NaN" in problems(sound)[0]


def test_many_bad_parameters_give_one_short_message(sound):
    assert "and 25 more" in problems(*[sound + FIRST_CHAIN] * 30)[0]

"""`sample_many`: a fit for each group or replicate."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from bayesel.arguments import suggestion
from bayesel.limits import require_memory
from bayesel.parallel.backends import Pool
from bayesel.parallel.failure import Failure
from bayesel.parallel.turns import taking_turns
from bayesel.posterior.target import Target
from bayesel.results.fit import Fit
from bayesel.results.loading import is_model_of
from bayesel.sampling.batch import Batch, warn_of_outcomes
from bayesel.signals import relayed_signals
from bayesel.wording import counted

if TYPE_CHECKING:
    import pandas as pd

TargetOrBuilder = Target | Callable[[], Target]


class Fits(Mapping[Any, Fit]):
    """The fits that succeeded, in order, by the key or index of their models. It is read like a dict.

    Attributes
    ----------
    failures : dict
        For each fit that failed, its ``error`` and the text of its ``traceback``.
    problems : dict
        For each fit that reported problems, the list of them.
    unfinished : list
        The keys of the fits that Ctrl-C left undone.
    seed : int
        The seed that repeats the call. Each fit holds its own, which repeats it in `sample`.
    """

    def __init__(self, given: dict[Any, TargetOrBuilder], outcomes: dict[int, Any], seed: int) -> None:
        self._given, self.seed = given, seed
        self._fits: dict[Any, Fit] = {}
        self.failures: dict[Any, Failure] = {}
        self.unfinished: list[Any] = []
        for position, (key, model) in enumerate(given.items()):
            outcome = outcomes.get(position)
            if outcome is None:
                self.unfinished.append(key)
            elif isinstance(outcome, Failure):
                self.failures[key] = outcome
            else:
                self._fits[key] = replace(outcome, model=model) if isinstance(model, Target) else outcome
        self.problems = {key: fit.problems for key, fit in self._fits.items() if fit.problems}

    def __getitem__(self, key: Any) -> Fit:
        if key in self._fits:
            return self._fits[key]
        if key in self.failures:
            raise KeyError(f"The fit of {key!r} failed with {self.failures[key]!r}")
        if key in self._given:
            raise KeyError(f"The run was interrupted before the fit of {key!r} was done")
        raise KeyError(f"There is no model {key!r}. {suggestion(key, self._given)}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def with_model(self, key: Any) -> Fit:
        """Return a fit with its model, which `Fit.predict` needs, building it again if a function gave it."""
        fit, model = self[key], _built(self._given[key])
        if not is_model_of(fit, model):
            raise ValueError(
                f"the function for {key!r} now builds another model than the one that was fitted"
            )
        return replace(fit, model=model)

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Stack the fits' summaries.

        Parameters
        ----------
        level : float
            The probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        pandas.DataFrame
            Indexed by model and parameter, with a column that counts each fit's ``problems``.
        """
        import pandas as pd

        if not self:
            raise ValueError("there is no fit to summarise; see .failures")
        tables = [
            pd.DataFrame(fit.summary(level)).assign(problems=len(fit.problems)) for fit in self.values()
        ]
        keys = pd.Index(
            [key for key, fit in self.items() for _ in fit.names], name="model", tupleize_cols=False
        )
        return pd.concat(tables).set_index(keys, append=True).swaplevel()

    def __repr__(self) -> str:
        others: dict[str, Sized] = {
            "with problems": self.problems,
            "failed": self.failures,
            "unfinished": self.unfinished,
        }
        facts = [
            counted(len(self), "fit"),
            *(f"{len(keys):,} {kind}" for kind, keys in others.items() if keys),
        ]
        return f"<Fits: {', '.join(facts)}>"


@relayed_signals()
def sample_many(
    models: Mapping[Any, TargetOrBuilder] | Iterable[TargetOrBuilder],
    *,
    seed: Any = None,
    jobs: int | None = None,
    **options: Any,
) -> Fits:
    """Sample each of many models, on any joblib back end.

    A fit that raises, or kills its worker, is reported and loses no others. Ctrl-C returns the fits so far.

    Parameters
    ----------
    models : dict or list
        Each is a `Model`, a `Density`, or a function of no arguments that builds one on the worker.
    seed : int or numpy.random.Generator, optional
        Each fit's seed depends only on this and on its position, never on the back end.
    jobs : int, optional
        The number of fits to run at once, or -1 for one on each core. By default ``joblib.parallel_config``
        decides, and without that they run one after another.
    **options
        These are as for `sample`, but ``progress`` counts fits, and ``checkpoint`` is a folder that
        holds a file for each.

    Returns
    -------
    Fits
    """
    given, pool = _checked_models(models), Pool.chosen(jobs)
    batch = Batch.checked(seed, options, pool)
    numbers = sum(2 + (len(each.names) if isinstance(each, Target) else 1) for each in given.values())
    draws = batch.settings.chains * batch.settings.draws
    require_memory(8 * draws * numbers, f"{counted(len(given), 'fit')} of {draws:,} draws")
    work = [partial(_fit, batch, each, position) for position, each in enumerate(given.values())]
    outcomes = batch.run(work, pool)
    fits = Fits(given, outcomes, batch.seed)
    warn_of_outcomes("fit", len(given), len(outcomes), fits.failures, fits.problems)
    return fits


def _checked_models(models: Any) -> dict[Any, TargetOrBuilder]:
    # A set is refused since its order, and so each fit's seed, would change from run to run.
    if not isinstance(models, Iterable) or isinstance(models, str | set | frozenset):
        raise TypeError(f"models must be a dict or a list of models, not {type(models).__name__}")
    pairs = list(models.items() if hasattr(models, "items") else enumerate(models))
    given = dict(pairs)
    if len(given) < len(pairs):
        raise ValueError("the keys of models must all differ")
    for key, model in pairs:
        if not isinstance(model, Target) and not callable(model):
            raise TypeError(
                f"models[{key!r}] must be a Model, a Density or a function that builds one, "
                f"not {type(model).__name__}"
            )
    return given


def _built(model: TargetOrBuilder) -> Target:
    return model if isinstance(model, Target) else model()


def _fit(batch: Batch, model: TargetOrBuilder, position: int) -> Fit:
    with taking_turns():
        target = _built(model)
    return batch.fit(target, position)

"""``bayesel fit``: its options, and the way from them to a fit."""

import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import bayesel
from bayesel.cli.console import INTERRUPTED, Console
from bayesel.cli.output import Output
from bayesel.cli.paths import EXAMPLE, Layout, located
from bayesel.cli.priors import Priors

if TYPE_CHECKING:
    from bayesel.posterior.target import Target

_GLM = ("family", "link", "offset")
_COX = ("event", "ties", "baseline_strata")
# The options that ask for another function than glm.
_FUNCTIONS = {
    "instruments": "iv",
    "quantile": "quantile_regression",
    "event": "cox",
    "treatment": "treatment_effect",
}
_AS_GIVEN = ("likelihood", "calibrate", "counts", "survey_weights", "strata", "subset")
_PARSED = ("clusters", "fpc", "blocks", "known_mean")


@dataclass(frozen=True)
class Job:
    """All that the command was given, as JSON values, so that a checkpoint can hold it."""

    layout: Layout
    output: Output
    file: str | None = None
    formula: str | None = None
    model: str | None = None
    family: str | None = None
    link: str | None = None
    offset: str | None = None
    event: str | None = None
    ties: str | None = None
    baseline_strata: str | None = None
    treatment: str | None = None
    instruments: str | None = None
    quantile: float | None = None
    standard_errors: str | None = None
    prior: list[str] = field(default_factory=list)
    likelihood: str | None = None
    calibrate: bool | None = None
    counts: str | None = None
    survey_weights: str | None = None
    clusters: str | None = None
    strata: str | None = None
    fpc: str | None = None
    subset: str | None = None
    blocks: str | None = None
    known_mean: list[str] = field(default_factory=list)
    sampler: str | None = None
    proposal: str | None = None
    draws: int = 1000
    warmup: int | None = None
    chains: int = 4
    seed: int | None = None
    cores: int | None = None
    progress: bool | None = None
    checkpoint: str | None = None

    @staticmethod
    def from_options(options: dict[str, Any]) -> "Job":
        layout, output = Layout(**options_of(Layout, options)), Output(**options_of(Output, options))
        return Job(layout, output, **options_of(Job, options))

    def given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) not in (None, [])}

    def flags(self, *names: str) -> list[str]:
        return [_flag(name) for name in self.given(*names)]

    @property
    def is_mixed(self) -> bool:
        from bayesel.regression.random_terms import has_random_terms

        return self.standard_errors is not None or has_random_terms(self.formula or "")

    def code(self) -> dict[str, str]:
        """Return the options that could run any code, and that a checkpoint therefore cannot vouch for."""
        from bayesel.cli.inert import is_inert_code, is_inert_condition, is_inert_formula

        is_inert = {
            "formula": is_inert_formula,
            "instruments": is_inert_formula,
            "event": is_inert_condition,
            "treatment": is_inert_condition,
            "baseline_strata": lambda text: all(map(is_inert_condition, text.split(","))),
            "offset": lambda text: "(" not in text or is_inert_code(text),
            # Pandas reads backticks by rules of its own.
            "subset": lambda text: "(" not in text or ("`" not in text and is_inert_code(text)),
            "model": lambda path: False,
        }
        is_inert["standard_errors"] = is_inert["offset"]
        return {name: text for name, text in self.given(*is_inert).items() if not is_inert[name](text)}

    def resume_command(self, checkpoint: str) -> str:
        words = [word for name, text in self.code().items() for word in (_flag(name), text)]
        return shlex.join(["bayesel", "resume", checkpoint, *(word for word in words if word != "--formula")])


def options_of(kind: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that are fields of a dataclass."""
    return {each.name: options[each.name] for each in fields(kind) if each.name in options}


def _flag(name: str) -> str:
    return "--no-calibrate" if name == "calibrate" else f"--{name.replace('_', '-')}"


def run(job: Job, console: Console) -> int:
    """Fit, print and save, and return the exit code."""
    _refuse_conflicts(job)
    job.output.check([("the data file", job.file), ("the model file", job.model)], job.checkpoint)
    from bayesel.cli.model_file import own_tracebacks
    from bayesel.cli.samplers import sampler_from
    from bayesel.sampling.checkpoint import CheckpointFile

    settings = job.given("draws", "warmup", "chains", "seed", "cores", "progress")
    settings["sampler"] = sampler_from(job.sampler, job.proposal)
    if job.checkpoint is not None:
        settings["checkpoint"] = CheckpointFile(located(job.checkpoint), {"command": asdict(_absolute(job))})
    with console.reserving_stdout(), own_tracebacks(None if job.model is None else located(job.model)):
        fit = bayesel.sample(_target(job), **settings)
    code = job.output.deliver(fit, console)
    if fit.interrupted and job.checkpoint is not None and located(job.checkpoint).exists():
        console.tell(f"To carry on: {job.resume_command(job.checkpoint)}")
    return INTERRUPTED if fit.interrupted else code


def _refuse_conflicts(job: Job) -> None:
    if job.model is None and (job.file is None or job.formula is None):
        raise ValueError('give a data file and a formula, as in: bayesel fit example:cars "dist ~ speed"')
    if job.model is not None and job.formula is not None:
        raise ValueError("a formula and --model cannot be combined")
    if job.event is None and (unused := job.flags(*_COX)):
        raise ValueError(f"{unused[0]} is for a Cox model, which needs --event")
    of_glm = job.flags(*_GLM) if job.treatment is None else job.flags("link", "offset")
    kinds = [*job.flags("model"), *of_glm[:1], *job.flags("event", "treatment", "instruments", "quantile")]
    if job.is_mixed:
        kinds += job.flags("standard_errors") or ["a random term such as (1 | group)"]
    elif job.output.group_effects:
        raise ValueError("--group-effects needs a formula with a random term, such as (1 | group)")
    if len(kinds) > 1:
        raise ValueError(f"{kinds[0]} and {kinds[1]} cannot be combined: they ask for different models")
    if job.file is None and (unused := job.layout.given()):
        raise ValueError(f"{_flag(unused[0])} needs a data file")


def _absolute(job: Job) -> Job:
    def absolute(options: Any, *names: str) -> Any:
        files = {name: getattr(options, name) for name in names}
        moved = {
            name: str(located(file)) for name, file in files.items() if file and not file.startswith(EXAMPLE)
        }
        return replace(options, **moved)

    return replace(absolute(job, "file", "model", "checkpoint"), output=absolute(job.output, "out", "report"))


def _target(job: Job) -> "Target":
    priors, options = Priors(job.prior), job.given(*_AS_GIVEN) | {"blocks": _blocks(job.blocks)}
    table = None if job.file is None else job.layout.read(job.file)
    columns = () if table is None else list(table)
    options["clusters"], options["fpc"] = _column_names(job.clusters, columns), _fpc(job.fpc, columns)
    options["known_means"] = _known_means(job.known_mean, columns)
    if job.model is not None:
        from bayesel.cli.model_file import model_from

        flags = job.flags("prior", *_AS_GIVEN, *_PARSED)
        return model_from(located(job.model), table, priors, options, flags)
    kind = next((_FUNCTIONS[name] for name in job.given(*_FUNCTIONS)), "glm")
    options |= job.given(*_GLM, *_COX, *_FUNCTIONS)
    if job.baseline_strata is not None:
        options["baseline_strata"] = _column_names(job.baseline_strata, columns)
    if job.is_mixed:
        kind, options["standard_errors"] = "mixed", job.standard_errors
    build = partial(getattr(bayesel, kind), job.formula, table, **options)
    return build(prior=priors.by_name(lambda: build().names))


def _column_names(text: str | None, columns: Collection[str]) -> str | list[str] | None:
    return text if text is None or text in columns else [part.strip() for part in text.split(",")]


def _fpc(text: str | None, columns: Collection[str]) -> str | float | None:
    if text is not None and text not in columns:
        with suppress(ValueError):
            return float(text)
    return text


def _blocks(text: str | None) -> str | int | tuple[int, ...] | None:
    if text is None or text == "auto":
        return text
    parts = [part.strip() for part in text.split(",")]
    if len(parts) > 2 or not all(part.isdecimal() for part in parts):
        raise ValueError(f"--blocks must be auto, LENGTH or LENGTH,STEP, in whole numbers, not {text!r}")
    return int(parts[0]) if len(parts) == 1 else tuple(map(int, parts))


def _known_means(texts: list[str], columns: Collection[str]) -> dict[str, Any] | None:
    means: dict[str, Any] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        try:
            mean = float(value if name else "")
        except ValueError:
            raise ValueError(f"--known-mean must look like birth=0.06 or type:A=0.7, not {text!r}") from None
        column, is_share, level = (name, "", "") if name in columns else map(str.strip, name.partition(":"))
        entries, key = (means.setdefault(column, {}), level) if is_share else (means, column)
        if not isinstance(entries, dict) or key in entries:
            raise ValueError(f"--known-mean is given twice for {name!r}")
        entries[key] = mean
    return means or None

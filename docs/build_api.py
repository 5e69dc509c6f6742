"""Writes api.md from the docstrings: python docs/build_api.py. A test keeps the page current."""

import inspect
import re
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

from docstring_parser import numpydoc

import bayesel as bel

PAGE = Path(__file__).with_name("api.md")
TOPICS = {
    "Models": (
        "mean glm iv quantile_regression cox treatment_effect "
        "Model Density from_delicatessen empirical_likelihood"
    ),
    "Mixed models": "mixed group_effects",
    "Sampling": "sample NUTS HMC Independence RandomWalk AdaptiveMetropolis RobustAdaptiveMetropolis",
    "Fits": "Fit load table",
    "Inference": "estimate evidence compare free_moments sample_many coverage proposal_study elhmc",
    "Data": "read_table datasets.load datasets.path",
    "Diagnostics": " ".join(f"diagnostics.{name}" for name in bel.diagnostics.__all__),
    "Plots": " ".join(f"plots.{name}" for name in bel.plots.__all__),
    "Errors": "FitWarning SupportError EstimationError",
}
RETURNED = [
    "likelihood.matrix:Solution",
    "estimation.estimate:Estimate",
    "estimation.region:Region",
    "comparison.evidence:Evidence",
    "sampling.many_fits:Fits",
    "simulation.coverage:Coverage",
    "simulation.study_result:ProposalStudy",
    "integrations.elhmc:ElhmcResult",
]
# The other members of these classes are for the engine.
MEMBERS = {
    "Model": ["log_likelihood", "log_posterior", "gradient", "moment_matrix"],
    "Density": ["log_density", "gradient"],
    **{name: [] for name in TOPICS["Sampling"].split()},
}


def signature(function):
    """Leave out the annotations, which the docstrings put in words."""
    kept = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    text = str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in kept]))
    return re.sub(r"<scipy\S*\.(\w+)_gen object at \w+>", r"stats.\1", text)


def flowed(text):
    return " ".join((text or "").replace("``", "`").split())


def described(value):
    """Yield a docstring's paragraphs, and then a list of its parameters, attributes and exceptions."""
    parsed = numpydoc.parse(value.__doc__)
    yield from map(flowed, (parsed.description or "").split("\n\n"))
    items = [
        f"- `{item.arg_name}` ({flowed(item.type_name)}). {flowed(item.description)}".replace("` ().", "`.")
        for item in parsed.params
    ]
    items += [f"- Returns {flowed(r.type_name)}. {flowed(r.description)}" for r in parsed.many_returns]
    items += [f"- Raises `{error.type_name}`. {flowed(error.description)}" for error in parsed.raises]
    yield "\n".join(item.rstrip() for item in items)


def members(owner):
    for name in MEMBERS.get(
        owner.__name__,
        [
            name
            for base in owner.__mro__[::-1]
            if base.__module__.startswith("bayesel")
            for name in vars(base)
            if not name.startswith("_")
        ],
    ):
        member = inspect.getattr_static(owner, name)
        if isinstance(member, property | cached_property) or inspect.isfunction(member):
            call = signature(member) if inspect.isfunction(member) else ""
            yield f"- `.{name}{call}`: {flowed(numpydoc.parse(member.__doc__).short_description)}".rstrip(
                ": "
            )


def entry(name, value, is_called):
    yield f"### {name}"
    if is_called:
        yield f"`{name}{signature(value)}`"
    yield from described(value)
    if inspect.isclass(value):
        yield "\n".join(members(value))


def page():
    parts = [
        "# API reference",
        "Every name is under `bayesel`. `docs/build_api.py` writes this page from the docstrings.",
    ]
    for topic, names in TOPICS.items():
        parts.append(f"## {topic}")
        for name in names.split():
            parts += entry(name, resolve_name(f"bayesel:{name}"), topic != "Errors" and name != "Fit")
    parts.append("## Results")
    for place in RETURNED:
        parts += entry(place.split(":")[1], resolve_name(f"bayesel.{place}"), is_called=False)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

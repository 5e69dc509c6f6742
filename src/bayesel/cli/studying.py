"""``bayesel study``: the proposal study."""

from typing import Any

from bayesel.cli.console import SOUND, Console
from bayesel.cli.distributions import distribution
from bayesel.cli.output import Output, as_json
from bayesel.cli.paths import located
from bayesel.simulation.proposal_study import proposal_study


def run(
    target: str, proposal: str, scales: str, lengths: str, output: Output, console: Console, **options: Any
) -> int:
    """Print the study and write its report. A bad proposal is a study's finding, and so not a failure."""
    output.check([])
    study = proposal_study(
        distribution(target, bare="standard"),
        proposal=distribution(proposal, bare="family"),
        scales=_numbers("--scales", scales),
        lengths=_numbers("--lengths", lengths),
        **options,
    )
    console.warn_of(study.problems, in_result=not output.json)
    if output.json:
        console.result(as_json(study.record()))
    else:
        console.result(f"{study!r}\nThe best scale is about {study.best_scale:.3g}, by {study.loss}.")
    if output.report is not None:
        study.report(located(output.report))
    return SOUND


def _numbers(option: str, text: str) -> Any:
    entries = text.replace(",", " ").split()
    # In 10,000 or 1,5 the comma may not be a separator; only the first kind can be told.
    if any(len(entry) > 1 and entry[0] == "0" and entry[1].isdigit() for entry in entries):
        raise ValueError(f"write the numbers of {option} without thousands separators, not as {text!r}")
    try:
        return [float(entry) for entry in entries]
    except ValueError:
        raise ValueError(f"{option} must be numbers separated by commas, not {text!r}") from None

"""What a command does with a fit: print it, save it, and write its report."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import bayesel
from bayesel.cli.console import PROBLEMS, SOUND, Console
from bayesel.cli.paths import check_outputs, located
from bayesel.results.estimates import summary_record
from bayesel.results.fit import Fit


def as_json(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False)


@dataclass(frozen=True)
class Output:
    json: bool = False
    level: float = 0.95
    out: str | None = None
    report: str | None = None
    exponentiate: bool = False
    prob_positive: bool = False
    group_effects: bool = False

    def check(self, inputs: list[tuple[str, str | None]], checkpoint: str | None = None) -> None:
        """Refuse now what would otherwise fail after the run."""
        if not 0 < self.level < 1:
            raise ValueError(f"--level must be between 0 and 1, such as 0.9, not {self.level:g}")
        check_outputs({"--checkpoint": checkpoint, "--out": self.out, "--report": self.report}, inputs)

    def deliver(self, fit: Fit, console: Console) -> int:
        """Return the exit code. A step that fails does not stop the others: the run may have been long."""
        with ExitStack() as steps:  # They run from last to first.
            if self.report is not None and fit.draws.size:
                steps.callback(self.write_report, fit)
            steps.callback(self._print, fit, console)
            if self.out is not None and fit.draws.size:
                steps.callback(fit.save, located(self.out))
        if not fit.draws.size and (self.out or self.report):
            console.tell("There are no draws yet, so no fit or report was written.")
        return PROBLEMS if fit.problems else SOUND

    def write_report(self, fit: Fit) -> None:
        assert self.report is not None
        fit.report(located(self.report), self.level, exponentiate=self.exponentiate)

    def _print(self, fit: Fit, console: Console) -> None:
        console.warn_of(fit.problems, in_result=not self.json)
        options = {"exponentiate": self.exponentiate, "prob_positive": self.prob_positive}
        effects = bayesel.group_effects(fit) if self.group_effects and fit.draws.size else None
        if self.json:
            more = {"group_effects": summary_record(effects, self.level, **options)} if effects else {}
            console.result(as_json(summary_record(fit, self.level, **options) | more))
        else:
            below = [effects.summary(self.level, **options).formatted().to_string()] if effects else []
            console.result("\n\n".join([repr(fit.summary(self.level, **options)), *below]))

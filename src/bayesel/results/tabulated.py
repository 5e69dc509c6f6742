"""What a table of results needs from a fit or an estimate, and the attributes that maketables reads."""

import re
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from bayesel.arguments import Array

if TYPE_CHECKING:
    import pandas as pd


class Tabulated(ABC):
    """A result that `table` and maketables can show."""

    names: list[str]
    problems: list[str]
    description: dict[str, str]

    @abstractmethod
    def _centres_and_errors(self) -> tuple[Array, Array]: ...

    @abstractmethod
    def _intervals(self, level: float, names: list[str]) -> Array:
        """Return a row for each of these parameters, with its lower and upper end."""

    @abstractmethod
    def _p_values(self) -> Array:
        """Return, for each parameter, one less the level at which its interval just reaches zero."""

    @property
    def __maketables_coef_table__(self) -> "pd.DataFrame":
        import pandas as pd

        lower, upper = self._intervals(0.95, self.names).T
        centres, errors = self._centres_and_errors()
        columns = {"b": centres, "se": errors, "p": self._p_values(), "ci95l": lower, "ci95u": upper}
        table = pd.DataFrame(columns, index=pd.Index(self.names, name="Coefficient"))
        return table.assign(t=table["b"] / table["se"])

    def __maketables_stat__(self, key: str) -> Any:
        counts = unit_counts(self.description)
        numbers = {name: int(text.replace(",", "")) for name, text in counts.items() if " by " not in text}
        return {
            "N": numbers.get("Rows"),
            "n_clusters": numbers.get("Clusters", counts.get("Clusters")),
            "se_type": self.description.get("Calibration"),
        }.get(key)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "n_clusters"] if "Clusters" in unit_counts(self.description) else ["N"]

    @property
    def __maketables_depvar__(self) -> str:
        response, tilde, _ = self.description.get("Model", "").partition("~")
        return response.strip() if tilde else ""

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(absorbed_factors(self.description)) or None


def unit_counts(description: dict[str, str]) -> dict[str, str]:
    """Return the numbers of rows and of any clusters. They are read from the text, which saved fits hold."""
    text = description.get("Rows", "")
    found = {
        "Rows": re.findall(r"^[\d,]*\d", text),
        "Clusters": re.findall(r"in ([\d,]+(?: by [\d,]+)?) clusters", text),
    }
    return {name: matches[-1] for name, matches in found.items() if matches}


def absorbed_factors(description: dict[str, str]) -> list[str]:
    return re.findall(r"(.+?) \([\d,]+ levels?\)(?:, |$)", description.get("Absorbed effects", ""))

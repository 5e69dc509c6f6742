"""The options that several commands share, and their help."""

from typing import Annotated, Any

import typer


def option(metavar: str, text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, **settings)


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text, show_default=False)


Text = str | None
Texts = list[str] | None

Formula = Annotated[Text, argument("FORMULA", 'Such as "y ~ x + C(group)".')]
ModelFile = Annotated[Text, option("FILE.py", "Your own moments, in place of a formula. The file is run.")]
Offset = Annotated[Text, option("TERM", "Added to the linear predictor: a column, or such as log(t).")]
Subset = Annotated[Text, option("CONDITION", 'The rows to use: a column, or such as "age >= 18".')]
Instruments = Annotated[
    Text, option("TERMS", 'Instrumental variables: all of them, exogenous predictors included, as "z + x".')
]
Event = Annotated[
    Text, option("CONDITION", 'Fits a Cox model. A column of 1 for an event and 0 if not, or "status == 2".')
]
BaselineStrata = Annotated[
    Text, option("COLUMN", "Groups with their own baseline hazard, in a Cox model. Give several as site,sex.")
]
Treatment = Annotated[
    Text, option("COLUMN", "Gives the doubly robust average effect of this column, or of a condition.")
]
Seed = Annotated[int | None, option("N", "Repeats a run. By default one is drawn, and printed.")]
Cores = Annotated[int | None, option("N", "Threads to use. By default, all.")]
Progress = Annotated[
    bool | None,
    typer.Option("--progress/--no-progress", help="By default, shown for long runs in a terminal."),
]
BurnIn = Annotated[float, option("N", "Draws to drop from the start of each chain: a count or a fraction.")]

StandardErrors = Annotated[
    Text, option("COLUMN", "Known standard errors of the response, for a mixed model.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Level = Annotated[float, option("P", "The probability of the intervals.")]
Exponentiate = Annotated[
    bool | None, typer.Option("--exponentiate", help="Show odds, rate or hazard ratios.")
]
ProbPositive = Annotated[
    bool | None, typer.Option("--prob-positive", help="Show the probability that each parameter is positive.")
]
Out = Annotated[Text, option("PATH", "Save the fit.", "--out", "-o")]
Report = Annotated[Text, option("PATH", "Write a self-contained HTML report.")]
Saved = Annotated[str, argument("FILE", "A fit saved with --out, or a checkpoint.")]

Delimiter = Annotated[Text, option("CHAR", "What separates fields: one character, or tab.")]
Decimal = Annotated[Text, option("MARK", "The decimal mark: a point or a comma.")]
HeaderRow = Annotated[int | None, option("N", "The line with the column names, counted from 1.")]
LastRow = Annotated[int | None, option("N", "The last line of data. No row above it is left out.")]
Sheet = Annotated[Text, option("NAME", "A sheet or R data frame: its name, or its position counted from 1.")]
Encoding = Annotated[Text, option("NAME", "Such as cp1252 or utf-16. By default, UTF-8.")]
Missing = Annotated[Texts, option("TEXT", "An entry that marks a missing value, such as -999. Repeatable.")]

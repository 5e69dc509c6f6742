"""The commands and their arguments. Each imports what it needs when it runs, so that help is instant."""

import gc
from typing import Annotated

import typer

import bayesel
from bayesel.cli import options as shared
from bayesel.cli.console import PROBLEMS, SOUND, Console
from bayesel.cli.options import Text, Texts, argument, option

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)


def main() -> None:
    # Imports and the compiler make many objects that last, which the collector would search again and again.
    gc.set_threshold(10_000, 100)
    try:
        # Typer would expand the ~ and * of a formula, as a shell does for a path.
        app(prog_name="bayesel", windows_expand_args=False)
    finally:
        gc.freeze()  # Python would search them several times more as it exits.


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        typer.echo(f"bayesel {bayesel.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Bayesian inference from estimating equations, by empirical likelihood.

    \b
    Try: bayesel fit example:cars "dist ~ speed"

    Exit codes: 0 sound, 2 bad input, 3 a fit with problems, 130 interrupted.
    """


@app.command()
def fit(
    file: Annotated[
        Text,
        argument(
            "FILE",
            "Text, Excel, Parquet, Stata, SPSS, SAS or R; or example:cars, precip, faithful or fertility.",
        ),
    ] = None,
    formula: shared.Formula = None,
    family: Annotated[
        Text, option("NAME", "gaussian (the default), binomial, poisson, gamma, ordinal or multinomial.")
    ] = None,
    link: Annotated[
        Text, option("NAME", "Such as log or probit. By default, the family's usual one.")
    ] = None,
    offset: shared.Offset = None,
    event: shared.Event = None,
    ties: Annotated[Text, option("NAME", "For a Cox model: efron (the default) or breslow.")] = None,
    baseline_strata: shared.BaselineStrata = None,
    treatment: shared.Treatment = None,
    instruments: shared.Instruments = None,
    quantile: Annotated[float | None, option("Q", "Quantile regression, such as 0.5 for the median.")] = None,
    standard_errors: shared.StandardErrors = None,
    group_effects: Annotated[
        bool, typer.Option("--group-effects", help="Also print each group's effects, for a mixed model.")
    ] = False,
    model: shared.ModelFile = None,
    prior: Annotated[
        Texts, option("TEXT", 'Such as "x ~ normal(0, 1)"; without a name, for all the rest. Repeatable.')
    ] = None,
    likelihood: Annotated[Text, option("NAME", "el (the default), etel or adjusted.")] = None,
    calibrate: Annotated[
        bool | None,
        typer.Option(
            "--calibrate/--no-calibrate", help="Correct the likelihood so that intervals cover (the default)."
        ),
    ] = None,
    counts: Annotated[Text, option("COLUMN", "How often each row occurs.")] = None,
    survey_weights: Annotated[Text, option("COLUMN", "Sampling weights.")] = None,
    clusters: Annotated[
        Texts,
        option("COLUMN", "Rows with the same value are dependent. Give two, as firm,year, for two ways."),
    ] = None,
    strata: Annotated[Text, option("COLUMN", "A survey's strata.")] = None,
    fpc: Annotated[
        Text, option("COLUMN", "The sampling units in the stratum's population, or one number.")
    ] = None,
    subset: shared.Subset = None,
    blocks: Annotated[
        Text, option("LENGTH", "For a time series: auto, or the length of blocks of rows.")
    ] = None,
    known_mean: Annotated[
        Texts,
        option("COLUMN=VALUE", "A known population mean, or a share as in COLUMN:LEVEL=0.7. Repeatable."),
    ] = None,
    sampler: Annotated[
        Text,
        option(
            "NAME",
            "auto (the default), nuts, hmc, random-walk, adaptive-metropolis, robust-adaptive-metropolis "
            'or independence. Settings go in brackets: "hmc(steps=20)".',
        ),
    ] = None,
    proposal: Annotated[Text, option("TEXT", 'For --sampler independence, such as "t(3, 0, 2)".')] = None,
    draws: Annotated[int, option("N", "Draws to keep from each chain.")] = 1000,
    warmup: Annotated[int | None, option("N", "Warm-up iterations. By default the sampler decides.")] = None,
    chains: Annotated[int, option("N", "Independent chains.")] = 4,
    cores: shared.Cores = None,
    seed: shared.Seed = None,
    checkpoint: Annotated[Text, option("PATH", "Save the run as it goes, for bayesel resume.")] = None,
    progress: shared.Progress = None,
    level: shared.Level = 0.95,
    exponentiate: shared.Exponentiate = None,
    prob_positive: shared.ProbPositive = None,
    json: shared.Json = False,
    out: shared.Out = None,
    report: shared.Report = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header_row: shared.HeaderRow = None,
    last_row: shared.LastRow = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
    missing: shared.Missing = None,
) -> None:
    """Fit a model to a data file, and check the draws."""
    given = {name: value for name, value in locals().items() if value is not None}
    given |= {"clusters": ",".join(clusters)} if clusters else {}
    with Console() as console:
        from bayesel.cli import fitting

        raise SystemExit(fitting.run(fitting.Job.from_options(given), console))


@app.command()
def resume(
    checkpoint: Annotated[str, argument("CHECKPOINT", "A file made by bayesel fit --checkpoint.")],
    formula: shared.Formula = None,
    draws: Annotated[int | None, option("N", "Draws from each chain in all. More extend the run.")] = None,
    data: Annotated[Text, option("FILE", "The data file, if it has moved.")] = None,
    model: shared.ModelFile = None,
    event: shared.Event = None,
    baseline_strata: shared.BaselineStrata = None,
    treatment: shared.Treatment = None,
    instruments: shared.Instruments = None,
    offset: shared.Offset = None,
    standard_errors: shared.StandardErrors = None,
    subset: shared.Subset = None,
    cores: shared.Cores = None,
    progress: shared.Progress = None,
    level: Annotated[float | None, option("P", "The probability of the intervals.")] = None,
    exponentiate: shared.Exponentiate = None,
    prob_positive: shared.ProbPositive = None,
    json: shared.Json = False,
    out: shared.Out = None,
    report: shared.Report = None,
) -> None:
    """Carry on a run from its checkpoint, or extend it.

    The options are remembered. A model file, or a formula that holds code, must be given again.
    """
    given = {name: value for name, value in (locals() | {"file": data}).items() if value is not None}
    with Console() as console:
        from bayesel.cli import fitting, resuming

        job = resuming.resumed_job(given.pop("checkpoint"), given, console)
        raise SystemExit(fitting.run(job, console))


@app.command()
def summary(
    file: shared.Saved,
    level: shared.Level = 0.95,
    exponentiate: shared.Exponentiate = None,
    prob_positive: shared.ProbPositive = None,
    json: shared.Json = False,
) -> None:
    """Print the summary of a saved fit."""
    with Console() as console:
        from bayesel.cli.output import Output

        output = Output(json, level, exponentiate=bool(exponentiate), prob_positive=bool(prob_positive))
        output.check([])
        raise SystemExit(output.deliver(bayesel.load(file), console))


@app.command()
def report(
    file: shared.Saved,
    out: Annotated[
        Text,
        option("PATH", "Where to write it. By default beside FILE, as .html.", "--out", "-o", "--report"),
    ] = None,
    level: shared.Level = 0.95,
    exponentiate: shared.Exponentiate = None,
) -> None:
    """Write the HTML report of a saved fit, and print its path."""
    with Console() as console:
        from bayesel.cli.output import Output
        from bayesel.cli.paths import located

        saved = bayesel.load(file)
        path = str(located(file).with_suffix(".html")) if out is None else out
        output = Output(level=level, report=path, exponentiate=bool(exponentiate))
        output.check([("the saved fit", file)])
        output.write_report(saved)
        console.warn_of(saved.problems)
        console.result(str(output.report))
        raise SystemExit(PROBLEMS if saved.problems else SOUND)


@app.command()
def diagnose(
    tables: Annotated[
        list[str], argument("TABLE...", "A row for each draw, and a column for each parameter.")
    ],
    chain_column: Annotated[Text, option("COLUMN", "By default, one called chain or .chain.")] = None,
    draw_column: Annotated[Text, option("COLUMN", "By default, one called draw or iteration.")] = None,
    parameter: Annotated[Texts, option("COLUMN", "Check only this column. Repeatable.")] = None,
    burn_in: shared.BurnIn = 0,
    level: shared.Level = 0.95,
    json: shared.Json = False,
    out: shared.Out = None,
    report: shared.Report = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header_row: shared.HeaderRow = None,
    last_row: shared.LastRow = None,
    sheet: shared.Sheet = None,
    encoding: shared.Encoding = None,
    missing: shared.Missing = None,
) -> None:
    """Check draws made by another program.

    Several files are several chains. Stan's CSV files are read as they are.
    """
    with Console() as console:
        from bayesel.cli.draws import DrawColumns, diagnosed
        from bayesel.cli.output import Output
        from bayesel.cli.paths import Layout

        output = Output(json, level, out, report)
        output.check([("a table of draws", table) for table in tables])
        layout = Layout(delimiter, decimal, header_row, sheet, encoding, missing or [], last_row)
        checked = diagnosed(tables, layout, DrawColumns(chain_column, draw_column, parameter or []), burn_in)
        raise SystemExit(output.deliver(checked, console))


@app.command()
def study(
    target: Annotated[str, option("TEXT", 'The distribution to sample, such as "t(3)".')] = "cauchy",
    proposal: Annotated[str, option("TEXT", "A name without numbers is centred on the target.")] = "normal",
    scales: Annotated[str, option("LIST", "Each multiplies the proposal's spread.")] = "0.5,1,2,5,10,20,50",
    lengths: Annotated[str, option("LIST", "Lengths of run, burn-in included.")] = "10000",
    kind: Annotated[str, option("NAME", "independence or random-walk.")] = "independence",
    burn_in: shared.BurnIn = 0,
    replicates: Annotated[int, option("N", "Chains at each scale.")] = 100,
    seed: shared.Seed = None,
    json: shared.Json = False,
    report: shared.Report = None,
) -> None:
    """See how a proposal's scale governs a Metropolis-Hastings chain."""
    with Console() as console:
        from bayesel.cli import studying
        from bayesel.cli.output import Output

        options = {"kind": kind.replace("-", "_"), "burn_in": burn_in, "replicates": replicates, "seed": seed}
        output = Output(json, report=report)
        raise SystemExit(studying.run(target, proposal, scales, lengths, output, console, **options))

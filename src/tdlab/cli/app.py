"""The `tdlab` commands. They import the library only when they run, so that --help is quick."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tdlab as td
from tdlab.cli import INTERRUPTED
from tdlab.cli import options as o
from tdlab.cli.given import Given
from tdlab.cli.strict import Strict

if TYPE_CHECKING:
    from tdlab.util.types import Option

app = typer.Typer(
    help="Tabular temporal-difference learning, graded against the true optimum.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"tdlab {td.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _run(command: str, arguments: "dict[str, Option]") -> None:
    """Do a command's work, print its results, and write the files that were asked for."""
    from tdlab.cli import commands

    shared = {name: value for name, value in arguments.items() if hasattr(Given, name)}
    given, own = Given(**shared), {name: arguments[name] for name in arguments.keys() - shared}
    try:
        # What a user's own code prints must not get into the JSON.
        with contextlib.redirect_stdout(sys.stderr if given.json else sys.stdout):
            shown = getattr(commands, command)(given, **own)
    except BaseException as error:
        if (result := getattr(error, "run", getattr(error, "study", None))) is not None:
            with contextlib.suppress(Exception):  # The first error is the one to report.
                commands.Shown.of(result).print(given)
        raise
    shown.print(given)
    with contextlib.redirect_stdout(sys.stderr):
        shown.write(given)
    raise typer.Exit(INTERRUPTED if shown.interrupted else shown.status)


# fmt: off
@app.command(cls=Strict)
def train(
    source: Annotated[str | None, typer.Argument(help=o.SOURCE_HELP, show_default=False)] = None,
    env: o.OwnEnv = None, options: o.EnvOptions = None, gamma: o.Gamma = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    exact_labels: o.ExactLabels = False, changed: o.Changed = False,
    method: o.OneMethod = None, alpha: o.Alpha = None, epsilon: o.Epsilon = None,
    beta: o.Beta = None, temperature: o.Temperature = None, lam: o.Lam = None, n: o.N = None,
    planning: o.Planning = None, settings: o.Settings = None,
    episodes: o.Episodes = None, steps: o.Steps = None, seconds: o.Seconds = None,
    starts: o.Starts = None, time_limit: o.TimeLimit = None,
    streak: o.Streak = None, mean: o.Mean = None,
    seed: o.Seed = None, plain: o.Plain = False, callback: o.Callback = None, every: o.Every = None,
    workers: o.Gatherers = None, scheduler: o.Scheduler = None, copies: o.Copies = None,
    json: o.Json = False, plot: o.Plot = None, gif: o.Gif = None, csv: o.Csv = None,
    save: o.Save = None, resume: o.Resume = None,
) -> None:
    """Learn a task, and grade the policy against the optimum."""
    _run("train", locals())


@app.command(cls=Strict)
def solve(
    source: o.Source, options: o.EnvOptions = None, gamma: o.Gamma = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    exact_labels: o.ExactLabels = False,
    horizon: Annotated[int | None, typer.Option(help="Plan for this many steps.")] = None,
    average: Annotated[bool, typer.Option("--average", help="Maximise reward per step.")] = False,
    method: Annotated[str, typer.Option(help="Or value-iteration, policy-iteration.")] = "auto",
    json: o.Json = False, plot: o.Plot = None, csv: o.Csv = None,
) -> None:
    """Find the exact optimal values and policy."""
    _run("solve", locals())


@app.command(cls=Strict)
def compare(
    source: o.Source, methods: o.Methods, options: o.EnvOptions = None, gamma: o.Gamma = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    exact_labels: o.ExactLabels = False,
    alpha: o.Alpha = None, epsilon: o.Epsilon = None, beta: o.Beta = None,
    temperature: o.Temperature = None, lam: o.Lam = None, n: o.N = None,
    planning: o.Planning = None, settings: o.Settings = None,
    runs: o.Runs = 100, episodes: o.Episodes = None, steps: o.Steps = None,
    starts: o.Starts = None, time_limit: o.TimeLimit = None, streak: o.Streak = None,
    mean: o.Mean = None, seed: o.Seed = None,
    workers: o.Workers = None, scheduler: o.Scheduler = None,
    json: o.Json = False, plot: o.Plot = None, csv: o.Csv = None,
    save: o.Save = None, resume: o.Resume = None,
) -> None:
    """Compare methods over many seeds."""
    _run("compare", locals())


@app.command(cls=Strict)
def tune(
    source: o.Source, method: o.OneMethod = None, options: o.EnvOptions = None,
    gamma: o.Gamma = None, start: o.Start = None, terminal: o.Terminal = None,
    columns: o.Columns = None, exact_labels: o.ExactLabels = False,
    space: Annotated[
        list[str] | None, typer.Option(help="What to search: alpha=0.01..1 or n=1,2,4.")
    ] = None,
    candidates: Annotated[int, typer.Option(help="How many settings to try.")] = 54,
    objective: Annotated[str, typer.Option(help="The final policy, or the return.")] = "policy",
    alpha: o.Alpha = None, epsilon: o.Epsilon = None, beta: o.Beta = None,
    temperature: o.Temperature = None, lam: o.Lam = None, n: o.N = None,
    planning: o.Planning = None, settings: o.Settings = None,
    runs: o.Runs = 100, episodes: o.Episodes = None, steps: o.Steps = None,
    starts: o.Starts = None, time_limit: o.TimeLimit = None, seed: o.Seed = None,
    workers: o.Workers = None, scheduler: o.Scheduler = None,
    json: o.Json = False, plot: o.Plot = None, csv: o.Csv = None,
) -> None:
    """Search a method's settings. Those that you give stay fixed."""
    _run("tune", locals())


@app.command(cls=Strict)
def fit(
    log: Annotated[Path, typer.Argument(help="A CSV, TSV or Parquet file of logged steps.")],
    gamma: Annotated[float, typer.Option(help="The discount.")] = 0.99,
    ends: Annotated[
        str | None, typer.Option(help="How episodes end: terminated or truncated.")
    ] = None,
    min_count: Annotated[int, typer.Option(help="The steps that an action needs.")] = 10,
    unknown_value: Annotated[
        float | None, typer.Option(help="The value of a state that the log never leaves.")
    ] = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    exact_labels: o.ExactLabels = False,
    json: o.Json = False, csv: o.Csv = None,
) -> None:
    """Find a cautious policy from a log of past decisions."""
    _run("fit", locals())


SavedFile = Annotated[Path, typer.Argument(help="A file that --save wrote.", show_default=False)]


@app.command(cls=Strict)
def evaluate(
    file: SavedFile, env: o.OwnEnv = None, options: o.EnvOptions = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    exact_labels: o.ExactLabels = False, changed: o.Changed = False,
    episodes: Annotated[
        int | None, typer.Option(help="Roll-outs, where there is no model (100).")
    ] = None,
    seed: o.Seed = None, json: o.Json = False, plot: o.Plot = None, csv: o.Csv = None,
) -> None:
    """Grade a saved run, or show a saved study."""
    _run("evaluate", locals())


@app.command(cls=Strict)
def play(
    file: SavedFile, env: o.OwnEnv = None, options: o.EnvOptions = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    exact_labels: o.ExactLabels = False, changed: o.Changed = False,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 1,
    exploring: Annotated[
        float, typer.Option("--epsilon", help="The probability of a random action.")
    ] = 0.0,
    seed: o.Seed = None, json: o.Json = False, gif: o.Gif = None,
    csv: Annotated[Path | None, typer.Option(help="Write the steps as a log.")] = None,
) -> None:
    """Play a saved run's policy, and show its steps."""
    _run("play", locals())


@app.command(cls=Strict)
def reproduce(
    names: Annotated[list[str] | None, typer.Argument(help="Experiments from --list.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Run every one.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List them.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Use fewer runs.")] = False,
    out: Annotated[Path, typer.Option(help="The folder for figures.")] = Path("tdlab-figures"),
    seed: Annotated[int, typer.Option(help="The seed.")] = 0,
    json: o.Json = False,
) -> None:
    """Run classic experiments. The exit status is 1 if a result is not as expected."""
    _run("reproduce", locals())


@app.command("list", cls=Strict)
def catalogue(json: o.Json = False) -> None:
    """List the environments and methods."""
    _run("catalogue", locals())
# fmt: on

"""The `tdlab` commands. They import the library only when they run, so that --help is quick."""

import atexit
import contextlib
import gc
import io
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import tdlab as td
from tdlab.cli import options as o
from tdlab.errors import TdlabError
from tdlab.util.layout import printable

MISTAKE, INTERRUPTED = 2, 130

app = typer.Typer(
    help="Tabular temporal-difference learning, graded against the true optimum.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every console has arrows.
    # Importing and compiling make millions of objects, and little garbage to search for.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_: f"Warning: {printable(str(message))}\n"
    try:
        app()
    except TdlabError as error:
        print("\n".join(map(printable, f"Error: {error}".split("\n"))), file=sys.stderr)
        sys.exit(MISTAKE)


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


def _run(command: str, given: dict[str, Any]) -> None:
    """Do a command's work, print its results, and write the files that were asked for."""
    from tdlab.cli import commands
    from tdlab.util.output import strict_json

    # What a user's own code prints must not get into the JSON.
    with contextlib.redirect_stdout(sys.stderr if given["json"] else sys.stdout):
        shown = getattr(commands, command)(given)
    print(strict_json(shown.data()) if given["json"] else shown.text(), flush=True)
    with contextlib.redirect_stdout(sys.stderr):
        shown.write(given)
    raise typer.Exit(INTERRUPTED if shown.interrupted else shown.status)


# fmt: off
@app.command()
def train(
    source: Annotated[str | None, typer.Argument(help=o.SOURCE_HELP, show_default=False)] = None,
    env: o.OwnEnv = None, options: o.EnvOptions = None, gamma: o.Gamma = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    method: o.OneMethod = None, alpha: o.Alpha = None, epsilon: o.Epsilon = None,
    beta: o.Beta = None, temperature: o.Temperature = None, lam: o.Lam = None, n: o.N = None,
    planning: o.Planning = None, settings: o.Settings = None,
    episodes: o.Episodes = None, steps: o.Steps = None, starts: o.Starts = None,
    time_limit: o.TimeLimit = None, streak: o.Streak = None, mean: o.Mean = None,
    seed: o.Seed = None, plain: o.Plain = False,
    json: o.Json = False, plot: o.Plot = None, gif: o.Gif = None, csv: o.Csv = None,
    save: o.Save = None, resume: o.Resume = None,
) -> None:
    """Learn a task, and grade the policy against the optimum."""
    _run("train", locals())


@app.command()
def solve(
    source: o.Source, options: o.EnvOptions = None, gamma: o.Gamma = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    horizon: Annotated[int | None, typer.Option(help="Plan for this many steps.")] = None,
    average: Annotated[bool, typer.Option("--average", help="Maximise reward per step.")] = False,
    method: Annotated[str, typer.Option(help="Or value-iteration, policy-iteration.")] = "auto",
    json: o.Json = False, plot: o.Plot = None, csv: o.Csv = None,
) -> None:
    """Find the exact optimal values and policy."""
    _run("solve", locals())


@app.command()
def compare(
    source: o.Source, methods: o.Methods, options: o.EnvOptions = None, gamma: o.Gamma = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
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


@app.command()
def tune(
    source: o.Source, method: o.OneMethod = None, options: o.EnvOptions = None,
    gamma: o.Gamma = None, start: o.Start = None, terminal: o.Terminal = None,
    columns: o.Columns = None,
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


@app.command()
def fit(
    source: Annotated[Path, typer.Argument(help="A CSV, TSV or Parquet file of logged steps.")],
    gamma: Annotated[float, typer.Option(help="The discount.")] = 0.99,
    ends: Annotated[
        str | None, typer.Option(help="How episodes end: terminated or truncated.")
    ] = None,
    min_count: Annotated[int, typer.Option(help="The steps that an action needs.")] = 10,
    unknown_value: Annotated[
        float | None, typer.Option(help="The value of a state that the log never leaves.")
    ] = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    json: o.Json = False, csv: o.Csv = None,
) -> None:
    """Find a cautious policy from a log of past decisions."""
    _run("fit", locals())


SavedFile = Annotated[Path, typer.Argument(help="A file that --save wrote.", show_default=False)]


@app.command()
def evaluate(
    file: SavedFile, env: o.OwnEnv = None, options: o.EnvOptions = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    episodes: Annotated[int, typer.Option(help="Roll-outs, where there is no model.")] = 100,
    seed: o.Seed = None, json: o.Json = False, plot: o.Plot = None, csv: o.Csv = None,
) -> None:
    """Grade a saved run, or show a saved study."""
    _run("evaluate", locals())


@app.command()
def play(
    file: SavedFile, env: o.OwnEnv = None, options: o.EnvOptions = None,
    start: o.Start = None, terminal: o.Terminal = None, columns: o.Columns = None,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 1,
    epsilon: Annotated[float, typer.Option(help="The probability of a random action.")] = 0.0,
    seed: o.Seed = None, json: o.Json = False, gif: o.Gif = None,
    csv: Annotated[Path | None, typer.Option(help="Write the steps as a log.")] = None,
) -> None:
    """Play a saved run's policy, and show its steps."""
    _run("play", locals())


@app.command()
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


@app.command("list")
def catalogue(json: o.Json = False) -> None:
    """List the environments and methods."""
    _run("catalogue", locals())
# fmt: on

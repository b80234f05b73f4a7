"""The options that commands share. Nothing here imports the library."""

from dataclasses import dataclass, field, fields
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tdlab.util.types import Option

ENV, METHOD, TRAINING, OUTPUT, WORK = "Environment", "Method", "Training", "Output", "Workers"
DRAWING = ("measure", "smooth", "log_scale")
METHOD_HELP = "A name from `tdlab list`, or FILE.py:CLASS."


def _option(
    text: str, panel: str, *flags: str, metavar: str | None = None, default: object = None
) -> "Option":
    option = typer.Option(
        *flags, help=text, rich_help_panel=panel, show_default=False, metavar=metavar
    )
    return field(default=default, metadata={"option": option, "flags": flags})


@dataclass(frozen=True)
class Given:
    """What a command line gave. A command takes these options by name, or declares its own."""

    source: str | None = None
    env: str | None = _option("The run's environment, if it is your own.", ENV)
    options: list[str] | None = _option(
        "An option of td.make, such as slip=0.1, bins=1,1,6,3 or live=true.",
        ENV,
        "--option",
        "-o",
        metavar="NAME=VALUE",
    )
    gamma: float | None = _option("The discount: by default 1 on grids, else 0.99.", ENV)
    average: bool = _option(
        "Maximise the reward per step or unit of time.", ENV, "--average", default=False
    )
    horizon: int | None = _option("Count only this many steps.", ENV)
    end_values: str | None = _option("FILE.py:NAME of the states' values after those.", ENV)
    minimise: bool = _option(
        "The numbers are costs.", ENV, "--minimise", "--minimize", default=False
    )
    start: list[str] | None = _option(
        "A table's start state, or a grid's as X,Y. Repeat for more.", ENV, metavar="LABEL"
    )
    terminal: list[str] | None = _option(
        "A table's terminal state. Repeat for more.", ENV, metavar="LABEL"
    )
    columns: list[str] | None = _option(
        "Your name for a column: reward=profit, or state=stock,sky.",
        ENV,
        "--column",
        metavar="OURS=YOURS",
    )
    exact_labels: bool = _option(
        "Keep labels apart that differ at all, as a and A do.", ENV, "--exact-labels", default=False
    )
    sheet: str | None = _option("The sheet of an .xlsx file.", ENV, metavar="NAME")
    encoding: str | None = _option("A text file's encoding, such as cp1252, if not UTF-8.", ENV)
    decimal: str | None = _option("The decimal mark, . or , where a table is unclear.", ENV)
    changed: bool = _option(
        "The environment has changed on purpose.", ENV, "--changed", default=False
    )

    method: str | None = _option(METHOD_HELP, METHOD, "--method", "-m")
    methods: list[str] | None = None
    alpha: str | None = _option(
        "The step size: a number, or a schedule such as linear:0.5:0.01.", METHOD
    )
    epsilon: str | None = _option("The probability of exploring.", METHOD)
    beta: str | None = _option("The step size of the actor, or of the reward rate.", METHOD)
    temperature: str | None = _option("Explore by softmax at this temperature.", METHOD)
    lam: str | None = _option("The decay of traces.", METHOD, "--lam", "--lambda")
    n: str | None = _option("The steps before bootstrapping.", METHOD, "--n")
    planning: str | None = _option("The planning updates a step.", METHOD)
    settings: list[str] | None = _option(
        "Any other setting.", METHOD, "--set", metavar="NAME=VALUE"
    )

    runs: int = _option("The number of seeds (100).", TRAINING, default=100)
    episodes: float | None = _option("The budget in episodes.", TRAINING, metavar="N")
    steps: float | None = _option("The budget in steps, such as 1e7.", TRAINING, metavar="N")
    seconds: float | None = _option("The budget in seconds of learning.", TRAINING)
    starts: str | None = _option("'random' starts training episodes in any state.", TRAINING)
    time_limit: int | None = _option("Cut training episodes off at this length.", TRAINING)
    streak: str | None = _option(
        "Stop after N returns in a row of at least R.", TRAINING, "--stop-streak", metavar="N:R"
    )
    mean: str | None = _option(
        "Stop when N returns average at least R.", TRAINING, "--stop-mean", metavar="N:R"
    )
    seed: int | None = _option("By default one is drawn, and printed.", TRAINING)
    plain: bool = _option(
        "Run as plain Python, for a debugger.", TRAINING, "--no-compile", default=False
    )
    callback: str | None = _option(
        "FILE.py:NAME of a function of the run. True stops it.", TRAINING
    )
    every: float | None = _option("The steps between callbacks (1000).", TRAINING, metavar="N")

    workers: int | None = _option("By default, all cores.", WORK)
    copies: int | None = _option("The copies that workers step (8). It sets the result.", WORK)
    scheduler: str | None = _option("The address of a Dask scheduler.", WORK)

    json: bool = _option("Print one JSON object.", OUTPUT, "--json", default=False)
    plot: Path | None = _option("Draw a .png, .svg or .pdf.", OUTPUT)
    measure: str | None = _option(
        "What to draw: return or length; of a run, policy or grade; of a study, value, optimal, "
        "regret, error or a number that the rule keeps.",
        OUTPUT,
    )
    smooth: int | None = _option("Draw the mean of this many points.", OUTPUT)
    log_scale: str | None = _option("The axes with a log scale: x, y or xy.", OUTPUT, "--log")
    curves: Path | None = _option(
        "Write the mean curves, or a sweep's sensitivity, as CSV.", OUTPUT
    )
    gif: Path | None = _option("Save a greedy episode as a .gif.", OUTPUT)
    html: Path | None = _option("Save a greedy episode, or the trace, as an .html page.", OUTPUT)
    csv: Path | None = _option("Write the policy, or a study's runs, as CSV.", OUTPUT)
    export: Path | None = _option("Write the policy as a .py file that stands alone.", OUTPUT)
    fallback: str | None = _option("The exported action for a state never seen.", OUTPUT)
    simplify: bool = _option(
        "Find a simple rule, which --export then writes.", OUTPUT, "--simplify", default=False
    )
    tolerance: float | None = _option("The share of value that the rule may lose (0.01).", OUTPUT)
    branches: int | None = _option("The most branches that the rule may have (8).", OUTPUT)
    save: Path | None = _option("Save to this file: every ten seconds, and at the end.", OUTPUT)
    resume: Path | None = _option("Go on from this saved file, and update it.", OUTPUT)

    def flags(self, *names: str) -> list[str]:
        """Return how those of these options that were given are spelled."""
        return [
            min(SHARED[name].metadata["flags"], key=len, default=f"--{name.replace('_', '-')}")
            for name in names
            if getattr(self, name) is not SHARED[name].default
        ]


SHARED = {each.name: each for each in fields(Given)}


def parameter(name: str) -> Parameter:
    """Return a shared option in the form in which Typer reads it."""
    shared = SHARED[name]
    annotation: Option = Annotated[shared.type, shared.metadata["option"]]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=shared.default, annotation=annotation)

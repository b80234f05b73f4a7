"""The options that commands share. Nothing here imports the library."""

from pathlib import Path
from typing import Annotated

import typer


def _option(text: str, panel: str, *names: str, metavar: str | None = None) -> object:
    return typer.Option(
        *names, help=text, rich_help_panel=panel, show_default=False, metavar=metavar
    )


ENV, METHOD, TRAINING, OUTPUT, WORK = "Environment", "Method", "Training", "Output", "Workers"
SOURCE_HELP = "A built-in name, a Gymnasium id, a map or table file, or FILE.py:NAME."

Source = Annotated[str, typer.Argument(help=SOURCE_HELP, show_default=False)]
EnvOptions = Annotated[
    list[str] | None,
    _option(
        "An option of td.make, such as slip=0.1, bins=1,1,6,3 or live=true.",
        ENV,
        "--option",
        "-o",
        metavar="NAME=VALUE",
    ),
]
Gamma = Annotated[float | None, _option("The discount: by default 1 on grids, else 0.99.", ENV)]
Start = Annotated[
    list[str] | None,
    _option("A table's start state, or a grid's as X,Y. Repeat for more.", ENV, metavar="LABEL"),
]
Terminal = Annotated[
    list[str] | None, _option("A table's terminal state. Repeat for more.", ENV, metavar="LABEL")
]
Columns = Annotated[
    list[str] | None,
    _option("Your name for a column, as in reward=profit.", ENV, "--column", metavar="OURS=YOURS"),
]
ExactLabels = Annotated[
    bool, _option("Keep labels apart that differ at all, as a and A do.", ENV, "--exact-labels")
]
Changed = Annotated[bool, _option("The environment has changed on purpose.", ENV, "--changed")]
OwnEnv = Annotated[str | None, _option("The run's environment, if it is your own.", ENV, "--env")]

METHOD_HELP = "A name from `tdlab list`, or FILE.py:CLASS."
OneMethod = Annotated[str | None, _option(METHOD_HELP, METHOD, "--method", "-m")]
Methods = Annotated[
    list[str],
    _option(
        f"{METHOD_HELP} Repeat it; settings may follow, as in sarsa,alpha=0.5.",
        METHOD,
        "--method",
        "-m",
    ),
]
Alpha = Annotated[
    str | None, _option("The step size: a number, or a schedule such as linear:0.5:0.01.", METHOD)
]
Epsilon = Annotated[str | None, _option("The probability of exploring.", METHOD)]
Beta = Annotated[str | None, _option("The step size of the actor, or of the reward rate.", METHOD)]
Temperature = Annotated[str | None, _option("Explore by softmax at this temperature.", METHOD)]
Lam = Annotated[str | None, _option("The decay of traces.", METHOD, "--lam", "--lambda")]
N = Annotated[str | None, _option("The steps before bootstrapping.", METHOD, "--n")]
Planning = Annotated[str | None, _option("The planning updates a step.", METHOD)]
Settings = Annotated[
    list[str] | None, _option("Any other setting.", METHOD, "--set", metavar="NAME=VALUE")
]

Episodes = Annotated[float | None, _option("The budget in episodes.", TRAINING, metavar="N")]
Steps = Annotated[float | None, _option("The budget in steps, such as 1e7.", TRAINING, metavar="N")]
Seconds = Annotated[float | None, _option("The budget in seconds of learning.", TRAINING)]
Starts = Annotated[str | None, _option("'random' starts training episodes in any state.", TRAINING)]
TimeLimit = Annotated[int | None, _option("Cut training episodes off at this length.", TRAINING)]
Streak = Annotated[
    str | None,
    _option(
        "Stop after N returns in a row of at least R.", TRAINING, "--stop-streak", metavar="N:R"
    ),
]
Mean = Annotated[
    str | None,
    _option("Stop when N returns average at least R.", TRAINING, "--stop-mean", metavar="N:R"),
]
Seed = Annotated[int | None, _option("By default one is drawn, and printed.", TRAINING)]
Callback = Annotated[
    str | None, _option("FILE.py:NAME of a function of the run. True stops it.", TRAINING)
]
Every = Annotated[
    float | None, _option("The steps between callbacks (1000).", TRAINING, metavar="N")
]
Runs = Annotated[int, _option("The number of seeds (100).", TRAINING)]
Plain = Annotated[bool, _option("Run as plain Python, for a debugger.", TRAINING, "--no-compile")]

Workers = Annotated[int | None, _option("By default, all cores.", WORK)]
Gatherers = Annotated[int | None, _option("Step a live environment on this many cores.", WORK)]
Copies = Annotated[
    int | None, _option("The copies that workers step (8). It sets the result.", WORK)
]
Scheduler = Annotated[str | None, _option("The address of a Dask scheduler.", WORK)]

Json = Annotated[bool, _option("Print one JSON object.", OUTPUT, "--json")]
Plot = Annotated[Path | None, _option("Draw a .png, .svg or .pdf.", OUTPUT)]
Gif = Annotated[Path | None, _option("Save a greedy episode as a .gif.", OUTPUT)]
Csv = Annotated[Path | None, _option("Write the policy, or a study's runs, as CSV.", OUTPUT)]
Save = Annotated[
    Path | None, _option("Save to this file: every ten seconds, and at the end.", OUTPUT)
]
Resume = Annotated[Path | None, _option("Go on from this saved file, and update it.", OUTPUT)]

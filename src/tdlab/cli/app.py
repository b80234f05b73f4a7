"""The `tdlab` commands. They import the library only when they run, so that --help is quick."""

import contextlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tdlab as td
from tdlab.cli import INTERRUPTED
from tdlab.cli.options import DRAWING, METHOD, METHOD_HELP, SHARED, WORK, Given, parameter
from tdlab.cli.strict import Strict

if TYPE_CHECKING:
    from tdlab.util.types import Option

TABLE = ("minimise", "start", "terminal", "columns", "exact_labels", "sheet", "encoding", "decimal")
ENVIRONMENT = ("options", "gamma", *TABLE)
SAVED_ENVIRONMENT = ("env", "options", *TABLE, "changed")
SETTINGS = ("alpha", "epsilon", "beta", "temperature", "lam", "n", "planning", "settings")
TRAINING = ("episodes", "steps", "starts", "time_limit", "seed")
GOAL = ("average", "horizon", "end_values")
STOPPING = ("streak", "mean")
ONE_RUN = (*TRAINING, "seconds", *STOPPING, "plain", "callback", "every", "scheduler", "copies")
STUDY = (*ENVIRONMENT, "horizon", *SETTINGS, "runs", *TRAINING, "workers", "scheduler")
COMPARISON = (*STUDY, "average", "end_values", *STOPPING)
EXPORTS, SAVING = ("json", "plot", "csv"), ("save", "resume")
SHIPPING = ("export", "fallback", "simplify", "tolerance", "branches")

SOURCE = typer.Argument(
    help="A built-in name, a Gymnasium id, a map or table file, or FILE.py:NAME.",
    show_default=False,
)
METHODS_HELP = f"{METHOD_HELP} Repeat it; settings may follow, as in sarsa,alpha=0.5."
POLICY_HELP = "A fixed policy: FILE.py:NAME, a saved run, 'random' or 'optimal'."
SavedFile = Annotated[Path, typer.Argument(help="A file that --save wrote.", show_default=False)]
Methods = Annotated[
    list[str] | None, typer.Option("--method", "-m", help=METHODS_HELP, rich_help_panel=METHOD)
]
RollOuts = Annotated[
    int | None, typer.Option(help="The episodes that each run plays, if there is no model.")
]
Points = Annotated[int | None, typer.Option(help="The most points that a curve has.")]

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


def _command(*shared: str, name: str | None = None) -> Callable[[Callable[..., None]], None]:
    """Declare a command with its own parameters and some shared options. `commands` does it."""

    def declare(own: Callable[..., None]) -> None:
        def run(**arguments: object) -> None:
            _run(own.__name__, arguments)

        parameters = [*inspect.signature(own).parameters.values(), *map(parameter, shared)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        app.command(name or own.__name__, cls=Strict, help=own.__doc__)(run)

    return declare


def _run(command: str, arguments: "dict[str, Option]") -> None:
    """Do a command's work, print its results, and write the files that were asked for."""
    from tdlab.cli import commands, warming
    from tdlab.cli.shown import Shown, shipped

    if command == "train":
        warming.start_with_first_compiling()
    shared = {name: value for name, value in arguments.items() if name in SHARED}
    given, own = Given(**shared), {name: arguments[name] for name in arguments.keys() - shared}
    try:
        # What a user's own code prints must not get into the JSON.
        with contextlib.redirect_stdout(sys.stderr if given.json else sys.stdout):
            shown = getattr(commands, command)(given, **own)
            shown = shipped(shown, given)
    except BaseException as error:
        if (result := getattr(error, "run", getattr(error, "study", None))) is not None:
            with contextlib.suppress(Exception):  # The first error is the one to report.
                Shown.of(result).print(given)
        raise
    shown.print(given)
    with contextlib.redirect_stdout(sys.stderr):
        shown.write(given)
    raise typer.Exit(INTERRUPTED if shown.interrupted else shown.status)


@_command(
    "env",
    *ENVIRONMENT,
    *GOAL,
    "changed",
    "method",
    *SETTINGS,
    *ONE_RUN,
    *EXPORTS,
    *DRAWING,
    *SHIPPING,
    "gif",
    "html",
    *SAVING,
)
def train(
    source: Annotated[str | None, SOURCE] = None,
    workers: Annotated[
        int | None,
        typer.Option(help="Step a live environment on this many cores.", rich_help_panel=WORK),
    ] = None,
) -> None:
    """Learn a task, and grade the policy against the optimum.

    Example: tdlab train cliff -m sarsa --episodes 500 --plot cliff.png --save cliff.tdlab
    """


@_command(*ENVIRONMENT, "plot")
def show(source: Annotated[str, SOURCE]) -> None:
    """Describe an environment, and draw its map or its rewards.

    Example: tdlab show maze --plot maze.png
    """


@_command(*ENVIRONMENT, *GOAL, "method", *SETTINGS, *TRAINING, "json", "html")
def trace(
    source: Annotated[str, SOURCE],
    csv: Annotated[Path | None, typer.Option(help="Write a row for each step.")] = None,
) -> None:
    """Learn, by default for 100 steps, and show every update with its numbers.

    Example: tdlab trace cliff -m sarsa --steps 5
    """


@_command(*ENVIRONMENT, *GOAL, *EXPORTS, *SHIPPING)
def solve(
    source: Annotated[str, SOURCE],
    method: Annotated[str, typer.Option(help="Or value-iteration, policy-iteration.")] = "auto",
) -> None:
    """Find the exact optimal values and policy.

    Example: tdlab solve FrozenLake-v1 --gamma 0.9 --csv policy.csv
    """


@_command(*COMPARISON, *EXPORTS, *DRAWING, "curves", *SAVING)
def compare(
    source: Annotated[str, SOURCE],
    methods: Methods = None,
    policies: Annotated[
        list[str] | None,
        typer.Option("--policy", "-p", help=f"{POLICY_HELP} Repeat it; LABEL= may come first."),
    ] = None,
    roll_outs: RollOuts = None,
    points: Points = None,
) -> None:
    """Compare methods and fixed policies over many seeds.

    Example: tdlab compare cliff -m sarsa -m q-learning --measure regret --plot regret.png
    """


@_command(*COMPARISON, *EXPORTS, "measure", "log_scale", "curves", *SAVING)
def sweep(
    source: Annotated[str, SOURCE],
    grid: Annotated[list[str], typer.Option(help="A setting's values: alpha=0.1,0.5. Repeat it.")],
    methods: Methods = None,
    roll_outs: RollOuts = None,
    points: Points = None,
) -> None:
    """Run every combination of some settings, and draw the sensitivity to the first.

    Example: tdlab sweep cliff -m sarsa --grid alpha=0.1,0.3,0.9 --plot alpha.png
    """


@_command("method", *STUDY, *EXPORTS)
def tune(
    source: Annotated[str, SOURCE],
    space: Annotated[
        list[str] | None, typer.Option(help="What to search: alpha=0.01..1 or n=1,2,4.")
    ] = None,
    candidates: Annotated[int, typer.Option(help="How many settings to try.")] = 54,
    objective: Annotated[str, typer.Option(help="The final policy, or the return.")] = "policy",
) -> None:
    """Search a method's settings. Those that you give stay fixed.

    Example: tdlab tune windy -m sarsa --space alpha=0.05..1 --episodes 200
    """


@_command(*TABLE, "average", *EXPORTS, *SHIPPING)
def fit(
    log: Annotated[Path, typer.Argument(help="Logged steps: CSV, .xlsx, JSON Lines or Parquet.")],
    gamma: Annotated[float | None, typer.Option(help="The discount: by default 0.99.")] = None,
    ends: Annotated[
        str | None, typer.Option(help="How episodes end: terminated or truncated.")
    ] = None,
    min_count: Annotated[int, typer.Option(help="The steps that an action needs.")] = 10,
    unknown_value: Annotated[
        float | None, typer.Option(help="The value of a state that the log never leaves.")
    ] = None,
    bins: Annotated[
        list[str] | None,
        typer.Option(help="Bin a state's column by a count or edges: age=10, or age=18,40,65."),
    ] = None,
    reward_on: Annotated[
        str, typer.Option(help="The row that holds a step's reward: departure or arrival.")
    ] = "departure",
    blank_reward: Annotated[float | None, typer.Option(help="What a blank reward means.")] = None,
) -> None:
    """Find a cautious policy from a log of past decisions.

    Example: tdlab fit log.csv --column reward=profit --csv policy.csv
    """


@_command(*SAVED_ENVIRONMENT, "gamma", *GOAL, "seed", *EXPORTS, *DRAWING, "curves", *SHIPPING)
def evaluate(
    file: Annotated[
        str, typer.Argument(help="A file that --save wrote or, with --policy, an environment.")
    ],
    policy: Annotated[str | None, typer.Option("--policy", "-p", help=POLICY_HELP)] = None,
    episodes: Annotated[
        int | None, typer.Option(help="Roll-outs, if there is no model. By default, enough.")
    ] = None,
) -> None:
    """Measure a policy, grade a saved run, or show a saved study.

    Example: tdlab evaluate gridworld --policy random --plot values.png
    """


@_command(*SAVED_ENVIRONMENT, "seed", "json", "gif", "html")
def play(
    file: SavedFile,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 1,
    exploring: Annotated[
        float, typer.Option("--epsilon", help="The probability of a random action.")
    ] = 0.0,
    csv: Annotated[Path | None, typer.Option(help="Write the steps as a log.")] = None,
    seat: Annotated[
        int | None, typer.Option(min=0, max=1, help="In a game, the player that you are (0).")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Let a game play itself.")] = False,
    show: Annotated[
        str | None, typer.Option(help="FILE.py:NAME of a function that draws a game's state.")
    ] = None,
) -> None:
    """Play a saved run's policy, and show its steps. In a game, you are its opponent.

    Example: tdlab play cliff.tdlab --episodes 2
    """


@_command("json")
def reproduce(
    names: Annotated[list[str] | None, typer.Argument(help="Experiments from --list.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Run every one.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="List them.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Use fewer runs.")] = False,
    out: Annotated[Path, typer.Option(help="The folder for figures.")] = Path("tdlab-figures"),
    seed: Annotated[int, typer.Option(help="The seed.")] = 0,
) -> None:
    """Run classic experiments. The exit status is 1 if a result is not as expected.

    Example: tdlab reproduce example-6-6 --quick
    """


@app.command(cls=Strict)
def lab(
    port: Annotated[int, typer.Option(help="The port. With 0, any free one.")] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address.")
    ] = False,
) -> None:
    """Draw a gridworld and watch methods learn it, in a page on this machine.

    Example: tdlab lab --port 8000 --no-browser
    """
    from tdlab.lab.server import serve

    serve(port, browser=not no_browser)


@_command("json", name="list")
def catalogue() -> None:
    """List the environments and methods.

    Example: tdlab list --json
    """

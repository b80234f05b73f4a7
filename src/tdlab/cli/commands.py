"""What each command asks of the library."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

import tdlab as td
from tdlab.cli import parsing
from tdlab.cli.options import DRAWING, Given
from tdlab.cli.shown import Shown
from tdlab.envs.base import Environment
from tdlab.envs.horizon import checked_horizon
from tdlab.errors import TdlabError
from tdlab.methods.base import name_of
from tdlab.methods.support.notation import FLAGS
from tdlab.training import defaults
from tdlab.util.checks import one_of
from tdlab.util.layout import counted, figure, table
from tdlab.util.output import RUNS, TRIALS, write_csv
from tdlab.util.types import Option

if TYPE_CHECKING:
    from tdlab.training.run import Run

MAX_STEPS_SHOWN = 50
OF_SAVED_FILES = ("env", "changed", "csv", "export", "fallback", "simplify", "curves", *DRAWING)
# A saved run has these settled.
FIXED_AT_START = ("settings", "gamma", "starts", "time_limit", "streak", "mean", "seed", "plain")


def train(given: Given) -> Shown:
    """Train or resume, and grade."""
    given = replace(given, save=given.save or given.resume)
    parsing.check_outputs(given)
    if given.resume:
        if flags := given.flags(
            *FLAGS, *FIXED_AT_START, "average", "copies", "horizon", "end_values"
        ):
            raise TdlabError(f"A resumed run keeps its own settings, so leave out {flags[0]}.")
        earlier = _saved_run(given.resume, given)
        _check_exports(earlier.env, given)
        budget: dict[str, Option] = {"episodes": given.episodes, "steps": given.steps}
        run = earlier.resume(**budget, **parsing.monitoring(given))
    elif source := parsing.source_of(given):
        env = parsing.environment(source, given)
        _check_exports(env, given)
        (method,) = parsing.methods([given.method or _default_method(env, given)], given)
        options = parsing.monitoring(given) | parsing.training(given, env)
        run = td.train(env, method, copies=given.copies, **parsing.goal(given), **options)
    else:
        raise TdlabError("Name an environment, as in `tdlab train cliff`, or give --resume FILE.")
    try:
        return Shown.of(run) if run.interrupted else _graded(run)
    except Exception as error:
        vars(error)["run"] = run  # Grading failed, and what was learned is still shown.
        raise


def trace(given: Given) -> Shown:
    """Print every step, or only the first ones if they go to a file."""
    parsing.check_outputs(given, csv_holds=None)
    env = parsing.environment(str(given.source), given)
    (method,) = parsing.methods([given.method or _default_method(env, given)], given)
    options = parsing.training(given, env) | parsing.goal(given)
    del options["compiled"]
    traced = td.trace(env, method, **options)
    text = traced.__repr__ if given.html or given.csv else traced.text
    writers = {"html": traced.save, "csv": traced.to_csv}
    return Shown(text, traced.to_dict, dict(writers), traced.run.interrupted)


def show(given: Given) -> Shown:
    """Describe an environment."""
    parsing.check_outputs(given)
    env = parsing.environment(str(given.source), given)
    return Shown(env.__str__, dict, {"plot": env.plot})


def solve(given: Given) -> Shown:
    """Solve a model exactly."""
    parsing.check_outputs(given)
    env = parsing.environment(str(given.source), given)
    method = str(given.method)
    return Shown.of(td.solve(env, gamma=given.gamma, method=method, **parsing.goal(given)))


def compare(given: Given, policies: list[str] | None, **options: Option) -> Shown:
    """Run a study, or go on with one."""
    from tdlab.studies.comparison import labelled_entries

    given = replace(given, save=given.save or given.resume)
    if given.resume and (given.save != given.resume or not given.resume.exists()):
        raise TdlabError("--resume needs the file that the same command saved, and updates it.")
    words = parsing.labelled_policies(policies or ())
    parsing.check_outputs(given, *map(parsing.file_of, words.values()), csv_holds=RUNS)
    env = parsing.environment(str(given.source), given)
    methods = parsing.methods(given.methods or (), given)
    entries = labelled_entries(methods) if methods else {}
    checked_horizon(None, given.average, given.gamma)  # The library will see gamma only in `env`.
    if twice := entries.keys() & words.keys():
        raise TdlabError(f"A method is called {min(twice)} too. Give that policy another LABEL=.")
    goal = parsing.goal(given)
    entries |= {label: parsing.policy(word, env, **goal) for label, word in words.items()}
    options |= _studying(given, env) | goal | {"save": given.save, "measures": given.measure or ()}
    return _studied(td.compare(env, entries, **options), given)


def sweep(given: Given, grid: list[str], **options: Option) -> Shown:
    """Run a study of every combination of some settings."""
    return compare(given, None, grid=parsing.grid(grid), **options)


def tune(given: Given, space: list[str] | None, **search: Option) -> Shown:
    """Search a method's settings."""
    parsing.check_outputs(given, csv_holds=TRIALS)
    env = parsing.environment(str(given.source), given)
    name = given.method or name_of(type(defaults.classic_method(env)))
    (method,) = parsing.methods([name], given)
    tuning = td.tune(env, method, space=parsing.space(space), **search, **_studying(given, env))
    tuning.source = [str(given.source)]
    for option in ("options", *parsing.TABLE_OPTIONS):
        values = getattr(given, option) or ()
        for value in [values] if isinstance(values, str) else values:
            tuning.source += [*given.flags(option), value]
    tuning.source += given.flags("exact_labels")
    tuning.method_name = name.partition(",")[0]
    return Shown.of(tuning)


def fit(given: Given, log: Path, **options: Option) -> Shown:
    """Fit a policy to a log."""
    parsing.check_outputs(given, log)
    options |= parsing.table_options(given)
    options |= {
        "gamma": given.gamma,
        "average": given.average,
        "bins": parsing.bins(options["bins"]),
    }
    return Shown.of(td.fit(log, **options))


def evaluate(given: Given, file: str, policy: str | None) -> Shown:
    """Measure a policy, grade a saved run, or show a saved study."""
    if policy is not None:
        if flags := given.flags(*OF_SAVED_FILES):
            raise TdlabError(f"{flags[0]} is for a saved file, and does not go with --policy.")
        parsing.check_outputs(given)
        env = parsing.environment(file, given)
        options = parsing.goal(given)
        chosen = parsing.policy(policy, env, **options)
        options |= {name: getattr(given, name) for name in ("gamma", "episodes", "seed")}
        options = {name: value for name, value in options.items() if value is not None}
        return Shown.of(td.evaluate(env, chosen, **options))
    if given.flags("gamma", "average", "horizon", "end_values"):
        raise TdlabError(
            "A saved run is graded as it was trained. For another objective, use "
            f"`tdlab evaluate ENVIRONMENT --policy {file}`."
        )
    return _evaluate_saved(given, Path(file))


def _evaluate_saved(given: Given, file: Path) -> Shown:
    parsing.check_outputs(given, file, csv_holds=None)
    result = parsing.saved(file, given)
    if _is_run(result):
        if given.curves:
            raise TdlabError("--curves is for a study, and that file holds a run.")
        return _graded(result, episodes=given.episodes, seed=given.seed)
    if isinstance(result, td.Agent):
        raise TdlabError("That file holds an agent. Use `tdlab evaluate ENVIRONMENT --policy`.")
    if flags := given.flags("env", "episodes", "seed"):
        raise TdlabError(f"That file holds a study, which is shown as it is. Leave out {flags[0]}.")
    return replace(_studied(result, given), interrupted=False)


def play(
    given: Given, file: Path, exploring: float, seat: int | None, watch: bool, show: str | None
) -> Shown:
    """Play a saved run's policy or, in a game, let a person play against it."""
    parsing.check_outputs(given, file, csv_holds=None)
    run = _saved_run(file, given)
    if run.require_env().is_game and not watch:
        return _against(run, given, exploring, seat or 0, show)
    if seat is not None or show:
        raise TdlabError("--seat and --show are for playing a game of two players yourself.")
    log = run.record(int(given.episodes or 0), given.csv, epsilon=exploring, seed=given.seed)
    paid, total = ("cost", "cost") if run.minimise else ("reward", "return")
    returns = log.groupby("episode")[paid].sum()

    def text() -> str:
        from tdlab.views.grids import ARROWS

        rows = log[:MAX_STEPS_SHOWN].assign(**{paid: lambda rows: rows[paid].map(figure)})
        if grid := run.require_env().grid:
            rows["action"] = [ARROWS[grid.moves[run.actions.index(a)]] for a in rows["action"]]
            for name in ("state", "next_state"):
                down, across = grid.place_of(rows[name])
                rows[name] = [
                    (int(x), grid.row_numbers[y]) for x, y in zip(across, down, strict=True)
                ]
        steps = table([list(log), *rows.itertuples(index=False)], left=0)
        more = "\n..." * (len(log) > len(rows))
        return f"{steps}{more}\n{len(log):,} steps; mean {total} {figure(returns.mean())}"

    def data() -> dict[str, object]:
        return {"returns": returns.tolist(), "steps": log.to_dict("records")}

    return Shown(
        text, data, dict.fromkeys(("gif", "html"), lambda path: run.animate(path, seed=given.seed))
    )


def reproduce(
    given: Given, names: list[str] | None, everything: bool, listing: bool, quick: bool, out: Path
) -> Shown:
    """Run classic experiments, or list them."""
    from tdlab import experiments

    known = experiments.catalogue()
    if bool(names) + everything + listing > 1:
        raise TdlabError("Give names, --all or --list: only one of them.")
    if not (names or everything):
        return Shown(lambda: table(known.items(), left=2), lambda: {"recipes": known})
    names = [one_of("experiment", name, known) for name in names or known]
    seed = given.seed or 0
    reports = {name: experiments.reproduce(name, out, quick=quick, seed=seed) for name in names}
    failed = [name for name, report in reports.items() if not report.passed]
    ending = f"Not as expected: {', '.join(failed)}." if failed else "All as expected."
    return Shown(
        lambda: "\n\n".join([*map(repr, reports.values()), ending]),
        lambda: {
            "passed": not failed,
            "recipes": {name: r.to_dict() for name, r in reports.items()},
        },
        status=int(bool(failed)),
    )


def catalogue(given: Given) -> Shown:
    """List the environments and methods."""
    from tdlab.envs.builtin.textbook import BUILT_IN
    from tdlab.envs.gym.source import COMPILED_IDS
    from tdlab.methods.catalogue import builtin_methods

    environments = {name: str(make.__doc__).splitlines()[0] for name, make in BUILT_IN.items()}
    methods = {name: list(cls._settings) for name, cls in builtin_methods().items()}
    data = {"environments": environments, "gymnasium": COMPILED_IDS, "methods": methods}
    sections = {
        "Built-in environments": environments,
        "Gymnasium at compiled speed (any other id is stepped live)": COMPILED_IDS,
        "Methods and their settings": {name: ", ".join(each) for name, each in methods.items()},
    }
    blocks = [f"{title}\n{table(rows.items(), left=2)}" for title, rows in sections.items()]
    return Shown(lambda: "\n\n".join(blocks), lambda: data)


def _studied(study: Option, given: Given) -> Shown:
    shown, frame = Shown.of(study), study.sensitivity if study.swept else study.curves
    shown.writers["curves"] = lambda path: write_csv(
        frame(given.measure or study.usual_measure), path
    )
    return shown


def _graded(run: "Run", **options: Option) -> Shown:
    try:
        grade = run.grade(**options)
    except KeyboardInterrupt:
        return replace(Shown.of(run), interrupted=True)

    def plot(path: Path, **drawing: Option) -> object:
        return grade.plot(path) if drawing == {"measure": "grade"} else run.plot(path, **drawing)

    return Shown(
        lambda: f"{run!r}\n\n{grade!r}",
        lambda: run.to_dict() | {"grade": grade.to_dict()},
        Shown.of(run).writers | {"plot": plot},
        result=run,
    )


def _against(run: "Run", given: Given, exploring: float, seat: int, show: str | None) -> Shown:
    from tdlab.cli.terminal import play_against, position_text

    draw = parsing.from_script(show) if show else position_text
    if not callable(draw):
        raise TdlabError(f"--show takes FILE.py:NAME of a function of the state, not {show!r}.")
    _check_exports(run.env, replace(given, csv=None))
    moves, log = play_against(run, seat, draw, int(given.episodes or 0), exploring, given.seed)
    return Shown(
        lambda: f"{counted(moves, 'move')} played.",
        lambda: {"steps": log().to_dict("records")},
        {"csv": lambda path: write_csv(log(), path)},
    )


def _is_run(result: object) -> "TypeGuard[Run]":
    return hasattr(result, "grade")


def _saved_run(path: Path, given: Given) -> "Run":
    if not _is_run(loaded := parsing.saved(path, given)):
        raise TdlabError("That file holds a study or an agent, and this needs a run.")
    return loaded


def _default_method(env: Environment, given: Given) -> str:
    """A setting that the default learner lacks, such as --alpha, asks for a classic method."""
    method = defaults.default_method(env, given.average)
    named = {name for name in FLAGS if getattr(given, name) is not None}
    if (named | parsing.pairs(given.settings, "--set").keys()) - method._settings.keys():
        method = defaults.classic_method(env, given.average)
    return name_of(type(method))


def _check_exports(env: Environment | None, given: Given) -> None:
    if env is not None and (given.gif or given.html):
        from tdlab.views.animation import check_drawable

        check_drawable(env)
    if env is not None and given.csv and not env.tabular and env.model is None:
        raise TdlabError("Features have no table of states for --csv. Train with -o bins=...")


def _studying(given: Given, env: Environment) -> dict[str, Option]:
    spread = {"runs": given.runs, "workers": given.workers, "scheduler": given.scheduler}
    return parsing.training(given, env) | spread | {"horizon": given.horizon}

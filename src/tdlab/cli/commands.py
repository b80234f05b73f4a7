"""What each command asks of the library, and what it shows of the answer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import tdlab as td
from tdlab.cli import parsing
from tdlab.errors import TdlabError
from tdlab.util.checks import one_of
from tdlab.util.layout import figure, table

Given = dict[str, Any]
MAX_STEPS_SHOWN = 50
# A saved run has these settled.
SETTLED = (
    *parsing.SETTING_FLAGS,
    "settings",
    "gamma",
    "starts",
    "time_limit",
    "streak",
    "mean",
    "seed",
)


@dataclass
class Shown:
    """`writers` maps an output option to the function that writes its file."""

    text: Callable[[], str]
    data: Callable[[], dict[str, Any]]
    writers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    interrupted: bool = False
    status: int = 0

    @classmethod
    def of(cls, result: Any) -> "Shown":
        methods = {"plot": "plot", "csv": "to_csv", "gif": "animate"}
        writers = {
            option: getattr(result, name)
            for option, name in methods.items()
            if hasattr(result, name)
        }
        return cls(result.__repr__, result.to_dict, writers, getattr(result, "interrupted", False))

    def write(self, given: Given) -> None:
        for option, write in self.writers.items():
            if given.get(option):
                write(given[option])


def train(given: Given) -> Shown:
    source, resume = given["source"] or given["env"], given["resume"]
    parsing.check_outputs(given | {"save": given["save"] or resume}, source, given["method"])
    if resume:
        for name in (name for name in SETTLED if given[name] is not None):
            raise TdlabError(f"A resumed run keeps its own settings, so leave out {name}.")
        earlier = _a_run(parsing.saved(resume, given, source, given["method"]))
        _check_exports(earlier.env, given)
        run = earlier.resume(given["episodes"], given["steps"], save=given["save"] or resume)
    elif source:
        env = parsing.environment(source, given)
        _check_exports(env, given)
        (method,) = parsing.methods([given["method"] or _default_method(env)], given)
        run = td.train(env, method, save=given["save"], **parsing.training(given))
    else:
        raise TdlabError("Name an environment, as in `tdlab train cliff`, or give --resume FILE.")
    return Shown.of(run) if run.interrupted else _graded(run)


def solve(given: Given) -> Shown:
    parsing.check_outputs(given, given["source"])
    env = parsing.environment(given["source"], given)
    return Shown.of(
        td.solve(env, **{name: given[name] for name in ("gamma", "horizon", "average", "method")})
    )


def compare(given: Given) -> Shown:
    save = given["save"] or given["resume"]
    if given["resume"] and (save != given["resume"] or not save.exists()):
        raise TdlabError("--resume needs the file that the same command saved, and updates it.")
    parsing.check_outputs(given | {"save": save}, given["source"], *given["methods"])
    env, methods = (
        parsing.environment(given["source"], given),
        parsing.methods(given["methods"], given),
    )
    return Shown.of(td.compare(env, methods, save=save, **_studying(given)))


def tune(given: Given) -> Shown:
    parsing.check_outputs(given, given["source"], given["method"])
    env = parsing.environment(given["source"], given)
    name = given["method"] or _default_method(env)
    search = {
        "space": parsing.space(given["space"]),
        "candidates": given["candidates"],
        "objective": given["objective"],
    }
    tuning = td.tune(env, parsing.methods([name], given)[0], **search, **_studying(given))
    flags = {"options": "-o", "start": "--start", "terminal": "--terminal", "columns": "--column"}
    tuning.source = [
        given["source"],
        *(w for k, flag in flags.items() for v in given[k] or () for w in (flag, v)),
    ]
    tuning.method_name = name.partition(",")[0]
    return Shown.of(tuning)


def fit(given: Given) -> Shown:
    parsing.check_outputs(given, given["source"])
    options = {name: given[name] for name in ("gamma", "ends", "min_count", "unknown_value")}
    return Shown.of(td.fit(given["source"], **options, **parsing.table_options(given)))


def evaluate(given: Given) -> Shown:
    parsing.check_outputs(given, given["file"], given["env"])
    result = parsing.saved(given["file"], given, given["env"])
    shown = (
        _graded(result, given["episodes"], given["seed"])
        if hasattr(result, "grade")
        else Shown.of(result)
    )
    shown.interrupted = False
    return shown


def play(given: Given) -> Shown:
    parsing.check_outputs(given, given["file"], given["env"])
    run = _a_run(parsing.saved(given["file"], given, given["env"]))
    log = run.record(given["episodes"], given["csv"], epsilon=given["epsilon"], seed=given["seed"])
    returns = log.groupby("episode")["reward"].sum()

    def text() -> str:
        rows = log[:MAX_STEPS_SHOWN].assign(reward=lambda rows: rows["reward"].map(figure))
        steps = table([list(log), *rows.itertuples(index=False)], left=0)
        more = "\n..." * (len(log) > len(rows))
        return f"{steps}{more}\n{len(log):,} steps; mean return {figure(returns.mean())}"

    def data() -> dict[str, Any]:
        return {"returns": returns.tolist(), "steps": log.to_dict("records")}

    return Shown(text, data, {"gif": lambda path: run.animate(path, seed=given["seed"])})


def reproduce(given: Given) -> Shown:
    from tdlab import experiments

    known = experiments.catalogue()
    if given["listing"] or not (given["names"] or given["everything"]):
        return Shown(lambda: table(known.items(), left=2), lambda: {"recipes": known})
    names = (
        list(known)
        if given["everything"]
        else [one_of("experiment", n, known) for n in given["names"]]
    )
    reports = {
        name: experiments.reproduce(name, given["out"], quick=given["quick"], seed=given["seed"])
        for name in names
    }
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
    from tdlab.envs.builtin.textbook import BUILT_IN
    from tdlab.envs.gym.source import COMPILED_IDS
    from tdlab.methods.catalogue import builtin_methods

    data = {
        "environments": {
            name: str(make.__doc__).splitlines()[0] for name, make in BUILT_IN.items()
        },
        "gymnasium": COMPILED_IDS,
        "methods": {name: list(cls.dials) for name, cls in builtin_methods().items()},
    }
    sections = {
        "Built-in environments": data["environments"].items(),  # type: ignore[attr-defined]
        "Gymnasium at compiled speed (any other id is stepped live)": COMPILED_IDS.items(),
        "Methods and their settings": [
            (name, ", ".join(cls.dials)) for name, cls in builtin_methods().items()
        ],
    }
    return Shown(
        lambda: "\n\n".join(f"{title}\n{table(rows, left=2)}" for title, rows in sections.items()),
        lambda: data,
    )


def _graded(run: Any, *arguments: Any) -> Shown:
    shown, grade = Shown.of(run), run.grade(*arguments)
    shown.text = lambda: f"{run!r}\n\n{grade!r}"
    shown.data = lambda: run.to_dict() | {"grade": grade.to_dict()}
    return shown


def _a_run(loaded: Any) -> Any:
    if not hasattr(loaded, "grade"):
        raise TdlabError("That file holds a study, and this needs a run.")
    return loaded


def _default_method(env: Any) -> str:
    from tdlab.training.plan import default_method

    return default_method(env).name()


def _check_exports(env: Any, given: Given) -> None:
    if env is not None and given["gif"]:
        from tdlab.views.animation import check_drawable

        check_drawable(env)
    if env is not None and given["csv"] and env.tiled:
        raise TdlabError("Tiles have no table of states for --csv. Train with -o bins=...")


def _studying(given: Given) -> dict[str, Any]:
    return parsing.training(given) | {
        name: given[name] for name in ("runs", "workers", "scheduler")
    }

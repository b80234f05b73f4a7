"""From the words of a command line to the library's objects."""

import csv
import runpy
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import tdlab as td
from tdlab.cli.options import Given
from tdlab.envs.base import Environment
from tdlab.envs.sources import is_table
from tdlab.errors import TdlabError
from tdlab.methods.catalogue import method_class
from tdlab.methods.support.notation import FLAGS, parse_setting, parse_value
from tdlab.util.checks import suggestion
from tdlab.util.output import PICTURES, POLICY, writable
from tdlab.util.types import Option

if TYPE_CHECKING:
    from tdlab.studies.study import Study
    from tdlab.training.run import Run

TABLE_OPTIONS = ("start", "terminal", "columns", "sheet", "encoding", "decimal")
SPREAD = ("state", "next_state", "action", "episode")
OUTPUTS = {
    "plot": PICTURES,
    "gif": (".gif",),
    "html": (".html",),
    "csv": (),
    "curves": (),
    "export": (".py",),
    "save": (),
}


def pairs(words: Iterable[str] | None, flag: str) -> dict[str, str]:
    """Read words of the form NAME=VALUE."""
    found: dict[str, str] = {}
    for word in words or ():
        name, equals, value = word.partition("=")
        if not equals:
            raise TdlabError(f"{flag} takes NAME=VALUE, not {word!r}.")
        found = _joined(found, {name.strip().replace("-", "_"): value})
    return found


def table_options(given: Given) -> dict[str, Option]:
    """Return those of the options for a table that were given."""
    options = {name: getattr(given, name) for name in (*TABLE_OPTIONS, "exact_labels", "minimise")}
    options["columns"] = {
        ours: next(csv.reader([text], skipinitialspace=True)) if ours in SPREAD and text else text
        for ours, text in pairs(given.columns, "--column").items()
    }
    return {name: value for name, value in options.items() if value}


def bins(words: list[str] | None) -> Option:
    """Read a count or edges for each named column, or one of those alone."""
    if words and len(words) == 1 and "=" not in words[0]:
        return parse_value(words[0])
    return {name: parse_value(text) for name, text in pairs(words, "--bins").items()} or None


def environment(word: str, given: Given) -> Environment:
    """Make the environment that a word and the options describe."""
    source, flags = from_script(word), table_options(given)
    if given.start and not is_table(source, flags):
        cells = list(map(parse_value, given.start))
        flags["start"] = cells[0] if len(cells) == 1 else cells
    if given.gamma is not None:
        flags["gamma"] = given.gamma
    options = {name: parse_value(text) for name, text in pairs(given.options, "--option").items()}
    if isinstance(options.get("features"), str):
        options["features"] = from_script(options["features"])
    return td.make(source, **_joined(options, flags))


def methods(words: Iterable[str], given: Given) -> list[td.Method]:
    """A flag applies to each method that takes it and has no value of its own; at least to one."""
    flags = {name: text for name in FLAGS if (text := getattr(given, name)) is not None}
    flags = _joined(flags, pairs(given.settings, "--set"))
    named = [
        (from_script(name), pairs(own, "--method")) for name, *own in (w.split(",") for w in words)
    ]
    bases = [each if isinstance(each, td.Method) else method_class(each)() for each, _ in named]
    known = {name for base in bases for name in base._settings}
    made, unused = [], set(flags)
    for base, (_, own) in zip(bases, named, strict=True):
        taken = {name for name in flags if name in base._settings or name not in known} - own.keys()
        unused -= taken
        texts = {name: flags[name] for name in taken} | own
        made.append(
            td.Method.replace(base, **{name: _setting(name, text) for name, text in texts.items()})
        )
    if unused:
        raise TdlabError(f"{min(unused)} is given twice: after each method, and on its own.")
    return made


def _setting(name: str, text: str) -> Option:
    return from_script(text) if name == "policy" and ".py:" in text else parse_setting(text)


def policy(word: str, env: Environment, **goal: Option) -> Option:
    """Read FILE.py:NAME, a saved run's path, "random" or "optimal"."""
    if word == "optimal":
        return td.solve(env, **goal)
    if word == "random" or ".py:" in word:
        return from_script(word)
    if not Path(word).is_file() or not hasattr(run := td.load(word), "act"):
        raise TdlabError(f"A policy is FILE.py:NAME, a saved run, random or optimal, not {word!r}.")
    return run


def labelled_policies(words: Iterable[str]) -> dict[str, str]:
    """Read [LABEL=]POLICY. A function's label is its name."""
    found: dict[str, str] = {}
    for word in words:
        label, _, text = word.rpartition("=")
        found = _joined(found, {label or text.rpartition(".py:")[2]: text})
    return found


def file_of(word: str) -> Path:
    """Return the file that a word may name."""
    return Path(word.partition(".py:")[0] + ".py" * (".py:" in word))


def training(given: Given, env: Environment) -> dict[str, Option]:
    """Return the arguments that `train`, `compare` and `tune` share."""
    names = ("episodes", "steps", "starts", "time_limit", "seed")
    options = {name: getattr(given, name) for name in names}
    texts = {td.Streak: given.streak, td.MeanReturn: given.mean}
    rules = {rule: text for rule, text in texts.items() if text is not None}
    if len(rules) > 1 or any(text.count(":") != 1 for text in rules.values()):
        raise TdlabError("Give one stopping rule, as EPISODES:RETURN.")
    for rule, text in rules.items():
        episodes, bound = map(parse_value, text.split(":"))
        options["stop"] = rule(episodes, at_most=bound) if env.minimise else rule(episodes, bound)
    return options | {"compiled": not given.plain}


def goal(given: Given) -> dict[str, Option]:
    """Return the objective, as `train`, `solve` and `evaluate` take it."""
    end_values = given.end_values and from_script(given.end_values)
    return {"average": given.average, "horizon": given.horizon, "end_values": end_values}


def monitoring(given: Given) -> dict[str, Option]:
    """Return the arguments that `train` and `resume` share."""
    callback = given.callback and from_script(given.callback)
    names = ("seconds", "save", "every", "workers", "scheduler")
    return {name: getattr(given, name) for name in names} | {"callback": callback}


def space(words: list[str] | None) -> dict[str, Option] | None:
    """Read NAME=LOW..HIGH and NAME=A,B,C."""
    return {
        name: tuple(map(parse_value, text.split("..")))
        if ".." in text
        else list(map(parse_setting, text.split(",")))
        for name, text in pairs(words, "--space").items()
    } or None


def grid(words: list[str]) -> dict[str, Option]:
    """Read NAME=A,B,C."""
    texts = pairs(words, "--grid")
    return {name: list(map(parse_setting, text.split(","))) for name, text in texts.items()}


def drawing(given: Given) -> dict[str, Option]:
    """Return those of the options of `plot` that were given."""
    options = {"measure": given.measure, "smooth": given.smooth, "log": given.log_scale}
    return {name: value for name, value in options.items() if value is not None}


def source_of(given: Given) -> str | None:
    """Return the environment's word, whether it came first or after --env."""
    if given.source and given.env:
        raise TdlabError("Name the environment once: first, or after --env.")
    return given.source or given.env


def saved(path: Path, given: Given) -> "Run | Study | td.Agent":
    """Load a file, with the environment and method that the command line names, if any."""
    source = source_of(given)
    if not source and (flags := given.flags("options", "minimise", *TABLE_OPTIONS)):
        raise TdlabError(f"{flags[0]} describes an environment, so name that with --env.")
    env = environment(source, given) if source else None
    method = methods([given.method], Given())[0] if given.method else None
    return td.load(path, env=env, method=method, changed=given.changed)


def check_outputs(given: Given, *files: Path, csv_holds: str | None = POLICY) -> None:
    """Before any work, refuse a bad output path, or one that would overwrite a file in use."""
    if given.fallback and not given.export:
        raise TdlabError("--fallback goes with --export.")
    if not given.simplify and (flags := given.flags("tolerance", "branches")):
        raise TdlabError(f"{flags[0]} goes with --simplify.")
    if not given.plot and (flags := given.flags("smooth", "log_scale")):
        raise TdlabError(f"{flags[0]} goes with --plot.")
    if given.measure and not (given.plot or given.curves or (given.save and csv_holds != POLICY)):
        raise TdlabError("--measure goes with --plot or, for a study, with --curves or --save.")
    words = filter(None, [given.source, given.env, given.method, *(given.methods or ())])
    used = [*files, *map(file_of, words)]
    for name, suffixes in OUTPUTS.items():
        if (output := getattr(given, name)) is not None:
            path = writable(output, suffixes)
            others = [*used, given.resume] if given.resume and name != "save" else used
            if any(path.resolve() == other.resolve() for other in others):
                raise TdlabError(f"--{name} {path} would overwrite a file that this command uses.")
            used.append(writable(path, kind=csv_holds if name == "csv" else None))


def _joined(one: Mapping[str, Option], other: Mapping[str, Option]) -> dict[str, Option]:
    if twice := one.keys() & other.keys():
        raise TdlabError(f"{min(twice)} is given twice. Give it once.")
    return {**one, **other}


def from_script(word: str) -> Option:
    """Run FILE.py and take NAME from it. Any other word stays as it is."""
    stem, found, name = word.partition(".py:")
    if not found:
        return word
    path = Path(f"{stem}.py")
    if not path.is_file():
        raise TdlabError(f"There is no file {path}.")
    sys.path.insert(0, str(path.resolve().parent))
    defined = runpy.run_path(str(path), run_name="script")
    if name not in defined:
        raise TdlabError(f"{path} defines no {name!r}.{suggestion(name, defined)}")
    return defined[name]

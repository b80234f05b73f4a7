"""From the words of a command line to the library's objects."""

import runpy
import sys
from pathlib import Path
from typing import Any

import tdlab as td
from tdlab.errors import TdlabError
from tdlab.methods.catalogue import method_class
from tdlab.methods.support.notation import parse_setting, parse_value
from tdlab.util.checks import suggestion
from tdlab.util.output import PICTURES, writable

SETTING_FLAGS = ("alpha", "epsilon", "beta", "temperature", "lam", "n", "planning")
OUTPUTS = {"plot": PICTURES, "gif": (".gif",), "csv": (), "save": ()}


def pairs(words: list[str] | None, flag: str) -> dict[str, str]:
    for word in words or ():
        if "=" not in word:
            raise TdlabError(f"{flag} takes NAME=VALUE, not {word!r}.")
    parts = (word.split("=", 1) for word in words or ())
    return {name.strip().replace("-", "_"): value for name, value in parts}


def table_options(given: dict[str, Any]) -> dict[str, Any]:
    options = {name: given.get(name) for name in ("start", "terminal")}
    options["columns"] = pairs(given.get("columns"), "--column")
    return {name: value for name, value in options.items() if value}


def environment(source: str, given: dict[str, Any]) -> Any:
    options = {
        name: parse_value(text) for name, text in pairs(given["options"], "--option").items()
    }
    if given.get("gamma") is not None:
        options["gamma"] = given["gamma"]
    return td.make(_from_script(source), **options | table_options(given))


def methods(words: list[str], given: dict[str, Any]) -> list[Any]:
    """A flag applies to each method that has its setting, and must apply to one."""
    flags = {name: given[name] for name in SETTING_FLAGS if given.get(name) is not None}
    flags |= pairs(given.get("settings"), "--set")
    named = [
        (_from_script(name), pairs(own, "--method")) for name, *own in (w.split(",") for w in words)
    ]
    bases = [each if isinstance(each, td.Method) else method_class(each)() for each, _ in named]
    known = {name for base in bases for name in base.dials}
    made = []
    for base, (_, own) in zip(bases, named, strict=True):
        texts = {
            name: text for name, text in flags.items() if name in base.dials or name not in known
        }
        made.append(
            base.replace(**{name: parse_setting(text) for name, text in (texts | own).items()})
        )
    return made


def training(given: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that `train`, `compare` and `tune` share."""
    options = {name: given[name] for name in ("episodes", "steps", "starts", "time_limit", "seed")}
    rules = [
        (rule, text)
        for rule, text in ((td.Streak, given.get("streak")), (td.MeanReturn, given.get("mean")))
        if text
    ]
    if len(rules) > 1 or any(text.count(":") != 1 for _, text in rules):
        raise TdlabError("Give one stopping rule, as EPISODES:RETURN.")
    for rule, text in rules:
        options["stop"] = rule(*map(parse_value, text.split(":")))
    return options | {"compiled": not given.get("plain")}


def space(words: list[str] | None) -> dict[str, Any] | None:
    """Read NAME=LOW..HIGH and NAME=A,B,C."""
    return {
        name: tuple(map(parse_value, text.split("..")))
        if ".." in text
        else list(map(parse_setting, text.split(",")))
        for name, text in pairs(words, "--space").items()
    } or None


def saved(path: Path, given: dict[str, Any], source: str | None, method: str | None = None) -> Any:
    env = environment(source, given) if source else None
    return td.load(path, env=env, method=methods([method], {})[0] if method else None)


def check_outputs(given: dict[str, Any], *inputs: Any) -> None:
    """Before any work, refuse a bad output path, or one that would overwrite a file in use."""
    used = [
        Path(str(each).partition(".py:")[0] + ".py" * (".py:" in str(each)))
        for each in inputs
        if each
    ]
    for name, suffixes in OUTPUTS.items():
        if given.get(name) is not None:
            path = writable(given[name], suffixes)
            if any(path.resolve() == other.resolve() for other in used):
                raise TdlabError(f"--{name} {path} would overwrite a file that this command uses.")
            used.append(path)


def _from_script(word: str) -> Any:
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

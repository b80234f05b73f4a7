"""`make`: from anything that names or holds a task to an environment."""

import codecs
import functools
import inspect
import json
import os
import re
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from tdlab.core.costs import either_spelling
from tdlab.envs.base import Environment
from tdlab.envs.builtin.gridworlds import gridworld
from tdlab.envs.builtin.textbook import BUILT_IN
from tdlab.envs.featured import with_features
from tdlab.envs.flags import flag, with_flags
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.features.bases import Basis, Function
from tdlab.util.checks import not_text, one_of, whole
from tdlab.util.types import Label, Option

if TYPE_CHECKING:
    from tdlab.envs.base import GymEnv
    from tdlab.sheets.files import Source as Table

Source: TypeAlias = "Environment | GymEnv | Callable[..., GymEnv] | Table | Mapping[Label, Label]"

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".jsonl", ".json", ".gz", ".zip")
RARE_TABLE_SUFFIXES = (".xlsm", ".ndjson", ".bz2", ".xz")
MAP_SUFFIXES = (".txt", ".map")
MAX_MAP_BYTES = 200_000_000
MAP_ROW = re.compile(rb"[.#SFGCH,;\s]*", re.IGNORECASE)


@either_spelling
def make(source: Source, **options: Option) -> Environment:
    """Make an environment from a built-in name; a Gymnasium id, object or factory; a map file;
    a dict `P[s][a]` of outcomes; or a transition table in a file, a frame or a list of records.

    Every source takes `gamma`, `time_limit` and `minimise`, which says that its numbers are costs.
    The manual lists the other options.
    """
    gamma, time_limit = options.pop("gamma", None), options.pop("time_limit", None)
    is_of_costs = isinstance(source, Environment) and source.minimise
    minimise = flag("minimise", options.pop("minimise", is_of_costs))
    if minimise and is_table(source, options):
        options["minimise"] = True  # Its column has another name.
    if time_limit is not None:
        time_limit = whole("time_limit", time_limit)
    if isinstance(source, Environment):
        source = source.unstaged or source
        if "features" in options:
            source = with_features(source, options.pop("features"), options.pop("bounds", None))
        if source.minimise and not minimise:
            options["minimise"] = False
        if options:
            raise TdlabError(f"Give {', '.join(options)} when the environment is first made.")
        if source.live and (time_limit or 0) > (source.time_limit or 2**62):
            raise TdlabError(
                f"{source.name} cuts its own episodes off at {source.time_limit} steps."
            )
        env = source
    elif isinstance(source, str) and not options and time_limit is None and (key := _key(source)):
        env = _constant(source, key)
    else:
        env = _make(source, options, time_limit)
    unchanged = env is source and gamma is None and time_limit is None
    return (env if unchanged else env.with_settings(gamma, time_limit)).with_costs(minimise)


def is_table(source: object, options: Container[str] = ()) -> bool:
    """Say whether a source is a transition table, whose states go by their labels."""
    if _suffix(source) == ".txt":  # It is a table if its columns are named, and otherwise a map.
        return "columns" in options or b"state" in _beginning(Path(str(source))).lower()
    is_frame = hasattr(source, "__arrow_c_stream__") or hasattr(source, "columns")
    is_held = (is_frame or isinstance(source, (list, tuple))) and not hasattr(source, "step")
    return is_held or _suffix(source) in TABLE_SUFFIXES + RARE_TABLE_SUFFIXES


def from_spec(spec: dict[str, Option]) -> Environment:
    """Rebuild a saved environment. It opens no file, and imports nothing that the spec names."""
    if "map" in spec:
        env = _build(functools.partial(gridworld, spec["map"]), "A map", spec["options"])
        env.spec = spec
        return env
    if not _is_known(spec["name"]):
        raise TdlabError(f"{spec['name']!r} is not built in. Pass the environment as env=.")
    options = dict(spec["options"])
    return _make(spec["name"], options, options.pop("time_limit", None))


def _is_known(name: str) -> bool:
    if name in BUILT_IN:
        return True
    from tdlab.envs.gym.stock import is_stock

    return is_stock(name)


def _key(name: str) -> str | None:
    """Return what a name stands for now, if making it again would give the same."""
    if name in BUILT_IN:
        return name
    if is_table(name) or not _is_known(name):
        return None
    from tdlab.envs.gym.source import constant_key

    return constant_key(name)


@functools.lru_cache(maxsize=64)
def _constant(name: str, key: str) -> Environment:
    """Making one takes far longer than a short run on it."""
    return _make(name, {}, None)


def _make(source: Source, options: dict[str, Option], time_limit: int | None) -> Environment:
    if isinstance(source, str) and source in BUILT_IN:
        env = _build(BUILT_IN[source], source, options)
        env.name, env.spec = source, _spec({"name": source}, options)
    elif isinstance(source, Mapping):
        env = _build(functools.partial(MDP.from_arrays, source), "A dict P", options)
    elif is_table(source, options):
        from tdlab.envs.transitions import read_transitions

        env = _build(functools.partial(read_transitions, source), "A transition table", options)
    elif isinstance(source, os.PathLike) or (isinstance(source, str) and _names_a_file(source)):
        text = _read_map(Path(source), options.pop("encoding", None))
        env = _build(functools.partial(gridworld, text), "A map", options)
        env.name, env.spec = Path(source).name, _spec({"map": text}, options)
    elif isinstance(source, str) or callable(source) or hasattr(source, "step"):
        from tdlab.envs.gym.source import from_gymnasium

        env = from_gymnasium(source, time_limit=time_limit, **options)
        is_random = options.get("map_name", "") is options.get("desc") is None
        if isinstance(source, str) and _is_known(source) and not is_random:
            env.spec = _spec({"name": source}, options | {"time_limit": time_limit})
    else:
        raise TdlabError(
            f"Cannot make an environment from {source!r}. Give a name, a Gymnasium id or "
            "environment, a file or a frame."
        )
    return env


def _build(
    builder: Callable[..., Environment], what: str, options: Mapping[str, Option]
) -> Environment:
    declared = gridworld if "options" in inspect.signature(builder).parameters else builder
    parameters = inspect.signature(declared).parameters
    known = [name for name in parameters if name not in ("width", "height", "name")]
    options = with_flags(declared, options)
    features = options.pop("features", None)
    bounds = None if features is None else options.pop("bounds", None)
    keeps_mask = flag("mask", options.pop("mask", True))
    for name in options:
        one_of(f"option for {what}:", name, dict.fromkeys([*known, "gamma", "time_limit"]))
    env = builder(**options)
    if not keeps_mask and (env.model is None or env.model.is_masked):
        raise TdlabError(f"{what} does not say what its masked actions do, so it needs its mask.")
    return env if features is None else with_features(env, features, bounds)


def _spec(source: dict[str, str], options: dict[str, Option]) -> dict[str, Option] | None:
    try:
        return source | {"options": json.loads(json.dumps(options, default=_as_data))}
    except (AttributeError, TypeError):
        return None


def _as_data(value: Option) -> object:
    """Code is no data, so an option that holds some raises AttributeError."""
    is_plain_basis = isinstance(value, Basis) and not isinstance(value, Function)
    return value.to_json() if is_plain_basis else value.tolist()


def _suffix(source: object) -> str:
    return Path(source).suffix.lower() if isinstance(source, (str, os.PathLike)) else ""


def _names_a_file(source: str) -> bool:
    return _suffix(source) in MAP_SUFFIXES or (os.path.isfile(source) and not _is_known(source))


def _beginning(path: Path) -> bytes:
    """Return a file's first bytes, less the zeros that UTF-16 puts between its letters."""
    try:
        with path.expanduser().open("rb") as file:
            return file.read(2**14).removeprefix(codecs.BOM_UTF8).replace(b"\0", b"")
    except OSError as error:
        raise TdlabError(f"Cannot read {path}: {error.strerror}.") from None


def _read_map(path: Path, encoding: str | None) -> str:
    first_line = _beginning(path).lstrip().partition(b"\n")[0]
    try:
        if not (_suffix(path) in MAP_SUFFIXES or MAP_ROW.fullmatch(first_line)):
            raise TdlabError(
                f"{path} is neither a map nor a table that tdlab knows. The name of a table must "
                f"end in {', '.join(TABLE_SUFFIXES)}; a Python file is given as FILE.py:NAME on "
                "the command line; and a saved run is opened by td.load or `tdlab evaluate`."
            )
        if path.stat().st_size > MAX_MAP_BYTES:
            raise TdlabError(
                f"{path} is too large for a map: the limit is {MAX_MAP_BYTES:,} bytes."
            )
        return path.read_text(encoding=encoding or "utf-8-sig")
    except OSError as error:
        raise TdlabError(f"Cannot read {path}: {error.strerror}.") from None
    except (UnicodeError, LookupError):
        raise not_text(str(path), encoding) from None

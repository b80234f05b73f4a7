"""`make`: from anything that names or holds a task to an environment."""

import functools
import inspect
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tdlab.envs.base import Environment
from tdlab.envs.builtin.gridworlds import gridworld
from tdlab.envs.builtin.textbook import BUILT_IN
from tdlab.errors import TdlabError
from tdlab.util.checks import one_of, whole

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
MAP_SUFFIXES = (".txt", ".map")
MAX_MAP_BYTES = 200_000_000


def make(source: Any, **options: Any) -> Environment:
    """Make an environment from a built-in name; a Gymnasium id, object or factory; a map file;
    or a transition table in a file or a DataFrame.

    Every source takes `gamma` and `time_limit`. The manual lists the other options.
    """
    gamma, time_limit = options.pop("gamma", None), options.pop("time_limit", None)
    if time_limit is not None:
        time_limit = whole("time_limit", time_limit)
    if isinstance(source, Environment):
        if options:
            raise TdlabError(f"Give {', '.join(options)} when the environment is first made.")
        if source.live and (time_limit or 0) > (source.time_limit or 2**62):
            raise TdlabError(
                f"{source.name} cuts its own episodes off at {source.time_limit} steps."
            )
        env = source
    elif isinstance(source, str) and not options and time_limit is None and _is_constant(source):
        env = _constant(source)
    else:
        env = _make(source, options, time_limit)
    unchanged = env is source and gamma is None and time_limit is None
    return env if unchanged else env.with_settings(gamma, time_limit)


def from_spec(spec: dict[str, Any]) -> Environment:
    """Rebuild a saved environment. It opens no file, and imports nothing that the spec names."""
    if "map" in spec:
        env: Environment = gridworld(spec["map"], **spec["options"])
        env.spec = spec
        return env
    if not _is_constant(spec["name"]):
        raise TdlabError(f"{spec['name']!r} is not built in. Pass the environment as env=.")
    options = dict(spec["options"])
    return _make(spec["name"], options, options.pop("time_limit", None))


def _is_constant(name: str) -> bool:
    if name in BUILT_IN:
        return True
    from tdlab.envs.gym import source as gym

    return gym.is_stock(name)


@functools.cache
def _constant(name: str) -> Environment:
    """Making one takes far longer than a short run on it."""
    return _make(name, {}, None)


def _make(source: Any, options: dict[str, Any], time_limit: int | None) -> Environment:
    if isinstance(source, str) and source in BUILT_IN:
        env = _build(BUILT_IN[source], source, options)
        env.name, env.spec = source, _spec({"name": source}, options)
    elif hasattr(source, "columns") or _suffix(source) in TABLE_SUFFIXES:
        from tdlab.envs.transitions import read_transitions

        env = _build(functools.partial(read_transitions, source), "A transition table", options)
    elif isinstance(source, os.PathLike) or _suffix(source) in MAP_SUFFIXES or _is_file(source):
        text = _read_map(Path(source))
        env = _build(functools.partial(gridworld, text), "A map", options)
        env.name, env.spec = Path(source).name, _spec({"map": text}, options)
    elif isinstance(source, str) or callable(source) or hasattr(source, "step"):
        from tdlab.envs.gym import source as gym

        env = gym.from_gymnasium(source, time_limit=time_limit, **options)
        if (
            isinstance(source, str)
            and gym.is_stock(source)
            and options.get("map_name", "") is not None
        ):
            env.spec = _spec({"name": source}, options | {"time_limit": time_limit})
    else:
        raise TdlabError(
            f"Cannot make an environment from {source!r}. Give a name, a Gymnasium id or "
            "environment, a file or a DataFrame."
        )
    return env


def _build(builder: Callable[..., Environment], what: str, options: dict[str, Any]) -> Environment:
    parameters = inspect.signature(builder).parameters
    if "options" in parameters:
        parameters = inspect.signature(gridworld).parameters
    known = [name for name in parameters if name not in ("width", "height", "name")]
    keeps_mask = options.get("mask", True)
    options = {name: value for name, value in options.items() if name != "mask"}
    for name in options:
        one_of(f"option for {what}:", name, dict.fromkeys([*known, "gamma", "time_limit"]))
    env = builder(**options)
    if not keeps_mask and (env.model is None or env.model.is_masked):
        raise TdlabError(f"{what} does not say what its masked actions do, so it needs its mask.")
    return env


def _spec(source: dict[str, str], options: dict[str, Any]) -> dict[str, Any] | None:
    try:
        return source | {"options": json.loads(json.dumps(options, default=lambda a: a.tolist()))}
    except (AttributeError, TypeError):
        return None


def _suffix(source: Any) -> str:
    return Path(source).suffix.lower() if isinstance(source, (str, os.PathLike)) else ""


def _is_file(source: Any) -> bool:
    return isinstance(source, str) and os.path.isfile(source) and not _is_constant(source)


def _read_map(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_MAP_BYTES:
            raise TdlabError(
                f"{path} is too large for a map: the limit is {MAX_MAP_BYTES:,} bytes."
            )
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TdlabError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise TdlabError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None

"""From a Gymnasium id, object or factory to an environment, on the fastest path that is exact."""

import copy
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from tdlab.envs.base import DEFAULT_GAMMA, Environment
from tdlab.envs.builtin.textbook import BUILT_IN
from tdlab.envs.gym import blackjack
from tdlab.envs.gym import tables as gym_tables
from tdlab.envs.gym.twins import TWINS
from tdlab.envs.live import OLD_API, Live, checked_reset, mask_in
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Observed
from tdlab.errors import TdlabError
from tdlab.features import encoding
from tdlab.features.spaces import actions_of, components_of
from tdlab.util.checks import suggestion

HARMLESS_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, TimeLimit)
TABLES = (
    "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv",
    "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv",
    "gymnasium.envs.toy_text.taxi.TaxiEnv",
)
BLACKJACK = "gymnasium.envs.toy_text.blackjack.BlackjackEnv"
COMPILED_IDS = {
    spec.id: "compiled twin" if kind in TWINS else "exact model"
    for spec in gymnasium.registry.values()
    if (kind := str(spec.entry_point).replace(":", ".")) in (*TABLES, BLACKJACK, *TWINS)
}


def from_gymnasium(
    source: Any,
    *,
    time_limit: int | None = None,
    mask: bool = True,
    live: bool = False,
    levels: Any = None,
    **options: Any,
) -> Environment:
    """`options` that are not about encoding observations go to the environment's constructor."""
    encoding_options = {name: options.pop(name) for name in encoding.OPTIONS if name in options}
    owns = isinstance(source, (str, type)) or not hasattr(source, "step")
    if isinstance(source, str):
        if options.get("map_name", "") is None and options.get("desc") is None:
            options["desc"] = _make(source, **options).unwrapped.desc  # One random lake, not many.
        limit = {} if time_limit is None else {"max_episode_steps": time_limit}
        open_env: Callable[..., Any] = functools.partial(_make, source, **options | limit)
    elif owns:
        open_env = functools.partial(source, **options)
    elif options:
        raise TdlabError(f"Unknown options for an environment object: {', '.join(options)}.")
    else:
        open_env = functools.partial(_same, source)
    env = _checked(open_env())
    own_limit = min(_time_limits(env), default=None)

    kind = None if live else _unmodified_kind(env)
    made: Any = None if encoding_options or levels else _exact(env, kind, mask)
    if made is None:
        made = _observed(env, kind, open_env, owns, mask, levels, encoding_options)
        if made.live and own_limit and time_limit and time_limit > own_limit:
            raise TdlabError(
                f"It cuts its own episodes off at {own_limit} steps, before time_limit."
            )
    made.name = env.spec.id if getattr(env, "spec", None) else type(env.unwrapped).__name__
    made.time_limit = time_limit or own_limit
    made.original = functools.partial(_rendering, open_env, isinstance(source, str), not made.live)
    if owns:
        env.close()
    return made


def is_stock(name: str) -> bool:
    """Whether an id names one of Gymnasium's own tasks, which are safe to make from a file."""
    entry_point = getattr(gymnasium.registry.get(name), "entry_point", None)
    families = tuple(
        f"gymnasium.envs.{family}." for family in ("toy_text", "classic_control", "box2d")
    )
    return isinstance(entry_point, str) and entry_point.startswith(families)


def _same(env: Any) -> Any:
    return env


def _make(name: str, **options: Any) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*out of date")
            # Its checker raises bare assertions; ours name the cause.
            return gymnasium.make(name, **{"disable_env_checker": True} | options)
    except gymnasium.error.NameNotFound:
        raise TdlabError(
            f"Unknown environment {name!r}.{suggestion(name, [*BUILT_IN, *gymnasium.registry])} "
            "It is no built-in name, Gymnasium id or file. `tdlab list` shows the names."
        ) from None
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise TdlabError(f"Gymnasium cannot make {name!r}: {error}") from None
    except (TypeError, KeyError, ValueError) as error:
        if not options or not is_stock(name):
            raise
        cause = str(error).partition(" was raised")[0]
        raise TdlabError(f"{name} does not take the options {options}: {cause}.") from None


def _rendering(open_env: Any, by_id: bool, is_stock_class: bool, render_mode: str | None) -> Any:
    if by_id:
        return open_env(render_mode=render_mode)
    env = open_env()
    if render_mode and is_stock_class:
        env = copy.deepcopy(env)
        env.unwrapped.render_mode = render_mode
    elif render_mode and env.render_mode != render_mode:
        raise TdlabError(f"To draw this environment, create it with render_mode={render_mode!r}.")
    return env


def _checked(env: Any) -> Any:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise TdlabError(
            "This is a vector environment, and tdlab steps single ones. Pass one environment, "
            "and use td.compare for many runs."
        )
    if not all(
        hasattr(env, name) for name in ("step", "reset", "observation_space", "action_space")
    ):
        raise TdlabError(f"{env!r} is not a Gymnasium environment.")
    takes = inspect.signature(getattr(env, "unwrapped", env).reset).parameters
    is_old = type(env.observation_space).__module__.startswith("gym.")
    if is_old or not ("seed" in takes or any(p.kind == p.VAR_KEYWORD for p in takes.values())):
        raise TdlabError(OLD_API)
    if not isinstance(env, gymnasium.Env):
        raise TdlabError(f"{type(env).__name__} must be a subclass of gymnasium.Env.")
    return env


def _layers(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from _layers(env.env)


def _time_limits(env: Any) -> Iterator[int]:
    return (layer._max_episode_steps for layer in _layers(env) if isinstance(layer, TimeLimit))


def _unmodified_kind(env: Any) -> str | None:
    """Return the class's full name if nothing wraps, overrides or watches its behaviour."""
    *wrappers, inner = _layers(env)
    cls = type(inner)
    methods = (member for member in vars(cls).values() if isinstance(member, FunctionType))
    untouched = (
        all(type(wrapper) in HARMLESS_WRAPPERS for wrapper in wrappers)
        and not any(
            callable(getattr(type(layer), name, None))
            for layer in _layers(env)
            for name in vars(layer)
        )
        and all(method.__globals__.get("__name__") == cls.__module__ for method in methods)
        and inner.render_mode != "human"
    )
    return f"{cls.__module__}.{cls.__name__}" if untouched else None


def _exact(env: Any, kind: str | None, mask: bool) -> MDP | None:
    inner = env.unwrapped
    if kind == BLACKJACK and sys.modules[type(inner).__module__].deck == blackjack.DECK:
        return blackjack.blackjack(inner.sab, inner.natural)
    if kind not in TABLES or getattr(inner, "fickle_passenger", False):
        return None
    start = inner.initial_state_distrib
    made = MDP(gym_tables.table_model(env, start, gym_tables.own_mask(env) if mask else None))
    made.grid = gym_tables.grid_of(inner)
    return made


def _observed(
    env: Any, kind: str | None, open_env: Any, owns: bool, mask: bool, levels: Any, options: Any
) -> Observed:
    actions = actions_of(env.action_space, levels)
    twin: Any = TWINS.get(kind or "")
    if twin and all(getattr(env.unwrapped, name, None) == v for name, v in twin.assumes.items()):
        dynamics = functools.partial(twin, actions)
    else:
        twin = None
        has_mask = mask_in(*checked_reset(env, 0)) is not None
        dynamics = functools.partial(Live, open_env, owns, actions, has_mask if mask else None)
    components = list(components_of(env.observation_space))
    limit = min(_time_limits(env), default=None)
    made = Observed("", dynamics, components, actions, DEFAULT_GAMMA, limit, options)
    made.live = twin is None
    return made

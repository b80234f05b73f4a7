"""From a Gymnasium id, object or factory to an environment, on the fastest path that is exact."""

import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import cast

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from tdlab.envs.base import DEFAULT_GAMMA, Environment, GymEnv
from tdlab.envs.flags import flag, with_flags
from tdlab.envs.gym import blackjack, registry, stock, tables, zoo
from tdlab.envs.gym.twins import TWINS
from tdlab.envs.live import OLD_API, Live, LiveGame, checked_reset, mask_in, undisturbed
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Dynamics, Observed
from tdlab.envs.simulators.packing import state_reader
from tdlab.errors import TdlabError
from tdlab.features import encoding
from tdlab.features.spaces import actions_of, components_of
from tdlab.jit.fingerprint import digest
from tdlab.util.types import Option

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
    source: object,
    *,
    time_limit: int | None = None,
    mask: bool = True,
    live: bool = False,
    levels: int | Sequence[int] | None = None,
    **options: Option,
) -> Environment:
    """`options` that are not about encoding observations go to the environment's constructor."""
    given = {name: options.pop(name) for name in encoding.OPTIONS if name in options}
    encoding_options, mask = with_flags(encoding.plan_encoding, given), flag("mask", mask)
    owns = isinstance(source, (str, type)) or not hasattr(source, "step")
    source = zoo.Turns(source) if zoo.is_multi_agent(source) else source
    open_env = _factory(source, options, time_limit) if owns else _lender(source, options)
    if zoo.is_multi_agent(env := open_env()):
        open_env, env = functools.partial(zoo.in_turns, open_env), zoo.Turns(env)
    env, is_game = _checked(env), isinstance(env, zoo.Turns)
    own_limit = stock.time_limit_of(env)

    kind = None if flag("live", live) else stock.unmodified_kind(env)
    is_plain = not encoding_options and levels is None
    made: MDP | Observed | None = _exact(env, kind, mask) if is_plain else None
    if made is None:
        actions = actions_of(env.action_space, levels)
        dynamics: Callable[[], Dynamics]
        example = functools.partial(_first_observation, env)
        if has_twin := _has_twin(env, kind):
            dynamics = functools.partial(TWINS[str(kind)], actions)
        elif own_limit and time_limit and time_limit > own_limit:
            raise TdlabError(
                f"It cuts its own episodes off at {own_limit} steps, before time_limit."
            )
        else:
            has_mask = mask_in(*checked_reset(undisturbed(env), 0)) is not None
            stepped = functools.partial(LiveGame, zoo.player_in) if is_game else Live
            dynamics = functools.partial(
                stepped, open_env, owns, actions, has_mask if mask else None
            )
        components = list(components_of(env.observation_space))
        made = Observed(
            "", dynamics, components, actions, DEFAULT_GAMMA, own_limit, encoding_options, example
        )
        made.live, made.is_twin = not has_twin, has_twin
        made.read_state = state_reader(np.zeros(components[0].shape)) if has_twin else None
    made.name = tables.name_of(env)
    if isinstance(env, zoo.Turns):
        made.name, made.player = str(env.game), zoo.player_in
    made.time_limit = time_limit or own_limit
    made.original = functools.partial(_rendering, open_env, isinstance(source, str), not made.live)
    if owns:
        env.close()
    return made


def _first_observation(env: GymEnv) -> object:
    return checked_reset(undisturbed(env), 0)[0]


def constant_key(name: str) -> str | None:
    """Return all that a stock id's model or twin depends on, or None if it has none."""
    spec = gymnasium.registry[name]
    module, _, cls = str(spec.entry_point).partition(":")
    is_compiled = f"{module}.{cls}" in (*TABLES, BLACKJACK, *TWINS) and not spec.additional_wrappers
    is_random = spec.kwargs.get("map_name", "") is None
    is_constant = is_compiled and not is_random and stock.is_unpatched(module)
    return digest(cloudpickle.dumps(spec)) if is_constant else None


def _factory(
    source: object, options: dict[str, Option], time_limit: int | None
) -> Callable[..., GymEnv]:
    if not isinstance(source, str):
        assert callable(source)
        return registry.Factory(source, with_flags(source, options))
    if source.startswith(zoo.PREFIX):
        return registry.Factory(functools.partial(zoo.by_name, source), options)
    spec = registry.spec_of(source)
    make = functools.partial(registry.from_spec, spec)
    options = registry.checked_options(spec, options)
    settings = spec.kwargs | options
    if stock.is_stock(spec.id) and settings.get("map_name", "") is settings.get("desc") is None:
        options["desc"] = make(**options).get_wrapper_attr("desc")  # One random lake, not many.
    if time_limit and options.setdefault("max_episode_steps", time_limit) != time_limit:
        raise TdlabError("Give time_limit or max_episode_steps, not both.")
    return registry.Factory(make, options)


def _lender(env: object, options: dict[str, Option]) -> Callable[..., GymEnv]:
    if options:
        raise TdlabError(f"Unknown options for an environment object: {', '.join(options)}.")
    return functools.partial(_same, _checked(env))


def _same(env: GymEnv) -> GymEnv:
    return env


def _rendering(
    open_env: Callable[..., GymEnv], by_id: bool, is_stock_class: bool, render_mode: str | None
) -> GymEnv:
    if by_id:
        return open_env(render_mode=render_mode)
    env = undisturbed(open_env())
    if render_mode and is_stock_class:
        env = copy.deepcopy(env)
        env.unwrapped.render_mode = render_mode
    elif render_mode and env.render_mode != render_mode:
        raise TdlabError(f"To draw this environment, create it with render_mode={render_mode!r}.")
    return env


def _checked(env: object) -> GymEnv:
    if isinstance(env, gymnasium.vector.VectorEnv):
        raise TdlabError(
            "This is a vector environment, and tdlab steps single ones. Pass one environment, "
            "and use td.compare for many runs."
        )
    if not all(
        hasattr(env, name) for name in ("step", "reset", "observation_space", "action_space")
    ):
        raise TdlabError(f"{env!r} is not a Gymnasium environment.")
    found = cast("GymEnv", env)
    takes = inspect.signature(getattr(found, "unwrapped", found).reset).parameters
    is_old = type(found.observation_space).__module__.startswith("gym.")
    if is_old or not ("seed" in takes or any(p.kind == p.VAR_KEYWORD for p in takes.values())):
        raise TdlabError(OLD_API)
    if not isinstance(env, gymnasium.Env):
        raise TdlabError(f"{type(env).__name__} must be a subclass of gymnasium.Env.")
    return env


def _exact(env: GymEnv, kind: str | None, mask: bool) -> MDP | None:
    settings = vars(env.unwrapped)
    if kind == BLACKJACK and stock.has_stock_spaces(env):
        return blackjack.blackjack(settings["sab"], settings["natural"])
    if kind not in TABLES or settings.get("fickle_passenger"):
        return None
    table = settings["P"]
    if (env.observation_space, env.action_space) != (Discrete(len(table)), Discrete(len(table[0]))):
        return None
    start = settings["initial_state_distrib"]
    made = MDP(tables.table_model(env, start, tables.own_mask(env) if mask else None))
    made.grid = tables.grid_of(env)
    return made


def _has_twin(env: GymEnv, kind: str | None) -> bool:
    if kind not in TWINS:
        return False
    return stock.has_stock_spaces(env) and all(
        np.array_equal(getattr(env.unwrapped, name, ()), value)
        for name, value in TWINS[kind].assumes.items()
    )

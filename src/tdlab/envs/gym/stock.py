"""Whether a Gymnasium environment is one of its stock tasks, with nothing changed."""

import functools
import importlib
import importlib.util
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from tdlab.envs.base import GymEnv

HARMLESS_WRAPPERS = (OrderEnforcing, PassiveEnvChecker, TimeLimit)
# The tasks that need no other package, of which tdlab has models and twins.
SIMPLE = ("gymnasium.envs.toy_text.", "gymnasium.envs.classic_control.")
FAMILIES = (*SIMPLE, "gymnasium.envs.box2d.")
DRAWING = ("metadata", "render")


def layers(env: object) -> Iterator[object]:
    """Yield each wrapper from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def time_limit_of(env: GymEnv) -> int | None:
    """Return the shortest of the limits that its wrappers set."""
    limits = (layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit))
    return min(limits, default=None)


def is_stock(name: str) -> bool:
    """Whether an id names one of Gymnasium's own tasks, which are safe to make from a file."""
    entry_point = getattr(gymnasium.registry.get(name), "entry_point", None)
    return isinstance(entry_point, str) and entry_point.startswith(FAMILIES)


def unmodified_kind(env: GymEnv) -> str | None:
    """Return the class's full name if nothing wraps, patches or watches its behaviour."""
    *wrappers, inner = layers(env)
    cls = type(inner)
    untouched = (
        cls.__module__.startswith(SIMPLE)
        and all(type(wrapper) in HARMLESS_WRAPPERS for wrapper in wrappers)
        and not any(map(overrides_a_method, layers(env)))
        and env.unwrapped.render_mode != "human"
        and is_unpatched(cls.__module__)
    )
    return f"{cls.__module__}.{cls.__name__}" if untouched else None


def overrides_a_method(layer: object) -> bool:
    """Say whether an object has been given a function in place of one of its class's."""
    return any(callable(getattr(type(layer), name, None)) for name in vars(layer))


def has_stock_spaces(env: GymEnv) -> bool:
    """Say whether every layer has the spaces that its class sets by default."""
    stock = type(env.unwrapped)()
    return all(
        getattr(layer, name) == getattr(stock, name)
        for layer in layers(env)
        for name in ("observation_space", "action_space")
    )


def is_unpatched(module: str) -> bool:
    """Say whether a task's module, and those that it relies on, are as their files define them."""
    helpers = f"{module.rpartition('.')[0]}.utils", "gymnasium.wrappers.common"
    return all(
        _same_members(importlib.import_module(name), _fresh(name), name)
        for name in (module, *helpers)
    )


@functools.cache
def _fresh(name: str) -> ModuleType:
    """Load a second copy of a module, which nobody can have patched."""
    spec = importlib.util.find_spec(name)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _same_members(ours: object, fresh: object, module: str) -> bool:
    def compared(name: str) -> bool:
        return name not in DRAWING and (name == "__init__" or not name.startswith("__"))

    mine, theirs = vars(ours), vars(fresh)
    return not any(callable(mine[name]) for name in mine.keys() - theirs.keys()) and all(
        _same(mine.get(name), theirs[name], module) for name in filter(compared, theirs)
    )


def _same(ours: object, fresh: object, module: str) -> bool:
    if ours is fresh:
        return True
    if isinstance(fresh, FunctionType) and isinstance(ours, FunctionType):
        return (ours.__code__, ours.__defaults__) == (fresh.__code__, fresh.__defaults__)
    if isinstance(fresh, type):
        is_defined_here = isinstance(ours, type) and ours.__module__ == fresh.__module__ == module
        return is_defined_here and _same_members(ours, fresh, module)
    if isinstance(fresh, (int, float, str, list, tuple, dict, np.ndarray)):
        return np.array_equal(np.array(ours, object), np.array(fresh, object))
    is_imported = isinstance(fresh, (ModuleType, BuiltinFunctionType, np.ufunc))
    return type(ours) is type(fresh) and not is_imported

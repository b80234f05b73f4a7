"""Making Gymnasium environments by id, in this process or another."""

import contextlib
import dataclasses
import os
import pickle
import platform
from collections.abc import Callable, Iterator, Mapping

import cloudpickle
import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from tdlab.envs.base import GymEnv
from tdlab.envs.builtin.textbook import BUILT_IN
from tdlab.envs.flags import with_flags
from tdlab.envs.gym.stock import is_stock
from tdlab.errors import TdlabError
from tdlab.util.checks import suggestion
from tdlab.util.types import Option


class Factory:
    """Makes an environment. It takes along the ids that this program registered, when pickled."""

    def __init__(self, make: Callable[..., GymEnv], options: Mapping[str, Option]) -> None:
        self.make, self.options = make, options

    def __call__(self, **options: Option) -> GymEnv:
        return self.make(**{**self.options, **options})

    def __getstate__(self) -> tuple[dict[str, object], tuple[str, int], list[bytes]]:
        specs = []
        for spec in gymnasium.registry.values():
            # An id that cannot be sent matters only if it is used, and is then reported as unknown.
            with contextlib.suppress(Exception):
                specs.append(cloudpickle.dumps(_portable(spec)))
        return vars(self), _this_process(), specs

    def __setstate__(self, state: tuple[dict[str, object], tuple[str, int], list[bytes]]) -> None:
        attributes, sender, specs = state
        vars(self).update(attributes)
        for packed in () if sender == _this_process() else specs:
            with contextlib.suppress(Exception):
                spec = pickle.loads(packed)
                gymnasium.registry[spec.id] = spec


def spec_of(name: str) -> EnvSpec:
    """Resolve an id once, so that registering it again cannot change what was made from it."""
    module, _, bare = name.rpartition(":")
    with _explained(name):
        if module:
            __import__(module)
        versions = [spec for spec in gymnasium.registry.values() if bare == _unversioned(spec)]
        latest = max(versions, key=lambda spec: spec.version or 0).id if versions else bare
        return _portable(gymnasium.spec(latest))


def checked_options(spec: EnvSpec, options: Mapping[str, Option]) -> dict[str, Option]:
    """Return the options for a spec's constructor, with yes and no read as flags."""
    with _explained(spec.id):
        given = spec.entry_point
        creator = load_env_creator(given) if isinstance(given, str) else given
    return with_flags(creator, options, spec.kwargs)


def from_spec(spec: EnvSpec, **options: Option) -> GymEnv:
    """Make an environment without Gymnasium's checker, whose assertions name no cause."""
    with _explained(spec.id):
        try:
            return gymnasium.make(spec, **{"disable_env_checker": True} | options)
        except (TypeError, KeyError, ValueError) as error:
            if not options or not is_stock(spec.id):
                raise
            cause = str(error).partition(" was raised")[0]
            raise TdlabError(f"{spec.id} does not take the options {options}: {cause}.") from None


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


def _unversioned(spec: EnvSpec) -> str:
    return spec.id.removesuffix(f"-v{spec.version}")


def _portable(spec: EnvSpec) -> EnvSpec:
    """Another process has another `__main__`, so a class in this one must travel by value."""
    creator: Option = spec.entry_point
    if isinstance(creator, str) and creator.startswith("__main__:"):
        creator = load_env_creator(creator)
    return dataclasses.replace(spec, entry_point=creator, kwargs=dict(spec.kwargs))


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except gymnasium.error.NameNotFound:
        raise TdlabError(
            f"Unknown environment {name!r}.{suggestion(name, [*BUILT_IN, *gymnasium.registry])} "
            "It is no built-in name, Gymnasium id or file. `tdlab list` shows the names."
        ) from None
    except ImportError as error:
        raise TdlabError(f"{name} needs a package that cannot be imported: {error}") from error
    except gymnasium.error.Error as error:
        raise TdlabError(f"Gymnasium cannot make {name!r}: {error}") from None

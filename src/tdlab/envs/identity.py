"""What makes two environments the same problem, apart from gamma, time limit and discretisation."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from tdlab.core.labels import Labels, plain
from tdlab.core.random import PLAYER, WORLD, Random
from tdlab.envs.base import Environment
from tdlab.envs.live import Live, independent_copy, is_in_use
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Dynamics, Observed
from tdlab.envs.reach import Reach, digest_of_array, generator_state
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import Encoding
from tdlab.jit.fingerprint import digest
from tdlab.mdp.model import Model

# Digests by aspect. A key is "aspect", or "aspect:name", and may end in "@condition".
Identity: TypeAlias = dict[str, str]

TRAJECTORY_STEPS = 50
PYTHON = sys.implementation.cache_tag
PHRASES = {
    "kind": "it is another kind of environment (a model, compiled or live; players; afterstates)",
    "players": "its players' turns differ",
    "states": "its states differ, or their order",
    "spaces": "its observation space differs",
    "actions": "its actions differ, or their order",
    "start": "its start states differ",
    "mask": "its allowed actions differ",
    "transitions": "its transitions differ",
    "rewards": "its rewards differ",
    "durations": "its durations differ",
    "wrappers": "its wrappers differ",
    "features": "its features differ",
    "afterstates": "its afterstates differ",
    "data": "{} differs",
    "code": "the code of {} differs",
    "trajectory": "the same seed and actions give other steps",
}


def identity_of(env: Environment) -> Identity:
    """Describe a problem in short digests, which are the same in any process."""
    env = env.unstaged or env
    if isinstance(env, MDP):
        actions = {"actions": _of_labels(env.actions)}
        hidden = None if env.seen_as is None else digest_of_array(env.seen_as)
        states = {
            "kind": "model" + " of costs" * env.minimise,
            "states": digest(_of_labels(env.states), hidden),
        }
        if env.signs is not None:
            states |= {"kind": "model of a game", "players": digest_of_array(env.signs)}
        listed = (env.features.indices, env.features.values) if env.features else ()
        states["features"] = digest(*map(digest_of_array, listed))
        return states | actions | env.model.remembered("identity", lambda: _of_model(env.model))
    assert isinstance(env, Observed)
    with _global_generators_kept():
        return _of_spaces(env) | _of_features(env) | _of_dynamics(env)


def unstepped_identity(env: Environment) -> Identity:
    """Describe the user's code and data as they are now. Models and built-ins cannot change."""
    env = env.unstaged or env
    if not isinstance(env, Observed) or env.spec is not None:
        return {}
    with _global_generators_kept(), _opened(env, to_step=False) as (subject, _):
        reach = Reach(subject)
    data = {f"data:{name}": value for name, value in reach.data.items()}
    return _of_spaces(env) | _of_features(env) | _of_code(reach) | data


def change_since(then: Identity, env: Environment) -> str | None:
    """Name a change since `unstepped_identity`. Steps show if it is only the environment's own."""
    is_suspect = then and difference(then, unstepped_identity(env))
    return difference(then, identity_of(env)) if is_suspect else None


def difference(saved: Identity, now: Identity) -> str | None:
    """Name a way in which two problems differ. An aspect that either lacks is not compared."""
    differing = sorted(
        key.partition("@")[0] for key in saved if now.get(key) not in (None, saved[key])
    )
    for aspect, phrase in PHRASES.items():
        for key in differing:
            if key.partition(":")[0] == aspect:
                return phrase.format(key.partition(":")[2])
    return None


def _of_labels(labels: Labels) -> str:
    return digest(list(map(plain, labels.names)))


def _of_spaces(env: Observed) -> Identity:
    spaces = [plain(list(vars(component).values())) for component in env.encoding.components]
    kind = ("live" if env.live else "compiled") + " game" * env.is_game + " of costs" * env.minimise
    kind += " with afterstates" * bool(env.after_in) + " with durations" * env.timed
    return {"kind": kind, "spaces": digest(spaces), "actions": _of_labels(env.actions)}


def _of_features(env: Observed) -> Identity:
    """Steps do not show these functions, yet the weights mean nothing without them."""
    basis = (env.encoding.after or env.encoding).function
    identity: Identity = {}
    for aspect, function in (("features", basis and basis.f), ("afterstates", env.after_in)):
        if function:
            reach = Reach(function)
            identity |= {aspect: digest(reach.data), f"{aspect}@{PYTHON}": digest(reach.code)}
    return identity


def _of_code(reach: Reach) -> Identity:
    return {f"code:{name}@{PYTHON}": value for name, value in reach.code.items()}


def _of_model(model: Model) -> Identity:
    transitions = model.offsets, model.next_state, model.probability, model.terminated
    return {
        "start": digest_of_array(model.start),
        "mask": digest_of_array(model.mask),
        "transitions": digest(*map(digest_of_array, transitions)),
        "rewards": digest_of_array(model.reward),
        "durations": "" if model.duration is None else digest_of_array(model.duration),
    }


def _of_dynamics(env: Observed) -> Identity:
    """Step it twice, and keep only what stepping, or making it again, leaves the same."""
    with _opened(env) as (subject, first), _opened(env) as (other, second):
        before = Reach(subject)
        is_one_object = other is subject
        views, trajectories = [] if is_one_object else [Reach(other)], set()
        is_tied = any(map(before.shares_state, views))
        for dynamics in (first, first if is_one_object else second):
            if dynamics is not None and not is_tied:
                steps = _trajectory(env, dynamics)
                views.append(Reach(dynamics.env if isinstance(dynamics, Live) else dynamics))
                trajectories.add((steps, digest(views[-1].generators, _global_generators())))
    identity = _of_code(before)
    for name, value in before.data.items():
        is_steady = all(view.data.get(name) == value for view in views)
        if is_steady and (trajectories or name not in before.lent):
            identity[f"data:{name}"] = value
    if env.live:
        identity["wrappers"] = digest(_wrappers(subject))
    if len(trajectories) == 1 and (steps := trajectories.pop()[0]):
        identity[f"trajectory@{digest(before.memory, _episode_length(env))}"] = steps
    return identity


@contextlib.contextmanager
def _opened(env: Observed, to_step: bool = True) -> Iterator[tuple[object, Dynamics | None]]:
    """Yield what holds the user's code and data, and dynamics that are safe to step, if any."""
    dynamics = env.dynamics()
    if not isinstance(dynamics, Live):
        yield dynamics, dynamics
        return
    subject = dynamics.open_env()
    is_ours = dynamics.owns and not is_in_use(subject)
    if to_step:
        dynamics.env = subject if is_ours else independent_copy(subject)
    try:
        yield subject, None if dynamics.env is None else dynamics
    finally:
        if is_ours:
            subject.close()


def _wrappers(env: object) -> list[str]:
    from tdlab.envs.gym.stock import HARMLESS_WRAPPERS, layers

    *wrappers, _ = map(type, layers(env))
    return [wrapper.__name__ for wrapper in wrappers if wrapper not in HARMLESS_WRAPPERS]


def _episode_length(env: Environment) -> int:
    return min(env.time_limit or TRAJECTORY_STEPS, TRAJECTORY_STEPS)


def _trajectory(env: Observed, dynamics: Dynamics) -> str | None:
    """Hash some random steps from a fixed seed, or return None if they fail."""
    encoder = Encoder(Encoding.of_one_state(env.encoding.components))
    observation, rng, player = encoder.observation, Random(0, WORLD), Random(0, PLAYER)
    dynamics.attach(encoder)
    if isinstance(dynamics, Live):
        dynamics.seeded = False
    seen: list[object] = []
    left = 0
    try:
        for _ in range(TRAJECTORY_STEPS):
            if left:
                choices = [a for a in range(env.n_actions) if dynamics.allows(observation, a)]
                reward, terminated, truncated = dynamics.step(
                    observation, player.choice(choices), rng
                )
                left = 0 if terminated or truncated else left - 1
                seen.append((len(choices), f"{reward + 0.0:.6g}", bool(terminated)))
                seen += [f"{dynamics.duration():.6g}"] if env.timed else []
            else:
                dynamics.reset(observation, rng)
                left = _episode_length(env)
            if env.is_game and left:
                seen.append(int(dynamics.player(observation)))
            seen.append([f"{x + 0.0:.6g}" for x in observation])
    except Exception:  # Training reports the user's errors, with what was learned until then.
        return None
    return digest(seen, list(encoder.names))


def _global_generators() -> list[str]:
    return [generator_state(np.random.mtrand._rand), digest(random.getstate())]


@contextlib.contextmanager
def _global_generators_kept() -> Iterator[None]:
    """An environment may draw from these, or seed them."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)

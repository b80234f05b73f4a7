"""A finite horizon as an ordinary task, whose states are (state, step) and whose last step ends."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.costs import turned
from tdlab.core.random import Random
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Observed, ObservedWorld
from tdlab.errors import TdlabError
from tdlab.features.bases import Fourier, Function, Radial
from tdlab.features.encoding import MAX_LISTED_PAIRS
from tdlab.features.spaces import Axis, Component
from tdlab.mdp.model import build_model
from tdlab.util.checks import MAX_PAIRS, check_size, number, whole
from tdlab.util.types import Array, Label

EndValues: TypeAlias = Callable[[Label], float] | Mapping[Label, float] | ArrayLike | None
Kind = TypeVar("Kind", bound=Environment)

BY_HAND = "Count the steps in the state instead, and terminate at the last."


def checked_horizon(horizon: int | None, average: bool, gamma: float | None) -> int | None:
    if average and (horizon is not None or gamma is not None):
        raise TdlabError("The average reward has no gamma and no horizon.")
    return None if horizon is None else whole("horizon", horizon, 1, MAX_PAIRS)


def final_rewards(env: Environment, given: EndValues, horizon: int | None) -> Array | None:
    """Return what each of a model's states is worth after the last step. A dict may omit 0s."""
    if given is None:
        return None
    if horizon is None or not isinstance(env, MDP):
        raise TdlabError(f"end_values needs a horizon and a model. {BY_HAND}")
    ended = env.model.as_written.terminal[: env.n_states]
    if hasattr(given, "items"):  # A dict, or a pandas Series.
        listed = {env.states.index(state): value for state, value in given.items()}
        for s in (s for s in listed if ended[s] and listed[s]):
            raise TdlabError(
                f"The episode has ended in {env.states[s]!r}, so it has no end value. Leave it "
                "out, and add what it is worth to the steps into it."
            )
        given = [listed.get(s, 0.0) for s in range(env.n_states)]
    elif callable(given):
        given = [0.0 if end else given(env.states[s]) for s, end in enumerate(ended)]
    if np.shape(given) != (env.n_states,):
        raise TdlabError(f"end_values needs a number for each of {env.n_states:,} states.")
    values = np.array([number("An end value", value) for value in np.ravel(given).tolist()])
    return env.lifted(turned(np.where(ended, 0.0, values), env.minimise))


def lasting(env: Kind, final: Array | None) -> Kind:
    """A state that does nothing more counts as an end, unless an end value waits for it."""
    if isinstance(env, MDP) and final is not None and final[env.model.terminal].any():
        env = copy.copy(env)
        env.model = env.model.as_written
    return env


def with_horizon(env: Environment, horizon: int | None, final: Array | None = None) -> Environment:
    """Return the task on which any method learns a time-dependent policy."""
    if horizon is None:
        return env
    env.require_one_player("A horizon", BY_HAND)
    env.require_equal_steps("Learning for a horizon", BY_HAND)
    basis = env.encoding.basis if isinstance(env, Observed) else None
    if env.features or env.after_in or isinstance(basis, (Fourier, Function, Radial)):
        raise TdlabError(f"A horizon needs a table, bins or tiles, and no afterstates. {BY_HAND}")
    staged = _model(env, horizon, final) if isinstance(env, MDP) else Staged(env, horizon)
    staged.unstaged, staged.horizon, staged.final = env, horizon, final
    staged.spec, staged.minimise, staged.notes = env.spec, env.minimise, env.notes
    return staged


def _model(env: MDP, horizon: int, final: Array | None) -> MDP:
    model, n = lasting(env, final).model, env.n_states
    if env.seen_as is not None:
        raise TdlabError(f"{env.name} hides part of its state, so make it with live=True.")
    check_size(horizon * n, env.n_actions, horizon * len(model.reward))
    step = np.arange(horizon)[:, None]
    is_last = step == horizon - 1
    ended = model.terminated | is_last
    parting = 0.0 if final is None else env.gamma * final[model.next_state] * ~model.terminated
    staged = build_model(
        (horizon * n, env.n_actions),
        (model.per_outcome(np.arange(model.mask.size)) + step * model.mask.size).ravel(),
        (model.next_state + n * (step + ~ended)).ravel(),
        np.tile(model.probability, horizon),
        (model.reward + is_last * parting).ravel(),
        ended.ravel(),
        start=np.pad(model.start, (0, (horizon - 1) * n)),
        mask=np.tile(model.mask, (horizon, 1)),
    )
    states = [(state, t) for t in range(horizon) for state in env.states.names]
    return MDP(staged, name=env.name, gamma=env.gamma, states=states, actions=env.actions.names)


class Staged(Observed):
    """The step is one more number at the end of the vector, which the dynamics leave alone."""

    def __init__(self, env: Environment, horizon: int) -> None:
        vars(self).update(vars(env))
        if env.live and horizon > (env.time_limit or math.inf):
            raise TdlabError(f"{env.name} cuts its episodes off. Give it time_limit={horizon}.")
        self.time_limit, self.original, inner = horizon, None, self.encoding
        if allowed_in := env.allowed_in:
            self.allowed_in = lambda pair: allowed_in(pair[0])
        components = [replace(each, path=(0, *each.path)) for each in inner.components]
        components.append(Component((1,), "whole", (), [0], [horizon]))
        axes = [*inner.axes, Axis(0, horizon, horizon + 1, exact=True)]
        pairs = math.prod(axis.count for axis in axes) * env.n_actions
        kind = "numbered" if inner.kind == "bins" and pairs > MAX_LISTED_PAIRS else inner.kind
        self.use(replace(inner, components=components, axes=axes, kind=kind))

    def encoded_for(self, adapts: bool) -> Environment:
        assert self.unstaged is not None
        plain = self.unstaged.encoded_for(adapts)
        return self if plain is self.unstaged else with_horizon(plain, self.horizon, self.final)

    def world(self, rng: Random, random_starts: bool = False, lookback: int = 1) -> ObservedWorld:
        plain = super().world(rng, random_starts, lookback)
        unstaged = copy.copy(plain.encoder)
        unstaged.components = [replace(c, path=c.path[1:]) for c in unstaged.components[:-1]]
        plain.dynamics.attach(unstaged)
        return StagedWorld(plain, self.cap)


class StagedWorld(ObservedWorld):
    plain_reset, plain_step = ObservedWorld.reset, ObservedWorld.step

    def __init__(self, plain: ObservedWorld, horizon: int) -> None:
        vars(self).update(vars(plain))
        self.horizon, self.place = horizon, plain.encoder.size - 1

    def reset(self) -> int:
        self.encoder.observation[self.place] = 0
        return self.plain_reset()

    def step(self, s: int, a: int) -> tuple[int, float, bool, bool]:
        self.encoder.observation[self.place] += 1
        s2, r, terminated, truncated = self.plain_step(s, a)
        return s2, r, terminated or self.encoder.observation[self.place] == self.horizon, truncated

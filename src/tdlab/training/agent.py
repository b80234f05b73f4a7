"""An agent for people who own the loop."""

from typing import Any

import numpy as np

from tdlab.core.labels import Labels
from tdlab.core.loop import NEVER
from tdlab.core.policy import greedy
from tdlab.core.random import WORLD, Random, checked_seed
from tdlab.envs.base import DEFAULT_GAMMA
from tdlab.envs.observed import Dynamics, ObservedWorld
from tdlab.errors import DivergenceError, TdlabError
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import plan_encoding
from tdlab.features.spaces import (
    MASK_KEY,
    Component,
    actions_of,
    components_of,
    flat_mask,
    label_component,
)
from tdlab.methods.base import UNDECIDED
from tdlab.methods.catalogue import as_method
from tdlab.methods.support.schedules import Budget
from tdlab.util.checks import number, whole
from tdlab.util.types import Array

ASSUMED_STEPS, LONGEST_TILED_EPISODE = 100_000, 100_000


class Handed(Dynamics):
    """Observations and masks that the user hands over."""

    masked = True

    def __init__(self, n_actions: int) -> None:
        self.allowed = np.ones(n_actions, bool)

    def allows(self, observation: Array, a: int) -> bool:
        return self.allowed[a]


class Agent:
    """Call `act` for each action and `learn` for each step. The rules are those of `td.train`.

    `observations` is a count, a Gymnasium space, or None for any labels. `actions` is a count,
    a space or a list. `episodes` or `steps` is the budget over which schedules run (by default
    100,000 steps). `options` are those of `td.make` for continuous spaces.
    """

    def __init__(
        self,
        method: Any,
        observations: Any,
        actions: Any,
        *,
        gamma: float = DEFAULT_GAMMA,
        episodes: int | None = None,
        steps: int | None = None,
        seed: int | None = None,
        levels: Any = None,
        **options: Any,
    ) -> None:
        self.seed = checked_seed(seed)
        self.actions = _actions(actions, levels)
        n_actions, method = len(self.actions), as_method(method)
        encoding = plan_encoding(_components(observations), n_actions, None, **options)
        self._senses = Encoder(encoding, method.lookback(LONGEST_TILED_EPISODE) + 1)
        self._handed = Handed(n_actions)
        self._world = ObservedWorld(self._handed, self._senses, n_actions, Random(self.seed, WORLD))
        task = self._world.task(number("gamma", gamma, 0, 1), NEVER)
        self.method = method.resolved(task)
        budget = Budget(episodes, steps) or Budget(steps=ASSUMED_STEPS)
        self._learner = self.method.agent(task, budget, self.seed)
        self._state: int | None = None
        self._seen = np.zeros(0)
        self.steps = self.episodes = 0

    @property
    def q(self) -> Array | None:
        """A copy of the action values, with a row for each of `states`."""
        store = getattr(self._learner, "q", None)
        if store is None or self._senses.encoding.kind == "tiles":
            return None
        rows = getattr(self._senses.discretiser, "count", None)
        return np.where(store.mask, store.weights, -np.inf)[:rows]

    @property
    def states(self) -> list[Any]:
        return self._senses.labels()

    def values(self, observation: Any) -> Any:
        """Return the action values of an observation or, if there are none, its state value."""
        rows, learner = self._senses.rows(observation), self._learner
        if hasattr(learner, "q"):
            return np.where(
                self._mask(observation, None), learner.q.weights[rows].sum(axis=0), -np.inf
            )
        return float(learner.v.store.weights[rows].sum())

    def act(self, observation: Any, mask: Any = None, *, explore: bool = True) -> Any:
        """Return an action. With `explore=False` it is the greedy one, and nothing changes."""
        if explore:
            return self.actions[self._learner.decide(self._arrive(observation, mask))]
        store = getattr(self._learner, "preferences", getattr(self._learner, "q", None))
        if store is None:
            raise TdlabError("A prediction method has no greedy action.")
        ranking = store.weights[self._senses.rows(observation)].sum(axis=0)
        return self.actions[int(greedy(ranking, self._mask(observation, mask)))]

    def learn(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        next_mask: Any = None,
    ) -> None:
        a, r = self.actions.index(action), number("reward", np.asarray(reward).tolist())
        s = self._arrive(observation, None)
        self._learner.committed = UNDECIDED  # The action is taken, whoever chose it.
        s2 = self._observe(next_observation, next_mask, bool(terminated))
        try:
            self._learner.experience(s, a, r, s2, bool(terminated))
        except DivergenceError:
            raise DivergenceError("A value became NaN or infinite. Lower the step size.") from None
        self.steps += 1
        if terminated or truncated:
            self._end_episode(bool(terminated))
        self._learner.follow_schedules(self.episodes, self.steps)
        if self._learner.is_full():
            self._learner.grow()

    def _arrive(self, observation: Any, mask: Any) -> int:
        """Return the state. One that does not follow from the last step starts a new episode."""
        vector = self._senses.flattened(observation, self._senses.names)
        if self._state is not None and not np.array_equal(vector, self._seen):
            self._end_episode(False)
        if self._state is None:
            return self._observe(observation, mask, False)
        if mask is not None:
            allowed = self._world.mask[self._state] = flat_mask(mask, len(self.actions))
            if not allowed[self._learner.committed]:
                self._learner.committed = UNDECIDED
        return self._state

    def _observe(self, observation: Any, mask: Any, terminated: bool) -> int:
        vector = self._senses.flattened(observation, self._senses.names)
        if self._senses.first_outside(vector, terminated) >= 0:
            raise TdlabError(self._senses.complaint(vector, terminated))
        self._senses.observation[:] = self._seen = vector
        allowed = self._mask(observation, mask, terminated)
        self._handed.allowed[:] = allowed
        self._state = self._world.observe(terminated)
        if self._world.is_full():
            self._world.grow(self._learner)
        return self._state

    def _mask(self, observation: Any, mask: Any, terminated: bool = False) -> Any:
        if mask is None and isinstance(observation, dict):
            mask = observation.get(MASK_KEY)
        if mask is not None:
            return flat_mask(mask, len(self.actions))
        rows = (
            []
            if self._senses.encoding.kind == "tiles" or terminated
            else self._senses.rows(observation)
        )
        return self._world.mask[rows].all(axis=0)  # The last one seen there, if any.

    def _end_episode(self, terminated: bool) -> None:
        assert self._state is not None
        self._learner.leave(self._state, terminated)
        self._state = None
        self.episodes += 1


def _actions(actions: Any, levels: Any) -> Labels:
    if hasattr(actions, "sample"):
        return actions_of(actions, levels)
    if isinstance(actions, (list, tuple, range)):
        return Labels(actions, "action")
    return Labels(range(whole("actions", actions)), "action")


def _components(observations: Any) -> list[Component]:
    if observations is None:
        return [label_component()]
    if hasattr(observations, "sample"):
        return list(components_of(observations))
    return [Component((), "whole", (), [0], [whole("observations", observations) - 1])]

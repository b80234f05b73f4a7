"""Learning the state values of a given policy."""

from typing import Any

import numpy as np

from tdlab.core.alias import AliasTables
from tdlab.core.policy import checked_policy
from tdlab.core.random import Random
from tdlab.errors import TdlabError
from tdlab.jit.parts import Part
from tdlab.methods.base import Method, Setting
from tdlab.methods.support.schedules import Budget, Linear, Visits
from tdlab.util.types import Array
from tdlab.values.base import ActionMask
from tdlab.values.task import Task


class RandomPolicy(Part):
    def __init__(self, task: Task) -> None:
        self.actions = ActionMask(task.n_actions, task.mask)

    def sample(self, s: int, rng: Random) -> int:
        return self.actions.any_allowed(s, rng.halves()[1])


class GivenPolicy(Part):
    def __init__(self, policy: Array, task: Task) -> None:
        if task.tiled or task.numbered:
            raise TdlabError(
                "A policy table needs a fixed list of states. Use bins=..., or leave policy "
                "unset to evaluate the random policy."
            )
        everything = np.ones((task.n_states, task.n_actions), bool)
        policy = checked_policy(policy, everything if task.mask is None else task.mask)
        if policy.ndim == 1:
            states, actions, probability = np.arange(len(policy)), policy, np.ones(len(policy))
        else:
            states, actions = np.nonzero(policy)
            probability = policy[states, actions]
        offsets = np.searchsorted(states, np.arange(len(policy) + 1))
        self.alias_tables = AliasTables(offsets, probability, actions)

    def sample(self, s: int, rng: Random) -> int:
        return self.alias_tables.draw(s, rng)[1]


class PredictionMethod(Method):
    """Follows `policy`, the random one by default, and keeps its values in `self.v`."""

    predicts = True
    counts_states = True

    alpha: Setting = None
    policy: Setting = None
    initial: Setting = 0.0

    def defaults(self, task: Task) -> dict[str, Any]:
        return {"alpha": Linear(0.1, 0.0) if task.tiled else Visits(power=0.6)}

    def wire(self, task: Task, budget: Budget) -> None:
        super().wire(task, budget)
        self.v = task.state_values(self.initial)
        self.behaviour = (
            RandomPolicy(task) if self.policy is None else GivenPolicy(self.policy, task)
        )

    def act(self, s: int) -> int:
        return self.behaviour.sample(s, self.rng)


class TD0(PredictionMethod):
    """Bootstraps from the next state's value (Sutton and Barto, section 6.1)."""

    def learn(self, s: int, a: int, r: float, s2: int, terminated: bool) -> None:
        target = r if terminated else r + self.gamma * self.v[s2]
        self.v[s] += self.alpha * (target - self.v[s])

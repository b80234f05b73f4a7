"""Fixed policies, as compiled code samples them."""

import numpy as np

from tdlab.core.afterstates import NEVER_MET
from tdlab.core.alias import AliasTables
from tdlab.core.policy import checked_policy
from tdlab.core.random import Random
from tdlab.errors import TdlabError
from tdlab.jit.parts import Part
from tdlab.util.types import Array
from tdlab.values.base import ActionMask
from tdlab.values.task import Task


class Behaviour(Part):
    def at_step(self, t: int) -> None:
        """Take note of the step within the episode."""

    def sample(self, s: int, rng: Random) -> int:
        raise NotImplementedError


class RandomPolicy(Behaviour):
    def __init__(self, task: Task) -> None:
        self.actions = ActionMask(task.n_actions, task.mask)

    def sample(self, s: int, rng: Random) -> int:
        return self.actions.any_allowed(s, rng.halves()[1])


class GivenPolicy(Behaviour):
    def __init__(self, policy: Array, task: Task) -> None:
        if not task.tabular or task.numbered:
            raise TdlabError(
                "A policy table needs a fixed list of states. Use bins=..., or give the policy "
                "as a function or a dict."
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
        self.actions = ActionMask(task.n_actions, task.mask)

    def sample(self, s: int, rng: Random) -> int:
        a = self.alias_tables.draw(s, rng)[1]
        if not self.actions.allows(s, a):  # A live mask is not known until its state is met.
            raise TdlabError("The policy takes an action that its state does not offer.")
        return a


class Greedy(Behaviour):
    """The first best action by `ranking` or, with probability `epsilon`, any."""

    def __init__(self, ranking: Array, task: Task, epsilon: float = 0.0) -> None:
        unmet = ranking[NEVER_MET, 0] if task.after and task.after.numbered else 0.0
        self.store = task.action_values(unmet, remembering=False)
        self.store.weights[: len(ranking)] = ranking
        self.epsilon = epsilon

    def sample(self, s: int, rng: Random) -> int:
        if self.epsilon and rng.random() < self.epsilon:
            return self.store.any_allowed(s, rng.halves()[1])
        return self.store.ranking(s)[2]


def following(policy: Behaviour | Array | None, task: Task) -> Behaviour:
    """Follow a table, or else act at random."""
    if isinstance(policy, Behaviour):
        return policy
    return RandomPolicy(task) if policy is None else GivenPolicy(policy, task)

"""A counted model, with the two guides that say where to go next in it."""

import math
from collections.abc import Sequence

import numpy as np

from tdlab.core.loop import part_at
from tdlab.core.random import Random
from tdlab.core.repeating import Repeater
from tdlab.core.state import State, Stateful
from tdlab.errors import TdlabError
from tdlab.jit.parts import lengthened
from tdlab.mdp.counting import CountedModel
from tdlab.mdp.estimated import EstimatedModel
from tdlab.methods.support.guides import MOST_DOUBT, Curiosity, Optimism
from tdlab.methods.support.timings import Timings
from tdlab.util.statistics import dot
from tdlab.util.types import Array
from tdlab.values.task import Task

# Exploration looks at most so many steps ahead for rewards. For novelty, or for a reward per
# step, the shorter horizon does.
LONGEST_HORIZON, SHORT_HORIZON = 1000, 100
MOST_SWEEPS = 200
# A step prompts backups until its pair has this many visits, and then each time they double.
FEW_VISITS = 16


class Explorer(Stateful):
    """`states` lists the first `n_states` seen, and `starts` counts the episodes begun in each."""

    saved = {
        "model": "model",
        "optimism": "optimism",
        "curiosity": "curiosity",
        "states": "states",
        "n_states": "n_states",
        "starts": "starts",
        "least_reward": "least_reward",
        "greatest_reward": "greatest_reward",
        "can_end": "can_end",
        "is_outdated": "is_outdated",
        "has_gaps": "has_gaps",
    }

    def __init__(self, task: Task, gamma: float, average: bool) -> None:
        self.model = CountedModel(task.n_states, task.n_actions, task.afterstates)
        self.longest = SHORT_HORIZON if average else LONGEST_HORIZON
        reach = min(gamma, 1 - 1 / self.longest)
        self.horizon = 1 / (1 - reach)
        self.timings = Timings(task, average or gamma < 1, self.longest)
        self.optimism = Optimism(task, reach, self.timings)
        if self.timings.active:
            self.saved = self.saved | {"timings": "timings", "horizon": "horizon"}  # type: ignore[misc]
        self.curiosity = Curiosity(task, 1 - 1 / SHORT_HORIZON)
        self.curiosity.ceiling = 1.0
        self.curiosity.q.scale_rewards(0.0)
        self.states, self.starts = np.zeros((2, task.n_states), np.int64)
        self.is_seen, self.n_states = np.zeros(task.n_states, bool), 0
        self.least_reward, self.greatest_reward, self.can_end = math.inf, -math.inf, False
        # Whether the bounds have moved so far that every value needs a sweep.
        self.is_outdated = False
        # Whether some pair was hardly tried at the last review.
        self.has_gaps = False
        self.gamma, self.average = gamma, average

    def resize(self, n_states: int) -> None:
        for name in ("states", "starts", "is_seen"):
            setattr(self, name, lengthened(getattr(self, name), n_states))

    def restore(self, state: State) -> None:
        super().restore(state)
        self.is_seen[self.states[: self.n_states]] = True
        if self.is_seen.sum() != self.n_states or self.states.min() < 0:
            raise ValueError("its list of the states seen is damaged")

    def choose(self, s: int, curiously: bool, rng: Random) -> int:
        """While all rewards seen are alike, there is nothing to be optimistic about."""
        if curiously or self.optimism.ceiling == self.optimism.floor:
            return self.curiosity.q.best(s, rng)
        return self.optimism.q.best(s, rng)

    def should_confirm(self, steps: int) -> bool:
        """Once optimism has had its turn, what is hardly tried keeps a run from settling."""
        tries_a_pair = 10 if self.optimism.doubt < MOST_DOUBT else 50
        return self.has_gaps and steps > tries_a_pair * self.model.n_tried

    def record(self, s: int, a: int, r: float, s2: int, discount: float, is_first: bool) -> int:
        """Count a step, back up the states on both sides of it, and return its outcome."""
        outcome, n = self.model.record(s, a, r, s2, discount), self.model.visits(s, a)
        if self.timings.active:
            self.timings.record(self.model.block(s, a))
        if is_first:
            self.starts[s] += 1
        if not self.least_reward <= r <= self.greatest_reward or not (discount or self.can_end):
            self.widen_bounds(r, not discount)
        is_new = self.model.count[outcome] == 1
        if n == 2:
            self.optimism.note_second_try(is_new)
        is_unseen = self.model.afterstates.active and not self.is_seen[s]
        if is_new or is_unseen or n <= FEW_VISITS or n & n - 1 == 0:
            self.see(s)
            if discount:
                self.see(s2)
                self.back_up(s2)
            self.back_up(s)
        return outcome

    def widen_bounds(self, r: float, ended: bool) -> None:
        """Rewards may yet exceed the greatest by as much again as they are seen to vary."""
        if abs(r) > 1e100:
            raise TdlabError("A reward is beyond 1e100, and its square would overflow. Scale it.")
        self.least_reward = low = min(self.least_reward, r)
        self.greatest_reward = high = max(self.greatest_reward, r)
        self.can_end |= ended
        if self.can_end:  # An ended episode pays 0 for ever.
            low, high = min(low, 0.0), max(high, 0.0)
        guide = self.optimism
        width = guide.ceiling - guide.floor
        guide.floor, guide.ceiling = low * self.horizon, (2 * high - low) * self.horizon
        self.is_outdated |= guide.ceiling - guide.floor > 1.1 * width

    def see(self, s: int) -> None:
        if not self.is_seen[s]:
            self.is_seen[s], self.states[self.n_states] = True, s
            self.n_states += 1
            self.optimism.v[s], self.curiosity.v[s] = self.optimism.ceiling, 1.0

    def back_up(self, s: int) -> None:
        self.optimism.back_up(self.model, s)
        self.curiosity.back_up(self.model, s)

    def sweep(self, most: int) -> int:
        sweeps = self.optimism.sweep(self.model, self.states, self.n_states, most)
        return sweeps + self.curiosity.sweep(self.model, self.states, self.n_states, most)

    # The rest runs in Python, between steps.

    def plan(self) -> int:
        """Sweep both guides, compiled even where the steps are not. Return the work done."""
        if self.timings.active:  # The horizon is in steps of the mean duration.
            self.horizon = 1 / max(1 - self.gamma ** self.timings.clock.mean(), 1 / self.longest)
            self.widen_bounds(self.least_reward, False)
        self.is_outdated = False
        self.optimism.adapt(self.model)
        size = self.model.n_outcomes() + self.n_states * self.model.n_actions
        most = max(4, min(MOST_SWEEPS, 10**8 // size))  # Ctrl-C must wait for it.
        return size * Repeater(self, _sweep)(most)

    def estimated(self) -> EstimatedModel:
        """Return the counted model, whose i-th state is the i-th that was seen."""
        states, store = self.states[: self.n_states], self.optimism.q
        visits, starts = self.model.all_visits()[states], self.starts[states]
        blocks = self.model.all_blocks()[states].ravel()
        estimated = EstimatedModel(
            self.model.counts(states, int(starts.argmax()), self.least_reward).pooled(),
            visits,
            store.mask[states] if store.masked else np.ones(visits.shape, bool),
            starts / starts.sum(),
            self.gamma,
            self.average,
            self.horizon,
            self.optimism.ceiling,
            np.unique(blocks, return_inverse=True)[1] if self.model.afterstates.active else None,
        )
        return self.timings.added_to(estimated, self.model, states)

    def q(self) -> Array:
        """Return the counted model's action values. What was not tried ranks below what was."""
        q = np.zeros(self.optimism.q.table().shape)
        if self.n_states:
            estimated = self.estimated()
            known, acted = estimated.q > -np.inf, estimated.visits.any(axis=1)
            worst = estimated.q.min(axis=1, initial=np.inf, where=known, keepdims=True)
            below = worst - (self.greatest_reward - self.least_reward or np.abs(worst) + 1)
            offset = dot(estimated.start, estimated.v) if self.average else 0.0
            values = np.where(known, estimated.q, below) - offset
            states = self.states[: self.n_states]
            if self.model.afterstates.active:
                return self._by_afterstate(states, values, estimated.visits > 0, below - offset)
            q[states[acted]] = values[acted]
        return q

    def _by_afterstate(self, states: Array, q: Array, tried: Array, below: Array) -> Array:
        """Return the afterstates' values, from those of the pairs that lead to them."""
        afterstates = self.model.afterstates
        table = np.full(self.optimism.q.table().shape, below.min() - afterstates.rewards.max())
        table[afterstates.numbers[states][tried], 0] = (q - afterstates.rewards[states])[tried]
        return table


def _sweep(explorers: Sequence[Explorer], first: int, count: int, most: int) -> int:
    return part_at(explorers, first).sweep(most)

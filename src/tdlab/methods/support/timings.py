"""What durations add to the default learner's counts."""

import math
from dataclasses import replace

import numpy as np

from tdlab.core.state import Stateful
from tdlab.jit.parts import Fixed, lengthened
from tdlab.mdp.counting import CountedModel
from tdlab.mdp.durations import split
from tdlab.mdp.estimated import ALMOST_ONE, EstimatedModel
from tdlab.util.types import Array
from tdlab.values.task import Task


class Timings(Stateful):
    """Sums of the durations, and of their squares, for each block of a counted model."""

    saved = {"sums": "sums"}

    def __init__(self, task: Task, matters: bool, horizon: int) -> None:
        self.active, self.clock = Fixed(task.clock.active and matters), task.clock
        self.n_actions, self.horizon = task.n_actions, horizon
        self.sums = np.zeros((self.active * task.n_states * task.n_actions, 2))

    def resize(self, n_states: int) -> None:
        self.sums = lengthened(self.sums, self.active * n_states * self.n_actions)

    def record(self, block: int) -> None:
        self.sums[block, 0] += self.clock.last()
        self.sums[block, 1] += self.clock.last() * self.clock.last()

    def reach(self, block: int, visits: int) -> float:
        """Return a guide's discount, which looks `horizon` mean steps ahead and is below 1."""
        steps = self.sums[block, 0] / visits / self.clock.mean()
        return self.horizon / (self.horizon + max(steps, 0.01))

    def added_to(
        self, estimated: EstimatedModel, model: CountedModel, states: Array
    ) -> EstimatedModel:
        """Give each outcome its own discount. For an average, that is slight, and by time."""
        if not self.active:
            return estimated
        blocks, (places, pair) = model.all_blocks(), model.outcomes_in(states)
        mean, square = np.moveaxis(self.sums[blocks], -1, 0) / np.maximum(model.all_visits(), 1)
        if estimated.average:
            estimated = replace(estimated, instant=(mean[states] == 0) & (estimated.visits > 0))
            decay = (1 - ALMOST_ONE) / self.clock.mean()
            gamma, shares = split(1 / (1 + decay * mean.ravel()[pair]))
        else:
            decay = -math.log(max(estimated.discount, 1e-300))
            gamma, shares = split(model.discount[places])
        jitter = np.minimum(decay * np.sqrt(np.maximum(square - mean**2, 0))[states], 0.5)
        counts, step_time = estimated.counts.discounted(shares), self.clock.mean()
        return replace(estimated, counts=counts, discount=gamma, step_time=step_time, jitter=jitter)

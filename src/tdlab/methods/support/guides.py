"""Values that steer exploration, backed up in a counted model."""

import math

import numpy as np

from tdlab.core.state import Stateful
from tdlab.jit.parts import lengthened
from tdlab.mdp.counting import CountedModel
from tdlab.methods.support.timings import Timings
from tdlab.util.types import Array
from tdlab.values.task import Task

# Sweeps stop once no value moves by this share of the values' spread.
TOLERANCE = 1e-4
# Beyond this many pairs there are not steps enough to learn them all, and the bonus shrinks.
MANY_PAIRS = 8000
# The greatest chance that is allowed for an unseen outcome of a pair tried once.
MOST_DOUBT = 0.06


class Guide(Stateful):
    """Action values between `floor` and `ceiling`."""

    saved = {"q": "q", "v": "v", "floor": "floor", "ceiling": "ceiling"}

    def __init__(self, task: Task, discount: float) -> None:
        self.q = task.action_values(remembering=False)
        self.v, self.change = np.zeros((2, task.n_states))
        # Below 1, so that values stay finite.
        self.discount = discount
        self.floor = self.ceiling = 0.0

    def resize(self, n_states: int) -> None:
        self.v, self.change = lengthened(self.v, n_states), lengthened(self.change, n_states)

    def target(self, model: CountedModel, s: int, a: int, n: int) -> float:
        """Return the backed-up value of a pair that was tried n times."""
        raise NotImplementedError

    def boldness(self, model: CountedModel) -> float:
        """Return how far an untried action's value lies from the best tried one to the ceiling."""
        return 1.0

    def back_up(self, model: CountedModel, s: int) -> float:
        """Update a state's actions, and return the change in its value."""
        best, tried, untried = self.floor, False, False
        for a in range(self.q.n_actions):
            n = model.visits(s, a)
            if self.q.allows(s, a) and n:
                self.q[s, a] = self.target(model, s, a, n)
                best, tried = max(best, self.q[s, a]), True
            elif self.q.allows(s, a):
                untried = True
        best = min(best, self.ceiling)
        if untried:
            best = self.ceiling - tried * (1 - self.boldness(model)) * (self.ceiling - best)
            for a in range(self.q.n_actions):
                if not model.visits(s, a):
                    self.q[s, a] = best
        change, self.v[s] = best - self.v[s], best
        return change

    def sweep(self, model: CountedModel, states: Array, count: int, most: int) -> int:
        """Back up `count` states, last first, until their values settle. Return the sweeps made.

        Once each sweep's changes are the last one's times some ratio, the rest of that geometric
        series is added at once. This saves most of the 1 / (1 - gamma) sweeps.
        """
        last_norm = 0.0
        for done in range(1, most + 1):
            norm = overlap = largest = 0.0
            low, high = math.inf, -math.inf
            for i in range(count - 1, -1, -1):
                s = states[i]
                change = self.back_up(model, s)
                norm, overlap = norm + change * change, overlap + change * self.change[s]
                self.change[s], largest = change, max(largest, abs(change))
                low, high = min(low, self.v[s]), max(high, self.v[s])
            if largest <= TOLERANCE * (high - low) or done == most:
                return done
            if 0 < overlap < last_norm and overlap * overlap > 0.99 * norm * last_norm:
                self.extrapolate(states, count, min(overlap / last_norm, self.discount))
                norm = 0.0
            last_norm = norm
        return most

    def extrapolate(self, states: Array, count: int, ratio: float) -> None:
        for i in range(count):
            s = states[i]
            limit = self.v[s] + self.change[s] * ratio / (1 - ratio)
            self.v[s] = min(max(limit, self.floor), self.ceiling)


class Optimism(Guide):
    """As much as an action may yet prove to be worth.

    The bonus is that of empirical Bernstein bounds (Azar, Osband and Munos, 2017): standard errors
    for the outcomes seen, and a chance of the ceiling for those not yet seen.
    """

    saved = {name: name for name in (*Guide.saved, "retries", "surprises", "doubt", "errors")}

    def __init__(self, task: Task, discount: float, timings: Timings) -> None:
        super().__init__(task, discount)
        self.timings = timings
        self.retries, self.surprises, self.doubt = 0, 0, MOST_DOUBT
        self.errors = 1.5

    def adapt(self, model: CountedModel) -> None:
        """With many visits a pair, more standard errors are needed to rule near-ties out."""
        errors = min(max(0.5 * math.log(model.mean_visits()) - 0.5, 1.5), 3.0)
        self.errors = errors * (1 + self.boldness(model)) / 2

    def boldness(self, model: CountedModel) -> float:
        return min(MANY_PAIRS / max(model.n_tried, 1), 1.0)

    def note_second_try(self, differed: bool) -> None:
        """Where second tries never differ from first ones, there is little to doubt."""
        self.retries, self.surprises = self.retries + 1, self.surprises + differed
        self.doubt = min((self.surprises + 1) / (self.retries + 1), MOST_DOUBT)

    def target(self, model: CountedModel, s: int, a: int, n: int) -> float:
        first, end = model.outcomes(s, a)
        total = squares = 0.0
        reach = self.timings.reach(model.block(s, a), n) if self.timings.active else self.discount
        for i in range(first, end):
            r, s2, discount = model.outcome(s, a, i)
            gain = r + min(discount, reach) * self.v[s2] - self.v[s]
            total += model.count[i] * gain
            squares += model.count[i] * gain * gain + model.spread[i]
        mean = total / n
        error = math.sqrt(max(squares / n - mean * mean, 0.0) / n)
        boldness, novelty = self.boldness(model), 2 / (n + 1)
        value = self.v[s] + mean + self.errors * error
        unseen = boldness * self.doubt * novelty * novelty * math.sqrt(novelty)
        return value + unseen * (self.ceiling - value)


class Curiosity(Guide):
    """The discounted chance of meeting something new. It ignores rewards."""

    def target(self, model: CountedModel, s: int, a: int, n: int) -> float:
        first, end = model.outcomes(s, a)
        total = 0.0
        for i in range(first, end):
            if model.discount[i]:
                total += model.count[i] * self.v[model.next_state[i]]
        value = self.discount * total / n
        return value + (1 - value) / ((n + 1) * (n + 1))

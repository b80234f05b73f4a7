"""Ways to turn action values into behaviour. `level` is epsilon or the temperature."""

import numpy as np

from tdlab.core.random import Random
from tdlab.jit.parts import Fixed, Part
from tdlab.jit.primitives import rarely
from tdlab.values.base import ActionValues


class EpsilonGreedy(Part):
    """Any allowed action with probability epsilon; otherwise a best one, ties shared evenly."""

    def __init__(self, by_visits: bool = False) -> None:
        self.by_visits = Fixed(by_visits)

    def sample(self, q: ActionValues, s: int, level: float, rng: Random) -> int:
        chance, bits = rng.halves()
        explores = chance < int(level * 2.0**32)
        if self.by_visits and not rarely(explores):  # A branch need not wait for the counts.
            return q.pick(s, False, bits)
        return q.pick(s, explores, bits)

    def probability(self, q: ActionValues, s: int, a: int, level: float) -> float:
        if not q.allows(s, a):
            return 0.0
        top, ties, _ = q.ranking(s)
        return level / q.n_allowed(s) + ((1 - level) / ties if q[s, a] == top else 0.0)

    def expectation(self, q: ActionValues, s: int, level: float) -> float:
        return (1 - level) * q.max(s) + level * q.mean(s)


class Softmax(Part):
    """Probabilities in proportion to exp(value / temperature)."""

    def __init__(self, n_actions: int) -> None:
        self.odds = np.zeros(n_actions)
        self.total = 1.0

    def weigh(self, q: ActionValues, s: int, level: float) -> float:
        """Fill `odds` for a state and return their sum, `total`."""
        q.weigh(s, level, self.odds)
        total = self.odds[0]
        for a in range(1, q.n_actions):
            total += self.odds[a]
        self.total = total
        return total

    def sample(self, q: ActionValues, s: int, level: float, rng: Random) -> int:
        threshold = rng.random() * self.weigh(q, s, level)
        chosen, below = 0, self.odds[0]
        for a in range(1, q.n_actions):
            chosen += int(below <= threshold)
            below += self.odds[a]
        return chosen

    def probability(self, q: ActionValues, s: int, a: int, level: float) -> float:
        total = self.weigh(q, s, level)
        return self.odds[a] / total

    def expectation(self, q: ActionValues, s: int, level: float) -> float:
        total, weighted = self.weigh(q, s, level), 0.0
        for a in range(q.n_actions):
            weighted += self.odds[a] * q[s, a]
        return weighted / total

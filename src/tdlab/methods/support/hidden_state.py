"""For observations that hide part of the state, where a counted model misleads."""

import math

import numpy as np

from tdlab.core.random import Random
from tdlab.core.state import Stateful
from tdlab.jit.parts import lengthened
from tdlab.mdp.counting import CountedModel
from tdlab.methods.support.contest import Contest
from tdlab.methods.support.exploration import EpsilonGreedy
from tdlab.methods.support.explorer import Explorer
from tdlab.util.types import Array
from tdlab.values.task import Task
from tdlab.values.traces import Traces

# The Markov test fails at so many standard errors, if that is also this share of the terms' sizes.
STANDARD_ERRORS, LEAST_EFFECT = 6.0, 0.02
RECENCY = 0.2
LAMBDA, ALPHA, EPSILON, CUTOFF = 0.95, 0.2, 0.01, 0.02
# At gamma = 1, a loop would tie with the way out.
LONGEST_DISCOUNT = 0.999
FEWEST_EPISODES = 8


class Evidence(Stateful):
    """A sum of terms whose mean is 0 if the Markov property holds, and their variance."""

    saved = {"total": "total", "variance": "variance", "size": "size"}

    def __init__(self) -> None:
        self.total = self.variance = self.size = 0.0

    def add(self, term: float, variance: float) -> None:
        self.total += term
        self.variance += variance
        self.size += abs(term)

    def is_clear(self) -> bool:
        noise = STANDARD_ERRORS * math.sqrt(self.variance)
        return abs(self.total) > noise + LEAST_EFFECT * self.size


class Echo(Stateful):
    """Tests whether a surprise can be foretold from the recent ones that came with some pair."""

    saved = {"recent": "recent", "evidence": "evidence"}

    def __init__(self, task: Task) -> None:
        self.recent, self.evidence = np.zeros((task.n_states, task.n_actions)), Evidence()

    def resize(self, n_states: int) -> None:
        self.recent = lengthened(self.recent, n_states)

    def observe(self, s: int, a: int, surprise: float) -> None:
        product = surprise * self.recent[s, a]
        self.evidence.add(product, product * product)
        self.recent[s, a] += RECENCY * (surprise - self.recent[s, a])


class MarkovTest(Stateful):
    """Does a pair's outcome or reward depend on its last ones, or on the step before it?"""

    saved = {name: name for name in ("last_outcome", "repeats", "echoes", "last_s", "last_a")}

    def __init__(self, task: Task) -> None:
        self.last_outcome = np.zeros((task.n_states, task.n_actions), np.int32)
        self.repeats, self.echoes = Evidence(), (Echo(task), Echo(task), Echo(task))
        self.last_s = self.last_a = 0

    def resize(self, n_states: int) -> None:
        self.last_outcome = lengthened(self.last_outcome, n_states)

    def observe(self, model: CountedModel, s: int, a: int, r: float, i: int, first: bool) -> None:
        """Take an outcome that the model has just counted, and whether it began an episode."""
        earliest, n = model.outcomes(s, a)[0], model.visits(s, a)
        if n > 2:
            # If order does not matter, this is exactly the chance that the one before was alike.
            chance = (model.count[i] - 1) / (n - 1)
            excess = (self.last_outcome[s, a] == i - earliest) - chance
            self.repeats.add(excess, (excess * excess + 2 * chance * (1 - chance)) / 3)
            own_reward, later_reward, later_outcome = self.echoes
            own_reward.observe(s, a, r - model.reward[i])
            if not first:
                later_reward.observe(self.last_s, self.last_a, r - model.reward[i])
                surprise = (i == earliest) - (model.count[earliest] - 1) / (n - 1)
                later_outcome.observe(self.last_s, self.last_a, surprise)
        self.last_outcome[s, a], self.last_s, self.last_a = i - earliest, s, a

    def fails(self) -> bool:
        return self.repeats.is_clear() or any(echo.evidence.is_clear() for echo in self.echoes)


class TraceLearner(Stateful):
    """Expected Sarsa(lambda). Traces lean on real returns, which need no Markov property.

    `q` is measured from a high `baseline`. That optimism explores, and so epsilon can be too small
    to carry a policy out of a loop in which its greedy form would stay.
    """

    saved = {"q": "q", "traces": "traces", "baseline": "baseline"}

    def __init__(self, task: Task) -> None:
        self.q = task.action_values(remembering=False)
        self.behaviour = EpsilonGreedy()
        self.traces, self.baseline = Traces(self.q, task, CUTOFF), 0.0

    def choose(self, s: int, rng: Random) -> int:
        return self.q.pick(s, rng.random() < EPSILON, rng.halves()[0])

    def learn(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        expected = self.behaviour.expectation(self.q, s2, EPSILON) if discount else 0.0
        error = r + discount * (self.baseline + expected) - (self.baseline + self.q[s, a])
        self.traces.mark(self.q, s, a, ALPHA, True)
        self.traces.apply(self.q, error, discount * LAMBDA)


class NoFallback(Stateful):
    """For compiled environments, whose steps depend on the state alone."""

    def __init__(self) -> None:
        self.active = False

    def test(self, model: CountedModel, s: int, a: int, r: float, i: int, first: bool) -> None:
        pass

    def choose(self, s: int, competing: bool, rng: Random) -> int:
        return 0

    def learn(self, s: int, a: int, r: float, s2: int, discount: float, competing: bool) -> None:
        pass

    def end_stretch(self, competing: bool) -> None:
        pass

    def is_needed(self) -> bool:
        return False

    def review(self, steps: int, explorer: Explorer, competing: bool) -> None:
        pass

    def answer(self) -> Array | None:
        return None

    def measured(self) -> list[tuple[int, float]]:
        return []


class Fallback(NoFallback):
    """Once the Markov test fails, traces learn beside the model, and the two compete."""

    saved = {name: name for name in ("active", "markov_test", "tracer", "contest")}

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.markov_test, self.contest = MarkovTest(task), Contest(task, FEWEST_EPISODES)
        self.tracer = TraceLearner(task)

    def test(self, model: CountedModel, s: int, a: int, r: float, i: int, first: bool) -> None:
        self.markov_test.observe(model, s, a, r, i, first)

    def choose(self, s: int, competing: bool, rng: Random) -> int:
        return self.contest.choose(s) if competing else self.tracer.choose(s, rng)

    def learn(self, s: int, a: int, r: float, s2: int, discount: float, competing: bool) -> None:
        if competing:
            self.contest.observe(s, a, r, discount)
        else:
            self.tracer.learn(s, a, r, s2, min(discount, LONGEST_DISCOUNT))

    def end_stretch(self, competing: bool) -> None:
        self.tracer.traces.clear()
        if competing:
            self.contest.end_episode()

    def is_needed(self) -> bool:
        return self.active or self.markov_test.fails()

    def review(self, steps: int, explorer: Explorer, competing: bool) -> None:
        """Start the next contest. Each third challenger is the model's policy."""
        if not self.active:
            self.active, estimated = True, explorer.estimated()
            per_step = estimated.value / (1 - LONGEST_DISCOUNT)
            self.tracer.baseline = per_step if estimated.average else float(estimated.v.max())
        elif self.contest.is_decided:
            self.contest.conclude(steps)
        else:
            return
        if len(self.contest.measured) % 3 == 0:
            self.contest.enter(explorer.q(), competing)
        else:
            self.contest.enter(self.tracer.q.table() + self.tracer.baseline, competing)

    def answer(self) -> Array | None:
        return self.contest.champion.table() if self.contest.measured else None

    def measured(self) -> list[tuple[int, float]]:
        return self.contest.measured

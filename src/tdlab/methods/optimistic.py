"""Methods that explore on purpose, by optimism about what they have seldom tried."""

import math

from tdlab.core.random import AGENT, Random
from tdlab.errors import TdlabError
from tdlab.jit.primitives import scramble
from tdlab.mdp.counting import CountedModel
from tdlab.methods.base import UNDECIDED, Method
from tdlab.methods.support.settings import Setting
from tdlab.values.task import Task

UNTRIED = 1e300
# Undiscounted, bonuses would add up without bound round any cycle.
HOPE_AT_GAMMA_1 = 0.99


class Optimistic(Method):
    """Acts greedily on `hope`, and learns plain values `q` beside it, which are its answer.

    `hope` is in units of the range of rewards seen so far, so no range need be given.
    """

    _reads_visits = True

    bonus: Setting[float] = Setting(3.0, low=0, search=(0.1, 10.0))

    def setup(self, task: Task) -> None:
        task.require_table(f"{type(self).__name__}'s count of visits")
        if task.clock.active:
            raise TdlabError(
                f"{type(self).__name__}'s bonus takes all steps to be equally long. With "
                "durations, leave the method out, or use QLearning."
            )
        self.q, self.hope = task.action_values(), task.action_values(UNTRIED)
        self.hope.stop_guessing()  # The bonus moves on from each action that is tried.
        self.fading = HOPE_AT_GAMMA_1 if self.gamma == 1 else 1.0
        self.horizon = 1 / (1 - self.fading * self.gamma)
        self.lowest, self.highest, self.steps = math.inf, -math.inf, 0
        # Until an episode ends, a constant added to every reward would change nothing.
        self.endless = self.gamma < 1
        self.confidence = 0.0

    def act(self, s: int) -> int:
        self._scale_hope()
        return self.hope.best(s, self.rng)

    def learn_step(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        self.lowest, self.highest = min(self.lowest, r), max(self.highest, r)
        self.endless = self.endless and discount > 0
        self.steps += 1
        self.confidence = self.bonus * math.sqrt(math.log(1 + self.steps))
        if self._visits.of_state(s) == 1:
            self._start_low(s, a)
        if self._visits.of_state(s2) == 0:
            self._start_low(s2, UNDECIDED)
        self._scale_hope()
        self._update(s, a, r, s2, discount)

    def _start_low(self, s: int, just_taken: int) -> None:
        for a in range(self.q.n_actions):
            if self._times_seen(s, a) <= (a == just_taken):  # Its afterstate may be known.
                self.q[s, a] = self.lowest * self.horizon if self.endless else 0.0

    def _units(self) -> tuple[float, float]:
        """Return the reward that is 0 to `hope`, and the difference in rewards that is 1."""
        origin = self.highest if self.endless else 0.0
        return origin, (max(self.highest, origin) - min(self.lowest, origin)) or 1.0

    def _scale_hope(self) -> None:
        self.hope.scale_rewards(1 / self._units()[1] if self.steps else 0.0)

    def _ceiling(self) -> float:
        """Return the worth of what is untried: the best reward and a full bonus, for ever."""
        return (1 + self.confidence) * self.horizon

    def _hoped(self, r: float, s2: int, discount: float, bonus: float) -> float:
        """Return the target for `hope`. An end earns its bonus for ever, or it would be shunned."""
        origin, width = self._units()
        reward = (r - origin) / width
        if not discount:
            return reward + bonus * self.horizon
        return reward + bonus + self.fading * discount * min(self.hope.max(s2), self._ceiling())

    def _update(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        raise NotImplementedError


class OptimisticQLearning(Optimistic):
    """Q-learning with a count bonus, and a step size of (H + 1) / (H + n) on visit n, for a
    horizon H (Jin, Allen-Zhu, Bubeck and Jordan, 2018).
    """

    def _effort(self) -> float:
        return 3.0

    def _update(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        n = self._times_seen(s, a)
        alpha = (self.horizon + 1) / (self.horizon + n)
        hoped = self._hoped(r, s2, discount, self.confidence / math.sqrt(n))
        self.hope[s, a] = (1 - alpha) * self.hope[s, a] + alpha * hoped
        target = r + discount * self.q.max(s2)
        self.q[s, a] += alpha * (target - self.q[s, a])


class OptimisticPlanner(Optimistic):
    """Runs value iteration in a counted model, a little at a time.

    Each step backs up its own pair and `planning` others, which take turns.
    """

    planning: Setting[int] = Setting(8, low=0, high=10**6, search=[2, 8, 32])

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.model = CountedModel(task.n_states, task.n_actions, task.afterstates)
        self.turn = self.sweeps = 0

    def _update(self, s: int, a: int, r: float, s2: int, discount: float) -> None:
        self.model.record(s, a, r, s2, discount)
        self._back_up(s, a)
        for _ in range(self.planning):
            if self.turn == 0:
                self.turn, self.sweeps = self.model.n_tried, self.sweeps + 1
            self.turn -= 1  # Newest first, which carries values back toward the start.
            s, a = divmod(self.model.tried[self.turn], self.model.n_actions)
            self._back_up(s, a)

    def _back_up(self, s: int, a: int) -> None:
        total, (first, end) = 0.0, self.model.outcomes(s, a)
        for i in range(first, end):
            r, s2, discount = self.model.outcome(s, a, i)
            total += self.model.count[i] * (r + discount * self.q.max(s2))
        target = total / self.model.visits(s, a)
        self.q[s, a] = target
        self.hope[s, a] = self._hope_for(s, a)

    def _hope_for(self, s: int, a: int) -> float:
        raise NotImplementedError

    def _is_full(self) -> bool:
        return self.model.is_full()


class UCBVI(OptimisticPlanner):
    """Value iteration in the counted model, with a Hoeffding bonus added to each reward
    (Azar, Osband and Munos, 2017).
    """

    def _effort(self) -> float:
        return 2.0 * (1 + self.planning)

    def _hope_for(self, s: int, a: int) -> float:
        n, (first, end) = self.model.visits(s, a), self.model.outcomes(s, a)
        total, bonus = 0.0, self.confidence / math.sqrt(n)
        for i in range(first, end):
            r, s2, discount = self.model.outcome(s, a, i)
            total += self.model.count[i] * self._hoped(r, s2, discount, bonus)
        return total / n


class PosteriorSampling(OptimisticPlanner):
    """Each episode, plans in one model drawn from the posterior (Osband, Russo and Van Roy, 2013).

    Outcomes are Dirichlet and mean rewards normal. The states are not known in advance, so the
    prior is one count of an outcome not yet seen, which is worth as much as an untried pair.
    """

    bonus = 1.0

    def _effort(self) -> float:
        return 10.0 * (1 + self.planning)

    def setup(self, task: Task) -> None:
        super().setup(task)
        # A model is kept as its number, from which each pair's draws are made again.
        self.drawn, self.draws = 0, Random(0, AGENT)

    def act(self, s: int) -> int:
        if self.steps == 0 or self.sweeps > self.horizon:  # An episode may never end.
            self._draw_model()
        self._scale_hope()
        return self.hope.best(s, self.rng)

    def end_episode(self, s: int, terminated: bool) -> None:
        if self.sweeps > 1:  # Every pair has been backed up in this model.
            self._draw_model()

    def _draw_model(self) -> None:
        self.drawn, self.sweeps = self.rng.integers(2**53), 0

    def _hope_for(self, s: int, a: int) -> float:
        self.draws.counter = scramble(self.drawn + self.model.block(s, a))
        noise = self.draws.normal(0.0, 1 / math.sqrt(self.model.visits(s, a)))
        weights, (first, end) = self.draws.exponential(1.0), self.model.outcomes(s, a)
        total = weights * self._ceiling()
        for i in range(first, end):
            r, s2, discount = self.model.outcome(s, a, i)
            weight = gamma_variate(self.model.count[i], self.draws)
            total += weight * self._hoped(r, s2, discount, noise)
            weights += weight
        return total / weights


def gamma_variate(shape: float, rng: Random) -> float:
    """Draw from a gamma distribution whose shape is at least 1 (Marsaglia and Tsang, 2000)."""
    d = shape - 1 / 3
    while True:
        x = rng.normal(0.0, 1.0)
        root = 1 + x / math.sqrt(9 * d)
        v = root * root * root
        if v > 0 and -rng.exponential(1.0) < x * x / 2 + d * (1 - v + math.log(v)):
            return d * v

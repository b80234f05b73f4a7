"""The best policy in a learner's counts, and how far from the true optimum that may be."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdlab.core.policy import uniform
from tdlab.errors import NoFiniteAnswerError
from tdlab.jit.parts import shared
from tdlab.mdp.chains import Chain
from tdlab.mdp.counted import Counts
from tdlab.mdp.durations import INSTANT_CHARGE
from tdlab.mdp.model import Model
from tdlab.mdp.optimal import optimum
from tdlab.mdp.sweeps import Backups
from tdlab.util.statistics import dot
from tdlab.util.types import Array

# Stands in for gamma = 1. Values stay finite, and a way out beats a loop that ties with it.
ALMOST_ONE = 1 - 1e-6
# The visits that a pair needs. In a small model more are cheap, and may show a rare outcome.
FEWEST_VISITS, MOST_VISITS, VISITS_IN_ALL = 20, 500, 4000
SETTLED_WITHIN = 0.01
# If some policy meets such pairs with a greater discounted probability, they may hide anything.
NEGLIGIBLE_REACH = 0.01
# The greatest of 19 draws exceeds a twentieth with probability 95%. In a large model the draws
# differ little, and fewer do, unless its pairs share their errors in a few groups.
DRAWS, DRAWS_IF_LARGE, LARGE, MANY_GROUPS = 19, 4, 200_000, 5000


@dataclass(frozen=True)
class Outlook:
    """What more steps may gain. None stands for what cannot be known."""

    settled: bool | None = None
    gap: tuple[float, float] | None = None
    hardly_tried: int | None = None
    # Whether the steps showed that observations hide part of the state.
    hidden_state: bool = False
    # Whether `settled` rests on the returns of episodes, and not on counts.
    from_episodes: bool = False


@dataclass(frozen=True)
class EstimatedModel:
    """`visits` are the real ones, and `counts` may add some so that every state has an action.

    `mask` says what is allowed, and `start` has the start states' probabilities. What was hardly
    tried is assumed to be worth at most `ceiling`, looking `horizon` steps ahead.
    """

    counts: Counts
    visits: Array
    mask: Array
    start: Array
    discount: float
    average: bool
    horizon: float
    ceiling: float
    # Where pairs share their counts, the number of each one's group.
    groups: Array | None = None
    # With durations: their mean, and the standard deviation of each pair's discount.
    step_time: float = 1.0
    jitter: Array | None = None
    # For an average, flags the pairs that take no time.
    instant: Array | None = None

    @property
    def gamma(self) -> float:
        return min(self.discount, ALMOST_ONE if self.jitter is None else 1 - 1e-12)

    @property
    def unit(self) -> float:
        """What turns a discounted value into the figure that is reported."""
        return (1 - ALMOST_ONE) / self.step_time if self.average else 1.0

    @cached_property
    def model(self) -> Model:
        """Offers only the actions that were tried."""
        tried = self.counts.visits > 0
        usable = np.where((tried & self.mask).any(axis=1, keepdims=True), tried & self.mask, tried)
        model = dataclasses.replace(self.counts.model(usable), start=shared(self.start))
        if self.instant is None:
            return model
        size = np.average(np.abs(model.expected_reward), weights=self.counts.visits.ravel())
        rewards = model.expected_reward - INSTANT_CHARGE * size * self.instant.ravel()
        return dataclasses.replace(model, expected_reward=shared(rewards))

    @cached_property
    def v(self) -> Array:
        return self._optimal_values(self.model, self.gamma)

    @cached_property
    def q(self) -> Array:
        """Is -inf for the actions that were not tried."""
        return Backups.of(self.model).q(self.gamma, self.v)

    @cached_property
    def policy(self) -> Array:
        return self.q.argmax(axis=1)

    @cached_property
    def value(self) -> float:
        return dot(self.start, self.v) * self.unit

    @property
    def enough_visits(self) -> int:
        return min(max(VISITS_IN_ALL // int(self.mask.sum()), FEWEST_VISITS), MOST_VISITS)

    @property
    def hardly_tried(self) -> int:
        return int((self.mask & (self.visits < self.enough_visits)).sum())

    def value_of(self, policy: Array, model: Model | None = None) -> float:
        """Take an action, or a row of probabilities, for each state."""
        chain = Chain.of(model or self.model, policy)
        v = chain.values(self.gamma, np.flatnonzero(self.start), self.v)
        return float(self.model.from_start(v)) * self.unit

    def is_settled(self) -> bool:
        """Whether more steps are unlikely to gain 1%. It stops at the first sign that they may."""
        if (hope := self._hope(self.enough_visits)) == math.inf:
            return False
        allowance = SETTLED_WITHIN * self._scale - hope
        return allowance > 0 and all(regret <= allowance for regret in self._regrets())

    def outlook(self) -> Outlook:
        """Bound the gap, unless it mostly depends on what was never tried."""
        if (hope := self._hope(self.enough_visits // 2)) == math.inf or hope >= self._scale:
            return Outlook(None, None, self.hardly_tried)
        regret, allowance = max(self._regrets()), SETTLED_WITHIN * self._scale
        settled: bool | None = regret + self._hope(self.enough_visits) <= allowance
        if not settled and regret <= allowance:
            settled = None
        return Outlook(settled, (0.0, regret + hope), self.hardly_tried)

    @cached_property
    def _scale(self) -> float:
        """Percentages are of the value or, if that is less, of its lead over acting at random.

        It is 0 where there is no such measure, and then nothing is claimed.
        """
        if self.discount == 1 and not self.average and not self._holds_undiscounted():
            return 0.0
        if self.mask.sum() == len(self.mask):  # There is nothing to choose.
            return abs(self.value)
        lead = self.value - self.value_of(uniform(self.model.mask))
        is_rounding = lead <= 1e-9 * abs(self.value)
        return 0.0 if is_rounding else max(min(abs(self.value), lead), lead / 100)

    def _holds_undiscounted(self) -> bool:
        """The slight discount could hide a loop that pays, or costs, for ever."""
        try:
            best = self.model.from_start(optimum(self.model, 1.0).v)
        except NoFiniteAnswerError:
            return False
        v = Chain.of(self.model, self.policy).values(1.0, np.flatnonzero(self.start))
        return bool(self.model.from_start(v) >= best - SETTLED_WITHIN / 10 * abs(best))

    def _hope(self, enough: int) -> float:
        """Return the gain if each pair with fewer visits than `enough` were worth the ceiling.

        It is infinite if they are within reach, since nothing says what lies behind them.
        """
        doubtful = (self.mask & (self.visits < enough)).ravel()
        if not doubtful.any():
            return 0.0
        gamma, model = 1 - 1 / self.horizon, self.model
        gamma = gamma if self.jitter is None or self.average else self.gamma
        stops = model.per_outcome(doubtful)

        def value(there: float, elsewhere: Array, gamma: float) -> float:
            ending_there = dataclasses.replace(
                model,
                mask=shared(model.mask | self.mask),
                expected_reward=shared(np.where(doubtful, there, elsewhere)),
                carry=shared(np.where(stops, 0.0, model.carry)),
                terminated=shared(stops | model.terminated),
                ending=shared(np.where(doubtful, 1.0, model.ending)),
                _memory={},
            )
            return dot(self.start, self._optimal_values(ending_there, gamma))

        if value(1.0, np.zeros(len(doubtful)), min(self.gamma, 0.999)) > NEGLIGIBLE_REACH:
            return math.inf
        v = self.v if math.isclose(gamma, self.gamma) else self._optimal_values(model, gamma)
        gain = value(self.ceiling, model.expected_reward, gamma) - dot(self.start, v)
        return max(gain, 0.0) / (self.horizon * self.step_time if self.average else 1.0)

    def _regrets(self) -> Iterator[float]:
        """Yield the policy's shortfall in models that the counts cannot tell from this one.

        An error in a pair's outcomes acts on its value as an error in its reward would.
        """
        rng, errors = np.random.default_rng(int(self.visits.sum())), self._standard_errors()
        has_few_groups = self.groups is not None and self.groups.max() < MANY_GROUPS
        for _ in range(
            DRAWS if len(self.model.carry) < LARGE or has_few_groups else DRAWS_IF_LARGE
        ):
            noise = rng.standard_normal(len(errors))
            noise = noise if self.groups is None else noise[self.groups]
            reward = self.model.expected_reward + errors * noise
            model = dataclasses.replace(self.model, expected_reward=shared(reward), _memory={})
            best = dot(self.start, self._optimal_values(model, self.gamma)) * self.unit
            yield max(best - self.value_of(self.policy, model), 0.0)

    def _standard_errors(self) -> Array:
        """A few alike samples prove little, so each pair also gets one of the mean variance, and
        a small chance of an outcome from anywhere in the range of values.
        """
        has_level = self.average or not self.model.can_end
        v = self.v - dot(self.start, self.v) if has_level else self.v
        n = np.maximum(self.counts.visits, 1.0)
        errors = self.counts.standard_errors(self.gamma, v)
        if self.jitter is not None:  # At worst, a duration's noise goes with the reward's.
            errors += self.jitter * np.abs(self.v)[:, None] / np.sqrt(n)
        squares = errors**2 * n * (n - 1)
        pooled = squares.sum() / max((n - 1).sum(), 1)
        rewards = self.model.expected_reward[self.model.mask.ravel()]
        spread = np.ptp(rewards) + min(np.ptp(v), np.ptp(rewards) * self.horizon)
        return np.sqrt((squares + pooled) / n**2 + (spread / (n + 1) ** 2) ** 2).ravel()

    def _optimal_values(self, model: Model, gamma: float) -> Array:
        spread = float(np.ptp(model.expected_reward[model.mask.ravel()]))
        per_step = self.average and spread > 0
        return optimum(model, gamma, tolerance=1e-7 * spread / (1 - gamma) if per_step else None).v

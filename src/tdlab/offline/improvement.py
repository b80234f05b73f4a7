"""A cautious policy from a log, and an honest estimate of what it gains."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from tdlab.errors import NoFiniteAnswerError
from tdlab.jit.parts import shared
from tdlab.mdp.chains import Chain
from tdlab.mdp.counted import Counts
from tdlab.mdp.durations import ZERO_TIME
from tdlab.mdp.model import Model
from tdlab.mdp.optimal import optimum
from tdlab.offline.empirical import AS_LOGGED, LogCounter, log_model
from tdlab.offline.steps import Steps
from tdlab.util.statistics import dot
from tdlab.util.types import Array

FOLDS = 5
# Whole episodes are held out, unless one is over this share of the log. Then blocks of steps are.
LONG_EPISODE, BLOCKS = 0.02, 500
# An action is charged this many standard errors of its value for replacing the logged behaviour.
CAUTION = 0.5


class Valued(NamedTuple):
    policy: Array
    v: Array
    # The discounted number of visits to each state, from the start.
    occupancy: Array


class Gain(NamedTuple):
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Problem:
    steps: Steps
    counter: LogCounter
    gamma: float
    start: Array
    min_count: int

    def valued(self, model: Model, policy: Array) -> Valued:
        chain = Chain.of(model, policy)
        v = chain.values(self.gamma)
        for s in np.flatnonzero(~np.isfinite(v))[:1]:
            if self.steps.shares is not None:
                raise NoFiniteAnswerError(ZERO_TIME)
            raise NoFiniteAnswerError(
                f"At gamma = 1 the log never ends from state {self.steps.states[int(s)]!r}. "
                "Use gamma < 1."
            )
        return Valued(policy, v, chain.occupancy(self.gamma, self.start))

    def improve(self, counts: Counts, unknown_value: Array) -> tuple[Valued, Valued]:
        """Return the logged behaviour and the cautious policy, as these counts value them."""
        model = log_model(counts, unknown_value, self.min_count)
        logged = self.valued(model, np.full(model.n_states, AS_LOGGED))
        rounding = 1e-6 * np.abs(model.expected_reward).max()  # So that a tie changes nothing.
        charge = CAUTION * counts.standard_errors(self.gamma, logged.v) + rounding
        charge[:, AS_LOGGED] = 0
        charged = shared(model.expected_reward - charge.ravel())
        policy = optimum(dataclasses.replace(model, expected_reward=charged), self.gamma).policy
        return logged, self.valued(model, policy)

    def gain(self, logged: Valued, final: Valued, doubt: Array, start_draws: float) -> Gain:
        """Cross-fit: each fold's steps judge a policy that was chosen without them.

        A policy's value is its value in the other folds' model, plus the fold's TD errors weighted
        by how often the policy meets them. That removes the noise which the optimiser exploited.
        `doubt` is how far each state's true value may lie above the one assumed for it.
        """
        steps, rng = self.steps, np.random.default_rng(0)
        support = self.counter.by_pair(steps.masses(steps.count))
        if steps.count is None:
            unit = _units(steps)
            fold = (rng.permutation(int(unit[-1]) + 1) % FOLDS).astype(np.int8)
        else:  # The steps that a row stands for are dealt among the folds, each as its own unit.
            dealt = rng.multinomial(steps.count, np.full(FOLDS, 1 / FOLDS))

        def judge(k: int) -> tuple[float, Array, Array]:
            """Return the gain that the other folds claim, and this one's terms and their counts."""
            held = (fold == k)[unit] if steps.count is None else dealt[:, k]
            others = self.counter.count(~held if steps.count is None else steps.count - held)
            rows, (before, after) = np.flatnonzero(held), self.improve(others, logged.v)
            errors = self._weighted_errors(rows, after, support)
            errors -= self._weighted_errors(rows, before, support)
            claim = dot(self.start, after.v - before.v)
            if steps.count is not None:
                return claim, errors, held[rows]
            by_unit = np.bincount(unit[rows], errors, len(fold))[fold == k]
            return claim, by_unit, np.ones(len(by_unit))

        with ThreadPoolExecutor(2) as pool:  # More would take too much memory.
            claims, terms, repeats = zip(*pool.map(judge, range(FOLDS)), strict=True)
        influence, times = np.concatenate(terms), np.concatenate(repeats)
        estimate = np.mean(claims) + dot(times, influence)

        by_start = final.v - logged.v
        hoped = dot(self.start, by_start)
        # Each fold also helps to choose the others' policies, which can double the variance. With
        # many actions the tail is that of their luckiest, whose square grows as their logarithm.
        reuse = max(2.0, np.log(self.steps.n_actions))
        variance = reuse * dot(times, (influence - np.average(influence, weights=times)) ** 2)
        variance += dot(self.start, (by_start - hoped) ** 2) / start_draws
        shift = (final.occupancy - logged.occupancy) * doubt
        floor, ceiling = (
            min(estimate, hoped) + shift[shift < 0].sum(),
            max(estimate, hoped) + shift[shift > 0].sum(),
        )
        # A few large terms make the variance itself uncertain (Satterthwaite).
        freedom = max(1.0, dot(times, influence**2) ** 2 / max(dot(times, influence**4), 1e-300))
        margin = stdtrit(freedom, 0.975) * np.sqrt(variance)
        return Gain(float(estimate), float(floor - margin), float(ceiling + margin))

    def _weighted_errors(self, rows: Array, valued: Valued, support: Array) -> Array:
        steps, (policy, v, occupancy) = self.steps, valued
        total = support[np.arange(len(v)), policy]
        weight = occupancy / np.where(total, total, 1)
        s = steps.s[rows]
        follows = (policy[s] == AS_LOGGED) | (policy[s] == steps.a[rows] + 1)
        discount = steps.discounts(self.gamma)[rows] * ~steps.terminated[rows]
        error = steps.r[rows] + discount * v[steps.s2[rows]] - v[s]
        return follows * weight[s] * error * (1 if steps.weight is None else steps.weight[rows])


def _units(steps: Steps) -> Array:
    """Number the runs of steps that are held out together."""
    rows = np.arange(len(steps.s))
    if not steps.chained:
        return rows
    if np.diff(steps.firsts, append=len(rows)).max() <= LONG_EPISODE * len(rows):
        return np.append(0, steps.last[:-1].cumsum())
    return rows // max(1, len(rows) // BLOCKS)

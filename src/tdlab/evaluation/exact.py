"""What a learned policy is measured against. Each figure is computed once for a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from tdlab.core.policy import PolicyLike, policy_table, uniform
from tdlab.envs.models.mdp import MDP
from tdlab.errors import NoFiniteAnswerError
from tdlab.evaluation.verdict import SURE, Standard
from tdlab.jit.parts import shared
from tdlab.mdp.average import best_rate, rate_and_bias
from tdlab.mdp.chains import Chain
from tdlab.mdp.durations import discounted, policy_values
from tdlab.mdp.graph import Graph, reachable
from tdlab.mdp.horizon import backward_induction
from tdlab.mdp.model import Model
from tdlab.mdp.optimal import NOWHERE, optimum
from tdlab.mdp.sweeps import Backups
from tdlab.util.statistics import ROUNDING
from tdlab.util.types import Array

# An optimal policy may fall short by this share of what is at stake.
TOLERANCE = 1e-6
# Stands for a value of -inf in a backup, which multiplies some values by 0.
RUIN = -1e300

Result = TypeVar("Result")


@dataclass(frozen=True)
class ExactEvaluator:
    """Values policies from the start: by discounted return, or by `average` reward per step."""

    mdp: MDP
    gamma: float
    average: bool = False

    def worth(self, policies: Array) -> tuple[Array, Array]:
        """Return the value and the chance of ending, of a policy or a stack of action arrays."""
        is_table = policies.dtype.kind == "f"
        return self._worth(self.mdp.model, self.mdp.lifted(policies, axis=0 if is_table else -1))

    @property
    def standard(self) -> Standard:
        """What a policy must reach to be called optimal."""
        return self._remembered("standard", self._standard)

    @property
    def random(self) -> float:
        """The value of the random policy."""
        policy = uniform(self.mdp.model.mask[: self.mdp.n_states])
        return self._remembered("random", lambda: float(self.worth(policy)[0]))

    @property
    def loop_value(self) -> float:
        """What it is typically worth never to end, where that is possible and a fault, or NaN."""

        def compute() -> float:
            staying = Graph(model).closed_within(model.mask.ravel() & (model.ending == 0))
            reward = float(np.median(model.expected_reward[staying])) if staying.any() else math.nan
            return reward and (reward / (1 - self.gamma) if self.gamma < 1 else math.nan)

        model = self.mdp.model
        is_known = self.standard.should_end and not self.mdp.timed
        return self._remembered("loop", compute) if is_known else math.nan

    @property
    def end_discount(self) -> float:
        """The mean of the discount on an optimal policy's last step."""
        return self._optimal_policy_earns(self.mdp.model.ending)

    def score(self, policy: Array) -> float:
        """Return the plain sum of rewards within the time limit, if there is one."""
        model, limit = self.mdp.model, self.mdp.time_limit
        if limit is None:
            return (
                float(ExactEvaluator(self.mdp, 1.0).worth(policy)[0]) if model.can_end else math.nan
            )
        return self._within(Chain.of(model, self.mdp.lifted(policy)).compact().backups, limit)

    @property
    def best_score(self) -> float:
        """The highest score, which under a time limit may take a time-dependent policy."""
        model, limit = self.mdp.model, self.mdp.time_limit
        if limit is None:
            solved = ExactEvaluator(self.mdp, 1.0)._solved() if model.can_end else None
            return math.nan if solved is None else float(model.from_start(solved[0]))
        return model.remembered(("score", limit), lambda: self._within(Backups.of(model), limit))

    def true_values(self, policy: PolicyLike | None) -> tuple[Array, Array]:
        """Return the states in which a policy (or the random one) acts, and their values."""
        mdp, model = self.mdp, self.mdp.model
        policy = (
            uniform(model.mask) if policy is None else mdp.lifted(policy_table(policy, mdp.spaces))
        )
        chain = Chain.of(model, policy)
        counted = chain.reachable(model.start) & ~model.terminal
        if mdp.seen_as is not None:  # A state that stands for several has no one true value.
            counted[mdp.seen_as[mdp.n_states :]] = False
        states = np.flatnonzero(counted[: mdp.n_states])
        return states, policy_values(model, policy, self.gamma)[0][states]

    @property
    def optimal_q(self) -> Array | None:
        """The optimal action values, if there are any. For the average, they are relative."""
        if (solved := self._solved()) is None:
            return None
        q = self._action_values(solved[0], self.standard.best_value or 0.0)
        return np.where(q > RUIN * ROUNDING, q, -np.inf)

    @property
    def acting(self) -> Array:
        """Flag the states in which some policy comes to act."""
        model = self.mdp.model
        return reachable(model.rows, model.start) & ~model.terminal

    def unvisited(self, visits: Array) -> int:
        """Count the states that some policy can reach, but in which the learner never acted."""
        return int((self.acting & ~self.mdp.lifted(visits.sum(axis=1) > 0)).sum())

    def _action_values(self, v: Array, rate: float) -> Array:
        model = self.mdp.model
        same, discount = discounted(model, 1.0 if self.average else self.gamma)
        q = Backups.of(same).q(discount, np.maximum(v, RUIN))
        return q - rate * (model.times - 1) if self.average else q

    def _worth(
        self, model: Model, policies: Array, guess: Array | None = None
    ) -> tuple[Array, Array]:
        if not self.average:
            v, ends = policy_values(model, policies, self.gamma, np.flatnonzero(model.start), guess)
            return model.from_start(v), np.minimum(model.from_start(ends), 1.0)
        if policies.dtype.kind == "f" or policies.ndim == 1:
            return model.from_start(rate_and_bias(model, policies)[0]), np.zeros(())
        distinct, which = np.unique(policies, axis=0, return_inverse=True)
        rates = np.array([model.from_start(rate_and_bias(model, each)[0]) for each in distinct])
        return rates[which.ravel()], np.zeros(len(policies))

    def _solved(self) -> tuple[Array, Array] | None:
        """Return the optimal values (for the average, relative ones) and policy, to rounding."""

        def solve() -> tuple[Array, Array] | None:
            try:
                if self.average:
                    return best_rate(self.mdp.model)[1:]
                return optimum(self.mdp.model, self.gamma, tolerance=0.0)[:2]
            except NoFiniteAnswerError:
                return None

        return self._remembered("solved", solve)

    def _optimal_policy_earns(self, rewards: Array, guess: Array | None = None) -> float:
        if (solved := self._solved()) is None:
            return math.nan
        model = replace(self.mdp.model, expected_reward=shared(rewards))
        return float(self._worth(model, solved[1], guess)[0])

    def _standard(self) -> Standard:
        if (solved := self._solved()) is None:
            return Standard()
        model, (v, policy) = self.mdp.model, solved
        best, ends = map(float, self._worth(model, policy, v))
        visited = Chain.of(model, policy).reachable(model.start)
        q = self._action_values(v, best)
        top = q.max(axis=1, keepdims=True)
        noise = ROUNDING * np.abs(top[visited]).max()
        ties = q >= top - noise
        if model.can_end and ends < SURE:  # Of the actions that tie, take those toward an end.
            _, exits = Graph(model).toward_ends(ties.ravel(), NOWHERE)
            ends = max(ends, float(self._worth(model, np.where(exits < 0, policy, exits))[1]))

        sizes = np.add.reduceat(model.probability * np.abs(model.reward), model.offsets[:-1])
        size = self._optimal_policy_earns(sizes, np.abs(v))
        rounding = ROUNDING * np.nan_to_num(size, posinf=abs(best))
        stake = self._stake((top - np.where(ties, -np.inf, q)).min(axis=1), visited)
        # With chance in the model, a small value is only as exact as the large ones beside it.
        is_deterministic = len(model.next_state) == model.mask.size
        can_tell = not stake <= max(rounding, 0 if is_deterministic else noise)
        slack = max(TOLERANCE * np.fmin(abs(best), stake) if stake > 0 else 0, rounding)
        return Standard(best, float(best - slack) if can_tell else None, ends > SURE, ends)

    def _stake(self, regrets: Array, visited: Array) -> float:
        """Add up the cheapest mistakes along the optimal policy's way. NaN if there are none.

        Unlike a value, this ignores a constant added to every reward, and a few ruinous actions.
        """
        has_mistake = visited & (regrets < -RUIN * ROUNDING)
        if not has_mistake.any():
            return math.nan
        typical = np.quantile(regrets[has_mistake], 0.5, method="lower")
        costs = np.where(has_mistake, np.minimum(regrets, typical), 0.0)
        return self._optimal_policy_earns(costs.repeat(self.mdp.model.n_actions))

    def _within(self, backups: Backups, limit: int) -> float:
        model = self.mdp.model
        return float(model.from_start(backward_induction(backups, model.n_states, 1.0, limit)[0]))

    def _remembered(self, what: str, compute: Callable[[], Result]) -> Result:
        return self.mdp.model.remembered((what, self.gamma, self.average), compute)

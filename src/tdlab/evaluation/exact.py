"""What a learned policy is measured against. Each figure is computed once for a model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.core.policy import uniform
from tdlab.envs.models.mdp import MDP
from tdlab.errors import NoFiniteAnswerError
from tdlab.mdp.average import best_rate, rate_and_bias
from tdlab.mdp.chains import Chain
from tdlab.mdp.graph import reachable
from tdlab.mdp.horizon import backward_induction
from tdlab.mdp.optimal import optimum
from tdlab.mdp.sweeps import Backups
from tdlab.util.types import Array

SURE = 1 - 1e-9


@dataclass(frozen=True)
class ExactEvaluator:
    """Values policies from the start: by discounted return, or by `average` reward per step."""

    mdp: MDP
    gamma: float
    average: bool = False

    def worth(self, policies: Array) -> tuple[Any, Any]:
        """Return the value and the chance of ending, of a policy or a stack of action arrays."""
        model = self.mdp.model
        is_table = policies.dtype.kind == "f"
        policies = self.mdp.lifted(policies, axis=0 if is_table else -1)
        if not self.average:
            v, ends = Chain.of(model, policies).values(self.gamma, np.flatnonzero(model.start))
            return model.from_start(v), np.minimum(model.from_start(ends), 1.0)
        if is_table or policies.ndim == 1:
            return model.from_start(rate_and_bias(model, policies)[0]), 0.0
        distinct, which = np.unique(policies, axis=0, return_inverse=True)
        rates = np.array([model.from_start(rate_and_bias(model, each)[0]) for each in distinct])
        return rates[which.ravel()], np.zeros(len(policies))

    def _optimum(self) -> tuple[float, Array | None]:
        def solve() -> tuple[float, Array | None]:
            try:
                if self.average:
                    v, _, policy = best_rate(model)
                else:
                    v, policy, _ = optimum(model, self.gamma)
            except NoFiniteAnswerError:
                return math.nan, None
            return float(model.from_start(v)), policy

        model = self.mdp.model
        return model.remembered(("optimum", self.gamma, self.average), solve)

    @property
    def best(self) -> float:
        """NaN if there is no finite optimum."""
        return self._optimum()[0]

    @property
    def random(self) -> float:
        policy = uniform(self.mdp.model.mask[: self.mdp.n_states])
        return self._remembered("random", lambda: float(self.worth(policy)[0]))

    @property
    def should_end(self) -> bool:
        """Whether the optimal policy surely ends, so that one which does not has a fault."""
        policy = self._optimum()[1]
        if policy is None or not self.mdp.model.can_end:
            return False
        return self._remembered("ends", lambda: self.worth(policy[: self.mdp.n_states])[1] > SURE)

    @property
    def good_enough(self) -> float:
        """The value from which a policy counts as optimal."""
        unit = min(1.0, float(np.abs(self.mdp.model.expected_reward).max()))
        return self.best - 1e-6 * max(abs(self.best), unit)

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
        model, limit = self.mdp.model, self.mdp.time_limit
        if limit is None:
            return ExactEvaluator(self.mdp, 1.0).best if model.can_end else math.nan
        return model.remembered(("score", limit), lambda: self._within(Backups.of(model), limit))

    def true_values(self, policy: Array | None) -> tuple[Array, Array]:
        """Return the states in which a policy (or the random one) acts, and their values."""
        mdp, model = self.mdp, self.mdp.model
        policy = uniform(model.mask) if policy is None else mdp.lifted(mdp.policy_array(policy))
        chain = Chain.of(model, policy)
        counted = reachable(*chain.compact().backups[:3], model.start) & ~model.terminal
        if mdp.seen_as is not None:  # A state that stands for several has no one true value.
            counted[mdp.seen_as[mdp.n_states :]] = False
        states = np.flatnonzero(counted[: mdp.n_states])
        return states, chain.values(self.gamma)[0][states]

    def unvisited(self, visits: Array) -> int:
        """Count the states that some policy can reach, but in which the learner never acted."""
        model = self.mdp.model
        acting = reachable(model.offsets, model.next_state, model.carry, model.start)
        return int((acting & ~model.terminal & ~self.mdp.lifted(visits.sum(axis=1) > 0)).sum())

    def _within(self, backups: Backups, limit: int) -> float:
        model = self.mdp.model
        return float(model.from_start(backward_induction(backups, model.n_states, 1.0, limit)[0]))

    def _remembered(self, what: str, compute: Any) -> Any:
        return self.mdp.model.remembered((what, self.gamma, self.average), compute)

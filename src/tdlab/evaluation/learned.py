"""The tables that a run has learned, apart from the machinery that learned them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.core.policy import greedy
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.evaluation.solution import look_ahead
from tdlab.util.types import Array

Q, V, PREFERENCES = "agent.q.weights", "agent.v.store.weights", "agent.preferences.weights"


@dataclass(frozen=True)
class Learned:
    """Rows are states or, with tiles, tiles. What a method does not learn is None."""

    q: Array | None = None
    v: Array | None = None
    preferences: Array | None = None
    mask: Array | None = None
    visits: Array | None = None
    policy: Array | None = None

    @property
    def ranking(self) -> Array | None:
        """The table by which the greedy policy ranks actions."""
        return self.q if self.preferences is None else self.preferences


def ranking_path(state: Any) -> str | None:
    return next((path for path in (PREFERENCES, Q) if path in state), None)


def learned_from(state: Mapping[str, Any], env: Environment) -> Learned:
    rows = state.get("world.encoder.discretiser.count", env.n_states)

    def table(path: str) -> Array | None:
        return state[path][:rows, : env.n_actions].copy() if path in state else None

    q, preferences = table(Q), table(PREFERENCES)
    v = state[V][:rows, 0].copy() if V in state else None
    if env.tiled:
        return Learned(q, v, preferences)
    mask = None
    if isinstance(env, MDP) and env.model.is_masked:
        mask = env.model.mask[:rows]
    elif not state.get("world.mask", np.True_).all():
        mask = table("world.mask")
    ranking = q if preferences is None else preferences
    if ranking is None and v is not None and isinstance(env, MDP):
        ranking = look_ahead(env, env.gamma, env.lifted(v))
    policy = None if ranking is None else greedy(ranking, mask)
    return Learned(q, v, preferences, mask, table("agent.visits.counts"), policy)

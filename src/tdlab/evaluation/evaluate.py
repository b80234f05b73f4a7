"""`evaluate`: what a given policy earns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdlab.core.labels import plain
from tdlab.core.policy import uniform
from tdlab.core.random import checked_seed
from tdlab.envs.models.mdp import MDP
from tdlab.envs.sources import make
from tdlab.errors import TdlabError
from tdlab.evaluation.playing import play, playing_loop
from tdlab.evaluation.solution import look_ahead
from tdlab.mdp.chains import Chain
from tdlab.mdp.horizon import backward_induction
from tdlab.util.checks import MAX_PAIRS, whole
from tdlab.util.statistics import Interval, mean_interval
from tdlab.util.types import Array

ROLL_OUTS, MAX_ROLL_OUTS = 100, 2**21


@dataclass(frozen=True)
class Evaluation:
    """With a model, all is exact. Without, `value` is a mean of roll-outs with a 95% `interval`."""

    value: float
    gamma: float
    ends: float | None = None
    interval: Interval | None = None
    v: Array | None = field(default=None, repr=False)
    q: Array | None = field(default=None, repr=False)


def evaluate(
    env: Any,
    policy: Any,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    episodes: int = ROLL_OUTS,
    seed: int | None = 0,
) -> Evaluation:
    """Return the discounted return of a policy from the start, within `horizon` steps if given.

    `policy` is an action array, a table of probabilities, or "random". With a model it may also
    be a run, a solution, a fit, or a dict or function from states to actions; and with a horizon,
    an action array for each step. Without a model, `episodes` are rolled out.
    """
    env = make(env, gamma=gamma)
    horizon = None if horizon is None else whole("horizon", horizon, 1, MAX_PAIRS)
    is_random = isinstance(policy, str) and policy == "random"
    if not isinstance(env, MDP):
        count = whole("episodes", episodes, 2, MAX_ROLL_OUTS)
        tables: Any = {"policy": None if is_random else policy}
        if hasattr(policy, "tables_to_play"):
            env, tables = _as_seen_by(policy, env), policy.tables_to_play()
        loop = playing_loop(env, count, checked_seed(seed), time_limit=horizon, **tables)
        returns, _ = play(loop)
        ended = 1 - loop.cut_offs / count
        return Evaluation(float(returns.mean()), env.gamma, ended, mean_interval(returns))

    model, ends = env.model, None
    if (steps := _one_a_step(env, policy, horizon)) is not None:
        v = np.zeros(model.n_states)
        for actions in steps[::-1]:
            chain = Chain.of(model, env.lifted(env.policy_array(actions))).compact()
            v = chain.backups.q(env.gamma, v).ravel()
    else:
        chain = Chain.of(
            model, uniform(model.mask) if is_random else env.lifted(env.policy_array(policy))
        )
        if horizon is None:
            v, ending = chain.values(env.gamma)
            ends = float(model.from_start(ending))
        else:
            v, _ = backward_induction(chain.compact().backups, model.n_states, env.gamma, horizon)
    q = look_ahead(env, env.gamma, v) if horizon is None else None
    return Evaluation(float(model.from_start(v)), env.gamma, ends, v=v[: env.n_states], q=q)


def _as_seen_by(run: Any, env: Any) -> Any:
    """A run's tables mean something only in its own encoding of observations."""
    encoding = getattr(run.encoder, "encoding", None)
    if encoding is None:
        fits = env.n_states == len(run.encoder) and all(axis.exact for axis in env.encoding.axes)
    else:
        fits = [list(component.low) for component in encoding.components] == [
            list(p.low) for p in env.encoding.components
        ]
    if not fits or list(map(plain, env.actions.names)) != list(map(plain, run.actions.names)):
        raise TdlabError(f"This run's observations or actions differ from those of {env!r}.")
    env = env.with_settings()
    env.use(encoding or env.encoding)
    return env


def _one_a_step(mdp: MDP, policy: Any, horizon: int | None) -> Array | None:
    """Return the policy as an action array for each step, if that is what it is."""
    if getattr(policy, "horizon", None):
        if policy.horizon != horizon:
            raise TdlabError(f"This solution is for horizon={policy.horizon}. Pass that too.")
        return policy.policy
    if isinstance(policy, np.ndarray) and policy.shape == (horizon, mdp.n_states):
        is_ambiguous = policy.shape == (mdp.n_states, mdp.n_actions)
        return None if is_ambiguous and policy.dtype.kind == "f" else policy
    return None

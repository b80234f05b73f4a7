"""`evaluate`: what a given policy earns."""

from dataclasses import dataclass, field

import numpy as np

from tdlab.core.labels import Labels, plain
from tdlab.core.policy import PolicyLike, policy_table, uniform
from tdlab.core.random import checked_seed
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Observed
from tdlab.envs.sources import Source, make
from tdlab.errors import TdlabError
from tdlab.evaluation.learned import Learned
from tdlab.evaluation.playing import MAX_ROLL_OUTS, ROLL_OUTS, FixedPolicy, roll_out
from tdlab.evaluation.solution import look_ahead
from tdlab.features.encoder import Encoder
from tdlab.mdp.chains import Chain
from tdlab.mdp.horizon import backward_induction
from tdlab.util.checks import MAX_PAIRS, whole
from tdlab.util.statistics import Interval
from tdlab.util.types import Array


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
    env: Source,
    policy: PolicyLike,
    *,
    gamma: float | None = None,
    horizon: int | None = None,
    episodes: int = ROLL_OUTS,
    seed: int | None = 0,
) -> Evaluation:
    """Return the discounted return of a policy from the start, within `horizon` steps if given.

    `policy` is an action array, a table of probabilities, a run, or "random". With a model it may
    also be any `td.Policy`, or a dict or function from states to actions; and with a horizon, an
    action array for each step. Without a model, `episodes` are rolled out.
    """
    made = make(env, gamma=gamma)
    horizon = None if horizon is None else whole("horizon", horizon, 1, MAX_PAIRS)
    given = None if isinstance(policy, str) and policy == "random" else policy
    if isinstance(made, MDP):
        return _exactly(made, given, horizon)
    assert isinstance(made, Observed)
    if isinstance(given, Learned):
        made, played = as_seen_by(given, made), given.to_play()
    else:
        played = FixedPolicy(policy=None if given is None else np.asarray(given))
    count = whole("episodes", episodes, 2, MAX_ROLL_OUTS)
    result = roll_out(made, played, count, checked_seed(seed), horizon=horizon)
    mean = float(result.values.mean())
    return Evaluation(mean, made.gamma, result.ends, result.interval)


def _exactly(mdp: MDP, policy: PolicyLike | None, horizon: int | None) -> Evaluation:
    model, gamma, ends = mdp.model, mdp.gamma, None
    spaces = mdp.spaces
    table = uniform(spaces.mask) if policy is None else policy_table(policy, spaces, horizon)
    if table.ndim == 2 and table.dtype.kind != "f":
        v = np.zeros(model.n_states)
        for actions in table[::-1]:
            v = Chain.of(model, mdp.lifted(actions)).compact().backups.q(gamma, v).ravel()
    elif horizon is None:
        v, ending = Chain.of(model, mdp.lifted(table)).values(gamma)
        ends = float(model.from_start(ending))
    else:
        backups = Chain.of(model, mdp.lifted(table)).compact().backups
        v, _ = backward_induction(backups, model.n_states, gamma, horizon)
    q = look_ahead(mdp, gamma, v) if horizon is None else None
    return Evaluation(float(model.from_start(v)), gamma, ends, v=v[: mdp.n_states], q=q)


def as_seen_by(run: Learned, env: Observed) -> Observed:
    """A run's tables mean something only in its own encoding of observations."""
    encoding = env.encoding
    if isinstance(run.encoder, Encoder):
        ours, theirs = run.encoder.encoding.components, encoding.components
        fits = [plain((c.kind, c.low, c.high)) for c in ours] == [
            plain((c.kind, c.low, c.high)) for c in theirs
        ]
        encoding = run.encoder.encoding
    else:
        is_listed = encoding.kind == "bins" and all(axis.exact for axis in encoding.axes)
        fits = is_listed and same_labels(Labels(Encoder(encoding).labels(), "state"), run.encoder)
    if not fits or not same_labels(env.actions, run.actions):
        raise TdlabError(f"This run's observations or actions differ from those of {env!r}.")
    env = env.with_settings()
    env.use(encoding)
    return env


def same_labels(one: Labels, other: Labels) -> bool:
    return list(map(plain, one.names)) == list(map(plain, other.names))

"""From any policy that a user gives to one that an environment can play, matched by label."""

import random
from dataclasses import replace

import numpy as np

from tdlab.core.labels import Labels, plain
from tdlab.core.policy import FunctionPolicy, Policy, PolicyLike, as_function, policy_table
from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Observed
from tdlab.envs.reach import Reach, generator_state
from tdlab.errors import TdlabError
from tdlab.evaluation.learned import Learned
from tdlab.evaluation.playing import FixedPolicy
from tdlab.evaluation.solution import Solution
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import Encoding
from tdlab.methods.base import Method
from tdlab.util.types import Array, Label, Observation

# A function is taken for a table if it gives the same answers in about this many more calls.
REPEATED_CALLS = 1000


def matched(
    policy: PolicyLike | None, env: Environment, horizon: int | None = None
) -> Array | FunctionPolicy | None:
    """Return a table in the environment's numbering, a function to ask, or None for "random"."""
    if policy is None or (isinstance(policy, str) and policy == "random"):
        return None
    if isinstance(policy, (str, type, Method)):
        raise TdlabError(
            f"A policy is a function, a dict, a table, a run, a solution, a fit or 'random', not "
            f"{policy!r}. A method must be trained first, and a saved run opened with td.load."
        )
    owner = getattr(policy, "__self__", policy)
    if isinstance(owner, Learned | Solution) and owner.horizon not in (None, horizon):
        raise TdlabError(f"This policy is for horizon={owner.horizon}. Pass that too.")
    if isinstance(policy, Learned) and policy.horizon:
        policy = _Greedy(policy)
    function = as_function(policy, horizon)
    if isinstance(env, MDP):
        if function is None or function.is_table:
            return policy_table(policy, env.spaces, horizon)
        return _tabulated(function, env, horizon)
    assert isinstance(env, Observed)
    if function is not None:
        return function
    if isinstance(policy, Policy):
        return _looked_up(policy, horizon)
    table = np.asarray(policy)
    if table.shape == (horizon, env.n_states) and table.dtype.kind != "f" and _is_listed(env):
        states, actions = Labels(Encoder(env.encoding).labels(), "state"), env.actions.names
        return FunctionPolicy(lambda state, t: actions[table[t, states.index(state)]], horizon)
    return table


def playable(
    policy: PolicyLike, env: Environment, horizon: int | None
) -> tuple[Environment, FixedPolicy]:
    """Return the environment in the encoding in which a policy is played fastest, and that."""
    if isinstance(policy, Learned) and isinstance(env, Observed) and _fits(policy, env):
        return as_seen_by(policy, env), policy.to_play()
    played = matched(policy, env, horizon)
    if isinstance(played, FunctionPolicy) and isinstance(env, MDP):
        env = env.with_settings()
        env.time_limit = None  # A model's value leaves its time limit out.
    elif isinstance(played, FunctionPolicy) and isinstance(env, Observed):
        needs_states = env.is_game or (played.is_table and env.tabular)
        if not (needs_states or (env.live and env.encoding.function)):
            one_state = Encoding.of_one_state(env.encoding.components)
            env = _encoded(env, replace(one_state, lenient=True))
    return env, FixedPolicy(policy=played)


def as_seen_by(run: Learned, env: Observed) -> Observed:
    """A run's tables mean something only in its own encoding of observations."""
    if not _fits(run, env):
        raise TdlabError(f"This run's observations or actions differ from those of {env!r}.")
    return _encoded(env, run.encoder.encoding if isinstance(run.encoder, Encoder) else env.encoding)


def same_labels(one: Labels, other: Labels) -> bool:
    """Version 1 kept a table's numbers as text, so 7 matches "7"."""
    return list(map(other.find, one.names)) == list(range(len(other)))


def _fits(run: Learned, env: Observed) -> bool:
    if isinstance(run.encoder, Encoder):
        ours, theirs = run.encoder.encoding, env.encoding
        fits = _form(ours) == _form(theirs)
        fits &= [*ours.fields] == [*theirs.fields] or {*ours.fields} != {*theirs.fields}
        if ours.after:  # With other afterstates, the same values would make another policy.
            fits &= _form(ours.after) == _form(theirs.after)
            fits &= run.env is None or run.env.after_in == env.after_in
    else:
        states = Encoder(env.encoding).labels() if _is_listed(env) else []
        fits = same_labels(Labels(states, "state"), run.encoder)
    return fits and same_labels(env.actions, run.actions)


def _form(encoding: Encoding | None) -> object:
    return encoding and [plain((c.kind, c.low, c.high)) for c in encoding.components]


def _is_listed(env: Observed) -> bool:
    return env.encoding.kind == "bins" and env.encoding.is_exact


def _encoded(env: Observed, encoding: Encoding) -> Observed:
    env = env.with_settings()
    env.use(encoding)
    return env


def _looked_up(policy: Policy, horizon: int | None) -> FunctionPolicy:
    """Ask a solution, a fit, a run or an agent about each state that is met."""
    if isinstance(policy, Solution) and policy.horizon is not None:
        return FunctionPolicy(policy.act, horizon, is_table=True)
    learned = policy._learned() if hasattr(policy, "_learned") else policy  # An agent explores.
    if isinstance(learned, Learned):
        return _Greedy(learned)
    return FunctionPolicy(getattr(policy, "probabilities", policy.act), is_table=True)


class _Greedy(FunctionPolicy):
    """A run's best action among those that the other environment allows."""

    def __init__(self, run: Learned) -> None:
        super().__init__(run.act, run.horizon, is_table=True)
        self.run = run

    def answer(self, state: Observation, step: int, actions: Labels, allowed: Array) -> Label:
        numbers = map(actions.find, self.run.actions.names)
        try:
            return self.run.act(state, step, [a is not None and allowed[a] for a in numbers])
        except TdlabError as error:
            raise TdlabError(
                f"This run's observations or actions differ from the environment's. {error}"
            ) from None


def _tabulated(function: FunctionPolicy, mdp: MDP, horizon: int | None) -> Array | FunctionPolicy:
    """A function that draws random numbers or has a memory is no table, and must be played."""
    table, before = policy_table(function, mdp.spaces, horizon), _hidden_state(function)
    repeats = -(-REPEATED_CALLS // (mdp.n_states * (function.by_step or 1)))
    for order in range(repeats):
        if not np.array_equal(table, function.tabulate(mdp.spaces, backward=order % 2 == 0)):
            return function
    return table if _hidden_state(function) == before else function


def _hidden_state(function: FunctionPolicy) -> object:
    reach = Reach(function.choose)
    return (
        reach.memory,
        reach.generators,
        random.getstate(),
        generator_state(np.random.mtrand._rand),
    )

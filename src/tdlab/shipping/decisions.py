"""One table of decisions, whether they come from a run, an agent, a solution or a fit."""

import ast
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tdlab.core.costs import turned
from tdlab.core.labels import Labels, record
from tdlab.errors import TdlabError
from tdlab.evaluation.learned import Learned
from tdlab.evaluation.shipping import Exportable
from tdlab.evaluation.solution import Solution, look_ahead
from tdlab.features.encoder import Encoder
from tdlab.offline.fitting import Fit
from tdlab.training.agent import Agent
from tdlab.util.types import Array, Label, Option

NONE = -1
# A near-tie has under this share of the median margin. Few visits are so many for each action.
NEAR, FEW = 0.1, 10


@dataclass
class Decisions:
    """A row for each state, or each of its `steps`. `policy` is NONE where there is no action.

    `worth` ranks each state's actions: more is better, and NaN is barred or unknown. A binned
    field holds its bin's number, and `edges` holds its bins' ends, by the field's place.
    """

    states: Sequence[Label]
    actions: Labels
    policy: Array | None
    worth: Array | None
    visits: Array | None = None
    edges: dict[int, list[float]] = field(default_factory=dict)
    # The fields' names, where the states do not carry them.
    names: Sequence[str] = ()
    steps: Array | None = None

    @cached_property
    def margin(self) -> Array:
        """How far each action is ahead of the best other one."""
        assert self.policy is not None
        if self.worth is None:
            return np.full(self.policy.shape, np.nan)
        is_chosen = self.policy[:, None] == np.arange(len(self.actions))
        own = np.fmax.reduce(np.where(is_chosen, self.worth, np.nan), axis=-1)
        return own - np.fmax.reduce(np.where(is_chosen, np.nan, self.worth), axis=-1)

    @property
    def near_tie(self) -> Array:
        clear = self.margin[self.margin > 1e-9 * np.nanmax(self.margin, initial=0)]
        return np.abs(self.margin) <= (NEAR * np.median(clear) if len(clear) else 0)

    @property
    def few_visits(self) -> Array:
        choices = 1 if self.worth is None else np.maximum((~np.isnan(self.worth)).sum(axis=-1), 1)
        return np.less(self.visits, FEW * choices)  # type: ignore[arg-type]


def unwrapped(policy: Exportable) -> Option:
    return policy._learned() if isinstance(policy, Agent) else policy


def decisions_of(policy: Exportable) -> Decisions:
    source = unwrapped(policy)
    if isinstance(source, Solution):
        return _of_solution(source)
    return _of_fit(source) if isinstance(source, Fit) else _of_run(source)


def _of_solution(solution: Solution) -> Decisions:
    env, policy, count = solution.env, solution.policy.ravel(), solution.horizon or 1
    states, q, steps = env.states.names, solution.q, None
    if solution.horizon:
        ahead = turned(solution.v_by_step[1:], env.minimise)
        q = np.concatenate([look_ahead(env, solution.gamma, env.lifted(v)) for v in ahead])
        states, steps = [*states] * count, np.arange(count).repeat(len(states))
    with np.errstate(invalid="ignore"):  # The best may be the least: a cost, or player 1's.
        worth = -np.abs(q - np.take_along_axis(q, policy[:, None], 1))
    worth[~np.tile(env.spaces.mask & ~env.spaces.terminal[:, None], (count, 1))] = np.nan
    return Decisions(states, env.actions, policy, worth, steps=steps)


def _of_run(run: Learned) -> Decisions:
    if run.visits is None:
        raise TdlabError("Features have no table of states. Use act or simplify, or give bins.")
    visits, worth, mask = run.visits.sum(axis=1), run.tables.ranking, run.tables.mask
    if worth is not None and mask is not None:
        worth = np.where(mask, worth, np.nan)
    policy = None if run.policy is None else np.where(visits, run.policy, NONE)
    table, is_staged = Decisions(run.encoder.labels(), run.actions, policy, worth, visits), 0
    if run.horizon:  # The step is the last part of each label.
        table.steps, is_staged = np.array([state[-1] for state in table.states]), 1
        table.states = [state[0] if len(state) == 2 else state[:-1] for state in table.states]
    if isinstance(run.encoder, Encoder):
        encoding, nearest = run.encoder.encoding, run.encoder.encoding.nearest
        table.names = encoding.fields or [
            "_".join(map(str, (*each.path[is_staged:], *index)))
            for each in encoding.components[: -is_staged or None]
            for index in np.ndindex(*each.shape)
        ]
        for place, axis in enumerate(encoding.axes):
            if not axis.exact:
                shares = (np.arange(1, axis.count) - nearest / 2) / (axis.count - nearest)
                cuts = axis.edges or (axis.low + shares * (axis.high - axis.low)).tolist()
                table.edges[place] = [-np.inf, *cuts, np.inf]
    return table


def _of_fit(fit: Fit) -> Decisions:
    def numbered(state: Label) -> Label:
        parts = state if isinstance(state, tuple) else (state,)
        bins = [fit.edges[i].index(x) if i in fit.edges else x for i, x in enumerate(parts)]
        return tuple.__new__(type(state), bins) if parts is state else bins[0]

    return Decisions(
        list(map(numbered, fit.states)) if fit.edges else fit.states,
        Labels(fit.actions or [0], "action"),
        None if fit.actions is None else fit.policy,
        fit._worth,
        fit.counts.sum(axis=1),
        {place: [-np.inf, *edges[1:], np.inf] for place, edges in fit.edges.items()},
        getattr(fit.states[0], "_fields", [fit.columns["state"]]),
    )


def restored(label: Label) -> Label:
    """A run keeps a dict as its items, and a dataclass as its text."""
    with contextlib.suppress(ValueError, SyntaxError, AttributeError, TypeError):
        if isinstance(label, str) and label.endswith(")"):
            call: Option = ast.parse(label.rpartition("<locals>.")[2], mode="eval").body
            return record(
                tuple(each.arg for each in call.keywords),
                [ast.literal_eval(each.value) for each in call.keywords],
            )
        if type(label) is tuple and all(
            type(x) is tuple and x and type(x[0]) is str for x in label
        ):
            return dict(label) if len(dict(label)) == len(label) else label
    return label

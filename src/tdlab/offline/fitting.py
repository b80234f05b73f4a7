"""`fit`: values and a cautious policy from logged steps."""

import contextlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tdlab.core.costs import either_spelling, turned, turned_fields
from tdlab.core.labels import Labels
from tdlab.core.policy import Spaces, fall_back, uniform
from tdlab.envs.base import DEFAULT_GAMMA
from tdlab.envs.transitions import weights_of
from tdlab.errors import NoFiniteAnswerError, TdlabError
from tdlab.evaluation.shipping import Shippable
from tdlab.jit.compiler import kernel
from tdlab.mdp.optimal import optimum
from tdlab.mdp.sweeps import Backups
from tdlab.offline.empirical import AS_LOGGED, LogCounter, log_model
from tdlab.offline.improvement import Problem
from tdlab.offline.objective import rate_of_discount, with_objective
from tdlab.offline.steps import KINDS, Steps, read_steps
from tdlab.sheets.fields import BinnedLabels
from tdlab.sheets.files import Source, opened
from tdlab.sheets.headers import Bins, Columns, Wanted
from tdlab.util.checks import number, whole
from tdlab.util.columns import action_column
from tdlab.util.progress import waiting
from tdlab.util.statistics import Interval
from tdlab.util.types import Array, Label

KEEP = -1
MIN_STARTS = 2
OF_REWARDS = "v monte_carlo policy_v best_v unknown_value"


@dataclass(eq=False, repr=False)
class Fit(Shippable):
    """Arrays have a row for each of `states`.

    `v` is batch TD's value of the logged behaviour, and `monte_carlo` the mean logged return.
    `best_v` and `best_policy` are batch Q-learning's, with no caution at all. `policy` is the
    cautious one, with -1 where the logged behaviour stays. `gain` is its estimated value over the
    logged behaviour's, from `start`, and `interval` a 95% interval for that. For the
    `average`, every value is a long-run reward per step, or per unit of time if the log is `timed`.
    With `minimise`, values are costs, and `gain` is what is saved.
    """

    states: list[Label]
    actions: list[Label] | None
    gamma: float
    counts: Array
    start: Array
    v: Array
    monte_carlo: Array
    # The states that the log enters but never leaves, and the value assumed for them.
    unknown: Array
    unknown_value: float
    steps: int
    open_ended: int
    min_count: int
    policy: Array
    policy_v: Array
    # The log's name for each of our columns, its other columns, and what was made of its rows.
    columns: dict[str, str]
    ignored: list[str]
    notes: list[str]
    # The logged steps by state and action, as weighted. `counts` has their effective numbers.
    totals: Array
    # The lower edges of the bins of each binned field of the state, by its place.
    edges: dict[int, list[float]]
    best_v: Array | None = None
    best_policy: Array | None = None
    # What each logged action earns if the policy follows, as a reward. Others are NaN.
    _worth: Array | None = None
    gain: float = 0.0
    interval: Interval = (0.0, 0.0)
    # The gain and interval of a policy that was found, but that the log cannot vouch for.
    withheld: tuple[float, Interval] | None = None
    average: bool = False
    timed: bool = False
    minimise: bool = False

    @property
    def value(self) -> float:
        """The logged behaviour's value from the start."""
        return float(self.start @ self.v)

    @property
    def count(self) -> Array:
        """The steps behind each recommendation: of its action, or else of its state."""
        chosen = self.counts[np.arange(len(self.states)), self.policy]
        return np.where(self.policy == KEEP, self.counts.sum(axis=1), chosen)

    @cached_property
    def _labels(self) -> Labels:
        return BinnedLabels(self.states, self.edges)

    def act(self, state: Label, *, fallback: Label = None) -> Label:
        """Return the recommended action, or None where the logged behaviour stays.

        There, and in a state that the log lacks, a `fallback` decides: an action or a rule.
        """
        if fallback is not None:
            s = self._labels.find(state)
            if s is None or self.policy[s] == KEEP:
                return fall_back(fallback, state, Labels(self.actions or [], "action"))
        a = self.policy[self._labels.index(state)]
        return None if a == KEEP or self.actions is None else self.actions[a]

    def probabilities(self, state: Label) -> dict[Label, float]:
        """Return the policy in a state, with the logged shares where the behaviour stays."""
        s = self._labels.find(state)
        if s is None or self.actions is None:
            return {}
        if self.policy[s] != KEEP:
            return {self.actions[self.policy[s]]: 1.0}
        counts = self.totals[s]
        return {self.actions[a]: float(counts[a] / counts.sum()) for a in np.flatnonzero(counts)}

    def tabulate(self, spaces: Spaces) -> Array:
        """Return the policy in a model's numbering. It is random where the log says nothing."""
        if self.actions is None:
            raise TdlabError("This log has no actions, so it gives no policy.")
        table = uniform(spaces.mask)
        for s in np.flatnonzero((spaces.rows_in(self._labels) >= 0) & ~spaces.terminal).tolist():
            if shares := self.probabilities(spaces.states[s]):
                table[s] = 0
                table[s, list(map(spaces.actions.index, shares))] = list(shares.values())
        return table

    def _figures(self) -> dict[str, object]:
        idle, actions = self.counts.sum(axis=1) == 0, self.actions or [0]
        columns: dict[str, object] = {
            "count": self.count,
            "status": np.select(
                [self.unknown, idle, self.policy == KEEP], ["unknown", "terminal", "keep"], "change"
            ),
            "value": self.v,
            "monte_carlo": self.monte_carlo,
        }
        if self.actions is not None:
            columns["policy_value"] = self.policy_v
        if self.best_policy is not None:
            columns |= {
                "best_action": action_column(actions, self.best_policy, idle),
                "best_value": self.best_v,
            }
        return columns

    def to_dict(self) -> dict[str, object]:
        """Return what is printed, with every state, as plain data."""
        names = (
            "gamma",
            "average",
            "timed",
            "minimise",
            "steps",
            "open_ended",
            "min_count",
            "value",
            "gain",
            "interval",
            "withheld",
            "unknown_value",
            "columns",
            "ignored",
            "notes",
        )
        rows = self.to_frame().astype(object)
        return {name: getattr(self, name) for name in names} | {
            "states": rows.where(rows.notna(), None).to_dict("records")
        }

    def __repr__(self) -> str:
        from tdlab.views.fit_text import fit_text

        return fit_text(self)


@either_spelling
def fit(
    log: Source,
    *,
    gamma: float | None = None,
    average: bool = False,
    minimise: bool = False,
    ends: str | None = None,
    terminal: Label = None,
    start: Label = None,
    min_count: int = 10,
    unknown_value: float | None = None,
    columns: Columns | None = None,
    bins: Bins | Mapping[str, Bins] | None = None,
    reward_on: str = "departure",
    blank_reward: float | None = None,
    exact_labels: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Fit:
    """Learn from a file, a frame or a list of records of logged steps.

    `gamma` is 0.99 by default; `average` asks for the long-run reward instead. Both are per unit
    of time if the log has a duration column.

    The policy changes a state's behaviour only to an action logged there at least `min_count`
    times, and changes nothing unless held-out steps show a gain. A state that the log never
    leaves gets `unknown_value`: by default the worst logged reward (or 0) for ever. `ends` says
    whether episodes "terminated" or were "truncated", and `terminal` names states that end them.
    Values are from `start`: by default where episodes began or, without episodes, all the rows.
    `columns` gives the log's name for one of ours, a list of names for a label in several
    columns, or None for one of its own to ignore. `bins` is a count or a list of edges for a
    real-valued state, or a dict of those by column. With `reward_on="arrival"`, a row's reward is
    for the step into its state. `blank_reward` is what an empty reward cell means.
    `exact_labels` keeps labels apart that differ at all, such as "a" and "A".
    `sheet`, `encoding` and `decimal` ("." or ",") say how to read a file, where it cannot.
    With `minimise` the log has a `cost` column, and all numbers given and returned are costs.
    """
    if average and (gamma is not None or unknown_value is not None):
        raise TdlabError("The average reward has no gamma and no unknown_value.")
    given_gamma = (
        1.0 if average else number("gamma", DEFAULT_GAMMA if gamma is None else gamma, 0, 1)
    )
    min_count, required = whole("min_count", min_count), ("state", "reward")
    may_be_blank = ("reward", "duration")
    wanted = Wanted(
        KINDS, required, columns or {}, may_be_blank, exact_labels, decimal, bins, minimise=minimise
    )
    with waiting("Fitting"), opened(log, wanted, sheet, encoding) as source:
        steps = read_steps(
            source,
            wanted,
            ends=ends,
            terminal=terminal,
            reward_on=reward_on,
            blank_reward=blank_reward,
            values_unknown=unknown_value is not None,
        )
        steps = replace(steps, r=turned(steps.r, minimise))
        steps, gamma = with_objective(steps, given_gamma, average)
        counter = LogCounter(steps)
        counted = counter.count(steps.count)
        totals = counter.by_pair(steps.masses(steps.count))[:, 1:] * ~steps.terminal[:, None]
        counts = counted.visits[:, 1:] * ~steps.terminal[:, None]
        unknown = counted.visits[:, AS_LOGGED] == 0
        unknown &= np.bincount(counted.next_state[~counted.terminated], minlength=len(unknown)) > 0
        worst, best = _value_range(steps, gamma)
        if unknown_value is not None:
            worst = turned(number("unknown_value", unknown_value), minimise)
        assumed = np.where(unknown, worst, 0.0)
        weights, draws = _start(steps, start)
        problem = Problem(steps, counter, gamma, weights, min_count)
        with ThreadPoolExecutor(1) as pool:
            if steps.actions is not None:
                model = log_model(counted, assumed, as_logged=False)
                incautious = pool.submit(optimum, model, gamma)
            logged, cautious = problem.improve(counted, assumed)
        result = Fit(
            steps.states.labels(), steps.actions, given_gamma, counts, weights, logged.v,
            _mean_returns(steps, gamma, logged.v), unknown, worst, steps.n_steps, steps.open_ended,
            min_count, policy=np.full(len(unknown), KEEP), policy_v=logged.v,
            columns=steps.used, ignored=steps.ignored, notes=steps.notes,
            totals=totals, edges=steps.states.edges,
            average=average, timed=steps.duration is not None,
        )  # fmt: skip
        if steps.actions is None:
            return turned_fields(result, minimise, OF_REWARDS)
        with contextlib.suppress(NoFiniteAnswerError):  # Rare steps can form a loop that pays.
            result.best_v, actions, _ = incautious.result()
            result.best_policy = actions - 1
        if (cautious.policy != AS_LOGGED).any():
            gain = problem.gain(logged, cautious, unknown * max(best - worst, 0), draws)
            if gain.low > 0:
                result.policy, result.policy_v = cautious.policy - 1, cautious.v
                result.gain, result.interval = gain.estimate, (gain.low, gain.high)
            else:
                result.withheld = gain.estimate, (gain.low, gain.high)
        worth = Backups.of(model).q(gamma, result.policy_v)[:, 1:]
        worth /= rate_of_discount(steps) if average else 1.0  # Margins are in rewards.
        result._worth = np.where(counts > 0, worth, np.nan)
        return turned_fields(result, minimise, OF_REWARDS)


def _value_range(steps: Steps, gamma: float) -> tuple[float, float]:
    """Bound any state's value by the logged rewards; at gamma = 1, over the longest episode."""
    longest = (
        np.diff(steps.firsts, append=len(steps.s)).max() if steps.chained else len(steps.states)
    )
    gamma = gamma if steps.shares is None else float(steps.discounts(gamma).mean())
    horizon = 1 / (1 - gamma) if gamma < 1 else longest
    return float(min(steps.r.min(), 0) * horizon), float(max(steps.r.max(), 0) * horizon)


def _start(steps: Steps, start: Label) -> tuple[Array, float]:
    """Return the distribution, and the number of samples that it was counted from."""
    if start is not None:
        weights = weights_of(start, steps.states)
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-5:
            raise TdlabError("start's probabilities must sum to 1.")
        return weights, np.inf
    n_starts = steps.starts.sum() if steps.count is None else steps.count[steps.starts].sum()
    rows = steps.starts if n_starts >= MIN_STARTS else slice(None)
    masses, weight = steps.masses(steps.count), 1 if steps.weight is None else steps.weight[rows]
    totals = np.bincount(steps.s[rows], None if masses is None else masses[rows], len(steps.states))
    draws = totals.sum() if masses is None else totals.sum() ** 2 / (masses[rows] * weight).sum()
    return totals / totals.sum(), float(draws)


def _mean_returns(steps: Steps, gamma: float, v: Array) -> Array:
    """Every-visit Monte Carlo. An episode that was cut off bootstraps from batch TD at the cut."""
    if not steps.chained:
        return np.full(len(v), np.nan)
    returns, discounts = steps.r.copy(), steps.discounts(gamma).copy()
    cut = np.flatnonzero(steps.last & ~steps.terminated)
    returns[cut] += discounts[cut] * v[steps.s2[cut]]
    _accumulate(returns, steps.last, discounts)
    if (masses := steps.masses(steps.count)) is not None:
        returns *= masses
    with np.errstate(invalid="ignore"):
        return np.bincount(steps.s, returns, len(v)) / np.bincount(steps.s, masses, len(v))


@kernel
def _accumulate(returns: Array, last: Array, discounts: Array) -> None:
    for i in range(len(returns) - 2, -1, -1):
        if not last[i]:
            returns[i] += discounts[i] * returns[i + 1]

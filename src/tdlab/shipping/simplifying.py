"""`simplify`: small decision trees, each of whose leaves is an action or a level to fill up to."""

import copy
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from tdlab.core.costs import turned, worded
from tdlab.core.labels import Labels, plain
from tdlab.core.policy import FunctionPolicy
from tdlab.envs.base import Environment
from tdlab.envs.sources import Source, make
from tdlab.errors import TdlabError
from tdlab.evaluation.learned import Learned
from tdlab.evaluation.playing import FixedPolicy, discounted_away, roll_out
from tdlab.offline.fitting import Fit
from tdlab.shipping.decisions import NONE, decisions_of, unwrapped
from tdlab.shipping.rules import Branch, Rule, Sum
from tdlab.shipping.standalone import applying, fields
from tdlab.studies.comparison import compare
from tdlab.training.agent import Agent
from tdlab.util.checks import missing_extra, number, whole
from tdlab.util.layout import rate_name
from tdlab.util.progress import waiting
from tdlab.util.types import Array, Label, Observation, Option

# The policy is watched for so many steps. Some are random, as a rule will stray from its path.
STEPS, EPSILON = 10_000, 0.05
# The most levels or labels tried for one field, and the episodes on which a loss is measured.
MOST, EPISODES = 40, 200


class Cases(NamedTuple):
    """Observations, how often each occurs, and what each action loses there, or NaN if barred."""

    observations: list[Observation]
    weights: Array
    regret: Array
    # The places of fields that are only their bins' lower edges, and so are no amounts.
    binned: tuple[int, ...] = ()


def simplify(source: Option, given: "Source | None", tolerance: float, branches: int) -> Rule:
    policy = unwrapped(source)
    tolerance, most = number("tolerance", tolerance, 0), whole("branches", branches, 1, 64)
    settings = getattr(policy, "settings", vars(policy))
    if settings.get("horizon"):
        raise TdlabError("A rule does not see the step, so it cannot stand for this policy.")
    env = getattr(policy, "env", None) if given is None else make(given)
    average = source.method._average if isinstance(source, Agent) else settings["average"]
    if env is not None:
        env.require_one_player("A simple rule", "Export the policy itself.")
        env = env.with_settings(None if average else source.gamma)
    elif not isinstance(policy, Fit):
        raise TdlabError("This needs an environment to play on: simplify(env), or --env.")
    with waiting("Simplifying"):
        if isinstance(policy, Fit):
            actions, cases = Labels(policy.actions or [], "action"), _logged(policy, env is None)
        else:
            assert env is not None
            actions = policy.actions if isinstance(policy, Learned) else policy.env.actions
            cases = _watched(policy, actions, env, average)
        found = []
        for rule, share in _rules(cases, actions, env, most):
            rule = rule if env is None else _measured(rule, policy, env, average)
            loss, whole_value = (share, 1.0) if rule.loss is None else (rule.loss, rule.value or 0)
            if loss <= tolerance * abs(whole_value):
                return rule
            found.append(rule)
    return min(reversed(found), key=lambda rule: rule.loss or 0)


def _measured(rule: Rule, policy: Option, env: Environment, average: bool) -> Rule:
    study = compare(env, {"full": policy, "rule": rule}, average=average, episodes=EPISODES, seed=0)
    (gap,), value = study.compared(), float(study.arms["full"].results["value"].mean())
    measure = worded(rate_name(env.timed) if average else "value", env.minimise)
    rule = replace(rule, value=turned(value, env.minimise), measure=measure)
    if gap["by"] == "wins":  # One of them has no steady state, or no finite value.
        return replace(rule, loss=np.inf, interval=(-np.inf, np.inf))
    interval = None if gap["by"] == "exact" else turned((gap["low"], gap["high"]), env.minimise)
    return replace(rule, loss=turned(gap["difference"], env.minimise), interval=interval)


def _logged(fit: Fit, is_alone: bool) -> Cases:
    """Where the logged behaviour stays, its most common action is the one to match."""
    table = decisions_of(fit)
    if table.worth is None or table.visits is None:
        raise TdlabError("This log has no actions, so it gives no policy.")
    rows = np.flatnonzero(table.visits)
    chosen = np.where(fit.policy == NONE, fit.totals.argmax(axis=1), fit.policy)[rows]
    regret = np.abs(table.worth[rows] - table.worth[rows, chosen][:, None])
    # With no environment to ask, an action that a common state never has is taken to be barred.
    may_be_allowed = table.few_visits[rows, None] | (not is_alone)
    regret[np.isnan(regret) & may_be_allowed] = np.nanmax(regret) or 1.0
    return Cases([fit.states[s] for s in rows], table.visits[rows], regret, tuple(fit.edges))


def _watched(policy: Option, actions: Labels, env: Environment, average: bool) -> Cases:
    rng, counts = np.random.default_rng(0), Counter[Label]()
    met: dict[Label, tuple[Observation, Array]] = {}
    solved = None if isinstance(policy, Learned) else decisions_of(policy).worth
    numbers = [env.actions.index(action) for action in actions.names]

    class Watched(FunctionPolicy):
        def answer(self, state: Observation, step: int, _: Labels, allowed: Array) -> Label:
            if (key := plain(state)) not in met:
                if solved is None:
                    worth = policy._ranking_in(state)
                else:
                    worth = solved[policy.env.states.index(state)]
                worth = np.where(allowed[numbers], np.nan_to_num(worth, nan=-np.inf), np.nan)
                met[key] = copy.deepcopy(state), np.nanmax(worth) - worth
            counts[key] += 1
            regret = met[key][1]
            if rng.random() < EPSILON:
                return actions[rng.choice(np.flatnonzero(~np.isnan(regret)))]
            return actions[int(np.nanargmin(regret))]

    length = min(env.cap, env.cap if average else 1 + discounted_away(env.gamma, 0.05))
    played = FixedPolicy(policy=Watched(policy.act))
    roll_out(env, played, STEPS, 1, length=length, steps=STEPS, compiled=False)
    regret = np.array([each for _, each in met.values()])
    regret = np.minimum(regret, 2 * regret.max(initial=0, where=regret < 1e300) or 1.0)
    return Cases([each for each, _ in met.values()], np.array([*counts.values()]), regret)


def _rules(
    cases: Cases, actions: Labels, env: Environment | None, most: int
) -> Iterator[tuple[Rule, float]]:
    """Yield ever larger and better rules, each with its regret as a share of random actions'."""
    rows = [[x for _, x in fields(each)] for each in cases.observations]
    if len(set(map(len, rows))) > 1:
        raise TdlabError("A rule needs states that all have the same fields.")
    names = [name for name, _ in fields(cases.observations[0])]
    columns = list(zip(*rows, strict=True))
    sums: dict[Sum, Array] = {
        (i,): np.array(column)
        for i, column in enumerate(columns)
        if all(type(x) in (int, float) for x in column)
    }
    # A test is true where its variable is low.
    labels = {
        ((i,), label): np.array([x != label for x in column])
        for i, column in enumerate(columns)
        for label, _ in Counter(column).most_common(MOST * ((i,) not in sums))
    }
    is_amount = all(isinstance(a, Real) for a in actions.names) and len(actions) > 2
    is_amount &= not (env and (env.spec or env.grid))  # Those number their actions arbitrarily.
    scale = np.array(actions.names if is_amount else range(len(actions)), float)
    amounts = {key: x for key, x in sums.items() if is_amount and key[0] not in cases.binned}
    if len(amounts) > 1:
        every = sum(amounts, ())
        sums[every] = amounts[every] = np.sum([*amounts.values()], axis=0)
    is_masked = env and (env.allowed_in or (env.model and env.model.is_masked))
    masked = bool(is_masked or (env and np.isnan(cases.regret).any()))
    leaves, costs, is_barred = _leaves(cases, scale, {(): np.zeros(len(rows)), **amounts})
    penalty = 2 * costs.max(axis=1).sum() + 1e-300
    if not (is_amount and masked):  # There is no "nearest action", so the tests must see to masks.
        costs += penalty * is_barred
    variables = np.column_stack([*sums.values(), *labels.values()])

    def branches(tree: Option, node: int, tests: dict, inside: Array) -> Iterator[Branch]:
        """Earlier branches take all that fails a later one's other tests, so those are left out."""
        if (v := tree.feature[node]) < 0:
            yield Branch([*tests.values()], *leaves[costs[inside].sum(axis=0).argmin()])
            return
        is_low = variables[:, v] <= tree.threshold[node]
        if v >= len(sums):
            places, label = [*labels][v - len(sums)]
            test = places, "is", label
        else:
            places = [*sums][v]
            bound = sums[places][inside & ~is_low].min().item()
            if isinstance(bound, float) and places[0] not in cases.binned:
                bound = _shortest(sums[places][inside & is_low].max(), bound)
            test = places, "<", bound
        yield from branches(tree, tree.children_left[node], tests | {v: test}, inside & is_low)
        yield from branches(tree, tree.children_right[node], tests, inside & ~is_low)

    least, random = np.inf, cases.weights @ np.nanmean(cases.regret, axis=1)
    for size in range(1, most + 1):
        cost, tree = min(_trees(variables, costs, size), key=lambda each: each[0])
        if cost < least * (1 - 1e-9) and (cost < penalty or size == most):
            least, found = cost, [*branches(tree, 0, {}, np.ones(len(rows), bool))]
            found = _pruned(found, rows)
            strays = bool(cost >= penalty and not masked)
            rule = Rule(found, names, actions, scale.tolist(), env, masked, strays)
            yield rule, cost / (random or 1)


def _shortest(low: float, high: float) -> float:
    """Return a number above `low` and up to `high`, with as few decimals as can be."""
    rounded = (round(float(low + high) / 2, decimals) + 0.0 for decimals in range(16))
    return next((x for x in rounded if low < x <= high), high)


def _pruned(branches: list[Branch], rows: list[list[Label]]) -> list[Branch]:
    """Drop each branch whose cases a later one would treat alike."""

    def leaves(rule: list[Branch]) -> list[object]:
        return [applying(rule, row)[1:] for row in rows]

    whole_rule = leaves(branches)
    for branch in branches[:-1]:
        rest = [each for each in branches if each is not branch]
        if branch[1:] in (each[1:] for each in rest) and leaves(rest) == whole_rule:
            branches = rest
    return branches


def _leaves(cases: Cases, scale: Array, sums: dict[Sum, Array]) -> tuple[list, Array, Array]:
    """List the commonest levels to fill up to, and by case each one's cost and if it is barred."""
    barred, best = np.where(np.isnan(cases.regret), np.inf, 0), np.nanargmin(cases.regret, axis=1)
    leaves, costs, is_barred, rows = [], [], [], np.arange(len(best))
    for places, total in sums.items():
        reached = [float(f"{x:.3g}") if places and x % 1 else x for x in total + scale[best]]
        levels, which = np.unique(reached, return_inverse=True)
        for level in levels[np.argsort(-np.bincount(which, cases.weights))[:MOST]].tolist():
            misses = np.abs(scale - (level - total)[:, None])
            leaves.append((places, level))
            costs.append(cases.weights * cases.regret[rows, (misses + barred).argmin(axis=1)])
            is_barred.append(np.isnan(cases.regret[rows, misses.argmin(axis=1)]))
    return leaves, np.column_stack(costs), np.column_stack(is_barred)


def _trees(variables: Array, costs: Array, size: int) -> Iterator[tuple[float, Option]]:
    """In turn, fit a tree to tell which of a few leaves suits each case, and choose them afresh."""
    try:
        from sklearn.tree import DecisionTreeClassifier
    except ImportError:
        raise missing_extra("simplify needs scikit-learn", "simplify") from None
    first = [int(costs.sum(axis=0).argmin())]
    for _ in range(size + 2):
        so_far = costs[:, first].min(axis=1, keepdims=True)
        first.append(int(np.minimum(costs, so_far).sum(axis=0).argmin()))
        chosen = first
        for _ in range(3):
            among = costs[:, chosen]
            tree = DecisionTreeClassifier(
                max_leaf_nodes=max(size, 2),
                min_samples_split=2 if size > 1 else len(costs) + 1,
                random_state=0,
            )
            stakes = among.mean(axis=1) - among.min(axis=1)
            tree.fit(variables, among.argmin(axis=1), stakes + 1e-9 * (stakes.max() or 1))
            leaf = tree.apply(variables)
            totals = np.array([costs[leaf == each].sum(axis=0) for each in np.unique(leaf)])
            chosen = totals.argmin(axis=1).tolist()
            yield totals.min(axis=1).sum(), tree.tree_

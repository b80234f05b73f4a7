"""The policy protocol, and policies as arrays."""

import inspect
import itertools
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.labels import Labels, plain
from tdlab.errors import TdlabError
from tdlab.jit.compiler import kernel
from tdlab.jit.primitives import either
from tdlab.util.types import Array, Label, Observation, Option

LIKE_STEP = ("step", "t", "time", "timestep", "time_step", "period", "stage", "day", "week")


@dataclass(frozen=True)
class Spaces:
    """A model's states and actions, the actions that each state allows, and its terminal states.

    A policy from elsewhere is matched to them here, always by label.
    """

    states: Labels
    actions: Labels
    mask: Array
    terminal: Array

    def rows_in(self, states: Labels) -> Array:
        """Return the place of each of our states among a policy's, or -1."""
        rows = _places(self.states, states)
        self.require_overlap(rows >= 0)
        return rows

    def numbers_of(self, actions: Labels) -> Array:
        """Return our number for each of a policy's actions, or -1."""
        return _places(actions, self.actions)

    def require_overlap(self, known: Array) -> None:
        if not (known & ~self.terminal).any() and not self.terminal.all():
            raise TdlabError(
                "The policy knows none of this environment's states, such as "
                f"{plain(self.states[int(self.terminal.argmin())])!r}."
            )

    def completed(self, actions: Array) -> Array:
        """Take our action numbers, with -1 for none. Only a terminal state may have none."""
        for s in np.nonzero((actions < 0) & ~self.terminal)[-1][:1]:
            raise TdlabError(
                f"The policy has no action for state {plain(self.states[s])!r} that it offers."
            )
        return np.where(self.terminal, self.mask.argmax(axis=1), actions)


@runtime_checkable
class Policy(Protocol):
    """What a run, a solution, a fit and an agent all are. `td.evaluate` takes any of them."""

    def act(self, observation: Observation, /) -> Label:
        """Return the action for an observation, both as the user knows them."""

    def tabulate(self, spaces: Spaces) -> Array:
        """Return the policy in a model's numbering: an action for each state, a row of those for
        each step, or a row of probabilities for each state.
        """


class FunctionPolicy:
    """A function from a state to an action, or to a dict of actions' probabilities.

    With `by_step`, a horizon, it also takes the step. One that `is_table` always answers alike,
    and may give an empty dict where it has no opinion. Any other must be asked each time.
    """

    def __init__(
        self, choose: Callable[..., Label], by_step: int | None = None, is_table: bool = False
    ) -> None:
        self.choose, self.by_step, self.is_table = choose, by_step, is_table

    def act(self, observation: Observation, step: int = 0) -> Label:
        return self.choose(observation, step) if self.by_step else self.choose(observation)

    def answer(self, state: Observation, step: int, actions: Labels, allowed: Array) -> Label:
        return self.act(state, step)

    def shares(
        self, state: Observation, step: int, actions: Labels, allowed: Array
    ) -> dict[int, float]:
        """Return the probabilities of the actions that it takes, by their numbers, checked."""
        answer = self.answer(state, step, actions, allowed)
        if type(answer) is not dict or actions.find(answer) is not None:
            return {_number(answer, state, actions, allowed): 1.0}
        is_silent = self.is_table and not answer
        if not is_silent and not (
            abs(sum(answer.values()) - 1) <= 1e-5 and min(answer.values()) >= 0
        ):
            raise TdlabError(
                f"The policy's probabilities in {state!r} are no distribution: {answer}."
            )
        return {_number(name, state, actions, allowed): p for name, p in answer.items() if p}

    def tabulate(self, spaces: Spaces, backward: bool = False) -> Array:
        """Ask about every state, in either order."""
        steps, acting = range(self.by_step or 1), np.flatnonzero(~spaces.terminal).tolist()
        table = np.tile(spaces.mask.argmax(axis=1), (len(steps), 1))
        mixed = {}
        for t, s in itertools.product(steps, acting[:: -1 if backward else 1]):
            shares = self.shares(spaces.states[s], t, spaces.actions, spaces.mask[s])
            if len(shares) == 1:
                (table[t, s],) = shares
            else:
                mixed[t, s] = shares
        if mixed:
            table = (table[..., None] == np.arange(len(spaces.actions))).astype(float)
            for place, shares in mixed.items():
                table[place] = [shares.get(a, 0.0) for a in range(len(spaces.actions))]
        return table if self.by_step else table[0]


def _number(action: Label, state: Observation, actions: Labels, allowed: Array) -> int:
    if (a := actions.find(action)) is not None and allowed[a]:
        return a
    if a is None and action is None:
        raise TdlabError(f"The policy has no action for state {state!r}.")
    offered = reprlib.repr([plain(actions[i]) for i in np.flatnonzero(allowed).tolist()])
    raise TdlabError(
        f"In state {state!r} the policy takes the action {plain(action)!r}, which "
        f"{'does not exist' if a is None else 'is not allowed'}. That state offers {offered}."
    )


def fall_back(
    fallback: Label, observation: Observation, actions: Labels, allowed: Array | None = None
) -> Label:
    """Return the choice of a fallback: an action, a function, or any object with `act`."""
    allowed = np.ones(len(actions), bool) if allowed is None else allowed
    if isinstance(fallback, FunctionPolicy):
        return fallback.answer(observation, 0, actions, allowed)
    choose = getattr(fallback, "act", fallback)
    action = choose(observation) if callable(choose) else fallback
    if (a := actions.find(action)) is not None and not allowed[a]:
        raise TdlabError(f"The fallback's action, {action!r}, is not allowed in {observation!r}.")
    return action


PolicyLike: TypeAlias = Policy | Callable[..., Label] | Mapping[Label, Label] | ArrayLike


def as_function(policy: PolicyLike, horizon: int | None) -> FunctionPolicy | None:
    """Take a function, a dict or an object with `act`. Leave an array or a `Policy`."""
    if isinstance(policy, Policy):
        return policy if isinstance(policy, FunctionPolicy) else None
    if {"state", "action"} <= set(getattr(policy, "columns", ())):
        return _of_frame(policy, horizon)
    if hasattr(policy, "items") and not hasattr(policy, "columns"):  # A dict, or a pandas Series.
        return FunctionPolicy(_looking_up(dict(policy.items())), is_table=True)
    if not callable(choose := getattr(policy, "act", policy)):
        return None
    return FunctionPolicy(choose, horizon if _takes_step(choose, horizon) else None)


def _looking_up(table: Mapping[Label, Label]) -> Callable[[Label], Label]:
    states, actions = Labels(list(table), "state"), list(table.values())
    return lambda state: None if (i := states.find(state)) is None else actions[i]


def _of_frame(frame: Option, horizon: int | None) -> FunctionPolicy:
    rows, by_step = frame.dropna(subset="action"), "step" in frame and frame["step"].nunique() > 1
    if rows.duplicated(["state", "step"] if by_step else "state").any():
        raise TdlabError("A policy's frame must have one row for each state, or state and step.")
    if by_step and (last := frame["step"].max()) + 1 != horizon:
        raise TdlabError(f"This policy is for horizon={last + 1}. Pass that too.")
    tables = {
        step: _looking_up(dict(zip(part["state"], part["action"], strict=True)))
        for step, part in (rows.groupby("step") if by_step else [(0, rows)])
    }
    return FunctionPolicy(lambda s, t=0: tables[t](s), horizon if by_step else None, is_table=True)


def _takes_step(function: Callable[..., Label], horizon: int | None) -> bool:
    """An optional argument may be a setting, as in `lambda s, level=9`, so its name decides."""
    try:
        (signature := inspect.signature(function)).bind(None)
    except ValueError:  # Some built-in functions have no signature.
        return False
    except TypeError:
        if horizon is None:
            raise TdlabError(
                "A policy is a function of the observation alone or, with horizon=, of the "
                "observation and the step."
            ) from None
        return True
    optional = [*signature.parameters.values()][1:] if horizon else []
    if optional and optional[0].name == "step" and optional[0].kind != optional[0].KEYWORD_ONLY:
        return True
    for name in (each.name for each in optional if each.name in LIKE_STEP):
        raise TdlabError(
            f"The policy's optional argument {name!r} may be the step. If so, pass "
            f"lambda s, step: policy(s, {name}=step). If not, pass lambda s: policy(s)."
        )
    return False


def policy_table(policy: PolicyLike, spaces: Spaces, horizon: int | None = None) -> Array:
    """Return any policy as `Policy.tabulate` does, checked. Only a `horizon` can use steps."""
    if isinstance(policy, Mapping):
        policy = {plain(spaces.states[spaces.states.index(s)]): a for s, a in policy.items()}
    if function := as_function(policy, horizon):
        return function.tabulate(spaces)
    table = policy.tabulate(spaces) if isinstance(policy, Policy) else policy
    if isinstance(table, np.ndarray) and table.ndim == 2:
        if isinstance(policy, Policy):
            if (by_step := table.dtype.kind != "f") and len(table) != horizon:
                raise TdlabError(f"This policy is for horizon={len(table)}. Pass that too.")
        else:
            could_be_shares = table.shape == spaces.mask.shape and table.dtype.kind == "f"
            by_step = table.shape == (horizon, len(spaces.states)) and not could_be_shares
        if by_step:
            return np.array([checked_policy(actions, spaces.mask) for actions in table])
    return checked_policy(table, spaces.mask)


def _places(labels: Labels, among: Labels) -> Array:
    if labels is among or (isinstance(labels.names, range) and labels.names == among.names):
        return np.arange(len(labels))
    return np.array([-1 if (i := among.find(name)) is None else i for name in labels.names])


def greedy(values: Array, mask: Array | None) -> Array:
    """Return the first best allowed action along the last axis."""
    return (values if mask is None else np.where(mask, values, -np.inf)).argmax(axis=-1)


def greedy_stack(tables: Array, mask: Array) -> Array:
    """As `greedy` for a stack of tables. NumPy is slow on short rows."""
    policies = np.empty(tables.shape[:2], np.int64)
    _first_best(tables, mask, policies)
    return policies


@kernel
def _first_best(tables: Array, mask: Array, policies: Array) -> None:
    for k in range(len(tables)):
        for s in range(len(mask)):
            top, best = -np.inf, 0
            for a in range(mask.shape[1]):
                value = tables[k, s, a] if mask[s, a] else -np.inf
                best, top = either(value > top, a, best), max(top, value)
            policies[k, s] = best


def uniform(mask: Array) -> Array:
    return mask / mask.sum(axis=1, keepdims=True)


def checked_policy(policy: object, mask: Array) -> Array:
    """Return an integer action for each state, or a row of probabilities for each."""
    try:
        table = np.asarray(policy, float)
    except (TypeError, ValueError):
        raise TdlabError("A policy must be an action array or a table of probabilities.") from None
    n_states, n_actions = mask.shape
    if table.shape == (n_states,):
        for s in np.flatnonzero(~np.isin(table, np.arange(n_actions)))[:1]:
            raise TdlabError(
                f"The policy's action in state {s} is {table[s]:g}; "
                f"actions run from 0 to {n_actions - 1}."
            )
        table = table.astype(np.int64)
        forbidden = ~mask[np.arange(n_states), table]
    elif table.shape == mask.shape:
        totals = table.sum(axis=1)
        for s in np.flatnonzero(~(table >= 0).all(axis=1) | ~(np.abs(totals - 1) <= 1e-5))[:1]:
            raise TdlabError(f"The policy's row for state {s} is not a distribution: {table[s]}.")
        table = table / totals[:, None]
        forbidden = ((table > 0) & ~mask).any(axis=1)
    else:
        raise TdlabError(
            f"A policy must have shape ({n_states},) or {mask.shape}, not {table.shape}."
        )
    for s in np.flatnonzero(forbidden)[:1]:
        raise TdlabError(
            f"The policy takes an action that state {s} does not offer. "
            f"It offers {np.flatnonzero(mask[s]).tolist()}."
        )
    return table

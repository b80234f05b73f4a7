"""The policy protocol, and policies as arrays."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from tdlab.core.labels import Labels, plain
from tdlab.errors import TdlabError
from tdlab.jit.compiler import kernel
from tdlab.jit.primitives import either
from tdlab.util.types import Array, Label, Observation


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
    """A function from states to actions."""

    def __init__(self, choose: Callable[[Observation], Label]) -> None:
        self.act = choose

    def tabulate(self, spaces: Spaces) -> Array:
        actions = np.full(len(spaces.states), -1)
        for s in np.flatnonzero(~spaces.terminal).tolist():
            if (action := self.act(spaces.states[s])) is not None:
                actions[s] = spaces.actions.index(action)
        return spaces.completed(actions)


PolicyLike: TypeAlias = Policy | Callable[[Observation], Label] | Mapping[Label, Label] | ArrayLike


def policy_table(policy: PolicyLike, spaces: Spaces, horizon: int | None = None) -> Array:
    """Return any policy as `Policy.tabulate` does, checked. Only a `horizon` can use steps."""
    if isinstance(policy, Mapping):
        given = {spaces.states.index(state): action for state, action in policy.items()}
        policy = FunctionPolicy(lambda state: given.get(spaces.states.index(state)))
    elif not isinstance(policy, Policy) and callable(choose := getattr(policy, "act", policy)):
        policy = FunctionPolicy(choose)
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

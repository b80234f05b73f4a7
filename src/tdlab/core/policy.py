"""Policies as arrays."""

from typing import Any

import numpy as np

from tdlab.errors import TdlabError
from tdlab.jit.compiler import kernel
from tdlab.jit.primitives import either
from tdlab.util.types import Array


def greedy(values: Array, mask: Array | None) -> Array:
    """Return the first best allowed action along the last axis."""
    return (values if mask is None else np.where(mask, values, -np.inf)).argmax(axis=-1)


def greedy_stack(tables: Array, mask: Array) -> Array:
    """As `greedy` for a stack of tables, whose rows may be padded. NumPy is slow on short rows."""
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


def checked_policy(policy: Any, mask: Array) -> Array:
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
        for s in np.flatnonzero(~(table >= 0).all(axis=1) | (np.abs(totals - 1) > 1e-5))[:1]:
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

"""Models from dense or sparse arrays."""

from typing import Any

import numpy as np

from tdlab.errors import TdlabError
from tdlab.mdp.model import Model, build_model
from tdlab.util.checks import check_size
from tdlab.util.types import Array


def model_from_arrays(P: Any, R: Any, start: Any, terminal: Any, mask: Any) -> Model:
    P, R = _numeric("P", P), _numeric("R", R)
    n_states, n_actions = _sizes(P.shape, _is_sparse(P))
    check_size(n_states, n_actions)
    if _is_sparse(P):
        entries = P.tocoo()
        pair, next_state, probability = entries.row, entries.col, entries.data
    else:
        rows = P.reshape(-1, n_states)
        pair, next_state = np.nonzero(rows)
        probability = rows[pair, next_state]
    reward = _rewards(R, pair, next_state, n_states, n_actions)
    return build_model(
        (n_states, n_actions),
        pair,
        next_state,
        probability,
        reward,
        np.zeros(len(pair), bool),
        start=start,
        mask=mask,
        terminal=_terminal_flags(terminal, n_states),
    )


def _is_sparse(array: Any) -> bool:
    return hasattr(array, "tocoo")


def _numeric(name: str, array: Any) -> Any:
    try:
        if _is_sparse(array):
            return array
        return (
            array
            if isinstance(array, np.ndarray) and array.dtype.kind in "biuf"
            else np.asarray(array, float)
        )
    except (TypeError, ValueError) as error:
        raise TdlabError(f"{name} must be an array of numbers: {error}") from None


def _sizes(shape: tuple[int, ...], sparse: bool) -> tuple[int, int]:
    if all(shape):
        if len(shape) == 3 and shape[0] == shape[2] and not sparse:
            return shape[0], shape[1]
        if len(shape) == 2 and shape[0] % shape[1] == 0:
            return shape[1], shape[0] // shape[1]
    swapped = len(shape) == 3 and shape[1] == shape[2]
    raise TdlabError(
        f"P must have shape (S, A, S) or (S * A, S), not {shape}."
        + (" If yours is P[a, s, s2], pass P.transpose(1, 0, 2)." if swapped else "")
    )


def _rewards(R: Any, pair: Array, next_state: Array, n_states: int, n_actions: int) -> Array:
    n_pairs = n_states * n_actions
    if R.shape in ((n_states, n_actions), (n_pairs,)):
        return np.asarray(R.toarray() if _is_sparse(R) else R).reshape(-1)[pair]
    if R.shape in ((n_states, n_actions, n_states), (n_pairs, n_states)):
        rows = R.tocsr() if _is_sparse(R) else R.reshape(n_pairs, n_states)
        return np.asarray(rows[pair, next_state]).reshape(-1)
    raise TdlabError(
        f"R must have shape {(n_states, n_actions)} or {(n_states, n_actions, n_states)} "
        f"to go with P, not {R.shape}."
    )


def _terminal_flags(terminal: Any, n_states: int) -> Array | None:
    if terminal is None:
        return None
    given = np.atleast_1d(sorted(terminal) if isinstance(terminal, set) else terminal)
    if given.dtype == bool and given.shape == (n_states,):
        return given
    if given.dtype == bool or given.ndim > 1 or not np.isin(given, np.arange(n_states)).all():
        raise TdlabError(
            f"terminal must list states from 0 to {n_states - 1}, or give True or False for each."
        )
    if len(given) > len(np.unique(given)) and len(given) == n_states:
        raise TdlabError("terminal lists a state twice. If these are flags, pass them as booleans.")
    return np.isin(np.arange(n_states), given)

"""Models from dense or sparse arrays."""

from collections.abc import Collection, Set
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tdlab.errors import TdlabError
from tdlab.mdp.model import Model, build_model
from tdlab.util.checks import check_size
from tdlab.util.types import Array

if TYPE_CHECKING:
    from scipy.sparse import sparray

Matrix: TypeAlias = "ArrayLike | sparray"


def model_from_arrays(
    P: Matrix,
    R: Matrix,
    start: ArrayLike | None,
    terminal: ArrayLike | Collection[int] | None,
    mask: ArrayLike | None,
) -> Model:
    """Return a model that shares no memory with the arrays."""
    chances, rewards = _numeric("P", P), _numeric("R", R)
    n_states, n_actions = _sizes(chances.shape, _is_sparse(chances))
    check_size(n_states, n_actions)
    if _is_sparse(chances):
        entries = chances.tocoo(copy=True)
        pair, next_state, probability = entries.row, entries.col, entries.data
    else:
        rows = chances.reshape(-1, n_states)
        pair, next_state = np.nonzero(rows)
        probability = rows[pair, next_state]
    final = _terminal_flags(terminal, n_states)
    if final is not None:  # A terminal state's rows may be empty, and it may still have a reward.
        empty = np.setdiff1d(np.flatnonzero(final.repeat(n_actions)), pair[probability != 0])
        pair, next_state = np.append(pair, empty), np.append(next_state, empty // n_actions)
        probability = np.append(probability, np.ones(len(empty)))
    return build_model(
        (n_states, n_actions),
        pair,
        next_state,
        probability,
        _rewards(rewards, pair, next_state, n_states, n_actions),
        np.zeros(len(pair), bool),
        start=start,
        mask=mask,
        final=final,
    )


def _is_sparse(array: object) -> bool:
    return hasattr(array, "tocoo")


def _numeric(name: str, given: Matrix) -> "sparray":
    """Return a sparse matrix as it is, and anything else as a plain array."""
    if _is_sparse(given):
        return given
    is_list = isinstance(given, (list, tuple))
    if isinstance(given, (list, tuple)) and any(map(_is_sparse, given)):
        raise TdlabError(
            f"{name} must be one sparse matrix, with row s * A + a. For a matrix an action, pass "
            f"scipy.sparse.hstack({name}).reshape(S * A, S)."
        )
    try:
        is_numeric = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
        array = np.asarray(given, None if is_numeric else float)
    except (TypeError, ValueError) as error:
        raise TdlabError(f"{name} must be an array of numbers: {error}") from None
    is_cube = array.ndim == 3 and len(set(array.shape)) == 1
    if is_list and is_cube and (array != array.transpose(1, 0, 2)).any():
        raise TdlabError(
            f"{name} is a list of square matrices, with as many actions as states, so its axes are "
            f"ambiguous. For a matrix an action, pass np.stack({name}, axis=1). For "
            f"{name}[s][a][s2], pass np.array({name})."
        )
    return array


def _sizes(shape: tuple[int, ...], sparse: bool) -> tuple[int, int]:
    if all(shape):
        if len(shape) == 3 and shape[0] == shape[2] and not sparse:
            return shape[0], shape[1]
        if len(shape) == 2 and shape[0] % shape[1] == 0:
            return shape[1], shape[0] // shape[1]
    swapped = len(shape) == 3 and shape[1] == shape[2]
    raise TdlabError(
        f"P must have shape (S, A, S) or (S * A, S), not {shape}."
        + (" If yours is P[a, s, s2], pass np.transpose(P, (1, 0, 2))." if swapped else "")
    )


def _rewards(R: "sparray", pair: Array, next_state: Array, n_states: int, n_actions: int) -> Array:
    n_pairs = n_states * n_actions
    if R.shape in ((n_states, n_actions), (n_pairs,), (n_pairs, 1)):
        return np.asarray(R.toarray() if _is_sparse(R) else R).reshape(-1)[pair]
    if R.shape in ((n_states, n_actions, n_states), (n_pairs, n_states)):
        rows = R.tocsr() if _is_sparse(R) else R.reshape(n_pairs, n_states)
        return np.asarray(rows[pair, next_state]).reshape(-1)
    raise TdlabError(
        f"R must have shape {(n_states, n_actions)} or {(n_states, n_actions, n_states)} "
        f"to go with P, not {R.shape}."
    )


def _terminal_flags(terminal: ArrayLike | Collection[int] | None, n_states: int) -> Array | None:
    if terminal is None:
        return None
    given = np.atleast_1d(np.asarray([*terminal] if isinstance(terminal, Set) else terminal))
    if given.dtype == bool and given.shape == (n_states,):
        return given
    if given.dtype == bool or given.ndim > 1 or not np.isin(given, np.arange(n_states)).all():
        raise TdlabError(
            f"terminal must list states from 0 to {n_states - 1}, or give True or False for each."
        )
    if len(given) > len(np.unique(given)) and len(given) == n_states:
        raise TdlabError("terminal lists a state twice. If these are flags, pass them as booleans.")
    return np.isin(np.arange(n_states), given)

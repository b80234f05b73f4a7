"""Models from dense or sparse arrays, and from Gymnasium's kind of table."""

from collections.abc import Collection, Mapping, Set
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tdlab.envs.models.outcomes import expand, in_order, start_weights
from tdlab.errors import TdlabError
from tdlab.jit.parts import shared
from tdlab.mdp.model import Model, build_model, checked_mask
from tdlab.mdp.packed import packed_model
from tdlab.util.checks import MAX_OUTCOMES, check_size
from tdlab.util.types import Array, Label

if TYPE_CHECKING:
    from scipy.sparse import sparray

Matrix: TypeAlias = "ArrayLike | sparray"


def model_from_arrays(
    P: Matrix,
    R: Matrix,
    start: ArrayLike | None,
    terminal: ArrayLike | Collection[int] | None,
    mask: ArrayLike | None,
    by_action: bool | None = None,
    barred: float = -np.inf,
) -> Model:
    """Return a model that shares no memory with the arrays."""
    chances, by_action = _by_state("P", P, by_action)
    n_states, n_actions = _sizes(chances.shape, is_sparse(chances))
    rewards, _ = _by_state("R", R, by_action)
    check_size(n_states, n_actions)
    if terminal is None and (model := _packed(chances, rewards, start, mask, barred)):
        return model
    if is_sparse(chances):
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
    reward = _rewards(rewards, pair, next_state, n_states, n_actions)
    if mask is None:  # An empty row, or an endlessly bad reward, bars an action.
        mask, possible = np.zeros((n_states, n_actions), bool), probability != 0
        mask.flat[pair[possible]] = True
        mask.flat[pair[possible & (reward == barred)]] = False
    return build_model(
        (n_states, n_actions),
        pair,
        next_state,
        probability,
        reward,
        np.zeros(len(pair), bool),
        start=start,
        mask=mask,
        final=final,
    )


def model_from_dict(
    P: Mapping[Label, Label], start: Label
) -> tuple[Model, list[Label], list[Label]]:
    """`P[s][a]` lists outcomes. Return the model, its states and its actions."""
    rows = {s: dict(enumerate(row)) if isinstance(row, list) else row for s, row in P.items()}
    lists = (row.values() if isinstance(row, Mapping) else [None] for row in rows.values())
    if not P or not all(isinstance(to, (list, tuple)) for row in lists for to in row):
        raise TdlabError(
            "In a dict, P[s][a] must list (probability, next_state, reward[, terminated]). If this "
            "one holds a table's columns, pass pandas.DataFrame(...) of it."
        )
    actions = in_order(dict.fromkeys(a for row in rows.values() for a, to in row.items() if to))

    def outcomes(s: Label, a: Label) -> Label:
        if s not in rows:
            raise TdlabError(f"P leads to the state {s!r}, but has no entry for it.")
        return rows[s].get(a) if any(rows[s].values()) else [(1.0, s, 0.0, True)]

    def expanded(start: Label) -> tuple[Model, list[Label], list[Label]]:
        weights = dict.fromkeys(P, 0.0) | start_weights(start)  # So that no state is left out.
        return expand(outcomes, weights, actions, lambda s, a: bool(outcomes(s, a)), 2**31)

    if start is None:
        model, states, _ = expanded(list(P))
        return expanded([states[s] for s in np.flatnonzero(~model.terminal)] or states)
    if isinstance(start, (list, np.ndarray)):
        if len(start) != len(P):
            raise TdlabError("start must be a state, or a dict or full list of probabilities.")
        start = dict(zip(in_order(P), start, strict=True))
    return expanded(start)


def _packed(
    P: "sparray", R: "sparray", start: ArrayLike | None, mask: ArrayLike | None, barred: float
) -> Model | None:
    """Take the quick way, if P is held by rows, R has a reward a pair and nothing is wrong."""
    shape, form = _sizes(P.shape, is_sparse(P)), getattr(P, "format", "dense")
    is_by_pair = not is_sparse(R) and R.shape in (shape, (shape[0] * shape[1],))
    if form not in ("csr", "dense") or not is_by_pair or P.size > MAX_OUTCOMES:
        return None
    if form == "csr":
        matrix = shared(P.indptr), shared(P.indices), shared(P.data, float)
    else:
        offsets = np.arange(0, P.size + 1, shape[0])
        matrix = shared(offsets), shared(offsets[:0]), shared(P, float).ravel()
    R = R.reshape(shape).astype(float, copy=False)
    allowed = barred != R if mask is None else checked_mask(mask, shape)
    model = packed_model(matrix, R, allowed, start)
    return model if mask is None or (model and (model.mask == allowed).all()) else None


def is_sparse(array: object) -> bool:
    return hasattr(array, "tocoo")


def _by_state(name: str, given: Matrix, by_action: bool | None) -> tuple["sparray", bool | None]:
    """Put the states' axis first, and say whether there was a matrix an action."""
    if (
        np.any(getattr(given, "recordmask", False))
        or getattr(getattr(given, "dtype", None), "kind", "") == "c"
    ):
        raise TdlabError(
            f"{name} must hold real numbers, none of them masked. Use mask= to bar actions."
        )
    if is_sparse(given):
        return given, by_action
    matrices: Label = given
    is_list = isinstance(given, (list, tuple)) or getattr(given, "dtype", None) == np.dtype(object)
    if is_list and any(map(is_sparse, matrices)):
        from scipy import sparse

        if {np.shape(each) for each in matrices} != {np.shape(matrices[0])[:1] * 2}:
            raise TdlabError(f"{name} must hold square matrices of one size, one for each action.")
        side_by_side = sparse.hstack([sparse.coo_array(each) for each in matrices])
        return side_by_side.reshape(-1, side_by_side.shape[0]), True
    try:
        is_numeric = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
        array = np.asarray(list(matrices) if is_list else given, None if is_numeric else float)
    except (TypeError, ValueError) as error:
        raise TdlabError(f"{name} must be an array of numbers: {error}") from None
    if array.ndim != 3:
        return array, by_action
    is_cube = len(set(array.shape)) == 1
    if by_action is None and is_list and is_cube:
        if (array == array.transpose(1, 0, 2)).all():
            return array, None
        raise TdlabError(
            f"{name} is a list of square matrices, with as many actions as states, so its axes are "
            f"ambiguous. For a matrix an action, pass by_action=True; for {name}[s][a][s2], False."
        )
    by_action = bool(by_action) if is_cube else array.shape[1] == array.shape[2]
    return array.transpose(1, 0, 2) if by_action else array, by_action


def _sizes(shape: tuple[int, ...], sparse: bool) -> tuple[int, int]:
    if all(shape):
        if len(shape) == 3 and shape[0] == shape[2] and not sparse:
            return shape[0], shape[1]
        if len(shape) == 2 and shape[0] % shape[1] == 0:
            return shape[1], shape[0] // shape[1]
    raise TdlabError(f"P must have shape (S, A, S), (A, S, S) or (S * A, S), not {shape}.")


def _rewards(R: "sparray", pair: Array, next_state: Array, n_states: int, n_actions: int) -> Array:
    n_pairs = n_states * n_actions
    if R.shape in ((n_states, n_actions), (n_pairs,), (n_pairs, 1)):
        return np.asarray(R.toarray() if is_sparse(R) else R).reshape(-1)[pair]
    if R.shape in ((n_states,), (n_states, 1)):
        return np.asarray(R.toarray() if is_sparse(R) else R).reshape(-1)[pair // n_actions]
    if R.shape in ((n_states, n_actions, n_states), (n_pairs, n_states)):
        rows = R.tocsr() if is_sparse(R) else R.reshape(n_pairs, n_states)
        return np.asarray(rows[pair, next_state]).reshape(-1)
    raise TdlabError(
        f"R must have shape {(n_states,)}, {(n_states, n_actions)} or that of P, not {R.shape}."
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

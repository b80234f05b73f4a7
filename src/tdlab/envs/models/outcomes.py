"""Models expanded from a function that lists the outcomes of a state and action."""

import contextlib
from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from tdlab.errors import TdlabError
from tdlab.mdp.model import Model, build_model
from tdlab.util.checks import check_size
from tdlab.util.types import Label


def start_weights(start: Label) -> dict[Label, float]:
    """Take a state, a list of equally likely states, or a dict of probabilities."""
    if hasattr(start, "items"):
        return dict(start.items())
    is_list = isinstance(start, range) or not isinstance(start, Hashable)
    states = list(start) if is_list else [start]
    if not states:
        raise TdlabError("start lists no state.")
    weights: dict[Label, float] = dict.fromkeys(states, 0.0)
    for state in states:
        weights[state] += 1 / len(states)
    return weights


def expand(
    outcomes_of: Callable[[Label, Label], Iterable[Sequence[Label]]],
    start: Label,
    actions: int | Iterable[Label] | Callable[[Label], Iterable[Label]],
    allowed: Callable[[Label, Label], bool] | None,
    max_states: int,
) -> tuple[Model, list[Label], list[Label]]:
    """Return the model with its states' and actions' labels, sorted where they can be."""
    weights = start_weights(start)
    if isinstance(actions, (int, np.integer)):
        actions = range(actions)
    listed = [] if callable(actions) else list(actions)
    state_numbers = {state: i for i, state in enumerate(weights)}
    action_numbers = {action: i for i, action in enumerate(dict.fromkeys(listed))}
    pending, entered = list(weights), set(weights)
    whole, real = array("q"), array("d")
    offered, is_timed = array("q"), False

    for state in pending:  # Grows as new states turn up.
        choices = actions(state) if callable(actions) else listed
        choices = [a for a in dict.fromkeys(choices) if allowed is None or allowed(state, a)]
        if not choices:
            raise TdlabError(f"State {state!r} offers no action, and is entered without ending.")
        for action in choices:
            s, a = state_numbers[state], action_numbers.setdefault(action, len(action_numbers))
            offered.extend((s, a))
            for outcome in outcomes_of(state, action) or ():
                probability, after, reward, terminated, *took = _unpacked(outcome, state, action)
                is_timed |= bool(took)
                if probability == 0:
                    continue
                s2 = state_numbers.setdefault(after, len(state_numbers))
                whole.extend((s, a, s2, terminated))
                real.extend((probability, reward, took[0] if took else 1.0))
                if not terminated and after not in entered:
                    entered.add(after)
                    pending.append(after)
        check_size(len(state_numbers), len(action_numbers), len(real) // 3)
        if len(state_numbers) > max_states:
            raise TdlabError(
                f"More than {max_states:,} states can be reached, such as {pending[-1]!r}. "
                "Bound the states, or raise max_states."
            )

    states, labels = in_order(state_numbers), list(action_numbers)
    rank = np.argsort([state_numbers[state] for state in states])
    s_column, a_column, next_column, ended = np.reshape(whole, (-1, 4)).astype(np.int64).T
    mask = np.zeros((len(states), len(labels)), bool)
    mask[rank[offered[0::2]], offered[1::2]] = True
    model = build_model(
        (len(states), len(labels)),
        rank[s_column] * len(labels) + a_column,
        rank[next_column],
        real[0::3],
        real[1::3],
        ended,
        duration=real[2::3] if is_timed else None,
        start=[weights.get(state, 0.0) for state in states],
        mask=mask,
        terminal=np.array([state not in entered for state in states]),
        describe=lambda s, a: f"state {states[s]!r}, action {labels[a]!r}",
    )
    return model, states, labels


def _unpacked(
    outcome: Sequence[Label], state: Label, action: Label
) -> tuple[float, Label, float, bool, *tuple[float, ...]]:
    with contextlib.suppress(TypeError, ValueError):
        whole = (*outcome, False) if len(outcome) == 3 else outcome
        probability, after, reward, terminated, *took = whole
        hash(after)
        if terminated in (False, True, None) and len(took) < 2 and bool not in map(type, took):
            return float(probability), after, float(reward), bool(terminated), *map(float, took)
    raise TdlabError(
        f"In state {state!r}, action {action!r}, an outcome is {outcome!r}. Each must be "
        "(probability, next_state, reward[, terminated[, duration]]), with a hashable state, and "
        "True or False for terminated."
    )


def in_order(labels: Iterable[Label]) -> list[Label]:
    try:
        return sorted(labels)
    except TypeError:
        return list(labels)

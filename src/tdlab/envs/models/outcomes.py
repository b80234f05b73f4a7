"""Models expanded from a function that lists the outcomes of a state and action."""

from array import array
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from tdlab.errors import TdlabError
from tdlab.mdp.model import Model, build_model
from tdlab.util.checks import check_size


def start_weights(start: Any) -> dict[Any, float]:
    """Take a state, a list of equally likely states, or a dict of probabilities."""
    if hasattr(start, "items"):
        return dict(start.items())
    is_list = isinstance(start, range) or not isinstance(start, Hashable)
    states = list(start) if is_list else [start]
    if not states:
        raise TdlabError("start lists no state.")
    weights: dict[Any, float] = dict.fromkeys(states, 0.0)
    for state in states:
        weights[state] += 1 / len(states)
    return weights


def expand(
    outcomes_of: Callable[[Any, Any], Iterable[Any]],
    start: Any,
    actions: Any,
    allowed: Callable[[Any, Any], bool] | None,
    max_states: int,
) -> tuple[Model, list[Any], list[Any]]:
    """Return the model with its states' and actions' labels, sorted where they can be."""
    weights = start_weights(start)
    listed = (
        None if callable(actions) else list(range(actions) if isinstance(actions, int) else actions)
    )
    state_numbers = {state: i for i, state in enumerate(weights)}
    action_numbers = {action: i for i, action in enumerate(dict.fromkeys(listed or ()))}
    pending, entered = list(weights), set(weights)
    whole, real = array("q"), array("d")
    offered = array("q")

    for state in pending:  # Grows as new states turn up.
        choices = actions(state) if listed is None else listed
        choices = [action for action in choices if allowed is None or allowed(state, action)]
        if not choices:
            raise TdlabError(f"State {state!r} offers no action, and is entered without ending.")
        for action in choices:
            s, a = state_numbers[state], action_numbers.setdefault(action, len(action_numbers))
            offered.extend((s, a))
            for outcome in outcomes_of(state, action) or ():
                probability, after, reward, terminated = _unpacked(outcome, state, action)
                if probability == 0:
                    continue
                whole.extend(
                    (s, a, state_numbers.setdefault(after, len(state_numbers)), terminated)
                )
                real.extend((probability, reward))
                if not terminated and after not in entered:
                    entered.add(after)
                    pending.append(after)
        check_size(len(state_numbers), len(action_numbers), len(real) // 2)
        if len(state_numbers) > max_states:
            raise TdlabError(
                f"More than {max_states:,} states can be reached, such as {pending[-1]!r}. "
                "Bound the states, or raise max_states."
            )

    states, labels = _in_order(state_numbers), list(action_numbers)
    rank = np.argsort([state_numbers[state] for state in states])
    s_column, a_column, next_column, ended = np.reshape(whole, (-1, 4)).astype(np.int64).T
    mask = np.zeros((len(states), len(labels)), bool)
    mask[rank[offered[0::2]], offered[1::2]] = True
    model = build_model(
        (len(states), len(labels)),
        rank[s_column] * len(labels) + a_column,
        rank[next_column],
        real[0::2],
        real[1::2],
        ended,
        start=[weights.get(state, 0.0) for state in states],
        mask=mask,
        terminal=np.array([state not in entered for state in states]),
        describe=lambda s, a: f"state {states[s]!r}, action {labels[a]!r}",
    )
    return model, states, labels


def _unpacked(outcome: Any, state: Any, action: Any) -> tuple[float, Any, float, bool]:
    try:
        probability, after, reward, terminated = (*outcome, False) if len(outcome) == 3 else outcome
        hash(after)
        return float(probability), after, float(reward), bool(terminated)
    except (TypeError, ValueError):
        raise TdlabError(
            f"In state {state!r}, action {action!r}, an outcome is {outcome!r}. Each must be "
            "(probability, next_state, reward[, terminated]), with a hashable state."
        ) from None


def _in_order(labels: Iterable[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return list(labels)

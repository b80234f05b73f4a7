"""A table of transitions as an environment."""

from collections.abc import Mapping

import numpy as np

from tdlab.core.labels import Labels
from tdlab.envs.models.mdp import MDP
from tdlab.envs.models.outcomes import start_weights
from tdlab.errors import TdlabError
from tdlab.mdp.model import build_model
from tdlab.sheets.cells import FLAG, NUMBER
from tdlab.sheets.headers import Wanted
from tdlab.sheets.reader import Source, read_table
from tdlab.sheets.sheet import BLANK, columns_note
from tdlab.util.checks import check_size, suggestion
from tdlab.util.types import Array, Label

KINDS = {
    "state": "state",
    "action": "action",
    "next_state": "state",
    "probability": NUMBER,
    "reward": NUMBER,
    "terminated": FLAG,
}


def read_transitions(
    source: Source,
    *,
    start: Label = None,
    terminal: Label = None,
    columns: Mapping[str, str | None] | None = None,
    exact_labels: bool = False,
) -> MDP:
    """A state offers the actions listed for it. `start` and `terminal` name states by label."""
    wanted = Wanted(KINDS, list(KINDS)[:5], columns or {}, exact_labels=exact_labels)
    table = read_table(source, wanted)
    s, a, s2 = (table.columns[name] for name in ("state", "action", "next_state"))
    ended = table.columns.get("terminated", np.zeros(len(s))) == 1
    for name, blank in (
        ("state", s == BLANK),
        ("action", a == BLANK),
        ("next_state", (s2 == BLANK) & ~ended),
    ):
        table.refuse(blank, name, "the cell is empty.")
    s2 = np.where(s2 == BLANK, s, s2)
    states, actions = table.labels["state"], table.labels["action"]
    check_size(len(states), len(actions))

    mask = np.zeros((len(states), len(actions)), bool)
    mask[s, a] = True
    listed, named = np.asarray(mask.any(axis=1)), flags_of(terminal, states)
    probability = table.columns["probability"]
    table.refuse(
        (probability < 0) | (probability > 1 + 1e-9),
        "probability",
        lambda row: f"{probability[row]:g} is not from 0 to 1.",
    )
    table.refuse(
        ~(listed | named)[s2] & ~ended,
        "next_state",
        lambda row: (
            f"{states[s2[row]]!r} has no rows of its own."
            f"{suggestion(states[s2[row]], (states[i] for i in np.flatnonzero(listed)))} "
            "If it ends the episode, set terminated, or name it with terminal= or --terminal."
        ),
    )

    def describe(state: int, action: int) -> str:
        first = table.place(int(((s == state) & (a == action)).argmax()))
        return f"{table.name}, state {states[state]!r}, action {actions[action]!r} (from {first})"

    model = build_model(
        mask.shape,
        s.astype(np.int64) * len(actions) + a,
        s2,
        probability,
        table.columns["reward"],
        ended,
        start=None if start is None else weights_of(start, states),
        mask=mask,
        terminal=~listed,
        final=named,
        describe=describe,
    )
    name = "table" if hasattr(source, "columns") else table.name
    env = MDP(model, name=name, states=states, actions=actions)
    env.notes = (columns_note(table.used, table.ignored),) if table.ignored else ()
    return env


def weights_of(given: Label, states: list[Label]) -> Array:
    """Take a label, a list of them, or a dict of probabilities."""
    weights, labels = np.zeros(len(states)), Labels(states, "state")
    for label, weight in start_weights(given).items():
        try:
            weights[labels.index(label)] += weight
        except TypeError:
            raise TdlabError(
                f"The probability of {label!r} must be a number, not {weight!r}."
            ) from None
    return weights


def flags_of(given: Label, states: list[Label]) -> Array:
    """Flag the states that a label, or a collection of them, names."""
    if given is None or (isinstance(given, (list, tuple, set)) and not given):
        return np.zeros(len(states), bool)
    is_list = isinstance(given, (tuple, frozenset)) and Labels(states, "state").find(given) is None
    return weights_of(list(given) if is_list else given, states) > 0

"""A table of transitions as an environment."""

import os

import numpy as np

from tdlab.core.labels import Labels
from tdlab.envs.models.mdp import MDP
from tdlab.envs.models.outcomes import start_weights
from tdlab.errors import TdlabError
from tdlab.mdp.model import SUM_TOLERANCE, build_model
from tdlab.sheets.files import Source, opened
from tdlab.sheets.headers import FLAG, NUMBER, Columns, Wanted
from tdlab.sheets.reader import read_table
from tdlab.sheets.sheet import BLANK, Sheet, columns_note
from tdlab.util.checks import check_size, suggestion
from tdlab.util.types import Array, Label

KINDS = {
    "state": "state",
    "action": "action",
    "next_state": "state",
    "probability": NUMBER,
    "reward": NUMBER,
    "terminated": FLAG,
    "duration": NUMBER,
}
REQUIRED = ("state", "next_state", "reward")
# The most by which rounding may explain a sum of probabilities that is not 1.
MAX_ROUNDING = 0.005


def read_transitions(
    source: Source,
    *,
    start: Label = None,
    terminal: Label = None,
    columns: Columns | None = None,
    exact_labels: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    minimise: bool = False,
) -> MDP:
    """A state offers the actions listed for it. `start` and `terminal` name states by label."""
    merged = ("state", "action")
    wanted = Wanted(
        KINDS, REQUIRED, columns or {}, (), exact_labels, decimal, merged=merged, minimise=minimise
    )
    with opened(source, wanted, sheet, encoding) as file:
        table = read_table(file, wanted)
        env = _environment(table, start, terminal)
    env.name = table.name if isinstance(source, (str, os.PathLike)) else "table"
    note = columns_note(table.used, table.ignored, minimise)
    env.notes = (*[note] * bool(table.ignored), *table.notes)
    return env.with_costs(minimise)


def _environment(table: Sheet, start: Label, terminal: Label) -> MDP:
    s, s2 = table.columns["state"], table.columns["next_state"]
    a = table.columns.get("action", np.zeros_like(s))
    ended = table.columns.get("terminated", np.zeros(len(s))) == 1
    for name, blank in (
        ("state", s == BLANK),
        ("action", a == BLANK),
        ("next_state", (s2 == BLANK) & ~ended),
    ):
        table.refuse(blank, name, "the cell is empty.")
    s2 = np.where(s2 == BLANK, s, s2)
    states, actions = table.labels["state"], table.labels.get("action", [0])
    labels, pair = Labels(states, "state"), s.astype(np.int64) * len(actions) + a
    check_size(len(states), len(actions))

    mask = np.zeros((len(states), len(actions)), bool)
    mask[s, a] = True
    listed, named = np.asarray(mask.any(axis=1)), flags_of(terminal, labels)
    probability = _probabilities(table, pair)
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
        which = f"action {actions[action]!r}" if "action" in table.used else "with no action column"
        return f"{table.name}, state {states[state]!r}, {which} (from {first})"

    model = build_model(
        mask.shape,
        pair,
        s2,
        probability,
        table.columns["reward"],
        ended,
        duration=table.columns.get("duration"),
        start=None if start is None else weights_of(start, labels),
        mask=mask,
        terminal=~listed,
        final=named,
        describe=describe,
    )
    return MDP(model, states=states, actions=actions)


def _probabilities(table: Sheet, pair: Array) -> Array:
    """With no column of them, steps are certain. Those typed as 0.3333 are scaled to sum to 1."""
    sizes = np.bincount(pair)[pair]
    if "probability" not in table.columns:
        table.refuse(
            sizes > 1,
            "next_state",
            "this is one of several rows for its state and action, so the table needs a "
            "probability column. If the rows are a log of steps, give them to fit.",
        )
        return np.ones(len(pair))
    given = table.columns["probability"]
    wrong = (given < 0) | (given > 1 + 1e-9)
    table.refuse(wrong, "probability", lambda row: f"{given[row]:g} is not from 0 to 1.")
    totals = np.bincount(pair, given)[pair]
    has_more_digits = np.bincount(pair, np.abs(given - given.round(3)) > 1e-7)[pair] > 0
    rounding = np.minimum(sizes * np.where(has_more_digits, 5e-5, 5e-4), MAX_ROUNDING)
    rounded = (np.abs(totals - 1) > SUM_TOLERANCE) & (np.abs(totals - 1) <= rounding + 1e-12)
    if rounded.any():
        row = int(rounded.argmax())
        table.notes.append(
            f"Rounded probabilities were scaled to sum to 1: those from {table.place(row)} sum to "
            f"{totals[row]:g}."
        )
    return given / np.where(rounded, totals, 1)


def weights_of(given: Label, states: Labels) -> Array:
    """Take a label, a list of them, or a dict of probabilities."""
    weights = np.zeros(len(states))
    for label, weight in start_weights(given).items():
        try:
            weights[states.index(label)] += weight
        except TypeError:
            raise TdlabError(
                f"The probability of {label!r} must be a number, not {weight!r}."
            ) from None
    return weights


def flags_of(given: Label, states: Labels) -> Array:
    """Flag the states that a label, or a collection of them, names."""
    if given is None or (isinstance(given, (list, tuple, set)) and not given):
        return np.zeros(len(states), bool)
    is_list = isinstance(given, (tuple, frozenset)) and states.find(given) is None
    return weights_of(list(given) if is_list else given, states) > 0

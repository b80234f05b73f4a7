"""A log as arrays of steps, with the ends of its episodes made explicit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.envs.transitions import flags_of
from tdlab.errors import TdlabError
from tdlab.sheets.cells import BLANK, FLAG, NUMBER, Sheet
from tdlab.sheets.headers import Wanted
from tdlab.sheets.reader import read_table
from tdlab.util.checks import check_size, one_of
from tdlab.util.types import Array

KINDS = {
    "state": "state",
    "action": "action",
    "reward": NUMBER,
    "next_state": "state",
    "terminated": FLAG,
    "truncated": FLAG,
    "episode": "episode",
}
# Rows count as a trajectory if this share of them start where the one before ended.
CHAINED = 0.9


@dataclass(frozen=True)
class Steps:
    """`last` flags the steps after which the log does not go on. `actions` may be None."""

    s: Array
    a: Array
    r: Array
    s2: Array
    terminated: Array
    last: Array
    states: list[Any]
    actions: list[Any] | None
    # Whether the rows form trajectories, and are not separate samples.
    chained: bool
    # Rows of cut-off episodes whose next state is not logged. They only say where a step led.
    open_ended: int

    @property
    def n_actions(self) -> int:
        return len(self.actions) if self.actions else 1

    @property
    def firsts(self) -> Array:
        return np.flatnonzero(np.append(True, self.last[:-1]))


def read_steps(
    source: Any, columns: Mapping[str, str] | None, ends: str | None, terminal: Any
) -> Steps:
    table = read_table(source, Wanted(KINDS, ("state", "reward"), columns or {}, ("reward",)))
    given = table.columns
    for name in ("state", "episode"):
        if name in given:
            table.refuse(given[name] == BLANK, name, "the cell is empty.")
    if "next_state" not in given and "episode" not in given:
        raise TdlabError(
            f"{table.name} needs a next_state column, or an episode column with a row for each "
            "step in order. Map other names with columns= or --column."
        )
    for name in ("terminated", "truncated"):
        if name in given and (given[name] == BLANK).all():
            del given[name]
    if "episode" in given and (np.diff(given["episode"]) < 0).any():
        table.take(np.argsort(given["episode"], kind="stable"))
    if "next_state" not in given:
        _fold_last_states(table)
    if "action" in given:
        table.refuse(given["action"] == BLANK, "action", "the cell is empty.")
    table.refuse(np.isnan(given["reward"]), "reward", "the cell is empty.")

    s, states, closes = given["state"], table.labels["state"], _last_rows(table)
    truncated = given.get("truncated", np.zeros(len(s), np.int8)) == 1
    terminated = _terminations(table, closes, truncated, ends, terminal is not None)
    closes |= terminated | truncated
    s2 = given["next_state"] if "next_state" in given else np.where(closes, BLANK, np.roll(s, -1))
    is_end = flags_of(terminal, states)
    terminated |= (s2 != BLANK) & is_end[s2]
    closes |= terminated
    table.refuse(
        (s2 == BLANK) & ~closes, "next_state", "the cell is empty, but the episode goes on."
    )

    jumps = ~closes & (s2 != np.roll(s, -1))
    chained = bool(jumps.sum() <= (1 - CHAINED) * (~closes).sum())
    known = terminated | (s2 != BLANK)
    if not known.any():
        raise TdlabError(f"{table.name} has no step whose outcome is known.")
    last = closes | jumps | ~np.roll(known, -1)
    actions = table.labels.get("action")
    check_size(len(states), len(actions or ()) + 1)
    steps = (
        s,
        given.get("action", np.zeros_like(s)),
        given["reward"],
        np.where(s2 == BLANK, s, s2),
        terminated,
        last,
    )
    kept = steps if known.all() else (column[known] for column in steps)
    return Steps(*kept, states, actions, chained, int((~known & ~is_end[s]).sum()))  # type: ignore[call-arg]


def _last_rows(table: Sheet) -> Array:
    """Flag the last row of each episode, or else of the log."""
    episode = table.columns.get("episode", np.zeros(len(table.columns["state"]), np.int8))
    return np.append(episode[1:] != episode[:-1], True)


def _fold_last_states(table: Sheet) -> None:
    """An episode may close with a row that has no action or reward, only its last state."""
    given, closes = table.columns, _last_rows(table)
    only_state = closes & ~np.roll(closes, 1) & np.isnan(given["reward"])
    only_state &= given.get("action", BLANK) == BLANK
    if only_state.any():
        given["next_state"] = np.where(closes, BLANK, np.roll(given["state"], -1))
        rows = np.flatnonzero(only_state)
        for flags in (given[name] for name in ("terminated", "truncated") if name in given):
            flags[rows - 1] = np.maximum(flags[rows - 1], flags[rows])
        table.take(np.flatnonzero(~only_state))


def _terminations(
    table: Sheet, closes: Array, truncated: Array, ends: str | None, named: bool
) -> Array:
    given = table.columns
    if ends is not None:
        one_of("ends", ends, ("terminated", "truncated"))
        if "episode" not in given or "terminated" in given:
            raise TdlabError("ends is for logs with an episode column and no terminated column.")
        return closes & ~truncated & (ends == "terminated")
    if "terminated" in given:
        return given["terminated"] == 1
    # The log itself may stop in the middle of its last episode.
    unexplained = np.append(closes[:-1] & ~truncated[:-1], False)
    if "truncated" in given:
        return unexplained
    if unexplained.any() and not named:
        raise TdlabError(
            f"{table.name} does not say whether its episodes ended or were cut off, and the values "
            "depend on it. Pass ends='terminated' (--ends terminated) if nothing follows an "
            "episode's last row, or ends='truncated' if only the logging stopped; or add a "
            "terminated column."
        )
    return np.zeros(len(closes), bool)

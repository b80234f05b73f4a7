"""A log as arrays of steps, with the ends of its episodes made explicit."""

import itertools
from dataclasses import dataclass

import numpy as np

from tdlab.core.clock import BAD_DURATION
from tdlab.core.signs import PLAYER_COLUMN
from tdlab.envs.transitions import flags_of
from tdlab.errors import TdlabError
from tdlab.offline.amounts import check_counts, fill_rewards
from tdlab.offline.order import CHAINED, holds_only_a_state, is_left, put_in_order, within_episode
from tdlab.sheets.fields import BinnedLabels
from tdlab.sheets.files import Opened
from tdlab.sheets.headers import CLOCK, CLOCKS, FLAG, NUMBER, Wanted
from tdlab.sheets.reader import read_table
from tdlab.sheets.sheet import BLANK, Sheet
from tdlab.util.checks import check_size, one_of
from tdlab.util.layout import counted
from tdlab.util.types import Array, Label

KINDS = {
    "state": "state",
    "action": "action",
    "reward": NUMBER,
    "next_state": "state",
    "terminated": FLAG,
    "truncated": FLAG,
    "episode": "episode",
    "count": NUMBER,
    "weight": NUMBER,
    "duration": NUMBER,
} | dict.fromkeys(CLOCKS, CLOCK)


@dataclass(frozen=True)
class Steps:
    """`last` flags the steps after which the log does not go on. `actions` may be None."""

    s: Array
    a: Array
    r: Array
    s2: Array
    terminated: Array
    last: Array
    # How many steps each row stands for, and how much each of them matters. None means 1.
    count: Array | None
    weight: Array | None
    states: BinnedLabels
    actions: list[Label] | None
    # Whether the rows form trajectories, and are not separate samples.
    chained: bool
    # Rows of cut-off episodes whose next state is not logged. They only say where a step led.
    open_ended: int
    # Flags the first step of each episode, where the log shows that.
    starts: Array
    # By state: whether the user named it as terminal.
    terminal: Array
    used: dict[str, str]
    ignored: list[str]
    notes: list[str]
    duration: Array | None
    # Where steps are not discounted alike: the discount of each, as a share of gamma.
    shares: Array | None = None

    @property
    def n_actions(self) -> int:
        """The number of actions, which is 1 in a log without any."""
        return len(self.actions) if self.actions else 1

    @property
    def n_steps(self) -> int:
        """The number of steps that the rows stand for."""
        return len(self.s) if self.count is None else int(self.count.sum())

    def masses(self, count: Array | None) -> Array | None:
        """Return the weight of each row in an average, if it stands for `count` steps."""
        if self.weight is None or count is None:
            return count if self.weight is None else self.weight
        return count * self.weight

    def discounts(self, gamma: float) -> Array:
        """Return what each step's next state is discounted by."""
        return np.broadcast_to(gamma if self.shares is None else gamma * self.shares, len(self.s))

    @property
    def firsts(self) -> Array:
        """The steps at which an unbroken stretch of the log begins."""
        return np.flatnonzero(np.append(True, self.last[:-1]))


def read_steps(
    source: Opened,
    wanted: Wanted,
    *,
    ends: str | None,
    terminal: Label,
    reward_on: str,
    blank_reward: float | None,
    values_unknown: bool,
) -> Steps:
    """Read a log. With `values_unknown`, the user has said what states never left are worth."""
    table = read_table(source, wanted)
    given, states = table.columns, BinnedLabels(table.labels["state"], table.edges)
    _check_columns(table)
    is_end = flags_of(terminal, states)
    others = None if given.keys() & {"next_state", "step"} else _as_clocks(source, table)
    put_in_order(table, wanted, others, is_end)
    check_counts(table)
    _fold_last_states(table, one_of("reward_on", reward_on, ("departure", "arrival")) == "arrival")
    fill_rewards(table, blank_reward)

    s, closes, notes = given["state"], _last_rows(table), table.notes
    excused = terminal is not None or (values_unknown and "episode" not in given)
    truncated = given.get("truncated", np.zeros(len(s), np.int8)) == 1
    terminated = _terminations(table, closes, truncated, ends, excused)
    by_position = "terminated" not in given and "episode" in given and terminated.any()
    closes |= terminated | truncated
    s2 = given["next_state"] if "next_state" in given else np.where(closes, BLANK, np.roll(s, -1))
    if is_end.any():
        terminated = _with_named_ends(table, is_end, s2, terminated, closes)
        closes |= terminated
    table.refuse(
        (s2 == BLANK) & ~closes, "next_state", "the cell is empty, but the episode goes on."
    )
    a = np.where(is_end[s], 0, given.get("action", np.zeros_like(s)))
    table.refuse(a == BLANK, "action", "the cell is empty.")

    jumps = ~closes & (s2 != np.roll(s, -1))
    chained = bool(jumps.sum() <= (1 - CHAINED) * (~closes).sum())
    has_clock = any(name in given for name in CLOCKS)
    if not chained:
        notes.append("The rows do not follow one another, so each counts as a separate sample.")
        table.refuse(
            jumps & (by_position and not has_clock),
            "next_state",
            "the episode's next row starts elsewhere, so its last row is not known. Put the rows "
            "in order, or add a step or a terminated column.",
        )
    known = terminated | (s2 != BLANK)
    last = closes | jumps | ~np.roll(known, -1)
    open_ended = ~known & ~is_end[s]
    starts = _first_rows(table, closes, jumps, chained) & ~is_end[s]
    for amounts in (given[name] for name in ("count", "weight") if name in given):
        # Whole episodes may be weighted, but returns mean nothing if their steps differ in weight.
        chained &= bool((amounts == np.roll(amounts, -1))[~last].all())
        known &= amounts > 0
    if not known.any():
        raise TdlabError(f"{table.name} has no step whose outcome is known.")
    if "duration" in given:
        table.refuse(known & ~(given["duration"] >= 0), "duration", f"{BAD_DURATION}.")
    actions = table.labels.get("action") or None
    check_size(len(states), len(actions or ()) + 1)
    rows = slice(None) if known.all() else known
    return Steps(
        s[rows],
        a[rows],
        given["reward"][rows],
        np.where(s2 == BLANK, s, s2)[rows],
        terminated[rows],
        last[rows],
        given["count"][rows].astype(np.int64) if "count" in given else None,
        given["weight"][rows] / given["weight"].max() if "weight" in given else None,
        states,
        actions,
        chained,
        open_ended=int(open_ended.sum()),
        starts=starts[rows],
        terminal=is_end,
        used=table.used,
        ignored=table.ignored,
        notes=notes,
        duration=given["duration"][rows] if "duration" in given else None,
    )


def _as_clocks(source: Opened, table: Sheet) -> Sheet | None:
    """Read the columns that were ignored, and not on the user's word, as times."""
    clocks = {f"clock{i}": name for i, name in enumerate(table.unclaimed)}
    waived = dict.fromkeys({*table.header} - {*table.unclaimed})
    if not clocks:
        return None
    return read_table(source, Wanted(dict.fromkeys(clocks, CLOCK), [*clocks], waived | clocks))


def _check_columns(table: Sheet) -> None:
    given = table.columns
    if PLAYER_COLUMN in table.ignored:
        raise TdlabError(
            f"{table.name} has a {PLAYER_COLUMN} column, and fit cannot learn a game of two "
            "players. Learn it by self-play, with td.train."
        )
    for name in ("state", "episode"):
        if name in given:
            table.refuse(given[name] == BLANK, name, "the cell is empty.")
    for name in ("terminated", "truncated"):
        if name in given and (given[name] == BLANK).all():
            table.ignore(name)


def _last_rows(table: Sheet) -> Array:
    """Flag each episode's last row. With no episode column, other columns may show them."""
    given, closes = table.columns, np.append(~within_episode(table), True)
    if "episode" not in given and "terminated" not in given:
        s2 = given["next_state"]
        closes |= ~is_left(table)[s2] & (s2 != BLANK)
    if "episode" not in given and "step" in given:
        restarts = np.diff(given["step"]) < 0
        goes_on = ~closes[:-1] & (np.diff(given["step"]) > 0)
        linked = (given["next_state"][:-1] == given["state"][1:])[goes_on]
        closes[:-1] |= restarts & (linked.sum() >= CHAINED * len(linked))
    return closes


def _first_rows(table: Sheet, closes: Array, jumps: Array, chained: bool) -> Array:
    given = table.columns
    if chained:  # Within a named episode, a jump is a gap in the log and not a new start.
        return np.roll(closes if "episode" in given else closes | jumps, 1)
    if "episode" in given and any(name in given for name in CLOCKS):
        return np.append(True, ~within_episode(table))
    if "step" in given:
        return given["step"] == given["step"].min()
    return np.zeros(len(closes), bool)


def _fold_last_states(table: Sheet, pays_on_arrival: bool) -> None:
    """An episode may close with a row that has no action or reward, only its last state."""
    given = table.columns
    if "next_state" in given:
        if pays_on_arrival:
            raise TdlabError(f"reward_on is for logs with no next_state; {table.name} has one.")
        return
    closes = _last_rows(table)
    if pays_on_arrival:
        only_state, firsts = closes, np.roll(closes, 1)
        if unearned := int((np.abs(given["reward"][firsts]) > 0).sum()):
            table.notes.append(f"Left out: {counted(unearned, 'reward')} before the first action.")
        if closes.all():
            raise TdlabError(f"{table.name} has no step whose outcome is known.")
        for name in given.keys() & {"reward", "duration"}:
            given[name] = np.roll(given[name], -1)
    else:
        only_state = holds_only_a_state(table, closes & ~np.roll(closes, 1))
    if not only_state.any():
        return
    given["next_state"] = np.where(closes, BLANK, np.roll(given["state"], -1))
    rows = np.flatnonzero(only_state & ~np.roll(closes, 1))
    for flags in (given[name] for name in ("terminated", "truncated") if name in given):
        flags[rows - 1] = np.maximum(flags[rows - 1], flags[rows])
    table.take(np.flatnonzero(~only_state))
    if "action" in given:  # A gap that was written as NA is no action.
        taken = np.isin(np.arange(len(table.labels["action"])), given["action"])
        given["action"] = np.append(taken.cumsum() - 1, BLANK)[given["action"]]
        table.labels["action"] = list(itertools.compress(table.labels["action"], taken))


def _terminations(
    table: Sheet, closes: Array, truncated: Array, ends: str | None, excused: bool
) -> Array:
    given = table.columns
    if "terminated" in given:
        if ends is not None:
            raise TdlabError(f"ends is for logs with no terminated column; {table.name} has one.")
        return given["terminated"] == 1
    # The log itself may stop in the middle of its last episode.
    unexplained = np.append(closes[:-1] & ~truncated[:-1], False)
    if ends is not None:
        one_of("ends", ends, ("terminated", "truncated"))
        if "episode" not in given:  # The last row may be any step of its episode.
            closes = np.append(closes[:-1], ~is_left(table)[given["next_state"][-1]])
        if ends == "terminated" and not closes.any():
            raise TdlabError(
                f"{table.name} does not show where its episodes end. Add an episode or a "
                "terminated column, or name the ends with terminal=."
            )
        return closes & ~truncated & (ends == "terminated")
    if "truncated" in given:
        return unexplained
    if unexplained.any() and not excused:
        last = "an episode's last row"
        if "episode" not in given:
            state = table.labels["state"][given["next_state"][unexplained.argmax()]]
            last = f"the step into a last state, such as {state!r}"
        raise TdlabError(
            f"{table.name} does not say whether its episodes ended or were cut off, and the values "
            f"depend on it. Pass ends='terminated' (--ends terminated) if nothing follows {last}; "
            "or ends='truncated' if only the logging stopped; or name the ends with terminal=."
        )
    return np.zeros(len(closes), bool)


def _with_named_ends(
    table: Sheet, is_end: Array, s2: Array, terminated: Array, closes: Array
) -> Array:
    """An episode ends on entering a terminal state or, if that state's row pays, after the row."""
    s, reward = table.columns["state"], table.columns["reward"]
    pays = np.zeros(len(is_end), bool)
    pays[s[is_end[s] & (reward != 0)]] = True
    goes_on = ~closes & (s2 != BLANK) & ((s2 != s) | (np.roll(s, -1) == s))
    table.refuse(
        pays[s] & goes_on,
        "state",
        "this state is named as terminal, but its rows have rewards and the episode goes on. Add "
        "a terminated column in place of terminal=, to say which step is the last.",
    )
    return terminated | pays[s] | ((s2 != BLANK) & (is_end & ~pays)[s2])

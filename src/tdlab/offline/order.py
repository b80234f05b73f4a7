"""Putting a log's rows in the order in which they happened.

Clocks (step, date and time columns) say what the order is. Next states and end flags check it.
"""

import numpy as np

from tdlab.errors import TdlabError
from tdlab.sheets.headers import CLOCKS, Wanted, how_to_ignore, names_an_owner
from tdlab.sheets.sheet import MISSING, Sheet
from tdlab.util.layout import counted
from tdlab.util.types import Array

# Rows count as trajectories if this share of them start where the one before ended.
CHAINED = 0.9
# Times above this are seconds since 1970.
A_DATE, DAY = 1e8, 86_400
FORWARD, BACKWARD = slice(None), slice(None, None, -1)

Order = slice | Array


def put_in_order(table: Sheet, wanted: Wanted, others: Sheet | None, is_end: Array) -> None:
    """Sort the rows by episode and then by time. Note it if that reorders an episode.

    `others` holds the ignored columns, read as clocks. `is_end` flags the terminal states.
    """
    given = table.columns
    given |= others.columns if others is not None else {}
    _drop_unreadable_clocks(table)
    if "episode" in given and (np.diff(given["episode"]) < 0).any():
        table.take(np.argsort(given["episode"], kind="stable"))
    goes_round = "time" in given and "time" in table.times_of_day and "date" not in given
    is_unsure = goes_round and not _count_days(table)
    names = " and ".join(repr(table.used[clock]) for clock in CLOCKS if clock in given)
    order = _by_clocks(table) if names else _by_links(table)
    if order is not FORWARD:
        _check_guess(table, wanted, order, is_unsure)
        table.take(np.arange(len(table))[order])
    if not given.keys() & {"episode", "next_state"}:
        _number_episodes(table, is_end)
    if others is not None:
        _check_other_clocks(table, others)
    if "next_state" not in given:
        _check_unlinked(table)
    if order is not FORWARD:
        said = f"The rows were put in order of {names}." if names else "The rows run newest first."
        table.notes.append(said)


def holds_only_a_state(table: Sheet, places: Array) -> Array:
    """Flag the rows among `places` that have no action and no reward."""
    blank = np.isnan(table.columns["reward"])
    if "action" not in table.columns:  # If rewards are blank elsewhere too, blank means 0.
        return places & blank & ~(blank & ~places).any()
    gaps = np.array([*(label in MISSING for label in table.labels["action"]), True])
    return places & blank & gaps[table.columns["action"]]


def _number_episodes(table: Sheet, is_end: Array) -> None:
    """With neither episodes nor next states, the log is one run, broken at ends and restarts."""
    shares_times = bool(_clocks(table)) and _ties(table, FORWARD)
    for name in (name for name in table.unclaimed if shares_times or names_an_owner(name)):
        raise TdlabError(
            f"{table.name} has no episode or next_state column, but {name!r} may say which rows "
            "belong together. If so, pass columns={'episode': ...} or --column episode=NAME. "
            f"{how_to_ignore(name)}"
        )
    flagged = _flagged(table, FORWARD)
    closing = holds_only_a_state(table, np.append(False, flagged[:-1]))
    closes = (flagged & ~np.roll(closing, -1)) | closing | is_end[table.columns["state"]]
    restarts = _descents(table, FORWARD)
    if "step" not in table.columns and (restarts & ~closes[:-1]).any():  # It may be a month.
        name = table.used.get("time") or table.used["date"]
        advice = f"If it counts each episode's steps, pass columns={{'step': {name!r}}}"
        raise _doubt(table, name, f"starts again. {advice} or --column step=NAME")
    closes[:-1] |= restarts
    table.columns["episode"] = np.append(0, closes[:-1].cumsum())
    runs = counted(int(table.columns["episode"][-1]) + 1, "run")
    table.notes.append(f"With no episode or next_state, each row leads to the next, in {runs}.")


def within_episode(table: Sheet, order: Order = FORWARD) -> Array:
    """Flag the rows, less the last, that are followed by one of the same episode."""
    if "episode" not in table.columns:
        return np.ones(len(table) - 1, bool)
    return np.diff(table.columns["episode"][order]) == 0


def _flagged(table: Sheet, order: Order) -> Array:
    flagged = np.zeros(len(table), bool)
    for name in table.columns.keys() & {"terminated", "truncated"}:
        flagged |= table.columns[name][order] == 1
    return flagged


def _breaks(table: Sheet, order: Order) -> float:
    """Return the share of steps from one row to the next that next states or flags contradict."""
    given, inside = table.columns, within_episode(table, order)
    ended = _flagged(table, order)[:-1]
    broken = ended if "episode" in given else np.zeros_like(ended)
    if "next_state" in given:
        s, s2 = given["state"][order], given["next_state"][order][:-1]
        broken = broken | (~ended & (s2 != s[1:]) & is_left(table)[s2])
    return int((broken & inside).sum()) / max(int(inside.sum()), 1)


def is_left(table: Sheet) -> Array:
    """Flag the states that have a row of their own. One more flag, for BLANK, is False."""
    left = np.zeros(len(table.labels["state"]) + 1, bool)
    left[table.columns["state"]] = True
    return left


def _by_links(table: Sheet) -> Order:
    forward = _breaks(table, FORWARD)
    newest_first = forward > 0 and _breaks(table, BACKWARD) <= forward * (1 - CHAINED)
    return BACKWARD if newest_first else FORWARD


def _by_clocks(table: Sheet) -> Order:
    given = table.columns
    descents, ascents = (_descents(table, order).sum() for order in (FORWARD, BACKWARD))
    if not descents and ascents and not _breaks(table, FORWARD):
        return FORWARD
    written: list[Order] = [BACKWARD, FORWARD] if ascents < descents else [FORWARD, BACKWARD]
    if not given.keys() & {"episode", "next_state"}:
        return _by_clocks_alone(table, written)
    if "episode" not in given:
        # A clock may start again with each episode, so next states have the last word.
        orders = [*written, _sorted(table, written[0])]
        return min(orders, key=lambda order: (_breaks(table, order), _descents(table, order).sum()))

    one, other = (_sorted(table, ties) for ties in written)
    breaks, other_breaks = _breaks(table, one), _breaks(table, other)
    order = other if other_breaks < breaks else one
    clock = next(table.used[name] for name in CLOCKS if name in given)
    if _descents(table, order).any():
        raise _doubt(table, clock, "and another column put the rows in different orders")
    rival = min(_breaks(table, order) for order in written)
    if rival < min(breaks, other_breaks) and rival <= 1 - CHAINED:
        raise _doubt(table, clock, "puts the rows in an order that next states or end flags deny")
    # Rows that tie stay as written, if the log as a whole has a clear direction.
    is_unclear = (descents and ascents) or (descents == ascents and _runs_down(table))
    if is_unclear and breaks == other_breaks and "next_state" not in given and _ties(table, order):
        raise _doubt(table, clock, "ties within an episode, so the order is not known")
    return order


def _by_clocks_alone(table: Sheet, written: list[Order]) -> Order:
    """A count of steps may start again with each episode. Any other clock orders the whole log."""
    restarts = np.zeros(len(table), bool)
    for clock in _clocks(table):
        if clock.min() in (0, 1) and len(np.unique(clock)) < len(clock):
            restarts |= clock == clock.min()
    for order in written:
        if restarts[order][1:][_descents(table, order)].all():
            return order
    order = _sorted(table, written[0])
    if _ties(table, order) or not restarts[order][1:][_descents(table, order)].all():
        name = next(table.used[name] for name in CLOCKS if name in table.columns)
        raise _doubt(table, name, "repeats out of order. Add an episode or a next_state column")
    return order


def _ties(table: Sheet, order: Order) -> bool:
    stands = np.all([np.diff(clock[order]) == 0 for clock in _clocks(table)], axis=0)
    return bool((stands & within_episode(table, order)).any())


def _clocks(table: Sheet) -> list[Array]:
    return [table.columns[name] for name in CLOCKS if name in table.columns]


def _descents(table: Sheet, order: Order) -> Array:
    """Flag the rows after which a clock goes back. A time may do so when the date moves on."""
    step, date, time = (
        np.diff(table.columns[name][order]) if name in table.columns else np.zeros(1)
        for name in CLOCKS
    )
    return within_episode(table, order) & ((step < 0) | (date < 0) | ((date == 0) & (time < 0)))


def _runs_down(table: Sheet) -> bool:
    """Say whether the whole log is newest first, though its episodes' rows all tie."""
    return any(clock[0] > clock[-1] and (np.diff(clock) <= 0).all() for clock in _clocks(table))


def _sorted(table: Sheet, ties: Order) -> Order:
    if not _descents(table, ties).any():
        return ties
    names = [name for name in ("step", "time", "date", "episode") if name in table.columns]
    return np.arange(len(table))[ties][np.lexsort([table.columns[name][ties] for name in names])]


def _drop_unreadable_clocks(table: Sheet) -> None:
    given = table.columns
    for clock in [name for name in CLOCKS if name in given and np.isnan(given[name]).any()]:
        if "next_state" not in given and len(_clocks(table)) == 1:
            problem = "does not hold only numbers, or dates that are as clear as 2024-01-31"
            raise _doubt(table, table.used[clock], problem)
        table.ignore(clock)


def _count_days(table: Sheet) -> bool:
    """Carry a time of day past midnight, if the rows then run one way. Say if they do."""
    time = table.columns["time"] = table.columns["time"] % DAY
    for reading in (time, np.unwrap(time, period=DAY)):
        gaps = np.diff(reading)[within_episode(table)]
        # Going back by over half a day is passing midnight.
        if (gaps >= 0).all() or ((gaps <= 0) & (gaps > -DAY / 2)).all():
            table.columns["time"] = reading
            return True
    return False


def _check_guess(table: Sheet, wanted: Wanted, order: Order, goes_round: bool) -> None:
    """A column such as `month` reorders a log only if something else agrees with it."""
    name = table.used.get("time", "")
    is_guess = wanted.is_loose_time(name) or (goes_round and "time" not in wanted.columns)
    if not is_guess or len(_clocks(table)) > 1 or "next_state" in table.columns:
        return
    if table.columns["time"].min() < A_DATE and _breaks(table, order) >= _breaks(table, FORWARD):
        raise _not_rising(table, name)


def _check_other_clocks(table: Sheet, others: Sheet) -> None:
    """Whatever its name, a column of dates or step numbers must not deny the order of the rows."""
    unordered = within_episode(table)
    for clock in _clocks(table):
        unordered &= np.diff(clock) == 0
    for column, name in others.used.items():
        values = table.columns.pop(column)
        gaps = np.diff(values)[unordered]
        if column in others.times_of_day:
            gaps = (gaps + DAY / 2) % DAY - DAY / 2
        if np.isnan(values).any() or not (gaps < 0).any():
            continue
        strides = np.diff(values[np.lexsort([values, table.columns["episode"]])])[unordered]
        counts_steps = strides.all() and np.mean(strides == strides.min()) >= CHAINED
        if counts_steps or values.min() > A_DATE or column in others.times_of_day:
            raise _not_rising(table, name)


def _not_rising(table: Sheet, name: str) -> TdlabError:
    advice = f"If it gives their order, pass columns={{'time': {name!r}}} or --column time=NAME"
    return _doubt(table, name, f"does not rise along the rows of an episode. {advice}")


def _check_unlinked(table: Sheet) -> None:
    """With no next_state, each row leads to the next. Nothing may say otherwise."""
    given, inside = table.columns, within_episode(table)
    # A closing row that holds only the last state may follow the flag.
    goes_on = inside & _flagged(table, FORWARD)[:-1] & ~np.isnan(given["reward"][1:])
    table.refuse(
        goes_on,
        "episode",
        "the episode is flagged as over, but more of its rows follow. Put the rows in order or add "
        "a step column, and give each episode its own name.",
    )
    if "step" in given:
        step, gaps = given["step"], np.diff(given["step"])
        # A count of all the log's steps skips where episodes overlap.
        counts_by_one = (gaps[inside] == 1).any() and np.ptp(step) < len(step) - 1
        table.refuse(
            inside & ((gaps == 0) | ((gaps > 1) & counts_by_one)),
            "step",
            lambda row: (
                f"{step[row]:g} is followed by {step[row + 1]:g}, so a row is missing or repeated. "
                f"Add a next_state column. {how_to_ignore(table.used['step'])}"
            ),
        )


def _doubt(table: Sheet, clock: str, problem: str) -> TdlabError:
    return TdlabError(f"In {table.name}, column {clock!r} {problem}. {how_to_ignore(clock)}")

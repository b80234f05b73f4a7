"""Gridworlds, from arguments or a text map."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np

from tdlab.envs.grid import CLIFF, FREE, GOAL, START, WALL, Grid, Legend, Map, read_map
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.mdp.model import build_model
from tdlab.util.checks import check_size, number, one_of, whole
from tdlab.util.types import Array

Cell = tuple[int, int]
# One cell or several. A command line gives each as text, such as "0,3".
Cells = Cell | str | Iterable[Cell | str]

CLIFF_REWARD = -100.0
MOVES = [(0, 1), (0, -1), (1, 0), (-1, 0)]
KINGS_MOVES = [*MOVES, (1, 1), (-1, 1), (1, -1), (-1, -1)]


def gridworld(
    width: int | Map,
    height: int | None = None,
    *,
    legend: Legend | None = None,
    start: Cells | None = None,
    goals: Iterable[Cell] = (),
    walls: Iterable[Cell] = (),
    cliffs: Iterable[Cell] = (),
    fall: str = "end",
    wind: Sequence[int] | None = None,
    slip: float = 0.0,
    kings: bool = False,
    step_reward: float = -1.0,
    goal_reward: float | None = None,
    cliff_reward: float = CLIFF_REWARD,
    rewards: Mapping[Cell, float] | None = None,
    gamma: float = 1.0,
    time_limit: int | None = None,
    name: str = "gridworld",
) -> MDP:
    """Make a gridworld from its width and height, or from a text map in place of both.

    Cell (x, y) has (0, 0) at the bottom left and is state `x + y * width`. The actions are up,
    down, right, left; `kings` adds up-right, up-left, down-right, down-left. A move goes astray
    with probability `slip`, half to each side. `wind` blows upward from the column being left.
    A step pays `step_reward`, unless it lands on a goal, a cliff or a cell in `rewards`. A `fall`
    ends the episode, or with "restart" returns to the start. With no start, any free cell is one.
    A map may be an array with 0 for free and 1 for a wall. `legend` gives other cells a meaning,
    as in {"X": "wall"}. A map's cell may carry its reward, as in G(10) or .(-5).
    """
    cells, drawn_wind, drawn_rewards = _blank_or_drawn(width, height, legend)
    rewards = {**drawn_rewards, **(rewards or {})}
    check_size(cells.size, 8 if kings else 4, cells.size * (8 if kings else 4) * (3 if slip else 1))
    if start is not None:
        cells[cells == START] = FREE
    is_random = isinstance(start, (str, list)) and str(start) in ("random", "['random']")
    starts = () if start is None or is_random else start
    features = {"wall": walls, "cliff": cliffs, "goal": goals, "start": starts}
    for symbol, (what, places) in zip((WALL, CLIFF, GOAL, START), features.items(), strict=True):
        for x, y in _cells_of(what, places, cells.shape):
            if cells[y, x] not in (FREE, symbol):
                raise TdlabError(
                    f"The {what} at {(x, y)} is on a cell that is already {cells[y, x]}."
                )
            cells[y, x] = symbol
    if not isinstance(width, Real) and not rewards and not np.isin(cells, (GOAL, CLIFF)).any():
        raise TdlabError("The map has no goal. Mark one with G, or give goals= or rewards=.")
    gusts = _checked_wind(drawn_wind if wind is None else wind, cells.shape)
    moves = KINGS_MOVES if kings else MOVES

    symbols = cells.ravel()
    pay = np.full(symbols.size, number("step_reward", step_reward))
    pay[symbols == CLIFF] = number("cliff_reward", cliff_reward)
    if goal_reward is not None:
        pay[symbols == GOAL] = number("goal_reward", goal_reward)
    for cell, reward in rewards.items():
        ((x, y),) = _cells_of("reward", cell, cells.shape)
        pay[x + y * cells.shape[1]] = number(f"The reward at {cell}", reward)
    first = (symbols == START) if (symbols == START).any() else (symbols == FREE)
    if not first.any():
        raise TdlabError("The grid has no free cell to start from.")

    pair, landing, probability = _transitions(cells, gusts, moves, number("slip", slip, 0, 1))
    reward_column = pay[landing]
    if one_of("fall", fall, ("end", "restart")) == "restart":
        fell = symbols[landing] == CLIFF
        copies = np.where(fell, first.sum(), 1)
        check_size(symbols.size, len(moves), int(copies.sum()))
        pair, landing, probability, reward_column, fell = (
            column.repeat(copies)
            for column in (pair, landing, probability / copies, reward_column, fell)
        )
        np.place(landing, fell, np.flatnonzero(first).astype(np.int32))
    # Handed over and not kept here, so that a large grid is not held twice.
    columns = [np.zeros(len(pair), bool), reward_column, probability, landing, pair]
    del pair, landing, probability, reward_column
    take = columns.pop
    model = build_model(
        (symbols.size, len(moves)),
        take(),
        take(),
        take(),
        take(),
        take(),
        start=first / first.sum(),
        terminal=(symbols != FREE) & (symbols != START),
    )
    env = MDP(model, name=name, gamma=gamma, time_limit=time_limit)
    state_at = np.arange(symbols.size).reshape(cells.shape)
    unusual = (pay != np.where(symbols == CLIFF, CLIFF_REWARD, step_reward)) & (symbols != WALL)
    paid = dict(zip(np.flatnonzero(unusual).tolist(), pay[unusual].tolist(), strict=True))
    env.grid = Grid(cells[::-1], state_at[::-1], moves, gusts.tolist() if gusts.any() else (), paid)
    return env


def _blank_or_drawn(
    width: int | Map, height: int | None, legend: Legend | None
) -> tuple[Array, list[int] | None, dict[Cell, float]]:
    """Return symbols indexed [y, x], and the map's wind and rewards."""
    if isinstance(width, (str, list, tuple, np.ndarray)):
        if height is not None:
            raise TdlabError("A map sets its own height. Give a map, or a width and a height.")
        cells, wind, rewards = read_map(width, legend)
        return cells[::-1].copy(), wind, rewards
    if legend:
        raise TdlabError("A legend needs a map, in place of the width and height.")
    shape = whole("height", width if height is None else height), whole("width", width)
    check_size(shape[0] * shape[1], len(MOVES))
    return np.full(shape, FREE), None, {}


def _cells_of(what: str, places: Cells, shape: tuple[int, ...]) -> list[Cell]:
    """Take one cell or several."""
    try:
        given = [places] if isinstance(places, str) else list(places)
        cells = np.array([_typed(each) if isinstance(each, str) else each for each in given])
        cells = cells.reshape(len(cells) if cells.ndim > 1 else -1, 2)
    except (TypeError, ValueError):
        cells = None
    if cells is None or (cells.size and cells.dtype.kind not in "iu"):
        raise TdlabError(
            f"A {what} must be a cell (x, y) or a list of cells, not {places!r}. On the command "
            "line, write a cell as 0,3."
        )
    for x, y in cells[((cells < 0) | (cells >= shape[::-1])).any(axis=1)][:1].tolist():
        raise TdlabError(f"The {what} at {(x, y)} is outside the {shape[1]} x {shape[0]} grid.")
    return [(x, y) for x, y in cells.tolist()]


def _typed(text: str) -> list[int]:
    return [int(part) for part in re.split(r"[,\s]+", text.strip("()[] "))]


def _checked_wind(wind: Sequence[int] | None, shape: tuple[int, ...]) -> Array:
    height, width = shape
    if wind is None:
        return np.zeros(width, np.int32)
    if np.shape(wind) != (width,):
        raise TdlabError(f"wind needs one number for each of the {width} columns, not {wind!r}.")
    return np.array([whole("wind", gust, -height, height) for gust in wind], np.int32)


def _transitions(
    cells: Array, wind: Array, moves: list[Cell], slip: float
) -> tuple[Array, Array, Array]:
    """Return the pair, landing cell and probability of each outcome."""
    compass = sorted(moves, key=lambda move: np.arctan2(move[1], move[0]))
    turns = {turn: p for turn, p in {0: 1 - slip, -1: slip / 2, 1: slip / 2}.items() if p}
    actual = [
        [moves.index(compass[(compass.index(move) + turn) % len(moves)]) for turn in turns]
        for move in moves
    ]
    landing = np.stack([_landings(cells, wind, move) for move in moves], axis=1)[:, actual]
    n_pairs = cells.size * len(moves)
    pair = np.arange(n_pairs, dtype=np.int32).repeat(len(turns))
    return pair, landing.ravel(), np.tile(list(turns.values()), n_pairs)


def _landings(cells: Array, wind: Array, move: Cell) -> Array:
    height, width = cells.shape
    y, x = map(np.array, np.indices(cells.shape, np.int32))
    gust, walls = wind[x], cells == WALL

    def shift(dx: int, dy: int | Array) -> None:
        # A move and its wind add up before the top or bottom edge clips them.
        x2, y2 = np.clip(x + dx, 0, width - 1), y + dy
        free = ~walls[np.clip(y2, 0, height - 1), x2]
        x[free], y[free] = x2[free], y2[free]

    shift(*move)
    for blown in range(np.abs(wind).max()):
        shift(0, np.sign(gust) * (np.abs(gust) > blown))
    return (x + np.clip(y, 0, height - 1) * width).ravel()

"""Grids as text, with the top row first."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.costs import turned
from tdlab.envs.grid import FREE, START, Grid
from tdlab.envs.models.mdp import MDP
from tdlab.evaluation.solution import Solution
from tdlab.methods.control import TINY_OPTIMISM
from tdlab.util.layout import side_by_side, table
from tdlab.util.types import Array

if TYPE_CHECKING:
    from tdlab.training.run import Run

ARROWS = {
    (0, 1): "↑", (0, -1): "↓", (1, 0): "→", (-1, 0): "←",
    (1, 1): "↗", (-1, 1): "↖", (1, -1): "↘", (-1, -1): "↙",
}  # fmt: skip
UNKNOWN = "?"
MAX_COLUMNS, MAX_ROWS = 24, 40


def fits(grid: Grid | None) -> bool:
    return (
        grid is not None and grid.cells.shape[0] <= MAX_ROWS and grid.cells.shape[1] <= MAX_COLUMNS
    )


def value_format(values: Array) -> str:
    """Three digits of the largest value, or none after the point if all are whole."""
    finite = values[np.isfinite(values)]
    size = np.abs(finite).max(initial=0)
    if size >= 1e6 or 0 < size < 0.01:
        return "z.2g"
    is_whole = np.allclose(finite, finite.round())
    return "z.0f" if is_whole or size >= 100 else "z.1f" if size >= 10 else "z.2f"


def values_text(grid: Grid, v: Array) -> str:
    v = np.where(np.abs(v) <= TINY_OPTIMISM, 0.0, v)  # What is left of the first values.
    style = value_format(v)
    return map_text(grid, lambda s: UNKNOWN if np.isnan(v[s]) else format(v[s], style))


def best_actions(result: "Run | Solution") -> list[Array] | None:
    """On a small grid, return each state's action with those that tie with it."""
    if result.policy is None or not (result.env and fits(result.env.grid)):
        return None
    if isinstance(result, Solution):
        ranking: Array | None
        policy, ranking, error = np.atleast_2d(result.policy)[0], result.q, result.error
    else:
        policy, ranking, error = result.policy, result.tables.ranking, 0.0
    if ranking is None:
        return list(policy[:, None])
    chosen = np.take_along_axis(ranking, policy[:, None].astype(int), axis=1)
    return list(map(np.flatnonzero, np.isclose(ranking, chosen, rtol=1e-10, atol=2 * error)))


def values_and_policy(grid: Grid, v: Array, best: list[Array] | None) -> str:
    """A state whose value is NaN was never visited."""
    blocks, unknown = [f"values\n{values_text(grid, v)}"], np.isnan(v)
    if best is not None:
        arrows = ["".join(ARROWS[grid.moves[a]] for a in actions) for actions in best]
        blocks.append("policy\n" + map_text(grid, lambda s: UNKNOWN if unknown[s] else arrows[s]))
    any_unknown = unknown[grid.state_at[np.isin(grid.cells, (FREE, START))]].any()
    note = f"\n{UNKNOWN} marks a cell that was never visited." if any_unknown else ""
    return side_by_side(*blocks) + note


def likeliest_path(mdp: MDP, policy: Array) -> list[int]:
    """Follow the policy from the likeliest start, by its likeliest outcomes to new states.

    There is no path if it comes to a move that has no likely outcome.
    """
    model = mdp.model
    path = {int(model.start.argmax()): None}
    s = next(iter(path))
    while True:
        first, end = model.offsets[s * model.n_actions + policy[s] :][:2]
        if np.bincount(model.next_state[first:end], model.probability[first:end]).max() < 0.5:
            return []
        fresh = [i for i in range(first, end) if model.next_state[i] not in path]
        if not fresh:
            return list(path)
        i = max(fresh, key=lambda i: model.probability[i])
        s = int(model.next_state[i])
        path[s] = None
        if model.terminated[i]:
            return list(path)


def landing_rewards(mdp: MDP) -> dict[int, float]:
    """Return what landing in a state pays, where that is certain and is not the usual reward."""
    assert mdp.grid is not None
    model = mdp.model
    taken = model.per_outcome(~model.terminal.repeat(model.n_actions))
    states, paid = model.next_state[taken], turned(model.reward[taken], mdp.minimise)
    each = {s: set(paid[states == s]) for s in set(states.tolist())}
    sure = {s: rewards.pop() for s, rewards in each.items() if len(rewards) == 1}
    return {s: r for s, r in sure.items() if r != np.median(paid)} | dict(mdp.grid.rewards)


def map_text(grid: Grid, show: Callable[[int], str] | None = None) -> str:
    """`show` gives the text for the state of each free cell."""

    def text(symbol: str, s: int) -> str:
        if show and symbol in (FREE, START):
            return show(s)
        return f"{symbol}({grid.rewards[s]:g})" if s in grid.rewards else symbol

    rows: list[list[object]] = [["", *range(grid.cells.shape[1])]]
    for number, symbols, states in zip(grid.row_numbers, grid.cells, grid.state_at, strict=True):
        cells = zip(symbols, states, strict=True)
        rows.append([number, *(text(symbol, s) for symbol, s in cells)])
    if grid.wind:
        rows.append(["wind", *grid.wind])
    return table(rows, left=0, gap=1)
